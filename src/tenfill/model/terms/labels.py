"""The mean residual of each label, which heavy tails and uneven precisions leave on skewed data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_offsets, table_rows
from tenfill.backends.interface import GROSS
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.model.noise import Noise
from tenfill.model.terms.base import CLIP, Term
from tenfill.table.schema import Cells, Schema

_PRIOR = 30.0  # The weight of a zero that each mean includes.


@dataclass(frozen=True)
class LabelMeans(Term):
    """A feature for each mode, from the `means` of its table rows, of at most `clip` deviations."""

    name, stored = "label_means", ("means", "clip")

    means: Floats
    clip: float = CLIP

    def __post_init__(self) -> None:
        if self.means.shape != (sum(self.schema.shape),):
            raise InputError("There must be one mean residual for each label.")

    @classmethod
    def of(cls, scores: Dataset, noise: Noise, schema: Schema) -> Self:
        totals, mass = scores.sum(_label_sums, noise, schema.symmetry)
        return cls((totals / (mass + _PRIOR)).astype(np.float32), schema=schema)

    def features(self, cells: Cells, deviations: Floats) -> Floats:
        coords = self.schema.symmetry.canonical(cells.coords)
        rows = np.maximum(coords, 0) + table_offsets(self.schema.shape)[:-1]
        means = np.where(coords < 0, 0, self.means[rows]).T
        return np.clip(means / deviations.astype(np.float32), -self.clip, self.clip)

    def updated(self, schema: Schema, points: Ints, scores: Observations) -> Self:
        return replace(self, means=np.insert(self.means, points, 0), schema=schema)


def _label_sums(scores: Observations, noise: Noise, symmetry: Symmetry) -> Floats:
    mass = scores.mass * (np.abs(scores.values) <= GROSS)
    errors = scores.values * noise.deviations(table_rows(symmetry.canonical(scores.coords), scores.shape))
    rows = table_rows(symmetry.images(scores.coords), scores.shape).ravel()
    return np.array(
        [np.bincount(rows, np.resize(terms, len(rows)), sum(scores.shape)) for terms in (mass * errors, mass)]
    )
