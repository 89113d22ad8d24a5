"""A filled table as the file that was asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError, warn
from tenfill.formats.arrays import write_npy
from tenfill.formats.files import ARRAY_FORMATS, TEXT_FORMATS, Destination
from tenfill.formats.frostt import FROSTT, first_index
from tenfill.formats.netcdf import Groups, write_netcdf
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.storage.atomic import replacing
from tenfill.table.filling import Filling
from tenfill.table.frames import added_names, polars_chunks, value_series
from tenfill.table.plan import Plan
from tenfill.table.wide import WideTable


def check_output(destination: Destination, plan: Plan) -> None:
    """Refuse, before the fit, a result that the format cannot hold."""
    table, wanted, wide = plan.table, plan.columns[0], plan.wide
    if plan.columns[1:] and destination.format in ("npy", "tns"):
        raise InputError(f"A .{destination.format} file holds one quantity. Write NetCDF or a table.")
    if destination.format in ARRAY_FORMATS:
        cells = prod(table.schema.shape)
        check_limit(cells, MAX_CELLS_IN_MEMORY, "The array would have {} cells", "Write CSV or Parquet.")
    frame = table.source.frame if wide is None else wide.table.frame
    destination.check(frame, len(frame) + wanted.n_added // (1 if wide is None else len(wide.across)))


def write_output(
    destination: Destination, fillings: Sequence[Filling], wide: WideTable | None = None
) -> None:
    """Write the filled table, in the layout of `wide` if that is given."""
    as_typed, first = destination.format in TEXT_FORMATS, fillings[0]
    if destination.format in ARRAY_FORMATS:
        _write_arrays(destination, fillings)
    elif destination.format == "tns":
        destination.write(_entries(first))
    elif wide is None:
        destination.write(polars_chunks(*fillings, as_typed=as_typed), first.wanted.table.source.origin)
    else:
        destination.write([wide.refilled(first, as_typed=as_typed)], wide.table.origin)


def write_estimates(destination: Destination, fillings: Sequence[Filling]) -> None:
    """Write each row in which a cell was filled, with the intervals. One quantity needs no mark."""
    tables = [filling.wanted.table for filling in fillings]
    source = tables[0].source
    frame = source.frame[tables[0].modes].with_columns(own.source.frame[own.value] for own in tables)
    tables = [replace(own, source=replace(source, frame=frame), flags=None) for own in tables]
    bare = [
        replace(own, wanted=replace(own.wanted, table=t)) for own, t in zip(fillings, tables, strict=True)
    ]
    marks = list(added_names([f"filled{own.suffix}" for own in tables], frame.columns).values())
    chunks = (chunk.filter(pl.any_horizontal(chunk[marks])) for chunk in polars_chunks(*bare))
    destination.write(chunk.drop([] if tables[0].suffix else marks) for chunk in chunks)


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
            warn(message)
    values = value_series(filling, as_typed=True)
    own = pl.DataFrame([*map(pl.Series.gather, indices, table.coords.T), values])
    yield own.filter(~np.isnan(filling.values()))
    for estimates in filling.added():
        yield pl.DataFrame(
            [*map(pl.Series.gather, indices, estimates.coords.T), pl.Series(values.name, estimates.mean)]
        )


def _write_arrays(destination: Destination, fillings: Sequence[Filling]) -> None:
    table, given = fillings[0].wanted.table, fillings[0].wanted.table.source
    shape = None if fillings[0].wanted.n_added else table.array_shape
    source = given.origin if shape and isinstance(given.origin, Groups) else None
    if destination.format == "npy":
        with replacing(destination.path) as path:
            write_npy(_arrays(fillings[0], shape, {})[table.value], path)
        return
    taken = [
        *table.modes,
        *(own.wanted.table.value for own in fillings),
        *(source.datasets[source.group].variables if source else ()),
    ]
    sets = {
        place: _arrays(filling, shape, added_names(list(filling.details()), taken))
        for place, filling in enumerate(fillings)
        if len(filling.wanted) or not (source and fillings[1:])  # A whole variable stays as it is stored.
    }
    coordinates = {str(mode.name): mode.typed.to_numpy() for mode in table.schema.modes}
    with replacing(destination.path) as path:
        write_netcdf(sets, coordinates, source, path)


def _arrays(filling: Filling, shape: tuple[int, ...] | None, headings: dict[str, str]) -> dict[str, Array]:
    """The values and the added columns that have `headings`: in a `shape`, or over the sorted labels."""
    table, details = filling.wanted.table, filling.details() if headings else {}
    columns: dict[str, Array] = {table.value: filling.values()} | {headings[k]: v for k, v in details.items()}
    if shape:
        return {name: column.reshape(shape) for name, column in columns.items()}
    arrays = {name: table.scatter(column) for name, column in columns.items()}
    for estimates in filling.added():
        added = {headings[k]: v for k, v in estimates.columns(table.suffix).items() if k in headings}
        # A cell that has a value keeps it, even if it was listed.
        absent = np.isnan(arrays[table.value][tuple(estimates.coords.T)])
        for name, column in ({table.value: estimates.mean} | added).items():
            arrays[name][tuple(estimates.coords[absent].T)] = column[absent]
    return {name: array > 0 if columns[name].dtype == bool else array for name, array in arrays.items()}
