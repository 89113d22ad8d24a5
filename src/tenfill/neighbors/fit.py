"""Fitting either route: measure distances on part of the data, choose on the rest, then measure on all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np

from tenfill.arrays import Ints
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.neighbors.averaging import Neighborhoods
from tenfill.neighbors.distances import Distances, Embedding
from tenfill.neighbors.search import MAX_EXPECTED_ROWS, Fold, Point, descend, expected_rows, share_ladder
from tenfill.neighbors.tree_route import TreeDistances, measure_trees
from tenfill.neighbors.walks import MAX_DIMENSION, Placement, place_labels
from tenfill.runtime.progress import advance
from tenfill.validation.report import Trial

_DIMENSIONS = (0, 1, 2, 3, 4, 6, 9, MAX_DIMENSION)
# Trying a point reads every coordinate of the data. The search reads about this many in all.
_SEARCH_WORK, _FEWEST_POINTS, _MOST_POINTS = 1e7, 28, 120
_STARTING_ROWS = (8, 128)
_TREE_ROWS = (MAX_EXPECTED_ROWS, 128, 32, 8)
_FEW_EMPTY_TREES = 0.05


@dataclass(frozen=True)
class Settings:
    """What the user fixed. None leaves a setting to the paper or to validation."""

    depth: int | None = None
    dimension: int | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class NeighborFit:
    """Fitted `neighborhoods`, the observations `averaged` over them, and how such a fit did when tried."""

    neighborhoods: Neighborhoods
    averaged: Dataset
    depth: int
    trials: list[Trial]
    warnings: list[str] = field(default_factory=list)


def fit_walks(
    data: Dataset, folds: Sequence[Fold], symmetry: Symmetry, settings: Settings, seed: int
) -> NeighborFit:
    """The route over all walks, with a dimension and a threshold for each mode."""
    advance("Measuring distances", 0.0)
    count = max(settings.dimension or 0, MAX_DIMENSION)
    tried = [(fold, place_labels(fold.train, symmetry, count, seed)) for fold in folds]
    final = place_labels(data, symmetry, count, seed, tried[0][1] if tried else None)
    grid = _Grid(data, symmetry, settings)

    @cache
    def error(point: Point) -> float:
        if grid.is_too_wide(point):
            return np.inf
        return sum(fold.error(grid.neighborhoods(places, point), fold.train) for fold, places in tried)

    advance("Choosing neighbourhoods", 0.0)
    budget = int(np.clip(_SEARCH_WORK / data.size / len(data.shape), _FEWEST_POINTS, _MOST_POINTS))
    best = descend(error, grid.starts(tried[0][1] if tried else final), grid.sizes, grid.moves(), budget)
    best = min(best, grid.widest, key=error)
    trials = [fold.trial(grid.neighborhoods(places, best), fold.train) for fold, places in tried]
    return NeighborFit(grid.neighborhoods(final, best), data, grid.depth, trials)


class _Grid:
    """The settings to search. A point holds a dimension for each distinct mode, then a share for each.

    A share of a mode's labels, unlike a threshold, means the same at any dimension and after a refit.
    """

    def __init__(self, data: Dataset, symmetry: Symmetry, settings: Settings) -> None:
        self.shape, self.rows, self.symmetry = data.shape, data.size * len(symmetry.swaps), symmetry
        self.depth, self.threshold = settings.depth or 1, settings.threshold
        self.dimensions = _DIMENSIONS if settings.dimension is None else (settings.dimension,)
        leaders = [symmetry.orbit(mode)[0] for mode in range(len(data.shape))]
        self.modes, self.axes = np.unique(leaders, return_inverse=True)
        self.ladders = [
            share_ladder(data.shape[mode]) if self.threshold is None else [0.0] for mode in self.modes
        ]
        self.sizes = (len(self.dimensions),) * len(self.modes) + tuple(map(len, self.ladders))
        self.widest = (0,) * len(self.modes) + tuple(len(ladder) - 1 for ladder in self.ladders)
        self.embedding = cache(self._embed)

    def neighborhoods(self, placed: Sequence[Placement], point: Point) -> Neighborhoods:
        """The neighbourhoods at one point."""
        embeddings = [
            self.embedding(place, point[axis]) for place, axis in zip(placed, self.axes, strict=True)
        ]
        return _neighborhoods(embeddings, self.symmetry, self.threshold, self._shares(point))

    def is_too_wide(self, point: Point) -> bool:
        """Whether neighbourhoods there would hold more rows than an average can use, and could hold fewer."""
        shares = self._shares(point)
        if sum(share < 1 for share in shares) <= 2:  # Whole modes cost nothing, and two others little.
            return False
        least = expected_rows(self.rows, self.shape, [0.0] * len(shares))
        return expected_rows(self.rows, self.shape, shares) > max(MAX_EXPECTED_ROWS, 16 * least)

    def starts(self, placed: Sequence[Placement]) -> list[Point]:
        """For a few dimensions, the point at which one threshold for all modes first holds a few rows."""
        points = []
        for dimension, rows in product(range(0, len(self.dimensions), 2), _STARTING_ROWS):
            embeddings = [self.embedding(placed[mode], dimension) for mode in self.modes]
            steps = [
                (embedding.threshold(share), rung, axis)
                for axis, (embedding, ladder) in enumerate(zip(embeddings, self.ladders, strict=True))
                for rung, share in enumerate(ladder)
            ]
            point = [dimension] * len(self.modes) + [0] * len(self.modes)
            for _, rung, axis in sorted(steps):
                if expected_rows(self.rows, self.shape, self._shares(tuple(point))) < rows:
                    point[len(self.modes) + axis] = rung
            points.append(tuple(point))
        return points

    def moves(self) -> list[Ints]:
        """Coarse moves, then fine ones. A trade widens one mode and narrows the others to match."""
        dimensions, shares = np.split(np.eye(len(self.sizes), dtype=int), 2)
        trades = 3 * shares - shares.sum(axis=0)
        return [np.vstack([2 * shares, dimensions, trades]), shares]

    def _shares(self, point: Point) -> list[float]:
        return [float(self.ladders[axis][point[len(self.modes) + axis]]) for axis in self.axes]

    def _embed(self, placement: Placement, dimension: int) -> Embedding:
        return placement.embedding(self.dimensions[dimension], self.depth)


def fit_trees(
    data: Dataset, folds: Sequence[Fold], symmetry: Symmetry, settings: Settings, seed: int
) -> NeighborFit:
    """The route as printed.

    The theorem fixes the threshold only up to a constant. It is taken at 1, unless the held-out rows
    prefer one of a few narrower neighbourhoods.
    """

    def measure(dataset: Dataset) -> TreeDistances:
        if not isinstance(dataset, LocalDataset):
            raise InputError('walks="tree" needs the graph in one process. On a cluster, use walks="all".')
        return measure_trees(dataset.observations, symmetry, settings.depth, seed)

    def neighborhoods(trees: TreeDistances, share: float | None) -> Neighborhoods:
        fixed = trees.threshold if settings.threshold is None and share is None else settings.threshold
        return _neighborhoods(trees.distances, symmetry, fixed, [share or 0.0] * len(data.shape))

    def error(share: float | None) -> float:
        return sum(fold.error(neighborhoods(trees, share), trees.third) for fold, trees in tried)

    advance("Growing trees", 0.0)
    tried = [(fold, measure(fold.train)) for fold in folds]
    third = data.size * len(symmetry.swaps) / 3
    # Noise makes about half the distances negative, so a half stands for a constant near zero.
    shares = [0.5, *((rows / third) ** (1 / len(data.shape)) for rows in _TREE_ROWS)]
    best = min([None, *shares], key=error) if settings.threshold is None else None
    trials = [fold.trial(neighborhoods(trees, best), trees.third) for fold, trees in tried]
    tried.clear()  # Each holds a table of all pairs.

    advance("Growing trees", 0.5)
    trees = measure(data)
    fit = NeighborFit(neighborhoods(trees, best), trees.third, trees.depth, trials)
    if trees.empty > _FEW_EMPTY_TREES:
        fit.warnings.append(
            f"{trees.empty:.0%} of the trees end before depth {trees.depth}, so their labels cannot be "
            'told apart: the data are too sparse or too dense for that depth. walks="all" needs no trees.'
        )
    return fit


def _neighborhoods(
    distances: Sequence[Distances], symmetry: Symmetry, threshold: float | None, shares: Sequence[float]
) -> Neighborhoods:
    """Neighbourhoods within `threshold` or, without one, that hold these shares of the modes."""
    thresholds = [
        mode.threshold(share) if threshold is None else threshold
        for mode, share in zip(distances, shares, strict=True)
    ]
    return Neighborhoods(tuple(distances), np.array(thresholds), symmetry)
