"""A filled table as the file that was asked for."""

import warnings
from collections.abc import Iterator
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import TenfillWarning
from tenfill.formats.arrays import write_netcdf, write_npy
from tenfill.formats.files import ARRAY_FORMATS, TEXT_FORMATS, Destination
from tenfill.formats.wide import WideTable
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.storage.atomic import replacing
from tenfill.table.filling import Filling
from tenfill.table.frames import added_names, polars_chunks, value_series
from tenfill.table.wanted import WantedCells


def check_output(destination: Destination, wanted: WantedCells, wide: WideTable | None = None) -> None:
    """Refuse, before the fit, a result that the format cannot hold."""
    table = wanted.table
    if destination.format in ARRAY_FORMATS:
        check_limit(
            prod(table.schema.shape),
            MAX_CELLS_IN_MEMORY,
            "The array would have {} cells",
            "Write CSV or Parquet.",
        )
    frame = table.source.frame if wide is None else wide.table.frame
    destination.check(frame, len(frame) + wanted.n_added)


def write_output(destination: Destination, filling: Filling, wide: WideTable | None = None) -> None:
    """Write the filled table, in the layout of `wide` if that is given."""
    as_typed = destination.format in TEXT_FORMATS
    if destination.format in ARRAY_FORMATS:
        _write_array(destination, filling)
    elif destination.format == "tns":
        destination.write(_entries(filling))
    elif wide is not None:
        values = value_series(filling.wanted.table, filling.values(), as_typed=as_typed)
        destination.write([wide.refilled(values)])
    else:
        destination.write(polars_chunks(filling, as_typed=as_typed))


def _entries(filling: Filling) -> Iterator[pl.DataFrame]:
    """Indices and values alone. Labels that cannot serve as indices are numbered from 1."""
    table = filling.wanted.table
    least = 0 if table.source.dialect.separator == " " else 1  # A .tns file that counted from 0 still does.
    indices = []
    for keys in (mode.typed for mode in table.schema.modes):
        is_index = keys.dtype.is_integer() and keys[0] >= least
        indices.append(keys if is_index else pl.Series(keys.name, np.arange(1, len(keys) + 1)))
        if not is_index and table.source.shape is None:
            message = (
                f"A .tns file has no labels, so those of {keys.name!r} are numbered from 1 in sorted order."
            )
            warnings.warn(message, TenfillWarning, stacklevel=2)
    values = value_series(table, filling.values(), as_typed=True)
    yield pl.DataFrame([*map(pl.Series.gather, indices, table.coords.T), values])
    for estimates in filling.added():
        yield pl.DataFrame(
            [*map(pl.Series.gather, indices, estimates.coords.T), pl.Series(values.name, estimates.mean)]
        )


def _write_array(destination: Destination, filling: Filling) -> None:
    table, given = filling.wanted.table, filling.wanted.table.source
    keeps_layout = (
        given.shape is not None and not filling.wanted.n_added and table.modes == given.frame.columns[:-1]
    )
    source = given.dataset if keeps_layout else None
    details = filling.details() if destination.format == "netcdf" else {}
    headings = added_names(list(details), [table.value, *table.modes, *(source or ())])
    columns: dict[str, Array] = {table.value: filling.values()} | {headings[k]: v for k, v in details.items()}
    flags = {name for name, column in columns.items() if column.dtype == bool}
    if keeps_layout:
        arrays = {name: column.reshape(given.shape or ()) for name, column in columns.items()}
    else:
        arrays = {name: table.scatter(column) for name, column in columns.items()}
        for estimates in filling.added():
            added = {headings[k]: v for k, v in estimates.columns().items() if k in headings}
            # A cell that has a value keeps it, even if it was listed.
            absent = np.isnan(arrays[table.value][tuple(estimates.coords.T)])
            for name, column in ({table.value: estimates.mean} | added).items():
                arrays[name][tuple(estimates.coords[absent].T)] = column[absent]
        arrays |= {name: arrays[name] > 0 for name in flags}
    with replacing(destination.path) as path:
        if destination.format == "netcdf":
            coordinates = {str(mode.name): mode.typed.to_numpy() for mode in table.schema.modes}
            write_netcdf(arrays, coordinates, source, path)
        else:
            write_npy(arrays[table.value], path)
