"""Distances between the labels of one mode, and the neighbours that a threshold gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn import neighbors

from tenfill.arrays import Floats, Ints
from tenfill.errors import InputError
from tenfill.neighbors.sums import NeighborLists
from tenfill.runtime.threads import chunks, parallel_map

LONG_MODE = 4096
_SAMPLE_LABELS = 512
_GROUPS_PER_LIST = 16
_LISTS_PER_TASK = 256


class Distances(ABC):
    """A symmetric measure of how unlike two labels are, zero from a label to itself."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of labels."""

    @abstractmethod
    def between(self, rows: Ints, columns: Ints | slice = slice(None)) -> Floats:
        """(rows, columns) the distances from some labels to others, by default to all."""

    @cached_property
    def _pairs(self) -> Floats:
        """The sorted distances among a sample of the labels."""
        sample = np.random.default_rng(0).permutation(len(self))[:_SAMPLE_LABELS]
        return np.sort(self.between(sample, sample)[np.tri(len(sample), k=-1, dtype=bool)])

    def threshold(self, share: float) -> float:
        """The threshold within which a label finds about this share of the others."""
        within = int(share * len(self._pairs))
        if within >= len(self._pairs):
            return np.inf
        return float(self._pairs[within - 1]) if within else min(0.0, float(self._pairs[0]))

    def share(self, threshold: float) -> float:
        """The share of the other labels that a label finds within `threshold`, on average."""
        return float(np.searchsorted(self._pairs, threshold, "right")) / max(len(self._pairs), 1)

    def lists(self, labels: Ints, threshold: float, rough: bool = False) -> NeighborLists:
        """The neighbours of each of `labels`: itself, and the labels within `threshold` of it.

        With `rough`, speed matters more than the exact edge of the neighbourhood.
        """
        if threshold == np.inf:
            return NeighborLists.everything(len(self), len(labels))
        groups, distances = self._grouped(threshold, rough)
        if distances is not self:  # The centres of groups lie closer together than their labels do.
            threshold = distances.threshold(self.share(threshold))
        asked, rows = np.unique(groups[labels], return_inverse=True)
        found = parallel_map(
            lambda chunk: distances._within(asked[chunk], threshold), chunks(len(asked), _LISTS_PER_TASK)
        )
        sizes, members = map(np.concatenate, zip(*found, strict=True))
        if len(members) == len(asked) * len(distances):
            return NeighborLists.everything(len(self), len(labels))
        return NeighborLists(groups, np.concatenate([[0], np.cumsum(sizes)]), members, rows)

    def _grouped(self, threshold: float, rough: bool) -> tuple[Ints, "Distances"]:
        """Each label's group, and the distances between groups. Here every label stands alone."""
        return np.arange(len(self)), self

    def _within(self, labels: Ints, threshold: float) -> tuple[Ints, Ints]:
        """How many neighbours each label has, and those neighbours end to end."""
        near = self.between(labels) <= threshold
        near[np.arange(len(labels)), labels] = True
        rows, members = np.divmod(np.flatnonzero(near), len(self))
        return np.bincount(rows), members.astype(np.int32)


@dataclass(frozen=True)
class DistanceTable(Distances):
    """Distances held pair by pair in `table`, (labels, labels). They are estimates, and may be negative."""

    table: Floats

    def __post_init__(self) -> None:
        if self.table.ndim != 2 or self.table.shape[0] != self.table.shape[1]:
            raise InputError("A table of distances must be square.")

    def __len__(self) -> int:
        return len(self.table)

    def between(self, rows: Ints, columns: Ints | slice = slice(None)) -> Floats:
        return self.table[rows][:, columns]


@dataclass(frozen=True)
class Embedding(Distances):
    """Squared Euclidean distances between `points`, (labels, dimension).

    A mode longer than `LONG_MODE` is never compared pair by pair. A k-d tree finds its neighbours,
    and where those are many, labels join or leave a neighbourhood by whole nodes of the tree.
    """

    points: Floats

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or not self.points.size or not np.isfinite(self.points).all():
            raise InputError("An embedding needs one finite point for each label.")

    def __len__(self) -> int:
        return len(self.points)

    def between(self, rows: Ints, columns: Ints | slice = slice(None)) -> Floats:
        return cdist(self.points[rows], self.points[columns], "sqeuclidean")

    def groups(self, level: int) -> Ints:
        """(labels,) each label's leaf in a balanced k-d tree with at most 2^level leaves."""
        if len(self) <= 2**level:
            return np.arange(len(self), dtype=np.int32)
        _, order, nodes, _ = neighbors.KDTree(self.points, leaf_size=(len(self) - 1) >> level).get_arrays()
        leaves = nodes[nodes["is_leaf"] == 1]
        groups = np.empty(len(self), np.int32)
        groups[order] = np.repeat(np.arange(len(leaves)), leaves["idx_end"] - leaves["idx_start"])
        return groups

    def _grouped(self, threshold: float, rough: bool) -> tuple[Ints, Distances]:
        share = self.share(threshold)
        if share * len(self) < 2 * _GROUPS_PER_LIST or not (rough or len(self) > LONG_MODE):
            return super()._grouped(threshold, rough)
        level = int(np.ceil(np.log2(_GROUPS_PER_LIST / share)))
        if level not in self._levels:
            groups = self.groups(level)
            centres = np.column_stack([np.bincount(groups, column) for column in self.points.T])
            self._levels[level] = groups, Embedding(centres / np.bincount(groups)[:, None])
        return self._levels[level]

    def _within(self, labels: Ints, threshold: float) -> tuple[Ints, Ints]:
        if len(self) <= LONG_MODE:
            return super()._within(labels, threshold)
        pairs = KDTree(self.points[labels]).sparse_distance_matrix(
            self._index, np.sqrt(max(threshold, 0.0)), output_type="ndarray"
        )
        rows, members = np.divmod(np.sort(pairs["i"] * len(self) + pairs["j"]), len(self))
        return np.bincount(rows), members.astype(np.int32)

    @cached_property
    def _levels(self) -> dict[int, tuple[Ints, "Embedding"]]:
        return {}

    @cached_property
    def _index(self) -> KDTree:
        return KDTree(self.points)
