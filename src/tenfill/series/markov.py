"""The holes' precision under the first-order autoregression that is nearest to a spectrum.

A hole then depends only on holes at its own step and the next, so any pattern of them has a sparse Cholesky
factor. That is the preconditioner of the exact solve, and it gives each hole's variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.vector.products import line_zeros
from tenfill.backends.vector.simd import flush, lanes_of, load, padded_width, splat, store, total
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
    def _rounded(self) -> tuple[Ints, Floats, Floats]:
        """The factor with a unit diagonal, in whole vectors of single precision; and the squared pivots."""
        lanes, holes = padded_width(1, np.float32), np.arange(len(self.cells))
        starts = np.append(0, np.cumsum(-((holes % lanes + np.diff(self.starts)) // -lanes) * lanes))
        entries = line_zeros(np.empty((0, 0), np.float32), 1, int(starts[-1]))[0]
        _spread(self.starts, self.entries, starts[:-1] + holes % lanes, entries)
        return starts, entries, np.square(self.entries[self.starts[:-1]], dtype=np.float32)

    def solve(self, vector: Floats) -> Floats:
        """The inverse of the precision, times a vector over the holes. A preconditioner need not be exact."""
        solution = line_zeros(np.empty((0, 0), np.float32), 1, padded_width(len(vector), np.float32))[0]
        solution[: len(vector)] = vector
        _solve(*self._rounded, solution, padded_width(1, np.float32))
        return solution[: len(vector)].astype(float)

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
def _spread(starts: Ints, entries: Floats, places: Ints, out: Floats) -> None:
    for j in range(len(places)):
        column, own = entries[starts[j] : starts[j + 1]], out[places[j] :]
        for k in range(1, len(column)):
            own[k] = column[k] * column[0]


@kernel
def _solve(starts: Ints, entries: Floats, pivots: Floats, vector: Floats, group: int) -> None:
    """A column starts at the first hole of its `group`, so that a vector is read where one was written."""
    lanes, tiny = lanes_of(vector), splat(vector, 1e-20)
    for j in range(len(pivots)):
        own, shift = flush(splat(vector, vector[j]), tiny), (j & -group) - starts[j]
        for at in range(starts[j], starts[j + 1], lanes):
            store(vector, at + shift, load(vector, at + shift) - own * load(entries, at))
    for j in range(len(pivots) - 1, -1, -1):
        sums, shift = splat(vector, 0), (j & -group) - starts[j]
        for at in range(starts[j + 1] - lanes, starts[j] - 1, -lanes):
            sums += load(vector, at + shift) * load(entries, at)
        vector[j] = vector[j] * pivots[j] - total(sums)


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
