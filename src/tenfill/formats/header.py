"""Where a table lies on its page: the header, and the rows around the data that are not data."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import polars as pl

from tenfill.errors import InputError, TenfillWarning
from tenfill.limits import MAX_COLUMNS, check_limit
from tenfill.table.numbers import MISSING_WORDS, looks_numeric
from tenfill.table.source import UNNAMED, Dialect, Table, quoted

HEAD_ROWS = 200
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)

_NOTE = re.compile(r"^[#*`(\u00a9]|: |:$|\.$|( [^ ]+){3}")


def find_header(head: Sequence[Sequence[str]], dialect: Dialect, name: str) -> tuple[int, list[str]]:
    """How many of a file's first rows come before its data, and the names of its columns."""
    filled = [{index for index, cell in enumerate(row) if cell.strip()} for row in head]
    if not any(filled):
        raise InputError(f"{name} is empty.")
    if dialect.header_row == 0:
        return 0, _column_names([""] * max(map(len, head)), name)
    row = _header_row(head, filled) if dialect.header_row is None else dialect.header_row - 1
    if row >= len(head):
        raise InputError(f"{name} has no row {row + 1} to take as its header.")
    return row + 1, _column_names(head[row], name)


def _header_row(head: Sequence[Sequence[str]], filled: list[set[int]]) -> int:
    """The first row that spans most of the table, unless a better row of words follows it."""
    uses = Counter(column for columns in filled for column in columns)
    # The first column does not count: titles stand in it, and an index or a wide table leaves it unnamed.
    used = sorted(column for column, count in uses.items() if count > 1)[1:]
    spans = [len(columns.intersection(used)) for columns in filled]
    candidates = [row for row, span in enumerate(spans) if 2 * span > max(spans)]
    if not candidates:
        return max(range(len(head)), key=lambda row: len(filled[row]))
    best = candidates[0]
    for row in candidates[1:]:
        words = [head[best][column] for column in filled[best]]
        is_remark = head[best][0].startswith("# ") or not filled[best + 1] or len(set(words)) < len(words)
        if any(map(looks_numeric, head[row])) or not (spans[row] > spans[best] or is_remark):
            break
        if is_remark and spans[row] <= spans[best] and not _above_numbers(head, row):
            break
        best = row
    return best


def _above_numbers(head: Sequence[Sequence[str]], row: int) -> bool:
    """Whether a row of words names a column of numbers, as a row of data would not."""
    columns = zip_longest(*head[row:], fillvalue="")
    return any(
        name.strip().lower() not in MISSING_WORDS and _mostly_numeric(cells) for name, *cells in columns
    )


def _mostly_numeric(cells: Iterable[str]) -> bool:
    given = [cell for cell in cells if cell.strip().lower() not in MISSING_WORDS]
    return sum(map(looks_numeric, given)) > 0.9 * len(given)


def _column_names(header: Sequence[str], name: str) -> list[str]:
    check_limit(len(header), MAX_COLUMNS, f"{name} has {{}} columns")
    names = [cell.strip() or f"unnamed_{index + 1}" for index, cell in enumerate(header)]
    repeated, count = Counter(names).most_common(1)[0] if names else ("", 0)
    if count > 1:
        raise InputError(
            f"{name} has {count} columns named {quoted(repeated)}. Rename them, or give the header's "
            "row with --header-row (0 if there is none)."
        )
    return names


def trim(table: Table) -> Table:
    """The data alone: no empty rows or unnamed empty columns, no units above, no totals or notes below.

    The frame holds text without outer spaces, and null for an empty cell.
    """
    frame, rows = table.frame, table.rows
    assert rows is not None
    if all(frame.null_count().row(0)):
        kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(kept), rows[kept.to_numpy()]
    empty = [column.name for column in frame if column.null_count() == len(column)]
    frame = frame.drop(filter(UNNAMED.fullmatch, empty))
    start, stop = int(_has_units(frame.head(HEAD_ROWS))), len(frame)
    while stop - start > max(1, len(frame) - HEAD_ROWS) and _is_footer(frame, stop - 1):
        stop -= 1
    for row in [*range(start), *range(stop, len(frame))]:
        text = " ".join(filter(None, frame.row(row)))
        warnings.warn(
            f"Row {rows[row]} of {table.name} ({quoted(text)}) is not data, and was left out.",
            TenfillWarning,
            stacklevel=2,
        )
    return replace(table, frame=frame[start:stop], rows=np.asarray(rows[start:stop]))


def _has_units(head: pl.DataFrame) -> bool:
    """Whether the first row leaves its first cell empty and has words where the others have numbers."""
    if len(head) < 2 or head[0, 0] is not None:
        return False
    return all(
        not looks_numeric(column[0]) and _mostly_numeric(column[1:].drop_nulls())
        for column in head
        if column[0] is not None
    )


def _is_footer(frame: pl.DataFrame, row: int) -> bool:
    """Whether a row is a total, or a note on its own, under a first cell that is no label."""
    first, *others = frame.row(row)
    if first is None or all(others):
        return False
    is_total = TOTAL.fullmatch(first) and not all(others[:-1])
    is_note = not any(others) and _NOTE.search(first)
    return bool(is_total or is_note) and not (frame.to_series()[:row] == first).any()
