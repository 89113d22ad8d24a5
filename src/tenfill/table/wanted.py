"""Which cells are to be filled: the blank rows, the listed cells and the rest of the grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Ints
from tenfill.errors import InputError, warn
from tenfill.limits import MAX_GRID_CELLS, check_limit
from tenfill.runtime.threads import chunks
from tenfill.table.encoded import EncodedTable, cell_numbers, count_cells, places_among
from tenfill.table.problem import Problem, even_sample, observed_only
from tenfill.table.ranges import Ticks
from tenfill.table.request import mode_position
from tenfill.table.schema import Recoding
from tenfill.table.source import as_list

CELLS_PER_CHUNK = 2**18


@dataclass(frozen=True)
class Grid:
    """Every combination of one row from each of `axes`, which give the codes of the modes in `modes`.

    Cells are numbered in C order, and `taken` lists, sorted, those that are there already.
    """

    modes: list[list[int]]
    axes: list[Ints]
    taken: Ints

    @staticmethod
    def of(table: EncodedTable, within: list[int], present: Ints) -> "Grid":
        """The grid without the cells `present`. The modes `within` keep to the combinations in the table."""
        n_rows = len(table.coords)
        modes = [[mode] for mode in range(len(table.modes)) if mode not in within]
        stand_ins = [_stand_ins(table, mode) for (mode,) in modes]
        axes = [np.unique(codes[codes >= 0])[:, None] for codes in stand_ins]
        places = [
            places_among(codes[present[:, mode]], axis[:, 0])
            for (mode,), axis, codes in zip(modes, axes, stand_ins, strict=True)
        ]
        if within:
            numbers = cell_numbers(present[:, within])
            combinations, first = np.unique(numbers[:n_rows], return_index=True)
            modes, axes = [within, *modes], [present[first][:, within], *axes]
            places = [places_among(numbers, combinations), *places]
        shape = [len(axis) for axis in axes]
        advice = "Narrow it with --within, or list the cells with --cells (within= and cells= in Python)."
        check_limit(prod(shape), MAX_GRID_CELLS, f"The grid of {_product(shape)} has {{}} cells", advice)
        inside = np.logical_and.reduce([place >= 0 for place in places])
        taken = pl.Series(np.ravel_multi_index([place[inside] for place in places], shape))
        return Grid(modes, axes, taken.sort().unique(maintain_order=True).to_numpy())

    @property
    def shape(self) -> list[int]:
        """The number of rows of each axis."""
        return [len(axis) for axis in self.axes]

    def __len__(self) -> int:
        return prod(self.shape) - len(self.taken)

    def __iter__(self) -> Iterator[Ints]:
        """The absent cells, (m, n_modes), a chunk at a time."""
        size = prod(self.shape)
        for start in range(0, size, CELLS_PER_CHUNK):
            absent = np.ones(min(CELLS_PER_CHUNK, size - start), bool)
            low, high = np.searchsorted(self.taken, [start, start + len(absent)])
            absent[self.taken[low:high] - start] = False
            if absent.any():
                yield self._cells(start + np.flatnonzero(absent))

    def absent(self, places: Ints) -> Ints:
        """The absent cells at these `places` in the order of all the absent ones."""
        return self._cells(places + np.searchsorted(self.taken - np.arange(len(self.taken)), places, "right"))

    def _cells(self, numbers: Ints) -> Ints:
        coords = np.empty((len(numbers), sum(map(len, self.modes))), np.int32)
        places = np.unravel_index(numbers, self.shape)
        for modes, axis, place in zip(self.modes, self.axes, places, strict=True):
            coords[:, modes] = axis[place]
        return coords


@dataclass(frozen=True)
class WantedCells:
    """The rows that are `blank`, and the cells that are added after the table's own rows."""

    table: EncodedTable
    blank: Ints
    listed: Ints
    grid: Grid | None

    @staticmethod
    def of(
        table: EncodedTable, grid: bool = False, within: Any = None, *, allow_none: bool = False
    ) -> "WantedCells":
        """What there is to fill. `within` implies the grid."""
        return WantedCells.of_each([table], [None], grid, within, allow_none=allow_none)[0]

    @staticmethod
    def of_each(
        tables: Sequence[EncodedTable],
        skipped: Sequence[Bools | None],
        grid: bool,
        within: Any,
        *,
        allow_none: bool,
    ) -> list["WantedCells"]:
        """The same for several columns of one table. Each one's rows `skipped` stay as they are."""
        table, is_whole = tables[0], np.logical_and.reduce([own.observed for own in tables])
        listed, rest = _new_cells(table, is_whole), None
        if grid or within is not None:
            modes = sorted({mode_position(table.modes, mode) for mode in as_list(within)})
            rest = Grid.of(table, modes, np.concatenate([table.coords, listed]))
            _warn_of_gaps(table, modes)
        wanted = [
            WantedCells(
                own, np.flatnonzero(own.unknown if left is None else own.unknown & ~left), listed, rest
            )
            for own, left in zip(tables, skipped, strict=True)
        ]
        if not any(wanted) and rest is None and not allow_none and is_whole.all():
            shape = list(map(len, table.in_grid))
            raise InputError(
                f"There is nothing to fill: every row has a value. The grid of {_product(shape)} has "
                f"{prod(shape):,} cells, of which {table.n_absent:,} are absent. Add them with --grid, "
                "perhaps with --within; list some with --cells; add later times with --labels "
                "MODE=FIRST..LAST; or give codes for missing values with --missing (in Python, grid=True, "
                "within=, cells=, labels=, missing=)."
            )
        return wanted

    @property
    def is_blank(self) -> Bools:
        """Whether each of the table's rows gets an estimate."""
        return np.bincount(self.blank, minlength=len(self.table.values)) > 0

    @property
    def n_added(self) -> int:
        """The number of rows that the table gains."""
        return len(self.listed) + (0 if self.grid is None else len(self.grid))

    def __len__(self) -> int:
        return len(self.blank) + self.n_added

    def added(self) -> Iterator[Ints]:
        """The added cells, (m, n_modes), a chunk at a time."""
        yield from (self.listed[part] for part in chunks(len(self.listed), CELLS_PER_CHUNK))
        yield from self.grid or ()

    def sample(self) -> Ints:
        """The cells, or an even sample of them if they are many."""
        places = even_sample(len(self))
        rows = self.table.coords[self.blank[places[places < len(self.blank)]]]
        added = places[len(rows) :] - len(self.blank)
        parts = [rows, self.listed[added[added < len(self.listed)]]]
        if self.grid:
            parts.append(self.grid.absent(added[len(parts[1]) :] - len(self.listed)))
        return np.concatenate(parts)

    def labels(self) -> list[Ints]:
        """For each mode, the codes of the labels that the cells may have."""
        codes = [list(pair) for pair in zip(self.table.coords[self.blank].T, self.listed.T, strict=True)]
        for modes, axis in zip(self.grid.modes, self.grid.axes, strict=True) if self.grid else ():
            for mode, column in zip(modes, axis.T, strict=True):
                codes[mode].append(column)
        return [np.flatnonzero(np.bincount(np.concatenate(own))) for own in codes]

    def problem(self) -> tuple[Problem, Recoding]:
        """The problem of estimating the cells, and the way from the table's codes to its own."""
        recoding, data = observed_only(self.table.schema, self.table.observations)
        wanted = recoding(self.sample().T) if len(self) else None
        return Problem(recoding.schema, data, str(self.table.value), wanted, len(self)), recoding


