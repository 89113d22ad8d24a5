"""Series that tell of those that are to be filled: other quantities, and features of the times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.series.cycles import Cycles, changes
from tenfill.series.grid import Frame
from tenfill.series.layout import Layout, placed
from tenfill.series.views import View
from tenfill.table.features import Features
from tenfill.table.mode import Mode
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells, Schema

_MOST_COMPANIONS, _MOST_DRIVERS, _MOST_CATEGORIES = 4, 8, 20
_SAMPLE_SERIES = 64


@dataclass(frozen=True)
class StepFeatures:
    """The `features` of the times, for those `steps` that hold observations and then for others."""

    steps: Ints
    features: Features

    @staticmethod
    def of(schema: Schema, layout: Layout, given: Features) -> "StepFeatures":
        """Each step has the features of a label that falls on it."""
        mode, *inner = layout.timeline.modes
        new = described.labels if (described := schema.described[mode]) else schema.modes[mode].labels[:0]
        axes: list[Ints] = [np.arange(size if k in inner else 1) for k, size in enumerate(schema.shape)]
        axes[mode] = np.append(np.arange(given.known), -1 - np.arange(len(new)))
        coords = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)]).astype(np.int32)
        positions = tuple(schema.modes[k].locate(new) if k == mode else np.empty(0) for k in range(len(axes)))
        steps, is_off = layout.timeline.steps(schema, Cells(coords, positions, positions))
        order, seen = np.argsort(is_off, kind="stable"), layout.view.times[0]
        steps, first = np.unique(steps[order], return_index=True)
        codes, order = coords[order[first], mode], np.argsort(~np.isin(steps, seen), kind="stable")
        rows = np.where(codes < 0, given.known - 1 - codes, codes)[order]
        own = replace(
            given, known=len(seen), numbers=given.numbers[:, rows], categories=given.categories[:, rows]
        )
        return StepFeatures(steps[order], own)

    def describing(self, view: View) -> View:
        """The layout's view, in which the steps without observations are described."""
        new = self.steps[self.features.known :]
        described = *view.schema.described[:-1], Mode(view.schema.names[-1], new) if len(new) else None
        return replace(view, schema=replace(view.schema, described=described))

    def series(self, frame: Frame) -> list[Floats]:
        """One for each number, and for each common category."""
        columns, found = list(self.features.numbers), []
        for codes in self.features.categories:
            common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_CATEGORIES]
            columns += [np.where(codes < 0, np.nan, codes == code) for code in common]
        for column in columns:
            if (known := ~np.isnan(column)).any():
                found.append(
                    _grid(frame, np.zeros((known.sum(), 1), np.int32), self.steps[known], column[known])[1][0]
                )
        return found


@dataclass(frozen=True)
class Context:
    """`companions`, (k, n_series, n_steps), are other quantities at the same places, with these `names`.

    `drivers`, (m, n_steps), are features of the times.
    """

    companions: Floats
    drivers: Floats
    names: Sequence[str] = ()

    @staticmethod
    def none(values: Floats) -> "Context":
        """No further series."""
        return Context(np.empty((0, *values.shape), np.float32), np.empty((0, values.shape[1]), np.float32))

    @staticmethod
    def of(problem: Problem, layout: Layout, times: StepFeatures | None) -> "Context":
        """Those that change with the values."""
        values, frame, cycles, companions = layout.values, layout.frame, layout.timeline.cycles, []
        for companion in problem.companions:
            series, steps = placed(problem.schema, layout.timeline, companion.cells)
            own, grid = _grid(frame, series.coords, steps, companion.values)
            rows = own.rows(frame.series)
            companions.append(np.where(rows[:, None] < 0, np.nan, grid[rows]))
        drivers = times.series(frame) if times else []
        chosen = _telling(values, companions, cycles)[:_MOST_COMPANIONS]
        drivers = [drivers[k] for k in _telling(values, drivers, cycles)[:_MOST_DRIVERS]]
        return Context(
            np.array([companions[k] for k in chosen], np.float32).reshape(-1, *values.shape),
            np.array(drivers, np.float32).reshape(-1, frame.length),
            [problem.companions[k].name for k in chosen],
        )

    def beside(self, rows: Ints) -> Floats:
        """Those that go with some `rows`, and have values."""
        series = np.vstack([*self.companions[:, rows], self.drivers])
        return series[np.sum(~np.isnan(series), axis=1) > 1]


def _grid(like: Frame, series: Ints, steps: Ints, values: Floats) -> tuple[Frame, Floats]:
    frame = Frame.of(series, values, like.first, like.length)
    return frame, frame.scatter(series, steps, values)


def _telling(values: Floats, candidates: Sequence[Floats], cycles: Cycles) -> list[int]:
    """Which other grids, or single series, change with the `values` beyond chance; the surest first."""
    if not candidates:
        return []
    rows = slice(None, None, len(values) // _SAMPLE_SERIES + 1)
    own, scores = changes(values[rows], cycles), []
    for other in candidates:
        products = own * changes(other[rows] if other.ndim == 2 else other[None], cycles)
        # Steps near each other err together, so they are summed in stretches. A driver may push either way.
        sums = np.add.reduceat(products, np.arange(0, products.shape[2], 8), axis=2)
        sums = sums if other.ndim == 1 else sums.sum(axis=1, keepdims=True)
        scores.append(np.max(np.mean(sums.sum(axis=2) ** 2 / (np.sum(sums**2, axis=2) + 1e-12), axis=1)))
    sure = 2 * np.log(100 * len(candidates))
    return [k for k in np.argsort(scores)[::-1].tolist() if scores[k] > sure]
