"""Observed cells, as integer coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError


@dataclass(frozen=True)
class Observations:
    """`values`, (n,), seen at `coords`, (n, n_modes) int32, of a tensor of this `shape`.

    A cell may repeat. `weights`, (n,), are positive, and None means all ones. If a row of
    `ranges`, (n, 2), has two different ends, its value is only known to lie between them.
    """

    coords: Ints
    values: Floats
    shape: tuple[int, ...]
    weights: Floats | None = None
    ranges: Floats | None = None

    def __post_init__(self) -> None:
        if self.coords.shape != (len(self.values), len(self.shape)) or self.values.ndim != 1:
            raise InputError(f"Coordinates of shape {self.coords.shape} do not match their values and modes.")
        if self.weights is not None and self.weights.shape != self.values.shape:
            raise InputError("There must be one weight for each value.")

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | Bools | slice) -> "Observations":
        """The chosen rows: views for a slice, copies otherwise."""
        if isinstance(rows, slice):
            coords = self.coords[rows]
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            coords = self.coords.take(rows, axis=0)  # Several times faster than indexing.
        weights, ranges = (None if own is None else own[rows] for own in (self.weights, self.ranges))
        return Observations(coords, self.values[rows], self.shape, weights, ranges)

    def rescaled(
        self, centre: Floats | float, scale: Floats | float, unit_weight: float = 1.0
    ) -> "Observations":
        """The same cells with the values (value - centre) / scale, and weights in units of `unit_weight`."""
        weights = self.weights if self.weights is None or unit_weight == 1 else self.weights / unit_weight
        ranges = None if self.ranges is None else ((self.ranges.T - centre) / scale).T
        return replace(self, values=(self.values - centre) / scale, weights=weights, ranges=ranges)

    def errors(self, predicted: Floats) -> Floats:
        """Each value less its prediction, where a range counts as its nearest point."""
        return (self.values if self.ranges is None else np.clip(predicted, *self.ranges.T)) - predicted

    @property
    def spans(self) -> Floats:
        """The ranges, spelled out."""
        return np.column_stack([self.values, self.values]) if self.ranges is None else self.ranges

    @property
    def mass(self) -> Floats:
        """The weights, spelled out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @staticmethod
    def join(parts: Sequence["Observations"]) -> "Observations":
        """One or more parts of one tensor, end to end."""
        if len(parts) == 1:
            return parts[0]
        weighted = any(part.weights is not None for part in parts)
        ranged = any(part.ranges is not None for part in parts)
        return Observations(
            np.concatenate([part.coords for part in parts]),
            np.concatenate([part.values for part in parts]),
            parts[0].shape,
            np.concatenate([part.mass for part in parts]) if weighted else None,
            np.concatenate([part.spans for part in parts]) if ranged else None,
        )


def count_ranges(part: Observations) -> int:
    """The number of rows that give only a range."""
    return 0 if part.ranges is None else int(np.sum(part.ranges[:, 0] < part.ranges[:, 1]))
