"""The back end that uses this processor's vector instructions."""

from functools import cache
from typing import Any

import numba
import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.backends.interface import RowSolver, Shard, Weighting
from tenfill.backends.vector.rows import solve_shard
from tenfill.backends.vector.weights import NORMALS, Data, Move, Prior
from tenfill.runtime.threads import once


class VectorSolver(RowSolver):
    """Hands the kernel its arguments, in the factors' precision and padded as their table is."""

    def solve(self, shard: Shard) -> tuple[Floats, Floats]:
        rows, squared, _ = self._run(shard, self.factors.rank)
        return rows[:, : self.factors.rank], squared

    def sums(self, shard: Shard) -> tuple[Floats, Floats]:
        rank = self.factors.rank
        _, squared, sums = self._run(shard, rank)
        lower = np.tril(sums[:rank, :rank])
        return np.vstack([lower + np.tril(lower, -1).T, sums[-1, :rank]]), squared

    def errors(self, shard: Shard) -> Floats:
        return self._run(shard, 0)[1]

    def _run(self, shard: Shard, rank: int) -> tuple[Floats, Floats, Floats]:
        data, prior, move = self._arguments
        start, labels = data.offset + shard.first, len(shard.bounds) - 1
        rows, squared = data.table[start : start + labels].copy(), np.zeros(labels)
        return rows, squared, solve_shard(shard, data, rank, prior, move, rows, squared)

    @once
    def _arguments(self) -> tuple[Data, Prior, Move]:
        table, prior, step = self.factors.table, self.prior, self.step
        means = prior.means
        if means.shape[1] < table.shape[1]:
            means = np.zeros((len(means), table.shape[1]), table.dtype)
            means[:, : prior.means.shape[1]] = prior.means
        active = np.empty(0, bool) if step.active is None else step.active
        return (
            kernel_data(self.factors, self.mode, bool(self.refines), step.seed, self.weighting),
            Prior(*(_flat(own, table.dtype) for own in (prior.base, prior.coupled, prior.strength, means))),
            Move(active, float(step.relaxation), step.noise, bool(step.nonneg)),
        )


def kernel_data(
    factors: Factors, mode: int, refines: bool, seed: int | None, weighting: Weighting | None
) -> Data:
    """The factors and the weighting, as the kernel takes them. It reads both in place, where it can."""
    dtype, head = factors.table.dtype, (factors.table, int(factors.offsets[mode]), refines, int(seed or 0))
    if weighting is None:
        nothing = _flat(None, dtype)
        return Data(*head, 0, nothing, nothing, 1.0, nothing, 1.0)
    return Data(
        *head,
        _address(weighting.likelihood.working, dtype),
        _flat(weighting.likelihood.parameters, dtype),
        _normals(dtype, seed is not None),
        float(weighting.precision),
        _flat(weighting.scales, dtype),
        float(weighting.share),
    )


def _flat(array: Floats | None, dtype: np.dtype[Any]) -> Floats:
    return np.empty(0, dtype) if array is None else np.ascontiguousarray(array, dtype)


@cache
def _address(working: Any, dtype: np.dtype[Any]) -> int:
    """Where this process holds a likelihood's machine code."""
    signature = (numba.from_dtype(dtype)[::1],) * 5
    working.compile(signature)
    compiled = working.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@cache
def _normals(dtype: np.dtype[Any], random: bool) -> Floats:
    return (NORMALS * random).astype(dtype)
