"""`tenfill.complete`: data with holes in, the same kind of data out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats
from tenfill.errors import InputError, TenfillWarning
from tenfill.estimators.filler import fill
from tenfill.estimators.methods import make_estimator
from tenfill.formats.arrays import array_table, check_array, choose_variable, labelled_table
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.columns import label_series, read_columns
from tenfill.table.encoded import EncodedTable
from tenfill.table.filling import Filling
from tenfill.table.frames import pandas_frame, polars_chunks
from tenfill.table.request import Request
from tenfill.table.source import Dialect, Table, as_list
from tenfill.table.wanted import WantedCells
from tenfill.validation.level import check_level


def complete(
    data: Any,
    modes: Sequence[Any] | None = None,
    value: Any = None,
    *,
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
    method: Any = "auto",
    **settings: Any,
) -> Any:
    """Fill the holes in an array or a table, and return a new one of the same kind.

    An array's holes are its NaN or masked entries, and a sparse array's are the entries that it does not
    store. A table has a row for each observation; its rows come back in order, with estimates where the
    value was empty, and with the columns `filled`, `lower` and `upper`. A column `extrapolated` is added
    if any estimate lies beyond the data in a date or ordered mode.

    Parameters
    ----------
    data : NumPy, masked, xarray or sparse array; pandas, polars or pyarrow table
    modes, value : the columns of labels and the column of values; by default the last column is the
        value and the others are the modes. For an xarray Dataset, `value` names the variable.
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
    method : "auto", "cp", "neighbors" or "sos"; or an estimator, which is fitted in place, just as its
        method would be, so that it can report and predict afterwards.
    **settings : for the estimator, such as `ordered`, `symmetric`, `bounds` and `random_state`.
    """
    if level is not None:
        check_level(level)
    given = {} if isinstance(method, str) or not hasattr(method, "get_params") else method.get_params()
    ordered, symmetric = (settings.get(name, given.get(name)) for name in ("ordered", "symmetric"))
    request = Request(modes, value, weight, missing, repeats, ordered, symmetric, labels, _cell_table(cells))
    job = _Job(
        request, grid or labels is not None, within, Dialect(decimal=decimal, dates=dates), method, settings
    )
    if _library(data) == "dask" and hasattr(data, "columns"):
        raise InputError("complete works in memory. Pass data.compute(), or fit a Completer on the cluster.")
    if isinstance(data, pl.LazyFrame):
        return _complete_polars(data.collect(), job, level).lazy()
    if isinstance(data, pl.DataFrame):
        return _complete_polars(data, job, level)
    tables: dict[str, Callable[..., Any]] = {"pandas": _complete_pandas, "pyarrow": _complete_arrow}
    if _library(data) in tables:
        return tables[_library(data)](data, job, level)
    if (
        modes is not None
        or weight is not None
        or labels is not None
        or within is not None
        or repeats != "keep"
    ):
        raise InputError("modes, weight, labels, within and repeats apply to tables, and this is an array.")
    if _library(data) in ("sparse", "scipy"):
        return _complete_sparse(data, job)
    if cells is not None:
        raise InputError(
            "cells applies to tables and sparse arrays. In a dense array, mark the holes with NaN."
        )
    return _complete_xarray(data, job) if _library(data) == "xarray" else _complete_array(data, job)


@dataclass(frozen=True)
class _Job:
    """A call's arguments, whatever holds the data."""

    request: Request
    grid: bool
    within: Any
    dialect: Dialect
    method: Any
    settings: dict[str, Any]

    def wanted(self, table: Table, **changes: Any) -> WantedCells:
        encoded = EncodedTable.of(replace(table, dialect=self.dialect), replace(self.request, **changes))
        wanted = WantedCells.of(encoded, self.grid, self.within, allow_none=table.shape is not None)
        advice = "The tenfill command streams larger results to a file."
        check_limit(wanted.n_added, MAX_CELLS_IN_MEMORY, "The result would gain {} rows", advice)
        return wanted

    def fill(self, wanted: WantedCells, level: float | None) -> Filling:
        problem, recoding = wanted.problem()
        settings = {name: wanted.table.structure.get(name, item) for name, item in self.settings.items()}
        model = make_estimator(self.method, settings).fit_problem(problem)
        for doubt in model.report_.warnings:
            warnings.warn(doubt, TenfillWarning, stacklevel=4)
        return fill(model, wanted, recoding, level)

    def dense(self, table: Table, dtype: np.dtype[Any]) -> Floats:
        """The filled array. Known entries come back exactly, as floats."""
        wanted = self.wanted(table, value=table.frame.columns[-1])
        has_work = len(wanted) or not isinstance(self.method, str)
        values = self.fill(wanted, None).values() if has_work else wanted.table.values
        return values.reshape(table.shape or ()).astype(dtype if dtype.kind == "f" else np.float64)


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
        columns = read_columns(cells)
        cells = pl.DataFrame([label_series(f"mode_{c.name}", c.labels).gather(c.codes) for c in columns])
    return Table(cells, "the cells")


