"""Tensors as users pass them, checked."""

from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from tenfill.arrays import Floats
from tenfill.errors import InputError
from tenfill.sos.tensors import DenseTensor, SparseTensor, Tensor

_SMALL_CELLS = 2**21  # A sparse tensor with no more cells is held whole.


def read_array(given: Any, name: str, ndim: int) -> Floats:
    """A finite float64 array with `ndim` axes, none of them empty. It is a copy only where it has to be."""
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked entries, but every entry is needed.")
    if sparse.issparse(given):
        raise InputError(f"{name} must be a dense array, not a sparse one.")
    try:
        array = np.asarray(given)
        if array.dtype.kind == "c":
            raise TypeError("Complex data not supported")
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        array = np.require(array, np.float64, "C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from None
    if array.ndim != ndim or not array.size:
        raise InputError(
            f"{name} must have {ndim} axes, none of them empty; got shape {array.shape}. Reshape your data."
        )
    if not np.isfinite(largest_size(array)):
        where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{name} holds NaN or inf at {where}, but every entry must be finite.")
    return array


def largest_size(array: Floats) -> float:
    """The largest absolute entry, without a copy of the array."""
    return float(np.maximum(array.max(), -array.min()))


def read_tensor(given: Any) -> tuple[Tensor, float]:
    """A three-way tensor divided by its largest absolute entry, and that number."""
    if sparse.issparse(given):
        if given.ndim != 3:
            raise InputError(f"The tensor must have 3 axes; got shape {given.shape}.")
        if prod(given.shape) > _SMALL_CELLS:
            values = read_array(given.data, "The tensor's data", 1) if given.nnz else np.zeros(1)
            coords = np.column_stack(given.coords) if given.nnz else np.zeros((1, 3), int)
            tensor = SparseTensor.of(coords, values, given.shape)
            scale = largest_size(tensor.values)
            return SparseTensor(tensor.pattern, tensor.values / (scale or 1)), scale
        given = given.toarray()
    array = read_array(given, "The tensor", 3)
    scale = largest_size(array)
    return DenseTensor(array / (scale or 1)), scale
