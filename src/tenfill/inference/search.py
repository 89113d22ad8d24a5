"""The rank and the ridge of one CP model, chosen on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.inference.als import Descent, mean_values, tied_modes
from tenfill.inference.start import random_components
from tenfill.model.unseen import with_mean_rows
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.validation.calibration import root_mean_square

MAX_CHOSEN_RANK = 64
_SWEEPS = 25  # For each setting; it starts from the fit of the one before.
_RUNG = 2.5
_TOP = 5.0  # A ladder starts from at least this many times the squared error.
_WEAKEST = 0.3  # Times the squared error. Below it, further rungs gain only from their further sweeps.
# With this many rows for each number of the factors, a ridge of this many squared errors will do.
_AMPLE, _USUAL = 50, 2.0
_POOR, _CHEAP = 0.5, 5e7  # A held-out error; and the products in one mode's sweep.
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
    symmetry: Symmetry
    rng: np.random.Generator
    stages: Stages

    def best(self, start: Factors, rank: int | None, alpha: float | None) -> Candidate:
        """The best fit from `start`, keeping whichever of `rank` and `alpha` is given."""
        size = rank or max(start.rank, 1)
        error = self._error(start)
        if rank and alpha is None and self.layout.data.size > _AMPLE * rank * sum(self.layout.shape):
            found = self._fit(Candidate(start, 0, error), rank, _TOP * error**2 + 1e-6)
            return replace(found, alpha=_USUAL * found.error**2 + 1e-16)
        best = self._ladder(Candidate(start, alpha or 4 * error**2 + 1e-6, error), size, alpha)
        latest, misses = best, 0
        while rank is None and size < MAX_CHOSEN_RANK and best.error > 1e-4:
            # Many weak components show only together, so a poor fit is taken further while that is cheap.
            if misses >= 2 and (best.error < _POOR or size**2 * self.layout.data.size > _CHEAP):
                break
            advance("Choosing the rank", np.log(size) / np.log(MAX_CHOSEN_RANK))
            size = min(max(size + 2, 2 * size - 2), MAX_CHOSEN_RANK)
            latest = self._ladder(latest, size, alpha)
            if latest.error < (1 - _GAIN) * best.error:
                best, misses = latest, 0
            else:
                misses += 1
        return best if alpha is not None else self._confirmed(best)

    def _confirmed(self, found: Candidate) -> Candidate:
        """The ridge to converge under. Short fits can hide that a weak one goes on to overfit."""
        best = self._fit(found, None, found.alpha, 4 * _SWEEPS)
        while best.alpha < self.layout.data.size and best.error >= (1 - _GAIN) * found.error:
            stronger = self._fit(found, None, best.alpha * _RUNG, 4 * _SWEEPS)
            if stronger.error > (1 + _GAIN) * best.error:
                break
            best = stronger
            if best.error < (1 + 3 * _GAIN) * found.error:
                break
        return best

    def _ladder(self, start: Candidate, rank: int, alpha: float | None) -> Candidate:
        """The best ridge at this rank.

        The ladder is only ever descended, since a stronger ridge does not undo what a weak one has
        overfitted. If its top rung is the best, it is begun again from higher up.
        """
        if alpha is not None:
            return self._fit(start, rank, alpha)
        top = best = self._fit(start, rank, max(start.alpha * _RUNG, _TOP * start.error**2))
        latest, misses = top, 0
        while misses < 2 and latest.alpha > _WEAKEST * latest.error**2 + 1e-16:
            latest = self._fit(latest, rank, latest.alpha / _RUNG)
            if latest.error < (1 - _GAIN / 3) * best.error:
                best, misses = latest, 0
            else:
                misses += 1 if latest.error < (1 + 3 * _GAIN) * best.error else 2
        while best is top and top.alpha < self.layout.data.size:
            top = self._fit(start, rank, top.alpha * _RUNG)
            best = top if top.error < (1 - _GAIN / 3) * best.error else best
        return best

    def _fit(self, start: Candidate, rank: int | None, alpha: float, sweeps: int = _SWEEPS) -> Candidate:
        """A fit from `start`; with a `rank`, dead and missing components are drawn anew."""
        factors = (
            start.factors.copy()
            if rank is None
            else filled(alive(start.factors), rank, 0.3 * start.error, self.nonneg, self.rng)
        )

        def stage() -> Candidate:
            Descent(factors, alpha, self.nonneg, tied_modes(self.symmetry)).run(self.layout, sweeps, 1e-4)
            return Candidate(factors, alpha, self._error(factors))

        return self.stages.run(stage)

    def _error(self, factors: Factors) -> float:
        predicted = mean_values(
            with_mean_rows(factors, self.layout.data.counts), self.symmetry, self.held.coords
        )
        return root_mean_square(self.held.values - predicted, self.held.weights)


def alive(factors: Factors) -> Factors:
    """The components that the ridge has not driven to zero, from where they could not return."""
    sizes = factors.norms.prod(axis=0)
    return factors.select(sizes > 1e-7 * sizes.max(initial=0))


def filled(factors: Factors, rank: int, size: float, nonneg: bool, rng: np.random.Generator) -> Factors:
    """`factors` and random components of joint `size`, `rank` in all; with `nonneg`, made positive."""
    result = factors.beside(random_components(factors.shape, rank - factors.rank, size, factors.dtype, rng))
    if nonneg:
        np.abs(result.stacked, out=result.stacked)
    return result
