"""Iterative collaborative filtering (Shah and Yu): distances between labels, then local averages."""
