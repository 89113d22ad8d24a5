"""Places that never have a value, such as the land in a grid of the sea."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools
from tenfill.table.encoded import EncodedTable, cell_numbers
from tenfill.table.schema import Schema


@dataclass(frozen=True)
class EmptyPlaces:
    """`count` combinations of a `table`'s other modes have no value `along` one. They hold these `rows`."""

    table: EncodedTable
    along: str | int
    count: int
    rows: Bools
    are_left: bool

    def __str__(self) -> str:
        of = f" of {self.table.value!r}" if self.table.suffix else ""
        found = (
            f"{self.count:,} place(s) ({self.rows.sum():,} cells) never have a value{of} along {self.along!r}"
        )
        if self.are_left:
            return f"{found}, and were left empty."
        return f"{found}. To leave them empty, give --leave-empty (leave_empty=True in Python)."

    @property
    def skipped(self) -> Bools | None:
        """The rows that are not to be filled."""
        return self.rows if self.are_left else None

    def undescribed(self, fitted: Iterable[Schema]) -> "EmptyPlaces | None":
        """The places that are left empty, or have no label that a `fitted` model knows by its features."""
        if self.are_left:
            return self
        rows, own = self.rows.copy(), self.table.schema
        for schema in fitted:
            for mode in (mode for mode, labels in enumerate(schema.described) if labels):
                index = own.index(schema.names[mode])
                is_described = schema.described_codes(mode, own.modes[index].labels) >= 0
                rows &= ~is_described[self.table.coords[:, index]]
        count = (
            self.count * int(rows.sum()) // int(self.rows.sum())
        )  # The places of an array are of one size.
        return replace(self, count=count, rows=rows) if count else None

    @staticmethod
    def of(table: EncodedTable, *, leave: bool) -> "EmptyPlaces | None":
        """The places along time; or else along the mode where chance explains them least.

        Unless asked to `leave` them empty, it looks only in arrays, and for more than chance explains.
        """
        modes, missing = table.schema.modes, ~table.observed
        if not missing.any() or not (leave or table.source.shape):
            return None
        times = [i for i, mode in enumerate(modes) if mode.is_dated or str(mode.name).lower() == "time"]
        best, surplus = None, -np.inf if leave else 0.0
        for mode in times[:1] or range(len(modes)):
            if shape := table.array_shape:
                is_empty = missing.reshape(shape).all(axis=mode, keepdims=True)
                rows = np.broadcast_to(is_empty, shape).ravel()
            else:
                others = np.delete(table.coords, mode, axis=1)
                places = np.unique(cell_numbers(others), return_inverse=True)[1]
                is_empty = np.bincount(places, ~missing) == 0
                rows = is_empty[places]
            by_chance = len(rows) * missing.mean() ** (len(rows) / is_empty.size)
            if rows.any() and (excess := rows.sum() - 10 * by_chance) > surplus:
                best, surplus = EmptyPlaces(table, modes[mode].name, int(is_empty.sum()), rows, leave), excess
        return best