def _new_cells(table: EncodedTable, is_whole: Bools) -> Ints:
    """The listed cells, less those that a blank row already asks for."""
    if not len(table.listed):
        return table.listed
    cells = table.listed[~table.has_cells(table.listed, ~is_whole)]
    if known := int(table.has_cells(cells).sum()):
        warn(f"{known:,} listed cell(s) already have a value. Their estimates are added as further rows.")
    return cells


def _stand_ins(table: EncodedTable, index: int) -> Ints:
    """The code that stands for each label of a mode in the grid, or -1.

    Where series have clocks of their own, many times crowd round each tick, and the nearest stands for all.
    """
    mode, codes = table.schema.modes[index], table.in_grid[index]
    plain = np.full(len(mode.labels), -1)
    plain[codes] = codes
    is_number = mode.typed.dtype.is_numeric()
    # Numbers that have no order are ids, unless they are as large as seconds since 1970.
    if not (mode.is_temporal or (is_number and (mode.positions is not None or mode.typed[0] > 1e9))):
        return plain
    try:
        ticks = Ticks.of(mode.take(codes))
    except InputError:
        return plain
    nearest = np.argsort(ticks.misses, kind="stable")
    _, first, tick = np.unique(ticks.numbers[nearest], return_index=True, return_inverse=True)
    merged, is_on = plain.copy(), ticks.is_on_tick
    merged[codes[nearest]] = codes[nearest[first]][tick]
    # A stray has no place in the grid, unless it was declared.
    merged[codes[~is_on]] = np.where(np.isin(codes[~is_on], table.coords[:, index]), -1, codes[~is_on])
    if (merged[codes[is_on]] == codes[is_on]).all() or table.schema.symmetry.orbit(index)[1:]:
        return plain
    coords = table.coords[merged[table.coords[:, index]] >= 0]
    before = count_cells(coords)
    coords[:, index] = merged[coords[:, index]]
    # A series with several times to a tick was read in bursts, and each of them counts.
    return merged if count_cells(coords) > 0.9 * before else plain


def _warn_of_gaps(table: EncodedTable, within: list[int]) -> None:
    """A day with no rows at all is not in the grid, which is easy to overlook."""
    for index, mode in enumerate(table.schema.modes):
        if mode.is_temporal and index not in within:
            try:
                ticks = Ticks.of(mode.take(table.in_grid[index]))
                gaps = len(ticks.missing())
            except InputError:
                continue
            if 0 < gaps < len(np.unique(ticks.numbers)):
                warn(
                    f"{mode.name!r} skips {gaps:,} step(s), which the grid leaves out. To fill them, give "
                    f"--labels {mode.name} (labels=[{mode.name!r}] in Python)."
                )


def _product(shape: list[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape)
