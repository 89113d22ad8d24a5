"""The default estimator."""

import threading
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.estimators.bounds import loosened, read_bounds
from tenfill.estimators.conventions import check_is_fitted
from tenfill.estimators.forecaster import Forecaster
from tenfill.estimators.inputs import read_modes, read_targets, read_thresholds
from tenfill.estimators.settings import one_of, real_number, seed_of, whole_number
from tenfill.inference.bayes import BayesFit, fit_bayes
from tenfill.inference.diagnostics import effective_rank
from tenfill.inference.reduced import Reduced
from tenfill.inference.update import updated, updated_adjustment
from tenfill.model.likelihoods import LIKELIHOODS, candidates
from tenfill.model.likelihoods.base import Likelihood, Support
from tenfill.model.model import Adjustment, Model
from tenfill.model.posterior import insertion_points
from tenfill.runtime.threads import using_threads
from tenfill.series.fit import fit_series
from tenfill.series.layout import Layout
from tenfill.series.model import SeriesModel
from tenfill.series.ordering import with_found_orders
from tenfill.series.timeline import find_timeline, time_modes
from tenfill.series.update import observations_of, updated_series
from tenfill.storage import models
from tenfill.table.features import read_features
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells, Schema
from tenfill.validation.calibration import Calibration, Forecast
from tenfill.validation.evidence import Evidence
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier, Report, Trial, assess

# An update starts from the last one's model. A model's own lock would not pickle.
_UPDATING = threading.Lock()
_WITHOUT_SERIES = (
    "Cycles and what is local in time were left out: they need every row in one process, and at most "
    f"{MAX_GATHERED_ROWS:,} are taken from a cluster. The held-out error is that of this model."
)


def _renamed(report: Report, holdout: str) -> Report:
    renamed = replace(report, holdout=holdout)
    renamed.outliers.extend(report.outliers)
    return renamed


def _with_factors(model: Model | SeriesModel, factors: Model | None) -> Model | SeriesModel:
    if factors is None:
        return model
    return model.with_factors(factors) if isinstance(model, SeriesModel) else factors


