"""The operator M(V) = sum_i G_i V' G_i over the slices G_i of a tensor.

On a rank-one matrix, <y z', M(y z')> is the sum of the squares (y' G_i z)^2. Pairing the two slices
crosswise is what makes its spectrum smaller than the unfolding's.
"""

from abc import ABC, abstractmethod
from math import prod

import numpy as np
from scipy import sparse

from tenfill.arrays import Floats, Ints
from tenfill.data.keys import counting_sort, runs
from tenfill.runtime.jit import kernel
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.sos.tensors import MAX_DENSE_CELLS, SparseTensor, Tensor, other_modes

_DENSE_SHARE = 0.1
_TASK_ROWS = 48  # These rows of the result stay in cache while the slices stream past.


class SliceSquares(ABC):
    """M for the slices along one mode. It acts on matrices of this `shape`, each in about `work` steps.

    `unfolding` has each slice as a row.
    """

    shape: tuple[int, ...]
    unfolding: Floats | sparse.csr_array
    work: float

    @staticmethod
    def of(tensor: Tensor, mode: int) -> "SliceSquares":
        """The faster form for this tensor."""
        cells = prod(tensor.shape)
        if isinstance(tensor, SparseTensor) and (
            len(tensor.values) < _DENSE_SHARE * cells or cells > MAX_DENSE_CELLS
        ):
            return _SparseSquares(tensor, mode)
        return _DenseSquares(np.moveaxis(tensor.dense(), mode, 0))

    @abstractmethod
    def __call__(self, matrix: Floats) -> Floats:
        """M(matrix)."""

    @abstractmethod
    def symmetry(self) -> float:
        """The inner product of square slices with their transposes, which is the trace of M(I)."""


class _DenseSquares(SliceSquares):
    def __init__(self, slices: Floats) -> None:
        self.shape, self.unfolding = slices.shape[1:], slices.reshape(len(slices), -1)
        self.work = slices.size * min(self.shape) / 6
        self._flipped = self.shape[0] > self.shape[1]  # The product in between is then the smaller one.
        self._slices = np.ascontiguousarray(slices.transpose(0, 2, 1) if self._flipped else slices)

    def __call__(self, matrix: Floats) -> Floats:
        matrix = matrix.T if self._flipped else matrix
        rows, columns = matrix.shape

        def total(part: slice) -> Floats:
            stacked = self._slices[part].reshape(-1, columns)
            between = (stacked @ matrix.T).reshape(-1, rows, rows)
            return between.transpose(1, 0, 2).reshape(rows, -1) @ stacked

        length = max(1 + (1 << 19) // matrix.size, len(self._slices) // 32)
        out = np.sum(parallel_map(total, chunks(len(self._slices), length)), axis=0)
        return out.T if self._flipped else out

    def symmetry(self) -> float:
        return float(np.einsum("ijk,ikj->", self._slices, self._slices))


class _SparseSquares(SliceSquares):
    def __init__(self, tensor: SparseTensor, mode: int) -> None:
        coords, (left, right) = tensor.pattern.coords, other_modes(mode)
        self.shape = (tensor.shape[left], tensor.shape[right])
        by_row = counting_sort(coords[:, left], self.shape[0])[0]
        by_slice, self._bounds = counting_sort(coords[by_row, mode], tensor.shape[mode])
        order = by_row[by_slice]
        self._rows, self._columns = (coords[order, other].astype(np.uint32) for other in (left, right))
        self._values = tensor.values[order]
        places = self._rows.astype(np.int64) * self.shape[1] + self._columns
        self.unfolding = sparse.csr_array(
            (self._values, places, self._bounds), (tensor.shape[mode], prod(self.shape))
        )
        slice_of = coords[order, mode].astype(np.int64)
        fibres = runs(slice_of * self.shape[0] + self._rows)[:-1]
        sizes = np.diff(self._bounds).astype(float)
        self.work = float(sizes[slice_of[fibres]].sum() + sizes @ np.minimum(sizes, self.shape[0] / 4))

    def __call__(self, matrix: Floats) -> Floats:
        transposed, out = np.ascontiguousarray(matrix.T), np.zeros(self.shape)

        def fill(part: slice) -> None:
            entries = self._bounds, self._rows, self._columns, self._values
            _add_slice_squares(*entries, transposed, part.start, part.stop, out)

        parallel_map(fill, chunks(len(out), max(_TASK_ROWS, len(out) // 64)))
        return out

    def symmetry(self) -> float:
        size = self.shape[0]
        starts = np.repeat(np.arange(len(self._bounds) - 1) * size**2, np.diff(self._bounds))
        keys, mirrored = (
            starts + major * np.int64(size) + minor
            for major, minor in ((self._rows, self._columns), (self._columns, self._rows))
        )
        _, own, mirror = np.intersect1d(keys, mirrored, assume_unique=True, return_indices=True)
        return float(self._values[own] @ self._values[mirror])


@kernel
def _add_slice_squares(
    bounds: Ints,
    rows: Ints,
    columns: Ints,
    values: Floats,
    transposed: Floats,
    first: int,
    stop: int,
    out: Floats,
) -> None:
    """Add rows `first` to `stop` of M(V) to `out`, given V'. Entries are sorted by slice, then by row."""
    combined = np.empty(len(out))
    for index in range(len(bounds) - 1):
        low, high = bounds[index], bounds[index + 1]
        entry, above = low, high
        while entry < above:  # Bisect for the slice's first entry in these rows.
            middle = (entry + above) // 2
            entry, above = (middle + 1, above) if rows[middle] < first else (entry, middle)
        while entry < high and rows[entry] < stop:
            row, end = rows[entry], entry + 1
            # Summing a row's entries first pays when the slice is long beside a row of V'.
            while end < high and rows[end] == row and 4 * (high - low) > len(out):
                end += 1
            source, gain = transposed[columns[entry]], values[entry]
            for further in range(entry + 1, end):
                added, weight = transposed[columns[further]], values[further]
                for position in range(len(combined)):
                    combined[position] = gain * source[position] + weight * added[position]
                source, gain = combined, 1.0
            target = out[row]
            for other in range(np.uint64(low), np.uint64(high)):
                target[columns[other]] += gain * values[other] * source[rows[other]]
            entry = end
