"""Products of factor rows, and the sums that are taken over them.

A *table* stacks the factors of all modes, (sum of mode sizes, width), padded with zero columns
to `simd.padded_width`. `rows`, (n_factors, n) int32, names the table rows to multiply for each
of n observations. One compiled loop thus serves every rank and number of modes.
"""

from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.vector.simd import lanes_of, load, prefetch, splat, store, total
from tenfill.runtime.jit import inner, kernel

# Numba compiles a function anew for each literal that it is passed, so kernels pass constants as np.int64.
Count = int | np.int64

BLOCK = 64  # Observations whose products are held at once: they stay in the first-level cache.
_CACHED_BYTES = 1 << 20  # The rows of a larger table are worth fetching a block ahead.


@kernel
def line_zeros(like: Floats, rows: Count, columns: Count) -> Floats:
    """Zeros of the kind in `like` that start on a cache line, so that no vector straddles two."""
    raw = np.zeros(rows * columns + 16, like.dtype)
    start = -np.int64(raw.ctypes.data) % 64 // like.itemsize
    return raw[start : start + rows * columns].reshape(rows, columns)


@inner
def gather_products(table: Floats, rows: Ints, start: int, count: int, out: Floats) -> None:
    """Write the products of observations `start` to `start + count` to the first rows of `out`."""
    width, factors = table.shape[1], len(rows)
    ahead, far = np.uint64(min(BLOCK, rows.shape[1] - start - count)), table.nbytes > _CACHED_BYTES
    for column in range(0, width, lanes_of(table)):
        if factors == 1:
            for t in range(count):
                store(out, t * width + column, load(table, rows[0, np.uint64(start + t)] * width + column))
            continue
        for t in range(count):
            at = np.uint64(start + t)  # Unsigned, which spares the test for a negative index.
            first, second = rows[0, at] * width + column, rows[1, at] * width + column
            store(out, t * width + column, load(table, first) * load(table, second))
            if far:
                prefetch(table, rows[0, at + ahead] * width + column)
                prefetch(table, rows[1, at + ahead] * width + column)
        for factor in range(2, factors):
            for t in range(count):
                at = np.uint64(start + t)
                product = load(out, t * width + column) * load(table, rows[factor, at] * width + column)
                store(out, t * width + column, product)
                if far:
                    prefetch(table, rows[factor, at + ahead] * width + column)


@inner
def dot_products(products: Floats, count: int, table: Floats, row: Count, out: Floats) -> None:
    """The dot product of a table row with each of the first `count` products."""
    width, lanes = table.shape[1], lanes_of(table)
    first = load(table, row * width)
    for t in range(count):
        terms = load(products, t * width) * first
        column = lanes
        while column < width:
            terms += load(products, t * width + column) * load(table, row * width + column)
            column += lanes
        out[t] = total(terms)


@inner
def combine(products: Floats, column: int, count: int, width: int, amounts: Floats) -> Any:
    """The sum of `amounts[t]` times the vector at `column` of product t, in four chains that overlap."""
    a = b = c = d = splat(products, 0)
    for t in range(0, count - 3, 4):
        at, index = t * width + column, np.uint32(t)
        a += load(products, at) * splat(products, amounts[index])
        b += load(products, at + width) * splat(products, amounts[index + np.uint32(1)])
        c += load(products, at + 2 * width) * splat(products, amounts[index + np.uint32(2)])
        d += load(products, at + 3 * width) * splat(products, amounts[index + np.uint32(3)])
    for t in range(count - count % 4, count):
        a += load(products, t * width + column) * splat(products, amounts[t])
    return (a + b) + (c + d)


@kernel
def sum_products(table: Floats, rows: Ints, out: Floats) -> None:
    """Write each observation's CP value to `out`, (n,)."""
    products = line_zeros(table, np.int64(BLOCK), table.shape[1])
    ones = np.ones((1, table.shape[1]), table.dtype)
    for start in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - start)
        gather_products(table, rows, start, count, products)
        dot_products(products, count, ones, np.int64(0), out[start:])


@kernel
def rank_one_sums(table: Floats, bounds: Ints, rows: Ints, values: Floats, out: Floats) -> None:
    """Add up value * product and product ** 2, column by column, over each run in `bounds`.

    `out` is (runs, 2, width). Their ratio is one least-squares step for `width` rank-one models.
    """
    width = table.shape[1]
    products = line_zeros(table, np.int64(BLOCK), width)
    for run in range(len(bounds) - 1):
        for start in range(bounds[run], bounds[run + 1], BLOCK):
            count = min(BLOCK, bounds[run + 1] - start)
            gather_products(table, rows, start, count, products)
            for column in range(0, width, lanes_of(table)):
                at = 2 * run * width + column
                linear, square = load(out, at), load(out, at + width)
                for t in range(count):
                    product = load(products, t * width + column)
                    linear += product * splat(table, values[start + t])
                    square += product * product
                store(out, at, linear)
                store(out, at + width, square)
