"""Tables that describe the labels of a mode, read into numbers and categories."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats, Ints
from tenfill.errors import InputError, warn
from tenfill.limits import MAX_COLUMNS, check_limit
from tenfill.table.columns import as_objects, read_column
from tenfill.table.labels import interpret
from tenfill.table.numbers import has_codes, is_missing_word, parse_numbers
from tenfill.table.schema import Schema
from tenfill.table.source import Dialect, Table, quoted
from tenfill.table.values import as_polars


@dataclass(frozen=True)
class Features:
    """Features of a mode's `known` labels, in the order of their codes, and then of its described ones.

    `numbers`, (columns, labels), go by these `names` and have NaN for a gap. `categories`, of the same
    form, count from zero and have -1 for a gap.
    """

    known: int
    names: list[str]
    numbers: Floats
    categories: Ints

    def equals(self, other: "Features") -> bool:
        """Whether both have the same columns, with the same gaps."""
        same_numbers = np.array_equal(self.numbers, other.numbers, equal_nan=True)
        return (
            self.names == other.names and same_numbers and np.array_equal(self.categories, other.categories)
        )


def read_features(setting: Any, schema: Schema) -> tuple[Schema, list[Features | None]]:
    """The schema with its `described` labels, and each mode's features. Symmetric modes share theirs."""
    found: list[Features | None] = [None] * len(schema.modes)
    if setting is None:
        return schema, found
    if not isinstance(setting, Mapping):
        raise InputError('features must map modes to tables, as in {"site": sites}.')
    described = list(schema.described or [None] * len(found))
    for name, given in setting.items():
        index = schema.index(name)
        mode, table = schema.modes[index], _labels_first(given, schema, index)
        rows, new = _rows(table, schema, index, table.dialect if isinstance(given, Table) else None)
        features = _read_columns(table, rows, len(mode.labels))
        if (earlier := found[index]) is not None and not earlier.equals(features):
            raise InputError(f"{mode.name!r} has two tables of features. Symmetric modes share one.")
        wider = replace(mode, positions=None, order=None).appended(new, None)
        for other in schema.symmetry.orbit(index):
            found[other] = features
            described[other] = wider.take(len(mode.labels) + np.arange(len(new))) if len(new) else None
    return replace(schema, described=tuple(described)), found


def _labels_first(given: Any, schema: Schema, index: int) -> Table:
    """Any kind of table, with its labels in the first column. Row i of an array describes the label i."""
    name = f"the features of {schema.names[index]!r}"
    table = given if isinstance(given, Table) else Table(given, name)
    frame = table.frame.toarray() if hasattr(table.frame, "toarray") else table.frame
    if isinstance(frame, np.ndarray) and frame.ndim in (1, 2) and frame.dtype.kind in "biufU":
        frame = pl.DataFrame(frame, orient="row" if frame.ndim == 2 else None).with_row_index("label")
    elif isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "iloc") and hasattr(frame, "to_numpy"):
        frame = _with_index(frame.to_frame() if frame.ndim == 1 else frame, schema.names[index], name)
    elif isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__"):
        try:
            frame = pl.DataFrame(frame)
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise InputError(f"Cannot read {name} as a table: {error}") from None
    else:
        raise InputError(f"Expected a data frame for {name}; got a {type(frame).__name__}.")
    columns = list(frame.columns)
    if len(columns) < 2 or not len(frame):
        raise InputError(f"Expected labels and at least one column of features in {table.name}.")
    check_limit(len(columns) - 1, MAX_COLUMNS, "There are {} columns of features")
    named = [own for own in (schema.names[m] for m in schema.symmetry.orbit(index)) if own in columns]
    if named and isinstance(named[0], str) and named[0] != columns[0]:
        frame = frame[[named[0], *(column for column in columns if column != named[0])]]
    return replace(table, frame=frame)


def _with_index(frame: Any, mode: str | int, name: str) -> Any:
    """A pandas frame with its index as its first column, unless that only numbers the rows."""
    if not frame.columns.is_unique or frame.columns.nlevels > 1 or frame.index.nlevels > 1:
        raise InputError(f"Each column of {name} needs a name of its own, and the index one level.")
    if (isinstance(mode, str) and mode in frame.columns) or not frame.shape[1]:
        return frame
    if frame.index.name is None and frame.index.dtype.kind in "iu":
        first = frame.iloc[:, 0].dropna()
        is_measured = first.dtype.kind == "f" and (first % 1 != 0).any()
        if not is_measured and 2 * first.nunique() >= len(first):
            return frame
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on frames of many blocks.
        return frame.set_axis(frame.columns.astype(object), axis=1).reset_index(names="its index")


