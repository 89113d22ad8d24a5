"""The holes' precision under the first-order autoregression that is nearest to a spectrum.

A hole then depends only on holes at its own step and the next, so any pattern of them has a sparse Cholesky
factor. That is the preconditioner of the exact solve, and it gives each hole's variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.runtime.jit import kernel
from tenfill.series.spectrum import Spectrum


@dataclass(frozen=True)
class MarkovFactor:
    """Hole j has the flat index `cells[j]`. Its column of the factor, from the diagonal down, is
    `entries[starts[j] : starts[j + 1]]`, with the diagonal inverted.
    """

    cells: Ints
    starts: Ints
    entries: Floats

    @staticmethod
    def of(spectrum: Spectrum, holes: Bools) -> "MarkovFactor":
        """The factor for `holes`, (n_series, length). The circle is cut where it has the fewest."""
        same, lagged = spectrum.autocovariances()
        same += 1e-4 * np.diag(np.diag(same))
        transition = np.linalg.solve(same, lagged.T).T
        innovation = np.linalg.inv(same - transition @ lagged.T)
        cut, length = holes.sum(axis=0).argmin(), holes.shape[1]
        steps, series = map(np.ascontiguousarray, np.nonzero(np.roll(holes, -cut, axis=1).T))
        starts = np.append(0, np.cumsum(np.searchsorted(steps, steps + 2) - np.arange(len(steps))))
        blocks = np.array([innovation + transition.T @ innovation @ transition, -transition.T @ innovation])
        entries = np.empty(starts[-1])
        _factor(steps, series, blocks, starts, entries)
        return MarkovFactor(series * length + (steps + cut) % length, starts, entries)

    @cached_property
    def _rounded(self) -> Floats:
        """A solve waits on memory, and a preconditioner need not be exact."""
        return self.entries.astype(np.float32)

    def solve(self, vector: Floats) -> Floats:
        """The inverse of the precision, times a vector over the holes."""
        solution = vector.astype(float)
        _solve(self.starts, self._rounded, solution)
        return solution

    def variances(self) -> Floats:
        """The diagonal of the inverse, by Takahashi's recursion."""
        inverse = np.zeros_like(self.entries)
        _invert(self.starts, self.entries, inverse)
        return inverse[self.starts[:-1]]


@kernel
def _factor(steps: Ints, series: Ints, blocks: Floats, starts: Ints, entries: Floats) -> None:
    for j in range(len(steps)):
        for k in range(starts[j + 1] - starts[j]):
            entries[starts[j] + k] = blocks[steps[j + k] - steps[j], series[j], series[j + k]]
    for j in range(len(steps)):
        column = entries[starts[j] : starts[j + 1]]
        pivot = 1 / np.sqrt(max(column[0], 1e-12 * blocks[0, series[j], series[j]]))
        for k in range(len(column)):
            column[k] *= pivot
        column[0] = pivot
        for k in range(1, len(column)):
            later, rest, own = entries[starts[j + k] :], column[k:], column[k]
            for i in range(len(rest)):
                later[i] -= own * rest[i]


@kernel
def _solve(starts: Ints, entries: Floats, vector: Floats) -> None:
    for j in range(len(vector)):
        column, later, own = entries[starts[j] + 1 : starts[j + 1]], vector[j + 1 :], vector[j]
        vector[j] = own = own * entries[starts[j]]
        for i in range(len(column)):
            later[i] -= own * column[i]
    for j in range(len(vector) - 1, -1, -1):
        column, later, own = entries[starts[j] + 1 : starts[j + 1]], vector[j + 1 :], vector[j]
        for i in range(len(column)):
            own -= later[i] * column[i]
        vector[j] = own * entries[starts[j]]


@kernel
def _invert(starts: Ints, entries: Floats, inverse: Floats) -> None:
    for j in range(len(starts) - 2, -1, -1):
        column, result = entries[starts[j] : starts[j + 1]], inverse[starts[j] : starts[j + 1]]
        for k in range(1, len(column)):
            later, rest, below = inverse[starts[j + k] + 1 :], column[k + 1 :], result[k + 1 :]
            own = column[k]
            total = inverse[starts[j + k]] * own
            for i in range(len(rest)):
                total += later[i] * rest[i]
                below[i] += later[i] * own
            result[k] += total
        total = 0.0
        for k in range(1, len(column)):
            result[k] *= -column[0]
            total += result[k] * column[k]
        result[0] = column[0] * (column[0] - total)
