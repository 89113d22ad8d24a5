"""`tenfill.complete` and `tenfill.totals`: data with holes in, the same kind of data out."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats
from tenfill.errors import InputError, TenfillWarning
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.fitted import Fitted, hold
from tenfill.estimators.methods import make_estimator
from tenfill.estimators.totals import Totals
from tenfill.formats.arrays import array_table, check_array
from tenfill.formats.netcdf import choose_variables, filled_array, labelled_table
from tenfill.formats.parquet import indexed_table
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.columns import as_labels, label_series, read_columns
from tenfill.table.frames import pandas_frame, polars_chunks
from tenfill.table.layout import wide_layout
from tenfill.table.plan import Plan
from tenfill.table.refill import EXACT_IN_FLOATS
from tenfill.table.request import Request, is_several
from tenfill.table.source import Dialect, Table, as_list
from tenfill.validation.level import check_level


def complete(
    data: Any,
    modes: Sequence[Any] | None = None,
    value: Any = None,
    *,
    wide: str | None = None,
    keep_wide: bool | None = None,
    quantity: Any = None,
    cells: Any = None,
    grid: bool = False,
    within: Sequence[Any] | None = None,
    labels: Mapping[Any, Any] | Sequence[Any] | None = None,
    missing: Any = None,
    repeats: str = "keep",
    weight: Any = None,
    level: float | None = 0.9,
    dates: str | None = None,
    decimal: str | None = None,
    blank_labels: bool = False,
    leave_empty: bool = False,
    method: Any = "auto",
    **settings: Any,
) -> Any:
    """Fill the holes in an array or a table, and return a new one of the same kind.

    An array's holes are its NaN or masked entries, and a sparse array's are the entries that it does not
    store. A table has a row for each observation; its rows come back in order, with estimates where the
    value was empty, and with the columns `filled`, `lower` and `upper`. A column `extrapolated` is added
    if any estimate lies beyond the data in a date or ordered mode. A wide table, with a time or a name for
    each row and a series in each column, comes back in its own layout.

    Parameters
    ----------
    data : NumPy, masked, xarray or sparse array; pandas, polars or pyarrow table
    modes, value : the columns of labels and the column of values; by default the value is the column
        named "value", or else the last, and the others are the modes. A list names several quantities,
        each with a model and added columns of its own (`filled_pm25`), which inform each other. For an
        xarray Dataset, `value` names variables, by default all.
    wide : says that the table is wide, and names the mode that runs across its columns.
    keep_wide : whether a wide table comes back wide, or with a row for each cell and its interval; by
        default it comes back wide unless `wide` is given.
    quantity : the mode whose labels are quantities, or False for none; by default, one that is named so.
    cells : a table, or a list of tuples, of further cells to estimate.
    grid : whether to add every absent combination of labels.
    within : modes for which the grid keeps to the combinations that occur.
    labels : labels that never occur, for the grid: a mapping from a mode to a list, to "FIRST..LAST"
        or to "gaps", the missing steps of a regular series. A list of modes asks for their gaps.
    missing : codes that stand for a missing value, such as [0, -999].
    repeats : "keep" takes a repeated cell as a repeated measurement; "sum" and "mean" make one row of it.
    weight : a column of weights. A row of weight w counts as the mean of w measurements.
    level : the probability that a new observation lies between `lower` and `upper`; None leaves them out.
    dates, decimal : how to read text that is ambiguous: "dmy", "mdy", "ymd" or "text"; "." or ",".
    blank_labels : whether an empty label is a label of its own.
    leave_empty : whether places that never have a value, such as land in a grid of the sea, stay empty.
    method : "auto", "cp", "neighbors" or "sos"; or an estimator, which is fitted in place, just as its
        method would be, so that it can report and predict afterwards. With several quantities, its
        `quantities_` holds a fitted model for each, by name.
    **settings : for the estimator, such as `ordered`, `symmetric`, `bounds` and `random_state`.
        `family` and `bounds` may be mappings from the names of quantities.
    """
    roles = {"modes": modes, "value": value, "weight": weight, "quantity": quantity, "keep_wide": keep_wide}
    wanted = {"cells": cells, "grid": grid, "within": within, "labels": labels, "leave_empty": leave_empty}
    reading = {"missing": missing, "dates": dates, "decimal": decimal, "blank_labels": blank_labels}
    job = _Job.of(
        data, level, method, settings | roles | wanted | reading | {"wide": wide, "repeats": repeats}
    )
    if isinstance(data, pl.LazyFrame):
        return job.frame(Table(data.collect()), level).lazy()
    if isinstance(data, pl.DataFrame):
        return job.frame(Table(data), level)
    if _library(data) in ("pandas", "pyarrow"):
        return (_complete_pandas if _library(data) == "pandas" else _complete_arrow)(data, job, level)
    if repeats != "keep" or any(given is not None for given in (modes, weight, labels, within, wide)):
        raise InputError(
            "modes, weight, labels, within, wide and repeats apply to tables, and this is an array."
        )
    if _library(data) in ("sparse", "scipy"):
        return _complete_sparse(data, job)
    if cells is not None:
        raise InputError(
            "cells applies to tables and sparse arrays. In a dense array, mark the holes with NaN."
        )
    return _complete_xarray(data, job) if _library(data) == "xarray" else _complete_array(data, job)


def totals(data: Any, by: Any, *, method: Any = "auto", level: float | None = 0.9, **options: Any) -> Any:
    """Add up a table's observed values and the estimates that `complete` would make, in groups.

    The result has a row for each group, in order, with the columns of `by` and then `total`, `lower` and
    `upper`. The interval comes from joint draws, so it allows for errors that go together.

    Parameters
    ----------
    data : a pandas, polars or pyarrow table, long or wide; or an xarray array, which gives a pandas table
    by : columns of labels; none gives one total. "time:day" groups a mode of dates by "hour", "day", "week"
        (from Monday), "month" or "year", in local time, and its column gives the start of each.
    method : "auto", or a `Completer`, which is fitted in place. The others need `level=None`.
    level : the probability that the true total lies between `lower` and `upper`; None leaves them out.
    **options : as in `complete`. A cell that has no row counts only if `grid`, `labels` or `cells` adds it.
    """
    job, library = _Job.of(data, level, method, options), _library(data)
    if library == "pandas":
        table = _pandas_table(data, job.request)[1]
    elif library == "pyarrow":
        table = _arrow_table(data, job)
    elif isinstance(data, pl.DataFrame | pl.LazyFrame):
        table = Table(data.lazy().collect())
    elif library == "xarray" and not hasattr(data, "data_vars"):
        table = labelled_table([data])
        job = replace(job, request=replace(job.request, value=table.frame.columns[-1]))
    else:
        raise InputError(f"totals takes a table or an xarray DataArray, not a {type(data).__name__}.")
    plan = job.plan(table, for_totals=True)
    asked = Totals.of(plan, by, job.estimator(plan), level)
    fitted = job.fit(asked.plan)
    result = asked.frame(fitted, fitted.fillings(None))
    if library == "xarray":
        return result.to_pandas()
    return (
        result.to_arrow()
        if library == "pyarrow"
        else result.lazy()
        if isinstance(data, pl.LazyFrame)
        else result
    )


@dataclass(frozen=True)
class _Job:
    """A call's arguments, whatever holds the data."""

    request: Request
    dialect: Dialect
    method: Any
    settings: dict[str, Any]

    @staticmethod
    def of(data: Any, level: float | None, method: Any, options: dict[str, Any]) -> "_Job":
        """The `options` that say nothing of the table are the estimator's."""
        if level is not None:
            check_level(level)
        if _library(data) == "dask" and hasattr(data, "columns"):
            raise InputError("This works in memory. Pass data.compute(), or fit a Completer on the cluster.")
        given = {} if isinstance(method, str) or not hasattr(method, "get_params") else method.get_params()
        dialect = {
            name: options.pop(name) for name in ("dates", "decimal", "blank_labels") if name in options
        }
        structure: dict[str, Any] = {
            name: options.get(name, given.get(name)) for name in ("ordered", "symmetric")
        }
        said = {
            name: options.pop(name) for name in vars(Request()).keys() & options.keys() - structure.keys()
        }
        request = Request(**said, **structure)
        request = replace(
            request, grid=request.grid or request.labels is not None, cells=_cell_table(request.cells)
        )
        return _Job(request, Dialect(**dialect), method, options)

    def plan(self, table: Table, *, for_totals: bool = False, **changes: Any) -> Plan:
        dialect = replace(self.dialect, dates=self.dialect.dates or table.dialect.dates)
        request = replace(self.request, **changes)
        plan = Plan.of(replace(table, dialect=dialect), request, allow_whole=True, for_totals=for_totals)
        for places in () if request.leave_empty else plan.places:
            warnings.warn(str(places), TenfillWarning, stacklevel=5)
        advice = "The tenfill command streams larger results to a file."
        check_limit(plan.columns[0].n_added, MAX_CELLS_IN_MEMORY, "The result would gain {} rows", advice)
        return plan

    def estimator(self, plan: Plan) -> BaseCompleter:
        settings = {name: plan.table.structure.get(name, item) for name, item in self.settings.items()}
        return make_estimator(self.method, settings)

    def fit(self, plan: Plan) -> Fitted:
        fitted = Fitted.of(plan, self.estimator(plan), keeps=not isinstance(self.method, str))
        for doubt in fitted.doubts:
            warnings.warn(doubt, TenfillWarning, stacklevel=4)
        return fitted

    def frame(self, table: Table, level: float | None) -> Any:
        """The filled polars or pandas frame."""
        plan = self.plan(table)
        if plan.wide is not None:
            return plan.wide.refilled(*self.fit(plan).fillings(None))
        fillings = self.fit(plan).fillings(level)
        is_polars = isinstance(table.frame, pl.DataFrame)
        return pl.concat(polars_chunks(*fillings)) if is_polars else pandas_frame(*fillings)

    def dense(self, table: Table, arrays: Sequence[Any], *, several: bool = False) -> list[Any]:
        """The filled arrays, whose values are the last columns. Of `several`, a whole one gives None."""
        names = table.frame.columns[-len(arrays) :]
        plan = self.plan(table, value=names if several else names[0])
        values = [own.table.values for own in plan.columns]
        if len(plan) or not isinstance(self.method, str):
            values = [filling.values() for filling in self.fit(plan).fillings(None)]
        return [
            _like(array, filled, own.is_blank) if len(own) or not several else None
            for array, filled, own in zip(arrays, values, plan.columns, strict=True)
        ]