def _rows(table: Table, schema: Schema, index: int, dialect: Dialect | None) -> tuple[Ints, Array]:
    """The table's row, or -1, for each label of the mode and then for each of the new ones; and those."""
    column, mode = read_column(table, table.frame.columns[0]), schema.modes[index]
    recoding = schema.recoding(
        [column.labels if other == index else own.labels for other, own in enumerate(schema.modes)], dialect
    )
    codes, labels = recoding.codes[index][column.codes], as_objects(column.labels)
    if (codes < 0).all():
        raise InputError(
            f"No label of {mode.name!r}, such as {quoted(as_objects(mode.labels[:1])[0])}, is in "
            f"{table.name}, where column {column.name!r} has labels such as {quoted(labels[0])}."
        )
    places = np.where(codes < 0, len(mode.labels) - 1 - codes, codes)
    rows = np.full(len(mode.labels) + len(recoding.unseen[index]), -1)
    rows[places[::-1]] = np.arange(len(places))[::-1]
    if len(again := np.flatnonzero(rows[places] != np.arange(len(places)))):
        raise InputError(
            f"The label {quoted(labels[column.codes[again[0]]])} is repeated in "
            f"{table.where(again[0], column.name)}. Give each label one row."
        )
    return rows, recoding.unseen[index]


def _read_columns(table: Table, rows: Ints, known: int) -> Features:
    names, numbers, categories = [], [], []
    for name in table.frame.columns[1:]:
        values = _read_column(table, name)
        if values.dtype.kind == "i":
            categories.append(np.append(values, -1)[rows])
            continue
        if (infinite := np.isinf(values)).any():
            raise InputError(f"The feature in {table.where(int(infinite.argmax()), name)} is infinite.")
        names.append(str(name))
        numbers.append(np.append(values, np.nan)[rows])
    shape = -1, len(rows)
    return Features(known, names, np.reshape(numbers, shape), np.reshape(categories, shape).astype(np.int32))


def _read_column(table: Table, name: Any) -> Floats | Ints:
    """Numbers, which dates are too, or else the codes of categories."""
    given = table.frame[name]
    if not isinstance(given, pl.Series) and given.dtype.kind in "biuf":
        return given.to_numpy(np.float64, na_value=np.nan)
    is_nested = (
        given.dtype.is_nested()
        if isinstance(given, pl.Series)
        else given.dtype == object
        and any(isinstance(item, list | tuple | set | dict | np.ndarray) for item in given)
    )
    if is_nested or (column := as_polars(given, str(name))).dtype in (pl.Object, pl.Binary):
        raise InputError(f"Column {name!r} of {table.name} must hold one number, date or word in each row.")
    if column.dtype != pl.String:
        return (column if column.dtype == pl.Decimal else column.to_physical()).cast(pl.Float64).to_numpy()
    is_text = not str(given.dtype).lower().startswith(("categor", "enum"))
    is_numeric = is_text and column.cast(pl.Float64, strict=False).null_count() == column.null_count()
    if is_numeric and not has_codes(column):
        return parse_numbers(column, table.dialect).to_numpy()
    text = column.str.normalize("NFKC").str.strip_chars().set(is_missing_word(column), None)
    words = text.drop_nulls().unique().sort()
    if is_text and len(words) and not has_codes(words):
        dates = interpret(words, None, ordered=False)[0]
        numbers = parse_numbers(words, table.dialect) if dates.dtype == pl.String else dates.to_physical()
        if numbers.null_count() <= max(len(words) > 2, len(words) // 10):
            if numbers.has_nulls():
                stray = quoted(words.filter(numbers.is_null())[0])
                warn(f"{stray} in column {name!r} of {table.name} is not a number, so it counts as a gap.")
            return text.replace_strict(words, numbers, default=None, return_dtype=pl.Float64).to_numpy()
    return text.rank("dense").fill_null(0).cast(pl.Int32).to_numpy() - 1
