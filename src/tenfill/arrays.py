"""Names for the array types in signatures, and the form that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def doubles(array: Array) -> Floats:
    """The array in the one form for which double-precision kernels are compiled; itself, if it has that."""
    return np.require(array, float, ["C", "W"])
