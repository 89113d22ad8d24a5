"""A table, encoded: which columns are modes, the codes of their labels, and which values are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats, Ints
from tenfill.data.observations import Observations
from tenfill.errors import InputError, warn
from tenfill.limits import MAX_QUANTITIES, check_limit
from tenfill.table.columns import Column, listed_labels, read_column
from tenfill.table.mode import Mode
from tenfill.table.ranges import declared_labels
from tenfill.table.request import Request, cell_columns, choose_columns, mode_position, structure_of
from tenfill.table.schema import Schema
from tenfill.table.source import Table, by_mode, listed, quoted
from tenfill.table.values import check_exact, read_values, read_weights, unknown

REPEATS = ("keep", "sum", "mean")


@dataclass(frozen=True)
class EncodedTable:
    """Row t of `source` lies at the codes `coords[t]` of `schema`, and holds `values[t]`, which may be NaN.

    The schema has every label of the rows, of the `listed` cells, (m, n_modes), and of the user's own
    lists. `in_grid` holds, for each mode, the codes of all but those that only listed cells have. `modes` and
    `value` name columns, and `structure` is the request's `ordered` and `symmetric` for an estimator.

    `censored`, (n,), is -1 where the truth is at most `values[t]`, +1 where it is at least that, and 0 where
    it is exact; None if all are. `flags` holds the marks that followed the values, if any did.
    The headings of added columns end in `suffix`.
    """

    source: Table
    modes: list[Any]
    value: Any
    schema: Schema
    coords: Ints
    values: Floats
    weights: Floats | None
    listed: Ints
    in_grid: list[Ints]
    structure: dict[str, Any]
    censored: Ints | None = None
    flags: pl.Series | None = None
    suffix: str = ""

    def __str__(self) -> str:
        return self.described(self.value)

    def described(self, values: Any) -> str:
        """The `values` and the modes, in words."""
        sizes = (f"{mode.name} ({len(mode.labels):,})" for mode in self.schema.modes)
        return f"{values} by {' x '.join(sizes)}"

    @staticmethod
    def of(table: Table, request: Request) -> "EncodedTable":
        """Check a table and encode it."""
        return _encoded(table, request, [])[0]

    @staticmethod
    def several(table: Table, request: Request) -> list["EncodedTable"]:
        """The same for each in the request's list of values. They share their schema and their cells."""
        if not (names := [table.column(name) for name in request.value]):
            raise InputError("The list of values is empty.")
        check_limit(
            len(names), MAX_QUANTITIES, "There are {} columns of values", "Give them as a wide table."
        )
        tables = _encoded(table, replace(request, value=names[0]), names[1:])
        return [replace(own, suffix=f"_{own.value}") for own in tables]

    @staticmethod
    def outline(
        table: Table, request: Request, modes: list[Any], value: Any, columns: Sequence[Column]
    ) -> "EncodedTable":
        """All but the rows, from the labels of `columns`. Swapped modes pool their labels and settings.

        A mode that stands alone is ordered, since nothing else could fill it.
        """
        dialect, position = table.dialect, partial(mode_position, modes)
        evident = [name for name in modes if name in table.ordered or not modes[1:]]
        if evident and request.ordered is not False:
            asked_for = by_mode(request.ordered, lambda mode: modes[position(mode)])
            request = replace(request, ordered=dict.fromkeys(evident) | asked_for)
        structure = structure_of(request, modes)
        declared, orders = by_mode(request.labels, position), by_mode(request.ordered, position)
        series = [mode for mode, spec in declared.items() if spec is None or isinstance(spec, str)]
        own = Schema.of(columns, structure.get("ordered"), structure.get("symmetric"), dialect, series)
        for own_mode in own.modes:
            _warn_of_case(own_mode)
        lists = [(mode, declared_labels(own.modes[mode], spec, dialect)) for mode, spec in declared.items()]
        lists += [(mode, listed_labels(order)) for mode, order in orders.items() if order is not None]
        schema = grid = own.including(lists, dialect)
        cells: Ints = np.empty((0, len(modes)), np.int32)
        if request.cells is not None:
            asked = [read_column(request.cells, name) for name in cell_columns(request.cells, modes)]
            schema = grid.including(enumerate(column.labels for column in asked), dialect)
            cells = schema.encode(asked, dialect).coords
            cells = cells[np.sort(np.unique(cell_numbers(cells), return_index=True)[1])]
        in_grid = list(schema.recoding([mode.labels for mode in grid.modes], dialect).codes)
        return EncodedTable(
            table, modes, value, schema, cells[:0], np.empty(0), None, cells, in_grid, structure
        )

    @property
    def array_shape(self) -> tuple[int, ...] | None:
        """The shape of the array whose cells the rows are, if its axes are the modes."""
        shape = self.source.shape
        return shape if shape and self.modes == list(self.source.frame.columns[: len(shape)]) else None

    @property
    def observed(self) -> Bools:
        """Whether each row has a value."""
        return ~np.isnan(self.values)

    @property
    def unknown(self) -> Bools:
        """Whether each row is to get an estimate."""
        return unknown(self.values, self.censored)

    @property
    def ranges(self) -> Floats | None:
        """The least and the greatest that each row's value may be, (n, 2), if any has only a limit."""
        if self.censored is None:
            return None
        return np.where(self.censored[:, None] == [-1, 1], [-np.inf, np.inf], self.values[:, None])

    @property
    def observations(self) -> Observations:
        """The rows that a fit counts. Half of an upper limit stands in for its value."""
        values = self.values
        if self.censored is not None:
            values = np.where((self.censored < 0) & (values > 0), values / 2, values)
        rows = Observations(self.coords, values, self.schema.shape, self.weights, self.ranges)
        return rows.take(counted(self.values, self.weights))

    @property
    def n_absent(self) -> int:
        """The number of the grid's cells that have no row."""
        return prod(map(len, self.in_grid)) - count_cells(self.coords)

    def has_cells(self, cells: Ints, rows: Any = slice(None)) -> Bools:
        """Whether each of `cells`, (m, n_modes), occurs among the table's `rows`."""
        return occur_among(cells, self.coords[rows])

    def scatter(self, values: Array) -> Floats:
        """An array over the sorted labels, with each cell's mean of the rows' `values`, or else NaN."""
        shape = self.schema.shape
        totals, counts = _sums(np.ravel_multi_index(tuple(self.coords.T), shape), values, prod(shape))
        with np.errstate(invalid="ignore"):
            return (totals / counts).reshape(shape)


