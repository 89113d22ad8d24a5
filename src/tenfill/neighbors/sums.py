"""Sums of observations over the neighbourhoods of many cells.

A cell's neighbourhood is a product of one set of labels per mode, so its sum is an entry of the
tensor's mode products with 0/1 matrices. The products are taken one mode at a time, and cells that
share their first sets share that work.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.observations import Observations
from tenfill.runtime.jit import kernel
from tenfill.runtime.threads import chunks, parallel_map

_CELLS_PER_TASK = 2048
_SELECTIVE_SHARE = 0.2  # Above this, testing each row mispredicts too many branches.


@dataclass(frozen=True)
class NeighborLists:
    """The neighbours of some cells along one mode, as lists of groups of labels.

    Attributes:
        groups: (labels,) the group of each label. Exact lists give each label its own.
        starts: (lists + 1,) where each list begins in `members`.
        members: the groups in each list, one list after another.
        rows: (cells,) the list that each cell uses.
    """

    groups: Ints
    starts: Ints
    members: Ints
    rows: Ints

    @classmethod
    def everything(cls, labels: int, cells: int) -> "NeighborLists":
        """Lists in which every label neighbours every cell."""
        return cls(np.zeros(labels, np.int32), np.arange(2), np.zeros(1, np.int32), np.zeros(cells, np.int32))

    @property
    def share(self) -> float:
        """The share of the groups that the average list holds."""
        return len(self.members) / (len(self.starts) - 1) / (int(self.groups.max()) + 1)

    def labels_near(self, cell: int) -> Bools:
        """(labels,) true for the neighbours of one cell."""
        row = self.rows[cell]
        return np.isin(self.groups, self.members[self.starts[row] : self.starts[row + 1]])


class Query:
    """The neighbourhoods of some cells, laid out once and then summed over any part of the data."""

    def __init__(self, lists: Sequence[NeighborLists]) -> None:
        self.order = np.array(_cheapest_order(lists), np.int64)
        ordered = [lists[mode] for mode in self.order]
        # Numbering the groups and the lists of all modes in one run lets one kernel serve any order.
        group_offsets = _offsets([int(item.groups.max()) + 1 for item in ordered])
        list_offsets = _offsets([len(item.starts) - 1 for item in ordered])
        self.label_offsets = _offsets([len(item.groups) for item in ordered])
        self.n_groups = int(group_offsets[-1])
        self.starts = _offsets(np.concatenate([np.diff(item.starts) for item in ordered]))
        self.members = _end_to_end([item.members for item in ordered], group_offsets)
        wanted = np.zeros(self.n_groups, bool)
        wanted[self.members] = True
        self.groups = _end_to_end([item.groups for item in ordered], group_offsets)
        self.groups[~wanted[self.groups]] = -1
        cells = _end_to_end([item.rows for item in ordered], list_offsets).reshape(len(ordered), -1)
        self.selective = len(ordered) > 2 and ordered[-1].share < _SELECTIVE_SHARE
        self.by_prefix = np.lexsort(cells[::-1])
        self.cells = np.ascontiguousarray(cells.T[self.by_prefix])

    def sums(self, part: Observations, centre: float) -> Floats:
        """(cells, 2) the weight in each cell's neighbourhood, and the weighted sum of value - `centre`."""
        codes, terms, bounds = _sort_wanted(
            np.require(part.coords, np.int32, ["C", "W"]),
            np.subtract(part.values, centre, dtype=np.float64),
            np.require(part.mass, np.float64, ["C", "W"]),
            self.order,
            self.label_offsets,
            self.groups,
            self.n_groups,
        )
        sums = np.empty((len(self.cells), 2))

        def add(chunk: slice) -> None:
            found = _sum_cells(
                codes, terms, bounds, self.starts, self.members, self.cells[chunk], self.selective
            )
            sums[self.by_prefix[chunk]] = found

        parallel_map(add, chunks(len(sums), _CELLS_PER_TASK))
        return sums


def _end_to_end(numbers: Sequence[Ints], offsets: Ints) -> Ints:
    return np.concatenate([item + offsets[index] for index, item in enumerate(numbers)]).astype(np.int32)


