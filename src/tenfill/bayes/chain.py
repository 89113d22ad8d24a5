"""A Gibbs sampler over CP factors with biases, and noise that varies by label.

A value is the sum of a bias for each of its labels and of the CP components, plus Student's t
noise whose precision is a common level times a scale for each label. The biases are the first
n_modes columns of the factors: column m is free in mode m and pinned to one in the others, so
the row solver draws a label's bias and components together.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.solver import label_errors, solve_rows
from tenfill.bayes.priors import Line, RowPrior, draw_prior
from tenfill.data.symmetry import Symmetry
from tenfill.inference.start import random_components

_EVEN_SWEEPS = 8  # After widening, every label counts alike for this long.
_REACH = 1.7
_PINNED = 1e25  # A prior precision that no data can move.
_LEAST_VARIANCE = 1e-11  # Single precision resolves no less.
# Shapes of the gamma law of a mode's scales. Lower ones let a few well-fitted labels rule the rest.
_SHAPES = np.array([5.0, 10.0, 30.0, 100.0, 1000.0])[:, None]


@dataclass(frozen=True)
class Target:
    """What a chain samples from: standardised observations, with their images under `symmetry`."""

    layout: Layout
    lines: tuple[Line | None, ...]
    symmetry: Symmetry


def free_columns(mode: int, n_modes: int, width: int) -> Ints:
    """The columns that are not pinned in `mode`: its bias and the components."""
    return np.array([mode, *range(n_modes, width)])


def pinned_prior(free: Ints, width: int, precision: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
    """A prior on the free columns as one on all: the pinning ridge, the precision and the means."""
    pins, full, centres = (
        np.full(width, _PINNED),
        np.zeros((width, width)),
        np.ones((len(means), width), np.float32),
    )
    pins[free], full[free[:, None], free], centres[:, free] = 0, precision, means
    return pins, full, centres


def share_of(symmetry: Symmetry, mode: int) -> float:
    """The weight of an image in `mode`: one over the times that each label meets the same observation."""
    return len(symmetry.orbit(mode)) / len(symmetry.swaps)


@dataclass
class Chain:
    """The sampler's state. `tails` is 1 / degrees of freedom.

    `scales` has an entry for each table row, and `variances` follows the recent mean of their inverses.
    """

    factors: Factors
    priors: list[RowPrior]
    scales: Floats
    variances: Floats
    precision: float
    tails: float
    seed: int
    sweeps: int = 0
    widened_at: int = 0
    lean: bool = False

    @staticmethod
    def begin(start: Factors, width: int, variance: float, tails: float, seed: int) -> "Chain":
        """A chain from biases and components that leave this `variance`."""
        scales = np.ones(len(start.table), np.float32)
        return Chain(start, [], scales, scales, 1 / max(variance, 1e-4), tails, seed).widened(width)

    def copy(self) -> "Chain":
        """A chain that can move on its own."""
        return replace(
            self,
            factors=self.factors.copy(),
            priors=list(self.priors),
            scales=self.scales.copy(),
            variances=self.variances.copy(),
        )

    def widened(self, width: int) -> "Chain":
        """A copy with `width` columns, the new ones small and random.

        The labels' noise scales start over. Otherwise whatever the narrow model could not fit
        would go on counting as noise, and the new components would never take it up.
        """
        rng, old = np.random.default_rng([self.seed, self.sweeps, width]), self.factors
        fresh = random_components(old.shape, width - old.rank, 0.2 / np.sqrt(self.precision), np.float32, rng)
        factors, priors = old.beside(fresh), []
        for mode, matrix in enumerate(factors.matrices):
            rows = matrix[:, free_columns(mode, len(old.shape), width)].astype(float)
            prior = RowPrior(rows.mean(axis=0), np.diag(1 / (np.mean(rows**2, axis=0) + 1e-3)))
            priors.append(
                replace(self.priors[mode], mean=prior.mean, precision=prior.precision)
                if self.priors
                else prior
            )
        scales, variances = np.ones((2, len(self.scales)), np.float32)
        return replace(
            self, factors=factors, priors=priors, scales=scales, variances=variances, widened_at=self.sweeps
        )

    def sweep(self, target: Target) -> None:
        """Draw every mode's prior and rows, and one mode's noise."""
        rng = np.random.default_rng([self.seed, self.sweeps])
        n_modes = len(self.priors)
        self._draw_noise(target, self.sweeps % n_modes, rng)
        for mode in range(n_modes):
            self._draw_rows(target, mode, rng)
        self.sweeps += 1

    def _draw_rows(self, target: Target, mode: int, rng: np.random.Generator) -> None:
        rows, line = self.factors[mode], target.lines[mode]
        free = free_columns(mode, len(self.priors), self.factors.rank)
        # Every other sweep is enough, and on small data a prior costs more than its rows.
        if (self.sweeps - self.widened_at) % 2 == 0:
            self.priors[mode] = draw_prior(self.priors[mode], rows.take(free, axis=1), line, self.lean, rng)
        prior = self.priors[mode]
        for active in line.halves if line else [np.empty(0, bool)]:
            means, strength = (
                prior.given_neighbours(rows[:, free], line) if line else (prior.mean[None], None)
            )
            pins, precision, means = pinned_prior(free, self.factors.rank, prior.precision, means)
            solve_rows(
                target.layout,
                self.factors,
                mode,
                pins,
                coupled=precision,
                strength=strength,
                means=means,
                gain=self.precision * share_of(target.symmetry, mode),
                scales=self.scales,
                tails=self.tails / share_of(target.symmetry, mode),
                active=active,
                # Over-relaxation (Adler, 1981) moves along the posterior's ridges instead of across them.
                reach=_REACH if self.sweeps > 2 else 1.0,
                seed=int(rng.integers(2**62)),
            )

    def _draw_noise(self, target: Target, mode: int, rng: np.random.Generator) -> None:
        """The noise level and one mode's scales.

        This takes a pass of its own. The errors that `solve_rows` reports are from before its
        move, and scales drawn from those make the chain diverge.
        """
        share, seed = share_of(target.symmetry, mode), int(rng.integers(2**62))
        weighing = {"gain": self.precision, "scales": self.scales, "tails": self.tails, "seed": seed}
        errors = share / 2 * label_errors(target.layout, self.factors, mode, **weighing)
        counts = share / 2 * target.layout.data.counts[mode]
        change = rng.standard_gamma(counts.sum() + 1) / (
            errors.sum() + self.precision * _LEAST_VARIANCE * counts.sum()
        )
        self.precision *= float(change)
        if self.sweeps - self.widened_at < _EVEN_SWEEPS:
            return
        labels = slice(self.factors.offsets[mode], self.factors.offsets[mode + 1])
        scales, variances = self.scales[labels], self.variances[labels]
        errors *= change / scales
        some = slice(None, None, len(scales) // 1000 + 1)
        shapes = _SHAPES + counts[some]
        evidence = (
            _SHAPES * np.log(_SHAPES)
            - gammaln(_SHAPES)
            + gammaln(shapes)
            - shapes * np.log(_SHAPES + errors[some])
        )
        shape = _SHAPES[np.argmax(evidence.sum(axis=1) + rng.gumbel(size=len(_SHAPES))), 0]
        drawn = rng.standard_gamma(shape + counts) / (shape + errors)
        scales[:] = drawn / drawn.mean()
        variances += 0.25 * (1 / scales - variances)
        self.precision *= float(drawn.mean())
