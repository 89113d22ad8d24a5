"""The keys of labels: two spellings with one key are one label.

All work is done on a column's distinct labels, never on its rows.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError, warn
from tenfill.table.columns import label_series
from tenfill.table.dates import NANOSECONDS, column_dates, read_dates, stray_among_dates
from tenfill.table.numbers import parse_numbers
from tenfill.table.source import Dialect, quoted

_WHOLE = r"^(?:0|-?[1-9][0-9]*)$"


def plain_keys(name: str | int, labels: Array) -> pl.Series:
    """Labels in one type for each kind. Text loses its outer spaces, and what looks the same is the same."""
    series = label_series(str(name), labels)
    if series.dtype == pl.String:
        series = series.str.strip_chars()
        if series.str.len_bytes().sum() == series.str.len_chars().sum():
            return series
        return series.str.replace_all("[\u00a0\u202f]", " ").str.normalize("NFC")
    if series.dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)  # The 0.1 that was meant, not 0.10000000149.
    if series.dtype.is_integer() and series.dtype != pl.UInt64:
        return series.cast(pl.Int64)
    return series.cast(pl.Datetime("us")) if series.dtype == pl.Date else series


def narrowed(keys: pl.Series, *, text: bool = True) -> pl.Series:
    """Keys as days if all are midnights, and `text` as integers if that loses nothing."""
    if keys.dtype == pl.Datetime and (keys == keys.dt.truncate("1d")).all():
        return keys.dt.date()
    whole = _whole_numbers(keys) if text and keys.dtype == pl.String else None
    return keys if whole is None else whole


def interpret(text: pl.Series, dialect: Dialect | None, *, ordered: bool) -> tuple[pl.Series, str | None]:
    """A mode's text as dates, as numbers if it is `ordered`, or else as it is; and its notation.

    Without a `dialect`, text that is in doubt stays text.
    """
    if dialect is None:
        with suppress(InputError):
            if not text.str.contains(NANOSECONDS).any():
                return _interpret(text, Dialect(), ordered)
        return text, None
    keys, notation = _interpret(text, dialect, ordered)
    if keys.dtype == pl.String and dialect.dates != "text" and (stray := stray_among_dates(text)):
        message = f"{text.name!r} was read as text, without an order, since {quoted(stray)} is not a date"
        warn(f"{message} like the others.")
    return keys, notation


def _interpret(text: pl.Series, dialect: Dialect, ordered: bool) -> tuple[pl.Series, str | None]:
    if (dated := column_dates(text, dialect, expected=ordered)) is not None:
        return dated
    if not ordered:
        return text, None
    if (whole := _whole_numbers(text)) is not None:
        return whole, dialect.decimal
    numbers = parse_numbers(text, dialect)
    if not numbers.is_finite().fill_null(False).all():
        return text, None
    mark = dialect.decimal or ("." if parse_numbers(text, Dialect(decimal=".")).equals(numbers) else ",")
    is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
    return numbers.cast(pl.Int64) if is_whole else numbers + 0.0, mark  # No -0.


def convert(
    labels: pl.Series, like: pl.Series, dialect: Dialect | None, notation: str | None, *, ordered: bool
) -> pl.Series:
    """Labels as the kind that `like` holds, most likely in its `notation`; null where not of that kind."""
    if labels.dtype == like.dtype or (labels.dtype.is_numeric() and like.dtype.is_numeric()):
        return labels
    if labels.dtype == pl.Datetime and like.dtype == pl.Datetime:
        return labels
    text, given = as_text(labels, like), dialect or Dialect()
    if like.dtype == pl.String:
        return text

    def read(parse: Callable[[str | None], pl.Series], option: str | None) -> pl.Series:
        """As the option says; or else in the notation that reads most, and in doubt the usual one."""
        readings = [parse(notation)] if notation and not option else []
        try:
            readings.append(parse(option))
        except InputError:
            if dialect is not None and not readings:
                raise
        return min(readings, key=pl.Series.null_count, default=like.clear(len(text)))

    if like.dtype == pl.Datetime:
        return read(lambda order: read_dates(text, order, expected=True)[0], given.dates)
    if not like.dtype.is_numeric():
        known = like.unique()
        return text.str.to_lowercase().replace_strict(as_text(known), known, default=None)
    if (whole := _whole_numbers(text)) is not None:
        return whole
    # Unless the mode is ordered, 007 is a code and not the number 7.
    digits = text if ordered else text.set(text.str.contains(r"^0\d"), None)
    numbers = read(lambda mark: parse_numbers(digits, replace(given, decimal=mark)), given.decimal)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def _whole_numbers(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    return whole if not whole.has_nulls() and text.str.contains(_WHOLE).all() else None


def as_text(labels: pl.Series, known: pl.Series | None = None) -> pl.Series:
    """Labels as text. A number takes its spelling among the `known` labels, if it has just one there."""
    if labels.dtype == pl.String:
        return labels
    if labels.dtype == pl.Duration:
        spans = labels.dt.total_nanoseconds()
        hours, rest = spans.abs() // (3600 * 10**9), (spans.abs() % (3600 * 10**9)).cast(pl.Time)
        return (
            (spans < 0).replace_strict({True: "-", False: ""}, default=None)
            + hours.cast(pl.String)
            + rest.dt.to_string(":%M:%S%.f")
        ).alias(labels.name)
    text = labels.cast(pl.String).str.replace(r"(?: 00:00:00)?\.0+$", "")
    if known is None or known.dtype != pl.String or not labels.dtype.is_numeric():
        return text
    spellings = known.unique()
    numbers = spellings.cast(pl.Float64, strict=False)
    single = numbers.is_unique() & (numbers.abs() < 2**53).fill_null(False)
    return labels.cast(pl.Float64).replace_strict(
        numbers.filter(single), spellings.filter(single), default=text, return_dtype=pl.String
    )
