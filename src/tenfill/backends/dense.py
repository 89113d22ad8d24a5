"""The back end for tensors with few holes, whose cost grows with the rank and not with its square.

Its shards list every cell of their labels, with a weight of zero in the holes.
"""

from functools import reduce
from itertools import pairwise
from math import prod

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.interface import Shard
from tenfill.backends.vector.gradients import Design, solve_slab
from tenfill.backends.vector.products import BLOCK, line_zeros
from tenfill.backends.vector.solver import VectorSolver
from tenfill.runtime.threads import once

# The share of its possible gain that a step may leave: a draw's variance is then right within 2%.
_DRAW_TOLERANCE, _OPTIMUM_TOLERANCE = 3e-3, 5e-2


def axes_of(shape: tuple[int, ...], mode: int) -> tuple[list[int], list[int]]:
    """The other modes in the order of a shard's cells: the outer ones, then the inner ones."""
    outer = sorted({*range(len(shape))} - {mode}, key=lambda other: (shape[other], other))
    inner = [outer.pop()]
    while len(outer) > 1 and prod(shape[other] for other in inner) < BLOCK / 2:
        inner.insert(0, outer.pop())
    return outer, inner


class DenseSolver(VectorSolver):
    """For priors without a base, and steps that need not stay in the orthant."""

    def _run(self, shard: Shard, rank: int) -> tuple[Floats, Floats, Floats]:
        (data, prior, move), labels = self._arguments, len(shard.bounds) - 1
        own = np.flatnonzero(move.active[shard.first :][:labels]) if len(move.active) else np.arange(labels)
        rows, squared = data.table[data.offset + shard.first :][:labels].copy(), np.zeros(labels)
        tolerance = _OPTIMUM_TOLERANCE if self.step.seed is None else _DRAW_TOLERANCE
        solve_slab(shard, own, self._design, data, rank, prior, move, tolerance, rows, squared)
        return rows, squared * self.refines, rows[:0]

    @once
    def _design(self) -> Design:
        table, scales = self.factors.table, self._arguments[0].scales
        outer, products = self._products(table)
        inner, turned = line_zeros(table, 2, -(-len(products) // BLOCK) * BLOCK * table.shape[1])
        inner[: products.size] = products.ravel()
        turned[:] = inner.reshape(-1, BLOCK, table.shape[1]).swapaxes(1, 2).ravel()
        sizes = (
            self._products(scales[:, None])
            if len(scales)
            else [np.ones(len(own), table.dtype) for own in (outer, products)]
        )
        inner, turned = inner.reshape(-1, table.shape[1]), turned.reshape(-1, table.shape[1])
        return Design(outer, inner, turned, sizes[0].ravel(), sizes[1].ravel())

    def _products(self, table: Floats) -> list[Floats]:
        """The Khatri-Rao products of a table's rows over the outer modes, and over the inner ones."""
        parts, width = (
            [table[start:end] for start, end in pairwise(self.factors.offsets.tolist())],
            table.shape[1],
        )
        return [
            reduce(lambda left, right: (left[:, None] * right).reshape(-1, width), [parts[m] for m in modes])
            if modes
            else np.ones((1, width), table.dtype)
            for modes in axes_of(self.factors.shape, self.mode)
        ]
