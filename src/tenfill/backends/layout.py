"""Observations sorted once for each mode, in shards that can be solved independently."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.factors import table_offsets
from tenfill.backends.interface import RowSolver, Shard
from tenfill.backends.vector.solver import VectorSolver
from tenfill.data.dataset import Dataset, LocalParts, Parts
from tenfill.data.keys import counting_sort, hash_rows
from tenfill.data.observations import Observations

_ROW_COST = 32  # Solving for a label costs about as much as summing this many observations.


@dataclass(frozen=True)
class Layout:
    """`shards[mode]` holds every observation, sorted by that mode, with values of type `dtype`."""

    data: Dataset
    shards: tuple[Parts[Shard], ...]
    dtype: Any
    backend: type[RowSolver] = VectorSolver

    @staticmethod
    def of(data: Dataset, dtype: Any = np.float32) -> "Layout":
        """Sort a dataset. The shards depend on the data alone, not on the number of threads."""
        shards = []
        for mode, counts in enumerate(data.counts):
            plan = _Plan.of(mode, counts, data.group_size)
            shards.append(data.regroup(plan.route, len(plan.firsts), partial(plan.build, dtype)))
        return Layout(data, tuple(shards), dtype)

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
