"""The arguments of a call, and its plan and fit, whatever holds the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tenfill.errors import InputError, warn
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.fitted import Fitted
from tenfill.estimators.methods import make_estimator
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.columns import as_labels, label_series, read_columns
from tenfill.table.plan import Plan
from tenfill.table.request import Request
from tenfill.table.source import Dialect, Table
from tenfill.validation.level import check_level


@dataclass(frozen=True)
class Job:
    """A call's arguments, whatever holds the data."""

    request: Request
    dialect: Dialect
    method: Any
    settings: dict[str, Any]

    @staticmethod
    def of(data: Any, level: float | None, method: Any, options: dict[str, Any]) -> "Job":
        """The `options` that say nothing of the table are the estimator's."""
        if level is not None:
            check_level(level)
        if library_of(data) == "dask" and hasattr(data, "columns"):
            raise InputError("This works in memory. Pass data.compute(), or fit a Completer on the cluster.")
        given = {} if isinstance(method, str) or not hasattr(method, "get_params") else method.get_params()
        dialect = {key: options.pop(key) for key in ("dates", "decimal", "blank_labels") if key in options}
        structure: dict[str, Any] = {
            key: options.get(key, given.get(key)) for key in ("ordered", "symmetric")
        }
        said = {key: options.pop(key) for key in vars(Request()).keys() & options.keys() - structure.keys()}
        request = Request(**said, **structure)
        request = replace(
            request, grid=request.grid or request.labels is not None, cells=_cell_table(request.cells)
        )
        return Job(request, Dialect(**dialect), method, options)

    def plan(self, table: Table, *, for_totals: bool = False, **changes: Any) -> Plan:
        """What there is to fill, under the request with these `changes`."""
        dialect = replace(self.dialect, dates=self.dialect.dates or table.dialect.dates)
        request = replace(self.request, **changes)
        plan = Plan.of(replace(table, dialect=dialect), request, allow_whole=True, for_totals=for_totals)
        advice = "The tenfill command streams larger results to a file."
        check_limit(plan.columns[0].n_added, MAX_CELLS_IN_MEMORY, "The result would gain {} rows", advice)
        return plan

    def estimator(self, plan: Plan) -> BaseCompleter:
        """The method, with the settings."""
        settings = {name: plan.table.structure.get(name, item) for name, item in self.settings.items()}
        return make_estimator(self.method, settings)

    def fit(self, plan: Plan) -> Fitted:
        """Fit the estimator, and warn of its doubts."""
        fitted = Fitted.of(plan, self.estimator(plan), keeps=not isinstance(self.method, str))
        remarks = [] if self.request.leave_empty else plan.remarks([fit.model.schema_ for fit in fitted.fits])
        for doubt in remarks + fitted.doubts:
            warn(doubt)
        return fitted


def library_of(data: Any) -> str:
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
    elif library_of(cells) == "pyarrow" or isinstance(cells, Mapping):
        cells = pl.DataFrame(cells)
    elif hasattr(cells, "to_frame") and library_of(cells) == "pandas":
        cells = cells.to_frame()
    elif not hasattr(cells, "columns"):
        is_flat = hasattr(cells, "__len__") and len(cells) and np.ndim(next(iter(cells))) == 0
        columns = read_columns(as_labels(cells)[:, None] if is_flat and not isinstance(cells, str) else cells)
        cells = pl.DataFrame([label_series(f"mode_{c.name}", c.labels).gather(c.codes) for c in columns])
    return Table(cells, "the cells")
