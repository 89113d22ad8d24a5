"""Measurements of tenfill beside its peers. `python -m benchmarks` runs them all."""
