"""All that is to be filled in one table: its columns of values, their wanted cells, and its layout."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tenfill.errors import InputError
from tenfill.limits import MAX_QUANTITIES, check_limit
from tenfill.table.columns import is_text
from tenfill.table.encoded import EncodedTable, counted
from tenfill.table.places import EmptyPlaces
from tenfill.table.quantities import Quantities
from tenfill.table.request import Request, is_several, mode_position
from tenfill.table.schema import Schema
from tenfill.table.source import Table, quoted
from tenfill.table.wanted import WantedCells
from tenfill.table.wide import WideTable, encode

_QUANTITY = re.compile(
    r"(quantit(y|ies)|(variable|parameter|measure|measurement|metric|indicator|pollutant|analyte|element)s?)"
    r"([ _]?(name|code))?",
    re.IGNORECASE,
)
_MOST_FOUND, _LEAST_ROWS = 16, 150  # More quantities, or shorter ones, are better off in one fit.


@dataclass(frozen=True)
class Plan:
    """The wanted cells of each of the `columns` of values, which share their rows and the added cells.

    `wide` is the layout, if the result is to be wide. The labels of the mode `across` are quantities.
    `is_said` tells whether the user named the quantities.
    """

    columns: list[WantedCells]
    wide: WideTable | None
    places: list[EmptyPlaces]
    across: int | None
    is_said: bool

    @staticmethod
    def of(table: Table, request: Request, *, allow_whole: bool = False, for_totals: bool = False) -> "Plan":
        """Check a table, encode it, and find what there is to fill.

        To find nothing is an error, unless it is `for_totals`, or a whole array or wide table is allowed.
        """
        if for_totals and request.keep_wide is None:
            request = replace(request, keep_wide=False)
        if not is_several(request.value):
            encoded, wide = encode(table, request)
            tables = [encoded]
        elif request.wide is not None or request.keep_wide:
            raise InputError("Several columns of values make a table long, so it cannot also be wide.")
        else:
            tables, wide = EncodedTable.several(table, request), None
        allow_none = for_totals or (allow_whole and (table.shape is not None or wide is not None))
        places = [EmptyPlaces.of(own, leave=request.leave_empty) for own in tables]
        skipped = [None if own is None else own.skipped for own in places]
        columns = WantedCells.of_each(tables, skipped, request.grid, request.within, allow_none=allow_none)
        is_said = is_several(request.value) or request.quantity is not None
        return Plan(columns, wide, list(filter(None, places)), _quantity_mode(tables[0], request), is_said)

    def __str__(self) -> str:
        return self.table.described(", ".join(str(own.table.value) for own in self.columns))

    def __len__(self) -> int:
        return sum(map(len, self.columns))

    @property
    def n_observed(self) -> int:
        """The number of values that a fit counts."""
        return sum(int(counted(own.table.values, own.table.weights).sum()) for own in self.columns)

    @property
    def table(self) -> EncodedTable:
        """The first column, whose modes and rows are those of all."""
        return self.columns[0].table

    @property
    def quantities(self) -> Quantities | None:
        """The quantities, unless there is plainly one."""
        if self.across is not None:
            return Quantities.of_mode(self.columns[0], self.across)
        return Quantities.of_columns(self.columns) if self.table.suffix else None

    def remarks(self, fitted: Sequence[Schema]) -> list[str]:
        """What there is to say of the places without a value, given the schemas of the `fitted` models."""
        return [str(own) for places in self.places if (own := places.undescribed(fitted))]

    def without_repeats(self) -> "Plan":
        """The plan, less the listed cells that the table has a row for."""
        listed = self.columns[0].listed
        listed = listed[~self.table.has_cells(listed)]
        return replace(self, columns=[replace(own, listed=listed) for own in self.columns])


def _quantity_mode(table: EncodedTable, request: Request) -> int | None:
    """The mode that the request names, or else the one whose heading says that it names quantities."""
    if request.quantity is False or (request.quantity is None and table.suffix):
        return None
    if request.quantity is not None:
        return _checked(table, mode_position(table.modes, request.quantity), least=1)
    for index, mode in enumerate(table.schema.modes):
        if _QUANTITY.fullmatch(str(mode.name)) and 1 < len(mode.labels) <= _MOST_FOUND:
            with suppress(InputError):
                return _checked(table, index, _LEAST_ROWS) if is_text(mode.labels) else None
    return None


def _checked(table: EncodedTable, index: int, least: int) -> int:
    """`index`, if the labels of that mode can be fitted one by one, each to at `least` so many rows."""
    mode, others = table.schema.modes[index], table.schema.modes[:index] + table.schema.modes[index + 1 :]
    if table.suffix:
        raise InputError("Quantities are either several columns of values or the labels of a mode, not both.")
    if mode.positions is not None or table.schema.symmetry.orbit(index)[1:]:
        raise InputError(f"{mode.name!r} is ordered or symmetric, so its labels cannot be quantities.")
    if len(others) < 2 and all(other.positions is None for other in others):
        raise InputError(f"A quantity needs two modes, or an ordered one, beside {mode.name!r}.")
    check_limit(len(mode.labels), MAX_QUANTITIES, f"{mode.name!r} names {{}} quantities")
    counts = np.bincount(table.observations.coords[:, index], minlength=len(mode.labels))
    if counts.min() < least:
        raise InputError(f"There are no observations of the quantity {quoted(mode.labels[counts.argmin()])}.")
    return index
