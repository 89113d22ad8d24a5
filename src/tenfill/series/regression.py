"""Each series from the others at the same step, by least squares on its own known values.

It has no say on cycles or lags, but where series are all but collinear it is sharper than the process.
"""

import numpy as np
from scipy.linalg import solveh_banded

from tenfill.arrays import Bools, Floats
from tenfill.series.cycles import Cycles
from tenfill.series.trend import profile

_RIDGE = 30  # For each regressor, in steps whose variance is all unexplained.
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
        absent, others = design[:, ~own], np.arange(len(design)) != row
        gram = whole - absent @ absent.T
        roots, axes = np.linalg.eigh(gram[others][:, others])
        pulls = axes.T @ gram[others, row]
        unexplained = 1 - pulls @ (pulls / (roots + 1e-6)) / max(gram[row, row], 1e-9)
        unexplained = np.clip(unexplained * own.sum() / max(own.sum() - len(design), 1e-9), 1e-9, 1)
        weights = np.insert(-axes @ (pulls / (roots + _RIDGE * len(design) * unexplained)), row, 1)
        residuals = weights @ design
        estimates[row, span] += sizes[row] * (_bridged(residuals * own, own) - residuals)
    return estimates


def _bridged(residuals: Floats, known: Bools) -> Floats:
    """The residuals, carried into the holes as a first-order autoregression would."""
    pairs, squares = np.sum(known[_LAG:] & known[:-_LAG]).clip(1), residuals @ residuals + 1e-30
    kept = np.clip(residuals[_LAG:] @ residuals[:-_LAG] / pairs * known.sum() / squares, 0, 0.99) ** (
        1 / _LAG
    )
    bands = [np.append(0, -kept * (~known[1:] & ~known[:-1])), np.where(known, 1, 1 + kept**2)]
    pulls = kept * (np.append(0, residuals[:-1]) + np.append(residuals[1:], 0))
    return solveh_banded(bands, np.where(known, residuals, pulls))
