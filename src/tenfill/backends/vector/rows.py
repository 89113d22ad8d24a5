"""The row solver: a small regression for each row of one factor, given the other factors.

A vector's worth of rows is handled at once. Each row's Gram matrix is summed in its own lane of
a workspace; the workspace is transposed, so that a vector holds one entry of every matrix; and
the matrices are then factored side by side. Short rows thus cost as little to solve as to sum.
"""

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.interface import Shard
from tenfill.backends.vector.products import BLOCK, Count, combine, dot_products, gather_products, line_zeros
from tenfill.backends.vector.simd import (
    TILE_ROWS,
    add_outer_products,
    flush,
    lanes_of,
    larger,
    load,
    root,
    splat,
    store,
    transpose,
)
from tenfill.backends.vector.weights import Data, Move, Prior, block_key, next_normal, weigh
from tenfill.data.keys import mix
from tenfill.runtime.jit import inner, kernel

# Lines of the workspace after its `width` lines of Gram matrix. Factoring runs over the first four.
_GRADIENT, _PULL, _ORIGIN, _NOISE, _PIVOT, _EXTRA_LINES = 0, 4, 5, 6, 7, 8
_DESCENT_PASSES = 12


@inner
def _add_row(
    shard: Shard, index: int, data: Data, rank: int, work: Floats, lane: Count, scratch: Floats, terms: Floats
) -> float:
    """Sum one label's Gram matrix and gradient into `lane` of `work`; return its weighted squared error."""
    table, rows, values, weights, scales = data.table, shard.rows, shard.values, shard.weights, data.scales
    width, lanes, stride = table.shape[1], lanes_of(table), work.shape[1]
    row, panel = data.offset + shard.first + index, max(lanes, TILE_ROWS)
    errors, mass, fitted = terms[0], terms[1], terms[2]
    weighted = len(weights) > 0 or data.working != 0
    gain = table.dtype.type(data.precision * (scales[row] if len(scales) else 1))
    first, end = shard.bounds[index], shard.bounds[index + 1]
    squared = 0.0
    for start in range(first, max(end, first + 1), BLOCK):
        count, fresh = min(BLOCK, end - start), start == first
        gather_products(table, rows, start, count, scratch)
        for t in range(count):
            errors[t] = values[np.uint64(start + t)]
            mass[t] = gain * weights[np.uint64(start + t)] if len(weights) else gain
        if data.refine:
            dot_products(scratch, count, table, row, fitted)
            for factor in range(len(rows) if len(scales) else 0):
                for t in range(count):
                    mass[t] *= scales[np.uint32(rows[factor, np.uint64(start + t)])]
            squared += weigh(shard, start, count, block_key(data, row, start - first), data, terms)
        for t in range(count if weighted else 0):
            mass[t] = np.sqrt(mass[t])
            errors[t] *= mass[t]
        for column in range(0, width if rank else 0, lanes):
            # Each panel of columns lies in one piece, so that the tiles do not compete for cache sets.
            at = BLOCK * (width + column - column % panel) + column % panel
            for t in range(count):
                product = load(scratch, t * width + column)
                store(scratch, at + t * panel, product * splat(table, mass[t]) if weighted else product)
            target, gradient = (
                (width + _GRADIENT) * stride + (column + lane) * lanes,
                combine(scratch, at, count, panel, errors),
            )
            store(work, target, gradient if fresh else gradient + load(work, target))
        for line in range(0, rank, TILE_ROWS):
            left = BLOCK * (width + line - line % panel) + line % panel
            for column in range(0, line + TILE_ROWS, lanes):
                right, target = (
                    BLOCK * (width + column - column % panel) + column % panel,
                    line * stride + (column + lane) * lanes,
                )
                add_outer_products(
                    scratch, left, panel, 1, scratch, right, panel, count, work, target, stride, fresh
                )
    return squared


