"""Real values with Student's t noise: normal noise whose precision is multiplied by a gamma draw."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from tenfill.arrays import Floats
from tenfill.model.likelihoods.base import Likelihood, Support
from tenfill.runtime.jit import callback

HEAVY_TAILS, LIGHT_TAILS = 1 / 4, 1 / 100


@dataclass(frozen=True)
class Student(Likelihood):
    """`tails` is one over the degrees of freedom. At zero the noise is normal."""

    name = "real"
    stored: ClassVar[tuple[str, ...]] = ("tails",)

    tails: float = HEAVY_TAILS

    @staticmethod
    @callback
    def working(values: Floats, fitted: Floats, weights: Floats, normals: Floats, parameters: Floats) -> None:
        # The multiplier is gamma, of shape (freedom + 1) / 2. Its cube root is all but normal.
        tails, one = parameters[0], values.dtype.type(1)
        variance = values.dtype.type(2 * tails / (9 + 9 * tails))
        deviation = np.sqrt(variance)
        for t in range(len(values)):
            root, error = max(one - variance + deviation * normals[t], one - one), values[t] - fitted[t]
            weights[t] *= root * root * root * (one + tails) / (one + tails * weights[t] * error * error)

    def noise(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.standard_t(1 / self.tails, size) if self.tails else rng.standard_normal(size)

    @classmethod
    def forms(cls, support: Support) -> list[Likelihood]:
        return [cls(tails_for(support.sample))]

    @property
    def is_robust(self) -> bool:
        return self.tails >= LIGHT_TAILS

    def relaxed(self) -> Self | None:
        return replace(self, tails=LIGHT_TAILS) if self.tails > LIGHT_TAILS else None


def tails_for(values: Floats) -> float:
    """The heaviest tails that are safe. Where many values are tied, heavy ones write all the others off."""
    tied = np.unique(values, return_counts=True)[1].max(initial=1) / max(len(values), 1)
    return min(HEAVY_TAILS, float((1 / tied - 1) ** 2 / 8))
