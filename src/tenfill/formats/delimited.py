"""CSV and TSV."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from tenfill.errors import InputError, TenfillWarning
from tenfill.formats.header import HEAD_ROWS, find_header, trim
from tenfill.table.source import Dialect, Table

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = [",", ";", "\t", "|"]
ROWS_PER_WRITE = 2**18

# A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. Text that
# already has apostrophes there gets one more, so that taking one off always undoes it.
_FORMULA = r"^'*\s*[-+=@]"
_NUMBER = r"^[-+][\d.,]*(?:[eE][-+]?\d+)?%?$"
_ESCAPED = r"^'('*\s*[-+=@])"

_TEXT = pl.col(pl.String)
_SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace() or code == 0]
_SPACE_STARTS, _SPACE_ENDS = (bytes({space[place] for space in _SPACES}) for place in (0, -1))


def to_utf8(data: bytes, encoding: str | None, name: str) -> bytes:
    """The text of a file as UTF-8, with line feeds."""
    if encoding is not None:
        try:
            data = data.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name} cannot be read as {encoding}: {error}.") from None
    elif not data.isascii():
        data = _decode(data, name)
    if encoding is None and data[:64].count(b"\0") > len(data[:64]) // 4:
        raise _unknown_encoding(name)
    data = data.removeprefix("\ufeff".encode())
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _decode(data: bytes, name: str) -> bytes:
    from charset_normalizer import from_bytes

    # Labels are not prose, so no reading is ruled out, or preferred, for how it looks.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=np.inf)
    if not matches:
        raise _unknown_encoding(name)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding))
    if match.encoding == "cp1252" and match.chaos > 0.2:
        message = (
            f"{name} was read as Windows-1252. If its labels look wrong, name its encoding with --encoding."
        )
        warnings.warn(message, TenfillWarning, stacklevel=2)
    return data if match.encoding == "utf_8" else str(match).encode()


def _unknown_encoding(name: str) -> InputError:
    return InputError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding."
    )


def read_delimited(data: bytes, dialect: Dialect, name: str) -> Table:
    """A table whose columns are all text."""
    data = to_utf8(data, dialect.encoding, name)
    separator = dialect.separator or _find_separator(data)
    lines = io.BytesIO(data)
    head, ends = [], [0]
    for record in islice(_records(lines, separator, name), HEAD_ROWS + (dialect.header_row or 0)):
        head.append(record)
        ends.append(lines.tell())
    skipped, names = find_header(head, dialect, name)
    lines.seek(ends[skipped])
    frame = _split_regular(data, ends[skipped], separator, len(names))
    if frame is None:
        frame = _tidy(_split_irregular(_records(lines, separator, name), len(names), skipped + 1, name))
    elif _may_be_untidy(data, ends[skipped], separator):
        frame = _tidy(frame)
    frame.columns = pl.Series(names).str.replace(_ESCAPED, "${1}").to_list()
    rows = np.arange(skipped + 1, skipped + 1 + len(frame), dtype=np.uint32)
    return trim(Table(frame, name, replace(dialect, separator=separator), rows))


def _find_separator(data: bytes) -> str:
    from clevercsv import Detector

    sample = b"\n".join(data[: 2**14].split(b"\n")[:60]).decode(errors="ignore").replace("\0", "")
    found = Detector().detect(sample, delimiters=SEPARATORS)
    return (found and found.delimiter) or ","


def _records(lines: Iterable[bytes], separator: str, name: str) -> Iterator[list[str]]:
    reader = csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Is a quotation mark left open?") from None


def _split_regular(data: bytes, start: int, separator: str, width: int) -> pl.DataFrame | None:
    """The fields from byte `start` on, if every row has `width` of them, or none, and is properly quoted."""
    has_quotes = data.find(b'"', start) >= 0
    if has_quotes and f'{separator} "'.encode() in data:
        return None
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            skip_lines=data.count(b"\n", 0, start),
            separator=separator,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
        )
    except pl.exceptions.PolarsError:
        return None
    if not frame[:, -1].has_nulls():
        return frame
    # polars pads a short row, which would pass for a missing value. Counting separators tells.
    found = np.count_nonzero(np.frombuffer(data, np.uint8, offset=start) == ord(separator))
    if has_quotes:
        found -= sum(frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    blank_lines = len(re.findall(b"\n(?=\n)", data[max(start - 1, 0) :])) if frame[:, 0].has_nulls() else 0
    return frame if found == (len(frame) - blank_lines) * (width - 1) else None


def _split_irregular(records: Iterator[list[str]], width: int, first_row: int, name: str) -> pl.DataFrame:
    """Rows as people type them: some short, some with separators to spare, some with a stray quote."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    parts, short = [pl.DataFrame(schema=schema)], {}
    numbered = enumerate(records)
    while batch := list(islice(numbered, 2**12)):
        for index, record in batch:
            if len(record) > width and any(map(str.strip, record[width:])):
                raise InputError(
                    f"Row {first_row + index} of {name} has {len(record)} fields, not {width}. "
                    "Put quotes around text that holds the separator, or give --separator or --header-row."
                )
            if 0 < len(record) < width and record[-1].count("\n"):
                raise InputError(f"Row {first_row + index} of {name} leaves a quotation mark open.")
            if 1 < len(record) < width and record[-1].strip():
                short[index] = len(record)
            if len(record) != width:
                record[:] = record[:width] + [""] * (width - len(record))
        columns = zip(*(record for _, record in batch), strict=True)
        parts.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema))
    frame = pl.concat(parts, rechunk=True)
    _check_short_rows(frame, short, first_row, name)
    return frame


