"""A folder of Parquet files, as Spark, Dask and warehouses write one: a single table, read in partitions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tenfill.errors import InputError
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

    def read(self) -> Table:
        """The rows, in the types that all the files share."""
        with reading_parquet(self.path):
            rows = _scan(self.path, self.keys).slice(self.start, self.rows)
            frame = rows.select(pl.col(name).cast(kind) for name, kind in self.schema.items()).collect()
        return Table(
            frame, f"{self.path}{f' from row {self.start:,} on' if self.start else ''}", self.dialect
        )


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
    return [
        Partition(file, keys, schema, dialect, start, min(PARTITION_ROWS, rows - start))
        for (file, keys), rows in zip(files.items(), counts, strict=True)
        for start in range(0, rows, PARTITION_ROWS)
    ]


def read_folder(path: str, dialect: Dialect) -> Table:
    """A folder's whole table, in this process."""
    return Table(
        pl.concat(partition.read().frame for partition in partitions_of(path, dialect)), path, dialect
    )


def _files(root: Path) -> list[Path]:
    """Without what writers keep for themselves, under names that start with a dot or an underscore."""
    found = [
        file
        for file in root.rglob("*")
        if file.suffix.lower() in PARQUET_SUFFIXES
        and file.is_file()
        and not any(name[0] in "._" for name in file.relative_to(root).parts)
    ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _keys(relative: Path) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in relative.parent.parts if "=" in name)
    return {key: None if text == _NO_KEY else text for key, text in pairs}


def _scan(file: Path, keys: dict[str, str | None]) -> pl.LazyFrame:
    """The keys come first, so that the file's last column is still the last."""
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False).drop(_ROW_NUMBERS, strict=False)
    own = rows.collect_schema().names()
    added = {key: pl.lit(text, pl.String) for key, text in keys.items() if key not in own}
    return rows.with_columns(**added).select(*added, *own)


@contextmanager
def reading_parquet(path: Path | str) -> Iterator[None]:
    """Blame the file for whatever goes wrong in reading it."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
