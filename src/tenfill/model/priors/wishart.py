"""The prior on the mean and the covariance of a mode's rows, and their conditional draws.

The covariance is inverse Wishart about a diagonal that is itself learned (Huang and Wand, 2013).
Each column has a level of its own there, which shrinks a spare component towards zero.
"""

import numpy as np

from tenfill.arrays import Floats
from tenfill.model.linalg import inverse_root

MEAN_SCALE = 0.5  # Of the normal prior on a column's mean, for values of unit variance.
LEVEL_SHAPE, LEVEL_RATE = 0.5, 0.25  # Of the gamma prior on a level of the diagonal.


def freedom(columns: int) -> int:
    """The degrees of freedom that make each correlation uniform."""
    return columns + 1


def draw_scale(precision: Floats, rng: np.random.Generator) -> Floats:
    """The diagonal scale matrix, given the rows' precision."""
    shape, rates = LEVEL_SHAPE + freedom(len(precision)) / 2, LEVEL_RATE + precision.diagonal() / 2
    return np.diag(rng.standard_gamma(shape, len(rates)) / rates + 1e-8)


def draw_precision(scatter: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The precision, given the scale matrix plus the `scatter` of this many centred, independent rows."""
    size = len(scatter)
    bartlett = rng.standard_normal((size, size)) * np.tri(size, k=-1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(rows + freedom(size) - np.arange(size))))
    root = inverse_root(scatter).T @ bartlett
    return root @ root.T


def draw_mean(
    mean: Floats, precision: Floats, centred: Floats, times: Floats, rng: np.random.Generator
) -> Floats:
    """The mean, given independent rows from which the present `mean` was taken so many `times` each."""
    root = inverse_root(float(times @ times) * precision + np.eye(len(mean)) / MEAN_SCALE**2)
    gradient = precision @ (times @ centred) - mean / MEAN_SCALE**2
    return mean + root.T @ (root @ gradient + rng.standard_normal(len(mean)))
