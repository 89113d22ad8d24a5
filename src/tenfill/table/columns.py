"""Columns of labels and of numbers, out of whatever holds them."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats, Ints
from tenfill.errors import InputError
from tenfill.table.source import Table
from tenfill.table.zones import Zone


@dataclass(frozen=True)
class Column:
    """Row t holds `labels[codes[t]]`. The labels are distinct and sorted.

    `name` is a frame's column name or else a position; `order` lists an ordered categorical's categories.
    Moments that came with a `zone` are held in UTC.
    """

    name: str | int
    labels: Array
    codes: Ints
    order: Array | None = None
    zone: Zone | None = None


BLANK = "(blank)"  # What an empty label is called, where it counts as one.
_PERIOD_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s"}

Rows = tuple[list[Column], Floats, Floats | None]  # Label columns, values and weights.


def read_columns(table: Any) -> list[Column]:
    """The label columns of a data frame, a 2-D array or a list of rows."""
    import narwhals as nw

    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [
            _frame_column(name if isinstance(name, str) else position, frame.get_column(name))
            for position, name in enumerate(frame.columns)
        ]
    if hasattr(table, "toarray"):
        raise InputError("X holds labels, so it cannot be a sparse matrix; tenfill.complete takes those.")
    # Lists become objects, or NumPy would turn numbers that stand beside text into text.
    array = np.asarray(table) if hasattr(table, "__array__") else np.array(table, dtype=object)
    if array.ndim != 2:
        raise InputError(
            f"X must have a row for each cell and a column for each mode; got shape {array.shape}. "
            "Reshape your data, or pass an array with holes to tenfill.complete."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: labels must be text, real numbers or dates.")
    if np.ma.is_masked(table):
        row, position = np.argwhere(table.mask)[0]
        raise _missing_label(int(position), row)
    return [_column(position, *_factorize(array[:, position])) for position in range(array.shape[1])]


def read_column(table: Table, name: object) -> Column:
    """The distinct labels of a column, and each row's place among them."""
    column = plain(table.frame[name])
    if isinstance(column, pl.Series) and (column.dtype.is_nested() or column.dtype == pl.Binary):
        raise InputError(f"Column {name!r} holds {column.dtype}, and labels must be text, numbers or dates.")
    if isinstance(column, pl.Series):
        absent = (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
    else:
        absent = pl.Series(column.isna().to_numpy())
    if table.dialect.blank_labels:
        can_cast = isinstance(column, pl.Series) and column.dtype not in (pl.Duration, pl.Object)
        given = column.cast(pl.String) if can_cast else pl.Series(list(map(str, column)))
        if (absent := absent | (given.str.strip_chars() == "").fill_null(True)).any():
            return Column(str(name), *_factorize_text(given.set(absent, BLANK)))
    if not absent.any():
        read = (_typed_column if isinstance(column, pl.Series) else _frame_column)(str(name), column)
        if read.labels.dtype != object:
            return read
        blank = label_series("", read.labels).str.strip_chars() == ""
        if not blank.any():
            return read
        absent = blank.gather(read.codes)
    raise InputError(
        f"A label is missing in {table.where(absent.arg_true()[0], name)}. If a blank is a label of its own, "
        "give --blank-labels (blank_labels=True in Python); or leave the column out of --modes."
    )


def plain(column: Any) -> Any:
    """A column without its Arrow extension type, if it has one. pandas' periods and intervals become text."""
    if not isinstance(column, pl.Series) or not isinstance(column.dtype, pl.BaseExtension):
        return column
    kind, stored = column.dtype.ext_name(), column.ext.storage()
    if kind not in ("pandas.period", "pandas.interval"):
        return stored
    about = json.loads(column.dtype.ext_metadata() or "{}")
    if kind == "pandas.interval":
        ends = {"left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}.get(
            about.get("closed"), "({}, {}]"
        )
        return stored.struct.unnest().select(pl.format(ends, "left", "right").alias(column.name)).to_series()
    step = about.get("freq", "").partition("-")[0]
    if step == "Q":
        return (stored // 4 + 1970).cast(pl.String) + "Q" + (stored % 4 + 1).cast(pl.String)
    if about.get("freq") == "W-SUN":  # pandas' week 1 starts on the Monday before 1970.
        step, stored = "D", 7 * stored - 10
    if step not in _PERIOD_UNITS:
        return stored
    moments = stored.fill_null(0).to_numpy().astype(f"M8[{_PERIOD_UNITS[step]}]")
    text = np.datetime_as_string(moments, "m" if _PERIOD_UNITS[step] == "h" else None)
    return pl.Series(column.name, text).set(stored.is_null(), None)


def stacked(frame: pl.DataFrame) -> pl.Series:
    """Columns of one type end to end, so that thousands of them cost one operation."""
    return pl.concat(frame.get_columns(), rechunk=True)


def unstacked(cells: pl.Series, names: Sequence[str]) -> pl.DataFrame:
    """The frame whose columns, end to end, are `cells`."""
    height = len(cells) // len(names)
    return pl.DataFrame([cells.slice(index * height, height).alias(name) for index, name in enumerate(names)])


def as_labels(values: Any) -> Array:
    """Labels in the plainest array that holds them all: numbers, dates, or else Python objects."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufMm":
        return values
    items = [v.item() if isinstance(v, np.generic) and v.dtype.kind not in "Mm" else v for v in values]
    kinds = set(map(type, items))

    def all_are(*types: type) -> bool:
        return all(issubclass(kind, types) for kind in kinds)

    if all_are(Integral) and all(-(2**63) <= item < 2**63 for item in items):
        return np.array(items, bool if kinds == {bool} else np.int64)
    if all_are(Integral, float) and all(isinstance(item, float) or abs(item) <= 2**53 for item in items):
        return np.array(items, np.float64)
    if all_are(datetime.date, np.datetime64):
        return np.array([np.datetime64(_in_utc(item)) for item in items])
    if all_are(datetime.timedelta, np.timedelta64):
        return np.array([np.timedelta64(item) for item in items])
    return np.fromiter(items, object, len(items))


def listed_labels(labels: object) -> Array:
    """The labels in a user's list, range, index or series."""
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise InputError(f"Expected a list of labels; got {labels!r}.")
    items = as_labels(labels if isinstance(labels, np.ndarray) else list(labels))
    if any(label is None or label != label for label in items):
        raise InputError("A list of labels has a missing entry.")
    return items


def is_text(labels: Array) -> bool:
    """Whether every label is a string."""
    return set(map(type, labels.tolist())) == {str}


def label_series(name: str, labels: Array) -> pl.Series:
    """Labels in a type that polars has. Objects become text."""
    if labels.dtype.kind in "OUS":
        if is_text(labels):
            with suppress(UnicodeError):
                return pl.Series(name, labels.tolist(), pl.String)
        spelled = (x if isinstance(x, bytes) else str(x).encode(errors="backslashreplace") for x in labels)
        return pl.Series(name, [item.decode(errors="backslashreplace") for item in spelled], pl.String)
    if labels.dtype.kind in "Mm" and labels.dtype != "datetime64[D]":
        coarse = labels.astype(f"{labels.dtype.kind}8[us]")
        is_exact = np.array_equal(coarse, labels, equal_nan=True)
        labels = coarse if is_exact else labels.astype(f"{labels.dtype.kind}8[ns]")
    return pl.Series(name, labels)


def union(sets: Sequence[Array]) -> Array:
    """The sorted labels that occur in any of several sets."""
    labels = concatenate(sets)
    if labels.dtype != object:
        return np.unique(labels)
    distinct = as_labels(dict.fromkeys(labels.tolist()))
    return distinct[sort_order(distinct)]


def concatenate(sets: Sequence[Array]) -> Array:
    """Labels end to end, in the plainest array that holds them."""
    filled = [labels for labels in sets if len(labels)] or [sets[0]]
    if len({labels.dtype.kind for labels in filled}) == 1:
        return np.concatenate(filled)
    return as_labels([label for labels in filled for label in as_objects(labels)])


def as_objects(labels: Array) -> list[Any]:
    """Labels as Python objects. NumPy would give nanoseconds as bare integers."""
    if labels.dtype.kind in "Mm" and np.datetime_data(labels.dtype)[0] == "ns":
        labels = labels.astype(f"{labels.dtype.kind}8[us]")
    return labels.tolist()


def sort_order(labels: Array) -> Ints:
    """The order that sorts labels; of mixed ones, numbers come first."""
    if labels.dtype != object:
        return np.argsort(labels, kind="stable")
    keys = labels.tolist()
    if len(set(map(type, keys))) > 1:
        keys = [("" if isinstance(key, Real) else type(key).__name__, key) for key in keys]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def read_numbers(values: Any, rows: int, what: str) -> Floats:
    """`rows` finite numbers as float64. `what` names them in errors."""
    if values is None:
        raise InputError(f"This estimator requires {what} to be passed, but the target {what} is None.")
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (rows,):
        found = f"{len(array)} entries" if array.ndim == 1 else f"shape {array.shape}"
        raise InputError(f"X has {rows} rows but {what} has {found}; their lengths must agree.")
    if array.dtype.kind in "cMm":
        kind = "Complex" if array.dtype.kind == "c" else "Date or time"
        raise InputError(f"{kind} data not supported: {what} must hold real numbers.")
    if array.dtype.kind not in "biuf":
        array = np.array([_number(item, row, what) for row, item in enumerate(array.tolist())])
    numbers = array.astype(np.float64)  # A copy, since a model may keep it.
    bad = ~np.isfinite(numbers)
    if np.ma.is_masked(values):
        bad |= values.mask.ravel()
    if bad.any():
        row = int(bad.argmax())
        if np.isinf(numbers[row]):
            raise InputError(f"{what} is infinite ({numbers[row]}) in row {row}.")
        raise InputError(
            f"{what} is missing (NaN) in row {row}. Leave such rows out, or use tenfill.complete."
        )
    return numbers


def _number(item: Any, row: int, what: str) -> float:
    try:
        return np.nan if _is_missing(item) else float(item)
    except (TypeError, ValueError):
        raise InputError(f"{what} holds {item!r} in row {row}, which is not a number.") from None


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "nanosecond", 0):
        return moment.to_datetime64()
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if _is_aware(moment) else moment


def _is_aware(label: Any) -> bool:
    return isinstance(label, datetime.datetime) and label.tzinfo is not None


def _is_missing(item: Any) -> bool:
    same = item == item  # False for NaN and NaT, and neither true nor false for pandas' NA.
    return item is None or not (isinstance(same, bool | np.bool_) and same)


def _missing_label(name: str | int, row: int) -> InputError:
    return InputError(f"Column {name!r} has a missing label (NaN or null) in row {row}.")


def _frame_column(name: str | int, given: Any) -> Column:
    """A series of any library."""
    import narwhals as nw

    series = nw.from_native(given, series_only=True)
    missing = series.is_null()
    if missing.any():
        raise _missing_label(name, int(missing.to_numpy().argmax()))
    if not series.implementation.is_pandas_like():
        is_text = series.dtype in (nw.String, nw.Categorical, nw.Enum)
        return _typed_column(name, series.to_polars() if is_text else series)
    is_number = series.dtype.is_integer() or series.dtype.is_float()
    if is_number or (series.dtype == nw.Object and len(series) and _is_aware(series[0])):
        return _column(name, *_factorize(series.to_numpy()))
    codes, distinct = series.to_native().factorize()
    order = as_labels(series.dtype.categories) if isinstance(series.dtype, nw.Enum) else None
    return _column(name, np.asarray(distinct), codes, order)


def _typed_column(name: str | int, series: Any) -> Column:
    """A polars series without nulls; or Narwhals' view of another, if that is not text."""
    if isinstance(series, pl.Series) and series.dtype in (pl.String, pl.Categorical, pl.Enum):
        order = as_labels(series.dtype.categories) if isinstance(series.dtype, pl.Enum) else None
        return Column(name, *_factorize_text(series), order)
    column = _column(name, *_factorize(series.to_numpy()))
    return replace(column, zone=column.zone or Zone.named(getattr(series.dtype, "time_zone", None)))


def _factorize_text(series: pl.Series) -> tuple[Array, Ints]:
    """The distinct text, sorted, and each row's place in it."""
    distinct = series.unique().cast(pl.String).sort()
    return distinct.to_numpy(), series.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()


def _factorize(values: Array) -> tuple[Array, Ints]:
    """The distinct values in any order, and each row's place among them."""
    if values.dtype.kind in "UT":
        return _factorize_text(pl.Series(values.tolist(), dtype=pl.String))
    if values.dtype.kind not in "biufMm" or not len(values):
        places: dict[Any, int] = {}
        if len(values) and _is_aware(values[0]):  # Python takes the hour that a clock repeats for one.
            moments = _factorize(np.fromiter(map(_in_utc, values), object, len(values)))[1]
            return values[np.unique(moments, return_index=True)[1]], moments
        try:
            codes = [places.setdefault(item, len(places)) for item in values.tolist()]
        except TypeError as error:
            raise InputError(f"Labels must be text, numbers or dates: {error}.") from None
        return np.fromiter(places, object, len(places)), np.array(codes, np.int32)
    values = np.ascontiguousarray(values)
    if values.dtype.kind in "Mm":
        ticks, places_of_ticks = _factorize(values.view(np.int64))
        return ticks.view(values.dtype), places_of_ticks
    if values.dtype.kind in "iu" and int(values.max()) - int(least := values.min()) <= 4 * len(values):
        offsets = np.subtract(values, least, dtype=np.int64, casting="unsafe")
        present = np.bincount(offsets) > 0
        table = np.cumsum(present, dtype=np.int32) - np.int32(1)
        return np.flatnonzero(present).astype(values.dtype) + least, table[offsets]
    distinct = np.sort(np.unique_values(values))
    return distinct, np.searchsorted(distinct, values)


def _column(name: str | int, distinct: Array, codes: Ints, order: Array | None = None) -> Column:
    missing = (
        np.fromiter(map(_is_missing, distinct), bool) if distinct.dtype == object else distinct != distinct
    )
    if missing.any():
        raise _missing_label(name, int(missing[codes].argmax()))
    labels = as_labels(distinct)
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError(f"Column {name!r} has an infinite label in row {np.isinf(labels)[codes].argmax()}.")
    try:
        sorter = sort_order(labels)
    except TypeError as error:
        raise InputError(f"Column {name!r} must hold text, numbers or dates: {error}.") from None
    rank = np.empty(len(labels), np.int32)
    rank[sorter] = np.arange(len(labels))
    zone = Zone.of_datetimes(distinct.tolist()) if distinct.dtype == object != labels.dtype else None
    return Column(name, labels[sorter], rank[codes], order, zone)
