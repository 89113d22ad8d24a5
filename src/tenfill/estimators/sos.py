"""Foster and Risteski's estimators: least squares under a sum-of-squares nuclear norm."""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from time import monotonic
from typing import Any, Self

import numpy as np
from scipy.linalg import norm
from sklearn.utils.validation import column_or_1d

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.errors import InputError, LimitError
from tenfill.estimators.base import BaseCompleter, Estimator
from tenfill.estimators.conventions import check_is_fitted
from tenfill.estimators.settings import real_number, seed_of
from tenfill.runtime.threads import chunks, using_threads
from tenfill.sos.atoms import Atoms
from tenfill.sos.box import check_box
from tenfill.sos.designs import Completion, Design, Model, Sensing, whole
from tenfill.sos.fit import certified_fit
from tenfill.sos.inputs import read_array
from tenfill.sos.moments import check_memory
from tenfill.sos.objective import Objective
from tenfill.sos.predictor import SoSPredictor
from tenfill.sos.results import Certificate
from tenfill.sos.routes import check_settings
from tenfill.sos.tensors import MAX_DENSE_CELLS
from tenfill.sos.validation import Fold, Rehearsal, rehearse
from tenfill.table.columns import read_numbers
from tenfill.table.schema import Cells
from tenfill.validation.baselines import fit_additive
from tenfill.validation.calibration import root_mean_square
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Trial, assess

MAX_ROWS = 20_000_000
_ENOUGH_HELD_ROWS = 300
_MAX_FOLDS = 5


@dataclass(frozen=True)
class _Units:
    """The solvers see values divided by `value`, and the tensor divided by `tensor`."""

    value: float
    tensor: float