def _complete_polars(frame: pl.DataFrame, job: _Job, level: float | None) -> pl.DataFrame:
    return pl.concat(polars_chunks(job.fill(job.wanted(Table(frame)), level)))


def _complete_arrow(table: Any, job: _Job, level: float | None) -> Any:
    import pyarrow as pa

    frame = pl.DataFrame(table)
    filled = _complete_polars(frame, job, level)
    result = filled.to_arrow()
    unchanged = {name for name, kind in filled.schema.items() if frame.schema.get(name) == kind}
    fields = [
        table.schema.field(f.name).with_nullable(True) if f.name in unchanged else f for f in result.schema
    ]
    return result.cast(pa.schema(fields))


def _complete_pandas(frame: Any, job: _Job, level: float | None) -> Any:
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if not frame.columns.is_unique:
        raise InputError(
            f"The table has several columns named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    named = frame.index.names if job.request.modes is None else as_list(job.request.modes)
    levels = frame.index.names
    has_modes_in_index = any(
        name in named and name not in frame.columns for name in levels if name is not None
    )
    if job.request.modes is None:
        has_modes_in_index = frame.index.nlevels > 1 or (has_modes_in_index and frame.shape[1] < 3)
    flat = frame.reset_index() if has_modes_in_index else frame
    result = pandas_frame(job.fill(job.wanted(Table(flat)), level))
    if not has_modes_in_index:
        return result
    return result.set_index(list(flat.columns[: len(levels)])).rename_axis(levels)


def _complete_array(data: Any, job: _Job) -> Array:
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError(f"The rows of an array must have one length: {error}") from None
    if not array.ndim:
        raise InputError(
            f"Expected an array or a table, not {type(data).__name__}. For files, use the command."
        )
    filled = job.dense(array_table(array), array.dtype)
    return np.ma.masked_array(filled, mask=False) if np.ma.isMaskedArray(data) else filled


def _complete_xarray(data: Any, job: _Job) -> Any:
    if hasattr(data, "data_vars"):
        variable = choose_variable(data, job.request.value, "the dataset")
        return data.assign({variable.name: _complete_xarray(variable, job)})
    filled = data.copy(data=job.dense(labelled_table(data), data.dtype))
    return filled.drop_encoding()  # Packed as integers on saving, the estimates would be rounded.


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
        wanted = replace(job, grid=True).wanted(table, labels=dict(enumerate(map(np.arange, data.shape))))
    else:
        wanted = job.wanted(table)
        wanted = replace(wanted, listed=wanted.listed[~wanted.table.has_cells(wanted.listed)])
    indices = [mode.labels for mode in wanted.table.schema.modes]
    if any(
        index.dtype.kind not in "iu" or index[0] < 0 or index[-1] >= size
        for index, size in zip(indices, data.shape, strict=True)
    ):
        raise InputError(f"cells must be indices into the shape {data.shape}.")
    filling = job.fill(wanted, None)
    added = list(filling.added())
    codes = np.concatenate([wanted.table.coords, *(part.coords for part in added)])
    values = np.concatenate([filling.values(), *(part.mean for part in added)])
    values = values.astype(data.dtype if data.dtype.kind == "f" else np.float64)
    coords = tuple(index[column] for index, column in zip(indices, codes.T, strict=True))
    if _library(data) == "scipy":
        return type(entries)((values, coords), shape=data.shape).asformat(data.format)
    filled = type(entries)(np.array(coords), values, shape=data.shape, fill_value=data.fill_value)
    return filled.asformat(data.format)
