"""Where tasks run: worker processes, Dask, and the task cache that lets a run resume."""