def _check_short_rows(frame: pl.DataFrame, short: dict[int, int], first_row: int, name: str) -> None:
    """A row may stop early, after a label that belongs in its column. If not, its fields have slipped."""
    if not short:
        return
    whole = frame.filter(~pl.int_range(pl.len()).is_in(list(short)))
    known = {length: set(whole[:, length - 1].unique()) for length in set(short.values())}
    for index, length in short.items():
        if frame[index, length - 1] not in known[length]:
            raise InputError(
                f"Row {first_row + index} of {name} has {length} fields, but its header has {frame.width}. "
                "Add a separator for each empty cell."
            )
    warnings.warn(
        f"{len(short):,} row(s) of {name} stop early, such as row {first_row + min(short)}. "
        "Their last cells were taken as empty.",
        TenfillWarning,
        stacklevel=2,
    )


def _may_be_untidy(data: bytes, start: int, separator: str) -> bool:
    """Whether there is any space or quotation mark, which many a program's export is without."""
    marks = {*_SPACE_STARTS, *b"'\""} - {ord("\n"), ord(separator)}
    return any(data.find(mark, start) >= 0 for mark in marks)


def _tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Cells without outer spaces or escapes, and null where they are empty."""
    suspects = _has_byte(0, _SPACE_STARTS + b"'") | _has_byte(-1, _SPACE_ENDS) | (_TEXT.str.len_bytes() == 0)
    for suspect in frame.select(suspects):
        rows = suspect.arg_true()
        text = frame[suspect.name].gather(rows)
        bare = text.str.strip_chars("\0").str.strip_chars().str.replace(_ESCAPED, "${1}")
        if not bare.equals(text) or (bare == "").any():
            frame = frame.with_columns(frame[suspect.name].scatter(rows, bare.set(bare == "", None)))
    return frame


def _has_byte(place: int, among: bytes) -> pl.Expr:
    """A test of the first or last byte. It is five times as quick as a pattern, and clears most columns."""
    return _TEXT.cast(pl.Binary).bin.get(place, null_on_oob=True).is_in(list(among))


def write_delimited(chunks: Iterable[pl.DataFrame], file: IO[bytes], separator: str, *, header: bool) -> None:
    """Write frames with the same columns as one table, in UTF-8."""
    for index, chunk in enumerate(chunks):
        if header and index == 0:
            names = _escape(pl.DataFrame({"names": chunk.columns})).to_series()
            file.write(pl.DataFrame(schema=list(names)).write_csv(separator=separator).encode())
        # Short writes answer Ctrl-C, and Python's own file reports a full disk or a closed pipe plainly.
        for part in _escape(chunk).iter_slices(ROWS_PER_WRITE):
            buffer = io.BytesIO()
            part.write_csv(buffer, include_header=False, separator=separator)
            file.write(buffer.getbuffer())


def _escape(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    suspects = frame.select(_has_byte(0, _SPACE_STARTS + b"'-+=@"))
    for suspect in suspects:
        rows = suspect.arg_true()
        text = frame[suspect.name].gather(rows)
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        if risky.any():
            frame = frame.with_columns(
                frame[suspect.name].scatter(rows.filter(risky), "'" + text.filter(risky))
            )
    return frame
