"""Which row of a page is the table's header, and the names of its columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from tenfill.errors import InputError
from tenfill.limits import MAX_COLUMNS, check_limit
from tenfill.table.numbers import are_years, looks_missing, looks_numeric, looks_plain
from tenfill.table.source import UNNAMED, Dialect, quoted

HEAD_ROWS = 200

LIKE_DATA = re.compile(r"[<>]? ?[-+]?\.?\d[\d.,:/ T-]*.?|-?inf")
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
        if row and _is_data(head[row]) and _has_row_names(head[row - 1], head[row:]):
            row -= 1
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


def _is_data(row: Sequence[str]) -> bool:
    return _is_numbered(row) and not are_years(row[-2:])


def _has_row_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether each row starts with a name of its own that has no heading, as R's write.table has it."""
    rows = [row for row in body if any(row)]
    return (
        len({row[0] for row in rows}) == len(rows) > 1
        and len(header) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and _is_numbered([row[-1] for row in rows])
    )


def _header_in_comment(
    head: Sequence[Sequence[str]], filled: list[set[int]], separator: str | None
) -> tuple[int, list[str]] | None:
    """The rows to skip and the headings, if data follow comments of which the last ones name the columns."""
    first = next(
        (row for row, cells in enumerate(head) if filled[row] and not _COMMENT_MARK.match(cells[0])), 0
    )
    data = head[first]
    if not first or not _is_data(data):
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
        sum(looks_plain(cell) or bool(LIKE_DATA.fullmatch(cell)) for cell in row if cell) for row in head
    ]
    shapes = Counter(
        (len(row), count) for row, count in zip(head, counts, strict=True) if count and len(row) > 1
    )
    if not shapes:
        return 0
    width, usual = shapes.most_common(1)[0][0]
    is_data = [2 * count > usual or not any(row) for row, count in zip(head, counts, strict=True)]
    rows = [row for row, cells in enumerate(head) if any(cells) and not _COMMENT_MARK.match(cells[0])]
    first = next((row for row in rows if all(is_data[row : row + 3])), 0)
    if are_years(head[first][-2:]):
        return first
    above = [row for row in reversed(rows) if first - 6 < row < first]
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
        # A logger describes itself in a first row that is wider than its table.
        is_wider = max(filled[best]) >= max(map(len, head[row:]))
        if is_wider and not _is_numbered(head[row]) and any(looks_numeric(cells[-1]) for cells in head[row:]):
            return row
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
    return any(not looks_missing(name) and mostly_numeric(cells) for name, *cells in columns)


def mostly_numeric(cells: Iterable[str]) -> bool:
    """Whether nearly all the cells that hold anything hold numbers."""
    given = [cell for cell in cells if not looks_missing(cell)]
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
