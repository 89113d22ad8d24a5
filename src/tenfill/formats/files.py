"""Which format a file has, and the reading and writing of tables in any of them."""

import errno
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from tenfill.errors import InputError, warn
from tenfill.formats.arrays import read_npy
from tenfill.formats.delimited import read_delimited, write_delimited
from tenfill.formats.folders import PARQUET_SUFFIXES, read_folder
from tenfill.formats.frostt import read_frostt
from tenfill.formats.netcdf import import_xarray, read_netcdf
from tenfill.formats.parquet import MAGIC, read_parquet, write_parquet
from tenfill.limits import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, check_expansion, check_limit
from tenfill.runtime.text import printable
from tenfill.storage.atomic import replacing
from tenfill.table.columns import plain
from tenfill.table.labels import as_text
from tenfill.table.source import Dialect, Table

STANDARD_STREAM = "-"
FORMATS = {
    **{f".{name}": name for name in ("csv", "tsv", "parquet", "xlsx", "npy", "tns")},
    **{".txt": "csv", ".tab": "tsv", ".pq": "parquet", ".parq": "parquet", ".nc": "netcdf", ".nc4": "netcdf"},
}
READ_ONLY_FORMATS = dict.fromkeys([".xls", ".xlsb", ".xlsm", ".ods"], "xlsx")
TEXT_FORMATS = {"csv": ",", "tsv": "\t", "tns": " "}
TABLE_FORMATS = ("csv", "tsv", "parquet", "xlsx")
ARRAY_FORMATS = ("npy", "netcdf")


def format_of(path: str) -> str | None:
    """The format that a file's name shows."""
    return (FORMATS | READ_ONLY_FORMATS).get(_suffix(path))


def _suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def read_table(path: str, dialect: Dialect, variable: Any = None, *, has_values: bool = True) -> Table:
    """The table in a file, or on standard input for "-". `variable` picks from a NetCDF file."""
    kind, name = format_of(path), "standard input" if path == STANDARD_STREAM else path
    if path != STANDARD_STREAM and Path(path).is_dir():
        return read_folder(path, dialect)
    if kind == "npy":
        return replace(read_npy(Path(path)), dialect=dialect)
    if kind == "netcdf":
        return read_netcdf(Path(path), variable, dialect)
    data = _unpacked(sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes(), name)
    if kind == "parquet" or (kind is None and data.startswith(MAGIC)):
        return read_parquet(data, dialect, name)
    if kind == "xlsx" or data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from tenfill.formats.workbook import read_workbook

        return read_workbook(data, dialect, name)
    if kind == "tns":
        return read_frostt(data, dialect, name, has_values=has_values)
    return read_delimited(data, dialect, name)


def _unpacked(data: bytes, name: str) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.write(file.read(2**24)):
                check_expansion(unpacked.tell(), len(data), name)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}.") from None
    return unpacked.getvalue()


@dataclass(frozen=True)
class Destination:
    """A file to write, or standard output for "-". With `escape`, no text starts as a formula does."""

    path: str
    format: str
    escape: bool = True

    @staticmethod
    def of(path: str, source: str, *, escape: bool = True) -> "Destination":
        """The format comes from the name. A name without one gets CSV, or TSV or .tns if `source` is that."""
        suffix, like_source = _suffix(path), format_of(source) or "csv"
        kind = FORMATS.get(suffix) if suffix else like_source if like_source in TEXT_FORMATS else "csv"
        if kind is None or (path.lower().endswith(".gz") and kind not in TEXT_FORMATS):
            raise InputError(
                f"The format of {path} is unknown. End its name with one of {', '.join(FORMATS)}."
            )
        if kind == "netcdf":
            import_xarray()
        return Destination(path, kind, escape)

    def check(self, frame: pl.DataFrame, rows: int) -> None:
        """Refuse `rows` rows with the columns of `frame`, if the format cannot hold them."""
        if self.format == "xlsx":
            check_limit(rows, MAX_SHEET_ROWS, "The sheet would have {} rows", "Write CSV or Parquet.")
            check_limit(frame.width, MAX_SHEET_COLUMNS, "The sheet would have {} columns")
        if self.format in ("csv", "tsv", "xlsx"):
            for name, kind in _plain(frame.clear()).schema.items():
                if kind.is_nested() or kind == pl.Binary:
                    raise InputError(f"Column {name!r} holds {kind}, which only Parquet can store.")

    def write(self, chunks: Iterable[pl.DataFrame], origin: Any = None) -> None:
        """Write frames with the same columns as one table. A file appears only once it is whole.

        `origin` is that of the table that they came from.
        """
        with self._open() as file:
            if self.format == "parquet":
                write_parquet(chunks, file, Path(self.path).parent, origin)
            elif self.format == "xlsx":
                from tenfill.formats.workbook import write_workbook

                write_workbook(map(_plain, chunks), file)
            else:
                shown = map(_for_terminal if file.isatty() else _for_text, chunks)
                separator, header = TEXT_FORMATS[self.format], self.format != "tns"
                if count := write_delimited(shown, file, separator, header=header, escape=self.escape):
                    warn(
                        f"{count:,} cell(s) start as a formula does, and were escaped for spreadsheets with "
                        "an apostrophe. --no-escape writes them as they are."
                    )

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file: IO[bytes] = sys.stdout.buffer
            if self.path != STANDARD_STREAM:
                file = stack.enter_context(stack.enter_context(replacing(self.path)).open("wb"))
            if self.path.lower().endswith(".gz"):
                # No name or time in the header, so that one result is always the same bytes.
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0)))
            yield file
            file.flush()


def check_writable(path: str, sources: Iterable[str | None]) -> None:
    """Fail now, and not after a long fit, if `path` cannot be written or is one of the inputs."""
    target = Path(path)
    if path == STANDARD_STREAM:
        return
    if target.is_file() and any(name and Path(name).is_file() and target.samefile(name) for name in sources):
        raise InputError(f"{path} is an input, and would be lost. Write to another file.")
    folders = [Path(name).resolve() for name in sources if name and Path(name).is_dir()]
    if target.suffix.lower() in PARQUET_SUFFIXES and any(map(target.resolve().is_relative_to, folders)):
        raise InputError(f"{path} lies in an input folder, and would count as its data. Write elsewhere.")
    if target.is_dir():
        code = errno.EISDIR
    elif not target.parent.is_dir():
        code = errno.ENOENT
    elif not os.access(target if target.exists() else target.parent, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), path)


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    return _converted(frame, (pl.BaseExtension,), plain)


def _for_text(frame: pl.DataFrame) -> pl.DataFrame:
    frame = _converted(_plain(frame), (pl.Categorical, pl.Enum), lambda column: column.cast(pl.String))
    return _converted(frame, (pl.Duration,), as_text)


def _converted(
    frame: pl.DataFrame, kinds: tuple[type, ...], convert: Callable[[pl.Series], pl.Series]
) -> pl.DataFrame:
    places = [place for place, kind in enumerate(frame.dtypes) if issubclass(type(kind), kinds)]
    return frame.with_columns(convert(frame.to_series(place)) for place in places) if places else frame


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    return (
        _for_text(frame).with_columns(pl.col(pl.String).map_elements(printable, pl.String)).rename(printable)
    )
