"""How the precision of the noise varies: a common level, times a scale for each label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.runtime.jit import helper, kernel

# Shapes of the gamma law of a mode's scales. Lower ones let a few well-fitted labels rule the rest.
SHAPES = np.array([2.0, 3.0, 5.0, 10.0, 30.0, 100.0, 1000.0])
LEAST_VARIANCE = 1e-11  # Single precision resolves no less.
_TELLING_LABELS = 1000  # As many settle the shape.


@dataclass(frozen=True)
class Noise:
    """The precision at a cell is `precision` times the `scales` of its labels, one for each table row."""

    precision: float
    scales: Floats

    @staticmethod
    def even(precision: float, labels: int) -> "Noise":
        """The same precision everywhere."""
        return Noise(precision, np.ones(labels, np.float32))

    @staticmethod
    def pooled(draws: Sequence["Noise"]) -> "Noise":
        """Geometric means, since draws split the noise differently between its level and the modes."""
        precision = np.exp(np.mean([np.log(draw.precision) for draw in draws]))
        return Noise(float(precision), np.exp(sum(np.log(draw.scales) for draw in draws) / len(draws)))

    def usual(self, offsets: Ints) -> float:
        """The mean precision over all cells, given where each mode's scales start and the last end."""
        return self.precision * float(np.prod(np.add.reduceat(self.scales, offsets[:-1]) / np.diff(offsets)))

    def deviations(self, rows: Ints) -> Floats:
        """One over the root of the precision, at the cells with these table rows, (n_modes, n)."""
        return (self.precision * self.scales.take(rows).prod(axis=0, dtype=float)) ** -0.5


@kernel
def draw_noise(
    precision: float, scales: Floats, counts: Floats, errors: Floats, by_label: bool, rng: np.random.Generator
) -> float:
    """A Gibbs step for the level and, if `by_label`, for one mode's `scales`, which it overwrites.

    Its labels have `counts` observations, and squared `errors` as weighted by the present noise. The level's
    exponential prior only keeps it within single precision. The scales are gamma, with a mean of one.
    """
    count = error = 0.0
    for i in range(len(counts)):
        count, error = count + counts[i] / 2, error + errors[i] / 2
    drawn = draw_level(count, error / precision, rng)
    if by_label:
        rates = np.zeros(len(counts))
        for i in range(len(counts)):
            rates[i] = errors[i] / 2 * drawn / precision / scales[i]
        shape = draw_shape(counts, rates, rng)
        for i in range(len(counts)):
            scales[i] = rng.standard_gamma(shape + counts[i] / 2) / (shape + rates[i])
    return drawn


@helper
def draw_level(count: float, error: float, rng: np.random.Generator) -> float:
    """The level, given half of the observations and half of their squared errors at a level of one."""
    return rng.standard_gamma(count + 1) / (error + LEAST_VARIANCE * count)


@helper
def draw_shape(counts: Floats, rates: Floats, rng: np.random.Generator) -> float:
    """One of `SHAPES`, with the scales integrated out. `rates` are half the errors at a scale of one."""
    best, chosen = -np.inf, SHAPES[-1]
    for shape in SHAPES:
        evidence, each = -np.log(rng.standard_gamma(1.0)), shape * np.log(shape) - math.lgamma(shape)
        for i in range(0, len(counts), len(counts) // _TELLING_LABELS + 1):
            after = shape + counts[i] / 2
            evidence += each + math.lgamma(after) - after * np.log(shape + rates[i])
        if evidence > best:
            best, chosen = evidence, shape
    return chosen
