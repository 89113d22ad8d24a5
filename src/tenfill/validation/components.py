"""Groups of labels that no observation links, between which the data fix neither a level nor a scale."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tenfill.arrays import Bools, Ints
from tenfill.backends.factors import table_offsets
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.runtime.jit import kernel

_LEAST_ROWS = 8  # A smaller group would give its cells away, and a model knows that its labels are thin.


@dataclass(frozen=True)
class Components:
    """The connected components of the graph in which observations link the labels of two `modes`.

    `groups` numbers the component of each label of either mode, with -1 where it is tiny.
    """

    modes: tuple[int, int]
    groups: tuple[Ints, Ints]

    def separates(self, coords: Ints) -> Bools:
        """Which cells have their two labels in different groups. A label that came later is in none."""
        first, second = (
            np.append(groups, -1)[coords[:, mode].clip(-1, len(groups))]
            for mode, groups in zip(self.modes, self.groups, strict=True)
        )
        return (first != second) & (np.minimum(first, second) >= 0)


def label_counts(data: Dataset, symmetry: Symmetry) -> list[Ints]:
    """For each mode, the observations of each label, in that mode or in one that it can be swapped with."""
    orbits = map(symmetry.orbit, range(len(data.shape)))
    return [np.sum([data.counts[mode] for mode in orbit], axis=0) for orbit in orbits]


def find_components(data: Dataset, symmetry: Symmetry) -> tuple[Components, ...]:
    """The pairs of modes whose labels fall into several groups."""
    roots = data.fold(_merged, _forest, symmetry)
    while (roots != (higher := roots[roots])).any():
        roots = higher
    trees = [np.split(row, np.cumsum(data.shape[:-1])) for row in roots.reshape(len(data.shape), -1)]
    components, counts = [], label_counts(data, symmetry)
    for first, second in combinations(range(len(data.shape)), 2):
        is_large = np.bincount(trees[second][first], counts[first], len(roots)) >= _LEAST_ROWS
        if is_large.sum() > 1:
            numbers = np.where(is_large, is_large.cumsum(), -1).astype(np.int32)
            components.append(
                Components((first, second), (numbers[trees[second][first]], numbers[trees[first][second]]))
            )
    return tuple(components)


def _forest(part: Observations, symmetry: Symmetry) -> Ints:
    """Each node's parent. A label has a node for each mode that it can be linked to."""
    parents = np.arange(len(part.shape) * sum(part.shape))
    coords = np.require(symmetry.images(part.coords), np.int32, ["C", "W"])
    _link_rows(parents, coords, table_offsets(part.shape))
    return parents


def _merged(first: Ints, second: Ints) -> Ints:
    parents = first.copy()
    _link_forest(parents, second.copy())
    return parents


@kernel
def _link(parents: Ints, first: int, second: int) -> None:
    """Rem's union, which shortens the paths as it climbs them."""
    while parents[first] != parents[second]:
        if parents[first] < parents[second]:
            first, second = second, first
        above = parents[first]
        parents[first] = parents[second]
        first = above


@kernel
def _link_rows(parents: Ints, coords: Ints, offsets: Ints) -> None:
    for row in range(len(coords)):
        for mode in range(coords.shape[1]):
            for other in range(mode):
                first = other * offsets[-1] + offsets[mode] + coords[row, mode]
                second = mode * offsets[-1] + offsets[other] + coords[row, other]
                if parents[first] != parents[second]:
                    _link(parents, first, second)


@kernel
def _link_forest(parents: Ints, others: Ints) -> None:
    for node in range(len(others)):
        _link(parents, node, others[node])
