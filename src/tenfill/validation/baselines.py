"""What a model has to beat: estimates from one number for each label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_offsets
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.runtime.jit import kernel

_MAX_SWEEPS = 10
_AMPLE_ROWS = 300_000
_fitted: "WeakKeyDictionary[Dataset, dict[str, Baseline]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Baseline:
    """The mean plus one effect for each label or, if it `multiplies`, the mean times one plus each.

    `effects` holds the modes end to end, from `offsets`.
    """

    mean: float
    effects: Floats
    offsets: Ints
    multiplies: bool = False

    def predict(self, coords: Ints) -> Floats:
        """Estimates at cells (n, n_modes); a negative code has no effect."""
        effects = np.where(coords < 0, 0.0, self.effects[np.maximum(coords, 0) + self.offsets])
        return self.mean * (1 + effects).prod(axis=1) if self.multiplies else self.mean + effects.sum(axis=1)


def fit_mean(data: Dataset) -> Baseline:
    """The same estimate everywhere."""
    return Baseline(data.moments.mean, np.zeros(sum(data.shape)), table_offsets(data.shape)[:-1])


def fit_additive(data: Dataset) -> Baseline:
    """Least squares, each mode shrunk by how much its labels' means differ beyond chance."""
    moments = data.moments
    scale = moments.deviation or 1.0
    offsets = table_offsets(data.shape)[:-1]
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
    return Baseline(moments.mean, effects * scale, offsets)


def fit_label_means(data: Dataset) -> Baseline:
    """Each label's mean, in the mode where that predicts a row best from the others."""
    flat, scale = fit_mean(data), data.moments.deviation or 1.0
    mass, totals = data.sum(_label_totals, flat.mean, scale)
    mode = np.argmin(data.sum(_left_out_errors, flat, scale, mass, totals))
    chosen = np.repeat(np.arange(len(data.shape)), data.shape) == mode
    return replace(flat, effects=scale * np.divide(totals, mass, out=flat.effects, where=chosen & (mass > 0)))


def fit_product(data: Dataset) -> Baseline:
    """Factors under which each label's estimates add up to its values, by iterative proportional fitting."""
    flat = fit_mean(data)
    mean, factors = 1.0, 1 + flat.effects
    totals = data.sum(_label_totals, 0.0, flat.mean or 1.0)[1]
    for _ in range(_MAX_SWEEPS):
        moved = 0.0
        for mode, (start, size) in enumerate(zip(flat.offsets, data.shape, strict=True)):
            own, target = factors[start : start + size], totals[start : start + size]
            exposure = data.sum(_exposure, factors, flat.offsets, mode)
            if (seen := exposure > 0).any() and target.any():
                moved += np.abs(mean * own * exposure - target).sum() / target.sum()
                mean = np.mean(ratios := target[seen] / exposure[seen])
                own[:], own[seen] = 1.0, ratios / mean
        if moved < 1e-3:
            break
    return Baseline(float(mean * flat.mean), factors - 1, flat.offsets, multiplies=True)


BASELINES: dict[str, Callable[[Dataset], Baseline]] = {
    "mean": fit_mean,
    "additive": fit_additive,
    "label_means": fit_label_means,
    "product": fit_product,
}


def fitted_baselines(data: Dataset) -> dict[str, Baseline]:
    """Every baseline that suits the values, fitted once for each dataset, and on a sample of a large one."""
    if data not in _fitted:
        some = data
        if data.size > _AMPLE_ROWS:
            rows, chances = data.sample_by_label(_AMPLE_ROWS if data.is_gatherable else MAX_GATHERED_ROWS)
            some = LocalDataset(replace(rows, weights=rows.mass / chances))
        _fitted[data] = {name: BASELINES[name](some) for name in baseline_names(data)}
    return _fitted[data]


def baseline_names(data: Dataset) -> list[str]:
    """The baselines that suit these values: a product needs them all at or above zero."""
    return [name for name in BASELINES if name != "product" or data.moments.least >= 0]


def _label_totals(part: Observations, centre: float, scale: float) -> Floats:
    sums = [part.mass, part.mass * (part.values - centre) / scale]
    return np.hstack([[np.bincount(part.coords[:, m], s, d) for s in sums] for m, d in enumerate(part.shape)])


def _left_out_errors(
    part: Observations, flat: Baseline, scale: float, mass: Floats, totals: Floats
) -> Floats:
    """For each mode, the squared error of estimating each row by the mean of its label's other rows."""
    own, values, errors = part.mass, (part.values - flat.mean) / scale, []
    for codes, start in zip(part.coords.T, flat.offsets, strict=True):
        rest = mass[start:][codes] - own
        others = (totals[start:][codes] - own * values) / np.where(rest > 1e-9 * own, rest, np.inf)
        errors.append(own @ (values - others) ** 2)
    return np.array(errors)


def _exposure(part: Observations, factors: Floats, offsets: Ints, mode: int) -> Floats:
    out = np.zeros(part.shape[mode])
    _add_exposure(np.require(part.coords, np.int32, ["C", "W"]), part.mass, factors, offsets, mode, out)
    return out


@kernel
def _add_exposure(coords: Ints, mass: Floats, factors: Floats, offsets: Ints, mode: int, out: Floats) -> None:
    for row in range(len(coords)):
        product = mass[row]
        for other in range(len(offsets)):
            if other != mode:
                product *= factors[offsets[other] + coords[row, other]]
        out[coords[row, mode]] += product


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
