"""A filled table as the file that was asked for."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import TenfillWarning
from tenfill.formats.arrays import write_npy
from tenfill.formats.files import ARRAY_FORMATS, TEXT_FORMATS, Destination
from tenfill.formats.frostt import FROSTT, first_index
from tenfill.formats.netcdf import Groups, write_netcdf
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.storage.atomic import replacing
from tenfill.table.filling import Filling
from tenfill.table.frames import added_names, polars_chunks, value_series
from tenfill.table.wanted import WantedCells
from tenfill.table.wide import WideTable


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
    destination.check(frame, len(frame) + wanted.n_added // (1 if wide is None else len(wide.across)))


def write_output(destination: Destination, filling: Filling, wide: WideTable | None = None) -> None:
    """Write the filled table, in the layout of `wide` if that is given."""
    as_typed = destination.format in TEXT_FORMATS
    if destination.format in ARRAY_FORMATS:
        _write_array(destination, filling)
    elif destination.format == "tns":
        destination.write(_entries(filling))
    else:
        chunks = (
            polars_chunks(filling, as_typed=as_typed)
            if wide is None
            else [wide.refilled(filling, as_typed=as_typed)]
        )
        destination.write(chunks, (filling.wanted.table.source if wide is None else wide.table).origin)


def write_estimates(destination: Destination, filling: Filling) -> None:
    """Write a row for each cell that was filled, with its interval."""
    table = filling.wanted.table
    frame = table.source.frame[[*table.modes, table.value]]
    bare = replace(table, source=replace(table.source, frame=frame), flags=None)
    chunks = polars_chunks(replace(filling, wanted=replace(filling.wanted, table=bare)))
    marks = pl.nth(frame.width)
    destination.write(chunk.filter(marks).drop(chunk.columns[frame.width]) for chunk in chunks)


def _entries(filling: Filling) -> Iterator[pl.DataFrame]:
    """Indices from 1, and values. Labels that cannot serve as indices are numbered."""
    table = filling.wanted.table
    axes, indices = [mode.typed for mode in table.schema.modes], []
    for keys in axes:
        if keys.dtype.is_integer() and (keys >= 0).all():
            shift = 1 - first_index(axes if table.source.origin == FROSTT else [keys])
            indices.append(keys + shift)
            message = f"The indices of {keys.name!r} count from 0, so 1 was added to each." * shift
        else:
            indices.append(pl.Series(keys.name, np.arange(1, len(keys) + 1)))
            message = (
                f"A .tns file has no labels, so those of {keys.name!r} are numbered from 1 in sorted order."
            )
        if message and table.source.shape is None:
            warnings.warn(message, TenfillWarning, stacklevel=2)
    values = value_series(filling, as_typed=True)
    own = pl.DataFrame([*map(pl.Series.gather, indices, table.coords.T), values])
    yield own.filter(~np.isnan(filling.values()))
    for estimates in filling.added():
        yield pl.DataFrame(
            [*map(pl.Series.gather, indices, estimates.coords.T), pl.Series(values.name, estimates.mean)]
        )


def _write_array(destination: Destination, filling: Filling) -> None:
    table, given = filling.wanted.table, filling.wanted.table.source
    keeps_layout = (
        given.shape is not None and not filling.wanted.n_added and table.modes == given.frame.columns[:-1]
    )
    source = given.origin if keeps_layout and isinstance(given.origin, Groups) else None
    details = filling.details() if destination.format == "netcdf" else {}
    headings = added_names(
        list(details),
        [table.value, *table.modes, *(source.datasets[source.group].variables if source else ())],
    )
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
