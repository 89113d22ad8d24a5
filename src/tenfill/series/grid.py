"""Observations as an array of series by steps, in units that suit each series."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.keys import hash_rows

KINDS = BESIDE, BLACKOUT, BEYOND, UNSEEN = range(4)


@dataclass(frozen=True)
class Frame:
    """Row k is the series with the codes `series[k]`, in units of `scale[k]` from `origin[k]`.

    There are `length` columns, of which the first is the step `first`.
    """

    series: Ints
    origin: Floats
    scale: Floats
    first: int
    length: int

    @staticmethod
    def of(series: Ints, values: Floats, first: int, length: int) -> "Frame":
        """The frame of some values, each of which belongs to one of the `series`.

        A series of positive values that may grow several times over keeps its zero, so that roots and
        logarithms apply. Any other is centred.
        """
        _, some, rows = np.unique(_keys(series), return_index=True, return_inverse=True)
        least, most, counts = np.full(len(some), np.inf), np.full(len(some), -np.inf), np.bincount(rows)
        np.minimum.at(least, rows, values)
        np.maximum.at(most, rows, values)
        mean = np.clip(np.bincount(rows, values / counts[rows]), least, most)
        has_zero = (values.min() >= 0) & (most / 2 >= least) & (most > 0)
        origin = np.where(has_zero, 0, mean)
        scale = np.bincount(rows, np.abs(values - origin[rows]) / counts[rows])
        # A series that has not moved yet may do so as the others do, for its size.
        moving = scale > 0
        usual = np.median(scale[moving]) if moving.any() else 1.0
        scale = np.where(moving, scale, np.where(mean != 0, np.minimum(np.abs(mean), usual), usual))
        order = np.lexsort(series[some].T[::-1])
        return Frame(series[some][order], origin[order], scale[order].astype(float), first, length)

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        keys = _keys(self.series)
        return np.sort(keys), np.argsort(keys)

    def rows(self, series: Ints) -> Ints:
        """The row of each of the `series`, or -1."""
        (known, order), keys = self._index, _keys(series)
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, order[places], -1)

    def including(self, series: Ints, values: Floats) -> "Frame":
        """The frame with further rows, for those of the `series` that it lacks."""
        if not (new := self.rows(series) < 0).any():
            return self
        more = Frame.of(series[new], values[new], 0, 0)
        joined = [
            np.concatenate([getattr(own, name) for own in (self, more)])
            for name in ("series", "origin", "scale")
        ]
        return replace(self, series=joined[0], origin=joined[1], scale=joined[2])

    def take(self, rows: Ints) -> "Frame":
        """The frame of some rows."""
        return replace(self, series=self.series[rows], origin=self.origin[rows], scale=self.scale[rows])

    def scatter(self, series: Ints, steps: Ints, values: Floats, weights: Floats | None = None) -> Floats:
        """The mean of the values in each cell, or NaN. Those outside the frame are left out."""
        rows, columns = self.rows(series), steps - self.first
        inside = np.flatnonzero((rows >= 0) & (columns >= 0) & (columns < self.length))
        rows, weights = rows[inside], np.ones(len(inside)) if weights is None else weights[inside]
        cells, size = rows * self.length + columns[inside], len(self.series) * self.length
        own = ((values[inside] - self.origin[rows]) / self.scale[rows]).clip(-1e9, 1e9)
        with np.errstate(invalid="ignore"):
            means = np.bincount(cells, weights * own, size) / np.bincount(cells, weights, size)
        return means.astype(np.float32).reshape(-1, self.length)


def _keys(series: Ints) -> Ints:
    return hash_rows(series, range(series.shape[1]))


def kinds_of_steps(values: Floats) -> Ints:
    """Whether a hole at each step lies BESIDE other series' values, in a BLACKOUT, or BEYOND the data."""
    counts = np.sum(~np.isnan(values), axis=0)
    kinds, (first, last) = np.where(counts > 0, BESIDE, BLACKOUT), np.flatnonzero(counts)[[0, -1]]
    kinds[:first] = kinds[last + 1 :] = BEYOND
    return kinds.astype(np.int8)
