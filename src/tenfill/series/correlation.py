"""How errors run together along a gap and across series, and draws that do the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy
from scipy.special import ndtri

from tenfill.arrays import Floats, Ints
from tenfill.runtime.jit import kernel
from tenfill.series.cycles import lag_sums
from tenfill.series.grid import BEYOND

_MEMORIES = np.array([0.0, 1, 4, 16, 64, 256, 4096])  # The steps over which each part of an error fades by e.
_LAGS = 512


@dataclass(frozen=True)
class Correlation:
    """For each kind of step, the `shares`, (kinds, 2, memories), of a score's variance.

    Those of the first row belong to a series alone, and those of the second are common to all series.
    """

    shares: Floats

    def __post_init__(self) -> None:
        if self.shares.shape != (BEYOND + 1, 2, len(_MEMORIES)):
            raise ValueError("the correlations do not match their memories")

    @staticmethod
    def of(scores: Sequence[Floats], kinds: Sequence[Ints]) -> "Correlation":
        """From grids of held-out scores, with NaN elsewhere, and the kinds of their steps."""
        sums = np.zeros((BEYOND + 1, 2, 2, _LAGS))
        for grid, own in zip(scores, kinds, strict=True):
            for kind in range(BEYOND + 1):
                held, normal = ~np.isnan(grid) & (own == kind), np.zeros(grid.shape, np.float32)
                if held.any():
                    normal[held] = ndtri(pl.Series(grid[held]).rank().to_numpy() / (held.sum() + 1))
                    # Ranks would hide a bias, which adds up in a total.
                    normal[held] += np.clip(grid[held].mean() / (grid[held].std() or 1.0), -1, 1)
                    for index, terms in enumerate((normal, held.astype(np.float32))):
                        within = lag_sums(terms[held.any(axis=1)], _LAGS)
                        sums[kind, index] += within, lag_sums(terms.sum(axis=0)[None], _LAGS) - within
        pooled = sums.sum(axis=0)
        return Correlation(np.array([_shares(own if own[1, 0, 0] > 30 else pooled) for own in sums]))

    def draws(self, series: Ints, steps: Ints, kinds: Ints, count: int, rng: np.random.Generator) -> Floats:
        """Standard normal scores, (count, n), at cells."""
        order, (times, moment) = np.lexsort((steps, series)), np.unique(steps, return_inverse=True)
        gaps = np.where(np.diff(series[order]) == 0, np.diff(steps[order]), np.inf)
        lines = (gaps, np.argsort(order)), (np.diff(times).astype(float), moment)
        scores = np.zeros((len(steps), count), np.float32)
        for shares, (apart, places) in zip(self.shares.swapaxes(0, 1), lines, strict=True):
            for share, memory in zip(shares.T[:, kinds], _MEMORIES, strict=True):
                if share.any():
                    normals = rng.standard_normal((len(apart) + 1, count), np.float32)
                    _carry(np.exp(-apart / memory) if memory else np.zeros(len(apart)), normals)
                    scores += np.sqrt(share, dtype=np.float32)[:, None] * normals[places]
        return scores.T.astype(float)


def _shares(sums: Floats) -> Floats:
    """The shares whose correlations, at each lag within and across series, are nearest to those met."""
    (products, pairs), shares = sums, np.zeros((2, len(_MEMORIES)))
    if not products[0, 0] > 0:
        shares[0, 0] = 1
        return shares
    fading = np.exp(-np.arange(_LAGS)[:, None] / _MEMORIES.clip(1e-3))
    design = np.block([[fading, fading], [0 * fading, fading]])
    weights = np.sqrt(pairs.round().clip(0) / max(1, pairs[1, 0] / pairs[0, 0]) ** np.array([[0], [1]]))
    weights[0, 0] *= 10
    met = products / pairs.clip(1) * pairs[0, 0] / products[0, 0]
    shares = scipy.optimize.nnls(design * weights.reshape(-1, 1), (met * weights).ravel(), maxiter=300)[0]
    return (shares / shares.sum()).reshape(2, -1)


@kernel
def _carry(kept: Floats, normals: Floats) -> None:
    """Make each row keep so much of the one before it, and stay standard normal."""
    for row in range(len(kept)):
        fresh = np.sqrt(1 - kept[row] ** 2)
        for draw in range(normals.shape[1]):
            normals[row + 1, draw] = kept[row] * normals[row, draw] + fresh * normals[row + 1, draw]
