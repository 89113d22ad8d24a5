"""Observations as integer coordinates, held in parts."""
