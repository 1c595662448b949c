"""Texture and watershed: on arrays of any kind, and as jobs over stores."""
