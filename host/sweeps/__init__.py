"""Parameter sweeps on local processes or a Dask cluster. See docs/sweeps.md."""
