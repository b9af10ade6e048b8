"""Measurements in memory, in files and on Dask, as a source of passes."""
