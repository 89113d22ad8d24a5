"""Each series from the others at the same step, by least squares on its own known values.

It has no say on cycles or lags, but where series are all but collinear it is sharper than the process.
"""

import numpy as np
from scipy.linalg import solveh_banded

from tenfill.arrays import Bools, Floats
from tenfill.series.cycles import Cycles
from tenfill.series.trend import profile

_RIDGE = 30  # For each regressor, in steps whose variance is all unexplained.
_TOGETHER = 10  # Steps that err together, and so count as one.
_LAG = 3  # At which the persistence of a residual is measured, since noise hides it at the first.


def regressed(values: Floats, filled: Floats, cycles: Cycles, count: int) -> Floats:
    """The series, `filled` with a guess in their holes, with estimates in those of the first `count`."""
    steps = np.flatnonzero(~np.isnan(values).all(axis=0))
    span, estimates = slice(steps[0], steps[-1] + 1), filled.copy()
    known, rest = ~np.isnan(values[:count, span]), filled[:, span].astype(float)
    for period in (1, *cycles.periods):
        own, turns = profile(rest, period), rest.shape[1] / period
        chance = np.var(rest - own) / max(turns - 1, 1e-9)
        rest -= own * (np.clip(1 - chance / max(np.var(own), 1e-30), 0, 1) if period > 1 else 1)
    sizes = np.append(rest.std(axis=1).clip(1e-9), 1)
    design = np.vstack([rest, np.ones(rest.shape[1])]) / sizes[:, None]
    whole = design @ design.T
    for row, own in enumerate(known):
        if own.all() or own.sum() <= _LAG:
            continue
        absent = design[:, ~own]
        residuals = _coefficients(whole - absent @ absent.T, row, own.sum()) @ design
        estimates[row, span] += sizes[row] * (_bridged(residuals * own, own) - residuals)
    return estimates


def _coefficients(gram: Floats, row: int, count: int) -> Floats:
    """Those of one series' residual, from the `gram` matrix of `count` steps.

    A ridge regression says which regressors matter, and the ridge then falls on the others.
    """
    others = np.arange(len(gram)) != row
    inner, pulls = gram[others][:, others], gram[others, row]

    def solved(penalties: Floats | float) -> Floats:
        return np.linalg.solve(inner + np.eye(len(inner)) * penalties, pulls)

    unexplained = 1 - pulls @ solved(1e-6) / max(gram[row, row], 1e-9)
    unexplained = np.clip(unexplained * count / max(count - len(gram), 1e-9), 1e-9, 1)
    weights = solved(_RIDGE * len(gram) * unexplained)
    for _ in range(2):
        weights = solved(_TOGETHER * unexplained / (weights**2 + np.mean(weights**2) / 10 + 1e-12))
    return np.insert(-weights, row, 1)


def _bridged(residuals: Floats, known: Bools) -> Floats:
    """The residuals, carried into the holes as a first-order autoregression would."""
    pairs, squares = np.sum(known[_LAG:] & known[:-_LAG]).clip(1), residuals @ residuals + 1e-30
    kept = np.clip(residuals[_LAG:] @ residuals[:-_LAG] / pairs * known.sum() / squares, 0, 0.99) ** (
        1 / _LAG
    )
    bands = [np.append(0, -kept * (~known[1:] & ~known[:-1])), np.where(known, 1, 1 + kept**2)]
    pulls = kept * (np.append(0, residuals[:-1]) + np.append(residuals[1:], 0))
    return solveh_banded(bands, np.where(known, residuals, pulls))
