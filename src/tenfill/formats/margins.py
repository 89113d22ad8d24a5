"""The rows and columns around a table's data that are not data."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tenfill.errors import warn
from tenfill.formats.header import HEAD_ROWS, LIKE_DATA, mostly_numeric
from tenfill.table.numbers import MISSING_WORDS, looks_numeric, looks_plain
from tenfill.table.source import TOTAL, UNNAMED, Table, quoted

_COLUMNS_EXAMINED = 30
_NOTE = re.compile(r"^[#*`(\u00a9]|: |:$|\.$|( [^ ]+){3}")
# A column's width and type, under the header of an RDB file.
_FORMAT = re.compile(r"\d*[sdn]", re.IGNORECASE)


def trim(table: Table) -> Table:
    """The data alone: no empty rows or unnamed empty columns, no units above, no totals or notes below.

    The frame holds text without outer spaces, and null for an empty cell.
    """
    frame, rows = table.frame, table.rows
    assert rows is not None
    if all(column.has_nulls() for column in frame):
        kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(kept), rows[kept.to_numpy()]
    frame = frame.drop(name for name in filter(UNNAMED.fullmatch, frame.columns) if not frame[name].count())
    start, stop = _rows_of_units(frame[:HEAD_ROWS, :_COLUMNS_EXAMINED].rows()), len(frame)
    is_spaced = table.dialect.separator == " "
    while stop - start > max(1, len(frame) - HEAD_ROWS) and _is_footer(frame, stop - 1, is_spaced):
        stop -= 1
    for row in [*range(start), *range(stop, len(frame))]:
        text = " ".join(filter(None, frame.row(row)))
        warn(f"Row {rows[row]} of {table.name} ({quoted(text)}) is not data, and was left out.")
    return replace(table, frame=frame[start:stop], rows=np.asarray(rows[start:stop]))


def _rows_of_units(head: Sequence[Sequence[str | None]]) -> int:
    """How many of the first rows hold units or formats: words that never recur, above columns of numbers."""
    for count in (3, 2, 1):
        below = [list(filter(None, column)) for column in zip(*head[count:], strict=True)]
        if below and all(_is_units(row, below) for row in head[:count]):
            return count
    return 0


def _is_units(row: Sequence[str | None], below: list[list[str]]) -> bool:
    words = [(cell, column) for cell, column in zip(row, below, strict=True) if cell is not None]
    if all(row) and all(_FORMAT.fullmatch(cell) and cell not in column for cell, column in words):
        return any(cell[0].isdigit() for cell, _ in words)
    if row[0] is None and words and all(cell in MISSING_WORDS for cell, _ in words):
        return True
    over_numbers = [cell for cell, column in words if not looks_plain(cell) and mostly_numeric(column)]
    if any(cell in column or looks_numeric(cell) or LIKE_DATA.fullmatch(cell) for cell, column in words):
        return False
    # Beside a name in the first column, a single word may just as well be a mistake in the data.
    is_named = row[0] is not None and not re.match(r"\d+[-/.]\d+[-/.]\d", "".join(below[0][:1]))
    return sum(re.search(r"[^\W\d]|[%\u00b0]", cell) is not None for cell in over_numbers) > is_named


def _is_footer(frame: pl.DataFrame, row: int, is_spaced: bool) -> bool:
    """Whether a row is a total, or a note on its own, under a first cell that is no label."""
    first, *others = frame.row(row)
    if first and len(others) == 1 and TOTAL.fullmatch(first):  # Under one series, no label is left empty.
        return bool(frame.to_series()[:row].str.contains(r"\d").all())
    if first is None or (all(others) and not is_spaced):
        return False
    is_new = not (frame.to_series()[:row] == first).any()
    if is_spaced and not any(map(looks_plain, filter(None, [first, *others]))):
        return is_new  # A sentence, whose words were taken for fields.
    if all(others):
        return False
    is_total = TOTAL.fullmatch(first) and not all(others[:-1])
    is_note = not any(others) and _NOTE.search(first)
    return bool(is_total or is_note) and is_new
