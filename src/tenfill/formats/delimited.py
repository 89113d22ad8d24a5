"""Text tables: CSV, TSV, and columns aligned by spaces."""

import io
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.errors import InputError, warn
from tenfill.formats.escaping import escaped, may_be_untidy, tidied
from tenfill.formats.fields import (
    OPEN_QUOTE,
    by_position,
    find_separator,
    records,
    row_ends,
    split_evenly,
    split_unevenly,
)
from tenfill.formats.header import HEAD_ROWS, column_names, find_header, headings
from tenfill.formats.margins import trim
from tenfill.table.numbers import is_missing_word, looks_plain
from tenfill.table.source import Dialect, Table

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ROWS_PER_WRITE = 2**18

_HEAD_BYTES = 2**16
_COMMENTS = re.compile(rb"(?:[ \t]*(?:(?:[#%!]|//)(?!\d).*)?\n)*+")


def to_utf8(data: bytes, encoding: str | None, name: str) -> bytes:
    """The text of a file as UTF-8, with line feeds."""
    try:
        data = _decoded(data, name) if encoding is None else data.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name} cannot be read as {encoding}: {error}.") from None
    data = data.removeprefix("\ufeff".encode())
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _decoded(data: bytes, name: str) -> bytes:
    if data.isascii():
        return data
    from charset_normalizer import from_bytes

    # Labels are not prose, so no reading is ruled out, or preferred, for how it looks.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=np.inf)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise _not_text(name)
    if match.encoding == "cp1252":
        warn(f"{name} was read as Windows-1252. If its labels look wrong, name its encoding with --encoding.")
    return data if match.encoding == "utf_8" else str(match).encode()


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding."
    )


def read_delimited(data: bytes, dialect: Dialect, name: str) -> Table:
    """A table whose columns are all text."""
    data = to_utf8(data, dialect.encoding, name)
    if data[:64].count(b"\0") > len(data[:64]) // 4:
        raise _not_text(name)
    top = _COMMENTS.match(data).end()  # type: ignore[union-attr]
    separator = dialect.separator or find_separator(
        data[top : _head_ends(data, top, ",", 0)[-1]] or data[:_HEAD_BYTES]
    )
    # Comments may run on for pages, and hold anything. The header may be among the last of them.
    unread = data.count(b"\n", 0, top)
    if dialect.header_row is None:
        unread = max(unread - 4, 0)
    elif dialect.header_row:
        unread = min(unread, dialect.header_row - 1)
    start = len(b"".join(islice(io.BytesIO(data), unread)))
    header_row = dialect.header_row and dialect.header_row - unread
    ends = _head_ends(data, start, separator, header_row or 0)
    head = records(data[start : ends[-1]], separator)
    skipped, names = find_header(head, replace(dialect, header_row=header_row, separator=separator), name)
    start, first_row = ends[skipped], unread + skipped + 1
    if data.find(b"#", start) >= 0:
        data = data[:start] + _without_comments(data[start:], separator, name)
    frame = split_evenly(data, start, separator, len(names))
    if frame is None:
        frame = _uneven_rows(data[start:], separator, len(names), first_row, name, dialect)
    elif may_be_untidy(data, start, separator):
        frame = tidied(frame, unescape=not dialect.no_escape)
    names = (
        tidied(pl.DataFrame({"name": names}), unescape=not dialect.no_escape)["name"].fill_null("").to_list()
    )
    frame.columns = column_names(names + [""] * (frame.width - len(names)), name)
    rows = np.arange(first_row, first_row + len(frame), dtype=np.uint32)
    return trim(Table(frame, name, replace(dialect, separator=separator), rows))


def _head_ends(data: bytes, start: int, separator: str, extra: int) -> list[int]:
    """`start`, and the end of each of the first rows from there. Of long rows, a few are enough."""
    ends = [start]
    for end in islice(row_ends(data, separator, start), HEAD_ROWS + extra):
        ends.append(end)
        if end - start > _HEAD_BYTES and len(ends) > 6 + extra:
            break
    return ends


