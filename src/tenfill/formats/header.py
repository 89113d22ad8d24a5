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
from tenfill.table.numbers import MISSING_WORDS, are_years, looks_numeric, looks_plain
from tenfill.table.source import TOTAL, UNNAMED, Dialect, Table, quoted

HEAD_ROWS = 200
_COLUMNS_EXAMINED = 30

_NOTE = re.compile(r"^[#*`(\u00a9]|: |:$|\.$|( [^ ]+){3}")
_FORMAT = re.compile(
    r"\d*[sdn]", re.IGNORECASE
)  # A column's width and type, under the header of an RDB file.
_LIKE_DATA = re.compile(r"[<>]? ?[-+]?\.?\d[\d.,:/ T-]*.?|-?inf")
_COMMENT_MARK = re.compile(r"^\s*(?:[#%!]|//)+\s*")


def find_header(head: Sequence[Sequence[str]], dialect: Dialect, name: str) -> tuple[int, list[str]]:
    """How many of a file's first rows come before its data, and the names of its columns."""
    filled = [{index for index, cell in enumerate(row) if cell.strip()} for row in head]
    if not any(filled):
        raise InputError(f"{name} is empty.")
    if dialect.header_row == 0:
        return 0, column_names([""] * max(map(len, head)), name)
    if dialect.header_row is not None:
        if (row := dialect.header_row - 1) >= len(head):
            raise InputError(f"{name} has no row {row + 1} to take as its header.")
    elif commented := _header_in_comment(head, filled, dialect.separator):
        return commented[0], column_names(commented[1], name)
    else:
        row = _above_aligned(head) if dialect.separator == " " else _header_row(head, filled)
        row -= (
            row > 0
            and _has_row_names(head[row - 1], head[row:])
            and _is_numbered(head[row])
            and not are_years(head[row][-2:])
        )
    names, skipped = list(head[row]), row + 1
    if dialect.separator == " ":
        while (
            skipped < min(row + 4, len(head) - 1)
            and len(head[skipped]) < len(names)
            and not _is_numbered(head[skipped])
        ):
            skipped += 1  # Units, which stand only under the columns that have one.
    return skipped, column_names([""] * _has_row_names(names, head[skipped:]) + names, name)


def _is_numbered(row: Sequence[str]) -> bool:
    return any(map(looks_numeric, row))


def _has_row_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether each row starts with a name of its own that has no heading, as R's write.table has it."""
    rows = [row for row in body if any(row)]
    return (
        len({row[0] for row in rows}) == len(rows) > 1
        and len(header) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and any(map(looks_numeric, (row[-1] for row in rows)))
    )


def _header_in_comment(
    head: Sequence[Sequence[str]], filled: list[set[int]], separator: str | None
) -> tuple[int, list[str]] | None:
    """The rows to skip and the headings, if data follow comments of which the last ones name the columns."""
    first = next(
        (row for row, cells in enumerate(head) if filled[row] and not _COMMENT_MARK.match(cells[0])), 0
    )
    data = head[first]
    if not first or not _is_numbered(data) or are_years(data[-2:]):
        return None
    found = None
    for row in (row for row in reversed(range(first)) if filled[row]):
        names = [_COMMENT_MARK.sub("", head[row][0]), *head[row][1:]]
        names = names[1:] if separator == " " and not names[0] else names
        if len(names) == len(data) and not re.search(r": |:$", names[0]) and len(set(names)) == len(names):
            found = first, names
        elif found or first - row > 2:
            break
    return found


