"""Totals of observed values and estimates, with intervals from joint draws."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.errors import InputError, TenfillWarning, warn
from tenfill.estimators.fitted import Fitted
from tenfill.estimators.settings import seed_of
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.runtime.progress import advance
from tenfill.table.filling import Filling
from tenfill.table.frames import label_frame
from tenfill.table.groups import Groups
from tenfill.table.plan import Plan
from tenfill.table.schema import Schema

MAX_DRAWN = 2**22  # Numbers in one call of `sample`.
MAX_JOINT = 2**18  # Cells in one call.


@dataclass(frozen=True)
class Totals:
    """The `groups` of a `plan`'s cells. With a `level` of None, their totals have no intervals."""

    plan: Plan
    groups: Groups
    level: float | None

    @staticmethod
    def of(plan: Plan, by: Any, estimator: Any, level: float | None) -> "Totals":
        """All that can be refused is refused here, before the fit."""
        if level is not None and not hasattr(estimator, "sample"):
            raise InputError(
                f"The interval of a total needs joint draws, which {type(estimator).__name__} does not make. "
                "Use the default method, or in Python level=None."
            )
        check_limit(plan.columns[0].n_added, MAX_CELLS_IN_MEMORY, "The totals would take in {} further cells")
        plan = plan.without_repeats()  # No cell counts twice.
        table, wanted = plan.table, plan.columns[0]
        groups = Groups.of(table, list(wanted.added()), by)
        if plan.across is not None and table.modes[plan.across] not in (key.name for key in groups.keys):
            plan = replace(plan, across=None)  # What can be added up is one quantity.
        if wanted.grid is None and not wanted.n_added and (absent := table.n_absent):
            warn(
                f"{absent:,} of the grid's {prod(map(len, table.in_grid)):,} cells have no row, and add "
                "nothing to the totals. To estimate them too, give --grid (grid=True in Python)."
            )
        return Totals(plan, groups, level)

    def frame(self, fitted: Fitted, fillings: list[Filling]) -> Any:
        """A row for each group, with the total of each column of values and its limits."""
        columns: dict[str, Floats] = {}
        for place, filling in enumerate(fillings):
            found = self._of_column(fitted, place, filling)
            columns |= {name + filling.wanted.table.suffix: column for name, column in found.items()}
        return self.groups.frame(columns)

    def _of_column(self, fitted: Fitted, place: int, filling: Filling) -> dict[str, Floats]:
        table, coords, group = filling.wanted.table, self.groups.coords, self.groups.of_cell
        values = np.concatenate([filling.values(), *(part.mean for part in filling.added())])
        total = np.bincount(group, np.nan_to_num(values)).astype(np.float64)
        total[np.bincount(group, ~np.isnan(values)) == 0] = np.nan
        if self.level is None:
            return {"total": total}
        cells = np.concatenate([filling.wanted.blank, np.arange(len(table.values), len(values))])
        cells, across = cells[np.argsort(group[cells], kind="stable")], fitted.plan.across
        parts = {place: cells}
        if across is not None:
            parts = {code: cells[coords[cells, across] == code] for code in range(len(fitted.fits))}
            coords = np.delete(coords, across, axis=1)
        limits = np.array([total, total])
        for index, own in parts.items():
            drawer = _Drawer(fitted.fits[index].model, fitted.schema, coords, values, table.ranges)
            for ids, errors in drawer.errors(own, group[own], _count(len(own), self.level)):
                limits[:, ids] += np.quantile(errors, 0.5 + np.array([-0.5, 0.5]) * self.level, axis=0)
        return {"total": total, "lower": np.minimum(limits[0], total), "upper": np.maximum(limits[1], total)}


def _count(cells: int, level: float) -> int:
    """As many draws as are cheap, and enough for ten to fall in each tail."""
    return max(min(10**8 // max(cells, 1), 1000), min(ceil(20 / (1 - level)), 10**4))


@dataclass(frozen=True)
class _Drawer:
    """A model's draws at cells whose estimates are `values`. The first may be known to lie in `ranges`."""

    model: Any
    schema: Schema
    coords: Ints
    values: Floats
    ranges: Floats | None

    def errors(self, cells: Ints, groups: Ints, count: int) -> Iterator[tuple[Ints, Floats]]:
        """A few of the cells' sorted `groups` at a time, with draws of their errors, (count, groups)."""
        start, seed = 0, seed_of(getattr(self.model, "alone", self.model).random_state)
        while start < len(cells):
            advance("Drawing totals", start / len(cells))
            stop = np.searchsorted(groups, groups[start:][: max(MAX_DRAWN // count, 1)][-1], side="right")
            # The pieces of a vast group share their seed, so that they err together rather than apart.
            pieces = np.array_split(np.arange(start, stop), ceil((stop - start) / MAX_JOINT))
            ids, places = np.unique(groups[start:stop], return_inverse=True)
            errors, step = np.zeros((count, len(ids))), max(2 * MAX_DRAWN // len(pieces[0]), 1)
            batches = [(min(step, count - first), [seed, start, first]) for first in range(0, count, step)]
            for piece in pieces:
                own, edges = np.unique(places[piece - start], return_index=True)
                errors[:, own] += np.vstack(list(self._sums(cells[piece], edges, batches)))
            yield ids, errors
            start = int(stop)

    def _sums(self, cells: Ints, edges: Ints, batches: list[tuple[int, list[int]]]) -> Iterator[Floats]:
        X = label_frame(self.schema, self.coords[cells])
        bounds = np.full((len(cells), 2), [-np.inf, np.inf])
        if self.ranges is not None:
            rows = np.flatnonzero(cells < len(self.ranges))
            rows = rows[self.ranges[cells[rows], 0] < self.ranges[cells[rows], 1]]
            bounds[rows] = self.ranges[cells[rows]]
        for count, seed in batches:
            with warnings.catch_warnings(action="ignore", category=TenfillWarning):  # Filling has warned.
                draws = self.model.sample(X, count, np.random.default_rng(seed))
            yield np.add.reduceat(draws.clip(*bounds.T) - self.values[cells], edges, axis=1)
