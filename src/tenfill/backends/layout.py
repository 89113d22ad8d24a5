"""Observations sorted once for each mode, in shards that can be solved independently."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.dense import DenseSolver, axes_of
from tenfill.backends.factors import table_offsets
from tenfill.backends.interface import RowSolver, Shard
from tenfill.backends.vector.solver import VectorSolver
from tenfill.data.dataset import Dataset, LocalDataset, LocalParts, Parts
from tenfill.data.keys import counting_sort, hash_rows
from tenfill.data.observations import Observations
from tenfill.runtime.threads import chunks, once, parallel_map

_ROW_COST = 32  # Solving for a label costs about as much as summing this many observations.
# The dense solver pays if the share of observed cells, times the rank plus 8, is as large: in a draw, and in
# least squares. It also needs rows that outnumber the rank, and work that outweighs the interpreter's.
_DENSE_DRAW, _DENSE_OPTIMUM = 18, 6
_LEAST_DENSITY, _LEAST_ROWS_A_COLUMN, _LEAST_DENSE_WORK = 0.25, 1.5, 4e7
_SLAB_CELLS = 1 << 17


@dataclass(frozen=True)
class Layout:
    """`shards[mode]` holds every observation, sorted by that mode, with values of type `dtype`.

    They are made when they are first needed, by `sort` if that is given.
    """

    data: Dataset
    dtype: Any
    backend: type[RowSolver] = VectorSolver
    sort: Callable[[], tuple[Parts[Shard], ...]] | None = None

    @staticmethod
    def of(data: Dataset, dtype: Any = np.float32) -> "Layout":
        """The layout of a dataset. The shards depend on the data alone, not on the number of threads."""
        return Layout(data, dtype)

    @once
    def shards(self) -> tuple[Parts[Shard], ...]:
        """The shards of each mode."""
        if self.sort:
            return self.sort()
        data = self.data
        plans = [_Plan.of(mode, counts, data.group_size) for mode, counts in enumerate(data.counts)]
        return tuple(
            data.regroup(plan.route, len(plan.firsts), partial(plan.build, self.dtype)) for plan in plans
        )

    def route(
        self, mode: int, rank: int, is_draw: bool, is_special: bool = False
    ) -> tuple[Parts[Shard], type[RowSolver]]:
        """The shards and the back end for a step. One that `is_special` is not for the dense solver."""
        if not is_special and self.is_dense(mode, rank, is_draw):
            return self._slabs[mode], DenseSolver
        return self.shards[mode], self.backend

    def is_dense(self, mode: int, rank: int, is_draw: bool) -> bool:
        """Whether the dense solver can take a step, and is the quicker."""
        size = self.data.size
        return (
            size / prod(self.shape)
            >= max((_DENSE_DRAW if is_draw else _DENSE_OPTIMUM) / (rank + 8), _LEAST_DENSITY)
            and size
            >= max(_LEAST_ROWS_A_COLUMN * rank * self.shape[mode], _LEAST_DENSE_WORK / (rank + 8) ** 2)
            and self.backend is VectorSolver
            and bool(self._slabs)
        )

    @once
    def _slabs(self) -> list[Parts[Shard]]:
        """Each mode's shards for the dense solver; none unless the rows are here, and no cell repeats."""
        if not isinstance(self.data, LocalDataset):
            return []
        rows, shape = self.data.observations, self.shape
        cells = rows.coords @ np.cumprod([1, *shape[:0:-1]])[::-1]
        values, weights = np.zeros((2, prod(shape)), self.dtype)
        values[cells], weights[cells] = rows.values, 1 if rows.weights is None else rows.weights
        if np.count_nonzero(weights) < len(rows):
            return []
        ranges = np.zeros((0 if rows.ranges is None else len(values), 2), self.dtype)
        if rows.ranges is not None:
            ranges[cells] = rows.ranges

        arrays = [own.reshape(*shape, -1) for own in (values, weights, ranges)]
        return parallel_map(partial(_slabs_of, arrays), range(len(shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return self.data.shape

    def joined(self) -> Shard | None:
        """A copy of all the shards in one, whose labels are the table rows; if they are here, and whole."""
        if not all(isinstance(parts, LocalParts) for parts in self.shards):
            return None
        shards = [shard for parts in self.shards for shard in parts.map(Shard._make)]
        if any(shard.is_partial for shard in shards):
            return None
        _, _, bounds, rows, *others = zip(*shards, strict=True)
        counts = np.concatenate([[0], *map(np.diff, bounds)])
        return Shard(0, False, np.cumsum(counts), np.hstack(rows), *map(np.concatenate, others))


def _slabs_of(arrays: list[Floats], mode: int) -> Parts[Shard]:
    """One mode's dense shards, from the values, weights and ranges as tensors with one more axis."""
    shape, cells = arrays[0].shape[:-1], arrays[0].size
    outer, inner = axes_of(shape, mode)
    turned, shards = [own.transpose(mode, *outer, *inner, -1) for own in arrays], []
    for span in chunks(shape[mode], -(-shape[mode] // -(-cells // _SLAB_CELLS))):
        values, weights, ranges = (own[span].ravel() for own in turned)
        bounds, rows = np.arange(0, len(values) + 1, cells // shape[mode]), np.empty((0, 0), np.int32)
        shards.append(Shard(span.start, False, bounds, rows, values, weights, ranges.reshape(-1, 2)))
    return LocalParts(shards)


@dataclass(frozen=True)
class _Plan:
    """Shard s has labels `firsts[s]` to `ends[s]`; label i goes to `spread[i]` shards from `home[i]`."""

    mode: int
    home: Ints
    spread: Ints
    firsts: Ints
    ends: Ints
    is_partial: Bools

    @staticmethod
    def of(mode: int, counts: Ints, size: int) -> "_Plan":
        spread = np.maximum(counts // size, 1)
        cost = np.cumsum(counts + _ROW_COST)
        stretch = cost // (size * min(cost[-1] // max(counts.sum(), 1), 4))
        alone = spread > 1
        opens = np.concatenate([[True], (np.diff(stretch) > 0) | alone[1:] | alone[:-1]])
        starts = np.flatnonzero(opens)
        copies = spread[starts]
        home = (np.cumsum(copies) - copies)[np.cumsum(opens) - 1].astype(np.int32)
        per_shard = (
            np.repeat(array, copies) for array in (starts, np.append(starts[1:], len(counts)), copies > 1)
        )
        return _Plan(mode, home, spread.astype(np.uint64), *per_shard)

    def route(self, part: Observations) -> Ints:
        labels = part.coords[:, self.mode]
        if not self.is_partial.any():
            return self.home[labels]
        which = hash_rows(part.coords, range(len(part.shape))) % self.spread[labels]
        return self.home[labels] + which.astype(np.int32)

    def build(self, dtype: Any, shard: int, part: Observations) -> Shard:
        first = int(self.firsts[shard])
        order, bounds = counting_sort(part.coords[:, self.mode] - first, self.ends[shard] - first)
        part = part.take(order)
        offsets = table_offsets(part.shape)
        rows = np.stack([part.coords[:, m] + offsets[m] for m in range(len(part.shape)) if m != self.mode])
        weights: Floats = np.empty(0, dtype) if part.weights is None else part.weights.astype(dtype)
        ranges: Floats = (
            np.empty((0, 2), dtype) if part.ranges is None else np.ascontiguousarray(part.ranges, dtype)
        )
        return Shard(
            first, bool(self.is_partial[shard]), bounds, rows, part.values.astype(dtype), weights, ranges
        )
