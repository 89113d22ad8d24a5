"""The fit of a problem whose observations form series."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.data.dataset import Dataset
from tenfill.inference.bayes import BayesFit, fit_bayes
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.likelihoods.count import Count
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.series.context import Context, StepFeatures
from tenfill.series.correlation import Correlation
from tenfill.series.experts import forms_for
from tenfill.series.factors import Opinion
from tenfill.series.folds import Verdict, score_grids
from tenfill.series.groups import group_series, smaller
from tenfill.series.layout import Layout
from tenfill.series.model import SeriesModel, surface_of
from tenfill.series.outliers import find_outliers
from tenfill.series.panel import Panel
from tenfill.series.process import FULL
from tenfill.series.trying import Split, Trier, effort_for, sampled
from tenfill.table.features import Features
from tenfill.table.problem import Problem
from tenfill.validation.holdout import Holdout, choose_holdout
from tenfill.validation.report import Outlier, Trial
from tenfill.validation.unit import Unit

_FOLD_CELLS, _MOST_FOLDS = 600_000, 5  # In all folds together.
_FEW_STEPS = 100


@dataclass(frozen=True)
class SeriesFit:
    """A model, with its trials and then those of its form without observations, in the view of the `holdout`.

    The first `reported` trials were held out in the `pattern` of the holes, and the rest as a forecast.
    """

    model: SeriesModel
    data: Dataset
    holdout: Holdout
    pattern: str
    trials: tuple[list[Trial], list[Trial]]
    reported: int
    tensor: BayesFit | None
    outliers: list[Outlier]
    companions: list[str]


def fit_series(
    problem: Problem,
    layout: Layout,
    pattern: object,
    forms: Sequence[Likelihood],
    features: Sequence[Features | None],
    seed: int,
    budget: float,
    stages: Stages,
) -> SeriesFit:
    """Fit within about `budget` seconds, holding out rows in a `pattern`. `forms` are of the likelihood."""
    began, timeline, view = time.monotonic(), layout.timeline, layout.view
    own = layout.problem(view)
    data, holdout = own.data, _holdout(own, pattern, seed, is_guess=problem.wanted is None)
    times = StepFeatures.of(problem.schema, layout, given) if (given := features[timeline.modes[0]]) else None
    context, named = Context.of(problem, layout, times), [features[k] for k in timeline.others(len(features))]

    def fit_factors(rows: Dataset, theirs: Holdout, described: list[Features | None]) -> BayesFit:
        return fit_bayes(rows, theirs, forms, seed, 0.7 * budget, stages, described)

    # Along few steps, the factors can make something of features that the process cannot.
    times = times if len(context.drivers) or len(view.times[0]) < _FEW_STEPS else None
    opinion = Opinion.of(problem, layout, holdout, pattern, named, times, fit_factors)
    groups = group_series(layout.values, timeline.cycles, len(context.companions))
    count = int(
        np.clip(round(_FOLD_CELLS / layout.values.size / (1 + len(context.names)) ** 1.5), 1, _MOST_FOLDS)
    )
    splits: list[Split] = opinion.splits if opinion else [(*own, None) for own in holdout.splits(data, count)]
    effort = effort_for(layout, context, groups, seed, splits[0]) if splits else FULL
    forecasts, deadline = _forecasts(data, holdout)[: len(splits)], began + 0.8 * budget
    if effort is FULL:
        folds, reported = Trier.of(layout, context, groups, seed).folds(
            splits + forecasts, len(splits), stages, deadline
        )
    else:  # Nobody has asked for a forecast, so some of the series will do to calibrate one.
        groups = smaller(groups)
        folds, reported = Trier.of(layout, context, groups, seed, effort).folds(
            splits, len(splits), stages, deadline
        )
        folds += Trier.of(layout, context, sampled(groups, 2), seed, effort).folds(
            forecasts, 0, stages, deadline
        )[0]
    verdict = Verdict.of(folds, timeline, is_outdone=effort is not FULL)
    advance("Fitting the series", 1.0)
    used = [form for form in forms_for(layout.values, timeline.cycles) if form in verdict.weighing.forms]
    panel = Panel.of(layout.values, context, groups, timeline.cycles, used, seed, effort)
    model = SeriesModel(
        replace(problem.schema, times=timeline.modes),
        forms[0].name,
        forms[0] if forms[0].is_linear else Count(),
        timeline,
        view,
        surface_of(layout.frame, layout.values, panel.kinds, *verdict.weighing(panel), timeline),
        verdict.weighing,
        Correlation.of(score_grids(folds, verdict.trials), [fold.panel.kinds for fold in folds]),
        opinion.tensor(verdict.shares) if opinion else None,
    )
    return SeriesFit(
        model,
        data,
        holdout,
        str(opinion.holdout if opinion else holdout),
        (verdict.trials, verdict.shared_trials),
        reported,
        opinion.fit if opinion else None,
        find_outliers(problem, layout, panel.spikes, model),
        list(context.names),
    )


def _forecasts(data: Dataset, holdout: Holdout) -> list[Split]:
    """A fold of the latest steps, unless the holdout has those: any model may be asked for the future."""
    if any(unit.by == "latest" for unit in holdout.units):
        return []
    latest = Unit.latest(data, holdout.schema, len(data.shape) - 1)
    return [(*own, None) for own in Holdout((latest,), holdout.schema, 0.1, holdout.seed).splits(data)]


def _holdout(problem: Problem, pattern: object, seed: int, *, is_guess: bool) -> Holdout:
    """Forecasts are tried from several origins, each as far ahead as is wanted."""
    holdout = choose_holdout(problem, seed, pattern, is_guess=is_guess)
    latest, *single = holdout.units
    if (
        latest.by != "latest"
        or latest.ranks is None
        or not holdout.wanted
        or any(own.by != "cells" for own in single)
    ):
        return holdout
    share = max(float(np.unique(latest.ranks)[1:2].sum()), 0.01)
    has_others = bool((holdout.wanted.coords[:, -1] >= 0).mean() > 0.05)
    return replace(holdout, units=(latest, *(single if has_others else ())), share=share)