@inner
def _assemble(labels: Ints, data: Data, rank: int, prior: Prior, move: Move, work: Floats) -> None:
    """Turn the lanes of `work` into one system for each label's step from its origin, prior included."""
    table, means, base, coupled = data.table, prior.means, prior.base, prior.coupled
    width, lanes, stride = table.shape[1], lanes_of(table), work.shape[1]
    zero = splat(table, 0)
    for lane in range(len(labels)):
        label = labels[lane]
        work[width + _PIVOT, lane] = prior.strength[min(label, len(prior.strength) - 1)]
        for column in range(0, width, lanes):
            at = width * stride + (column + lane) * lanes
            origin = load(table, (data.offset + label) * width + column) if data.refine else zero
            store(work, at + _ORIGIN * stride, origin)
            store(
                work, at + _PULL * stride, load(means, min(label, len(means) - 1) * width + column) - origin
            )
    for lane in range(len(labels), lanes):  # Idle lanes solve 0 = 0, not what the last batch left.
        work[width + _PIVOT, lane] = 0
        for line in range(width + _NOISE):
            for column in range(0, min(line + 1, width), lanes):
                store(work, line * stride + (column + lane) * lanes, zero)
    for line in range(width + _NOISE):
        if line < rank or line == width + _GRADIENT or line >= width + _PULL:
            for column in range(0, min(line + 1, rank), lanes):
                transpose(work, line * stride + column * lanes)
    for lane in range(len(labels) if move.noise else 0):
        state = mix(np.uint64(data.seed) + np.uint64(labels[lane]))
        for column in range(rank):
            state, work[width + _NOISE, column * lanes + lane] = next_normal(state)

    strength = load(work, (width + _PIVOT) * stride)
    pull, gradient = (width + _PULL) * stride, (width + _GRADIENT) * stride
    for i in range(rank):
        own, gathered = load(work, pull + i * lanes), load(work, gradient + i * lanes)
        for j in range(i + 1):
            if base[i, j] != 0 or coupled[i, j] != 0:
                entry = splat(table, base[i, j]) + strength * splat(table, coupled[i, j])
                store(work, i * stride + j * lanes, load(work, i * stride + j * lanes) + entry)
                store(work, gradient + j * lanes, load(work, gradient + j * lanes) + entry * own)
                gathered += entry * load(work, pull + j * lanes)
        store(work, gradient + i * lanes, gathered)
    for i in range(rank):  # As one more line of the matrix, the gradient is substituted for free.
        store(work, rank * stride + i * lanes, load(work, gradient + i * lanes))


@inner
def _factor_and_solve(
    work: Floats, rank: int, width: int, relaxation: float, noise: float, epsilon: float
) -> None:
    """Cholesky's method in every lane; the step is left in line `rank`."""
    lanes, stride = lanes_of(work), work.shape[1]
    pivots, step = (width + _PIVOT) * stride, rank * stride
    for j in range(rank):
        column = j * lanes
        # A ridge the size of the rounding error keeps a singular matrix from amplifying it.
        floor = load(work, j * stride + column) * splat(work, 8 * epsilon) + splat(work, 1e-30)
        store(work, j * stride + column, load(work, j * stride + column) + floor + floor)
        scale = floor
        for i in range(j, rank + 1, 4):
            at = i * stride
            a, b = load(work, at + column), load(work, at + stride + column)
            c, d = load(work, at + 2 * stride + column), load(work, at + 3 * stride + column)
            for k in range(0, column, lanes):
                shared = load(work, j * stride + k)
                a -= shared * load(work, at + k)
                b -= shared * load(work, at + stride + k)
                c -= shared * load(work, at + 2 * stride + k)
                d -= shared * load(work, at + 3 * stride + k)
            if i == j:  # A pivot that is lost all the same drops its direction.
                pivot = flush(larger(a, splat(work, 0)), floor)
                scale = root(pivot) / larger(pivot, floor)
                store(work, pivots + column, scale)
            store(work, at + column, a * scale)
            store(work, at + stride + column, b * scale)
            store(work, at + 2 * stride + column, c * scale)
            store(work, at + 3 * stride + column, d * scale)
    for column in range(0, rank * lanes, lanes):
        drawn = splat(work, noise) * load(work, (width + _NOISE) * stride + column)
        store(work, step + column, splat(work, relaxation) * load(work, step + column) + drawn)
    for i in range(rank - 1, -1, -1):
        solved = load(work, step + i * lanes) * load(work, pivots + i * lanes)
        store(work, step + i * lanes, solved)
        for k in range(0, i * lanes, lanes):
            store(work, step + k, load(work, step + k) - solved * load(work, i * stride + k))


