"""Running a search's calls on Dask: a batch queue's jobs, or a scheduler that the user has."""
