"""Compilation, threads and progress: how the work runs, whatever it is."""
