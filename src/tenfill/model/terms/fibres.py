"""Mean residuals in a cell's own fibres: over the whole of each, and nearby along an ordered mode."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_rows
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.model.noise import Noise
from tenfill.model.priors.base import Covariates
from tenfill.model.terms.base import Term, winsorised
from tenfill.model.terms.fibre_index import FibreIndex
from tenfill.table.schema import Cells, Schema


@dataclass(frozen=True)
class FibreMeans(Term):
    """Shrunken means of the `scores` at `coords`. Each of the priors is the weight of a zero in one mean.

    Along a line, `window` neighbours on each side also count with weights that fade by e over `reach`
    usual gaps, and then over a quarter of the last reach, `kernels` times in all.
    """

    name, holds_observations = "fibre_means", True
    stored = ("coords", "scores", "priors", "near_priors", "reach", "kernels", "window")

    coords: Ints
    scores: Floats
    priors: Floats = field(default_factory=partial(np.array, [2.0, 20.0]))
    near_priors: Floats = field(default_factory=partial(np.array, [0.2, 3.0]))
    reach: float = 8.0
    kernels: int = 3
    window: int = 12

    def __post_init__(self) -> None:
        rows = table_rows(self.coords, self.schema.shape)
        if self.scores.shape != rows.shape[1:] or not len(self.scores) or not 0 < self.kernels < 16:
            raise InputError("There must be one residual for each cell.")

    @classmethod
    def of(cls, scores: Dataset, noise: Noise, schema: Schema) -> Self:
        rows = scores.collect()
        return cls(rows.coords, _counted(rows), schema=schema)

    def features(self, cells: Cells, deviations: Floats) -> Floats:
        coords, features = self.schema.symmetry.canonical(cells.coords), []
        for mode, (line, index) in enumerate(self._indices):
            at: Floats = np.empty(0)
            if line.positions is not None and line.unit:
                # A negative code counts back from the end, where the unseen labels stand in reverse.
                at = _places(line, np.append(line.positions, cells.positions[mode][::-1])[coords[:, mode]])
            whole, *near = index.sums(coords, at, float(self.reach), self.kernels, int(self.window))
            features += [whole[0] / (whole[1] + prior) for prior in self.priors.tolist()]
            features += [sums[0] / (sums[1] + prior) for sums in near for prior in self.near_priors.tolist()]
        return np.array(features)

    def updated(self, schema: Schema, points: Ints, scores: Observations) -> Self:
        coords = np.concatenate([self.coords, scores.coords])
        return replace(self, coords=coords, scores=np.append(self.scores, _counted(scores)), schema=schema)

    @cached_property
    def _indices(self) -> list[tuple[Covariates, FibreIndex]]:
        """Quicker to build than to store. One at a time, as the sorts are a large fit's peak of memory."""
        images = self.schema.symmetry.images(self.coords)
        scores, indices = np.resize(self.scores, len(images)), []
        for mode, line in enumerate(map(Covariates, self.schema.positions)):
            places = _places(line, line.positions) if line.positions is not None and line.unit else None
            indices.append((line, FibreIndex.of(images, scores, mode, places)))
        return indices


def _counted(scores: Observations) -> Floats:
    return winsorised(scores.values * np.sqrt(np.minimum(scores.mass, 1)))


def _places(line: Covariates, positions: Floats) -> Floats:
    """Positions on a scale where a usual gap is 1, and a gap of g such is only the root of g."""
    assert line.positions is not None
    known = line.positions[line.order]
    inside = np.clip(positions, known[0], known[-1])
    beyond = (positions - inside) / line.unit
    places = np.append(0, np.cumsum(np.sqrt(np.maximum(line.gaps / line.unit, 1e-3))))
    return np.interp(inside, known, places) + np.sign(beyond) * np.sqrt(np.abs(beyond))
