"""The units in which the posterior is fitted."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.model.part import Part
from tenfill.model.sizes import label_units


@dataclass(frozen=True)
class Units(Part):
    """A latent value is `centre + scale * z`, and z is fitted, cut at `limit`. Weights count in `weight`s.

    Where labels differ too much in size for that, the result is further multiplied by a stretch and added to
    a base, then multiplied by a size and added to a level. Each of these is a sum or product over the cell's
    labels, as is the doubt that widens its spread. `labels` holds the five, in this order, for each table
    row and then for an unseen label of each mode; it is empty if all labels are alike.
    """

    name, stored = "units", ("centre", "scale", "weight", "limit", "labels")

    centre: float
    scale: float
    weight: float
    limit: float = 1e9  # Squares have to fit single precision.
    labels: Floats = field(default_factory=partial(np.empty, (5, 0)))

    @staticmethod
    def of(data: Dataset, symmetry: Symmetry, logarithmic: bool, robust: bool) -> "Units":
        """Units that values far from all the rest do not set. Constants have a scale of zero.

        Unless the likelihood is `robust` to such values, they are cut.
        """
        rows = data.collect() if data.is_gatherable else data.sample(MAX_GATHERED_ROWS)
        units = Units(
            0.0, 1.0, data.moments.mass / data.size, np.inf, label_units(rows, symmetry, logarithmic)
        )
        sample = units.standardise(data.sample(100_000))
        limits = np.array(fences(sample.values))
        moments = LocalDataset(replace(sample, values=np.clip(sample.values, *limits))).moments
        limit = np.inf if robust else np.abs(limits - moments.mean).max() / (moments.deviation or 1.0)
        return replace(units, centre=moments.mean, scale=moments.deviation, limit=float(min(limit, 1e9)))

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse units that belong to other labels."""
        if self.labels.shape not in ((5, 0), (5, sum(shape) + len(shape))):
            raise InputError("The units do not match the labels.")

    def at(
        self, coords: Ints, shape: tuple[int, ...]
    ) -> tuple[Floats | float, Floats | float, Floats | float]:
        """The latent value that z = 0 stands for at each cell, what a unit of z adds, and the doubt."""
        if not self.labels.size:
            return self.centre, self.scale, 1.0
        rows = np.where(
            coords < 0, sum(shape) + np.arange(len(shape)), coords + np.cumsum([0, *shape[:-1]])
        ).T
        base, level = (own[rows].sum(axis=0) for own in self.labels[[1, 3]])
        stretch, size, doubt = (own[rows].prod(axis=0) for own in self.labels[[0, 2, 4]])
        return level + size * (base + stretch * self.centre), size * stretch * self.scale, doubt

    def standardise(self, part: Observations) -> Observations:
        """Latent observations in these units."""
        origin, scale, _ = self.at(part.coords, part.shape)
        part = part.rescaled(origin, scale if self.scale else 1.0, self.weight)
        return replace(part, values=np.clip(part.values, -self.limit, self.limit))

    def restore(
        self, coords: Ints, shape: tuple[int, ...], means: Floats, spreads: Floats
    ) -> tuple[Floats, Floats]:
        """Standardised means and spreads, as latent locations and spreads."""
        origin, scale, doubt = self.at(coords, shape)
        return origin + scale * means, scale * doubt * spreads

    def extended(self, shape: tuple[int, ...], points: Ints) -> "Units":
        """The units with table rows for new labels inserted at `points`, as for unseen ones but without doubt."""
        if not self.labels.size:
            return self
        new = self.labels[:, sum(shape) + np.searchsorted(np.cumsum(shape), points)]
        new[4] = 1
        return replace(self, labels=np.insert(self.labels, points, new, axis=1))


def fences(values: Floats) -> tuple[float, float]:
    """The limits beyond which a value is far from all the rest."""
    untied = np.sort(values[values != np.quantile(values, 0.5, method="nearest")])
    if len(untied) < 20:
        return -np.inf, np.inf
    low, high = np.sort([*untied[[len(untied) // 100 + 1, -len(untied) // 100 - 2]], np.median(values)])[
        [0, -1]
    ]
    return low - 3 * (high - low), high + 3 * (high - low)
