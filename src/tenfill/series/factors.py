"""The factor model as a second opinion on series, where the process may not suffice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.inference.bayes import BayesFit
from tenfill.series.context import StepFeatures
from tenfill.series.grid import UNSEEN
from tenfill.series.layout import Layout, recoded
from tenfill.series.model import Tensor, width_of
from tenfill.series.trend import profile
from tenfill.series.trying import Split
from tenfill.series.views import View
from tenfill.table.features import Features
from tenfill.table.problem import Problem
from tenfill.validation.holdout import Holdout, choose_holdout

_AMPLE_ROWS, _FULL, _LONG = 500_000, 0.7, 100


@dataclass(frozen=True)
class Opinion:
    """The `fit` of the factors in a `view`, its `holdout`, and its `splits` in the layout's view."""

    fit: BayesFit
    view: View
    holdout: Holdout
    splits: list[Split]
    knows_times: bool

    @staticmethod
    def of(
        problem: Problem,
        layout: Layout,
        holdout: Holdout,
        pattern: object,
        features: list[Features | None],
        times: StepFeatures | None,
        fit: Callable[[Dataset, Holdout, list[Features | None]], BayesFit],
    ) -> "Opinion | None":
        """The opinion, if it is needed. `features` are those of the modes that name a series."""
        if not features or not _is_needed(layout, has_features=any(features) or bool(times)):
            return None
        view = times.describing(layout.view) if times else _folded(problem, layout)
        own, further = layout.problem(view), [times.features] if times else [None] * len(view.times)
        if view.period:
            own = own if problem.wanted else replace(own, wanted=None)
            holdout = choose_holdout(own, holdout.seed, pattern)
        holdout = replace(holdout, schema=own.schema)
        found = fit(own.data, holdout, [*features, *further])
        return Opinion(found, view, holdout, list(_splits_of(found, view, layout.view)), bool(times))

    def tensor(self, shares: Floats) -> Tensor:
        """The model with these shares. Features tell of any time, also of kinds that were not tried."""
        if self.knows_times:
            shares = np.where(shares > 0, shares, shares[:UNSEEN].max())
        return Tensor(self.view, self.fit.models[0][0], shares)


def _is_needed(layout: Layout, *, has_features: bool) -> bool:
    """Whether factors may know more than the process does: of short, thin, crossed or new series."""
    rows, frame = layout.rows, layout.frame
    if has_features or (layout.wanted and np.mean(frame.rows(layout.wanted[0].coords) < 0) > 0.01):
        return True
    steps = rows.shape[-1]
    is_plain = len(rows.shape) == 2 and rows.weights is None and rows.ranges is None
    is_full = len(rows) >= _FULL * len(frame.series) * steps and steps >= _LONG
    is_repeated = len(rows) > 1.2 * np.sum(~np.isnan(layout.values))
    return len(frame.series) > 1 and len(rows) < _AMPLE_ROWS and (is_repeated or not (is_plain and is_full))


def _folded(problem: Problem, layout: Layout) -> View:
    """The view for the factors: by cycle and phase if the times were given so, or if the cycle is strong."""
    timeline, values = layout.timeline, layout.values
    if not timeline.cycles.periods:
        return layout.view
    period, centred = timeline.cycles.periods[0], values - profile(values, 1)
    left = np.nanvar(centred - profile(centred, period, 1), axis=1) / np.nanvar(centred, axis=1).clip(1e-12)
    if not timeline.modes[1:] and np.median(left) > 0.6:
        return layout.view
    return View.of(problem.schema, timeline, layout.view.times[0], period)


def _splits_of(bayes: BayesFit, folded: View, view: View) -> Iterator[Split]:
    """The factor model's own folds, with what each of its forms said of them."""
    likelihood = bayes.models[0][0].likelihood
    for trials in zip(*(trials for _, trials in bayes.models), strict=True):
        said = [
            [own.predicted, width_of(likelihood, own.latent[0], own.spread), own.credit + 0 * own.predicted]
            for own in trials
            if own.latent and own.spread is not None
        ]
        train, held = (recoded(rows, folded, view) for rows in (trials[0].train.collect(), trials[0].held))
        yield LocalDataset(train), held, np.array(said)
