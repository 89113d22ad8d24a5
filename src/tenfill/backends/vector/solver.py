"""The back end that uses this processor's vector instructions."""

from functools import cache, cached_property
from typing import Any

import numba
import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.interface import RowSolver, Shard
from tenfill.backends.vector.rows import NORMALS, Data, Move, Prior, solve_shard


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

    @cached_property
    def _arguments(self) -> tuple[Data, Prior, Move]:
        table, prior, weighting, step = self.factors.table, self.prior, self.weighting, self.step
        nothing = np.empty(0, table.dtype)

        def flat(array: Floats | None) -> Floats:
            return nothing if array is None else np.ascontiguousarray(array, table.dtype)

        weighing = 0, nothing, nothing, 1.0, nothing, 1.0
        if weighting is not None:
            weighing = (
                _address(weighting.likelihood.working, table.dtype),
                flat(weighting.likelihood.parameters),
                _normals(table.dtype, step.seed is not None),
                float(weighting.precision),
                flat(weighting.scales),
                float(weighting.share),
            )
        means = np.zeros((len(prior.means), table.shape[1]), table.dtype)
        means[:, : prior.means.shape[1]] = prior.means
        active = np.empty(0, bool) if step.active is None else step.active
        return (
            Data(
                table,
                int(self.factors.offsets[self.mode]),
                bool(self.refines),
                int(step.seed or 0),
                *weighing,
            ),
            Prior(flat(prior.base), flat(prior.coupled), flat(prior.strength), means),
            Move(active, float(step.relaxation), step.noise, bool(step.nonneg)),
        )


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
