"""Values at or above zero, whose root or logarithm has the noise. A zero is any value below a floor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from tenfill.arrays import Floats
from tenfill.data.observations import Observations
from tenfill.model.likelihoods.base import Likelihood, Support
from tenfill.model.likelihoods.real import Student, tails_for

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


@dataclass(frozen=True)
class Positive(Student):
    """The latent value is the value to a `power`, or its logarithm if that is zero (Box and Cox, 1964).

    Values below `floor` are observed as zero (Tobin, 1958). `record` is the largest that was seen.
    """

    name, stored = "positive", ("tails", "power", "floor", "record")
    needs = "values at or above zero"

    power: float = 1.0
    floor: float = 0.0
    record: float = np.inf

    @classmethod
    def allows(cls, support: Support) -> bool:
        return support.least >= 0

    @classmethod
    def forms(cls, support: Support) -> list[Likelihood]:
        above, plain = support.sample[support.sample > 0], cls(tails_for(support.sample))
        if not len(above) or support.greatest < 2 * support.least:  # Then every power is all but linear.
            return [plain]
        floor, tails = cls._floor(support, above), tails_for(above)
        powers = (1.0, 0.5, 0.0) if len(above) < 0.9 * len(support.sample) else (0.5, 0.0)
        return [plain, *(cls(tails, power, floor, support.greatest) for power in powers)]

    @staticmethod
    def _floor(support: Support, above: Floats) -> float:
        return 0.0 if support.least else float(above.min())

    def admitting(self, support: Support) -> Likelihood | None:
        if not Positive.allows(support):
            return Student(self.tails) if self.is_linear else None
        if self.is_logarithmic and not self.floor and not support.least:
            return None
        return self if self.allows(support) else Positive(self.tails, self.power, self.floor, self.record)

    @property
    def is_linear(self) -> bool:
        return self.power == 1 and not self.floor

    @property
    def is_logarithmic(self) -> bool:
        return not self.power

    def latent(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return (
                np.sign(values) * np.abs(values) ** self.power
                if self.power
                else np.log(np.maximum(values, 0))
            )

    def encode(self, part: Observations) -> Observations:
        if not self.floor:
            return super().encode(part)
        ranges = self._ranges(part.spans)
        return super().encode(replace(part, values=np.maximum(part.values, self.floor / 2), ranges=ranges))

    def _ranges(self, spans: Floats) -> Floats:
        return np.where(spans < self.floor, [-np.inf, self.floor], spans)

    def observe(self, latent: Floats) -> Floats:
        values = self._inverse(latent)
        return np.where(values < self.floor, 0.0, values)

    def _inverse(self, latent: Floats) -> Floats:
        return np.maximum(latent, 0) ** (1 / self.power) if self.power else np.exp(np.minimum(latent, 700))

    def boundary(self, thresholds: Floats) -> Floats:
        return np.where(thresholds < 0, -np.inf, self.latent(np.maximum(thresholds, self.floor)))

    def mean(self, location: Floats, spread: Floats) -> Floats:
        return location if self.is_linear else self._mean_above(self.floor, location, spread)

    def _mean_above(self, least: float, location: Floats, spread: Floats) -> Floats:
        """The mean of a value that counts as zero below `least`.

        Mere doubt counts for no more than the record, or half as much again as a cell all but surely reaches.
        A wide logarithm would otherwise make the mean explode.
        """
        top = self.latent(np.maximum(self.record, 1.5 * self._inverse(location - spread)))
        total = np.zeros(len(location))
        for node, weight in zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True):
            total += weight * np.maximum(self._inverse(np.minimum(location + node * spread, top)) - least, 0)
        return total + least * self._chance_above(least, location, spread) if least else total

    def _chance_above(self, value: float, location: Floats, spread: Floats) -> Floats:
        return ndtr((location - self.latent(np.array(value))) / np.maximum(spread, 1e-300))
