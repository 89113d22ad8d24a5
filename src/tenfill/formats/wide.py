"""Wide tables, in which one mode runs across the columns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tenfill.errors import InputError, TenfillWarning
from tenfill.formats.header import TOTAL
from tenfill.table.dates import column_dates
from tenfill.table.numbers import looks_numeric
from tenfill.table.schema import MAX_MODES
from tenfill.table.source import UNNAMED, Table, listed


@dataclass(frozen=True)
class WideTable:
    """A table whose columns `down` hold labels, while each column in `across` is a label of `mode`."""

    table: Table
    mode: str
    down: list[str]
    across: list[str]

    @staticmethod
    def of(table: Table, mode: str, modes: Sequence[str] | None) -> "WideTable":
        """Split the columns. `modes` names those that hold labels, unless the headings show it."""
        columns = table.frame.columns
        if modes is None:
            down = columns[: _first_label(table)]
        else:
            down = [table.column(name) for name in modes if name.casefold() != mode.casefold()]
        across = [name for name in columns if name not in down]
        if mode in down or not down or not across:
            raise InputError(
                "--wide takes a new name for the mode that runs across the columns, and --modes the columns "
                f"that hold labels. {table.name} has {listed(columns)}."
            )
        if unnamed := list(filter(UNNAMED.fullmatch, across)):
            raise InputError(f"{table.name} has values but no heading in {listed(unnamed)}.")
        wide = WideTable(table, mode, down, across)._without_totals()
        words = [name for name in wide.across if not any(map(str.isdigit, name))]
        if 0 < 2 * len(words) < len(wide.across):
            message = (
                f"{listed(words)} of {table.name} was read as values of {mode!r}, like the numbered columns."
            )
            warnings.warn(f"{message} If it holds labels, add it to --modes.", TenfillWarning, stacklevel=2)
        return wide

    def _without_totals(self) -> "WideTable":
        table, across, totals = self.table, self.across, []
        if len(across) > 1 and TOTAL.fullmatch(across[-1]):
            across, totals = across[:-1], ["column"]
        labels = table.frame[self.down[0]].cast(pl.String)
        if len(labels) and TOTAL.fullmatch(labels[-1] or "") and labels[-1] not in labels[:-1]:
            table, totals = replace(table, frame=table.frame[:-1]), [*totals, "row"]
        if totals:
            message = f"The totals in the last {' and '.join(totals)} of {table.name} were left out."
            warnings.warn(message, TenfillWarning, stacklevel=2)
        return replace(self, table=table, across=across)

    def long(self, value: str) -> Table:
        """A row for each cell, in reading order, with its value in the column `value`."""
        frame, width = self.table.frame, len(self.across)
        if value in (self.mode, *self.down):
            raise InputError(f"{value!r} is a mode. Give the values another name with --value.")
        rows, columns = np.divmod(np.arange(len(frame) * width), width)
        block = frame[self.across]
        block = block.cast(pl.Float64 if all(kind.is_numeric() for kind in block.dtypes) else pl.String)
        values = pl.concat(block.get_columns()).gather(columns * len(frame) + rows).alias(value)
        long = frame[self.down][rows].with_columns(pl.Series(self.mode, self.across).gather(columns), values)
        numbers = rows if self.table.rows is None else self.table.rows[rows]
        return _Unfolded(long, self.table.name, self.table.dialect, numbers, value=value, across=self.across)

    def refilled(self, values: pl.Series) -> pl.DataFrame:
        """The wide table with `values`, one for each row of `long`, in its cells."""
        width = len(self.across)
        columns = [values.gather_every(width, offset).alias(name) for offset, name in enumerate(self.across)]
        kept = {*self.down, *self.across}
        frame = self.table.frame.with_columns(columns)
        return frame[[name for name in frame.columns if name in kept]]


@dataclass(frozen=True)
class _Unfolded(Table):
    """A long table whose errors point into the wide one."""

    value: str = ""
    across: Sequence[str] = ()

    def where(self, row: int, column: object) -> str:
        return super().where(row, self.across[row % len(self.across)] if column == self.value else column)


def _first_label(table: Table) -> int:
    """The first column whose heading is a number or a date, as all those after it are."""
    headings = [name for name in table.frame.columns if not TOTAL.fullmatch(name)]
    for index in range(1, min(len(headings), MAX_MODES)):
        rest = headings[index:]
        if all(map(looks_numeric, rest)) or column_dates(pl.Series(rest), table.dialect) is not None:
            return index
    raise InputError(
        f"Name the columns of {table.name} that hold labels with --modes; the others will hold values. "
        f"It has {listed(table.frame.columns)}."
    )
