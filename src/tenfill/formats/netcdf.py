"""NetCDF files and xarray's arrays, as the CF conventions define them."""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError
from tenfill.formats.arrays import array_table, array_values, check_dense, positions
from tenfill.table.columns import as_labels, label_series
from tenfill.table.order import evident_positions
from tenfill.table.request import is_several
from tenfill.table.source import Dialect, Table, find_name, listed
from tenfill.table.zones import Zone

# What a cell holds that was never written. Bytes have no such value, since all of theirs may be data.
_DEFAULT_FILLS = {
    **dict.fromkeys(["f4", "f8"], 9.969209968386869e36),
    **{"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295},
    **{"i8": -9223372036854775806, "u8": 18446744073709551614},
}
_RANGES = ("valid_range", "valid_min", "valid_max")
_ODD_CALENDARS = ("360_day", "all_leap", "366_day", "julian")  # They have days that ours lacks.
_AS_STORED = {"mask_and_scale": False, "decode_times": False, "decode_timedelta": False}


@dataclass(frozen=True)
class Groups:
    """A file's groups as they are stored, by path, and the `group` that holds the decoded `arrays`."""

    datasets: Mapping[str, Any]
    group: str
    arrays: Sequence[Any]


def labelled_table(arrays: Sequence[Any], name: str = "the array") -> Table:
    """The cells of xarray DataArrays over the same dimensions, under those names and coordinates."""
    array, *others = arrays
    check_dense(array, name)
    value = "value" if array.name is None else str(array.name)
    while value in array.dims:
        value += "_"
    odd = [d for d in array.dims if getattr(array.indexes.get(d), "calendar", None) in _ODD_CALENDARS]
    counted = [d for d in array.dims if " since " in str(array[d].attrs.get("units"))]
    table = array_table(_masked(array), name, [_axis(array, d, d in odd) for d in array.dims], value)
    columns = (array_values(_masked(other.transpose(*array.dims)), str(other.name)) for other in others)
    frame, dialect = table.frame.with_columns(columns), Dialect(dates="text" if odd else None)
    return replace(table, frame=frame, ordered=tuple(map(str, odd + counted)), dialect=dialect)


def _axis(array: Any, dimension: Any, is_listed: bool) -> pl.Series:
    index = array.indexes.get(dimension)
    if index is None or not index.is_unique or index.nlevels > 1 or index.hasnans:
        return positions(str(dimension), array.sizes[dimension])
    if getattr(index, "tz", None) is not None:
        return _zoned_axis(str(dimension), index)
    axis = label_series(str(dimension), as_labels(index.to_numpy()))
    if axis.dtype == pl.String and (is_listed or evident_positions(axis.to_numpy()) is None):
        return axis.cast(pl.Enum(axis))  # The axis itself gives an order, should one be asked for.
    return axis


def _zoned_axis(name: str, index: Any) -> pl.Series:
    """Moments in their named zone. polars has no other kind, so text carries a bare offset."""
    zone = Zone.of_datetimes(index[:1])
    if zone is None or zone.name is None:
        return pl.Series(name, [moment.isoformat() for moment in index])
    universal = label_series(name, index.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    return universal.dt.convert_time_zone(zone.name)


def _masked(array: Any) -> Array:
    """The values, without the default fill value or any outside the valid range. xarray leaves those in."""
    values = array.to_numpy()
    if values.dtype.kind not in "iuf":
        return values
    low, high = _valid_range(array)
    is_hole = (values < low) | (values > high)
    stored = np.dtype(array.encoding.get("dtype", np.float64))
    if "_FillValue" not in array.encoding and (fill := _DEFAULT_FILLS.get(stored.str[1:])):
        is_hole |= np.isclose(values, _unpacked(array, fill), 1e-7, _step(array) / 2)
    return np.ma.masked_array(values, is_hole)


def _step(array: Any) -> float:
    is_packed = np.dtype(array.encoding.get("dtype", np.float64)).kind in "iu"
    return abs(float(array.encoding.get("scale_factor", 1))) * is_packed


def _unpacked(array: Any, stored: Any) -> Any:
    return stored * np.float64(array.encoding.get("scale_factor", 1)) + array.encoding.get("add_offset", 0)


def _valid_range(array: Any) -> tuple[float, float]:
    """In the units of the values. A range has the type of what is stored, or else is unpacked already."""
    ends = [array.attrs.get("valid_min", -np.inf), array.attrs.get("valid_max", np.inf)]
    with suppress(TypeError, ValueError):
        given = [np.asarray(end) for end in array.attrs.get("valid_range", ends)]
        if str(array.encoding.get("_Unsigned")).lower() == "true":
            given = [end.astype(end.dtype.str.replace("i", "u")) for end in given]
        if _step(array) and all(end.dtype.kind == "f" for end in given):
            low, high = map(float, given)
        else:
            low, high = sorted(float(_unpacked(array, end.astype(float))) for end in given)
        return low - _step(array) / 4, high + _step(array) / 4
    return -np.inf, np.inf


def filled_array(array: Any, values: Array) -> Any:
    """`array` with other values, unpacked, and with a valid range in their units that holds them all."""
    filled = array.copy(data=values).drop_encoding()  # Packed as integers, the estimates would be rounded.
    filled = filled.assign_coords(array.coords)
    low, high = _valid_range(array)
    ends = np.array(
        [min(low + _step(array) / 4, np.nanmin(values)), max(high - _step(array) / 4, np.nanmax(values))],
        values.dtype,
    )
    filled.attrs = array.attrs | {
        key: end for key, end in zip(_RANGES, [ends, *ends], strict=True) if key in array.attrs
    }
    return filled


def choose_variables(variables: Mapping[Any, Any], wanted: Any, name: str) -> list[list[Any]]:
    """The keys of the variables to fill, in sets that lie in one group and share their dimensions.

    By default they are those of numbers on two or more dimensions, or else on one, but for bounds and flags.
    """
    if wanted is not None:
        keys = [_variable(list(variables), own, name) for own in (wanted if is_several(wanted) else [wanted])]
    else:
        axes = [*variables.values(), *(axis for own in variables.values() for axis in own.coords.values())]
        bounds = {axis.attrs.get("bounds") for axis in axes}
        usable = {key: own for key, own in variables.items() if own.name not in bounds}
        least = 1 + any(own.ndim > 1 for own in usable.values())
        keys = [key for key, own in usable.items() if own.ndim >= least]
        keys = [key for key in keys if _is_measured(usable[key])] or keys[: len(keys) == 1]
    if not keys:
        raise InputError(
            f"{name} has no variable to fill. Choose among {listed(list(variables))} with --value "
            "(value= in Python)."
        )
    sets: dict[Any, list[Any]] = {}
    for key in keys:
        sets.setdefault((str(key).rpartition("/")[0], frozenset(variables[key].dims)), []).append(key)
    return list(sets.values())


def _is_measured(array: Any) -> bool:
    return array.dtype.kind in "fiu" and not {"flag_values", "flag_masks"} & array.attrs.keys()


def _variable(keys: list[Any], wanted: Any, name: str) -> Any:
    """In a group, a variable's own name will do."""
    own = [key for key in keys if str(key).rpartition("/")[2] == wanted]
    return own[0] if len(own) == 1 else find_name(str(wanted).lstrip("/"), keys, f"variable of {name}")


def read_netcdf(path: Path, variable: Any, dialect: Dialect) -> Table:
    """The cells of one variable of a NetCDF file, or of a list of them. Only those are decoded."""
    xarray = import_xarray()
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_classic:
                datasets = {"/": xarray.open_dataset(path.resolve(), engine="scipy", **_AS_STORED)}
            else:
                datasets = xarray.open_groups(
                    path.resolve(), engine="h5netcdf", phony_dims="sort", **_AS_STORED
                )
            places = {
                f"{group}/{key}".lstrip("/"): (group, key) for group in datasets for key in datasets[group]
            }
            arrays = {name: datasets[group][key] for name, (group, key) in places.items()}
            chosen, *others = choose_variables(arrays, variable, str(path))
            if others:
                raise InputError(
                    f"{listed([keys[0] for keys in (chosen, *others)])} of {path} differ in their dimensions "
                    "or their group. Choose variables that share them, with --value."
                )
            decoded, group = [_decoded(datasets, *places[key]) for key in chosen], places[chosen[0]][0]
            table = labelled_table(decoded, str(path))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as NetCDF: {str(error).partition(chr(10))[0]}") from None
    dialect = replace(dialect, dates=dialect.dates or table.dialect.dates)
    return replace(table, dialect=dialect, origin=Groups(datasets, group, decoded))


def _decoded(datasets: Mapping[str, Any], group: str, key: Any) -> Any:
    """A variable with the coordinates of its dimensions, which may lie in the groups above it."""
    xarray, array = import_xarray(), datasets[group][key].reset_coords(drop=True)
    for path in sorted(datasets, reverse=True):
        if f"{group}/".startswith(f"{path.rstrip('/')}/"):
            coords = datasets[path].coords
            array = array.assign_coords(
                {d: coords[d] for d in array.dims if d in coords and d not in array.coords}
            )
    with suppress(ValueError, OverflowError):  # Such as "months since", which no calendar defines.
        return xarray.decode_cf(array.to_dataset(), decode_timedelta=False)[key]
    return xarray.decode_cf(array.to_dataset(), decode_timedelta=False, decode_times=False)[key]


def write_netcdf(
    sets: Mapping[int, Mapping[str, Array]],
    coordinates: Mapping[str, Array],
    source: Groups | None,
    path: Path,
) -> None:
    """Write arrays over the dimensions in `coordinates`.

    The first of each set replaces that one of the arrays of `source`, and the rest describe it.
    """
    xarray = import_xarray()
    if source is None:
        datasets, group = {"/": xarray.Dataset(coords=coordinates)}, "/"
    else:
        datasets, group = {path: dataset.copy() for path, dataset in source.datasets.items()}, source.group
        for stored in (stored for dataset in datasets.values() for stored in dataset.variables.values()):
            if stored.dtype.kind in "iu" and np.isnan(stored.attrs.get("_FillValue", 0)):
                del stored.attrs["_FillValue"]  # It marks nothing, and as an integer it would mark the zeros.
            if "_FillValue" not in stored.attrs:
                stored.encoding["_FillValue"] = None  # Or xarray would add one, and unmask the default.
    for place, variables in sets.items():
        given = None if source is None else source.arrays[place]
        for index, (name, values) in enumerate(variables.items()):
            variable = xarray.Variable(list(coordinates), values)
            variable = variable if given is None else variable.transpose(*given.dims)
            if given is not None and values.dtype != bool:
                variable = variable.astype(given.dtype if given.dtype.kind == "f" else np.float64)
                variable.attrs = {} if index else filled_array(given, variable.data).attrs
            datasets[group][name] = variable
    # In memory first: HDF5 does not recover from a full disk.
    buffer = io.BytesIO()
    try:
        for index, (name, dataset) in enumerate(datasets.items()):
            dataset.to_netcdf(buffer, "a" if index else "w", group=name, engine="h5netcdf")
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The result cannot be written as NetCDF: {error}") from None
    path.write_bytes(buffer.getbuffer())


def import_xarray() -> Any:
    """xarray, or an error that says how to get it."""
    try:
        import_module("h5netcdf")
        return import_module("xarray")
    except ImportError:
        raise InputError("NetCDF needs an extra: run pip install '.[netcdf]' in tenfill's folder.") from None
