"""Dense and sparse three-way tensors behind one interface, and their best rank-one terms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors, table_rows
from tenfill.backends.vector.products import rank_one_sums
from tenfill.data.keys import counting_sort
from tenfill.errors import LimitError
from tenfill.runtime.threads import parallel_map
from tenfill.sos.atoms import Atoms, khatri_rao

MAX_DENSE_CELLS = 2**27
_TASK_ENTRIES = 1 << 16


def other_modes(mode: int) -> list[int]:
    """The two modes besides this one, in order."""
    return [other for other in range(3) if other != mode]


class Tensor(ABC):
    """A tensor of this `shape`, whose stored entries are `values`, (count,)."""

    shape: tuple[int, ...]
    values: Floats

    @abstractmethod
    def contract(self, factors: Sequence[Floats], mode: int) -> Floats:
        """Contract with the other two modes' factors, column by column: (shape[mode], rank)."""

    @abstractmethod
    def unfolding(self, mode: int) -> Floats | sparse.csr_array:
        """The matrix with a row for each label of `mode`. Empty columns may be left out."""

    @abstractmethod
    def cells(self, entries: Ints) -> Ints:
        """The cells, (n, 3), of some of `values`."""

    @abstractmethod
    def dense(self) -> Floats:
        """Every entry."""


class DenseTensor(Tensor):
    """A tensor held whole."""

    def __init__(self, array: Floats) -> None:
        self.shape, self.values = array.shape, array.ravel()

    def contract(self, factors: Sequence[Floats], mode: int) -> Floats:
        first, second, third = factors
        if mode == 2:
            return self.values.reshape(-1, self.shape[2]).T @ khatri_rao(first, second)
        fibres = (self.values.reshape(-1, self.shape[2]) @ third).reshape(*self.shape[:2], third.shape[1])
        return (
            np.einsum("ijr,jr->ir", fibres, second) if mode == 0 else np.einsum("ijr,ir->jr", fibres, first)
        )

    def unfolding(self, mode: int) -> Floats:
        return np.moveaxis(self.dense(), mode, 0).reshape(self.shape[mode], -1)

    def cells(self, entries: Ints) -> Ints:
        return np.column_stack(np.unravel_index(entries, self.shape))

    def dense(self) -> Floats:
        return self.values.reshape(self.shape)


class Pattern:
    """Distinct cells, `coords` (n, 3) int32, with the sort by each mode that a contraction needs."""

    def __init__(self, coords: Ints, shape: tuple[int, ...]) -> None:
        self.coords, self.shape = coords, shape

    @staticmethod
    def of(coords: Ints, shape: tuple[int, ...]) -> tuple["Pattern", Ints]:
        """The distinct cells among `coords`, and the position of each row among them."""
        if prod(shape) >= 2**63:
            raise LimitError(f"A tensor of shape {shape} has more cells than 64 bits can count.")
        keys, positions = np.unique(np.ravel_multi_index(tuple(coords.T), shape), return_inverse=True)
        return Pattern(np.column_stack(np.unravel_index(keys, shape)).astype(np.int32), shape), positions

    def fibres(self, mode: int) -> tuple[Ints, Ints]:
        """A number for each fibre along `mode` that holds a cell, and each cell's place among them."""
        left, right = other_modes(mode)
        keys = self.coords[:, left].astype(np.int64) * self.shape[right] + self.coords[:, right]
        return np.unique(keys, return_inverse=True)

    def is_dense_at(self, rank: int) -> bool:
        """Whether this many atoms are handled faster by matrix products over every cell."""
        return rank > 64 and prod(self.shape) <= min(6 * len(self.coords), 2**22)

    @cached_property
    def by_mode(self) -> list[tuple[Ints, Ints, Ints]]:
        """For each mode: the order of the cells, the bounds of each label, and the others' table rows."""
        rows = table_rows(self.coords, self.shape)
        sorts = [counting_sort(self.coords[:, mode], size) for mode, size in enumerate(self.shape)]
        return [
            (order, bounds, rows[other_modes(mode)].take(order, axis=1))
            for mode, (order, bounds) in enumerate(sorts)
        ]


