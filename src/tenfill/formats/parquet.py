"""Parquet and Arrow tables, with the notes that pandas keeps in their metadata."""

import base64
import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from tenfill.errors import InputError
from tenfill.table.source import Dialect, Table

MAGIC = b"PAR1"


@dataclass(frozen=True)
class Metadata:
    """What a table said about itself, and the `schema` of which it said so."""

    entries: Mapping[str, str]
    schema: pl.Schema

    @property
    def pandas(self) -> dict[str, Any]:
        """pandas' notes on its index and its types, or nothing."""
        try:
            notes = json.loads(self.entries["pandas"])
            return notes if all(isinstance(notes[key], list) for key in ("index_columns", "columns")) else {}
        except (KeyError, TypeError, ValueError):
            return {}

    def for_result(self, schema: pl.Schema) -> dict[str, str]:
        """The entries, less what pandas noted of columns that have gone or changed their type."""
        if not (notes := self.pandas):
            return dict(self.entries)
        columns = {column.get("field_name"): column for column in notes["columns"]}
        index = [
            entry.get("name") or entry if isinstance(entry, dict) else entry
            for entry in notes["index_columns"]
        ]
        notes["index_columns"] = [entry for entry in index if isinstance(entry, dict) or entry in schema]
        untyped = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
        notes["columns"] = [
            columns[name]
            if name in columns and self.schema.get(name) == kind
            else {"name": name, "field_name": name, **untyped}
            for name, kind in schema.items()
        ]
        return {**self.entries, "pandas": json.dumps(notes)}


def indexed_table(frame: pl.DataFrame, entries: Mapping[str, str], name: str, dialect: Dialect) -> Table:
    """The table with pandas' index, which is stored last or as a mere range, in its first columns."""
    metadata = Metadata({key: text for key, text in entries.items() if key != "ARROW:schema"}, frame.schema)
    index = []
    for entry in metadata.pandas.get("index_columns", []):
        is_named_range = isinstance(entry, dict) and isinstance(entry.get("name"), str)
        if is_named_range and entry["name"] not in frame.columns:
            steps = range(entry["start"], entry["stop"], entry["step"])
            if len(steps) == len(frame):
                frame, entry = frame.with_columns(pl.Series(entry["name"], steps)), entry["name"]
        index += [entry] * (entry in frame.columns)
    frame = frame[index + [column for column in frame.columns if column not in index]] if index else frame
    return Table(frame, name, dialect, origin=metadata, index=tuple(index))


def read_parquet(data: bytes, dialect: Dialect, name: str) -> Table:
    """The table in a Parquet file."""
    with reading_parquet(name):
        return indexed_table(pl.read_parquet(data), pl.read_parquet_metadata(io.BytesIO(data)), name, dialect)


@cache
def _keep_pandas_types() -> None:
    """polars 1 would read a period as a bare count of months or days."""
    for name in ("pandas.period", "pandas.interval"):
        with suppress(pl.exceptions.PolarsError):
            pl.register_extension_type(name, pl.Extension)


@contextmanager
def reading_parquet(path: Path | str) -> Iterator[None]:
    """Blame the file for whatever goes wrong in reading it."""
    _keep_pandas_types()
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def write_parquet(chunks: Iterable[pl.DataFrame], file: IO[bytes], folder: Path, origin: Any) -> None:
    """polars cannot append to Parquet, so several chunks wait beside the output and are then streamed."""
    rest = iter(chunks)
    first, second = next(rest), next(rest, None)
    entries = origin.for_result(first.schema) if isinstance(origin, Metadata) else None
    if entries and find_spec("pyarrow"):
        # Arrow's readers look for the metadata in the stored schema, where polars does not put it.
        schema = first.clear().to_arrow().schema.with_metadata(entries)
        entries["ARROW:schema"] = base64.b64encode(schema.serialize()).decode()
    if second is None:
        file.write(_packed(first, metadata=entries))
        return
    with tempfile.TemporaryDirectory(prefix=".tenfill-", dir=folder) as scratch:
        parts: list[Path] = []
        for chunk in chain([first, second], rest):
            parts.append(Path(scratch, str(len(parts))))
            alike = chunk if chunk.schema == first.schema else chunk.cast(first.schema)
            parts[-1].write_bytes(_packed(alike, compression="lz4", statistics=False))
        try:
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file, metadata=entries)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from None


def _packed(frame: pl.DataFrame, **options: Any) -> memoryview:
    """A Parquet file in memory, so that it is Python's own write which meets a full disk."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer, **options)
    return buffer.getbuffer()
