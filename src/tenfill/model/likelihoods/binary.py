"""Zeros and ones, as the sign of a latent value: the probit model (Albert and Chib, 1993)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from tenfill.arrays import Floats
from tenfill.data.observations import Observations
from tenfill.model.likelihoods.base import Likelihood, Support
from tenfill.model.likelihoods.real import Student


@dataclass(frozen=True)
class Binary(Student):
    """A value is one if its latent value is above a half."""

    name, needs, ceiling = "binary", "zeros and ones", 1.0

    tails: float = 0.0

    @classmethod
    def allows(cls, support: Support) -> bool:
        return support.is_whole and not support.is_censored and support.least >= 0 and support.greatest <= 1

    @classmethod
    def forms(cls, support: Support) -> list[Likelihood]:
        return [cls()]

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def step(self) -> float:
        return 1.0

    def encode(self, part: Observations) -> Observations:
        return replace(part, ranges=np.where(part.values[:, None] > 0, [0.5, np.inf], [-np.inf, 0.5]))

    def observe(self, latent: Floats) -> Floats:
        return (latent > 0.5).astype(float)

    def boundary(self, thresholds: Floats) -> Floats:
        return np.select([thresholds < 0, thresholds < 1], [-np.inf, 0.5], np.inf)

    def mean(self, location: Floats, spread: Floats) -> Floats:
        return ndtr((location - 0.5) / np.maximum(spread, 1e-300))
