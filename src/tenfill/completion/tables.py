"""polars, pandas and pyarrow tables in, and the same kind out."""

import warnings
from copy import deepcopy
from dataclasses import replace
from typing import Any

import polars as pl

from tenfill.completion.job import Job
from tenfill.errors import InputError
from tenfill.formats.parquet import indexed_table
from tenfill.table.frames import pandas_frame, polars_chunks
from tenfill.table.layout import wide_layout
from tenfill.table.request import Request, is_several
from tenfill.table.source import Table, as_list


def complete_frame(table: Table, job: Job, level: float | None) -> Any:
    """The filled polars or pandas frame."""
    plan = job.plan(table)
    if plan.wide is not None:
        return plan.wide.refilled(*job.fit(plan).fillings(None))
    fillings = job.fit(plan).fillings(level)
    is_polars = isinstance(table.frame, pl.DataFrame)
    return pl.concat(polars_chunks(*fillings)) if is_polars else pandas_frame(*fillings)


def arrow_table(table: Any, job: Job) -> Table:
    """A pyarrow table with its metadata, for which Latin-1 carries any bytes there and back."""
    entries = {
        key.decode("latin-1"): text.decode("latin-1") for key, text in (table.schema.metadata or {}).items()
    }
    return indexed_table(pl.DataFrame(table.replace_schema_metadata()), entries, "the table", job.dialect)


def complete_arrow(table: Any, job: Job, level: float | None) -> Any:
    """Each field whose type the estimates leave alone comes back as it was."""
    import pyarrow as pa

    given = arrow_table(table, job)
    filled = complete_frame(given, job, level)
    if set(table.column_names) <= set(filled.columns):
        filled = filled[list(dict.fromkeys([*table.column_names, *filled.columns]))]
    result, own = filled.to_arrow(), {field.name: field for field in table.schema}
    fields = []
    for field, column, kind in zip(result.schema, result.columns, filled.dtypes, strict=True):
        old = own.get(field.name, field)
        if given.frame.schema.get(field.name) != kind:
            old = field.with_metadata((old.metadata or {}) | (field.metadata or {}))
        fields.append(old.with_nullable(old.nullable or column.null_count > 0))
    entries = given.origin.for_result(filled.schema)
    metadata = {key.encode("latin-1"): text.encode("latin-1") for key, text in entries.items()}
    return result.cast(pa.schema(fields, metadata or None))


def pandas_table(frame: Any, request: Request) -> tuple[Any, Table]:
    """A pandas frame or series as a frame, and as a table, which starts with the index if that has labels."""
    given = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    if not given.columns.is_unique:
        raise InputError(
            f"The table has several columns named {given.columns[given.columns.duplicated()][0]!r}."
        )
    table = _with_index(given)
    with warnings.catch_warnings(action="ignore"):
        if wide_layout(table, request) is not None:
            return given, table
    named = [name for name in given.index.names if name is not None and name not in given.columns]
    n_values = len(request.value) if is_several(request.value) else 1
    if request.modes is not None:
        has_modes_in_index = any(name in as_list(request.modes) for name in named)
    else:
        n_labels, is_dated = given.shape[1] - n_values, given.index.dtype.kind == "M"
        has_modes_in_index = given.index.nlevels > 1 or n_labels < (2 if named or is_dated else 1)
    return given, replace(table, index=()) if has_modes_in_index else Table(given)


def complete_pandas(frame: Any, job: Job, level: float | None) -> Any:
    """A series along one index stays a series."""
    given, table = pandas_table(frame, job.request)
    result, is_wide = complete_frame(table, job, level), bool(table.index)
    if table.frame is not given:
        is_same = list(result.columns[: len(table.frame.columns)]) == list(table.frame.columns)
        if is_same or not is_wide:
            result = result.set_index(list(table.frame.columns[: given.index.nlevels]))
            result = result.rename_axis(given.index.names)
            result.index = given.index if result.index.equals(given.index) else result.index
        if is_same and is_wide:
            result.columns = given.columns
    if frame.ndim == frame.index.nlevels == 1 and job.request.keep_wide is not False and not job.request.wide:
        result = result[given.columns[0]].rename(frame.name)
        result = result.sort_index(kind="stable") if frame.index.is_monotonic_increasing else result
    result.attrs = deepcopy(frame.attrs)
    return result


def _with_index(frame: Any) -> Table:
    """A pandas frame with its index as its first columns, and headings of one level."""
    flat = frame.set_axis(list(map(str, frame.columns)), axis=1) if frame.columns.nlevels > 1 else frame
    names = [
        f"__index_level_{place}__" if name is None or name in flat.columns else name
        for place, name in enumerate(frame.index.names)
    ]
    if frame.index.dtype.kind == "M" and frame.index.name is None and "time" not in flat.columns:
        names = ["time"]
    levels = None
    if frame.columns.nlevels > 1 or frame.columns.name is not None:
        across = [
            f"level_{place}" if name is None else str(name) for place, name in enumerate(frame.columns.names)
        ]
        levels = frame.columns.to_frame(name=across if across[1:] else across[0]).set_axis(flat.columns)
    flat = flat.set_axis(flat.columns.astype(object), axis=1)
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on frames of many blocks.
        return Table(flat.reset_index(names=names), index=tuple(names), levels=levels)