def _offsets(sizes: Sequence[int] | Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _cheapest_order(lists: Sequence[NeighborLists]) -> list[int]:
    """The modes that narrow the search, in the order that step by step leaves the fewest rows to look at.

    The kernel needs two, so modes that are taken whole make up the number.
    """
    cells = len(lists[0].rows)
    distinct = [len(item.starts) - 1 for item in lists]
    kept = [item.share for item in lists]
    order: list[int] = []
    prefixes = 1
    while left := [mode for mode in range(len(lists)) if kept[mode] < 1 and mode not in order]:
        costs = [min(cells, prefixes * distinct[mode]) * kept[mode] for mode in left]
        order.append(left[costs.index(min(costs))])
        prefixes *= distinct[order[-1]]
    whole = [mode for mode in range(len(lists)) if mode not in order]
    return whole[: max(2 - len(order), 0)] + order


@kernel
def _sort_wanted(
    coords: Ints, values: Floats, weights: Floats, order: Ints, offsets: Ints, groups: Ints, n_groups: int
) -> tuple[Ints, Floats, Ints]:
    """Counting sort, by first group, of the observations whose labels all have a group (not -1).

    Returns their groups, their weights and weighted values, and where each first group begins.
    """
    bounds = np.zeros(n_groups + 2, np.int64)
    keep = np.empty(len(coords), np.bool_)
    for row in range(len(coords)):
        signs = 0
        for level in range(len(order)):
            signs |= groups[offsets[level] + coords[row, order[level]]]
        keep[row] = signs >= 0
        bounds[groups[coords[row, order[0]]] + 2] += signs >= 0
    for group in range(n_groups + 1):
        bounds[group + 1] += bounds[group]
    codes = np.empty((bounds[-1], len(order) - 1), np.int32)
    terms = np.empty((bounds[-1], 2))
    for row in range(len(coords)):
        if keep[row]:
            cursor = groups[coords[row, order[0]]] + 1
            place = bounds[cursor]
            bounds[cursor] += 1
            for level in range(1, len(order)):
                codes[place, level - 1] = groups[offsets[level] + coords[row, order[level]]]
            terms[place, 0] = weights[row]
            terms[place, 1] = weights[row] * values[row]
    return codes, terms, bounds


@kernel
def _sum_cells(
    codes: Ints, terms: Floats, bounds: Ints, starts: Ints, members: Ints, cells: Ints, selective: bool
) -> Floats:
    """Sums for `cells`, which hold one list per level and are sorted.

    The rows that pass a level are bucketed by their group at the next, and the buckets stay for as
    long as the cells agree up to there. At the last level a bucket is only its totals, and a cell
    that would have those to itself picks its rows out directly, if that level is `selective`.
    """
    last = cells.shape[1] - 1
    n_groups = len(bounds) - 2
    ends, sizes = np.empty(n_groups, np.int64), np.empty(n_groups, np.int32)
    for group in range(n_groups):
        ends[group], sizes[group] = bounds[group + 1], bounds[group + 1] - bounds[group]
    totals = np.zeros((n_groups, 2))
    buckets = np.empty((last, len(codes)), np.int32)
    passed, last_codes = np.empty(len(codes), np.int32), np.empty(len(codes), np.uint32)
    touched, n_touched = np.empty((last, n_groups + 1), np.int32), np.zeros(last, np.int64)
    wanted_by = np.zeros(n_groups, np.int32)
    sums = np.zeros((len(cells), 2))

    shared = 0
    for cell in range(len(cells)):
        shared_next = 0
        while (
            cell + 1 < len(cells)
            and shared_next < last
            and cells[cell, shared_next] == cells[cell + 1, shared_next]
        ):
            shared_next += 1
        alone = selective and shared < last and shared_next < last
        for level in range(shared, last - alone):
            for index in range(n_touched[level]):
                group = touched[level, index]
                sizes[group], totals[group, 0], totals[group, 1] = 0, 0.0, 0.0
            found = seen = 0
            for member in members[starts[cells[cell, level]] : starts[cells[cell, level] + 1]]:
                for place in range(ends[member] - sizes[member], ends[member]):
                    row = buckets[level - 1, place] if level else place
                    group = codes[row, level]
                    touched[level, seen] = group
                    seen += sizes[group] == 0
                    sizes[group] += 1
                    if level + 1 == last:
                        totals[group, 0] += terms[row, 0]
                        totals[group, 1] += terms[row, 1]
                    else:
                        passed[found] = row
                        found += 1
            n_touched[level] = seen
            begin = 0
            for group in touched[level, :seen]:
                ends[group] = begin
                begin += sizes[group]
            for row in passed[:found]:
                place = ends[codes[row, level]]
                ends[codes[row, level]] += 1
                buckets[level, place], last_codes[place] = row, codes[row, last - 1]
        shared = shared_next

        weight = total = 0.0
        for member in members[starts[cells[cell, last]] : starts[cells[cell, last] + 1]]:
            wanted_by[member] = cell + 1
            if not alone:
                weight += totals[member, 0]
                total += totals[member, 1]
        if alone:
            for member in members[starts[cells[cell, last - 1]] : starts[cells[cell, last - 1] + 1]]:
                # Unsigned indices spare the test for negative ones, in the loop where the time goes.
                for spot in range(np.uint64(ends[member] - sizes[member]), np.uint64(ends[member])):
                    if wanted_by[last_codes[spot]] == cell + 1:
                        weight += terms[buckets[last - 2, spot], 0]
                        total += terms[buckets[last - 2, spot], 1]
        sums[cell, 0], sums[cell, 1] = weight, total
    return sums