class _SoSEstimator(Estimator):
    """The settings that both estimators have, and the way from them to a certified fit and back."""

    certificate_: Certificate
    alpha_: float | None

    def __init__(
        self,
        degree: int = 6,
        *,
        radius: float | None = None,
        alpha: float | None = None,
        solver: str = "auto",
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.radius = radius
        self.alpha = alpha
        self.solver = solver
        self.time_budget = time_budget
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _validates(self) -> bool:
        return self.radius is None and self.alpha is None

    def _deadline(self) -> float:
        """When a fit that begins now has spent `time_budget`."""
        budget = self.time_budget
        return np.inf if budget is None else monotonic() + real_number("time_budget", budget, zero=True)

    def _check_settings(self, shape: tuple[int, ...]) -> None:
        check_settings(self.degree, self.solver)
        if self.radius is not None and self.alpha is not None:
            raise InputError("Give radius or alpha, not both.")
        for name in ("radius", "alpha", "max_abs"):
            if (setting := getattr(self, name, None)) is not None:
                real_number(name, setting)
        if self.solver == "sdp":
            check_memory(shape, self.degree)

    def _objective(self, design: Design, units: _Units) -> Objective:
        """The problem in the solvers' units, where settings far from 1 are as good as 0 or infinity."""
        if self.radius is not None:
            return Objective(design, radius=float(np.clip(self.radius / units.tensor, 1e-50, 1e50)))
        if self.alpha is not None:
            alpha = self.alpha / units.value * (units.tensor / units.value)
            return Objective(design, alpha=float(np.clip(alpha, 1e-50, 1e50)))
        return Objective(design)

    def _solve(
        self, rehearsal: Rehearsal, units: _Units, deadline: float, rng: np.random.Generator
    ) -> tuple[Model, Model | None, bool]:
        """The tensor that predicts, the certified one if that is another, and whether the fit converged.

        The tensors are in the data's units. Sets `certificate_` and `alpha_`.
        """
        objective = rehearsal.objective
        fit = certified_fit(objective, rehearsal.start, int(self.degree), self.solver, deadline, rng)
        found = fit.certificate
        self.certificate_ = replace(
            found,
            objective=found.objective * units.value * units.value,
            lower_bound=found.lower_bound * units.value * units.value,
            norm=found.norm * units.tensor,
            covers="penalised fit" if rehearsal.refit else "predictions",
        )
        self.alpha_ = (
            objective.alpha * units.value * (units.value / units.tensor) if self._validates else self.alpha
        )
        model = fit.model.scaled(units.tensor) if isinstance(fit.model, Atoms) else fit.model * units.tensor
        if rehearsal.refit:
            return rehearsal.refit(fit.atoms).scaled(units.tensor), model, fit.converged
        return model, None, fit.converged


class SoSCompleter(_SoSEstimator, BaseCompleter):
    """Completion of three-way data under the sum-of-squares nuclear norm, with a certificate.

    It minimises the mean squared error subject to a norm of at most `radius`, or plus `alpha` times the
    norm. Given either, it fits the values as they are. Given neither, it chooses `alpha_` by validation,
    (without `max_abs`) fits what is left after the mean or the labels' additive effects, and predicts from
    a refit of the solution's terms if held-out rows prefer that.

    Parameters
    ----------
    degree : an even number from 4.
    radius, alpha : at most one of them, above 0.
    max_abs : a bound on the size of every entry, observed or not.
    solver : "sdp" for the full moment program, "factored" for a sum of rank-one terms and a degree-4 proof,
        or "auto" for the second and then, while the gap is open, the one-block relaxation and the first.
    time_budget : the seconds after which "auto" stops tightening the bounds. With None the one block runs
        only where it is quick, and stops at a gap of a few percent.
    symmetric : modes that share their labels and can be swapped.
    holdout : the pattern in which rows are held out, for validation and for `report_`.

    Attributes
    ----------
    certificate_ : `objective`, `lower_bound`, `gap` and `status` of the fit, and what it `covers`.
    alpha_ : the penalty, or None under a radius.
    tensor_ : the estimate of every cell, in the order of `labels_`.
    """

    predictor_: SoSPredictor

    def __init__(
        self,
        degree: int = 6,
        *,
        radius: float | None = None,
        alpha: float | None = None,
        max_abs: float | None = None,
        solver: str = "auto",
        time_budget: float | None = None,
        symmetric: Any = None,
        holdout: Any = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            degree,
            radius=radius,
            alpha=alpha,
            solver=solver,
            time_budget=time_budget,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.max_abs = max_abs
        self.symmetric = symmetric
        self.holdout = holdout

    def _fit(self, data: Dataset, holdout: Holdout, seed: int) -> None:
        self._check_data(data)
        rng, deadline = np.random.default_rng(seed), self._deadline()
        blank, rows = self._centred(data)
        scale = root_mean_square(rows.values, rows.weights) or 1.0
        units = _Units(scale, scale)

        splits = list(holdout.splits(data, _fold_count(holdout.share * data.size)))
        blanks, folds = [], []
        for train, held in splits:
            train_blank, train_rows = self._centred(train)
            blanks.append(train_blank)
            folds.append(
                Fold(_completion(train_rows, scale), partial(_held_errors, train_blank, held, scale))
            )
        objective = replace(self._objective(_completion(rows, scale), units), max_abs=blank.max_abs / scale)
        rehearsal = rehearse(objective, folds, rng)
        del folds  # The proof needs the memory.
        trials = [
            Trial(
                train,
                held,
                replace(predictor, model=model.scaled(scale)).at(self._as_seen_by(train, held.coords)),
            )
            for (train, held), predictor, model in zip(splits, blanks, rehearsal.models, strict=True)
        ]

        model, certified, converged = self._solve(rehearsal, units, deadline, rng)
        self.predictor_ = replace(blank, model=model, certified=certified)
        rank = len(model) if isinstance(model, Atoms) else None
        self.report_, self.calibration_ = assess(data, holdout, trials, rank=rank, converged=converged)

    def _check_data(self, data: Dataset) -> None:
        if len(data.shape) != 3:
            raise InputError(
                f"The sum-of-squares estimator needs exactly 3 modes; the data have {len(data.shape)}. "
                "Join two modes into one, or use the default estimator."
            )
        self._check_settings(data.shape)
        if self.max_abs is not None:
            check_box(data.shape)
        if data.size > MAX_ROWS:
            raise LimitError(
                f"The sum-of-squares estimator holds at most {MAX_ROWS:,} rows; there are {data.size:,}. "
                "Use the default estimator."
            )

    def _centred(self, data: Dataset) -> tuple[SoSPredictor, Observations]:
        """A predictor whose model is still zero, and the rows that the model is to fit."""
        symmetry = self.schema_.symmetry
        data = data.transform(with_images, symmetry)
        rows, additive = data.collect(), fit_additive(data)
        offset = replace(additive, mean=0.0, effects=np.zeros_like(additive.effects))
        if self._validates and self.max_abs is None:
            # Weak effects are mostly chance, and would add terms to the tensor instead of removing them.
            left = root_mean_square(rows.values - additive.predict(rows.coords), rows.weights)
            freedom = max(1 - sum(data.shape) / data.size, 0.5)
            strong = left < 0.9 * np.sqrt(freedom) * data.moments.deviation
            offset = additive if strong else replace(offset, mean=additive.mean)
        bound = np.inf if self.max_abs is None else float(self.max_abs)
        blank = SoSPredictor(Atoms.none(data.shape), offset, additive, symmetry, bound)
        return blank, replace(rows, values=rows.values - offset.predict(rows.coords))

    def _as_seen_by(self, train: Dataset, coords: Ints) -> Ints:
        """The cells, with the labels that `train` lacks marked as unseen."""
        counts = [sum(train.counts[twin] for twin in self.schema_.symmetry.orbit(mode)) for mode in range(3)]
        return np.where(np.column_stack(list(map(np.take, counts, coords.T))) > 0, coords, -1)

    def _estimate(self, cells: Cells) -> Floats:
        return self.predictor_.at(cells.coords)

    def predict_certified(self, X: Any) -> Floats:
        """`predict` from the tensor that `certificate_` covers, even where a refit makes the predictions."""
        coords, predictor = self._cells(X).coords, self.predictor_
        return (
            predictor if predictor.certified is None else replace(predictor, model=predictor.certified)
        ).at(coords)

    @property
    def tensor_(self) -> Floats:
        """The estimate of every cell, in the order of `labels_`."""
        shape = self.schema_.shape
        if prod(shape) > MAX_DENSE_CELLS:
            raise LimitError(f"The tensor has {prod(shape):,} cells, over {MAX_DENSE_CELLS:,}; use predict.")
        parts = (
            np.unravel_index(np.arange(part.start, part.stop), shape) for part in chunks(prod(shape), 1 << 18)
        )
        return np.concatenate([self.predictor_.at(np.column_stack(part)) for part in parts]).reshape(shape)


class SoSRegressor(_SoSEstimator):
    """Tensor sensing: y is the inner product of an unknown three-way tensor with each tensor in X.

    The parameters, `certificate_` and `alpha_` are those of `SoSCompleter`. The fitted tensor is `coef_`,
    (d1, d2, d3). Where that is a refit, `certified_coef_` is the tensor that was certified, and otherwise
    None. There is no intercept.
    """

    coef_: Floats
    certified_coef_: Floats | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the measurements `y`, (n,), taken with the tensors `X`, (n, d1, d2, d3)."""
        sensors = read_array(X, "X", 4)
        values = read_numbers(y, len(sensors), "y")
        if np.asarray(y).ndim == 2:
            column_or_1d(values[:, None], warn=True)  # scikit-learn's warning for a column.
        weights = np.ones_like(values)
        if sample_weight is not None:
            weights = read_numbers(sample_weight, len(sensors), "sample_weight")
            if weights.min() < 0 or not weights.any():
                raise InputError("sample_weight must not be negative, nor zero throughout.")
        self._check_settings(sensors.shape[1:])
        rng, deadline = np.random.default_rng(seed_of(self.random_state)), self._deadline()
        scale = root_mean_square(values, weights) or 1.0
        # BLAS's norm neither overflows nor copies the sensors.
        lengths = np.array([norm(sensor.ravel(), check_finite=False) for sensor in sensors])
        size = root_mean_square(lengths) / sensors[0].size ** 0.5 or 1.0
        units = _Units(scale, scale / size)

        def design(weights: Floats) -> Sensing:
            return Sensing(sensors, 1 / size, values / scale, weights / weights.sum())

        # A fold shares the sensors with the whole, and gives its held-out rows no weight.
        folds, rows = [], np.flatnonzero(weights)
        if self._validates and len(rows) > 1:
            for held in np.array_split(rng.permutation(rows), min(10, len(rows)))[
                : _fold_count(len(rows) / 10)
            ]:
                kept = weights * ~np.isin(np.arange(len(weights)), held)
                folds.append(Fold(design(kept), partial(_sensing_errors, design(weights), held)))
        with using_threads(self.n_jobs):
            rehearsal = rehearse(self._objective(design(weights), units), folds, rng)
            model, certified, _ = self._solve(rehearsal, units, deadline, rng)
        self.coef_ = whole(model)
        self.certified_coef_ = None if certified is None else whole(certified)
        return self

    def predict(self, X: Any) -> Floats:
        """The inner product of `coef_` with each tensor in `X`, (n, d1, d2, d3): (n,)."""
        check_is_fitted(self)
        sensors = read_array(X, "X", 4)
        if sensors.shape[1:] != self.coef_.shape:
            raise InputError(
                f"X holds tensors of shape {sensors.shape[1:]}, but the model's is {self.coef_.shape}."
            )
        return np.tensordot(sensors, self.coef_, 3)


def _fold_count(held_rows: float) -> int:
    """Enough folds to hold out a few hundred rows, if each holds out this many."""
    return int(np.clip(_ENOUGH_HELD_ROWS // held_rows, 1, _MAX_FOLDS))


def _completion(rows: Observations, scale: float) -> Completion:
    return Completion.of(rows.coords, rows.values / scale, rows.mass / rows.mass.sum(), rows.shape)


def _held_errors(blank: SoSPredictor, held: Observations, scale: float, atoms: Atoms) -> Floats:
    errors = (held.values - replace(blank, model=atoms.scaled(scale)).at(held.coords)) / scale
    return held.mass * errors**2


def _sensing_errors(design: Sensing, held: Ints, atoms: Atoms) -> Floats:
    return design.shares[held] * (design.values - design.measure(atoms))[held] ** 2
