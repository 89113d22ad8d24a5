"""The prior on the mean and the covariance of a mode's rows, and their conditional draws.

The covariance is inverse Wishart about a diagonal that is itself learned (Huang and Wand, 2013).
Each column has a level of its own there, which shrinks a spare component towards zero.
"""

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.linalg import cross, inverse_root
from tenfill.runtime.jit import helper, kernel

MEAN_SCALE = 0.5  # Of the normal prior on a column's mean, for values of unit variance.
LEVEL_SHAPE, LEVEL_RATE = 0.5, 0.25  # Of the gamma prior on a level of the diagonal.


@helper
def freedom(columns: int) -> int:
    """The degrees of freedom that make each correlation uniform."""
    return columns + 1


@kernel
def draw_scale(precision: Floats, rng: np.random.Generator) -> Floats:
    """The diagonal scale matrix, given the rows' precision."""
    size = len(precision)
    scale = np.zeros((size, size))
    for j in range(size):
        level = rng.standard_gamma(LEVEL_SHAPE + freedom(size) / 2) / (LEVEL_RATE + precision[j, j] / 2)
        scale[j, j] = level + 1e-8
    return scale


@helper
def scattered(scale: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The `scale` matrix plus the scatter of independent `steps`, and their sums for `draw_mean`.

    The steps are (n, columns + 1). Their last column says how many times each holds the present mean.
    """
    size, sums = len(scale), cross(steps, steps)
    scatter = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            scatter[i, j] = scale[i, j] + sums[i, j]
    return scatter, sums[size]


@kernel
def draw_precision(scatter: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The precision, given the scale matrix plus the `scatter` of this many centred, independent rows."""
    size = len(scatter)
    bartlett = np.zeros((size, size))
    for i in range(size):
        for j in range(i):
            bartlett[i, j] = rng.standard_normal()
        bartlett[i, i] = np.sqrt(2 * rng.standard_gamma((rows + freedom(size) - i) / 2))
    root = cross(bartlett, inverse_root(scatter))
    return cross(root, root)


@helper
def draw_mean(mean: Floats, precision: Floats, sums: Floats, rng: np.random.Generator) -> Floats:
    """The mean, given the `sums` of steps from the present one."""
    size = len(mean)
    given, gradient, drawn = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for i in range(size):
        for j in range(size):
            given[i, j] = sums[size] * precision[i, j] + (i == j) / MEAN_SCALE**2
            gradient[i] += precision[i, j] * sums[j]
        gradient[i] -= mean[i] / MEAN_SCALE**2
        drawn[i] = mean[i]
    root = inverse_root(given)
    for i in range(size):
        amount = rng.standard_normal()
        for j in range(i + 1):
            amount += root[i, j] * gradient[j]
        for j in range(i + 1):
            drawn[j] += amount * root[i, j]
    return drawn
