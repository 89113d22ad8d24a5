"""The Gibbs sampler. docs/sampler.md has its equations."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.interface import Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.solver import label_errors, solve_rows
from tenfill.data.symmetry import Symmetry
from tenfill.inference.start import random_components
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.noise import Noise
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.terms.factors import free_columns, pinned

RELAXATION = 1.7  # Overshooting moves along the posterior's ridges instead of across them.
WARM_UP = 8  # Sweeps after widening in which every label counts alike.


@dataclass(frozen=True)
class Target:
    """What a chain samples from: standardised observations, with their images under `symmetry`."""

    layout: Layout
    covariates: tuple[Covariates, ...]
    symmetry: Symmetry


@dataclass
class Chain:
    """The sampler's state. Each sweep draws from the `seed` and its own number."""

    factors: Factors
    priors: list[RowPrior]
    noise: Noise
    likelihood: Likelihood
    seed: int
    sweeps: int = 0
    widened_at: int = 0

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
        factors, priors = (
            old.beside(random_components(old.shape, width - old.rank, size, np.float32, rng)),
            [],
        )
        for mode, prior in enumerate(self.priors):
            rows = factors[mode][:, free_columns(mode, len(old.shape), width)].astype(float)
            priors.append(prior.restarted(rows))
        noise = Noise.even(self.noise.precision, sum(old.shape))
        return replace(self, factors=factors, priors=priors, noise=noise, widened_at=self.sweeps)

    def sweep(self, target: Target) -> None:
        """Draw one mode's noise, and every mode's prior and rows."""
        rng, n_modes = np.random.default_rng([self.seed, self.sweeps]), len(self.priors)
        age = self.sweeps - self.widened_at
        self.draw_noise(target, self.sweeps % n_modes, age >= WARM_UP, rng)
        for mode, known in enumerate(target.covariates):
            if (
                age % 2 == 0
            ):  # Every other sweep is enough, and on small data a prior costs more than its rows.
                rows = self.factors[mode].take(free_columns(mode, n_modes, self.factors.rank), axis=1)
                self.priors[mode] = self.priors[mode].redrawn(rows, known, rng)
            self.draw_rows(target, mode, rng)
        self.sweeps += 1

    def draw_noise(self, target: Target, mode: int, by_label: bool, rng: np.random.Generator) -> None:
        """The noise's level and, if `by_label`, one mode's scales.

        This takes a pass of its own: the errors that `solve_rows` reports are from before its move.
        """
        weighting, before = self._weighting(target, mode), self.noise.precision
        errors = label_errors(target.layout, self.factors, mode, weighting, int(rng.integers(2**62))) / 2
        counts = weighting.share * target.layout.data.counts[mode] / 2
        self.noise = self.noise.with_precision(counts, errors, rng)
        if by_label:
            labels = slice(*self.factors.offsets[mode : mode + 2])
            self.noise = self.noise.with_scales(labels, counts, errors * self.noise.precision / before, rng)

    def draw_rows(self, target: Target, mode: int, rng: np.random.Generator) -> None:
        """The rows of one mode, a group at a time."""
        prior, known, width = self.priors[mode], target.covariates[mode], self.factors.rank
        free = free_columns(mode, len(self.priors), width)
        for active in prior.groups(known):
            gaussian = pinned(
                free, width, prior.precision, *prior.given_others(self.factors[mode][:, free], known)
            )
            step = Step(int(rng.integers(2**62)), RELAXATION if self.sweeps > 2 else 1.0, active)
            solve_rows(target.layout, self.factors, mode, gaussian, self._weighting(target, mode), step)

    def _weighting(self, target: Target, mode: int) -> Weighting:
        return Weighting(
            self.likelihood, self.noise.precision, self.noise.scales, target.symmetry.share(mode)
        )
