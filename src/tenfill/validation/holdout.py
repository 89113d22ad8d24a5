"""Holding observations out in the pattern in which cells are missing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells, Schema
from tenfill.validation.footprint import Footprint
from tenfill.validation.holes import find_mixture, gap_length, unit_sizes
from tenfill.validation.unit import Unit

PATTERNS = ("auto", "rows", "cells", "runs", "fibres", "labels", "latest")
MAX_HELD_ROWS = 100_000


@dataclass(frozen=True)
class Holdout:
    """A way to split observations into folds, each with about a `share` of them in each of some `units`.

    Folds follow from a hash of the coordinates, so each part of a dataset finds its own.

    `wanted` holds the cells for which the held-out rows stand, or a sample of them, and `footprints` tell
    which kind of unit stands for which cell. A pattern that was asked for by name stands for itself.
    """

    units: tuple[Unit, ...]
    schema: Schema
    share: float
    seed: int
    footprints: tuple[Footprint, ...] = field(default=(), compare=False, repr=False)
    wanted: Cells | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        shown = [self.units[0], *(unit for unit in self.units[1:] if unit.by not in ("rows", "cells"))]
        return "; ".join(unit.describe(self.schema) for unit in shown)

    @property
    def by(self) -> str:
        """The kind of the first unit, which stands for the most cells."""
        return self.units[0].by

    @property
    def mode(self) -> int:
        """The mode of the first unit."""
        return self.units[0].mode

    def unmixed(self) -> "Holdout":
        """The holdout of the first unit alone, whose rows can be scored without weights."""
        return Holdout((replace(self.units[0], weight=1.0),), self.schema, self.share, self.seed)

    def unit_draws(self, coords: Ints, first: int = 0) -> Floats:
        """A number for each unit of each row, (k, n); fold f holds those from f * share to (f + 1) * share.

        `first` counts the rows that come before these.
        """
        return np.vstack([unit.draws(self.schema, self.seed, coords, first) for unit in self.units])

    def draws(self, coords: Ints, first: int = 0) -> Floats:
        """The least of each row's `unit_draws`, which rows that are first held out together share."""
        return self.unit_draws(coords, first).min(axis=0)

    def splits(self, data: Dataset, folds: int = 1) -> Iterator[tuple[Dataset, Observations]]:
        """Up to `folds` pairs of training data and held-out rows, neither of them empty."""
        light, is_first = replace(self, footprints=(), wanted=None), True
        for fold in range(int(np.ceil(1 / self.share))):
            if not len(held := data.transform_numbered(_select, light, fold, True).collect()):
                continue
            train = data.transform_numbered(_select, light, fold, False)
            # Further folds of "latest" lose all that follows them, and soon keep too little.
            if train.size > (0 if is_first else data.size / 2):
                yield train, held
                folds, is_first = folds - 1, False
            if not folds:
                return


def _select(part: Observations, first: int, holdout: Holdout, fold: int, held: bool) -> Observations:
    is_held, is_future = np.zeros((2, len(part)), bool)
    for unit in holdout.units:
        folds = unit.draws(holdout.schema, holdout.seed, part.coords, first) // holdout.share
        is_held |= (folds == fold).any(axis=0)
        if unit.by == "latest":
            is_future |= folds[0] < fold
    return part.take((is_held == held) & ~is_future)


def choose_holdout(
    problem: Problem, seed: int, by: Any = "auto", share: float | None = None, *, is_guess: bool = False
) -> Holdout:
    """The holdout that `by` names, alone or as (pattern, mode); "auto" copies the pattern of the holes.

    The default share is a tenth, or less where that would be more rows than an estimate needs. See
    `find_mixture` for `is_guess`.
    """
    by, named = by if isinstance(by, tuple | list) and len(by) == 2 else (by, None)
    if by not in PATTERNS:
        raise InputError(f"holdout must be one of {', '.join(PATTERNS)}, or (pattern, mode); got {by!r}.")
    schema, data = problem.schema, problem.data
    share = min(0.1, MAX_HELD_ROWS / data.size) if share is None else share
    if by == "auto":
        units, footprints, holes = find_mixture(problem, is_guess=is_guess)
        return Holdout(units, schema, share, seed, footprints, holes)
    return Holdout((_named_unit(data, schema, by, named),), schema, share, seed)


def _named_unit(data: Dataset, schema: Schema, by: str, named: Any) -> Unit:
    every = tuple(range(len(data.shape)))
    if by in ("rows", "cells"):
        return Unit(by, every)
    mode = _default_mode(data, schema, by) if named is None else schema.index(named)
    if by == "runs":
        runs = Unit.runs(schema, every, mode, 2)
        return replace(runs, run=max(2, gap_length(data, runs)))
    if by == "latest":
        return Unit.latest(data, schema, mode)
    return Unit(by, (mode,) if by == "labels" else every[:mode] + every[mode + 1 :], mode)


def _default_mode(data: Dataset, schema: Schema, by: str) -> int:
    modes = range(len(schema.modes))
    if by == "labels":
        return int(np.argmax(schema.shape))
    if by == "fibres":
        return max(modes, key=lambda mode: _fibre_fill(data, mode))
    ordered = [mode for mode in modes if schema.positions[mode] is not None]
    dates = [mode for mode in ordered if schema.modes[mode].is_dated]
    if not ordered:
        raise InputError(f"Holding out by {by!r} needs an ordered mode: name one in `ordered`.")
    return (dates or ordered)[0]


def _fibre_fill(data: Dataset, mode: int) -> float:
    """How full the fibres that occur are, beyond their first cell."""
    sizes = unit_sizes(data, tuple(other for other in range(len(data.shape)) if other != mode))
    return float(np.sum(sizes - 1) / max(len(sizes) * (data.shape[mode] - 1), 1))
