"""Counts, as positive values that are rounded (Kowal and Canale, 2020)."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats
from tenfill.model.likelihoods.base import Support
from tenfill.model.likelihoods.positive import Positive

_SMALL = 3  # Beside the noise of any larger count, its rounding is nothing.


@dataclass(frozen=True)
class Count(Positive):
    """A small count stands for all the values that round to it."""

    name, needs = "count", "whole numbers at or above zero"

    @classmethod
    def allows(cls, support: Support) -> bool:
        return support.least >= 0 and support.is_whole

    @staticmethod
    def _floor(support: Support, above: Floats) -> float:
        return 0.5

    @property
    def step(self) -> float:
        return 1.0

    def _ranges(self, spans: Floats) -> Floats:
        ranges = np.where(spans <= _SMALL, spans + np.array([-0.5, 0.5]), spans)
        return np.where(ranges < 0, -np.inf, ranges)

    def observe(self, latent: Floats) -> Floats:
        return np.rint(self._inverse(latent))

    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A count away from zero lies inside only if the interval has a quarter of what rounds to it.

        To ask for any part covers far more than is stated, on a scale of five; and for half, less.
        """
        lower, upper = self._inverse(lower), self._inverse(upper)
        middle = np.rint(lower / 2 + upper / 2)
        least, greatest = np.rint(lower + 0.25 * (lower > 1)), np.rint(upper - 0.25 * (upper > 2))
        return np.minimum(least, middle), np.maximum(greatest, middle)

    def boundary(self, thresholds: Floats) -> Floats:
        return super().boundary(np.floor(thresholds) + 0.5)

    def mean(self, location: Floats, spread: Floats) -> Floats:
        if self.is_linear:
            return location
        chances = [self._chance_above(count + 0.5, location, spread) for count in range(_SMALL + 1)]
        return (
            np.sum(chances[:-1], axis=0)
            - _SMALL * chances[-1]
            + self._mean_above(_SMALL + 0.5, location, spread)
        )
