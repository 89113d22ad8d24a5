"""Filled data frames: the table's own rows, and then those that it gains."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats, Ints
from tenfill.errors import warn
from tenfill.table.columns import as_objects, is_text, label_series, plain
from tenfill.table.filling import Filling
from tenfill.table.refill import as_kind, pandas_values, polars_values
from tenfill.table.schema import Schema


def added_names(names: Sequence[str], taken: Sequence[Any]) -> dict[str, str]:
    """The heading of each added column. A column of the user's own is never overwritten."""
    headings = {}
    for name in names:
        headings[name], number = name, 1
        while headings[name] in taken:
            number += 1
            headings[name] = f"{name}_{number}"
        if number > 1:
            warn(f"There already is a column {name!r}, so the new one is {headings[name]!r}.")
    return headings


def label_frame(schema: Schema, coords: Ints) -> Any:
    """The labels of cells, as an estimator's `X`."""
    pairs = list(zip(schema.modes, coords.T, strict=True))
    if any(mode.labels.dtype == object and not is_text(mode.labels) for mode in schema.modes):
        return np.column_stack([np.fromiter(as_objects(mode.labels), object)[codes] for mode, codes in pairs])
    return pl.DataFrame([label_series(str(mode.name), mode.labels).gather(codes) for mode, codes in pairs])


def polars_columns(columns: Mapping[str, Array | pl.Series], headings: Mapping[str, str]) -> list[pl.Series]:
    """Added columns, with null for NaN."""
    return [pl.Series(headings[name], column, nan_to_null=True) for name, column in columns.items()]


def _details(fillings: Sequence[Filling]) -> tuple[dict[str, Any], dict[str, str]]:
    """The added columns of the table's own rows, and their headings."""
    details: dict[str, Any] = {}
    for filling in fillings:
        table = filling.wanted.table
        details |= ({} if table.flags is None else {f"flag{table.suffix}": table.flags}) | filling.details()
    return details, added_names(list(details), list(table.source.frame.columns))


def added_rows(fillings: Sequence[Filling]) -> Iterator[tuple[Ints, list[Floats], dict[str, Array]]]:
    """Chunks of the added cells, with the estimates of each column of values, and the added columns."""
    for chunk in zip(*(filling.added() for filling in fillings), strict=True):
        details: dict[str, Array] = {}
        for filling, estimates in zip(fillings, chunk, strict=True):
            details |= estimates.columns(filling.wanted.table.suffix)
        yield chunk[0].coords, [estimates.mean for estimates in chunk], details


def polars_chunks(*fillings: Filling, as_typed: bool = False) -> Iterator[pl.DataFrame]:
    """The filled table as frames with one schema. `as_typed` keeps the spelling of values in text."""
    table, (details, headings) = fillings[0].wanted.table, _details(fillings)
    values = [value_series(filling, as_typed=as_typed) for filling in fillings]
    head = table.source.frame.with_columns(*values, *polars_columns(details, headings))
    if not fillings[0].wanted.n_added:
        yield head
        return
    head = head.with_columns(plain(head[name]) for name in table.modes)
    labels = [polars_labels(head[mode.name], mode.labels) for mode in table.schema.modes]
    head = head.cast({shown.name: shown.dtype for shown in labels})
    yield head
    for coords, means, details in added_rows(fillings):
        added = pl.DataFrame(
            [
                *(shown.gather(codes) for shown, codes in zip(labels, coords.T, strict=True)),
                *(as_kind(pl.Series(v.name, mean), v.dtype) for v, mean in zip(values, means, strict=True)),
                *polars_columns(details, headings),
            ]
        )
        yield pl.concat([head.clear(), added], how="diagonal")


def value_series(filling: Filling, *, as_typed: bool) -> pl.Series:
    """The filled column of a table's values."""
    table = filling.wanted.table
    return polars_values(
        table.source.frame[table.value], filling.values(), filling.wanted.is_blank, as_typed=as_typed
    )


def polars_labels(column: pl.Series, shown: Array) -> pl.Series:
    """Labels in the type of `column`, or in the nearest type that holds them all."""
    labels = label_series(column.name, shown)
    if isinstance(column.dtype, pl.Enum):
        return labels.cast(pl.Enum(pl.concat([column.dtype.categories, labels]).unique(maintain_order=True)))
    if column.dtype == pl.Time:
        return labels.str.to_time()
    alike = labels.cast(column.dtype, strict=False)
    is_exact = column.dtype.is_float() or column.dtype.is_decimal() or alike.cast(labels.dtype).equals(labels)
    return alike if is_exact and not alike.has_nulls() else labels


def pandas_frame(*fillings: Filling) -> Any:
    """The filled table as one pandas frame, under the table's own index."""
    import pandas as pd

    table, (details, headings) = fillings[0].wanted.table, _details(fillings)
    head = table.source.frame.copy()
    for filling in fillings:
        own = filling.wanted.table
        head[own.value] = pandas_values(
            own.source.frame[own.value], filling.values(), filling.wanted.is_blank
        )
    for name, column in details.items():
        head[headings[name]] = np.asarray(column)
    if not fillings[0].wanted.n_added:
        return head
    labels = [
        pandas_labels(head[name], mode.labels)
        for name, mode in zip(table.modes, table.schema.modes, strict=True)
    ]
    for name, shown in zip(table.modes, labels, strict=True):
        head[name] = head[name].astype(shown.dtype)
    for name in table.source.frame.columns:
        # Beside the empty cells of added rows, plain integers would be rounded to floats.
        kind = head[name].dtype
        if name not in table.modes and isinstance(kind, np.dtype) and kind.kind in "biu":
            head[name] = pd.array(head[name].to_numpy())
    parts = [head]
    for coords, means, details in added_rows(fillings):
        columns = {
            name: shown.array.take(codes)
            for name, shown, codes in zip(table.modes, labels, coords.T, strict=True)
        }
        for value, mean in zip((filling.wanted.table.value for filling in fillings), means, strict=True):
            like = head[value].iloc[np.zeros(len(mean), int)]
            columns[value] = pandas_values(like, mean, np.ones(len(like), bool))
        parts.append(pd.DataFrame(columns | {headings[name]: column for name, column in details.items()}))
    result = pd.concat(parts, ignore_index=True)
    result.index = _longer_index(head.index, len(result) - len(head))
    return result


def pandas_labels(column: Any, shown: Array) -> Any:
    """Labels in the type of `column`, or in the nearest type that holds them all."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = pandas_labels(column.cat.categories.to_series(), shown)
        new = labels[~labels.isin(column.cat.categories)].unique()
        return labels.astype(column.iloc[:0].cat.add_categories(new).dtype)
    labels = pd.Series(shown)
    if shown.dtype.kind == "M" and (zone := getattr(column.iloc[0], "tzinfo", None)):
        labels = labels.dt.tz_localize("UTC").dt.tz_convert(zone)
    elif column.dtype == object:
        return pd.Series(as_objects(shown), dtype=object)
    with suppress(TypeError, ValueError):
        alike = labels.astype(column.dtype)
        if column.dtype.kind not in "iu" or (alike == labels).all():
            return alike
    return labels


def _longer_index(index: Any, extra: int) -> Any:
    """Added rows count on from an integer index, and have empty entries in any other."""
    import pandas as pd

    if index.dtype.kind in "iu":
        return index.append(pd.RangeIndex(index.max() + 1, index.max() + 1 + extra, name=index.name))
    return index.append(index.take(np.full(extra, -1), allow_fill=True, fill_value=np.nan))