def _encoded(table: Table, request: Request, others: list[Any]) -> list[EncodedTable]:
    if request.repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}; got {request.repeats!r}.")
    if not len(table.frame):
        raise InputError(f"There are no observations: {table.name} has no rows.")
    modes, first, weight = choose_columns(table, request, others)
    contents = []
    for value in (first, *others):
        readings = read_values(table, value, request.missing)
        weights = read_weights(table, weight, readings.values)
        check_observed(table, value, int(counted(readings.values, weights).sum()))
        contents.append({"value": value, "weights": weights, **vars(readings)})
    columns = [read_column(table, name) for name in modes]
    outline = EncodedTable.outline(table, request, modes, first, columns)
    coords = outline.schema.encode(columns, table.dialect).coords
    tables = [replace(outline, coords=coords, **own) for own in contents]
    return tables if request.repeats == "keep" else [_merge_repeats(own, request.repeats) for own in tables]


def counted(values: Floats, weights: Floats | None) -> Bools:
    """Which rows have a value, and a weight above zero."""
    return ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)


def check_observed(table: Table, value: Any, count: int) -> None:
    """Refuse a table with no row that counts."""
    if not count:
        raise InputError(
            f"There are no observations: every {value!r} in {table.name} is missing or weighs 0."
        )


def cell_numbers(coords: Ints) -> Ints:
    """A number for each row of `coords`, the same for the same cell, however large the grid."""
    numbers, span = np.zeros(len(coords), np.int64), 1
    for codes in coords.T:
        size = int(codes.max(initial=0)) + 1
        if span * size >= 2**63:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(coords)
        numbers, span = numbers * size + codes, span * size
    return numbers


def count_cells(coords: Ints) -> int:
    """The number of distinct rows of `coords`."""
    return pl.Series(cell_numbers(coords)).n_unique()


def places_among(numbers: Ints, known: Ints) -> Ints:
    """The place of each number among the sorted `known`, or -1."""
    places = np.searchsorted(known, numbers)
    return np.where(known.take(places, mode="clip") == numbers, places, -1)


def occur_among(cells: Ints, others: Ints) -> Bools:
    """Whether each row of `cells` is a row of `others`."""
    numbers = pl.Series(cell_numbers(np.concatenate([cells, others])))
    return numbers[: len(cells)].is_in(numbers[len(cells) :].implode()).to_numpy()


def _sums(cells: Ints, values: Array, size: int) -> tuple[Array, Ints]:
    """The total and the number of the values, but for NaN, in each of `size` numbered cells."""
    known = ~np.isnan(values)
    return np.bincount(cells[known], values[known], size), np.bincount(cells[known], minlength=size)


def _warn_of_case(mode: Mode) -> None:
    if mode.labels.dtype != object or mode.typed.dtype != pl.String:
        return
    lowered = mode.typed.str.to_lowercase()
    if extra := len(lowered) - lowered.n_unique():
        one, other = mode.typed.filter(lowered == lowered.filter(lowered.is_duplicated())[0])[:2]
        warn(
            f"{extra:,} label(s) of {mode.name!r} differ from another only in letter case, such as "
            f"{quoted(one)} and {quoted(other)}. They count as different labels."
        )


def _merge_repeats(table: EncodedTable, how: str) -> EncodedTable:
    """One row for each cell, where it first occurs. The other columns would no longer be true, and go."""
    if table.weights is not None:
        raise InputError(f"Weights belong to single rows, so they cannot go with repeats={how!r}.")
    check_exact(table.source, table.value, table.censored, f"A limit has no part in a {how}.")
    _, first, cell = np.unique(cell_numbers(table.coords), return_index=True, return_inverse=True)
    totals, counts = _sums(cell, table.values, len(first))
    if how == "sum" and (shared := int((counts[cell[~table.observed]] > 0).sum())):
        warn(f"{shared:,} empty value(s) share a cell with known ones, and add nothing to its sum.")
    with np.errstate(invalid="ignore"):
        merged = totals / (counts if how == "mean" else counts > 0)
    order = np.argsort(first)
    rows, frame = first[order], table.source.frame
    frame = frame[[name for name in frame.columns if name in (*table.modes, table.value)]]
    if isinstance(frame, pl.DataFrame):
        frame = frame[rows].with_columns(pl.Series(table.value, merged[order]))
    else:
        frame = frame.iloc[rows].reset_index(drop=True)
        frame[table.value] = merged[order]
    source = replace(table.source, frame=frame, rows=None)
    return replace(table, source=source, coords=table.coords[rows], values=merged[order], flags=None)