def _without_comments(body: bytes, separator: str, name: str) -> bytes:
    """With an empty line for each comment. A row such as #12,Mon,3 is data."""
    mark = re.escape(separator.encode())
    body, count = re.subn(rb"(?m)^ *#+(?: .*|[^\n%s]*)$" % mark, b"", body)
    if count:
        warn(f"{count:,} comment line(s) among the rows of {name} were left out.")
    return body


def _uneven_rows(
    body: bytes, separator: str, width: int, first_row: int, name: str, dialect: Dialect
) -> pl.DataFrame:
    """Rows that are short, or have separators or remarks to spare. The remarks make one more column."""
    frame, widths = split_unevenly(body, separator, width, name)
    may_be_aligned = separator == " " and (len(body) < 2**20 or (widths[widths > 1] != width).any())
    if may_be_aligned and (aligned := by_position(body, width)):
        frame, widths = split_unevenly(aligned, "\t", width, name)
    if b'"' in body:
        is_open = frame.select(pl.any_horizontal(pl.all().str.starts_with(OPEN_QUOTE))).to_series()
        if is_open.any():
            raise InputError(
                f"Row {first_row + is_open.arg_true()[0]} of {name} leaves a quotation mark open."
            )
    frame = tidied(frame, unescape=not dialect.no_escape)
    own = frame[:, :width]
    _check_short_rows(own, widths, first_row, name)
    if frame.width == width:
        return own
    spare = pl.concat_str(frame.columns[width:], separator=separator, ignore_nulls=True)
    remarks = frame.select(spare.replace("", None)).to_series()
    last = own[:, -1].fill_null("")
    is_words = remarks.str.contains(r"^[^\d]*\pL") & ~is_missing_word(remarks)
    has_slipped = remarks.is_not_null() & ~(is_words & (is_missing_word(last) | last.str.contains(r"^\W*\d")))
    for row in has_slipped.arg_true():
        if (
            any(map(looks_plain, filter(None, frame.row(row)[width - 1 :])))
            or frame[row:, 0].count() > HEAD_ROWS
            or separator != " "
        ):
            raise InputError(
                f"Row {first_row + row} of {name} has {widths[row]} fields, not {width}. "
                "Put quotes around text that holds the separator, or give --separator or --header-row."
            )
    return own.with_columns(remarks)


def _check_short_rows(frame: pl.DataFrame, widths: Ints, first_row: int, name: str) -> None:
    """A row may stop early, after a label that belongs in its column. If not, its fields have slipped."""
    whole, short = frame.filter(widths >= frame.width), []
    for width in np.unique(widths[(widths > 1) & (widths < frame.width)]).tolist():
        last = frame[:, width - 1]
        rows = (pl.Series(widths == width) & last.is_not_null()).arg_true()
        short += rows.to_list()
        for row in rows.filter(~last.gather(rows).is_in(whole[:, width - 1].implode())):
            if any(map(looks_plain, filter(None, frame.row(row)))):
                raise InputError(
                    f"Row {first_row + row} of {name} has {width} fields, but its header has {frame.width}. "
                    "Add a separator for each empty cell."
                )
    if short:
        warn(
            f"{len(short):,} row(s) of {name} stop early, such as row {first_row + min(short)}. "
            "Their last cells were taken as empty."
        )


def write_delimited(
    chunks: Iterable[pl.DataFrame], file: IO[bytes], separator: str, *, header: bool, escape: bool = True
) -> int:
    """Write frames with the same columns as one table, in UTF-8. Returns the number of cells escaped."""
    total = 0
    for index, chunk in enumerate(chunks):
        names = [pl.DataFrame({"names": headings(chunk.columns)})] * (header and index == 0)
        for frame in [*names, chunk]:
            shown, count = escaped(frame) if escape else (frame, 0)
            shown, total = shown if frame is chunk else shown.transpose(), total + count
            # Short writes answer Ctrl-C, and Python's own file reports a full disk or a closed pipe plainly.
            for part in shown.iter_slices(ROWS_PER_WRITE):
                buffer = io.BytesIO()
                part.write_csv(buffer, include_header=False, separator=separator)
                file.write(buffer.getbuffer())
    return total
