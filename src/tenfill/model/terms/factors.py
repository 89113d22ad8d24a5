"""The first term: a bias for each of a cell's labels, plus CP components.

The biases are the first n_modes columns of the factors. Column m is free in mode m and pinned to
one in the others, so the row solver draws a label's bias and components together.
"""

import numpy as np

from tenfill.arrays import Floats, Ints, doubles
from tenfill.backends.interface import Gaussian
from tenfill.runtime.jit import kernel

_PINNED = 1e25  # A prior precision that no data can move.


def free_columns(mode: int, n_modes: int, width: int) -> Ints:
    """The columns that are not pinned in `mode`: its bias and the components."""
    return np.array([mode, *range(n_modes, width)])


def pinned(free: Ints, width: int, precision: Floats, means: Floats, strength: Floats) -> Gaussian:
    """A prior on the `free` columns, as one on all."""
    coupled, centres = pin(free, width, doubles(precision), doubles(means))
    return Gaussian(np.zeros_like(coupled), coupled, strength, centres)


@kernel
def pin(free: Ints, width: int, precision: Floats, means: Floats) -> tuple[Floats, Floats]:
    """The precision and the means of `pinned`, in single precision."""
    coupled, centres = np.zeros((width, width), np.float32), np.zeros((len(means), width), np.float32)
    for j in range(width):
        coupled[j, j] = _PINNED
    for j in range(len(free)):
        for k in range(len(free)):
            coupled[free[j], free[k]] = precision[j, k]
    for i in range(len(means)):
        for j in range(width):
            centres[i, j] = 1
        for j in range(len(free)):
            centres[i, free[j]] = means[i, j]
    return coupled, centres
