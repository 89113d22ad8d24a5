"""The rows of a dense shard, by conjugate gradients.

A label's cells form a matrix, of outer by inner ones, so each iteration is two matrix products. The
preconditioner is the precision that a usual label would have if its weights were a product over those two.
A draw is the solution for a perturbed gradient (Papandreou and Yuille, 2010).
"""

from typing import NamedTuple

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.interface import Shard
from tenfill.backends.linalg import cholesky, inverse_root
from tenfill.backends.vector.products import BLOCK, Count, line_zeros
from tenfill.backends.vector.simd import (
    TILE_ROWS,
    add_outer_products,
    lanes_of,
    load,
    root,
    splat,
    store,
    total,
)
from tenfill.backends.vector.weights import NORMALS, Data, Move, Prior, block_key, next_normal, weigh
from tenfill.runtime.jit import helper, inner, kernel


class Design(NamedTuple):
    """The products of the other modes' rows, and of their noise scales, at the outer and the inner cells.

    `inner` is padded to whole blocks, and `turned` holds the transpose of each.
    """

    outer: Floats
    inner: Floats
    turned: Floats
    outer_scales: Floats
    inner_scales: Floats


class _Space(NamedTuple):
    """The `weights` of each fibre's cells; and for a tile of fibres, their `products`, `cells` and `sums`."""

    weights: Floats
    products: Floats
    cells: Floats
    sums: Floats
    terms: Floats


