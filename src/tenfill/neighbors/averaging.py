"""Step 5 of Shah and Yu: a cell's estimate is the mean of the observations near it in every mode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset, LocalDataset, LocalParts
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.neighbors.distances import Distances
from tenfill.neighbors.sums import NeighborLists, Query
from tenfill.runtime.threads import chunks

_IMAGES_PER_PASS = 1 << 20
_ROWS_PER_CELL = 32


@dataclass(frozen=True)
class Neighborhoods:
    """A cell's neighbourhood holds the observations within `thresholds[m]` of it in each mode m.

    An unseen label (a negative code) is near every label. Under a `symmetry`, an observation counts
    once for each order of its labels that lies inside. An empty neighbourhood is widened until it
    holds something, at the latest when it covers the tensor.
    """

    distances: tuple[Distances, ...]
    thresholds: Floats
    symmetry: Symmetry

    def __post_init__(self) -> None:
        modes, thresholds = len(self.symmetry.swaps[0]), self.thresholds
        if len(self.distances) != modes or thresholds.shape != (modes,) or np.isnan(thresholds).any():
            raise InputError("Each mode needs its distances and one threshold.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return tuple(map(len, self.distances))

    def estimate(self, data: Dataset, cells: Ints, rough: bool = False) -> Floats:
        """The weighted mean of `data` over the neighbourhood of each of `cells`, (n, n_modes)."""
        moments = data.moments
        # Every part walks every cell's lists again, so many cells are better served by a single part.
        many = len(cells) * len(self.symmetry.swaps) > data.size / _ROWS_PER_CELL
        parts = LocalParts([data.observations]) if many and isinstance(data, LocalDataset) else data
        estimates = np.full(len(cells), moments.mean)
        for batch in chunks(len(cells), _IMAGES_PER_PASS // len(self.symmetry.swaps)):
            empty = np.arange(batch.start, batch.stop)
            for neighborhoods in self._widenings():
                queries = neighborhoods._queries(cells[empty], rough)
                weight, total = parts.sum(_sum_part, queries, len(empty), moments.mean)
                found = weight > 0
                estimates[empty[found]] += total[found] / weight[found]
                empty = empty[~found]
                if not len(empty):
                    break
        return np.clip(estimates, moments.least, moments.greatest)  # Only rounding can leave the range.

    def explain(self, data: Dataset, cell: Ints) -> tuple[Observations, Floats]:
        """The observations behind one estimate, with weights that sum to 1, and the thresholds used."""
        images = np.maximum(self.symmetry.images(cell[None]), -1)
        for neighborhoods in self._widenings():
            near = [[lists.labels_near(0) for lists in neighborhoods._lists(image[None])] for image in images]
            found = data.gather(_pick_part, near)
            if len(found):
                break
        return replace(found, weights=found.mass / found.mass.sum()), neighborhoods.thresholds

    def _widenings(self) -> Iterator["Neighborhoods"]:
        """These neighbourhoods, then ones about 4, 64, 4096, ... times as large, up to the whole tensor."""
        yield self
        thresholds = self.thresholds
        shares = np.array(
            [max(d.share(t), 0.5 / len(d)) for d, t in zip(self.distances, thresholds, strict=True)]
        )
        growth = 1.0
        while np.isfinite(thresholds).any():
            growth *= 4 ** (1 / len(shares))
            shares *= growth
            wider = [
                distances.threshold(share) for distances, share in zip(self.distances, shares, strict=True)
            ]
            if (wider > thresholds).any():
                thresholds = np.maximum(thresholds, wider)
                yield replace(self, thresholds=thresholds)

    def _queries(self, cells: Ints, rough: bool) -> list[tuple[Ints, Query]]:
        """Queries for the cells' images, one for each pattern of unseen labels, with the cells they serve."""
        # Swapping the cell's labels finds what swapping each observation's would, and copies no data.
        images = self.symmetry.images(self.symmetry.canonical(cells))
        patterns = (images < 0) @ (1 << np.arange(images.shape[1]))
        served = [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]
        return [(rows % len(cells), Query(self._lists(images[rows], rough))) for rows in served]

    def _lists(self, cells: Ints, rough: bool = False) -> list[NeighborLists]:
        """Each mode's lists, for cells whose unseen labels lie in the same modes."""
        return [
            distances.lists(labels, np.inf if labels[0] < 0 else threshold, rough)
            for distances, threshold, labels in zip(self.distances, self.thresholds, cells.T, strict=True)
        ]


def _sum_part(part: Observations, queries: Sequence[tuple[Ints, Query]], cells: int, centre: float) -> Floats:
    sums = np.zeros((2, cells))
    for served, query in queries:
        sums += [np.bincount(served, column, cells) for column in query.sums(part, centre).T]
    return sums


def _pick_part(part: Observations, near: Sequence[Sequence[Bools]]) -> Observations:
    """The rows inside any image's neighbourhood, weighted by how many they are inside."""
    inside = np.zeros(len(part), int)
    for image in near:
        inside += np.all([labels[codes] for labels, codes in zip(image, part.coords.T, strict=True)], axis=0)
    return replace(part, weights=part.mass * inside).take(inside > 0)
