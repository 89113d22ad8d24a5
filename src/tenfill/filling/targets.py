"""Which cells are to be filled: the blank rows, the listed cells and the rest of the grid."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.errors import InputError, TenfillWarning
from tenfill.filling.problem import Problem, cell_numbers
from tenfill.filling.ranges import regular_labels
from tenfill.filling.request import as_list
from tenfill.limits import MAX_GRID_CELLS, check_limit

CELLS_PER_CHUNK = 2**18


@dataclass(frozen=True)
class Grid:
    """Every combination of one row from each of `factors`, which give the codes of the modes in `modes`.

    Cells are numbered in C order, and `taken` lists, sorted, those that are there already.
    """

    modes: list[list[int]]
    factors: list[Ints]
    taken: Ints

    @staticmethod
    def of(problem: Problem, within: list[int], present: Ints) -> "Grid":
        """The grid without the cells `present`. The modes `within` keep to the combinations in the table."""
        n_rows = len(problem.coords)
        modes = [[mode] for mode in range(len(problem.axes)) if mode not in within]
        factors = [problem.axes[mode].in_grid[:, None] for (mode,) in modes]
        places = [_places(problem.axes[mode].in_grid, present[:, mode]) for (mode,) in modes]
        if within:
            numbers = cell_numbers(present[:, within])
            combinations, first = np.unique(numbers[:n_rows], return_index=True)
            modes, factors = [within, *modes], [present[first][:, within], *factors]
            places = [_places(combinations, numbers), *places]
        shape = [len(factor) for factor in factors]
        advice = "Narrow it with --within, or list the cells with --cells (within= and cells= in Python)."
        check_limit(prod(shape), MAX_GRID_CELLS, f"The grid of {_product(shape)} has {{}} cells", advice)
        inside = np.logical_and.reduce([place >= 0 for place in places])
        taken = pl.Series(np.ravel_multi_index([place[inside] for place in places], shape))
        return Grid(modes, factors, taken.sort().unique(maintain_order=True).to_numpy())

    @property
    def shape(self) -> list[int]:
        """The number of rows of each factor."""
        return [len(factor) for factor in self.factors]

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
        for modes, factor, place in zip(self.modes, self.factors, places, strict=True):
            coords[:, modes] = factor[place]
        return coords


@dataclass(frozen=True)
class Targets:
    """The rows that are `blank`, and the cells that are added after the table's own rows."""

    problem: Problem
    blank: Ints
    listed: Ints
    grid: Grid | None

    @staticmethod
    def of(problem: Problem, grid: bool, within: Any, *, allow_none: bool = False) -> "Targets":
        """What there is to fill. `within` implies the grid."""
        blank = np.flatnonzero(~problem.observed)
        listed = _new_cells(problem)
        rest = None
        if grid or within is not None:
            modes = sorted({problem.mode(mode) for mode in as_list(within)}) if within is not None else []
            rest = Grid.of(problem, modes, np.concatenate([problem.coords, listed]))
            _warn_of_gaps(problem, modes)
        targets = Targets(problem, blank, listed, rest)
        if not len(targets) and rest is None and not allow_none:
            shape = [len(axis.in_grid) for axis in problem.axes]
            absent = prod(shape) - pl.Series(cell_numbers(problem.coords)).n_unique()
            raise InputError(
                f"There is nothing to fill: every row has a value. The grid of {_product(shape)} has "
                f"{prod(shape):,} cells, of which {absent:,} are absent. Add them with --grid, perhaps "
                "with --within, or list some with --cells; give codes for missing values with --missing "
                "(in Python, grid=True, within=, cells=, missing=)."
            )
        return targets

    @property
    def n_added(self) -> int:
        """The number of rows that the table gains."""
        return len(self.listed) + (0 if self.grid is None else len(self.grid))

    def __len__(self) -> int:
        return len(self.blank) + self.n_added

    def added(self) -> Iterator[Ints]:
        """The added cells, (m, n_modes), a chunk at a time."""
        for start in range(0, len(self.listed), CELLS_PER_CHUNK):
            yield self.listed[start : start + CELLS_PER_CHUNK]
        yield from self.grid or ()

    def sample(self, size: int) -> Ints:
        """At most about `size` of the cells to fill, evenly spread."""
        step = len(self) // size + 1
        parts = [self.problem.coords[self.blank[::step]], self.listed[::step]]
        if self.grid:
            parts.append(self.grid.absent(np.arange(0, len(self.grid), step)))
        return np.concatenate(parts)

    def counts(self, mode: int) -> Ints:
        """How many of the cells to fill have each label of `mode`."""
        problem, grid = self.problem, self.grid
        codes = np.concatenate([problem.coords[self.blank, mode], self.listed[:, mode]])
        counts = np.bincount(codes, minlength=problem.shape[mode])
        if grid is not None:
            index = next(index for index, modes in enumerate(grid.modes) if mode in modes)
            size = grid.shape[index]
            taken = np.bincount(grid.taken // prod(grid.shape[index + 1 :]) % size, minlength=size)
            labels = grid.factors[index][:, grid.modes[index].index(mode)]
            np.add.at(counts, labels, prod(grid.shape) // size - taken)
        return counts


def _new_cells(problem: Problem) -> Ints:
    """The listed cells, each once, less those that a blank row already asks for."""
    if not len(problem.listed):
        return problem.listed
    cells = problem.listed[np.sort(np.unique(cell_numbers(problem.listed), return_index=True)[1])]
    cells = cells[~problem.has_cells(cells, ~problem.observed)]
    if known := int(problem.has_cells(cells).sum()):
        message = f"{known:,} listed cell(s) already have a value. Their estimates are added as further rows."
        warnings.warn(message, TenfillWarning, stacklevel=2)
    return cells


def _warn_of_gaps(problem: Problem, within: list[int]) -> None:
    """A day with no rows at all is not in the grid, which is easy to overlook."""
    for mode, axis in enumerate(problem.axes):
        if axis.keys.dtype.is_temporal() and mode not in within:
            keys = axis.keys.gather(axis.in_grid)
            try:
                gaps = len(regular_labels(keys, keys)) - len(keys)
            except InputError:
                continue
            if 0 < gaps < len(keys):
                warnings.warn(
                    f"{axis.name!r} skips {gaps:,} step(s), which the grid leaves out. To fill them, give "
                    f"--labels {axis.name} (labels=[{axis.name!r}] in Python).",
                    TenfillWarning,
                    stacklevel=2,
                )


def _places(known: Ints, numbers: Ints) -> Ints:
    """The place of each number among the sorted `known`, or -1."""
    places = np.searchsorted(known, numbers).clip(max=len(known) - 1)
    return np.where(known[places] == numbers, places, -1)


def _product(shape: list[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape)
