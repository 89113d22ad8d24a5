"""Datasets on the workers of a Dask cluster. Nothing else in tenfill imports Dask."""
