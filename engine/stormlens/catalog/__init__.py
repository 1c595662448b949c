"""From detected pixels to storms and maps: the catalogue of tops, and their climatology."""
