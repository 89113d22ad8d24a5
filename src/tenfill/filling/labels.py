"""Which labels are the same label, across the table, the listed cells and the user's own lists.

All work is done on a column's distinct labels, never on its rows.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from tenfill.arrays import Array, Ints
from tenfill.errors import InputError, TenfillWarning
from tenfill.formats.arrays import label_series
from tenfill.table.columns import Column, as_labels, read_columns
from tenfill.table.dates import parse_dates
from tenfill.table.numbers import parse_numbers
from tenfill.table.order import evident_positions
from tenfill.table.source import Dialect, Table, quoted

_WHOLE = r"^(?:0|-?[1-9][0-9]*)$"
_DATED = r"^(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"


def read_column(table: Table, name: object) -> Column:
    """The distinct labels of a column, and each row's place among them."""
    column = table.frame[name]
    if isinstance(column, pl.Series) and (column.dtype.is_nested() or column.dtype == pl.Binary):
        raise InputError(f"Column {name!r} holds {column.dtype}, and labels must be text, numbers or dates.")
    if isinstance(column, pl.Series):
        absent = (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
    else:
        absent = pl.Series(column.isna().to_numpy())
    if not absent.any():
        read = read_columns(column.to_frame())[0]
        if read.labels.dtype != object:
            return read
        blank = label_series("", read.labels).str.strip_chars() == ""
        if not blank.any():
            return read
        absent = blank.gather(read.codes)
    raise InputError(f"A label is missing in {table.where(absent.arg_true()[0], name)}.")


def unite(
    name: str, own: Sequence[Array], others: Sequence[Array], dialect: Dialect, *, ordered: bool
) -> tuple[pl.Series, list[Ints]]:
    """The sorted keys of a mode, and the codes of each set of labels in `own` and then in `others`.

    The table's `own` labels decide whether the mode holds dates, numbers or text.
    """
    sets = [plain_labels(name, labels) for labels in (*own, *others)]
    parts = sets[: len(own)]
    if any(labels.dtype == pl.String for labels in parts):
        text = pl.concat(map(_as_text, parts))
        parts = [_quantities(text, dialect) if ordered else text]
    parts = [convert(labels, parts[0], dialect, ordered=ordered) for labels in parts + sets[len(own) :]]
    keys = pl.concat([labels.to_frame() for labels in parts], how="vertical_relaxed").to_series()
    if keys.has_nulls():
        stray = pl.concat(map(_as_text, sets)).filter(keys.is_null())[0]
        raise InputError(f"{quoted(stray)} is not a label of the kind in {name!r}, such as {sets[0][0]}.")
    if keys.dtype == pl.String:
        keys = _interpret(keys, sum(map(len, own)), dialect, ordered)
    elif keys.dtype.is_float():
        keys = keys + 0.0  # No -0.
    if keys.dtype == pl.Datetime and (keys == keys.dt.truncate("1d")).all():
        keys = keys.dt.date()
    codes = (keys.rank("dense") - 1).to_numpy().astype(np.int32)
    return keys.unique().sort().alias(name), np.split(codes, np.cumsum([len(labels) for labels in sets[:-1]]))


def plain_labels(name: str, labels: Array) -> pl.Series:
    """Labels in one type for each kind. Text loses its outer spaces, and what looks the same is the same."""
    series = label_series(name, labels)
    if series.dtype == pl.String:
        return series.str.strip_chars().str.replace_all("[\u00a0\u202f]", " ").str.normalize("NFC")
    if series.dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)  # The 0.1 that was meant, not 0.10000000149.
    if series.dtype.is_integer() and series.dtype != pl.UInt64:
        return series.cast(pl.Int64)
    return series.cast(pl.Datetime("us")) if series.dtype == pl.Date else series


def convert(labels: pl.Series, like: pl.Series, dialect: Dialect, *, ordered: bool) -> pl.Series:
    """Labels as the kind that `like` holds; null where one is not of that kind."""
    if labels.dtype == like.dtype or (labels.dtype.is_numeric() and like.dtype.is_numeric()):
        return labels
    text = _as_text(labels, like)
    if like.dtype == pl.String:
        return text
    if like.dtype.is_numeric():
        whole = _whole_numbers(text)
        if whole is not None:
            return whole
        # Unless the mode is ordered, 007 is a code and not the number 7.
        return parse_numbers(text if ordered else text.set(text.str.contains(r"^0\d"), None), dialect)
    if like.dtype == pl.Datetime:
        dates = parse_dates(text, dialect, expected=True)
        if dates is None:
            raise InputError(f"{like.name!r} holds dates, but {quoted(_first_non_date(text))} is not one.")
        return dates
    return text.str.to_lowercase().replace_strict(_as_text(like), like, default=None, return_dtype=like.dtype)


