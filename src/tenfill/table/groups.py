"""Cells in groups, by their labels or by periods of time."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats, Ints
from tenfill.errors import InputError
from tenfill.table.columns import label_series, plain, read_column
from tenfill.table.encoded import EncodedTable, cell_numbers
from tenfill.table.frames import added_names, pandas_labels, polars_labels
from tenfill.table.mode import Mode
from tenfill.table.order import seconds_of
from tenfill.table.source import as_list, listed

PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "year": "1y"}


@dataclass(frozen=True)
class Key:
    """One column of a grouping: each cell has one of the `labels`, by its place among them in `codes`."""

    name: Any
    labels: Array
    codes: Ints


@dataclass(frozen=True)
class Groups:
    """The group, counted in the order of the `keys`, of each of the cells `coords`, and the `first` of each.

    The cells are the rows of `table` and then those that it gains.
    """

    table: EncodedTable
    coords: Ints
    keys: list[Key]
    of_cell: Ints
    first: Ints

    @staticmethod
    def of(table: EncodedTable, added: list[Ints], by: Any) -> "Groups":
        """`by` lists columns of labels, and dated modes with a period, as in "time:day"."""
        coords = np.concatenate([table.coords, *added])
        keys = [_key(table, coords, item) for item in as_list(by)]
        if len({key.name for key in keys}) < len(keys):
            raise InputError(f"Totals take each column once; got {listed(as_list(by))}.")
        codes = np.array([key.codes for key in keys], np.int32).reshape(len(keys), len(coords))
        first, of_cell = np.unique(cell_numbers(codes.T), return_index=True, return_inverse=True)[1:]
        return Groups(table, coords, keys, of_cell, first)

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        """A row for each group, with its labels and these `columns`, in the table's kind of frame."""
        given = self.table.source.frame
        result: dict[Any, Any] = {}
        is_polars = isinstance(given, pl.DataFrame)
        for key in self.keys:
            column, labels, codes = given[key.name], key.labels, key.codes[self.first]
            is_text = labels.dtype.kind == "M" and isinstance(column.head(1).to_list()[0], str)
            if is_polars:
                shown = label_series(key.name, labels) if is_text else polars_labels(plain(column), labels)
                result[key.name] = shown.gather(codes)
            else:
                result[key.name] = (labels if is_text else pandas_labels(column, labels).array).take(codes)
        headings = added_names(list(columns), list(result))
        result |= {headings[name]: column for name, column in columns.items()}
        return pl.DataFrame(result, nan_to_null=True) if is_polars else type(given)(result)


def _key(table: EncodedTable, coords: Ints, item: Any) -> Key:
    name, period = item, None
    if isinstance(item, str) and ":" in item:
        name, _, period = item.rpartition(":")
        with suppress(InputError):  # A heading may hold a colon.
            name, period = table.source.column(item), None
    name = table.source.column(name)
    if name == table.value:
        raise InputError(f"{name!r} holds the values, and totals go by labels.")
    if name not in table.modes:
        if period is not None:
            raise InputError(f"Only a mode can be grouped by a period, and {name!r} is none.")
        return _other_key(table, coords, name)
    index = table.modes.index(name)
    mode, codes = table.schema.modes[index], coords[:, index]
    if period is None:
        return Key(name, mode.labels, codes)
    starts, places = _periods(mode, period.strip().lower(), table)
    return Key(name, starts, places[codes])


def _other_key(table: EncodedTable, coords: Ints, name: Any) -> Key:
    """A column that is no mode. Added cells have it if a mode settles it, as a site does its region."""
    column, rows = read_column(table.source, name), len(table.coords)
    if len(coords) == rows:
        return Key(name, column.labels, column.codes)
    for codes, size in zip(coords.T, table.schema.shape, strict=True):
        of_label = np.full(size, -1)
        of_label[codes[:rows]] = column.codes
        if (of_label[codes[:rows]] == column.codes).all() and (of_label[codes] >= 0).all():
            return Key(name, column.labels, of_label[codes])
    raise InputError(f"The added cells have no {name!r}, and no mode tells it. Name it as a mode.")


def _periods(mode: Mode, period: str, table: EncodedTable) -> tuple[Array, Ints]:
    """The starts of the local periods in which the labels lie, and each label's place among them."""
    if period not in PERIODS:
        raise InputError(f"A period is one of {listed(list(PERIODS))}; got {period!r}.")
    if not mode.is_dated:
        raise InputError(f"{mode.name!r} holds no dates, so it cannot be grouped by {period}.")
    moments, zone = mode.typed.to_numpy().astype("M8[ms]"), mode.zone
    ahead = _span(zone.offsets_at(seconds_of(moments)) if zone else np.zeros(len(moments)))
    starts = pl.Series(moments + ahead).dt.truncate(PERIODS[period]).to_numpy()
    if period == "hour":  # The hour that a clock repeats is two hours.
        starts, places = np.unique(starts - ahead, return_inverse=True)
        return (mode.adopted(starts, table.source.dialect) if mode.keys is not None else starts), places
    starts, places = np.unique(starts, return_inverse=True)
    if mode.keys is not None or mode.typed.dtype == pl.Date:
        return starts.astype("M8[D]"), places
    return np.datetime64(0, "ms") + _span(zone.universal(seconds_of(starts))) if zone else starts, places


def _span(seconds: Floats) -> Array:
    return np.rint(1000 * seconds).astype("m8[ms]")
