"""What the row solver's kernels share: their arguments, and a likelihood's residuals and weights."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Bools, Floats
from tenfill.backends.interface import GROSS, NEAR, Shard
from tenfill.backends.vector.products import BLOCK
from tenfill.backends.vector.simd import call
from tenfill.backends.vector.truncation import truncated
from tenfill.data.keys import mix
from tenfill.runtime.jit import inner

# A look-up among 4,096 quantiles is several times faster than a logarithm and a cosine.
NORMALS = ndtri((np.arange(4096) + 0.5) / 4096)
NORMALS = np.random.default_rng(0).permutation(NORMALS / NORMALS.std())


class Data(NamedTuple):
    """The mode's labels start at row `offset` of `table`. The rest is as in `Weighting` and `Step`.

    `working` is the address of the likelihood's function, or 0 for plain least squares. It is given
    windows of `normals`. Here and below, an empty array stands for None.
    """

    table: Floats
    offset: int
    refine: bool
    seed: int
    working: int
    parameters: Floats
    normals: Floats
    precision: float
    scales: Floats
    share: float


class Prior(NamedTuple):
    """As `Gaussian`, with means as wide as the table."""

    base: Floats
    coupled: Floats
    strength: Floats
    means: Floats


class Move(NamedTuple):
    """As `Step`."""

    active: Bools
    relaxation: float
    noise: float
    nonneg: bool


@inner
def weigh(shard: Shard, start: int, count: int, key: np.uint64, data: Data, terms: Floats) -> float:
    """Turn a block's values and precisions into its residuals and weights; return its squared error.

    The lines of `terms` are the first, the second, the fitted values, and one to spare.
    """
    errors, mass, fitted, precisions = terms[0], terms[1], terms[2], terms[3]
    zero, share, gross = terms.dtype.type(0), terms.dtype.type(data.share), terms.dtype.type(GROSS**2)
    for t in range(count):
        precisions[t] = mass[t]
    if data.working:
        normals = data.normals[np.int64(key % np.uint64(len(NORMALS) - 2 * BLOCK)) :]
        ranges, has_ranges = shard.ranges[start : start + count], False
        for t in range(len(ranges)):
            if ranges[t, 0] < ranges[t, 1]:
                ratio, normal, has_ranges = np.sqrt(mass[t]), normals[BLOCK + t], True
                lower, upper = (ranges[t, 0] - fitted[t]) * ratio, (ranges[t, 1] - fitted[t]) * ratio
                errors[t] = (
                    fitted[t] + truncated(lower, upper, normal, key + np.uint64(t << 8), normal != 0) / ratio
                )
        call(data.working, (errors[:count], fitted[:count], mass[:count], normals[:count], data.parameters))
        for t in range(count if has_ranges else 0):
            if precisions[t] * (errors[t] - fitted[t]) ** 2 < NEAR**2 and ranges[t, 0] < ranges[t, 1]:
                mass[t] = precisions[t]
    squared = zero
    for t in range(count):
        errors[t] -= fitted[t]
        square = errors[t] * errors[t]
        is_gross = (precisions[t] * square > gross) & (mass[t] + mass[t] < precisions[t])
        mass[t] = mass[t] * share if precisions[t] else zero
        squared += zero if is_gross else mass[t] * square
    return float(squared)


@inner
def block_key(data: Data, row: int, done: int) -> np.uint64:
    """The random bits of the block that follows the first observations of a table row."""
    return mix(np.uint64(data.seed) + np.uint64((row << 32) + done))


@inner
def next_normal(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state of a linear congruential generator, and a standard normal number."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, NORMALS[state >> np.uint64(52)]
