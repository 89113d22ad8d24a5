"""The interface of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations, count_ranges
from tenfill.model.part import Part


@dataclass(frozen=True)
class Support:
    """What a dataset's values are like: their range, whether all are whole numbers, and a `sample`.

    If they are censored, some give only a limit, and their range does not show where they end.
    """

    least: float
    greatest: float
    is_whole: bool
    sample: Floats
    is_censored: bool = False

    @staticmethod
    def of(data: Dataset) -> "Support":
        """The support of a dataset's values."""
        moments, sample = data.moments, data.sample(100_000).values
        return Support(
            moments.least, moments.greatest, not data.sum(_fractions), sample, data.sum(count_ranges) > 0
        )


def _fractions(part: Observations) -> int:
    """Above 2^53 every float is whole, which then says nothing."""
    values = part.values if part.ranges is None else part.ranges[np.isfinite(part.ranges)]
    return int(((values != np.rint(values)) | (np.abs(values) > 2**53)).sum())


@dataclass(frozen=True)
class Likelihood(Part, ABC):
    """A value is `observe(location + noise)`, where the terms of the model add up to the location.

    Fitting happens on this latent scale, standardised. A subclass gives the law of the noise by
    `working` and `noise`; the rest is for values that are not the latent ones. Its fields are numbers.
    """

    needs: ClassVar[str] = "real values"
    ceiling: ClassVar[float] = np.inf  # The greatest possible value.

    @staticmethod
    @abstractmethod
    def working(values: Floats, fitted: Floats, weights: Floats, normals: Floats, parameters: Floats) -> None:
        """Overwrite `values` and `weights` with a working response and weight that make the noise normal.

        `weights` arrive as the noise's precisions. Each observation has one standard normal number
        to draw with, or zero if a typical draw is wanted. Compile it with `runtime.jit.callback`.
        """

    @abstractmethod
    def noise(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws of the noise, at a precision of one."""

    @cached_property
    def parameters(self) -> Floats:
        """The stored fields, as `working` gets them."""
        return np.array(list(self.state().values()), float)

    @classmethod
    def allows(cls, support: Support) -> bool:
        """Whether such values are possible."""
        return True

    @classmethod
    def forms(cls, support: Support) -> list["Likelihood"]:
        """The likelihoods of this family that are worth trying on such values, the plainest first."""
        return [cls()]

    def relaxed(self) -> Self | None:
        """A less robust form to go on with, unless held-out rows speak against it.

        Chains begin with the robust one, since a chain that has once fitted an outlier keeps it.
        """
        return None

    def admitting(self, support: Support) -> "Likelihood | None":
        """A likelihood with the same latent scale that allows these further values too, if there is one."""
        return self if self.allows(support) else None

    @property
    def is_robust(self) -> bool:
        """Whether a value far from all the rest does little harm."""
        return True

    @property
    def is_linear(self) -> bool:
        """Whether the mean of a value is its location."""
        return True

    @property
    def is_logarithmic(self) -> bool:
        """Whether a label's size adds to its latent values, where otherwise it multiplies them."""
        return False

    @property
    def step(self) -> float:
        """The distance between possible values; zero if they are continuous."""
        return 0.0

    def latent(self, values: Floats) -> Floats:
        """Values, or the points between possible ones, on the latent scale."""
        return values

    def encode(self, part: Observations) -> Observations:
        """Observations on the latent scale, with the ranges of those that give only a range there."""
        ranges = None if part.ranges is None else self.latent(part.ranges)
        return replace(part, values=self.latent(part.values), ranges=ranges)

    def observe(self, latent: Floats) -> Floats:
        """The values that latent ones give. It never falls, so it also maps quantiles."""
        return latent

    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest value of a latent interval."""
        return self.observe(lower), self.observe(upper)

    def boundary(self, thresholds: Floats) -> Floats:
        """The latent value above which a value exceeds each threshold."""
        return self.latent(thresholds)

    def mean(self, location: Floats, spread: Floats) -> Floats:
        """The mean of a value whose latent one is normal."""
        return location
