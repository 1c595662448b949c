"""Stores: plain Zarr v3, with an index that says which scenes are whole."""
