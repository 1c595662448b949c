"""The one way through an archive: selecting, batching, running on Dask, and resuming."""
