"""NOAA's files: finding them, telling what they are, and reading them."""
