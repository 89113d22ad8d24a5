"""What every estimator over labelled cells shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any, Self

import joblib
import numpy as np

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import count_ranges
from tenfill.errors import InputError
from tenfill.estimators.conventions import Regressor, check_is_fitted
from tenfill.estimators.deviation import deviations
from tenfill.estimators.inputs import (
    describe_unseen,
    is_lazy,
    read_modes,
    read_problem,
    read_thresholds,
    warn_of_unseen,
)
from tenfill.estimators.ranking import Ranking
from tenfill.estimators.settings import seed_of, whole_number
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import using_threads
from tenfill.storage import models
from tenfill.storage.checkpoint import checkpointing
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells, Schema
from tenfill.validation.calibration import Calibration, Forecast
from tenfill.validation.holdout import Holdout, choose_holdout
from tenfill.validation.level import check_level
from tenfill.validation.report import Report

# Parameters that leave the result as it is, or that count through what is read from them.
_NOT_SETTINGS = {"checkpoint", "features", "n_jobs", "ordered", "symmetric", "random_state"}


class Estimator(Regressor):
    """A regressor that can be saved."""

    random_state: Any
    n_jobs: int | None

    def save(self, path: str | PathLike[str], observations: bool = False) -> None:
        """Write the fitted model to one file, atomically. `tenfill.load` reads it.

        `observations` lets the file hold single training rows, of which this model has none.
        """
        check_is_fitted(self)
        models.save(self, path)

    def shareable(self) -> Self:
        """The model as `save` writes it by default."""
        return self


class BaseCompleter(Estimator, ABC):
    """Labels, validation and intervals around a model of integer coordinates.

    A subclass writes `_fit`, which sets `report_` and `calibration_` (see `validation.report.assess`),
    and `_estimate`. The parameters `ordered`, `symmetric` and `holdout` take effect if it has them.
    """

    schema_: Schema
    report_: Report
    calibration_: Calibration
    value_name_: str
    _takes_limits, _least_modes = False, 2
    _observed: Ints | None = None  # The training cells, which a model file leaves out.

    @abstractmethod
    def _fit(self, data: Dataset, holdout: Holdout, seed: int) -> None:
        """Fit to observations that are coded by `self.schema_`."""

    def _fit_problem(self, problem: Problem, pattern: Any, seed: int) -> None:
        self._fit(problem.data, choose_holdout(problem, seed, pattern), seed)

    @abstractmethod
    def _estimate(self, cells: Cells) -> Floats:
        """The mean at each cell. A negative code is an unseen label."""

    def _forecast(self, cells: Cells) -> Forecast:
        """The mean, and the scale of its error; a model that has its own passes that to its trials too."""
        mean, unseen = self._estimate(cells), (cells.coords < 0).any(axis=1)
        return Forecast(mean, mean, np.hypot(self.calibration_.typical, unseen * self.calibration_.unknown))

    def _estimate_fibres(self, cells: Cells, mode: int) -> Floats:
        """`_estimate`, for cells that are whole fibres along `mode`, one after another."""
        return self._estimate(cells)

    def _observe(self, latent: Floats) -> Floats:
        """The possible values that points on the scale of a forecast's location stand for."""
        return latent

    def _stages(
        self, data: Dataset, holdout: Holdout | None, seed: int, *inputs: Any
    ) -> AbstractContextManager[Stages]:
        """Stages that are kept in the `checkpoint` folder, if there is one, for this very fit alone."""
        parameters = self.get_params()
        if parameters["checkpoint"] is None:
            return nullcontext(Stages())
        if self.random_state is None:
            raise InputError("A fit can resume only with the same seed, so checkpoint needs a random_state.")
        settings = sorted((name, repr(parameters[name])) for name in parameters.keys() - _NOT_SETTINGS)
        structure = data.shape, self.schema_.positions, self.schema_.symmetry.swaps
        fit = (
            version("tenfill"),
            holdout and repr(holdout.units),
            type(self).__name__,
            settings,
            seed,
            structure,
            data.checksum(),
            inputs,
        )
        return checkpointing(parameters["checkpoint"], joblib.hash(fit))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the values `y`, (n,), observed at the cells `X`, (n, n_modes), whose entries are labels.

        A row of weight w counts as the mean of w measurements. Dask data frames are fitted on the
        workers of the active client.
        """
        ordered, symmetric = getattr(self, "ordered", None), getattr(self, "symmetric", None)
        return self.fit_problem(read_problem(X, y, sample_weight, ordered, symmetric))

    def fit_problem(self, problem: Problem) -> Self:
        """Fit to observations that are already encoded. Their schema stands for `ordered` and `symmetric`."""
        before, data = dict(vars(self)), problem.data
        if not self._takes_limits and data.sum(count_ranges):
            raise InputError(
                f"{type(self).__name__} cannot fit a limit such as <0.10. The default method can."
            )
        if len(problem.schema.modes) < self._least_modes:
            raise InputError(
                f"{type(self).__name__} needs two modes or more. The default method fills one series."
            )
        try:
            with using_threads(self.n_jobs):
                self.schema_, self.value_name_ = problem.schema, problem.value_name
                self._observed = data.observations.coords if isinstance(data, LocalDataset) else None
                self._fit_problem(
                    problem, getattr(self, "holdout", "auto") or "cells", seed_of(self.random_state)
                )
        except BaseException:  # New labels beside an old model would give wrong answers.
            self.__dict__ = before
            raise
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The estimated mean at each of the cells `X`: (n,), or a lazy column for a Dask data frame.

        With `return_std`, a pair: that, and the standard deviation of a new observation about it.
        """
        if not return_std:
            return (self._lazily(X, None) if is_lazy(X) else self.predict_cells(self._cells(X), None))[0]
        cells = self._cells(X)
        with using_threads(self.n_jobs):
            forecast = self._calibrated(cells, self._forecast(cells))
            return forecast.mean, deviations(self.calibration_, forecast, self._observe)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper limits, each (n,), that hold a new observation with probability `level`."""
        return self.predict_with_interval(X, level)[1:]

    def predict_with_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats, Floats]:
        """`predict` and `predict_interval` in one pass: the mean, the lower and the upper limit."""
        check_level(level)
        columns = self._lazily(X, level) if is_lazy(X) else self.predict_cells(self._cells(X), level)
        return columns[0], columns[1], columns[2]

    def predict_cells(self, cells: Cells, level: float | None) -> tuple[Floats, ...]:
        """The mean at cells that are already encoded and, given a `level`, the two limits."""
        with using_threads(self.n_jobs):
            return (self._estimate(cells),) if level is None else self._with_interval(cells, level)

    def top_k(
        self,
        X: Any,
        mode: Any,
        k: int = 10,
        *,
        candidates: Any = None,
        threshold: float | None = None,
        exclude_observed: bool = False,
        exclude: Any = None,
    ) -> tuple[Array, Floats]:
        """For each row of `X`, the `k` labels of `mode` with the highest estimates, and those: each (n, k).

        `X` has a column for each of the other modes. `candidates` lists the labels to choose from, which may
        be new. Given a `threshold`, the scores are the probabilities of exceeding it. `exclude_observed`
        skips the cells of the training data, and `exclude` those of a table. In symmetric modes a label is
        never its own partner. Where fewer than `k` labels are left, the rest are None and NaN.
        """
        check_is_fitted(self)
        ranking = Ranking.of(self.schema_, self.schema_.index(mode), X, candidates)
        if exclude_observed and self._observed is None:
            raise InputError("This model does not hold its training cells; pass them as `exclude` instead.")
        skipped = [self._observed] if exclude_observed and self._observed is not None else []
        skipped += [] if exclude is None else [ranking.coords_of(exclude)]
        warn_of_unseen(self.schema_, ranking.contexts)
        score: Callable[[Cells], Floats] = self._estimate
        if threshold is not None:
            score = partial(self._chance_above, limits=read_thresholds(threshold, 1))
        elif candidates is None and len(self.schema_.symmetry.orbit(ranking.mode)) == 1:
            score = partial(self._estimate_fibres, mode=ranking.mode)
        with using_threads(self.n_jobs):
            return ranking.best(score, whole_number("k", k), skipped)

    def _chance_above(self, cells: Cells, limits: Floats) -> Floats:
        _, location, spread = self._calibrated(cells, self._forecast(cells))
        return self.calibration_.chance_above(location, spread, limits)

    def _calibrated(self, cells: Cells, forecast: Forecast) -> Forecast:
        return forecast._replace(spread=self.calibration_.spread(self.schema_, cells, forecast.spread))

    def _with_interval(self, cells: Cells, level: float) -> tuple[Floats, Floats, Floats]:
        forecast = self._calibrated(cells, self._forecast(cells))
        return forecast.mean, *self._limits(forecast, level)

    def _limits(self, forecast: Forecast, level: float) -> tuple[Floats, Floats]:
        lower, upper = self.calibration_.interval(forecast.location, forecast.spread, level)
        return self._observe(lower), self._observe(upper)

    def _lazily(self, X: Any, level: float | None) -> Any:
        """Dask columns of the mean and, given a `level`, of the limits."""
        from tenfill.cluster.predicting import lazy_columns

        check_is_fitted(self)
        model = copy(self)
        model._observed, model.n_jobs = None, 1
        names = [self.value_name_] if level is None else [self.value_name_, "lower", "upper"]
        return lazy_columns(partial(model._estimate_partition, level), X, names)

    def _estimate_partition(self, level: float | None, X: Any) -> tuple[tuple[Floats, ...], str]:
        cells = self.schema_.encode(read_modes(X, self.schema_.names))
        return self.predict_cells(cells, level), describe_unseen(self.schema_, cells)

    def _cells(self, X: Any) -> Cells:
        check_is_fitted(self)
        cells = self.schema_.encode(read_modes(X, self.schema_.names))
        warn_of_unseen(self.schema_, cells)
        return cells

    @property
    def labels_(self) -> list[Array]:
        """The labels of each mode, in the order of their codes."""
        return [mode.labels for mode in self.schema_.modes]

    @property
    def n_features_in_(self) -> int:
        """The number of modes."""
        return len(self.schema_.modes)

    @property
    def feature_names_in_(self) -> Array:
        """The modes' names, if the model was fitted to named columns."""
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("feature_names_in_")
        return np.array(self.schema_.names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.regressor_tags.poor_score = True  # On continuous features every label is new.
        return tags
