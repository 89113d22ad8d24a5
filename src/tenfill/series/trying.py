"""Fitting the experts to folds of the rows."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import parallel_map
from tenfill.series.context import Context
from tenfill.series.experts import forms_for
from tenfill.series.folds import Fold, weigh
from tenfill.series.groups import smaller
from tenfill.series.layout import Layout
from tenfill.series.panel import Panel
from tenfill.series.process import BRIEF, FULL, Effort

_TESTED_CELLS = 2_000_000  # Of the grid, in one fold.
# If a brief fit of the process errs this many times as much as the factors, a full one is not worth its cost:
# on grids of these numbers of cells. Smaller ones always get it.
_OUTDONE, _CELLS = (1.4, 1.0), (20_000, 200_000)
_FEW_ROWS = 100

# Training rows, held-out rows, and what the factors said of those, as `Fold` has it.
Split = tuple[Dataset, Observations, Floats | None]
_Work = tuple[Dataset, Observations, bool, list[int]]  # With whether it is a forecast, and the forms.


@dataclass(frozen=True)
class Trier:
    """Fits folds to some `rows` of the grid, which make up whole `groups` of them."""

    layout: Layout
    context: Context
    rows: Ints
    groups: list[Ints]
    is_beside: list[bool]
    seed: int
    effort: Effort

    @staticmethod
    def of(layout: Layout, context: Context, groups: list[Ints], seed: int, effort: Effort = FULL) -> "Trier":
        """For all the `groups`, or for some of very many."""
        stride = -(-layout.values.size // _TESTED_CELLS)
        groups = groups[min(stride, len(groups)) // 2 :: stride]
        rows = np.sort(np.concatenate(groups))
        # What is missing wherever estimates are wanted must be missing where they are tried.
        is_beside = [True] * (len(context.companions) + len(context.drivers))
        if layout.wanted:
            places, columns = (
                layout.frame.rows(layout.wanted[0].coords),
                layout.wanted[1] - layout.frame.first,
            )
            columns = columns.clip(0, layout.frame.length - 1)
            known = [*context.companions[:, places, columns], *context.drivers[:, columns]]
            is_beside = [bool(np.isnan(own).mean() < 0.5) for own in known]
        context = replace(context, companions=context.companions[:, rows])
        return Trier(
            layout, context, rows, [np.searchsorted(rows, own) for own in groups], is_beside, seed, effort
        )

    def folds(
        self, splits: list[Split], reported: int, stages: Stages, deadline: float
    ) -> tuple[list[Fold], int]:
        """The folds, and how many stand for the first `reported` splits.

        The rest are forecasts. A logarithm to which the first two folds give no weight is tried no further.
        """
        forms = [0] if self.effort is BRIEF else forms_for(self.layout.values, self.layout.timeline.cycles)
        order = [*range(min(reported, 1)), *range(reported, len(splits)), *range(1, reported)]
        folds: dict[int, Fold] = {}
        for batch in (order[:2], order[2:]):
            if folds and time.monotonic() > deadline:
                break
            advance("Fitting the series", len(folds) / (len(splits) + 1))
            work: list[_Work] = [(splits[k][0], splits[k][1], k >= reported, forms) for k in batch]
            panels = stages.run(partial(self._panels, work))
            folds |= {k: self._fold(splits[k], own) for k, own in zip(batch, panels, strict=True) if own}
            forms = [form for form in forms if form < 2 or form in weigh(list(folds.values())).forms]
        return [folds[k] for k in sorted(folds)], sum(k < reported for k in folds)

    def _values(self, train: Dataset, held: Observations) -> tuple[Floats, Floats]:
        """The grids of both, up to the last step of either."""
        frame, view = self.layout.frame.take(self.rows), self.layout.view
        parts = [(own, view.steps(own.coords)) for own in (train.collect(), held)]
        frame = replace(frame, length=max(int(steps.max()) for _, steps in parts) + 1 - frame.first)
        grids = [frame.scatter(own.coords[:, :-1], steps, own.values, own.weights) for own, steps in parts]
        return grids[0], grids[1]

    def _panels(self, work: list[_Work]) -> list[tuple[Floats, Panel] | None]:
        return parallel_map(self._panel, work)

    def _panel(self, work: _Work) -> tuple[Floats, Panel] | None:
        train, held, is_forecast, forms = work
        values, hidden = self._values(train, held)
        if np.isnan(values).all() or (is_hidden := ~np.isnan(hidden)).sum() == 0:
            return None
        companions, drivers = (
            own[..., : values.shape[1]].copy() for own in (self.context.companions, self.context.drivers)
        )
        for own, is_beside in zip([*companions, *drivers], self.is_beside, strict=True):
            if is_forecast or not is_beside:
                own[is_hidden if own.ndim == 2 else is_hidden.mean(axis=0) > 0.5] = np.nan
        cycles = self.layout.timeline.cycles
        return values, Panel.of(
            values, Context(companions, drivers), self.groups, cycles, forms, self.seed, self.effort
        )

    def _fold(self, split: Split, found: tuple[Floats, Panel]) -> Fold:
        (train, held, theirs), (values, panel) = split, found
        frame = replace(self.layout.frame.take(self.rows), length=values.shape[1])
        tested = frame.rows(held.coords[:, :-1]) >= 0
        held, theirs = held.take(tested), None if theirs is None else theirs[:, :, tested]
        return Fold(train, held, self.layout.view.steps(held.coords), frame, values, panel, theirs)


def sampled(groups: list[Ints], count: int) -> list[Ints]:
    """Up to `count` of the groups, evenly spread."""
    stride = -(-len(groups) // count)
    return groups[stride // 2 :: stride]


def effort_for(layout: Layout, context: Context, groups: list[Ints], seed: int, split: Split) -> Effort:
    """What the process is worth beside the factors, by a brief trial on some of the series."""
    if split[2] is None or layout.values.size < _CELLS[0]:
        return FULL
    trier = Trier.of(layout, context, sampled(smaller(groups), 2), seed, BRIEF)
    for fold in trier.folds([split], 1, Stages(), np.inf)[0]:
        assert fold.theirs is not None
        (rows, columns), frame = fold.cells, fold.frame
        ours = frame.origin[rows] + frame.scale[rows] * fold.panel.means[0, rows, columns]
        errors = np.abs(fold.held.errors(np.array([ours, fold.theirs[0, 0]]))) / frame.scale[rows]
        # Each kind of step has shares of its own, so the factors must be ahead at all of them.
        kinds, counted = fold.panel.kinds[columns], ~np.isnan(ours)
        own, theirs = (np.bincount(kinds[counted], sizes[counted]) for sizes in errors)
        if (
            counted.sum() >= _FEW_ROWS
            and (own >= np.interp(layout.values.size, _CELLS, _OUTDONE) * theirs).all()
        ):
            return BRIEF
    return FULL