def _like(array: Any, values: Floats, is_blank: Bools) -> Array:
    """Known entries come back exactly: as floats, unless those would round them."""
    values = values.reshape(array.shape)
    if array.dtype.kind in "iu" and np.abs(values).max() >= EXACT_IN_FLOATS:
        return np.where(is_blank.reshape(array.shape), np.rint(values).astype(array.dtype), array)
    return values.astype(array.dtype if array.dtype.kind == "f" else np.float64)


def _library(data: Any) -> str:
    """The library that `data` comes from, found without importing any."""
    homes = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next(
        (home for home in homes if home in ("dask", "pandas", "pyarrow", "scipy", "sparse", "xarray")), ""
    )


def _cell_table(cells: Any) -> Table | None:
    if cells is None or (isinstance(cells, Sequence) and not cells):
        return None
    if isinstance(cells, pl.LazyFrame):
        cells = cells.collect()
    elif _library(cells) == "pyarrow" or isinstance(cells, Mapping):
        cells = pl.DataFrame(cells)
    elif hasattr(cells, "to_frame") and _library(cells) == "pandas":
        cells = cells.to_frame()
    elif not hasattr(cells, "columns"):
        is_flat = hasattr(cells, "__len__") and len(cells) and np.ndim(next(iter(cells))) == 0
        columns = read_columns(as_labels(cells)[:, None] if is_flat and not isinstance(cells, str) else cells)
        cells = pl.DataFrame([label_series(f"mode_{c.name}", c.labels).gather(c.codes) for c in columns])
    return Table(cells, "the cells")


