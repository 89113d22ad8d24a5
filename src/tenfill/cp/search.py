"""The rank and the ridge of one CP model, chosen on held-out rows."""

from dataclasses import dataclass

import numpy as np

from tenfill.cp.als import Descent
from tenfill.cp.factors import Factors
from tenfill.cp.start import random_components
from tenfill.data.layout import Layout
from tenfill.data.observations import Observations
from tenfill.quality.calibration import root_mean_square
from tenfill.runtime.progress import advance

MAX_CHOSEN_RANK = 64
_SWEEPS = 15  # For each setting; it starts from the fit of the one before.
_GAIN = 0.003  # The share of the held-out error that a setting has to save.


@dataclass(frozen=True)
class Candidate:
    """A fit to the training rows, and its error on the held-out ones."""

    factors: Factors
    alpha: float
    error: float


@dataclass(frozen=True)
class Search:
    """Walks from simple fits to richer ones while the error on `held` falls. Values are of unit size."""

    layout: Layout
    held: Observations
    nonneg: bool
    rng: np.random.Generator

    def best(self, start: Factors, rank: int | None, alpha: float | None) -> Candidate:
        """The best fit from `start`, keeping whichever of `rank` and `alpha` is given."""
        size = rank or max(start.rank, 1)
        error = self._error(start)
        best = self._ladder(Candidate(start, alpha or 4 * error**2 + 1e-6, error), size, alpha)
        latest, misses = best, 0
        while rank is None and size < MAX_CHOSEN_RANK and misses < 2 and best.error > 1e-4:
            advance("Choosing the rank", np.log(size) / np.log(MAX_CHOSEN_RANK))
            size = min(max(size + 2, 2 * size - 2), MAX_CHOSEN_RANK)
            latest = self._ladder(latest, size, alpha)
            if latest.error < (1 - _GAIN) * best.error:
                best, misses = latest, 0
            else:
                misses += 1 if latest.error < (1 + 3 * _GAIN) * best.error else 2
        return best

    def _ladder(self, start: Candidate, rank: int, alpha: float | None) -> Candidate:
        """The best ridge at this rank, looking up from the start's and then down."""
        best = self._fit(start, rank, start.alpha if alpha is None else alpha)
        if alpha is not None:
            return best
        for factor in (3.0, 1 / 3):
            first = best
            while 1e-16 < best.alpha * factor < self.layout.data.size:
                trial = self._fit(best, rank, best.alpha * factor)
                if not trial.error < (1 - _GAIN / 3) * best.error:
                    break
                best = trial
            if best.alpha > 3 * first.alpha:
                break
        return best

    def _fit(self, start: Candidate, rank: int, alpha: float) -> Candidate:
        factors = filled(alive(start.factors), rank, 0.3 * start.error, self.nonneg, self.rng)
        Descent(factors, alpha, self.nonneg).run(self.layout, _SWEEPS, 1e-4)
        return Candidate(factors, alpha, self._error(factors))

    def _error(self, factors: Factors) -> float:
        return root_mean_square(self.held.values - factors.values(self.held.coords), self.held.weights)


def alive(factors: Factors) -> Factors:
    """The components that the ridge has not driven to zero, from where they could not return."""
    sizes = factors.norms.prod(axis=0)
    return factors.select(sizes > 1e-7 * sizes.max(initial=0))


def filled(factors: Factors, rank: int, size: float, nonneg: bool, rng: np.random.Generator) -> Factors:
    """`factors` and random components of joint `size`, `rank` in all; with `nonneg`, their absolute values."""
    result = factors.beside(
        random_components(factors.shape, rank - factors.rank, size, factors.table.dtype.type, rng)
    )
    if nonneg:
        np.abs(result.table, out=result.table)
    return result
