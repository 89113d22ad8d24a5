"""Dense arrays as tables with a row for each cell, and the files that hold them: .npy and NetCDF."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError, LimitError
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.columns import as_labels, label_series
from tenfill.table.order import evident_positions
from tenfill.table.schema import MAX_MODES, MIN_MODES
from tenfill.table.source import Table, find_name, listed


def check_array(shape: Sequence[int], dtype: np.dtype[Any], name: str) -> None:
    """Refuse an array that cannot be completed, before any of it is loaded."""
    if not MIN_MODES <= len(shape) <= MAX_MODES:
        raise LimitError(f"tenfill takes {MIN_MODES} to {MAX_MODES} modes, and {name} has {len(shape)}.")
    if dtype.kind not in "biufO":
        raise InputError(f"{name} must hold real numbers, not {dtype}.")


def array_table(
    array: Array, name: str = "the array", axes: Sequence[pl.Series] = (), value: str = "value"
) -> Table:
    """The cells of an array, masked or not. Without `axes`, each label is a position."""
    _check_dense(array, name)
    axes = axes or [_positions(f"mode_{mode}", size) for mode, size in enumerate(array.shape)]
    grids: Sequence[Array] = np.indices(array.shape, np.uint32, sparse=True)
    columns = [
        axis.gather(np.broadcast_to(places, array.shape).ravel())
        for axis, places in zip(axes, grids, strict=True)
    ]
    entries, hidden = np.asarray(array).ravel(), np.ma.getmaskarray(array).ravel()
    if entries.dtype == object:
        values = label_series(value, np.where(hidden, "", entries))
    else:
        values = pl.Series(value, np.where(hidden, np.nan, entries.astype(np.float64)))
    return Table(pl.DataFrame([*columns, values]), name, shape=array.shape)


def _check_dense(array: Any, name: str) -> None:
    check_array(array.shape, array.dtype, name)
    advice = "Give its observed cells as a table."
    check_limit(prod(array.shape), MAX_CELLS_IN_MEMORY, f"{name} has {{}} cells", advice)


def labelled_table(array: Any, name: str = "the array") -> Table:
    """The cells of an xarray DataArray, under its dimensions' names and coordinates."""
    _check_dense(array, name)
    value = "value" if array.name is None else str(array.name)
    while value in array.dims:
        value += "_"
    return array_table(array.to_numpy(), name, [_axis(array, dimension) for dimension in array.dims], value)


def _positions(name: str, size: int) -> pl.Series:
    return pl.Series(name, np.arange(size, dtype=np.int32))


def _axis(array: Any, dimension: Any) -> pl.Series:
    index = array.indexes.get(dimension)
    if index is None or not index.is_unique or index.nlevels > 1 or index.hasnans:
        return _positions(str(dimension), array.sizes[dimension])
    axis = label_series(str(dimension), as_labels(index.to_numpy()))
    if axis.dtype == pl.String and evident_positions(axis.to_numpy()) is None:
        return axis.cast(pl.Enum(axis))  # The axis itself gives an order, should one be asked for.
    return axis


def choose_variable(dataset: Any, wanted: str | None, name: str) -> Any:
    """The variable of an xarray Dataset that is to be filled."""
    if wanted is not None:
        return dataset[find_name(wanted, list(dataset.data_vars), f"variable of {name}")]
    bounds = {variable.attrs.get("bounds") for variable in dataset.coords.values()}
    found = [key for key, variable in dataset.data_vars.items() if variable.ndim > 1 and key not in bounds]
    if len(found) != 1:
        raise InputError(
            f"{name} has {len(found)} variables of two or more dimensions. Choose one of "
            f"{listed(list(dataset.data_vars))} with --value (value= in Python)."
        )
    return dataset[found[0]]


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


def read_netcdf(path: Path, variable: str | None) -> Table:
    """The cells of one variable of a NetCDF file."""
    xarray = import_xarray()
    path.stat()
    try:
        opened = xarray.open_dataset(path.resolve(), decode_timedelta=False)
    except (OSError, ValueError, IndexError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as NetCDF: {str(error).splitlines()[0]}") from None
    with opened:
        array = choose_variable(opened, variable, str(path))
        return replace(labelled_table(array, str(path)), dataset=opened)


def write_netcdf(
    variables: Mapping[str, Array], coordinates: Mapping[str, Array], source: Any, path: Path
) -> None:
    """Write arrays over the dimensions in `coordinates`, into a copy of the Dataset `source` if given."""
    dataset = import_xarray().Dataset(coords=coordinates) if source is None else source.copy()
    for name, values in variables.items():
        # The old encoding is dropped: packed as integers, the estimates would be rounded or overflow.
        dataset[name] = (list(coordinates), values, dataset[name].attrs if name in dataset else {})
    # In memory first: HDF5 does not recover from a full disk.
    path.write_bytes(dataset.to_netcdf(engine="h5netcdf"))


def import_xarray() -> Any:
    """xarray, or an error that says how to get it."""
    try:
        import_module("h5netcdf")
        return import_module("xarray")
    except ImportError:
        raise InputError("NetCDF needs an extra: run pip install '.[netcdf]' in tenfill's folder.") from None
