"""Small problems for the tests. reference.json holds values from an independent conic solver."""

import json
from pathlib import Path

import numpy as np

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())


def orthogonal(rng, shape, weights):
    """An orthogonal tensor with these weights, and its factors."""
    factors = [np.linalg.qr(rng.normal(size=(size, len(weights))))[0] for size in shape]
    return np.einsum("r,ir,jr,kr->ijk", np.asarray(weights, float), *factors), factors


def sample(rng, tensor, rows, noise):
    """Noisy cells, drawn with replacement."""
    cells = rng.integers(tensor.shape, size=(rows, 3))
    return cells, tensor[tuple(cells.T)] + noise * rng.normal(size=rows)


def noise_penalty(size, rows, noise):
    """About the degree-4 injective norm of the gradient that noise alone causes."""
    return 2 * noise * np.sqrt((size + 2 * size**1.5) / (rows * size**3))
