"""The first term: a bias for each of a cell's labels, plus CP components.

The biases are the first n_modes columns of the factors. Column m is free in mode m and pinned to
one in the others, so the row solver draws a label's bias and components together.
"""

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.interface import Gaussian

_PINNED = 1e25  # A prior precision that no data can move.


def free_columns(mode: int, n_modes: int, width: int) -> Ints:
    """The columns that are not pinned in `mode`: its bias and the components."""
    return np.array([mode, *range(n_modes, width)])


def pinned(free: Ints, width: int, precision: Floats, means: Floats, strength: Floats) -> Gaussian:
    """A prior on the `free` columns, as one on all."""
    pins, full = np.full(width, _PINNED), np.zeros((width, width))
    centres = np.ones((len(means), width), np.float32)
    pins[free], full[free[:, None], free], centres[:, free] = 0, precision, means
    return Gaussian(np.diag(pins), full, strength, centres)