@inner
def _descend(work: Floats, rank: int, width: int) -> None:
    """Coordinate descent that keeps origin + step non-negative; the step is left in line `rank`."""
    lanes, stride, zero = lanes_of(work), work.shape[1], splat(work, 0)
    step, gradient = rank * stride, (width + _PULL) * stride
    for column in range(0, rank * lanes, lanes):
        store(work, gradient + column, load(work, step + column))
        store(work, step + column, zero)
    for _ in range(_DESCENT_PASSES):
        for i in range(rank):
            column = i * lanes
            before, least = load(work, step + column), zero - load(work, (width + _ORIGIN) * stride + column)
            curvature = load(work, i * stride + column) + splat(work, 1e-30)
            after = larger(before + load(work, gradient + column) / curvature, least)
            store(work, step + column, after)
            for j in range(rank):
                entry = load(work, max(i, j) * stride + min(i, j) * lanes)
                store(work, gradient + j * lanes, load(work, gradient + j * lanes) - entry * (after - before))


@inner
def _solve_lanes(
    labels: Ints, first: int, data: Data, rank: int, prior: Prior, move: Move, work: Floats, out: Floats
) -> None:
    """Solve for the `labels` whose sums lie in the lanes of `work`; label i goes to `out[i - first]`."""
    width, lanes, stride = out.shape[1], lanes_of(out), work.shape[1]
    epsilon = float(np.finfo(out.dtype).eps)
    _assemble(labels, data, rank, prior, move, work)
    if move.nonneg:
        _descend(work, rank, width)
    else:
        _factor_and_solve(work, rank, width, move.relaxation, move.noise, epsilon)
    origin = (width + _ORIGIN) * stride
    for column in range(0, rank * lanes, lanes):
        # A component on its way to zero would otherwise crawl through the subnormal numbers.
        moved = flush(
            load(work, origin + column) + load(work, rank * stride + column), splat(out, epsilon**1.5)
        )
        store(work, origin + column, moved)
    for column in range(0, rank, lanes):
        transpose(work, origin + column * lanes)
        for lane in range(len(labels)):
            store(out, (labels[lane] - first) * width + column, load(work, origin + (column + lane) * lanes))


@kernel
def solve_shard(
    shard: Shard, data: Data, rank: int, prior: Prior, move: Move, out: Floats, squared: Floats
) -> Floats:
    """Write each active label's new row to `out` and its squared error, before the move, to `squared`.

    With a `rank` of zero nothing is solved for. Nor is a partial shard, for which the lower triangle
    of its Gram matrix is returned, above its gradient: (width + 1, width).
    """
    table, width, lanes = data.table, data.table.shape[1], lanes_of(data.table)
    # A line holds a square of lanes x lanes for each vector of columns, and one spare vector
    # so that lines do not compete for the same cache sets.
    work = line_zeros(table, width + _EXTRA_LINES, (width + 1) * lanes)
    scratch, terms = (
        line_zeros(table, np.int64(2 * BLOCK), width),
        line_zeros(table, np.int64(4), np.int64(BLOCK)),
    )
    labels, waiting = np.zeros(lanes, np.int64), np.int64(0)
    for index in range(len(out)):
        if not len(move.active) or move.active[shard.first + index]:
            squared[index] = _add_row(shard, index, data, rank, work, waiting, scratch, terms)
            labels[waiting] = shard.first + index
            waiting += rank > 0 and not shard.is_partial
        if waiting == lanes or (waiting and index == len(out) - 1):
            _solve_lanes(labels[:waiting], shard.first, data, rank, prior, move, work, out)
            waiting = np.int64(0)
    sums = line_zeros(table, (width + 1) * shard.is_partial, width)
    for line in range(len(sums)):
        for column in range(0, width, lanes):
            store(sums, line * width + column, load(work, line * work.shape[1] + column * lanes))
    return sums
