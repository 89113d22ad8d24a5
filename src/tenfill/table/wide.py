"""Wide tables, in which one mode runs across the columns: unfolded for the fit, and folded back."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError, warn
from tenfill.table.columns import as_labels, label_series, stacked, unstacked
from tenfill.table.encoded import EncodedTable
from tenfill.table.filling import Filling
from tenfill.table.frames import added_names, pandas_frame, polars_chunks
from tenfill.table.layout import wide_layout
from tenfill.table.numbers import are_years
from tenfill.table.refill import pandas_values, polars_values
from tenfill.table.request import Request
from tenfill.table.source import TOTAL, UNNAMED, Table, listed

_Long = tuple[dict[Any, Any], Any]  # The columns of labels, by name, and the values.
_ASK_FOR_LONG = "Ask for a long result with --no-keep-wide (keep_wide=False in Python)."


@dataclass(frozen=True)
class WideTable:
    """A table whose columns `down` hold labels, and whose columns `across` hold a series each.

    `headings` has, for each mode that runs across, the label of each series. Only the first `height` rows
    are data. `is_kept` says whether the result is to be wide too.
    """

    table: Table
    down: list[Any]
    across: list[Any]
    headings: dict[Any, list[Any]]
    height: int
    is_kept: bool

    @staticmethod
    def of(table: Table, request: Request) -> "WideTable | None":
        """The table's layout, or None if it is long."""
        if (layout := wide_layout(table, request)) is None:
            if request.wide is not None or request.keep_wide:
                raise _unusable(table)
            return None
        down, across = layout
        if not across or request.wide in down:
            raise _unusable(table)
        if table.dialect.header_row != 0 and (unnamed := [n for n in across if UNNAMED.fullmatch(str(n))]):
            raise InputError(f"{table.name} has values but no heading in {listed(unnamed)}.")
        across, height = _without_totals(table, down, across)
        if table.levels is not None and len(table.levels.columns) > 1:
            headings = table.levels.loc[across].to_dict("list")
        else:
            name = request.wide or (table.levels.columns[0] if table.levels is not None else None)
            name = name or _free_name("year" if are_years(across) else "series", table)
            headings = {name: across}
        words = [name for name in across if not any(map(str.isdigit, str(name)))]
        if request.modes is not None and 0 < 2 * len(words) < len(across):
            message = f"{listed(words)} of {table.name} was read as values, like the numbered columns."
            warn(f"{message} If it holds labels, add it to --modes.")
        is_kept = request.wide is None if request.keep_wide is None else request.keep_wide
        adds_cells = request.cells is not None or request.within is not None or request.repeats != "keep"
        if is_kept and adds_cells:
            raise InputError(
                f"--cells, --within and --repeats do not give whole rows of a wide table. {_ASK_FOR_LONG}"
            )
        return WideTable(table, down, across, headings, height, is_kept)

    def encoded(self, request: Request) -> EncodedTable:
        """A row for each cell, in reading order. The other columns come along, unless the result is wide."""
        table, series, frame = self.table, set(self.across), self.table.frame.head(self.height)
        others = [
            name
            for name in frame.columns
            if name in self.down
            or not (self.is_kept or name in series or name in table.index or _is_spare(name))
        ]
        value = request.value or _free_name("value", table)
        if value in (*self.headings, *others):
            raise InputError(f"{value!r} is a mode. Give the values another name with --value.")
        rows, columns = np.divmod(np.arange(self.height * len(series)), len(series))
        added = {} if self.down else {_free_name("row", table): rows}
        unfold = self._long_polars if isinstance(frame, pl.DataFrame) else self._long_pandas
        labels, cells = unfold(frame, others, rows, columns)
        long = type(frame)(added | labels | {value: cells})
        numbers = rows if table.rows is None else table.rows[rows]
        by_row = {name: frame[name].head(1000) for name in self.down if not self.down[1:]}
        years = tuple(name for name, given in (by_row | self.headings).items() if are_years(list(given)))
        unfolded = _Unfolded(
            long, table.name, table.dialect, numbers, ordered=years, value=value, across=self.across
        )
        modes = [*self.down, *added, *self.headings]
        return EncodedTable.of(unfolded, replace(request, modes=modes, value=value))

    def _long_polars(self, frame: pl.DataFrame, others: list[Any], rows: Ints, columns: Ints) -> _Long:
        block = frame[self.across]
        if len(kinds := set(block.dtypes)) > 1:
            block = block.cast(pl.String if pl.String in kinds else pl.Float64)
        labels = {name: frame[name].gather(rows) for name in others}
        for name, headings in self.headings.items():
            labels[name] = label_series(name, as_labels(headings)).gather(columns)
        return labels, stacked(block).gather(columns * self.height + rows)

    def _long_pandas(self, frame: Any, others: list[Any], rows: Ints, columns: Ints) -> _Long:
        import pandas as pd

        block = frame[self.across]
        is_numeric = all(kind.kind in "biuf" for kind in block.dtypes)
        cells = block.to_numpy(np.float64, na_value=np.nan) if is_numeric else block.to_numpy(object)
        labels = {name: frame[name].array.take(rows) for name in others}
        labels |= {name: pd.Index(headings).take(columns) for name, headings in self.headings.items()}
        return labels, cells.ravel()

    def refilled(self, filling: Filling, *, as_typed: bool = False) -> Any:
        """The wide table with its holes filled, and after it the rows that a grid adds."""
        values = np.full((len(self.table.frame), len(self.across)), np.nan)
        values[: self.height] = filling.values().reshape(self.height, -1)
        holes = np.zeros(values.shape, bool)
        holes.flat[filling.wanted.blank] = True
        if isinstance(self.table.frame, pl.DataFrame):
            return self._wide_polars(filling, values, holes, as_typed)
        return self._wide_pandas(filling, values, holes)

    def _wide_polars(self, filling: Filling, values: Floats, holes: Bools, as_typed: bool) -> pl.DataFrame:
        columns, long = self.table.frame.to_dict(), filling.wanted.table
        groups: dict[pl.DataType, list[int]] = {}
        for index, name in enumerate(self.across):
            if (kind := columns[name].dtype) == pl.String or holes[:, index].any():
                groups.setdefault(kind, []).append(index)
        for places in groups.values():
            names = [self.across[index] for index in places]
            cells = values[:, places].ravel("F"), holes[:, places].ravel("F")
            filled = polars_values(
                stacked(self.table.frame[names]), *cells, as_typed=as_typed, keeps_flags=True
            )
            columns |= unstacked(filled, names).to_dict()
        result = pl.DataFrame(list(columns.values()))
        if not filling.wanted.n_added:
            return result
        added = pl.concat(polars_chunks(filling))[len(long.values) :]
        estimates = self._added(long, added[long.value].cast(pl.Float64).to_numpy())
        labels = added[self.down].gather_every(len(self.across))
        rest = pl.DataFrame(estimates, self.across, orient="row").hstack(labels)
        return pl.concat([result, rest], how="diagonal_relaxed")

    def _wide_pandas(self, filling: Filling, values: Floats, holes: Bools) -> Any:
        import pandas as pd

        columns, long = dict(self.table.frame.items()), filling.wanted.table
        for index, name in enumerate(self.across):
            if holes[:, index].any() or columns[name].dtype.kind not in "biuf":
                columns[name] = pandas_values(columns[name], values[:, index], holes[:, index])
        result = pd.DataFrame(columns, self.table.frame.index)
        if not filling.wanted.n_added:
            return result
        added = pandas_frame(filling).iloc[len(long.values) :]
        rest = pd.DataFrame(self._added(long, added[long.value].to_numpy(np.float64)), columns=self.across)
        rest[self.down] = added[self.down].iloc[:: len(self.across)].reset_index(drop=True)
        return pd.concat([result, rest], ignore_index=True)

    def _added(self, long: EncodedTable, estimates: Floats) -> Floats:
        """The grid's estimates, a row for each new row and a column for each series."""
        width = len(self.across)
        if len(self.headings) > 1 or long.schema.shape[-1] != width:
            raise InputError(f"The grid adds new series. {_ASK_FOR_LONG}")
        return estimates.reshape(-1, width)[:, long.coords[:width, -1]]


