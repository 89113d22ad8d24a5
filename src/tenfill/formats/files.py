"""Which format a file has, and the reading and writing of tables in any of them."""

import errno
import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

import polars as pl

from tenfill.errors import InputError
from tenfill.formats.arrays import import_xarray, read_netcdf, read_npy
from tenfill.formats.delimited import read_delimited, write_delimited
from tenfill.formats.folders import PARQUET_SUFFIXES, read_folder, reading_parquet
from tenfill.formats.frostt import read_frostt
from tenfill.formats.workbook import read_workbook, write_workbook
from tenfill.limits import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, check_expansion, check_limit
from tenfill.runtime.text import printable
from tenfill.storage.atomic import replacing
from tenfill.table.source import Dialect, Table

STANDARD_STREAM = "-"
FORMATS = {
    **{f".{name}": name for name in ("csv", "tsv", "parquet", "xlsx", "npy", "tns")},
    **{".txt": "csv", ".tab": "tsv", ".pq": "parquet", ".nc": "netcdf", ".nc4": "netcdf"},
}
READ_ONLY_FORMATS = dict.fromkeys([".xls", ".xlsb", ".xlsm", ".ods"], "xlsx")
TEXT_FORMATS = {"csv": ",", "tsv": "\t", "tns": " "}
TABLE_FORMATS = ("csv", "tsv", "parquet", "xlsx")
ARRAY_FORMATS = ("npy", "netcdf")


def format_of(path: str) -> str | None:
    """The format that a file's name shows."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    return FORMATS.get(suffix) or READ_ONLY_FORMATS.get(suffix)


def read_table(path: str, dialect: Dialect, variable: str | None = None, *, has_values: bool = True) -> Table:
    """The table in a file, or on standard input for "-". `variable` picks one array of a NetCDF file."""
    kind, name = format_of(path), "standard input" if path == STANDARD_STREAM else path
    if path != STANDARD_STREAM and Path(path).is_dir():
        return read_folder(path, dialect)
    if kind == "npy":
        return replace(read_npy(Path(path)), dialect=dialect)
    if kind == "netcdf":
        return replace(read_netcdf(Path(path), variable), dialect=dialect)
    data = _unpacked(sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes(), name)
    if kind == "parquet" or (kind is None and data.startswith(b"PAR1")):
        with reading_parquet(name):
            return Table(pl.read_parquet(io.BytesIO(data)), name, dialect)
    if kind == "xlsx" or data.startswith(b"PK\x03\x04"):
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
    """A file to write, or standard output for "-"."""

    path: str
    format: str

    @staticmethod
    def of(path: str, source: str) -> "Destination":
        """The format comes from the name. A name without one gets CSV, or TSV or .tns if `source` is that."""
        suffix = Path(path.lower().removesuffix(".gz")).suffix
        like_source = format_of(source) or "csv"
        kind = FORMATS.get(suffix) if suffix else like_source if like_source in TEXT_FORMATS else "csv"
        if kind is None or (path.lower().endswith(".gz") and kind not in TEXT_FORMATS):
            raise InputError(
                f"The format of {path} is unknown. End its name with one of {', '.join(FORMATS)}."
            )
        if kind == "netcdf":
            import_xarray()
        return Destination(path, kind)

    def check(self, frame: pl.DataFrame, rows: int) -> None:
        """Refuse `rows` rows with the columns of `frame`, if the format cannot hold them."""
        if self.format == "xlsx":
            check_limit(rows, MAX_SHEET_ROWS, "The sheet would have {} rows", "Write CSV or Parquet.")
            check_limit(frame.width, MAX_SHEET_COLUMNS, "The sheet would have {} columns")
        if self.format in ("csv", "tsv", "xlsx"):
            for name, kind in frame.schema.items():
                if kind.is_nested() or kind == pl.Binary:
                    raise InputError(f"Column {name!r} holds {kind}, which only Parquet can store.")

    def write(self, chunks: Iterable[pl.DataFrame]) -> None:
        """Write frames with the same columns as one table. A file appears only once it is whole."""
        with self._open() as file:
            if self.format == "parquet":
                _write_parquet(chunks, file, Path(self.path).parent)
            elif self.format == "xlsx":
                write_workbook(map(_durations_as_text, chunks), file)
            else:
                separator = TEXT_FORMATS[self.format]
                if file.isatty():
                    chunks = map(_for_terminal, chunks)
                write_delimited(map(_durations_as_text, chunks), file, separator, header=self.format != "tns")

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


def _durations_as_text(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        column.dt.to_string("polars") for column in frame if isinstance(column.dtype, pl.Duration)
    )


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return frame.with_columns(text.map_elements(printable, pl.String)).rename(printable)


def _write_parquet(chunks: Iterable[pl.DataFrame], file: IO[bytes], folder: Path) -> None:
    """polars cannot append to Parquet, so the chunks wait beside the output and are then streamed."""
    with tempfile.TemporaryDirectory(prefix=".tenfill-", dir=folder) as scratch:
        parts: list[Path] = []
        for chunk in chunks:
            parts.append(Path(scratch, str(len(parts))))
            buffer = io.BytesIO()
            chunk.write_parquet(buffer, compression="lz4", statistics=False)
            parts[-1].write_bytes(buffer.getbuffer())
        try:
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from None
