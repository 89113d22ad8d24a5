"""The column of values, as numbers with NaN for the holes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError, warn
from tenfill.table.numbers import FLAG, LIMIT, is_missing_word, parse_numbers
from tenfill.table.source import Dialect, Table, as_list, listed, quoted


@dataclass(frozen=True)
class Readings:
    """A column's `values`, with NaN for the holes, and what was written beside them, if anything was.

    `censored` is -1 where the truth is at most the value, as in <0.10, +1 where it is at least that, and
    otherwise 0. `flags` holds the marks that follow numbers, such as the b of "7.7 b".
    """

    values: Floats
    censored: Ints | None = None
    flags: pl.Series | None = None


def unknown(values: Floats, censored: Ints | None) -> Bools:
    """Whether each row is to get an estimate: it has no value, or only a limit."""
    return np.isnan(values) if censored is None else np.isnan(values) | (censored != 0)


def read_values(table: Table, name: Any, missing: Any = None) -> Readings:
    """A column as float64, with NaN where it is empty or holds one of the `missing` codes."""
    column = as_polars(table.frame[name], str(name))
    codes = missing_codes(missing)
    if column.dtype == pl.String:
        readings = _from_text(column, codes, table, name)
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        readings = Readings(_floats(column))
    else:
        raise InputError(f"Column {name!r} of {table.name} holds {column.dtype}, not numbers.")
    values = readings.values
    if len(numbers := parse_numbers(pl.Series(codes, dtype=pl.String), Dialect(decimal=".")).drop_nulls()):
        # A code such as -9.99 or 1e20 is stored rounded in an array of single precision.
        with np.errstate(over="ignore"):
            rounded = numbers.to_numpy().astype(np.float32)
        coded = np.isin(values, [*numbers, *rounded[np.isfinite(rounded)]])
        values = np.where(
            coded if readings.censored is None else coded & (readings.censored == 0), np.nan, values
        )
    if (infinite := np.isinf(values)).any():
        raise InputError(f"The value in {table.where(int(infinite.argmax()), name)} is infinite.")
    return replace(readings, values=values)


def read_weights(table: Table, name: Any, values: Floats) -> Floats | None:
    """A column of weights, if one is named. Every row that has one of the `values` must have one."""
    if name is None:
        return None
    weights = read_values(table, name)
    check_exact(table, name, weights.censored, "A weight is an exact number.")
    if (wrong := ~(weights.values >= 0) & ~np.isnan(values)).any():
        raise InputError(f"The weight in {table.where(int(wrong.argmax()), name)} is missing or negative.")
    return weights.values


def check_exact(table: Table, name: Any, censored: Ints | None, reason: str) -> None:
    """Refuse a column in which some values are only limits."""
    if censored is not None:
        rows = np.flatnonzero(censored)
        text, place = as_polars(table.frame[name], "")[int(rows[0])], table.where(int(rows[0]), name)
        raise InputError(
            f"{len(rows):,} value(s) give only a limit, such as {quoted(text)} in {place}. {reason}"
        )


def missing_codes(missing: Any) -> list[str]:
    """The user's codes for a missing value, as text in lower case."""
    return [str(code).strip().lower() for code in as_list(missing)]


def as_polars(column: Any, name: str) -> pl.Series:
    """A polars or pandas column as numbers or text, where it is either."""
    if isinstance(column, pl.Series):
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    if column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(np.float64, na_value=np.nan))
    text = [None if absent else str(item) for item, absent in zip(column, column.isna(), strict=True)]
    return pl.Series(name, text, pl.String)


def _floats(numbers: pl.Series) -> Floats:
    return numbers.cast(pl.Float64).to_numpy(writable=True)


def _from_text(text: pl.Series, codes: Sequence[str], table: Table, name: Any) -> Readings:
    if codes:
        text = text.set(text.str.strip_chars().str.to_lowercase().is_in(codes).fill_null(False), None)
    odd = (text.cast(pl.Float64, strict=False).is_null() & text.is_not_null()).arg_true()
    spelled = text.gather(odd).str.strip_chars()
    signs, marks = spelled.str.extract(LIMIT), spelled.str.extract(FLAG, 2)
    is_limit, is_flagged = signs.is_not_null(), marks.is_not_null()
    bare = text
    if is_limit.any() or is_flagged.any():
        bare = text.clone().scatter(odd, spelled.str.replace(LIMIT, "${2}").str.replace(FLAG, "${1}"))
    numbers = parse_numbers(bare, table.dialect)
    unread = odd.filter(numbers.gather(odd).is_null())
    if len(wrong := unread.filter(~is_missing_word(bare.gather(unread)))):
        raise _no_number(text, wrong, len(numbers) - numbers.null_count(), table, name)
    censored = flags = None
    if is_limit.any():
        censored = np.zeros(len(text), np.int8)
        censored[odd.filter(is_limit)] = np.where(signs.drop_nulls().is_in(["<", "\u2264"]), -1, 1)
    if is_flagged.any():
        flags = text.clear(len(text)).scatter(odd, marks.str.strip_chars())
        row = odd.filter(is_flagged)[0]
        warn(
            f"{is_flagged.sum():,} value(s) have a flag, such as {quoted(text[row])} in "
            f"{table.where(row, name)}. They count like the others."
        )
    return Readings(_floats(numbers), censored, flags)


def _no_number(text: pl.Series, wrong: pl.Series, n_numbers: int, table: Table, name: Any) -> InputError:
    """Calling text missing is advised only where that can discard no measurement and no label."""
    words = text.gather(wrong).unique(maintain_order=True)
    if words.str.contains(r"\d").any():
        wrong = wrong.filter(text.gather(wrong).str.contains(r"\d"))
        advice = "Write it as a plain number, in the unit of the others."
    elif n_numbers and len(words) <= 3:
        advice = (
            f"If {listed(words.to_list())} marks a missing value, list it in --missing (missing= in Python)."
        )
    else:
        advice = "If the column holds labels or remarks, name the values with --value (value= in Python)."
    others = f", nor are {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
    if wrong[0] == 0 and table.rows is not None:
        advice += " If that row is the header, say so with --header-row."
    return InputError(
        f"{quoted(text[wrong[0]])} in {table.where(wrong[0], name)} is not a number{others}. {advice}"
    )
