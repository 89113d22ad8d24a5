"""The units in which the posterior is fitted."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import scipy

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_offsets, table_rows
from tenfill.backends.truncation import log_mass, truncated_mean
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.part import Part
from tenfill.model.sizes import label_units, unseen_units
from tenfill.table.schema import Cells, Schema

_SIZING_ROWS = 150_000


@dataclass(frozen=True)
class Units(Part):
    """A latent value is `centre + scale * z`, and z is fitted, cut at `limit`. Weights count in `weight`s.

    Where labels differ too much, it is `level + size * (base + stretch * (centre + scale * z))`, with
    sums and products over the cell's labels. `labels` holds the stretch, base, size, level and doubt of
    each table row, or nothing. The doubt is a variance of z, for a label whose size is not known.
    `described` holds the same for each mode's described labels, or nothing.
    """

    name, stored = "units", ("centre", "scale", "weight", "limit", "labels")

    centre: float
    scale: float
    weight: float
    limit: float = 1e9  # Squares have to fit single precision.
    labels: Floats = field(default_factory=partial(np.empty, (5, 0)))
    described: tuple[Floats, ...] = field(default=(), kw_only=True)

    @staticmethod
    def of(data: Dataset, schema: Schema, likelihood: Likelihood) -> "Units":
        """Units of the latent values, which values far from all the rest do not set.

        Unless the likelihood is robust to such values, they are cut. Constants have a scale of zero.
        """
        rows = likelihood.encode(data.sample_by_label(_SIZING_ROWS)[0])
        units = Units(0.0, 1.0, data.moments.mass / data.size, np.inf, label_units(rows, schema, likelihood))
        sample = units.standardise(likelihood.encode(data.sample(100_000)))
        limits = np.array(fences(sample.values))
        moments = LocalDataset(replace(sample, values=np.clip(sample.values, *limits))).moments
        limit = (
            np.inf
            if likelihood.is_robust
            else np.abs(limits - moments.mean).max() / (moments.deviation or 1.0)
        )
        units = replace(units, centre=moments.mean, scale=moments.deviation, limit=float(min(limit, 1e9)))
        if sample.ranges is not None and moments.deviation:
            centre, scale = _censored_normal(sample, moments.mean, moments.deviation)
            units = replace(units, centre=centre, scale=scale)
        for mode, (own, known) in enumerate(zip(units._by_mode(data.shape), schema.positions, strict=False)):
            seen = sum(data.counts[other] for other in schema.symmetry.orbit(mode)) > 0
            line = None if known is None else (known[seen], known[~seen])
            own[:, ~seen] = unseen_units(own[:, seen], line, units.centre, units.scale)
        return units

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse units that belong to other labels."""
        if self.labels.shape not in ((5, 0), (5, sum(shape))):
            raise InputError("The units do not match the labels.")

    def standardise(self, part: Observations) -> Observations:
        """Latent observations in these units."""
        origin, scale, _ = self._at(part.coords, part.shape)
        part = part.rescaled(origin, scale if self.scale else 1.0, self.weight)
        values = np.clip(part.values, -self.limit, self.limit)
        if part.ranges is not None:  # Only the chains' start reads these.
            ranged = part.ranges[:, 0] < part.ranges[:, 1]
            values[ranged] = truncated_mean(part.ranges[ranged].T)
        return replace(part, values=values)

    def restore(self, coords: Ints, shape: tuple[int, ...], means: Floats, spreads: Floats) -> Floats:
        """Standardised means and spreads, as latent locations, spreads, and spreads with doubt: (3, n)."""
        origin, scale, doubt = self._at(coords, shape)
        return np.array([origin + scale * means, scale * spreads, scale * np.sqrt(spreads**2 + doubt)])

    def extended(self, schema: Schema, cells: Cells) -> "Units":
        """The units with table rows for the cells' unseen labels."""
        if not self.labels.size or not any(map(len, cells.unseen)):
            return self
        parts = []
        for mode, own in enumerate(self._by_mode(schema.shape)):
            known, new = schema.positions[mode], cells.positions[mode]
            added = unseen_units(own, None if known is None else (known, new), self.centre, self.scale)
            parts += [own, added := np.broadcast_to(added, (5, len(new))).copy()]
            if self.described and self.described[mode].size:
                codes = schema.described_codes(mode, cells.unseen[mode])
                added[:, codes >= 0] = self.described[mode][:, codes[codes >= 0]]
        return replace(self, labels=np.hstack(parts))

    def _by_mode(self, shape: tuple[int, ...]) -> list[Floats]:
        return np.split(self.labels, table_offsets(shape)[1:-1], axis=1) if self.labels.size else []

    def _at(
        self, coords: Ints, shape: tuple[int, ...]
    ) -> tuple[Floats | float, Floats | float, Floats | float]:
        """The latent value that z = 0 stands for at each cell, what a unit of z adds, and the doubt."""
        if not self.labels.size:
            return self.centre, self.scale, 0.0
        rows = table_rows(coords, shape)
        stretch, size = (own[rows].prod(axis=0) for own in self.labels[[0, 2]])
        base, level, doubt = (own[rows].sum(axis=0) for own in self.labels[[1, 3, 4]])
        return level + size * (base + stretch * self.centre), size * stretch * self.scale, doubt


def _censored_normal(sample: Observations, centre: float, scale: float) -> tuple[float, float]:
    """The likeliest normal law of values, some of which give only a range. It stays near the given one."""
    lower, upper = spans = sample.rescaled(centre, scale).spans[:: len(sample) // 5000 + 1].T
    (ranges, counts), exact = (
        np.unique(spans[:, lower < upper], axis=1, return_counts=True),
        lower[lower == upper].clip(-10, 10),
    )

    def loss(law: Floats) -> float:
        mean, deviation = law[0], np.exp(law[1])
        squares = np.sum((exact - mean) ** 2) / deviation**2 / 2 + len(exact) * law[1]
        return float(squares - counts @ log_mass((ranges - mean) / deviation) + law @ law / 8)

    mean, log_deviation = scipy.optimize.minimize(
        loss,
        np.zeros(2),
        method="Nelder-Mead",
        options={"initial_simplex": np.tri(3, 2, -1), "xatol": 0.01, "fatol": 0.01},
    ).x
    return float(centre + scale * mean), float(scale * np.exp(log_deviation))


def fences(values: Floats) -> tuple[float, float]:
    """The limits beyond which a value is far from all the rest."""
    untied = np.sort(values[values != np.quantile(values, 0.5, method="nearest")])
    if len(untied) < 20:
        return -np.inf, np.inf
    low, high = np.sort([*untied[[len(untied) // 100 + 1, -len(untied) // 100 - 2]], np.median(values)])[
        [0, -1]
    ]
    return low - 3 * (high - low), high + 3 * (high - low)
