"""How the precision of the noise varies: a common level, times a scale for each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from tenfill.arrays import Floats, Ints

# Shapes of the gamma law of a mode's scales. Lower ones let a few well-fitted labels rule the rest.
SHAPES = np.array([2.0, 3.0, 5.0, 10.0, 30.0, 100.0, 1000.0])
LEAST_VARIANCE = 1e-11  # Single precision resolves no less.
_TELLING_LABELS = 1000  # As many settle the shape.


@dataclass(frozen=True)
class Noise:
    """The precision at a cell is `precision` times the `scales` of its labels, one for each table row.

    In the draws below, `counts` are half of each label's observations, and `errors` half of its
    squared errors, weighted by this noise.
    """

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

    def with_precision(self, counts: Floats, errors: Floats, rng: np.random.Generator) -> "Noise":
        """A Gibbs step for the level. Its exponential prior only keeps it within single precision."""
        rate = errors.sum() / self.precision + LEAST_VARIANCE * counts.sum()
        return replace(self, precision=float(rng.standard_gamma(counts.sum() + 1) / rate))

    def with_scales(self, labels: slice, counts: Floats, errors: Floats, rng: np.random.Generator) -> "Noise":
        """A Gibbs step for the scales of one mode's `labels`, which are gamma with a mean of one."""
        errors, scales = errors / self.scales[labels], self.scales.copy()
        some = slice(None, None, len(counts) // _TELLING_LABELS + 1)
        shape = _draw_shape(counts[some], errors[some], rng)
        scales[labels] = rng.standard_gamma(shape + counts) / (shape + errors)
        return replace(self, scales=scales)


def _draw_shape(counts: Floats, errors: Floats, rng: np.random.Generator) -> float:
    """One of `SHAPES`, with the scales integrated out."""
    after = SHAPES[:, None] + counts
    evidence = (gammaln(after) - after * np.log(SHAPES[:, None] + errors)).sum(axis=1)
    evidence += len(counts) * (SHAPES * np.log(SHAPES) - gammaln(SHAPES))
    return SHAPES[np.argmax(evidence + rng.gumbel(size=len(SHAPES)))]