def encode(table: Table, request: Request) -> tuple[EncodedTable, WideTable | None]:
    """A long or a wide table, encoded, and its layout if the result is to be wide."""
    if (wide := WideTable.of(table, request)) is None:
        return EncodedTable.of(table, request), None
    return wide.encoded(request), wide if wide.is_kept else None


@dataclass(frozen=True)
class _Unfolded(Table):
    """A long table whose errors point into the wide one."""

    value: str = ""
    across: Sequence[Any] = ()

    def where(self, row: int, column: object) -> str:
        return super().where(row, self.across[row % len(self.across)] if column == self.value else column)


def _unusable(table: Table) -> InputError:
    return InputError(
        "--wide takes a new name for the mode that runs across the columns of numbers, and --modes the "
        f"columns that hold labels. {table.name} has {listed(list(table.frame.columns))}."
    )


def _free_name(name: str, table: Table) -> str:
    with warnings.catch_warnings(action="ignore"):
        return added_names([name], list(table.frame.columns))[name]


def _is_spare(name: Any) -> bool:
    return name == "unnamed_1" or TOTAL.fullmatch(str(name)) is not None


def _without_totals(table: Table, down: list[Any], across: list[Any]) -> tuple[list[Any], int]:
    """The series and the number of rows, less a last one of totals."""
    totals, height = [], len(table.frame)
    if len(across) > 1 and TOTAL.fullmatch(str(across[-1])):
        across, totals = across[:-1], ["column"]
    for labels in (table.frame[name] for name in down[:1]):
        last = labels.tail(1).to_list()[0]
        if isinstance(last, str) and TOTAL.fullmatch(last) and (labels == last).sum() == 1:
            height, totals = height - 1, [*totals, "row"]
    if totals:
        warn(f"The totals in the last {' and '.join(totals)} of {table.name} were left out of the fit.")
    return across, height
