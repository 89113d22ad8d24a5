"""The units in which the posterior is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.model.part import Part


@dataclass(frozen=True)
class Units(Part):
    """Latent values are fitted as (value - centre) / scale, cut at `limit`; weights as weight / `weight`."""

    name, stored = "units", ("centre", "scale", "weight", "limit")

    centre: float
    scale: float
    weight: float
    limit: float = 1e9  # Squares have to fit single precision.

    @staticmethod
    def of(data: Dataset) -> "Units":
        """Units that values far from all the rest do not set. Constants have a scale of zero."""
        sample = data.sample(100_000)
        moments = LocalDataset(replace(sample, values=np.clip(sample.values, *fences(sample.values)))).moments
        units = Units(moments.mean, moments.deviation, data.moments.mass / data.size)
        return (
            replace(
                units,
                limit=min(
                    1e9, np.abs(np.subtract(fences(sample.values), units.centre)).max() / (units.scale or 1)
                ),
            )
            if is_tied(sample.values)
            else units
        )

    def standardise(self, part: Observations) -> Observations:
        """Observations in these units."""
        part = part.rescaled(self.centre, self.scale or 1.0, self.weight)
        return replace(part, values=np.clip(part.values, -self.limit, self.limit))

    def restore(self, values: Floats) -> Floats:
        """Standardised values on the latent scale."""
        return self.centre + self.scale * values


def is_tied(values: Floats) -> bool:
    """Whether most values are one and the same, as with rare events."""
    return bool(np.mean(values == np.quantile(values, 0.5, method="nearest")) > 0.5)


def fences(values: Floats) -> tuple[float, float]:
    """The limits beyond which a value is far from all the rest."""
    untied = np.sort(values[values != np.quantile(values, 0.5, method="nearest")])
    if len(untied) < 20:
        return -np.inf, np.inf
    low, high = np.sort([*untied[[len(untied) // 100 + 1, -len(untied) // 100 - 2]], np.median(values)])[
        [0, -1]
    ]
    return low - 3 * (high - low), high + 3 * (high - low)
