"""A filled problem as the file that was asked for."""

import warnings
from collections.abc import Iterator
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import TenfillWarning
from tenfill.filling.estimates import Filling
from tenfill.filling.frames import added_columns, added_names, polars_chunks, value_series
from tenfill.filling.targets import Targets
from tenfill.formats.arrays import write_netcdf, write_npy
from tenfill.formats.files import ARRAY_FORMATS, TEXT_FORMATS, Destination
from tenfill.formats.wide import WideTable
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.storage.atomic import replacing


def check_output(destination: Destination, targets: Targets, wide: WideTable | None = None) -> None:
    """Refuse, before the fit, a result that the format cannot hold."""
    problem = targets.problem
    if destination.format in ARRAY_FORMATS:
        check_limit(
            prod(problem.shape), MAX_CELLS_IN_MEMORY, "The array would have {} cells", "Write CSV or Parquet."
        )
    frame = problem.table.frame if wide is None else wide.table.frame
    destination.check(frame, len(frame) + targets.n_added)


def write_output(destination: Destination, filling: Filling, wide: WideTable | None = None) -> None:
    """Write the filled table, in the layout of `wide` if that is given."""
    as_typed = destination.format in TEXT_FORMATS
    if destination.format in ARRAY_FORMATS:
        _write_array(destination, filling)
    elif destination.format == "tns":
        destination.write(_entries(filling))
    elif wide is not None:
        values = value_series(filling.targets.problem, filling.values(), as_typed=as_typed)
        destination.write([wide.refilled(values)])
    else:
        destination.write(polars_chunks(filling, as_typed=as_typed))


def _entries(filling: Filling) -> Iterator[pl.DataFrame]:
    """Indices and values alone. Labels that cannot serve as indices are numbered from 1."""
    problem = filling.targets.problem
    least = 0 if problem.table.dialect.separator == " " else 1  # A .tns file that counted from 0 still does.
    indices = []
    for axis in problem.axes:
        is_index = axis.keys.dtype.is_integer() and axis.keys[0] >= least
        indices.append(axis.keys if is_index else pl.Series(axis.name, np.arange(1, len(axis.keys) + 1)))
        if not is_index and problem.table.shape is None:
            message = (
                f"A .tns file has no labels, so those of {axis.name!r} are numbered from 1 in sorted order."
            )
            warnings.warn(message, TenfillWarning, stacklevel=2)
    values = value_series(problem, filling.values(), as_typed=True)
    yield pl.DataFrame([*map(pl.Series.gather, indices, problem.coords.T), values])
    for estimates in filling.added():
        yield pl.DataFrame(
            [*map(pl.Series.gather, indices, estimates.coords.T), pl.Series(values.name, estimates.mean)]
        )


def _write_array(destination: Destination, filling: Filling) -> None:
    problem, table = filling.targets.problem, filling.targets.problem.table
    keeps_layout = (
        table.shape is not None and not filling.targets.n_added and problem.modes == table.frame.columns[:-1]
    )
    source = table.dataset if keeps_layout else None
    details = filling.details() if destination.format == "netcdf" else {}
    headings = added_names(list(details), [problem.value, *problem.names, *(source or ())])
    columns: dict[str, Array] = {problem.value: filling.values()} | {
        headings[k]: v for k, v in details.items()
    }
    flags = {name for name, column in columns.items() if column.dtype == bool}
    if keeps_layout:
        arrays = {name: column.reshape(table.shape or ()) for name, column in columns.items()}
    else:
        arrays = {name: problem.scatter(column) for name, column in columns.items()}
        for estimates in filling.added():
            added = {headings[k]: v for k, v in added_columns(estimates).items() if k in headings}
            # A cell that has a value keeps it, even if it was listed.
            absent = np.isnan(arrays[problem.value][tuple(estimates.coords.T)])
            for name, column in ({problem.value: estimates.mean} | added).items():
                arrays[name][tuple(estimates.coords[absent].T)] = column[absent]
        arrays |= {name: arrays[name] > 0 for name in flags}
    with replacing(destination.path) as path:
        if destination.format == "netcdf":
            coordinates = {axis.name: axis.keys.to_numpy() for axis in problem.axes}
            write_netcdf(arrays, coordinates, source, path)
        else:
            write_npy(arrays[problem.value], path)