def _arrow_table(table: Any, job: _Job) -> Table:
    # Latin-1 carries any bytes there and back.
    entries = {
        key.decode("latin-1"): text.decode("latin-1") for key, text in (table.schema.metadata or {}).items()
    }
    return indexed_table(pl.DataFrame(table.replace_schema_metadata()), entries, "the table", job.dialect)


def _complete_arrow(table: Any, job: _Job, level: float | None) -> Any:
    import pyarrow as pa

    given = _arrow_table(table, job)
    filled = job.frame(given, level)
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


def _pandas_table(frame: Any, request: Request) -> tuple[Any, Table]:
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


def _complete_pandas(frame: Any, job: _Job, level: float | None) -> Any:
    """A series along one index stays a series."""
    given, table = _pandas_table(frame, job.request)
    result, is_wide = job.frame(table, level), bool(table.index)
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


def _complete_array(data: Any, job: _Job) -> Array:
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError(f"The rows of an array must have one length: {error}") from None
    if not array.ndim:
        raise InputError(
            f"Expected an array or a table, not {type(data).__name__}. For files, use the command."
        )
    filled = job.dense(array_table(array), [array])[0]
    return np.ma.masked_array(filled, mask=np.isnan(filled)) if np.ma.isMaskedArray(data) else filled


