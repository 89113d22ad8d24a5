"""The column of values, as numbers with NaN for the holes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Floats
from tenfill.errors import InputError
from tenfill.table.numbers import is_missing_word, parse_numbers
from tenfill.table.source import Dialect, Table, as_list, quoted


def read_values(table: Table, name: Any, missing: Any = None) -> Floats:
    """A column as float64, with NaN where it is empty or holds one of the `missing` codes."""
    column = _as_polars(table.frame[name], str(name))
    codes = [] if missing is None else [str(code).strip() for code in as_list(missing)]
    numeric_codes = parse_numbers(pl.Series("missing", codes, pl.String), Dialect(decimal=".")).drop_nulls()
    if column.dtype == pl.String:
        numbers = _from_text(column, codes, table, name)
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        numbers = column
    else:
        raise InputError(f"Column {name!r} of {table.name} holds {column.dtype}, not numbers.")
    values = numbers.cast(pl.Float64).to_numpy(writable=True)
    if len(numeric_codes):
        # A code such as -9.99 or 1e20 is stored rounded in an array of single precision.
        with np.errstate(over="ignore"):
            rounded = numeric_codes.to_numpy().astype(np.float32)
        coded = np.isin(values, [*numeric_codes, *rounded[np.isfinite(rounded)]])
        values = np.where(coded, np.nan, values)
    if (infinite := np.isinf(values)).any():
        raise InputError(f"The value in {table.where(int(infinite.argmax()), name)} is infinite.")
    return values


def read_weights(table: Table, name: Any, values: Floats) -> Floats | None:
    """A column of weights, if one is named. Every row that has one of the `values` must have one."""
    if name is None:
        return None
    weights = read_values(table, name)
    if (wrong := ~(weights >= 0) & ~np.isnan(values)).any():
        raise InputError(f"The weight in {table.where(int(wrong.argmax()), name)} is missing or negative.")
    return weights


def numeric_columns(table: Table) -> list[Any]:
    """The columns whose first rows are mostly numbers."""
    found = []
    for name in table.frame.columns:
        column = _as_polars(table.frame[name].head(1000), str(name))
        if column.dtype == pl.String:
            given = column.filter(~is_missing_word(column))
            is_number = given.str.contains(r"^[^\pL\d]*\d[^\pL/:]*(?:[eE][-+]?\d+)?$") & ~given.str.contains(
                r"\d-\d"
            )
            if 2 * is_number.sum() >= len(given):
                found.append(name)
        elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            found.append(name)
    return found


def _from_text(text: pl.Series, codes: Sequence[str], table: Table, name: Any) -> pl.Series:
    if codes:
        text = text.set(
            text.str.strip_chars()
            .str.to_lowercase()
            .is_in([code.lower() for code in codes])
            .fill_null(False),
            None,
        )
    numbers = parse_numbers(text, table.dialect)
    unread = (numbers.is_null() & text.is_not_null()).arg_true()
    wrong = unread.filter(~is_missing_word(text.gather(unread)))
    if len(wrong):
        others = f", nor are {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
        is_first = wrong[0] == 0 and table.rows is not None
        hint = " If that row is the header, say so with --header-row." if is_first else ""
        raise InputError(
            f"{quoted(text[wrong[0]])} in {table.where(wrong[0], name)} is not a number{others}. "
            f"If it marks a missing value, list it in --missing (missing= in Python).{hint}"
        )
    return numbers


def _as_polars(column: Any, name: str) -> pl.Series:
    """A polars or pandas column as numbers or text, where it is either."""
    if isinstance(column, pl.Series):
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    if column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(np.float64, na_value=np.nan))
    text = [None if absent else str(item) for item, absent in zip(column, column.isna(), strict=True)]
    return pl.Series(name, text, pl.String)
