"""Holding observations out in the pattern in which cells are missing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset, row_draws
from tenfill.data.keys import fibre_keys, hash_rows, runs, uniform
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells, Schema

PATTERNS = ("auto", "rows", "cells", "runs", "fibres", "labels", "latest")
MAX_HELD_ROWS = 100_000
_SAMPLE_ROWS = 50_000
_MAX_LISTED_FIBRES = 1_000_000
_LEAST_LABELS = 10  # Fewer cannot spare one for a test.


@dataclass(frozen=True)
class Holdout:
    """A way to split observations into folds, each a `share` of them.

    What is held out together, by `by`: single "rows"; "cells" with their repeats and symmetric
    images; "runs" of `run` neighbours along `mode`; whole "fibres" along `mode`; whole "labels"
    of `mode`; or the "latest" labels of `mode`. Folds follow from a hash of the coordinates, so
    each part of a dataset finds its own. `ranks` gives each label of `mode` its place in the
    order (for "runs"), or the share of the observations that come after it (for "latest").

    Data that lack whole fibres may be asked for single cells too. So besides its fibres, a fold
    can hold `scattered` times as many cells, to learn how much better those are predicted.

    `wanted` holds the cells for which the held-out rows stand, or a sample of them, if they are known.
    """

    by: str
    schema: Schema
    share: float
    seed: int
    mode: int = 0
    run: int = 1
    ranks: Floats | None = None
    scattered: float = 0.0
    wanted: Cells | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        name = repr(self.schema.names[self.mode])
        return {
            "runs": f"runs of {self.run} along {name}",
            "fibres": f"whole fibres along {name}",
            "labels": f"whole labels of {name}",
            "latest": f"the latest labels of {name}",
        }.get(self.by, f"random {self.by}")

    def unit_draws(self, coords: Ints, first: int = 0) -> Floats:
        """A number in [0, 1) for each unit of each row; fold k holds those from k * share to (k + 1) * share.

        The result is (1, n), except that a row has a label in each of the modes that can be swapped with
        `mode`, and goes with any of them. `first` counts the rows that come before these.
        """
        if self.scattered:
            return np.minimum(*self._both_draws(coords))[None]
        if self.by == "rows":
            return row_draws(coords, self.seed, first)[None]
        orbit = self.schema.symmetry.orbit(self.mode)
        if self.by == "labels":
            draws = np.array([uniform(hash_rows(coords, [mode], self.seed)) for mode in orbit])
            return 1 - (1 - draws) ** len(orbit)  # So that the first fold still has a `share` of the rows.
        if self.by == "latest" and self.ranks is not None:
            return self.ranks[coords[:, orbit]].min(axis=1)[None]
        coords = self.schema.symmetry.canonical(coords)
        modes = [mode for mode in range(coords.shape[1]) if self.by != "fibres" or mode != self.mode]
        if self.ranks is not None:
            coords = coords.copy()
            coords[:, self.mode] = self.ranks[coords[:, self.mode]] // self.run
        return uniform(hash_rows(coords, modes, self.seed))[None]

    def draws(self, coords: Ints, first: int = 0) -> Floats:
        """The least of each row's `unit_draws`, which rows that are first held out together share."""
        return self.unit_draws(coords, first).min(axis=0)

    def is_scattered(self, coords: Ints) -> Bools:
        """Which held-out rows are there as single cells, beside the pattern."""
        return np.greater(*self._both_draws(coords)) if self.scattered else np.zeros(len(coords), bool)

    def _both_draws(self, coords: Ints) -> tuple[Floats, Floats]:
        pattern = replace(self, scattered=0.0)
        return pattern.draws(coords), replace(pattern, by="cells").draws(coords) / self.scattered

    def held(self, coords: Ints, fold: int = 0, first: int = 0) -> Bools:
        """Which rows a fold holds out."""
        return (self.unit_draws(coords, first) // self.share == fold).any(axis=0)

    def splits(self, data: Dataset, folds: int = 1) -> Iterator[tuple[Dataset, Observations]]:
        """Up to `folds` pairs of training data and held-out rows, neither of them empty."""
        for fold in range(int(np.ceil(1 / self.share))):
            held = data.transform_numbered(_select, self, fold, True).collect()
            if 0 < len(held) < data.size:
                yield data.transform_numbered(_select, self, fold, False), held
                folds -= 1
            if not folds:
                return


def _select(part: Observations, first: int, holdout: Holdout, fold: int, held: bool) -> Observations:
    return part.take(holdout.held(part.coords, fold, first) == held)


def choose_holdout(problem: Problem, seed: int, by: Any = "auto", share: float | None = None) -> Holdout:
    """The holdout that `by` names, alone or as (pattern, mode); "auto" copies the pattern of the holes.

    The holes are the wanted cells if those are known, and otherwise all absent cells.
    The default share is a tenth, or less where that would be more rows than an estimate needs.
    """
    by, named = by if isinstance(by, tuple | list) and len(by) == 2 else (by, None)
    if by not in PATTERNS:
        raise InputError(f"holdout must be one of {', '.join(PATTERNS)}, or (pattern, mode); got {by!r}.")
    schema, data = problem.schema, problem.data
    if by == "auto" and problem.wanted is not None:
        by, named = _new_labels(schema, problem.wanted)
    share = min(0.1, MAX_HELD_ROWS / data.size) if share is None else share
    holdout = Holdout(by, schema, share, seed, wanted=problem.wanted)
    if by == "auto":
        pattern = _copy_pattern(data, holdout)
        is_too_hard = pattern.by == "fibres" and _wants_seen_fibres(data, pattern)
        return replace(holdout, by="cells") if is_too_hard else pattern
    if by in ("rows", "cells"):
        return holdout
    mode = _default_mode(data, schema, by) if named is None else schema.index(named)
    holdout = replace(holdout, mode=mode)
    if by == "runs":
        ranks = _ranks(schema, mode)
        return replace(holdout, ranks=ranks.astype(float), run=max(2, round(_gap_length(data, mode, ranks))))
    if by == "latest":
        ranks = _ranks(schema, mode)
        later = data.size - np.cumsum(data.counts[mode][np.argsort(ranks)])
        return replace(holdout, ranks=later[ranks] / data.size)
    return holdout


def _new_labels(schema: Schema, wanted: Cells) -> tuple[str, int | None]:
    """The pattern to hold out if most wanted cells lie on labels without any value, or else "auto"."""
    for index, mode in enumerate(schema.modes):
        codes = wanted.coords[:, schema.symmetry.orbit(index)]
        if len(mode.labels) < _LEAST_LABELS or (codes < 0).any(axis=1).mean() <= 0.5:
            continue
        if mode.is_dated and mode.positions is not None:
            later = -1 - np.flatnonzero(wanted.positions[index] > mode.positions.max())
            if np.isin(codes, later).any(axis=1).mean() > 0.5:
                return "latest", index
        return "labels", index
    return "auto", None


def _wants_seen_fibres(data: Dataset, holdout: Holdout) -> bool:
    """Whether most wanted cells lie in fibres that hold values, however many other fibres are empty."""
    if holdout.wanted is None:
        return False
    symmetry = holdout.schema.symmetry
    keys, fibre = np.unique(
        fibre_keys(symmetry.images(holdout.wanted.coords), holdout.mode), return_inverse=True
    )
    seen = data.sum(_has_fibres, keys, holdout.mode)[fibre]
    return bool(seen.reshape(len(symmetry.swaps), -1).any(axis=0).mean() > 0.5)


def _has_fibres(part: Observations, keys: Ints, mode: int) -> Bools:
    return np.isin(keys, fibre_keys(part.coords, mode))


def _default_mode(data: Dataset, schema: Schema, by: str) -> int:
    modes = range(len(schema.modes))
    if by == "labels":
        return int(np.argmax(schema.shape))
    if by == "fibres":
        return max(modes, key=lambda mode: _fibre_fill(data, mode)[0])
    ordered = [mode for mode in modes if schema.positions[mode] is not None]
    dates = [mode for mode in ordered if schema.modes[mode].is_dated]
    if not ordered:
        raise InputError(f"Holding out by {by!r} needs an ordered mode: name one in `ordered`.")
    return (dates or ordered)[0]


def _ranks(schema: Schema, mode: int) -> Ints:
    positions = schema.positions[mode]
    if positions is None:
        raise InputError(f"Mode {schema.names[mode]!r} has no order: name it in `ordered`.")
    return np.argsort(np.argsort(positions))


def _copy_pattern(data: Dataset, holdout: Holdout) -> Holdout:
    """Fibres or runs where they make up most of what is missing, and otherwise cells."""
    schema, modes = holdout.schema, range(len(data.shape))
    sample = data.sample(_SAMPLE_ROWS, modes)
    distinct = len(np.unique(hash_rows(sample.coords, modes))) / max(len(sample), 1)
    if distinct < 0.5:  # The next row is more likely a repeat than a new cell.
        return replace(holdout, by="rows")
    images = len(schema.symmetry.swaps)
    density = distinct * data.size * images / prod(data.shape)
    plain = [mode for mode in modes if len(schema.symmetry.orbit(mode)) == 1 and data.shape[mode] > 1]
    for mode in sorted(plain, key=lambda mode: -data.shape[mode]):
        fill, fibres = _fibre_fill(data, mode)
        empty = 1 - fibres * images * data.shape[mode] / prod(data.shape)
        if fill > 0.6 and empty > max(0.5 * (1 - density), 3 * (1 - fill) ** data.shape[mode], 0.01):
            return replace(
                holdout, by="fibres", mode=mode, scattered=0.4 if fibres < _MAX_LISTED_FIBRES else 0.0
            )
    for mode in plain:
        if schema.positions[mode] is not None and 0.2 < density < 1:
            ranks = _ranks(schema, mode)
            gap = _gap_length(data, mode, ranks)
            if gap > 2 * (2 - density) / density:  # Twice what independent holes give.
                return replace(holdout, by="runs", mode=mode, run=round(gap), ranks=ranks.astype(float))
    return replace(holdout, by="cells")


def _sample_fibres(data: Dataset, mode: int) -> tuple[Ints, Ints, float]:
    """Some whole fibres along `mode`: each row's fibre and label, and the share of the rows taken."""
    others = [other for other in range(len(data.shape)) if other != mode]
    coords = data.sample(_SAMPLE_ROWS, others).coords
    fibres = np.unique(fibre_keys(coords, mode), return_inverse=True)[1]
    return fibres, coords[:, mode], len(coords) / data.size


def _fibre_fill(data: Dataset, mode: int) -> tuple[float, float]:
    """How full the fibres that occur are, beyond their first cell, and about how many occur."""
    fibres, labels, taken = _sample_fibres(data, mode)
    if not taken or data.shape[mode] == 1:
        return 0.0, 0.0
    count = fibres.max() + 1
    cells = len(runs(np.sort(fibres * data.shape[mode] + labels))) - 1
    return (cells / count - 1) / (data.shape[mode] - 1), count / taken


def _gap_length(data: Dataset, mode: int, ranks: Ints) -> float:
    """The length of the gap along `mode` in which the average missing cell lies."""
    fibres, labels, _ = _sample_fibres(data, mode)
    fibres, places = np.divmod(np.sort(fibres * len(ranks) + ranks[labels]), len(ranks))
    gaps = np.maximum(np.diff(places) - 1, 0)[np.diff(fibres) == 0].astype(float)
    return float(gaps @ gaps / max(gaps.sum(), 1))
