"""A problem, laid out as a grid of series."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.inference.typos import set_typos_aside
from tenfill.series.cycles import find_periods
from tenfill.series.grid import Frame
from tenfill.series.timeline import Timeline
from tenfill.series.views import View, series_of
from tenfill.table.problem import Problem, even_sample
from tenfill.table.schema import Cells, Schema


@dataclass(frozen=True)
class Layout:
    """The `rows` of a problem in its `view`, but for its `typos`, which are as they were given.

    They make up the `values` of a `frame` that reaches the wanted cells, and some way into the future.
    `wanted` holds the series and the steps of a sample of `n_wanted` cells.
    """

    timeline: Timeline
    view: View
    rows: Observations
    typos: Observations
    frame: Frame
    values: Floats
    wanted: tuple[Cells, Ints] | None
    n_wanted: int

    @staticmethod
    def of(problem: Problem, timeline: Timeline) -> "Layout":
        """The layout, whose timeline also has the periods that the values show."""
        schema, rows = problem.schema, problem.data.collect()
        series, steps = placed(schema, timeline, Cells.known(rows.coords))
        view, first, span = View.of(schema, timeline, steps), int(steps.min()), int(np.ptp(steps)) + 1
        viewed = replace(rows, coords=view.cells(series, steps).coords, shape=view.schema.shape)
        frame = Frame.of(series.coords, rows.values, first, span)
        if (is_typo := _typos(viewed, frame.rows(series.coords))).any():
            viewed, steps = viewed.take(~is_typo), steps[~is_typo]
            frame = Frame.of(viewed.coords[:, :-1], viewed.values, first, span)
        values = frame.scatter(viewed.coords[:, :-1], steps, viewed.values, viewed.weights)
        if not (
            schema.modes[timeline.modes[0]].is_dated and (timeline.cycles.periods or timeline.cycles.year)
        ):
            periods = find_periods(values, timeline.cycles.periods)
            timeline = replace(timeline, cycles=replace(timeline.cycles, periods=periods))
        wanted, n_wanted = (
            placed(schema, timeline, problem.wanted) if problem.wanted else None,
            problem.n_wanted,
        )
        if wanted is None and (n_wanted := len(holes := np.flatnonzero(np.isnan(values)))):
            places, columns = np.divmod(holes[even_sample(n_wanted)], span)
            wanted = Cells.known(frame.series[places]), first + columns
        asked = first + np.clip(wanted[1] - first if wanted else np.zeros(1, int), -span, 2 * span)
        cycles = timeline.cycles
        before = max(first - int(asked.min()), 0)
        after = max(int(asked.max()) + 1 - first - span, cycles.reach + cycles.repeat)
        values = np.pad(values, ((0, 0), (before, after)), constant_values=np.nan)
        frame = replace(frame, first=first - before, length=values.shape[1])
        return Layout(timeline, view, viewed, rows.take(is_typo), frame, values, wanted, n_wanted)

    def problem(self, view: View) -> Problem:
        """The problem in the layout's own view, or in a folded one."""
        rows = self.rows if not view.period else recoded(self.rows, self.view, view)
        wanted = self.wanted and view.cells(*self.wanted)
        return Problem(view.schema, LocalDataset(rows), wanted=wanted, n_wanted=self.n_wanted)


def recoded(rows: Observations, source: View, target: View) -> Observations:
    """Rows of one view, in another."""
    series = Cells.known(rows.coords[:, : source.n_named])
    coords = target.cells(series, source.steps(rows.coords)).coords
    return replace(rows, coords=coords, shape=target.schema.shape)


def placed(schema: Schema, timeline: Timeline, cells: Cells) -> tuple[Cells, Ints]:
    """The series and the step of each cell."""
    return series_of(cells, timeline), timeline.steps(schema, cells)[0]


def _typos(rows: Observations, series: Ints) -> Bools:
    """Which rows are far from all others, when each series is measured in its own deviations."""
    counts, values = np.bincount(series), rows.values / (np.abs(rows.values).max() or 1.0)
    offsets = values - (np.bincount(series, values) / counts)[series]
    for _ in range(3):  # A typo sets the mean and the deviation, until it is left out of them.
        is_near = np.abs(offsets) <= 6 * (np.bincount(series, np.abs(offsets)) / counts)[series]
        offsets -= (np.bincount(series, offsets * is_near) / np.bincount(series, is_near))[series]
    sizes = np.bincount(series, np.abs(offsets) * is_near) / np.bincount(series, is_near)
    whole = np.bincount(series, np.abs(offsets)) / counts
    scores = offsets / np.where(sizes > 1e-12 * whole, sizes, np.where(whole > 0, whole, 1))[series]
    typos = set_typos_aside(LocalDataset(Observations(rows.coords, scores, rows.shape)))[1]
    return np.isin(scores, typos.values)
