"""A folder of Parquet files, as Spark, Dask and warehouses write one: a single table, read in partitions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tenfill.errors import InputError, warn
from tenfill.formats.parquet import MAGIC, Metadata, indexed_table, reading_parquet
from tenfill.table.source import Dialect, Table, listed

PARTITION_ROWS = 1_000_000

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_ROW_NUMBERS = ["__null_dask_index__", "__index_level_0__"]
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partition:
    """`rows` rows of a file from `start` on. Its folders spell the columns `keys`, as in year=2024."""

    path: Path
    keys: dict[str, str | None]
    schema: pl.Schema
    dialect: Dialect
    start: int
    rows: int
    origin: Metadata
    index: tuple[str, ...]

    def read(self) -> Table:
        """The rows, in the types that all the files share."""
        with reading_parquet(self.path):
            rows = _scan(self.path, self.keys).slice(self.start, self.rows)
            frame = rows.select(pl.col(name).cast(kind) for name, kind in self.schema.items()).collect()
        name = f"{self.path}{f' from row {self.start:,} on' if self.start else ''}"
        return Table(frame, name, self.dialect, origin=self.origin, index=self.index)


def partitions_of(path: str, dialect: Dialect) -> list[Partition]:
    """The partitions of a Parquet file, or of those in a folder and below it, in the order of their names."""
    root = Path(path).absolute()
    files = (
        {root: {}} if not root.is_dir() else {file: _keys(file.relative_to(root)) for file in _files(root)}
    )
    heads, counts = [], []
    for file, keys in files.items():
        with reading_parquet(file):
            heads.append(pl.DataFrame(schema=_scan(file, keys).collect_schema()))
            counts.append(_scan(file, {}).select(pl.len()).collect().item())
        if set(heads[-1].columns) != set(heads[0].columns):
            raise InputError(
                f"{file} has the columns {listed(heads[-1].columns)}, "
                f"but {next(iter(files))} has {listed(heads[0].columns)}."
            )
    if not sum(counts):
        raise InputError(f"{path} has no rows." if files else f"{path} is a folder with no Parquet files.")
    with reading_parquet(root):
        schema = pl.concat(
            [head for head, rows in zip(heads, counts, strict=True) if rows], how="diagonal_relaxed"
        ).schema
        head = indexed_table(schema.to_frame(), pl.read_parquet_metadata(next(iter(files))), path, dialect)
    return [
        Partition(
            file,
            keys,
            head.frame.schema,
            dialect,
            start,
            min(PARTITION_ROWS, rows - start),
            head.origin,
            head.index,
        )
        for (file, keys), rows in zip(files.items(), counts, strict=True)
        for start in range(0, rows, PARTITION_ROWS)
    ]


def read_folder(path: str, dialect: Dialect) -> Table:
    """A folder's whole table, in this process."""
    tables = [partition.read() for partition in partitions_of(path, dialect)]
    return replace(tables[0], frame=pl.concat(table.frame for table in tables), name=path)


def _files(root: Path) -> list[Path]:
    """The Parquet files, whatever their names end with, in the order of those names."""
    found, others = [], []
    for file in _walk(root, set()):
        with file.open("rb") as stream:
            is_part = file.suffix.lower() in PARQUET_SUFFIXES or stream.read(len(MAGIC)) == MAGIC
        found += [file] * is_part
        others += [str(file.relative_to(root))] * (not is_part)
    if found and others:
        warn(f"{len(others):,} file(s) in {root} are not Parquet, and were left out: {listed(others, 3)}.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Each file once, through links too. Writers keep names that start with . or _ for themselves."""
    if (target := path.resolve()) not in seen:
        seen.add(target)
        if path.is_dir():
            for entry in sorted(path.iterdir()):
                yield from () if entry.name[0] in "._" and "=" not in entry.name else _walk(entry, seen)
        elif path.is_file() or not path.exists():
            yield path


def _keys(relative: Path) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in relative.parent.parts if "=" in name)
    return {key: None if text == _NO_KEY else text for key, text in pairs}


def _scan(file: Path, keys: dict[str, str | None]) -> pl.LazyFrame:
    """The keys come first, so that the file's last column is still the last."""
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    rows = rows.drop(pl.selectors.by_name(_ROW_NUMBERS, require_all=False) & pl.selectors.integer())
    own = rows.collect_schema().names()
    added = {key: pl.lit(text, pl.String) for key, text in keys.items() if key not in own}
    return rows.with_columns(**added).select(*added, *own)
