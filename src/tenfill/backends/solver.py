"""The row solver over a whole mode. It serves least squares, sampling and new labels alike."""

from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.vector.rows import Likelihood, Move, Prior, Shard, jitters, solve_shard, solve_summed
from tenfill.backends.vector.simd import VECTOR_BYTES

_EVERY_LABEL = np.empty(0, bool)


def solve_rows(
    layout: Layout,
    factors: Factors,
    mode: int,
    precision: float | Floats,
    *,
    coupled: Floats | None = None,
    strength: Floats | None = None,
    means: Floats | None = None,
    gain: float = 1.0,
    scales: Floats | None = None,
    tails: float = 0.0,
    refine: bool = False,
    nonneg: bool = False,
    active: Bools = _EVERY_LABEL,
    reach: float = 1.0,
    seed: int | None = None,
) -> Floats:
    """Replace the rows of `factors[mode]` by their best values given the other modes, or by draws.

    Row u of label i minimises the weighted squared error of its observations plus
    (u - means[i])' (precision + strength[i] * coupled) (u - means[i]). `precision` is a ridge, a
    ridge for each component, or a matrix. With a `seed`, the row is drawn from the Gaussian that
    this objective defines, over-relaxed if `reach` is between 1 and 2. The other keywords are
    those of `kernels.rows.Likelihood` and `Move`.

    Returns each label's weighted squared error before the move, or zeros unless `refine`, which
    `nonneg`, `tails` and `reach` imply.
    """
    table, rank, dtype = factors.table, factors.rank, layout.dtype
    if factors.shape != layout.shape or table.dtype != dtype:
        raise ValueError(f"Factors of shape {factors.shape} and type {table.dtype} do not fit the layout.")
    centres = np.zeros((1 if means is None else len(means), table.shape[1]), dtype)
    if means is not None:
        centres[:, :rank] = means
    prior = Prior(
        _flat(precision if np.ndim(precision) == 2 else precision * np.eye(rank), dtype),
        np.zeros((rank, rank), dtype) if coupled is None else _flat(coupled, dtype),
        np.ones(1, dtype) if strength is None else _flat(strength, dtype),
        centres,
    )
    offset = int(factors.offsets[mode])
    scales = np.empty(0, dtype) if scales is None else _flat(scales, dtype)
    refine = bool(refine or nonneg or tails or reach != 1)
    jitter = jitters(0.0 if seed is None else tails, dtype)
    data = Likelihood(
        table, offset, int(rank), float(gain), scales, refine, float(tails), jitter, int(seed or 0)
    )
    noise = 0.0 if seed is None else float(np.sqrt(reach * (2 - reach)))
    move = Move(active, float(reach), noise, bool(nonneg))

    out = table[offset : offset + layout.shape[mode]]
    squared = np.zeros(len(out))
    summed: dict[int, Any] = {}
    for first, piece, result, errors in layout.shards[mode].map(_solve, data, prior, move):
        squared[first : first + len(errors)] += errors
        if not piece:
            out[first : first + len(result)] = result
        elif not len(active) or active[first]:
            summed[first] = summed.get(first, 0) + result.astype(np.float64)
    for label, sums in summed.items():
        work = np.zeros((len(sums), (table.shape[1] + 1) * VECTOR_BYTES // table.itemsize), dtype)
        work[:, _first_lane(table)] = sums
        solve_summed(np.array([label], np.int64), 0, data, prior, move, work, out)
    return squared


def label_errors(layout: Layout, factors: Factors, mode: int, **weighing: Any) -> Floats:
    """Each label's weighted squared error, under the keywords of `solve_rows`. Nothing is solved for."""
    return solve_rows(layout, Factors(factors.table, factors.shape, 0), mode, 0.0, refine=True, **weighing)


def _solve(shard: Shard, data: Likelihood, prior: Prior, move: Move) -> tuple[int, bool, Floats, Floats]:
    start, labels = data.offset + shard.first, len(shard.bounds) - 1
    rows, squared = data.table[start : start + labels].copy(), np.zeros(labels)
    work = solve_shard(shard, data, prior, move, rows, squared)
    return shard.first, shard.piece, work[:, _first_lane(data.table)] if shard.piece else rows, squared


def _first_lane(table: Floats) -> Ints:
    """The columns of a workspace that a piece fills. The rest would be most of a cluster's traffic."""
    lanes, columns = VECTOR_BYTES // table.itemsize, np.arange(table.shape[1])
    return columns // lanes * lanes * lanes + columns % lanes


def _flat(array: Any, dtype: Any) -> Floats:
    return np.ascontiguousarray(array, dtype)
