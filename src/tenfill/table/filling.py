"""A table's values with the estimates put in, and the columns that describe them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.table.wanted import WantedCells


@dataclass(frozen=True)
class Estimates:
    """The estimated `mean` at the cells `coords`, and the further columns that describe it, by name."""

    coords: Ints
    mean: Floats
    details: dict[str, Floats | Bools]

    def columns(self, suffix: str = "") -> dict[str, Floats | Bools]:
        """The added columns of rows that are all estimates."""
        columns = {"filled": np.ones(len(self.mean), bool), **self.details}
        return {name + suffix: column for name, column in columns.items()}


class Estimate(Protocol):
    """Estimates at `coords`, (m, n_modes), some of whose values may be known to lie in `ranges`, (m, 2)."""

    def __call__(self, coords: Ints, ranges: Floats | None = None) -> Estimates: ...


@dataclass(frozen=True)
class Filling:
    """The estimates of a table's blank rows, and the means to estimate the rows that it gains."""

    wanted: WantedCells
    estimate: Estimate
    blank: Estimates

    @staticmethod
    def of(wanted: WantedCells, estimate: Estimate) -> "Filling":
        """Estimate the blank rows."""
        coords, ranges = wanted.table.coords[wanted.blank], wanted.table.ranges
        return Filling(wanted, estimate, estimate(coords, None if ranges is None else ranges[wanted.blank]))

    def values(self) -> Floats:
        """The value of each of the table's rows, known or estimated."""
        values = self.wanted.table.values.copy()
        values[self.wanted.blank] = self.blank.mean
        return values

    def details(self) -> dict[str, Floats | Bools]:
        """The added columns for the table's rows: NaN or false where the value was known."""
        table, columns = self.wanted.table, {}
        for name, detail in self.blank.columns(table.suffix).items():
            columns[name] = np.full(len(table.values), False if detail.dtype == bool else np.nan)
            columns[name][self.wanted.blank] = detail
        return columns

    def added(self) -> Iterator[Estimates]:
        """The estimates of the added rows, a chunk at a time."""
        return map(self.estimate, self.wanted.added())