def _first_non_date(text: pl.Series) -> str:
    """Found by halving, since a column is read as a whole."""
    while len(text) > 1:
        half = text[: len(text) // 2]
        try:
            dates = parse_dates(half, Dialect(), expected=True)
        except InputError:  # They are dates, in doubt only as to their order.
            dates = half
        text = half if dates is None else text[len(half) :]
    return text[0]


def _interpret(text: pl.Series, n_own: int, dialect: Dialect, ordered: bool) -> pl.Series:
    """The keys of labels given as text, of which the first `n_own` are the table's."""
    if (dates := parse_dates(text, dialect, expected=ordered)) is not None:
        return dates
    if 0 < n_own < len(text) and (dates := parse_dates(text[:n_own], dialect, expected=ordered)) is not None:
        return convert(text, dates, dialect, ordered=ordered)
    dated = text.str.contains(_DATED)
    if dialect.dates != "text" and len(text) > dated.sum() > 0.8 * len(text):
        stray = quoted(text.filter(~dated)[0])
        message = (
            f"{text.name!r} was read as text, without an order, since {stray} is not a date like the others."
        )
        warnings.warn(message, TenfillWarning, stacklevel=2)
    # Whole numbers, plainly written, lose nothing as integers, and then sort as they would from a data frame.
    if (whole := _whole_numbers(text)) is not None:
        return whole
    positions = evident_positions(text.to_numpy()) if ordered else None
    if positions is None:
        return text
    _, first, place = np.unique(positions, return_index=True, return_inverse=True)
    return text.gather(first[place])  # 8:00 and 08:00 are one label.


def _quantities(text: pl.Series, dialect: Dialect) -> pl.Series:
    """An ordered mode's labels as numbers, if they all are, and are not dates such as 20240131."""
    if (whole := _whole_numbers(text)) is not None:
        return whole if parse_dates(text, dialect, expected=True) is None else text
    numbers = parse_numbers(text, dialect)
    if not numbers.is_finite().fill_null(False).all():
        return text
    return (
        numbers.cast(pl.Int64) if ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all() else numbers
    )


def _whole_numbers(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    return whole if not whole.has_nulls() and text.str.contains(_WHOLE).all() else None


def _as_text(labels: pl.Series, known: pl.Series | None = None) -> pl.Series:
    """Labels as text. A number takes its spelling among the `known` labels, if it has just one there."""
    if labels.dtype == pl.String:
        return labels
    if labels.dtype == pl.Duration:
        return labels.dt.to_string("polars")
    text = labels.cast(pl.String).str.replace(r"(?: 00:00:00)?\.0+$", "")
    if known is None or known.dtype != pl.String or not labels.dtype.is_numeric():
        return text
    spellings = known.unique()
    numbers = spellings.cast(pl.Float64, strict=False)
    single = numbers.is_unique() & (numbers.abs() < 2**53).fill_null(False)
    return labels.cast(pl.Float64).replace_strict(
        numbers.filter(single), spellings.filter(single), default=text, return_dtype=pl.String
    )


def spell(keys: pl.Series, sets: Sequence[Array], codes: Sequence[Ints]) -> Array:
    """Each key as it is to be written beside the first of `sets`, whose spelling of it comes first."""
    if sets[0].dtype != object:
        return keys.to_numpy()
    shown = _as_text(keys).to_numpy().astype(object)
    if len(sets[0]) and not isinstance(sets[0][0], str):
        shown = np.array(keys.to_list(), object)
    for labels, places in reversed(list(zip(sets, codes, strict=True))):
        if labels.dtype == object:
            shown[places[::-1]] = labels[::-1]
    return shown


def listed_labels(labels: object) -> Array:
    """The labels in a user's list, range, index or series."""
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise InputError(f"Expected a list of labels; got {labels!r}.")
    items = as_labels(labels if isinstance(labels, np.ndarray) else list(labels))
    if any(label is None or label != label for label in items):
        raise InputError("A list of labels has a missing entry.")
    return items