@kernel
def solve_slab(
    shard: Shard,
    own: Ints,
    design: Design,
    data: Data,
    rank: int,
    prior: Prior,
    move: Move,
    tolerance: float,
    out: Floats,
    squared: Floats,
) -> None:
    """As `solve_shard`, for the labels `own` of a dense shard, whose present rows are in `out`."""
    width, count, fibres, lanes = out.shape[1], len(own), len(design.outer), lanes_of(out)
    lines, tile, block = -(-count // TILE_ROWS) * TILE_ROWS, np.int64(TILE_ROWS), np.int64(BLOCK)
    space = _Space(
        line_zeros(out, count * fibres * (rank > 0), -(-len(design.inner_scales) // lanes) * lanes),
        line_zeros(out, tile, width),
        line_zeros(out, tile, block),
        line_zeros(out, tile, width),
        line_zeros(out, tile, block),
    )
    direction, residual = line_zeros(out, lines, width), line_zeros(out, lines, width)
    image, spare = line_zeros(out, lines, width), line_zeros(out, lines, width)
    waiting, strengths, sizes, least = (
        np.zeros(count, np.int64),
        np.zeros(count),
        np.zeros(count),
        np.zeros(count),
    )
    for i in range(count):
        waiting[i], strengths[i] = i, prior.strength[min(shard.first + own[i], len(prior.strength) - 1)]
        _combine(direction, i, 0.0, out, own[i], 1.0)
    _through(shard, own, waiting, direction, design, data, move, space, residual, squared)
    if not rank or not count:
        return
    precision, prior_root, inverse, turned = _matrices(design, space.weights, strengths, rank, prior, move)
    for i in range(count):
        label = shard.first + own[i]
        _combine(direction, i, -1.0, prior.means, min(label, len(prior.means) - 1), 1.0)
        state = block_key(data, label, shard.bounds[1] + (1 << 31))
        for column in range(rank):
            state, spare[i, column] = next_normal(state)
    _multiply(direction, precision, image, waiting)
    _multiply(spare, prior_root, direction, waiting)
    for i in range(count):
        _combine(residual, i, 1.0, image, i, move.relaxation * strengths[i])
        _combine(residual, i, 1.0, direction, i, move.noise * np.sqrt(strengths[i]))
    left = count
    for done in range(5 + rank // 4):
        _multiply(residual, turned, spare, waiting[:left])
        _multiply(spare, inverse, image, waiting[:left])
        before, left = left, 0
        for i in waiting[:before]:
            size = _dot(spare, spare, i)
            least[i] = least[i] if done else tolerance * size
            if size > least[i]:
                _combine(direction, i, size / sizes[i] if done else 0.0, image, i, 1.0)
                sizes[i], waiting[left], left = size, i, left + 1
        if not left:
            break
        _multiply(direction, precision, image, waiting[:left])
        for i in waiting[:left]:
            _combine(image, i, strengths[i], image, i, 0.0)
        _through(shard, own, waiting[:left], direction, design, data, move, space, image, squared[:0])
        for i in waiting[:left]:
            curvature = _dot(direction, image, i)
            length = sizes[i] / curvature if curvature > 0 else 0.0
            _combine(out, own[i], 1.0, direction, i, length)
            _combine(residual, i, 1.0 if length else 0.0, image, i, -length)


@inner
def _through(
    shard: Shard,
    own: Ints,
    waiting: Ints,
    rows: Floats,
    design: Design,
    data: Data,
    move: Move,
    space: _Space,
    out: Floats,
    squared: Floats,
) -> None:
    """Add to `out` each `waiting` label's Gram matrix times its row.

    Given `squared`, write the errors there and the weights to `space`, and add the perturbed gradient.
    """
    weights, products, cells, sums, terms = space
    outer, width, lanes, length = design.outer, out.shape[1], lanes_of(out), len(design.inner_scales)
    for tile in range(0, len(waiting) * len(outer), TILE_ROWS):
        lines = min(TILE_ROWS, len(waiting) * len(outer) - tile)
        for line in range(lines):
            i, k = waiting[(tile + line) // len(outer)], (tile + line) % len(outer)
            for c in range(0, width, lanes):
                store(products, line * width + c, load(rows, i * width + c) * load(outer, k * width + c))
        for start in range(0, length, BLOCK):
            count = min(BLOCK, length - start)
            for t in range(0, count, lanes):
                add_outer_products(
                    products,
                    0,
                    1,
                    width,
                    design.turned,
                    start * width + t,
                    BLOCK,
                    width,
                    cells,
                    t,
                    BLOCK,
                    True,
                )
            for line in range(lines):
                i, k = waiting[(tile + line) // len(outer)], (tile + line) % len(outer)
                at = (i * len(outer) + k) * weights.shape[1] + start
                if len(squared):
                    squared[own[i]] += _weigh_fibre(
                        shard, own[i], k, start, design, data, move, cells[line], terms
                    )
                for t in range(0, count if len(weights) else 0, lanes):
                    if len(squared):
                        store(weights, at + t, load(terms, BLOCK + t))
                    else:
                        store(cells, line * BLOCK + t, load(cells, line * BLOCK + t) * load(weights, at + t))
            for c in range(0, width if len(weights) else 0, lanes):
                add_outer_products(
                    cells,
                    0,
                    1,
                    BLOCK,
                    design.inner,
                    start * width + c,
                    width,
                    count,
                    sums,
                    c,
                    width,
                    not start,
                )
        for line in range(lines):
            i, k = waiting[(tile + line) // len(outer)], (tile + line) % len(outer)
            for c in range(0, width, lanes):
                added = load(sums, line * width + c) * load(outer, k * width + c)
                store(out, i * width + c, load(out, i * width + c) + added)


@inner
def _weigh_fibre(
    shard: Shard,
    index: int,
    k: int,
    start: int,
    design: Design,
    data: Data,
    move: Move,
    cells: Floats,
    terms: Floats,
) -> float:
    """Turn a block of fitted values into their pulls on the step; leave the weights in `terms`."""
    length, row = len(design.inner_scales), data.offset + shard.first + index
    count, first = min(BLOCK, length - start), shard.bounds[index] + k * length + start
    errors, mass, normals, lanes = terms[0], terms[1], terms[3], lanes_of(terms)
    values, given, scales = shard.values[first:], shard.weights[first:], design.inner_scales[start:]
    gain = terms.dtype.type(
        data.precision * design.outer_scales[k] * (data.scales[row] if len(data.scales) else 1)
    )
    for t in range(0, count, lanes):
        store(terms, 2 * BLOCK + t, load(cells, t))
    for t in range(count):
        errors[t], mass[t] = values[t], gain * given[t] * scales[t]
    key = block_key(data, row, k * length + start)
    squared = weigh(shard, first, count, key, data, terms)
    at, stride = np.uint32(key >> np.uint64(20)), np.uint32(key >> np.uint64(40)) | np.uint32(1)
    for t in range(count if move.noise else 0):  # Any two of these are independent.
        normals[t] = NORMALS[(at + np.uint32(t) * stride) & np.uint32(len(NORMALS) - 1)]
    for t in range(0, count, lanes):
        weight = load(mass, t)
        pull = splat(terms, move.relaxation) * weight * load(errors, t)
        store(
            cells,
            t,
            pull + splat(terms, move.noise) * root(weight) * load(normals, t) if move.noise else pull,
        )
    return squared


@helper
def _matrices(
    design: Design, weights: Floats, strengths: Floats, rank: int, prior: Prior, move: Move
) -> tuple[Floats, Floats, Floats, Floats]:
    """The prior's precision, its upper root, the preconditioner's inverse root, and that transposed."""
    outer, width = design.outer, design.outer.shape[1]
    across, along = (
        line_zeros(outer, np.int64(1), len(outer)),
        line_zeros(outer, np.int64(1), weights.shape[1]),
    )
    mass = usual = 0.0
    for i in range(len(strengths)):
        own = 1e-30
        for k in range(len(outer)):
            line, sums = weights[i * len(outer) + k], 0.0
            for t in range(len(design.inner_scales)):
                along[0, t] += line[t]
                sums += line[t]
            across[0, k], own = across[0, k] + sums, own + sums
        mass, usual = mass + own, usual + own * np.log(own / strengths[i])
    first, second = _gram(outer, across[0]), _gram(design.inner, along[0])
    system, given, scale = np.zeros((rank, rank)), np.zeros((rank, rank)), np.exp(usual / mass) / mass**2
    for i in range(rank):
        for j in range(rank):
            given[i, j] = prior.coupled[i, j]
            system[i, j] = scale * first[i, j] * second[i, j] + given[i, j]
        system[i, i] += 16 * np.finfo(outer.dtype).eps * system[i, i] + 1e-30
    inverse, lower = inverse_root(system), cholesky(given) if move.noise else given
    made = line_zeros(outer, 4 * width, width)
    for i in range(rank):
        for j in range(rank):
            made[i, j], made[width + j, i] = given[i, j], lower[i, j]
            made[2 * width + i, j] = made[3 * width + j, i] = inverse[i, j]
    return made[:width], made[width : 2 * width], made[2 * width : 3 * width], made[3 * width :]


@helper
def _gram(rows: Floats, weights: Floats) -> Floats:
    width, count, lanes = rows.shape[1], min(len(rows), len(weights)), lanes_of(rows)
    scaled, gram = line_zeros(rows, count, width), line_zeros(rows, width, width)
    for k in range(count):
        _combine(scaled, k, 0.0, rows, k, float(weights[k]))
    for line in range(0, width, TILE_ROWS):
        for c in range(0, width, lanes):
            add_outer_products(
                scaled, line, width, 1, rows, c, width, count, gram, line * width + c, width, True
            )
    return gram


@inner
def _multiply(rows: Floats, matrix: Floats, out: Floats, waiting: Ints) -> None:
    """Each tile of `rows` that has a waiting one, times the matrix."""
    width, last = len(matrix), -1
    for i in waiting:
        at = i // TILE_ROWS * TILE_ROWS * width
        for c in range(0, width if at > last else 0, lanes_of(out)):
            add_outer_products(rows, at, 1, width, matrix, c, width, width, out, at + c, width, True)
        last = at


@inner
def _combine(target: Floats, row: Count, kept: float, source: Floats, other: Count, amount: float) -> None:
    """A row of `target` becomes `kept` times itself, plus an `amount` of the `other` row of `source`."""
    width = target.shape[1]
    for c in range(0, width, lanes_of(target)):
        own = splat(target, kept) * load(target, row * width + c)
        store(target, row * width + c, own + splat(target, amount) * load(source, other * width + c))


@inner
def _dot(left: Floats, right: Floats, row: Count) -> float:
    width, terms = left.shape[1], splat(left, 0)
    for at in range(row * width, (row + 1) * width, lanes_of(left)):
        terms += load(left, at) * load(right, at)
    return float(total(terms))
