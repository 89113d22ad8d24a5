"""The units in which the posterior is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import Observations


@dataclass(frozen=True)
class Units:
    """Values are fitted as (value - centre) / scale, and weights as weight / `weight`.

    Standardised values beyond `limit` are far from all the rest, and do not set the centre or
    the scale. `tied` says that most values are one and the same, as with rare events. Heavy
    tails would then write all the others off as outliers, so the noise is taken to be normal
    and values are cut at the limit instead.
    """

    centre: float
    scale: float
    weight: float
    limit: float
    tied: bool

    @staticmethod
    def of(data: Dataset) -> "Units":
        """The units of a dataset. Constant values have a scale of zero."""
        sample, moments, limit = data.sample(100_000), data.moments, np.inf
        untied = sample.values[sample.values != np.quantile(sample.values, 0.5, method="nearest")]
        tied = len(untied) < len(sample) / 2
        if len(untied) >= 20:
            inner = np.sort(untied)[[len(untied) // 100 + 1, -len(untied) // 100 - 2]]
            low, high = np.sort([*inner, np.median(sample.values)])[[0, -1]]
            low, high = low - 3 * (high - low), high + 3 * (high - low)
            moments = LocalDataset(replace(sample, values=np.clip(sample.values, low, high))).moments
            limit = max(high - moments.mean, moments.mean - low) / moments.deviation
        return Units(moments.mean, moments.deviation, data.moments.mass / data.size, float(limit), tied)

    def standardise(self, part: Observations) -> Observations:
        """Observations in these units."""
        limit = min(self.limit if self.tied else np.inf, 1e9)  # Squares have to fit single precision.
        part = part.rescaled(self.centre, self.scale or 1.0, self.weight)
        return replace(part, values=np.clip(part.values, -limit, limit))

    def restore(self, values: Floats) -> Floats:
        """Standardised values in the data's units."""
        return self.centre + self.scale * values