class Completer(Forecaster):
    """The best prediction, with nothing to tune: an average over the posterior of a CP model.

    The rank, the priors, the noise of each label and the use of each order are learned from the data. Series
    in time get a model of their cycles and of what is local, which also forecasts.

    Parameters
    ----------
    family : "auto", "real", "positive", "count" or "binary"
        The kind of value. "auto" takes the narrowest that the values and `bounds` allow. Within
        "positive" and "count", held-out rows choose among the values, their roots and their logarithms.
    features : dict of mode to table, optional
        Numbers and categories that describe a mode's labels, which stand in the table's first column or
        its index. Labels that only the table has are predicted from them.
    ordered : list of modes, or dict of mode to its labels in order, optional
        Modes whose labels lie on a line: times, doses, wavelengths. Unless this is False, dates count as
        ordered, and so do numbers whose order the values bear out.
    symmetric : list of modes or of groups of modes, optional
        Modes that share their labels and can be swapped: `(0, 1)`, or
        `[("drug1", "dose1"), ("drug2", "dose2")]`.
    bounds : "auto", (lower, upper) or None
        Limits on estimates and intervals, either of which may be None. "auto" keeps them at or
        above zero if the data are, and within an end of the data's range at which values pile up.
    time_budget : float, optional
        About the most seconds that `fit` may take. It stops sooner once more sweeps no longer help.
    holdout : "auto", "rows", "cells", "runs", "fibres", "labels", "latest" or (pattern, mode)
        How rows are held out for the report and the intervals; "auto" copies the pattern of the
        holes. The final model has seen every row.
    checkpoint : path, optional
        A folder in which the fit keeps its progress. If it is cut short, the same fit run again
        goes on from there, and ends where an unbroken one does.
    random_state, n_jobs
        The seed, and the threads (None for every usable core), which do not change the result.

    Attributes
    ----------
    report_ : held-out error, baselines, rank, convergence, warnings and outliers
    family_, bounds_ : the family and the limits in force
    labels_ : the labels of each mode
    companions_ : the other quantities that a model of series has used
    """

    companions_: list[str]
    reduced_: Reduced | None
    _takes_limits, _least_modes = True, 1

    def __init__(
        self,
        *,
        family: Any = "auto",
        features: Any = None,
        ordered: Any = None,
        symmetric: Any = None,
        bounds: Any = "auto",
        time_budget: float | None = None,
        holdout: Any = "auto",
        checkpoint: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.features = features
        self.ordered = ordered
        self.symmetric = symmetric
        self.bounds = bounds
        self.time_budget = time_budget
        self.holdout = holdout
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit_problem(self, problem: Problem, pattern: Any, seed: int) -> None:
        data, schema = problem.data, problem.schema
        schema = schema if self.ordered is False else with_found_orders(schema, data)
        companions = tuple(replace(own, cells=schema.located(own.cells)) for own in problem.companions)
        wanted = problem.wanted and schema.located(problem.wanted)
        self.schema_, self._features = read_features(self.features, schema)
        problem = replace(problem, schema=self.schema_, wanted=wanted, companions=companions)
        self.companions_ = []
        if data.is_gatherable and (timeline := find_timeline(self.schema_, data, wanted)):
            self._fit_series(problem, Layout.of(problem, timeline), pattern, seed)
        else:
            super()._fit_problem(problem, pattern, seed)
            if not data.is_gatherable and time_modes(self.schema_, data):
                self.report_.warnings.append(_WITHOUT_SERIES)
        del self._features

    def _settings(self, data: Dataset) -> tuple[list[Likelihood], float]:
        """The forms of the likelihood, and the seconds to spend. It sets `bounds_`."""
        support = Support.of(data)
        self.bounds_ = read_bounds(self.bounds, support)
        budget = np.inf if self.time_budget is None else real_number("time_budget", self.time_budget)
        family = one_of("family", self.family, ("auto", *LIKELIHOODS))
        return candidates("real" if family == "auto" and self.bounds_[0] < 0 else family, support), budget

    def _fit(self, data: Dataset, holdout: Holdout, seed: int) -> None:
        forms, budget = self._settings(data)
        with self._stages(data, holdout, seed, self._features) as stages:
            fit = fit_bayes(data, holdout, forms, seed, budget, stages, self._features)
        (self.model_, trials), *others = fit.models
        assessed = partial(self._assess, data, holdout, fit, fit.outliers, self._forecast)
        (self.report_, self.calibration_), self.reduced_ = assessed(trials), None
        for model, trials in others:
            self.reduced_ = Reduced(len(model.terms), model.amounts, model.adjustment, *assessed(trials))

    def _fit_series(self, problem: Problem, layout: Layout, pattern: Any, seed: int) -> None:
        forms, budget = self._settings(problem.data)
        if (ceiling := forms[0].ceiling) < np.inf:
            self.bounds_ = max(self.bounds_[0], 0.0), min(self.bounds_[1], ceiling)
        inputs = self._features, problem.wanted, problem.n_wanted, problem.companions, layout.timeline
        with self._stages(problem.data, None, seed, *inputs) as stages:
            fit = fit_series(problem, layout, pattern, forms, self._features, seed, budget, stages)
        self.model_, self.schema_, self.companions_ = fit.model, fit.model.schema, fit.companions
        assessed = partial(
            self._assess, fit.data, fit.holdout, fit.tensor, fit.outliers, fit.model.forecast_viewed
        )
        found = (assessed(own, fit.reported) for own in fit.trials)
        (self.report_, self.calibration_), shared = (
            (_renamed(report, fit.pattern), own) for report, own in found
        )
        self.reduced_ = Reduced(0, np.zeros(0), Adjustment(), *shared)
        for model, _ in fit.tensor.models if fit.tensor else ():
            self.reduced_ = Reduced(len(model.terms), model.amounts, model.adjustment, *shared)

    def _assess(
        self,
        data: Dataset,
        holdout: Holdout,
        fit: BayesFit | None,
        outliers: list[Outlier],
        forecast: Callable[[Cells], Forecast],
        trials: list[Trial],
        reported: int | None = None,
    ) -> tuple[Report, Calibration]:
        """The report on the first `reported` trials, by default all, and the calibration from all."""
        trials = [replace(trial, predicted=np.clip(trial.predicted, *self.bounds_)) for trial in trials]
        factors = self._factors
        report, calibration = assess(
            data,
            holdout,
            trials[:reported],
            rank=effective_rank(factors.posterior, factors.mass) if factors else None,
            converged=fit is None or fit.converged,
            warnings=fit.warnings if fit else (),
            forecast=forecast,
            observe=self._observe,
        )
        report.outliers.extend(outliers)
        is_whole = reported in (None, len(trials))
        return report, calibration if is_whole else Evidence.of(data, holdout, trials).calibration

    @property
    def _factors(self) -> Model | None:
        model = self.model_
        if isinstance(model, SeriesModel):
            return model.tensor.model if model.tensor else None
        return model

    @property
    def family_(self) -> str:
        """The family that was fitted."""
        return self.model_.family if isinstance(self.model_, SeriesModel) else self.model_.likelihood.name

    def save(self, path: str | PathLike[str], observations: bool = False) -> None:
        """Write the fitted model to one file, atomically. `tenfill.load` reads it.

        Estimates may use single training rows, or residuals that give them away. The file
        holds those only with `observations=True`, and otherwise has the report and intervals of the rest.
        """
        check_is_fitted(self)
        models.save(self if observations else self.shareable(), path)

    def shareable(self) -> Self:
        shared = copy(self)
        if (reduced := self.reduced_) is not None:
            model, factors = self.model_, self._factors
            shared.model_ = _with_factors(
                model.outlined() if isinstance(model, SeriesModel) else model, factors and reduced.of(factors)
            )
            shared.reduced_ = None
            shared.report_, shared.calibration_ = reduced.report, reduced.calibration
        return shared

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in further observations, new labels among them, far faster than a refit.

        Only the labels that they touch move, or in series the gaps around them and the forecast. The rank,
        the priors and `report_` stay as they were, so refit once the data have grown by much. Series that
        gain an hour or a weekday that they never had are fitted anew, from what the model holds of them.
        """
        check_is_fitted(self)
        with _UPDATING, using_threads(self.n_jobs):
            columns, values, weights = read_targets(read_modes(X, self.schema_.names), y, sample_weight)
            cells = self.schema_.encode(columns)
            schema, coords = self.schema_.extended(cells)
            rows = Observations(coords, values, schema.shape, weights)
            model, factors, seed = self.model_, self._factors, seed_of(self.random_state)
            if isinstance(model, SeriesModel) and model.timeline.steps(self.schema_, cells)[1].any():
                return self._refitted(model, schema, rows, seed)
            if isinstance(model, SeriesModel):
                theirs = model.tensor and model.viewed(cells, model.tensor.view)
                model, cells = updated_series(model, schema, cells, rows, seed), theirs or cells
            if (before := factors) is not None:
                wider, places = before.schema.extended(cells)
                rows = replace(rows, coords=places, shape=wider.shape)
                factors = updated(before, wider, cells, rows, seed)
                if (reduced := self.reduced_) is not None:
                    points, mass = (
                        insertion_points(before.schema.shape, cells),
                        factors.mass * factors.units.weight,
                    )
                    self.reduced_ = replace(
                        reduced, adjustment=updated_adjustment(reduced.adjustment, points, rows, mass)
                    )
            self.model_, self.schema_ = _with_factors(model, factors), schema
            if isinstance(self.bounds, str):
                self.bounds_ = loosened(self.bounds_, values)
            if self._observed is not None:
                self._observed = np.concatenate([self._observed, coords])
        return self

    def _refitted(self, model: SeriesModel, schema: Schema, rows: Observations, seed: int) -> Self:
        known = replace(observations_of(model, seed), shape=schema.shape)
        known = replace(known, values=np.clip(known.values, *self.bounds_))
        schema, report = replace(schema, described=(), times=()), self.report_
        self.fit_problem(Problem(schema, LocalDataset(Observations.join([known, rows])), self.value_name_))
        self.report_ = report
        return self

    def sample(self, X: Any, n: int = 100, random_state: Any = None) -> Floats:
        """`n` joint draws of new observations at the cells `X`: (n, len(X)).

        Apply any function to each draw, such as a daily total, and its quantiles give an interval.
        `random_state` defaults to the estimator's.
        """
        count = whole_number("n", n)
        rng = np.random.default_rng(seed_of(self.random_state if random_state is None else random_state))
        with using_threads(self.n_jobs):
            cells = self._cells(X)
            forecast, scores = self.model_.joint_scores(cells, count, rng)
        return self.calibration_.draws(
            self._calibrated(cells, self._bounded(forecast)), scores, self._observe
        )

    def probability_above(self, X: Any, threshold: Any) -> Floats:
        """The probability that a new observation at each of the cells `X` exceeds the `threshold`: (n,).

        The threshold is one number, or one for each cell.
        """
        cells = self._cells(X)
        with using_threads(self.n_jobs):
            return self._chance_above(cells, read_thresholds(threshold, len(cells.coords)))