def _complete_xarray(data: Any, job: _Job) -> Any:
    if not hasattr(data, "data_vars"):
        return filled_array(data, job.dense(labelled_table([data]), [data])[0])
    sets = choose_variables(data.data_vars, job.request.value, "the dataset")
    if len(sets) == len(sets[0]) == 1 and not is_several(job.request.value):
        return data.assign({sets[0][0]: _complete_xarray(data[sets[0][0]], job)})
    filled: dict[Any, Any] = {}
    models: dict[str, BaseCompleter] = {}
    for keys in sets:
        arrays = [data[key].transpose(*data[keys[0]].dims) for key in keys]
        results = job.dense(labelled_table(arrays, "the dataset"), arrays, several=True)
        for key, array, values in zip(keys, arrays, results, strict=True):
            if values is not None:
                filled[key] = filled_array(array, values).transpose(*data[key].dims)
        if not isinstance(job.method, str):
            hold(job.method, models := models | job.method.quantities_)
    return data.assign(filled)


def _complete_sparse(data: Any, job: _Job) -> Any:
    """Stored entries are observed. Every other cell is filled, unless `cells` lists some."""
    check_array(data.shape, data.dtype, "the array")
    entries = data.asformat("coo").copy()
    if _library(data) == "scipy":
        entries.sum_duplicates()
    columns = [pl.Series(f"mode_{mode}", index) for mode, index in enumerate(entries.coords)]
    table = Table(
        pl.DataFrame([*columns, pl.Series("value", entries.data.astype(np.float64))]), "the stored entries"
    )
    if job.request.cells is None:
        check_limit(prod(data.shape), MAX_CELLS_IN_MEMORY, "The array has {} cells", "List some with cells=.")
        plan = job.plan(table, grid=True, labels=dict(enumerate(map(np.arange, data.shape))))
    else:
        plan = job.plan(table)
        (wanted,) = plan.columns
        plan = replace(
            plan, columns=[replace(wanted, listed=wanted.listed[~plan.table.has_cells(wanted.listed)])]
        )
    indices = [mode.labels for mode in plan.table.schema.modes]
    if any(
        index.dtype.kind not in "iu" or index[0] < 0 or index[-1] >= size
        for index, size in zip(indices, data.shape, strict=True)
    ):
        raise InputError(f"cells must be indices into the shape {data.shape}.")
    (filling,) = job.fit(plan).fillings(None)
    added = list(filling.added())
    codes = np.concatenate([plan.table.coords, *(part.coords for part in added)])
    values = np.concatenate([filling.values(), *(part.mean for part in added)])
    values = values.astype(data.dtype if data.dtype.kind == "f" else np.float64)
    coords = tuple(index[column] for index, column in zip(indices, codes.T, strict=True))
    if _library(data) == "scipy":
        return type(entries)((values, coords), shape=data.shape).asformat(data.format)
    filled = type(entries)(np.array(coords), values, shape=data.shape, fill_value=data.fill_value)
    return filled.asformat(data.format)
