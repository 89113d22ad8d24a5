"""The row solver: one interface, its NumPy reference, and the vector kernels that serve it."""
