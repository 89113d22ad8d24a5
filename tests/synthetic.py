"""Small problems with known answers."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    truth: np.ndarray

    def error(self, model):
        """The RMSE against the noiseless values."""
        return float(np.sqrt(np.mean((model.predict(self.X_test) - self.truth) ** 2)))


def planted(shape, rank, rows, noise=0.1, seed=0):
    """Random cells of a CP tensor with Gaussian factors and unit variance."""
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((size, rank)) for size in shape]
    cells = np.column_stack([rng.integers(size, size=rows + 3000) for size in shape])
    values = np.prod([factor[column] for factor, column in zip(factors, cells.T, strict=True)], axis=0).sum(
        axis=1
    )
    values /= values.std()
    return Problem(
        cells[:rows], values[:rows] + noise * rng.standard_normal(rows), cells[rows:], values[rows:]
    )


def with_holes(tensor, hidden, noise=0.0, seed=0):
    """A dense tensor whose cells are hidden where `hidden` is true, or at random if it is a share."""
    rng = np.random.default_rng(seed)
    hidden = (
        rng.random(tensor.shape) < hidden if np.isscalar(hidden) else np.broadcast_to(hidden, tensor.shape)
    )
    seen = tensor[~hidden]
    return Problem(
        np.argwhere(~hidden),
        seen + noise * rng.standard_normal(len(seen)),
        np.argwhere(hidden),
        tensor[hidden],
    )


def low_rank(shape, rank, seed=0, positive=False):
    """A dense three-mode CP tensor."""
    rng = np.random.default_rng(seed)
    draw = rng.random if positive else rng.standard_normal
    return np.einsum("ir,jr,kr->ijk", *(draw((size, rank)) for size in shape)) / np.sqrt(rank)
