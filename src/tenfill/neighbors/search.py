"""Choosing the size of neighbourhoods by the error on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset, row_draws
from tenfill.data.observations import Observations
from tenfill.neighbors.averaging import Neighborhoods
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Trial

# Averaging more rows than this could lower the error by a thousandth at most, and is slow.
MAX_EXPECTED_ROWS = 500
_SEARCH_ROWS = 10_000
_REPORT_ROWS = 20_000
_ENOUGH_HELD_ROWS = 4000
_MAX_FOLDS = 5
_LEAST_GAIN = 1e-3

Point = tuple[int, ...]


@dataclass(frozen=True)
class Fold:
    """Training data, held-out rows to choose by, and rows to report on: other ones, if there are enough."""

    train: Dataset
    choosing: Observations
    reporting: Observations

    def error(self, neighborhoods: Neighborhoods, averaged: Dataset) -> float:
        """The weighted sum of squared errors of averages over `averaged`, in a unit that cannot overflow."""
        errors = neighborhoods.estimate(averaged, self.choosing.coords, rough=True) - self.choosing.values
        return float(self.choosing.mass @ (errors / (self.train.moments.deviation or 1.0)) ** 2)

    def trial(self, neighborhoods: Neighborhoods, averaged: Dataset) -> Trial:
        """What the chosen neighbourhoods predict for the rows to report on."""
        return Trial(self.train, self.reporting, neighborhoods.estimate(averaged, self.reporting.coords))


def make_folds(data: Dataset, holdout: Holdout) -> list[Fold]:
    """One fold, or several where one would hold few rows; none if nothing can be held out."""
    folds = []
    count = min(int(np.ceil(_ENOUGH_HELD_ROWS / (holdout.share * data.size))), _MAX_FOLDS)
    for train, held in holdout.splits(data, count):
        order = np.argsort(row_draws(held.coords, holdout.seed))
        rest = order[_SEARCH_ROWS:] if len(held) > _SEARCH_ROWS + _ENOUGH_HELD_ROWS else order
        folds.append(Fold(train, held.take(order[:_SEARCH_ROWS]), held.take(rest[:_REPORT_ROWS])))
    return folds


def share_ladder(labels: int) -> Floats:
    """The shares of a mode's other labels worth trying as neighbours: none, then steps of sqrt(2) to all."""
    pairs = max(labels * (labels - 1) // 2, 1)
    shares = 2.0 ** -np.arange(0, np.log2(4 * labels), 0.5)
    return np.unique(np.append(np.floor(shares * pairs), 0)) / pairs


def expected_rows(rows: int, shape: Sequence[int], shares: Sequence[float]) -> float:
    """How many of `rows` uniform observations fall in a neighbourhood with these shares of the modes."""
    return rows * prod(share + (1 - share) / size for size, share in zip(shape, shares, strict=True))


def descend(
    error: Callable[[Point], float], starts: Sequence[Point], sizes: Point, moves: Sequence[Ints], budget: int
) -> Point:
    """The best point found on a grid of these `sizes`, in at most `budget` calls of `error`.

    From the best start, each row of `moves[0]` is taken, forwards or backwards, for as long as it
    helps. Once those moves gain little, the finer ones of `moves[1]` follow, and so on.
    """
    known: dict[Point, float] = {}

    def measure(point: Point) -> float:
        if point not in known and len(known) < budget:
            known[point] = error(point)
        return known.get(point, np.inf)

    def follow(point: Point, move: Ints) -> Point:
        while True:
            moved = tuple(np.clip(point + move, 0, np.array(sizes) - 1).tolist())
            if not measure(moved) < measure(point) * (1 - _LEAST_GAIN):
                return point
            point = moved

    best = min(starts, key=measure)
    for stage in moves:
        before = np.inf
        while measure(best) < before * (1 - 10 * _LEAST_GAIN):
            before = measure(best)
            for move in stage:
                forwards = follow(best, move)
                best = follow(best, -move) if forwards == best else forwards
    return best
