"""FROSTT's .tns, as SPLATT reads it: a line for each entry, with its indices from 1 and then its value."""

import re
from collections.abc import Iterable
from dataclasses import replace
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.errors import InputError
from tenfill.formats.delimited import to_utf8
from tenfill.limits import MAX_CELLS_IN_MEMORY, MAX_COLUMNS, check_limit
from tenfill.table.source import Dialect, Table, quoted

FROSTT = "FROSTT"  # The origin of such a table.


def first_index(axes: Iterable[pl.Series]) -> int:
    """Indices count from 1, unless some mode has a 0."""
    return int(all((axis != 0).all() for axis in axes))


def index_ranges(table: Table) -> dict[str, Ints]:
    """Each mode's whole range of indices, which an array must have even where no entry does."""
    axes = table.frame[:, :-1].get_columns()
    first, lasts = first_index(axes), table.frame[:, :-1].max().row(0)
    cells = prod(last + 1 - first for last in lasts)
    check_limit(cells, MAX_CELLS_IN_MEMORY, "The array would have {} cells", "Write CSV, Parquet or .tns.")
    return {axis.name: np.arange(first, last + 1) for axis, last in zip(axes, lasts, strict=True)}


def read_frostt(data: bytes, dialect: Dialect, name: str, *, has_values: bool = True) -> Table:
    """Integer columns mode_0, mode_1, ... and a column of text, value."""
    data = to_utf8(data, dialect.encoding, name).replace(b"\t", b" ")
    if b"#" in data:
        data = re.sub(rb"#.*", b"", data)
    if b"  " in data:
        data = re.sub(rb"  +", b" ", data)
    if not data.strip():
        raise InputError(f"{name} is empty.")
    lines = (
        pl.read_csv(data, has_header=False, separator="\r", quote_char=None, schema={"line": pl.String})
        .to_series()
        .str.strip_chars(" ")
    )
    kept = (lines != "").fill_null(False)
    lines, rows = lines.filter(kept), np.flatnonzero(kept.to_numpy()) + 1
    widths = lines.str.count_matches(" ", literal=True) + 1
    width = int(widths[0])
    check_limit(width, MAX_COLUMNS, f"{name} has {{}} columns")
    if (widths != width).any():
        row = (widths != width).arg_true()[0]
        raise InputError(
            f"Row {rows[row]} of {name} has {widths[row]} fields, but row {rows[0]} has {width}."
        )
    columns = lines.str.split_exact(" ", width - 1).struct.unnest().get_columns()
    for mode, text in enumerate(columns[: width - has_values]):
        columns[mode] = text.cast(pl.Int64, strict=False).alias(f"mode_{mode}")
        if len(wrong := (columns[mode] < 0).fill_null(True).arg_true()):
            raise InputError(
                f"Row {rows[wrong[0]]} of {name} has {quoted(text[wrong[0]])} where an index belongs."
            )
    if has_values:
        columns[-1] = columns[-1].alias("value")
    return Table(pl.DataFrame(columns), name, replace(dialect, separator=" "), rows, origin=FROSTT)