def _above_aligned(head: Sequence[Sequence[str]]) -> int:
    """The header of columns parted by spaces. Any sentence has many fields, so it is found from the data."""
    counts = [
        sum(looks_plain(cell) or bool(_LIKE_DATA.fullmatch(cell)) for cell in row if cell) for row in head
    ]
    shapes = Counter(
        (len(row), count) for row, count in zip(head, counts, strict=True) if count and len(row) > 1
    )
    if not shapes:
        return 0
    width, usual = shapes.most_common(1)[0][0]
    is_data = [2 * count > usual or not any(row) for row, count in zip(head, counts, strict=True)]
    first = next(
        (
            row
            for row in range(len(head))
            if counts[row] and not _COMMENT_MARK.match(head[row][0]) and all(is_data[row : row + 3])
        ),
        0,
    )
    if are_years(head[first][-2:]):
        return first
    above = [
        row
        for row in range(first - 1, max(first - 6, -1), -1)
        if any(head[row]) and not _COMMENT_MARK.match(head[row][0])
    ]
    for wanted in (width, width - 1, width + 1):
        for row in above:
            is_units = len(set(head[row])) < len(head[row]) or head[row][-1].startswith(("(", "["))
            if len(head[row]) == wanted and not is_units and (wanted == width or row == above[0]):
                return row
    return above[0] if above else first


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
        is_remark |= max(filled[best]) > max(max(columns, default=0) for columns in filled[row:])
        if is_remark and are_years(head[row][-2:]) and not are_years(head[best][-2:]):
            return row
        if _is_numbered(head[row]) or not (spans[row] > spans[best] or is_remark):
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


def headings(names: Sequence[str]) -> list[str | None]:
    """The header to write: a heading that was empty stays so, unless there was no header at all."""
    had_header = not all(map(UNNAMED.fullmatch, names[:2]))
    return [None if had_header and UNNAMED.fullmatch(name) else name for name in names]


def column_names(header: Sequence[str], name: str) -> list[str]:
    """A name for each column, with or without a heading."""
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
    if all(column.has_nulls() for column in frame):
        kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(kept), rows[kept.to_numpy()]
    frame = frame.drop(name for name in filter(UNNAMED.fullmatch, frame.columns) if not frame[name].count())
    start, stop = _rows_of_units(frame[:HEAD_ROWS, :_COLUMNS_EXAMINED].rows()), len(frame)
    while stop - start > max(1, len(frame) - HEAD_ROWS) and _is_footer(
        frame, stop - 1, table.dialect.separator == " "
    ):
        stop -= 1
    for row in [*range(start), *range(stop, len(frame))]:
        text = " ".join(filter(None, frame.row(row)))
        warnings.warn(
            f"Row {rows[row]} of {table.name} ({quoted(text)}) is not data, and was left out.",
            TenfillWarning,
            stacklevel=2,
        )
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
    if all(_FORMAT.fullmatch(cell) and cell not in column for cell, column in words) and len(words) == len(
        row
    ):
        return any(cell[0].isdigit() for cell, _ in words)
    if row[0] is None and words and all(cell in MISSING_WORDS for cell, _ in words):
        return True
    over_numbers = [cell for cell, column in words if not looks_plain(cell) and _mostly_numeric(column)]
    if any(cell in column or looks_numeric(cell) or _LIKE_DATA.fullmatch(cell) for cell, column in words):
        return False
    # Beside a name in the first column, a single word may just as well be a mistake in the data.
    is_named = row[0] is not None and not re.match(r"\d+[-/.]\d+[-/.]\d", "".join(below[0][:1]))
    return sum(re.search(r"[^\W\d]|[%\u00b0]", cell) is not None for cell in over_numbers) > is_named


def _is_footer(frame: pl.DataFrame, row: int, table_is_spaced: bool) -> bool:
    """Whether a row is a total, or a note on its own, under a first cell that is no label."""
    first, *others = frame.row(row)
    if first is None:
        return False
    if (
        table_is_spaced
        and not any(map(looks_numeric, filter(None, others[-2:])))
        and not looks_numeric(first)
    ):
        return not (frame.to_series()[:row] == first).any() and not any(
            map(looks_plain, filter(None, others))
        )
    if all(others):
        return False
    is_total = TOTAL.fullmatch(first) and not all(others[:-1])
    is_note = not any(others) and _NOTE.search(first)
    return bool(is_total or is_note) and not (frame.to_series()[:row] == first).any()
