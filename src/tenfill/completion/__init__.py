"""`tenfill.complete` and `tenfill.totals`: data with holes in, the same kind of data out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tenfill.completion.arrays import complete_array, complete_sparse, complete_xarray
from tenfill.completion.job import Job, library_of
from tenfill.completion.tables import (
    arrow_table,
    complete_arrow,
    complete_frame,
    complete_pandas,
    pandas_table,
)
from tenfill.errors import InputError
from tenfill.estimators.totals import Totals
from tenfill.formats.netcdf import labelled_table
from tenfill.table.source import Table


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
    job = Job.of(
        data, level, method, settings | roles | wanted | reading | {"wide": wide, "repeats": repeats}
    )
    library = library_of(data)
    if isinstance(data, pl.LazyFrame):
        return complete_frame(Table(data.collect()), job, level).lazy()
    if isinstance(data, pl.DataFrame):
        return complete_frame(Table(data), job, level)
    if library in ("pandas", "pyarrow"):
        return (complete_pandas if library == "pandas" else complete_arrow)(data, job, level)
    if repeats != "keep" or any(given is not None for given in (modes, weight, labels, within, wide)):
        raise InputError(
            "modes, weight, labels, within, wide and repeats apply to tables, and this is an array."
        )
    if library in ("sparse", "scipy"):
        return complete_sparse(data, job)
    if cells is not None:
        raise InputError(
            "cells applies to tables and sparse arrays. In a dense array, mark the holes with NaN."
        )
    return complete_xarray(data, job) if library == "xarray" else complete_array(data, job)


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
    job, library = Job.of(data, level, method, options), library_of(data)
    if library == "pandas":
        table = pandas_table(data, job.request)[1]
    elif library == "pyarrow":
        table = arrow_table(data, job)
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
    if library in ("xarray", "pyarrow"):
        return result.to_pandas() if library == "xarray" else result.to_arrow()
    return result.lazy() if isinstance(data, pl.LazyFrame) else result
