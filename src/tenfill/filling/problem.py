"""A table, understood: which columns are modes, what their labels mean and which values are known."""

import warnings
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats, Ints
from tenfill.errors import InputError, TenfillWarning
from tenfill.filling.modes import Axis, encode_modes, structure_of
from tenfill.filling.request import Request, choose_columns, mode_position
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.source import Table, listed
from tenfill.table.values import read_values

REPEATS = ("keep", "sum", "mean")


@dataclass(frozen=True)
class Problem:
    """Row t of `table` lies at the codes `coords[t]` of `axes`, and holds `values[t]`, which may be NaN.

    `listed`, (m, n_modes), are the cells that the user asked for. `structure` is what the estimator is to be
    told about the modes.
    """

    table: Table
    modes: list[Any]
    value: Any
    axes: list[Axis]
    coords: Ints
    values: Floats
    row_weights: Floats | None
    listed: Ints
    structure: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.value} by " + " x ".join(f"{axis.name} ({len(axis.keys):,})" for axis in self.axes)

    @property
    def names(self) -> list[str]:
        """The names of the modes, as the estimator knows them."""
        return [axis.name for axis in self.axes]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return tuple(len(axis.keys) for axis in self.axes)

    @property
    def observed(self) -> Bools:
        """Whether each row has a value."""
        return ~np.isnan(self.values)

    @property
    def X(self) -> pl.DataFrame:
        """The labels of the observed rows."""
        return self.keys_at(self.coords[self.observed])

    @property
    def y(self) -> Floats:
        """The values of the observed rows."""
        return self.values[self.observed]

    @property
    def weights(self) -> Floats | None:
        """The weights of the observed rows, if there are any."""
        return None if self.row_weights is None else self.row_weights[self.observed]

    def keys_at(self, coords: Ints) -> pl.DataFrame:
        """Cells, (m, n_modes), as an estimator takes them."""
        return pl.DataFrame([axis.keys.gather(coords[:, mode]) for mode, axis in enumerate(self.axes)])

    def mode(self, wanted: Any) -> int:
        """The position of the mode that a user means."""
        return mode_position(self.modes, wanted)

    def has_cells(self, cells: Ints, rows: Any = slice(None)) -> Bools:
        """Whether each of `cells`, (m, n_modes), occurs among the table's `rows`."""
        return occur_among(cells, self.coords[rows])

    def dense(self) -> Floats:
        """The values as an array, with the mean of a repeated cell and NaN for an absent one."""
        if self.table.shape is not None:
            return self.values.reshape(self.table.shape)
        return self.scatter(self.values)

    def scatter(self, values: Array) -> Floats:
        """An array over the sorted labels, with each cell's mean of the rows' `values`, or else NaN."""
        check_limit(prod(self.shape), MAX_CELLS_IN_MEMORY, "The array would have {} cells")
        known = ~np.isnan(values)
        flat = np.ravel_multi_index(tuple(self.coords[known].T), self.shape)
        totals, counts = (np.bincount(flat, terms, prod(self.shape)) for terms in (values[known], None))
        with np.errstate(invalid="ignore"):
            return (totals / counts).reshape(self.shape)


def understand(table: Table, request: Request) -> Problem:
    """Check a table and encode it."""
    if request.repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}; got {request.repeats!r}.")
    if not len(table.frame):
        raise InputError(f"There are no observations: {table.name} has no rows.")
    modes, value, weight = choose_columns(table, request)
    values = read_values(table, value, request.missing)
    if np.isnan(values).all():
        raise InputError(f"There are no observations: every {value!r} in {table.name} is missing.")
    weights = None if weight is None else read_weights(table, weight, values)
    coded = encode_modes(table, request, modes)
    problem = Problem(
        table=table,
        modes=modes,
        value=value,
        axes=[mode.axis for mode in coded],
        coords=np.array([mode.rows for mode in coded]).T,
        values=values,
        row_weights=weights,
        listed=np.array([mode.listed for mode in coded]).T,
        structure=structure_of(request, modes, coded),
    )
    return problem if request.repeats == "keep" else _merge_repeats(problem, request.repeats)


def read_weights(table: Table, name: Any, values: Floats) -> Floats:
    """A column of weights, which every row that has one of the `values` must have."""
    weights = read_values(table, name)
    if (wrong := ~(weights >= 0) & ~np.isnan(values)).any():
        raise InputError(f"The weight in {table.where(int(wrong.argmax()), name)} is missing or negative.")
    return weights


def cell_numbers(coords: Ints) -> Ints:
    """A number for each row of `coords`, the same for the same cell, however large the grid."""
    numbers, span = np.zeros(len(coords), np.int64), 1
    for codes in coords.T:
        size = int(codes.max(initial=0)) + 1
        if span * size >= 2**63:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(coords)
        numbers, span = numbers * size + codes, span * size
    return numbers


def occur_among(cells: Ints, others: Ints) -> Bools:
    """Whether each row of `cells` is a row of `others`."""
    numbers = pl.Series(cell_numbers(np.concatenate([cells, others])))
    return numbers[: len(cells)].is_in(numbers[len(cells) :].implode()).to_numpy()


def _merge_repeats(problem: Problem, how: str) -> Problem:
    """One row for each cell, where it first occurs. The other columns would no longer be true, and go."""
    if problem.row_weights is not None:
        raise InputError(f"Weights belong to single rows, so they cannot go with repeats={how!r}.")
    _, first, cell = np.unique(cell_numbers(problem.coords), return_index=True, return_inverse=True)
    observed = problem.observed
    totals, counts = (np.bincount(cell[observed], terms, len(first)) for terms in (problem.y, None))
    if how == "sum" and (partial := int((counts[cell[~observed]] > 0).sum())):
        message = f"{partial:,} empty value(s) share a cell with known ones, and add nothing to its sum."
        warnings.warn(message, TenfillWarning, stacklevel=2)
    with np.errstate(invalid="ignore"):
        merged = totals / (counts if how == "mean" else counts > 0)
    order = np.argsort(first)
    rows, frame = first[order], problem.table.frame
    frame = frame[[name for name in frame.columns if name in (*problem.modes, problem.value)]]
    if isinstance(frame, pl.DataFrame):
        frame = frame[rows].with_columns(pl.Series(problem.value, merged[order]))
    else:
        frame = frame.iloc[rows].reset_index(drop=True)
        frame[problem.value] = merged[order]
    table = replace(problem.table, frame=frame, rows=None)
    return replace(problem, table=table, coords=problem.coords[rows], values=merged[order])
