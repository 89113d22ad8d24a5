"""One CP model by alternating least squares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError, LimitError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.inputs import read_problem
from tenfill.estimators.settings import one_of, real_number, seed_of, whole_number
from tenfill.inference.als import Descent, mean_values, tied_modes
from tenfill.inference.cp import Settings, fit_cp
from tenfill.inference.stability import congruences, reweighted
from tenfill.inference.typos import set_typos_aside
from tenfill.model.unseen import interpolated_rows, with_mean_rows
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import using_threads
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier, Trial, assess

MAX_RANK = 1024
_RIDGES = (1.0, 0.5, 2.0)  # A chosen ridge could as well have been these multiples of itself.


class CPCompleter(BaseCompleter):
    """One CP model, for speed and for factors that can be read.

    It minimises the sum of squared errors plus `alpha` times the factors' squared norms, on
    values divided by their root mean square. A lone value that lies far from all others, and that
    each of its labels contradicts, is left out and listed in `report_.outliers`.

    Parameters
    ----------
    rank, alpha : optional
        The number of components and the ridge. Each is chosen on held-out rows when None.
    nonneg : bool
        Keep every factor, and so every estimate, non-negative.
    dtype : "float32", "float64" or None
        None works in single precision, and changes to double if the fit is nearly exact.
    init : "graph" or "random"
    max_iter, tol
        Sweeps stop after `max_iter`, or once they lower the objective by less than a share `tol`.
        With `tol=0` there are exactly `max_iter`. Up to three quarters of them leave out the
        held-out rows; the rest use every row.
    ordered : optional
        As for `Completer`. It serves to hold out runs and to interpolate unseen labels.
    symmetric : optional
        As for `Completer`. Single modes share one factor. Groups of modes keep their own, and the
        estimates are the model's mean over the swaps.
    holdout : str, (str, mode) or None
        As for `Completer`. None holds nothing out, and needs both `rank` and `alpha`.
    checkpoint : path, optional
        As for `Completer`.
    random_state, n_jobs
        The seed, and the threads (None for every usable core), which do not change the result.

    Attributes
    ----------
    weights_ : (rank,), falling, in the data's units
    factors_ : for each mode, (n_labels, rank) with unit columns, in the order of `labels_`
    rank_, alpha_, n_iter_, report_
    """

    weights_: Floats
    factors_: list[Floats]
    rank_: int
    alpha_: float
    n_iter_: int

    def __init__(
        self,
        rank: int | None = None,
        alpha: float | None = None,
        *,
        nonneg: bool = False,
        dtype: Any = None,
        init: str = "graph",
        max_iter: int = 200,
        tol: float = 1e-4,
        ordered: Any = None,
        symmetric: Any = None,
        holdout: Any = "auto",
        checkpoint: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.alpha = alpha
        self.nonneg = nonneg
        self.dtype = dtype
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.ordered = ordered
        self.symmetric = symmetric
        self.holdout = holdout
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self, seed: int) -> Settings:
        rank = None if self.rank is None else whole_number("rank", self.rank)
        if rank and rank > MAX_RANK:
            raise LimitError(f"rank can be at most {MAX_RANK}; got {rank}.")
        alpha = None if self.alpha is None else real_number("alpha", self.alpha, zero=True)
        if self.holdout is None and (rank is None or alpha is None):
            raise InputError("With holdout=None nothing is left to choose by: give both rank and alpha.")
        dtype = None
        if self.dtype is not None:
            name = np.dtype(self.dtype).name if isinstance(self.dtype, type) else str(self.dtype)
            dtype = np.dtype(one_of("dtype", name, ("float32", "float64"))).type
        graph = one_of("init", self.init, ("graph", "random")) == "graph"
        sweeps, tol = whole_number("max_iter", self.max_iter), real_number("tol", self.tol, zero=True)
        return Settings(
            rank, alpha, bool(self.nonneg), dtype, graph, sweeps, tol, seed, self.schema_.symmetry
        )

    def _fit(self, data: Dataset, holdout: Holdout, seed: int) -> None:
        with self._stages(data, holdout, seed) as stages:
            data, typos = set_typos_aside(data)
            self._fit_in(stages, data, holdout, seed)
        if len(typos):
            expected, noise = self._estimate(Cells.known(typos.coords)), self.calibration_.typical or np.nan
            outliers = [
                Outlier(
                    self.schema_.labels_of(cell), float(value), float(mean), float((value - mean) / noise)
                )
                for cell, value, mean in zip(typos.coords, typos.values, expected, strict=True)
            ]
            self.report_.outliers.extend(sorted(outliers, key=lambda own: -abs(own.value - own.expected)))
            self.report_.warnings.append(
                f"{len(typos)} value(s) far from all others are left out of the fit and its error."
            )

    def _fit_in(self, stages: Stages, data: Dataset, holdout: Holdout, seed: int) -> None:
        settings, units = self._settings(seed), self._units(data)
        centre, scale, weight = units[0], units[1], units[2] / len(self.schema_.symmetry.swaps)
        if settings.alpha is not None:
            settings = replace(settings, alpha=settings.alpha / weight)
        splits = [] if self.holdout is None else list(holdout.splits(data))
        scaled = [
            (train.transform(Observations.rescaled, *units), held.rescaled(*units)) for train, held in splits
        ]
        fit, predicted = fit_cp(
            data.transform(Observations.rescaled, *units), scaled[0] if scaled else None, settings, stages
        )
        self.weights_, self.factors_ = _readable(fit.descent, settings.images(data).counts, centre, scale)
        self.rank_, self.alpha_, self.n_iter_ = len(self.weights_), fit.descent.alpha * weight, fit.sweeps
        trials = [] if predicted is None else [Trial(*splits[0], centre + scale * predicted)]
        self.report_, self.calibration_ = assess(
            data, holdout, trials, rank=self.rank_, converged=fit.descent.settled
        )

    def _estimate(self, cells: Cells) -> Floats:
        matrices = [
            np.vstack([factor, interpolated_rows(factor, known, new)]) if len(new) else factor
            for factor, known, new in zip(self.factors_, self.schema_.positions, cells.positions, strict=True)
        ]
        factors = Factors.of([matrices[0] * self.weights_, *matrices[1:]])
        return mean_values(factors, self.schema_.symmetry, cells.appended(self.schema_.shape))

    def _observe(self, latent: Floats) -> Floats:
        return np.maximum(latent, 0) if self.nonneg else latent

    def _units(self, data: Dataset) -> tuple[float, float, float]:
        """The centre and scale of the values, and the mean weight."""
        # Variation this small beside the mean would be lost in rounding. Where the model is
        # ours to choose, the mean is taken out and put back as a component of its own.
        moments, is_free = data.moments, self.rank is None and self.alpha is None and not self.nonneg
        centre = moments.mean if is_free and abs(moments.mean) > 100 * moments.deviation > 0 else 0.0
        return (
            centre,
            float(np.hypot(moments.mean - centre, moments.deviation)) or 1.0,
            moments.mass / data.size,
        )

    def stability(self, X: Any, y: Any, sample_weight: Any = None, *, refits: int = 5) -> Floats:
        """How well each component comes back in other fits to the same data: (rank,), from 0 to 1.

        Each of the `refits` has another start, the rows weighted at random and, unless `alpha` was given,
        a ridge within a factor of two. This is the median congruence with a component's match in those.
        Above 0.95 it is the same component. A model that has not been fitted is first fitted to the data.
        """
        return self.problem_stability(read_problem(X, y, sample_weight, self.ordered, self.symmetric), refits)

    def problem_stability(self, problem: Problem, refits: int = 5) -> Floats:
        """`stability`, for observations that are already encoded."""
        count = whole_number("refits", refits)
        if not hasattr(self, "factors_"):
            self.fit_problem(problem)
        given, schema = problem.schema, self.schema_
        if given.shape != schema.shape or any(
            (own.codes(other.labels) != np.arange(len(own.labels))).any()
            for own, other in zip(schema.modes, given.modes, strict=True)
        ):
            raise InputError(
                "stability needs the data that the model was fitted to, and these have other labels."
            )
        with using_threads(self.n_jobs):
            data, found = set_typos_aside(problem.data)[0], []
            centre, scale, weight = self._units(data)
            data = data.transform(Observations.rescaled, centre, scale, weight)
            seeds = np.random.default_rng(seed_of(self.random_state)).integers(2**31, size=count).tolist()
            for index, seed in enumerate(seeds):
                ridge = self.alpha_ * (_RIDGES[index % len(_RIDGES)] if self.alpha is None else 1.0)
                settings = replace(
                    self._settings(seed),
                    rank=max(self.rank_ - bool(centre), 1),
                    alpha=ridge * len(schema.symmetry.swaps) / weight,
                )
                fit, _ = fit_cp(data.transform_numbered(reweighted, seed), None, settings, Stages())
                others = _readable(fit.descent, settings.images(data).counts, centre, scale)[1]
                found.append(congruences(self.factors_, others, schema.symmetry))
        return np.median(found, axis=0) * (self.weights_ > 1e-7 * self.weights_[0])

    def to_tensorly(self) -> tuple[Floats, list[Floats]]:
        """Copies of `(weights_, factors_)`, the form that TensorLy's CP functions take.

        Where groups of modes are symmetric, the components come once for each swap.
        """
        symmetry = self.schema_.symmetry
        swaps = np.array(symmetry.swaps[:1] if tied_modes(symmetry) else symmetry.swaps)
        factors = [np.hstack([self.factors_[mode] for mode in sources]) for sources in swaps.T]
        return np.tile(self.weights_ / len(swaps), len(swaps)), factors


def _readable(
    fitted: Descent, counts: Sequence[Ints], centre: float, scale: float
) -> tuple[Floats, list[Floats]]:
    """Falling weights and unit columns for `centre + scale * fitted`.

    Signs are flipped in pairs, so that columns sum to a positive number in every mode but the last that is
    not tied. A matrix fits as well in any rotation, so it is given in that of its singular vectors.
    """
    factors = Factors.of(with_mean_rows(fitted.factors, counts).matrices)
    if len(factors.shape) == 2 and factors.rank <= min(factors.shape) and not fitted.nonneg:
        (left, first), (right, second) = map(np.linalg.qr, factors.matrices)
        one, values, other = np.linalg.svd(first @ second.T)
        factors = Factors.of([left @ one * values, right @ other.T])
    if centre:
        constant = Factors.of([np.ones((size, 1)) for size in factors.shape])
        constant[0][:] = centre / scale
        factors = constant.beside(factors)
    factors = factors.select(np.argsort(-factors.norms.prod(axis=0), kind="stable"))
    norms = factors.norms
    units = [
        matrix / np.where(norm > 0, norm, 1) for matrix, norm in zip(factors.matrices, norms, strict=True)
    ]
    signs = [np.where(unit.sum(axis=0) < 0, -1.0, 1.0) for unit in units]
    last = max(range(len(units)), key=lambda mode: (mode not in fitted.tied, mode))
    product, is_odd = np.prod(signs, axis=0), len(fitted.tied) == len(units) and len(units) % 2
    for mode in fitted.tied if is_odd else [last]:
        signs[mode] = signs[mode] * product
    return scale * norms.prod(axis=0), [unit * sign for unit, sign in zip(units, signs, strict=True)]
