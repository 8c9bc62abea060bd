"""Where steps run: worker processes, Dask, and the cache that lets a run resume."""
