"""The Gibbs sampler. docs/sampler.md has its equations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.solver import label_errors, solve_rows
from tenfill.data.symmetry import Symmetry
from tenfill.inference.start import random_components
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.noise import Noise, draw_noise
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.terms.factors import free_columns, pinned
from tenfill.runtime.jit import kernel

# Overshooting moves along the posterior's ridges instead of across them. It also slows the mixing of
# variances, which matter more in a narrow model.
RELAXATION, _WIDE_RELAXATION, _WIDE = 1.7, 1.85, 128
WARM_UP = 8  # Sweeps after widening in which every label counts alike.
_IDLE_PERIOD, _IDLE_ROWS = 4, 10_000  # Sweeps; and the rows of a label, for each column.


@dataclass(frozen=True)
class Target:
    """What a chain samples from: standardised observations, with their images under `symmetry`."""

    layout: Layout
    covariates: tuple[Covariates, ...]
    symmetry: Symmetry

    @cached_property
    def counts(self) -> list[Floats]:
        """The observations of each mode's labels. Their images together count as one."""
        return [self.symmetry.share(m) * own.astype(float) for m, own in enumerate(self.layout.data.counts)]

    def is_idle(self, mode: int, width: int) -> bool:
        """Whether a mode's rows are so few and so well known that they need not be drawn in every sweep."""
        shape = self.layout.shape
        return self.layout.data.size > _IDLE_ROWS * width * shape[mode] and 100 * shape[mode] < max(shape)


@dataclass
class Chain:
    """The sampler's state. A run of sweeps draws from the `seed` and the number of its first."""

    factors: Factors
    priors: list[RowPrior]
    noise: Noise
    likelihood: Likelihood
    seed: int
    sweeps: int = 0
    widened_at: int = 0

    @property
    def relaxation(self) -> float:
        """How far a step overshoots."""
        return _WIDE_RELAXATION if self.factors.rank >= _WIDE else RELAXATION

    def copy(self) -> "Chain":
        """A chain that can move on its own."""
        return replace(self, factors=self.factors.copy(), priors=list(self.priors))

    def widened(self, width: int) -> "Chain":
        """A copy with `width` columns, the new ones small and random.

        The labels' noise scales start over. Otherwise whatever the narrow model could not fit
        would go on counting as noise, and the new components would never take it up.
        """
        rng, old = np.random.default_rng([self.seed, self.sweeps, width]), self.factors
        size = 0.2 / np.sqrt(self.noise.precision)
        factors = old.beside(random_components(old.shape, width - old.rank, size, np.float32, rng))
        noise = Noise.even(self.noise.precision, sum(old.shape))
        return replace(self._with(factors), noise=noise, widened_at=self.sweeps)

    def narrowed(self, columns: Ints) -> "Chain":
        """A copy with some of the columns, the biases first."""
        return self._with(self.factors.select(columns))

    def _with(self, factors: Factors) -> "Chain":
        priors = [
            prior.restarted(
                factors[mode][:, free_columns(mode, len(self.priors), factors.rank)].astype(float)
            )
            for mode, prior in enumerate(self.priors)
        ]
        return replace(self, factors=factors, priors=priors)

    def generator(self) -> np.random.Generator:
        """The random numbers of the next run of sweeps."""
        return np.random.default_rng([self.seed, self.sweeps])

    def sweep(self, target: Target, rng: np.random.Generator) -> None:
        """Draw one mode's noise, and every mode's prior and rows."""
        n_modes = len(self.priors)
        by_label, with_priors, relaxation = duties(self.sweeps, self.widened_at, self.relaxation)
        self.draw_noise(target, self.sweeps % n_modes, by_label, rng)
        for mode, known in enumerate(target.covariates):
            if by_label and self.sweeps % _IDLE_PERIOD and target.is_idle(mode, self.factors.rank):
                continue
            if with_priors:
                rows = self.factors[mode].take(free_columns(mode, n_modes, self.factors.rank), axis=1)
                self.priors[mode] = self.priors[mode].redrawn(rows, known, rng)
            self.draw_rows(target, mode, relaxation, rng)
        self.sweeps += 1

    def draw_noise(self, target: Target, mode: int, by_label: bool, rng: np.random.Generator) -> None:
        """The noise's level and, if `by_label`, one mode's scales.

        This takes a pass of its own: the errors that `solve_rows` reports are from before its move.
        """
        errors = label_errors(
            target.layout, self.factors, mode, self._weighting(target, mode), seed_from(rng)
        )
        scales = self.noise.scales.copy()
        own = scales[slice(*self.factors.offsets[mode : mode + 2])]
        self.noise = Noise(
            draw_noise(self.noise.precision, own, target.counts[mode], errors, by_label, rng), scales
        )

    def draw_rows(
        self, target: Target, mode: int, relaxation: float, rng: np.random.Generator | None
    ) -> None:
        """The rows of one mode, a group at a time. Without `rng` they go to their conditional means."""
        prior, known, width = self.priors[mode], target.covariates[mode], self.factors.rank
        free = free_columns(mode, len(self.priors), width)
        for active in prior.groups(known):
            gaussian = pinned(
                free, width, prior.precision, *prior.given_others(self.factors[mode][:, free], known)
            )
            step = Step(None if rng is None else seed_from(rng), relaxation, active)
            solve_rows(target.layout, self.factors, mode, gaussian, self._weighting(target, mode), step)

    def _weighting(self, target: Target, mode: int) -> Weighting:
        return Weighting(
            self.likelihood, self.noise.precision, self.noise.scales, target.symmetry.share(mode)
        )


@kernel
def duties(sweeps: int, widened_at: int, relaxation: float) -> tuple[bool, bool, float]:
    """Whether a sweep draws the labels' noise, whether it draws the priors, and its relaxation.

    Every other sweep is enough for the priors, which on small data cost more than their rows.
    """
    age = sweeps - widened_at
    return age >= WARM_UP, age % 2 == 0, relaxation if sweeps > 2 else 1.0


@kernel
def seed_from(rng: np.random.Generator) -> int:
    """A seed for the row solver."""
    return int(rng.random() * 2.0**53)
