"""Places that never have a value, such as the land in a grid of the sea."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfill.arrays import Bools
from tenfill.table.encoded import EncodedTable, cell_numbers


@dataclass(frozen=True)
class EmptyPlaces:
    """`count` combinations of the other modes have no value `along` one. They hold these `rows`.

    `value` names the column, if it is one of several.
    """

    value: Any
    along: str | int
    count: int
    rows: Bools
    are_left: bool

    def __str__(self) -> str:
        of = "" if self.value is None else f" of {self.value!r}"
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

    @staticmethod
    def of(table: EncodedTable, *, leave: bool) -> "EmptyPlaces | None":
        """The places along time; or else along the mode where chance explains them least.

        Unless asked to `leave` them empty, it looks only in arrays, and for more than chance explains.
        """
        modes, missing = table.schema.modes, ~table.observed
        if not missing.any() or not (leave or table.source.shape):
            return None
        times = [i for i, mode in enumerate(modes) if mode.is_dated or str(mode.name).lower() == "time"]
        value = table.value if table.suffix else None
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
                best, surplus = EmptyPlaces(value, modes[mode].name, int(is_empty.sum()), rows, leave), excess
        return best