class SparseTensor(Tensor):
    """A tensor that is zero outside a pattern."""

    def __init__(self, pattern: Pattern, values: Floats) -> None:
        self.pattern, self.shape, self.values = pattern, pattern.shape, values
        self._sorted: dict[int, Floats] = {}

    @staticmethod
    def of(coords: Ints, values: Floats, shape: tuple[int, ...]) -> "SparseTensor":
        """The tensor with these entries, those of a repeated cell added up."""
        pattern, positions = Pattern.of(coords, shape)
        return SparseTensor(pattern, np.bincount(positions, values).astype(float))

    def contract(self, factors: Sequence[Floats], mode: int) -> Floats:
        if self.pattern.is_dense_at(factors[0].shape[1]):
            return DenseTensor(self.dense()).contract(factors, mode)
        order, bounds, rows = self.pattern.by_mode[mode]
        if mode not in self._sorted:
            self._sorted[mode] = self.values.take(order)
        stacked = Factors.of(factors)
        out = np.zeros((self.shape[mode], 2, stacked.table.shape[1]))
        cuts = [*np.searchsorted(bounds, range(0, len(order), _TASK_ENTRIES)).tolist(), len(out)]

        def fill(task: int) -> None:
            first, stop = cuts[task : task + 2]
            rank_one_sums(stacked.table, bounds[first : stop + 1], rows, self._sorted[mode], out[first:stop])

        parallel_map(fill, range(len(cuts) - 1))
        return out[:, 0, : stacked.rank]

    def unfolding(self, mode: int) -> sparse.csr_array:
        fibres, columns = self.pattern.fibres(mode)
        places = self.pattern.coords[:, mode], columns
        return sparse.csr_array((self.values, places), (self.shape[mode], len(fibres)))

    def cells(self, entries: Ints) -> Ints:
        return self.pattern.coords[entries]

    def dense(self) -> Floats:
        array = np.zeros(self.shape)
        array[tuple(self.pattern.coords.T)] = self.values
        return array


def slice_mass(tensor: Floats) -> float:
    """The nuclear norms of the slices along the shortest mode, summed. No degree's norm is higher."""
    return float(np.linalg.svd(np.moveaxis(tensor, int(np.argmin(tensor.shape)), 0), compute_uv=False).sum())


def peaks(
    tensor: Tensor, count: int, steps: int, rng: np.random.Generator, starts: Atoms | None = None
) -> Atoms:
    """Local maxima of <tensor, x (x) y (x) z> on the spheres, as atoms weighted by it, the highest first.

    Power iteration runs for up to `steps` from `starts` and from `count` further points. A quarter of
    those lie at the largest entries, where the maxima of a very sparse tensor are; the rest are random.
    """
    factors = [rng.standard_normal((size, count)) for size in tensor.shape]
    if spikes := min(count // 4, len(tensor.values)):
        cells = tensor.cells(np.argpartition(-np.abs(tensor.values), spikes - 1)[:spikes])
        for factor, labels in zip(factors, cells.T, strict=True):
            factor[:, :spikes] = np.arange(len(factor))[:, None] == labels
    if starts is not None:
        factors = [np.hstack(pair) for pair in zip(factors, starts.factors, strict=True)]
    heights = np.zeros(factors[0].shape[1])
    for _ in range(steps):
        before = heights
        for mode in range(3):
            better = tensor.contract(factors, mode)
            heights = np.sqrt(np.einsum("ir,ir->r", better, better))
            factors[mode] = better / np.where(heights > 0, heights, 1)
        if (np.abs(heights - before) <= 1e-9 * heights).all():
            break
    return Atoms(heights, tuple(factors)).select(np.argsort(-heights)[: np.count_nonzero(heights)])
