"""CP factors, stacked in the table that the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.vector.products import line_zeros, sum_products
from tenfill.backends.vector.simd import padded_width
from tenfill.errors import InputError
from tenfill.runtime.threads import in_chunks


@dataclass(frozen=True)
class Factors:
    """`factors[mode]` is a (mode size, rank) view of `stacked`, which holds all the modes end to end.

    That in turn is a view of `table`, which is aligned and padded with zeros for this machine's
    kernels. A pickle holds the plain factors, and so suits any other.
    """

    table: Floats
    shape: tuple[int, ...]
    rank: int

    @staticmethod
    def zeros(shape: Sequence[int], rank: int, dtype: Any) -> "Factors":
        """Factors of this shape, all zero."""
        table = line_zeros(np.empty((0, 0), dtype), int(sum(shape)), padded_width(rank, dtype))
        return Factors(table, tuple(shape), rank)

    @staticmethod
    def of(matrices: Sequence[Floats], dtype: Any = np.float64) -> "Factors":
        """A copy of one (mode size, rank) matrix for each mode."""
        factors = Factors.zeros([len(matrix) for matrix in matrices], matrices[0].shape[1], dtype)
        for mode, matrix in enumerate(matrices):
            factors[mode][:] = matrix
        return factors

    @staticmethod
    def unstack(stacked: Floats, shape: Sequence[int]) -> "Factors":
        """A copy of the (sum of mode sizes, rank) matrix that holds all the factors."""
        factors = Factors.zeros(shape, stacked.shape[1], stacked.dtype)
        factors.stacked[:] = stacked
        return factors

    def __getstate__(self) -> tuple[Floats, tuple[int, ...]]:
        return np.ascontiguousarray(self.stacked), self.shape

    def __setstate__(self, state: tuple[Floats, tuple[int, ...]]) -> None:
        vars(self).update(vars(Factors.unstack(*state)))

    @property
    def stacked(self) -> Floats:
        """The rows of all the modes: (sum of mode sizes, rank)."""
        return self.table[:, : self.rank]

    @property
    def dtype(self) -> type:
        """The precision of the factors."""
        return self.table.dtype.type

    @cached_property
    def offsets(self) -> Ints:
        """Where each mode starts in the table, and where the last one ends."""
        return table_offsets(self.shape)

    def __getitem__(self, mode: int) -> Floats:
        return self.table[self.offsets[mode] : self.offsets[mode + 1], : self.rank]

    @property
    def matrices(self) -> list[Floats]:
        """The factor of each mode, as views."""
        return [self[mode] for mode in range(len(self.shape))]

    @property
    def norms(self) -> Floats:
        """The length of each column of each factor: (n_modes, rank)."""
        return np.sqrt([np.einsum("ir,ir->r", matrix, matrix, dtype=float) for matrix in self.matrices])

    def copy(self) -> "Factors":
        """The same factors in a table of their own."""
        return Factors.unstack(self.stacked, self.shape)

    def select(self, components: Any) -> "Factors":
        """A copy of the components that an index, a mask or a slice picks."""
        return Factors.unstack(self.stacked[:, components], self.shape)

    def beside(self, other: "Factors") -> "Factors":
        """These components followed by those of `other`."""
        return Factors.unstack(np.hstack([self.stacked, other.stacked], dtype=self.dtype), self.shape)

    def balance(self) -> None:
        """Give each component one length in every mode, which keeps the tensor and lowers a ridge penalty."""
        norms = self.norms
        shared = np.prod(norms ** (1 / len(self.shape)), axis=0)
        for matrix, scale in zip(self.matrices, shared / np.where(norms > 0, norms, 1), strict=True):
            matrix *= scale.astype(matrix.dtype)

    def values(self, coords: Ints) -> Floats:
        """The tensor's entries at `coords`, (n, n_modes), in the table's precision."""
        return in_chunks(lambda rows: self.sums(table_rows(coords[rows], self.shape)), len(coords))

    def sums(self, rows: Ints) -> Floats:
        """The entries at the cells whose `table_rows` these are."""
        out: Floats = np.empty(rows.shape[1], self.dtype)
        sum_products(self.table, rows, out)
        return out


def table_offsets(shape: tuple[int, ...]) -> Ints:
    """Where each mode starts in a table that stacks the factors, and where the last one ends."""
    return np.cumsum([0, *shape], dtype=np.int32)


def table_rows(coords: Ints, shape: tuple[int, ...]) -> Ints:
    """Cells, (n, n_modes), as the (n_modes, n) table rows that the kernels take, checked against `shape`."""
    rows = np.array(coords.T, np.int32, order="C")
    if len(rows) != len(shape) or (rows.view(np.uint32).max(axis=1, initial=0) >= shape).any():
        raise InputError(f"Cells lie outside the model's shape, {shape}.")
    rows += table_offsets(shape)[:-1, None]
    return rows
