"""A table's values with the estimates put in, and the columns that describe them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.table.wanted import WantedCells


@dataclass(frozen=True)
class Estimates:
    """The estimated `mean` at the cells `coords`, and the further columns that describe it, by name."""

    coords: Ints
    mean: Floats
    details: dict[str, Floats | Bools]

    def columns(self) -> dict[str, Floats | Bools]:
        """The added columns of rows that are all estimates."""
        return {"filled": np.ones(len(self.mean), bool), **self.details}


@dataclass(frozen=True)
class Filling:
    """The estimates of a table's blank rows, and the means to estimate the rows that it gains."""

    wanted: WantedCells
    estimate: Callable[[Ints], Estimates]
    blank: Estimates

    @staticmethod
    def of(wanted: WantedCells, estimate: Callable[[Ints], Estimates]) -> "Filling":
        """Estimate the blank rows."""
        return Filling(wanted, estimate, estimate(wanted.table.coords[wanted.blank]))

    def values(self) -> Floats:
        """The value of each of the table's rows, known or estimated."""
        values = self.wanted.table.values.copy()
        values[self.wanted.blank] = self.blank.mean
        return values

    def details(self) -> dict[str, Floats | Bools]:
        """The added columns for the table's rows: NaN or false where the value was known."""
        columns: dict[str, Floats | Bools] = {"filled": self.wanted.is_blank}
        for name, detail in self.blank.details.items():
            columns[name] = np.full(len(columns["filled"]), False if detail.dtype == bool else np.nan)
            columns[name][self.wanted.blank] = detail
        return columns

    def added(self) -> Iterator[Estimates]:
        """The estimates of the added rows, a chunk at a time."""
        return map(self.estimate, self.wanted.added())
