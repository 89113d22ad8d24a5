"""Dense arrays as tables with a row for each cell, and .npy files."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError, LimitError
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.columns import label_series
from tenfill.table.schema import MAX_MODES
from tenfill.table.source import Table


def check_array(shape: Sequence[int], dtype: np.dtype[Any], name: str) -> None:
    """Refuse an array that cannot be completed, before any of it is loaded."""
    if not 1 <= len(shape) <= MAX_MODES:
        raise LimitError(f"tenfill takes 1 to {MAX_MODES} modes, and {name} has {len(shape)}.")
    if dtype.kind not in "biufO":
        raise InputError(f"{name} must hold real numbers, not {dtype}.")


def array_table(
    array: Array, name: str = "the array", axes: Sequence[pl.Series] = (), value: str = "value"
) -> Table:
    """The cells of an array, masked or not. Without `axes`, each label is a position."""
    check_dense(array, name)
    axes = axes or [positions(f"mode_{mode}", size) for mode, size in enumerate(array.shape)]
    grids: Sequence[Array] = np.indices(array.shape, np.uint32, sparse=True)
    columns = [
        axis.gather(np.broadcast_to(places, array.shape).ravel())
        for axis, places in zip(axes, grids, strict=True)
    ]
    return Table(pl.DataFrame([*columns, array_values(array, value)]), name, shape=array.shape)


def array_values(array: Array, name: str) -> pl.Series:
    """The entries of an array as a column, with the masked ones empty."""
    check_dense(array, name)
    entries, hidden = np.asarray(array).ravel(), np.ma.getmaskarray(array).ravel()
    if entries.dtype == object:
        return label_series(name, np.where(hidden, "", entries))
    return pl.Series(name, np.where(hidden, np.nan, entries.astype(np.float64)))


def check_dense(array: Any, name: str) -> None:
    """Refuse, as well, an array that is too large to be a table."""
    check_array(array.shape, array.dtype, name)
    advice = "Give its observed cells as a table."
    check_limit(prod(array.shape), MAX_CELLS_IN_MEMORY, f"{name} has {{}} cells", advice)


def positions(name: str, size: int) -> pl.Series:
    """The labels of an axis that has none."""
    return pl.Series(name, np.arange(size, dtype=np.int32))


def read_npy(path: Path) -> Table:
    """The cells of a .npy file."""
    try:
        # Mapped, so that a header that promises too much allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged header fails in many ways, down to the tokenizer.
        if isinstance(error, OSError):
            raise
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}.") from None
    return array_table(array, str(path))


def write_npy(array: Array, path: Path) -> None:
    """Write a .npy file. `np.save` would report a full disk without saying so."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
