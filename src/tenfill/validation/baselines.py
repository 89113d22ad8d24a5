"""What a model has to beat: additive effects of the labels."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.runtime.jit import kernel


@dataclass(frozen=True)
class Additive:
    """The mean plus one effect for each label. `effects` holds the modes end to end, from `offsets`."""

    mean: float
    effects: Floats
    offsets: Ints

    def predict(self, coords: Ints) -> Floats:
        """Estimates at cells (n, n_modes); a negative code has no effect."""
        known = np.maximum(coords, 0) + self.offsets
        return self.mean + np.where(coords < 0, 0.0, self.effects[known]).sum(axis=1)


def fit_additive(data: Dataset) -> Additive:
    """Least squares, each mode shrunk by how much its labels' means differ beyond chance."""
    moments = data.moments
    scale = moments.deviation or 1.0
    offsets = np.cumsum([0, *data.shape[:-1]])
    mass, totals = data.sum(_label_totals, moments.mean, scale)
    ridge = np.empty_like(mass)
    for start, size in zip(offsets, data.shape, strict=True):
        labels = slice(start, start + size)
        seen = mass[labels] > 0
        between = (totals[labels][seen] ** 2 / mass[labels][seen]).sum() / moments.mass
        chance = min(seen.sum() / data.size, 0.99)
        explained = np.clip((between - chance) / (1 - chance), 1e-4, 0.99)
        ridge[labels] = (1 - explained) / explained * moments.mass / data.size
    square = (len(mass), len(mass))
    normal = LinearOperator(square, lambda v: data.sum(_normal_product, v, offsets) + ridge * v, dtype=float)
    jacobi = LinearOperator(square, lambda v: v / (mass + ridge), dtype=float)
    effects, _ = cg(normal, totals, M=jacobi, rtol=1e-3, maxiter=15)
    return Additive(moments.mean, effects * scale, offsets)


def _label_totals(part: Observations, centre: float, scale: float) -> Floats:
    sums = [part.mass, part.mass * (part.values - centre) / scale]
    return np.hstack([[np.bincount(part.coords[:, m], s, d) for s in sums] for m, d in enumerate(part.shape)])


def _normal_product(part: Observations, effects: Floats, offsets: Ints) -> Floats:
    out = np.zeros_like(effects)
    _add_normal_product(np.require(part.coords, np.int32, ["C", "W"]), part.mass, effects, offsets, out)
    return out


@kernel
def _add_normal_product(coords: Ints, mass: Floats, effects: Floats, offsets: Ints, out: Floats) -> None:
    for row in range(len(coords)):
        total = 0.0
        for mode in range(len(offsets)):
            total += effects[offsets[mode] + coords[row, mode]]
        for mode in range(len(offsets)):
            out[offsets[mode] + coords[row, mode]] += mass[row] * total
