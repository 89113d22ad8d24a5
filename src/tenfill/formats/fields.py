"""The fields of a text table. polars parses them; what it would misread is put in order first."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.limits import MAX_COLUMNS, MAX_PADDED_CELLS, check_limit
from tenfill.table.columns import stacked
from tenfill.table.numbers import looks_plain

SEPARATORS = ["\t", ";", "|", ","]
OPEN_QUOTE = "\ufdd0"  # Not a character, so no file has it. It starts a field whose quotation never ends.

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
# One column of times under a heading of one word. Its spaces part no fields.
_MOMENTS = re.compile(
    rb"(?i)\s*\S+ *(?:\n+ *(?:[\d./-]{6,}|\d\d? [a-z]{3,} \d{4})"
    rb"(?: \d\d?:[\d:.]+(?: ?[a-z]+)?(?: ?[-+][\d:]+)?)? *)++\s*"
)


def find_separator(sample: bytes) -> str:
    """The separator that gives most lines one width, with numbers among the fields. Spaces come last."""

    def score(separator: str) -> float:
        rows = [row for row in records(sample, separator) if any(row) and not row[0].startswith("# ")]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        with_numbers = sum(any(map(_is_figure, row[-3:])) for row in rows if len(row) > 1)
        torn = sum(OPEN_QUOTE in "".join(row) for row in rows)
        return (count + with_numbers - 3 * torn) / (2.5 if separator == " " else 1) + (
            len(rows[0]) == width
        ) / 2

    present = [separator for separator in [*SEPARATORS, " "] if separator.encode() in sample]
    if present == [" "] and _MOMENTS.fullmatch(sample):
        return ","
    return present[0] if len(present) == 1 else max(present, key=score, default=",")


def _is_figure(cell: str) -> bool:
    return looks_plain(cell) or re.fullmatch(r"[^\w\t;|]*\d[\d,.' \u00a0\u202f]*[^\w\t;|]*", cell) is not None


def records(data: bytes, separator: str) -> list[list[str]]:
    """The fields of each row of a short text."""
    data, widths = regular(data, separator)
    if (widths > MAX_COLUMNS).any():
        return [[""] * int(widths.max())]
    rows = _parse(data, separator, int(widths.max(initial=1))).fill_null("").rows()
    return [list(row[:width]) for row, width in zip(rows, widths, strict=True)]


def row_ends(data: bytes, separator: str, start: int) -> Iterator[int]:
    """The place after each row from byte `start` on."""
    mark = re.escape(separator.encode())
    row = re.compile(rb'(?:(?<![^\n%s]) *%s(?= *(?:[\n%s]|\Z))|[^\n][^\n" ]*+)*+\n?' % (mark, _QUOTED, mark))
    return (found.end() for found in row.finditer(data, start) if found.end() > found.start())


def split_evenly(data: bytes, start: int, separator: str, width: int) -> pl.DataFrame | None:
    """The fields from byte `start` on, if every row has `width` of them, or none, and is properly quoted."""
    has_quotes = data.find(b'"', start) >= 0
    if separator == " " or (has_quotes and f'{separator} "'.encode() in data):
        return None
    try:
        frame = _read(data, separator, width, data.count(b"\n", 0, start))
    except pl.exceptions.PolarsError:
        return None
    if not frame[:, -1].has_nulls():
        return frame
    # polars pads a short row, which would pass for a missing value. Counting separators tells.
    found = int(np.count_nonzero(np.frombuffer(data, np.uint8, offset=start) == ord(separator)))
    if has_quotes:
        found -= int(stacked(frame).str.count_matches(separator, literal=True).sum())
    blank_lines = len(re.findall(b"\n(?=\n)", data[max(start - 1, 0) :])) if frame[:, 0].has_nulls() else 0
    return frame if found == (len(frame) - blank_lines) * (width - 1) else None


def split_unevenly(data: bytes, separator: str, least: int, name: str) -> tuple[pl.DataFrame, Ints]:
    """Rows as people type them, padded to the longest or to `least` fields, and the width of each."""
    data, widths = regular(data, separator)
    width = int(widths.max(initial=least))
    check_limit(width, MAX_COLUMNS, f"{name} has {{}} columns")
    check_limit(width * len(widths) - len(data), MAX_PADDED_CELLS, f"The rows of {name} lack {{}} fields")
    return _parse(data, separator, width), widths


def regular(data: bytes, separator: str) -> tuple[bytes, Ints]:
    """The text with quotes and spaces as RFC 4180 has them, and the number of fields in each row."""
    data = data if data.endswith(b"\n") or not data else data + b"\n"
    mark = re.escape(separator.encode())
    if b'"' in data:
        with_quotes = rb'(?<![^\n%s])(?: *(%s) *?(?=[\n%s])|([^\n"%s]*+"[^\n%s]*+))'
        data = re.sub(with_quotes % (mark, _QUOTED, mark, mark, mark), _requoted, data)
    if separator == " ":
        data = re.sub(rb"(?m)(%s)|^[ \t]+|[ \t]+$|([ \t])[ \t]*" % _QUOTED, rb"\1\2", data).replace(
            b"\t", b" "
        )
    bare = np.frombuffer(re.sub(_QUOTED, b"", data), np.uint8)
    before = np.searchsorted(np.flatnonzero(bare == ord(separator)), np.flatnonzero(bare == ord("\n")))
    return data, np.diff(before, prepend=0) + 1


def by_position(data: bytes, width: int) -> bytes | None:
    """Aligned columns with tabs between them, if gaps that run down all the rows leave `width` of them."""
    lines = data.decode().splitlines()
    if (
        b"  " not in data
        or b'"' in data
        or b"\t" in data
        or len(lines) * max(map(len, lines)) > 4 * len(data)
    ):
        return None
    marks = np.array(lines).view(np.uint32).reshape(len(lines), -1) > ord(" ")
    starts = np.flatnonzero(np.diff(marks.any(axis=0), prepend=False))[::2].tolist()
    if len(starts) < width or not (marks[:, starts[width - 1] :].any(axis=1).mean() > 0.3):
        return None
    if len(starts) > width and marks[:, starts[width] :].any(axis=1).mean() > 0.5:
        return None
    bounds = list(zip(starts[: width + 1], [*starts[1 : width + 1], None], strict=False))
    cells = [[line[low:high].strip() for low, high in bounds] for line in lines]
    if any(" " in cell and all(map(looks_plain, cell.split())) for row in cells for cell in row[:width]):
        return None
    return "\n".join(map("\t".join, cells)).encode()


def _requoted(field: re.Match[bytes]) -> bytes:
    if field[1] is not None:
        return field[1]
    is_open = field[2].lstrip().startswith(b'"') and field[2].count(b'"') % 2
    return b'"%s%s"' % (OPEN_QUOTE.encode() * is_open, field[2].replace(b'"', b'""'))


def _parse(data: bytes, separator: str, width: int) -> pl.DataFrame:
    """polars takes the number of columns from the first row, so a full one goes in front."""
    return _read(f'""{separator * (width - 1)}\n'.encode() + data, separator, width, 0)[1:]


def _read(data: bytes, separator: str, width: int, skipped: int) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.read_csv(data, has_header=False, skip_lines=skipped, separator=separator, schema=schema)
