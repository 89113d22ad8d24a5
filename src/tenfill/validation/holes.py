"""The pattern of the holes: which units, held out, leave their rows as little as the wanted cells have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.table.problem import MAX_WANTED_SAMPLE, Problem
from tenfill.table.schema import Cells, Schema
from tenfill.validation.components import label_counts
from tenfill.validation.footprint import Footprint, gaps_around, positions_of, usual_gap
from tenfill.validation.unit import Unit

LEAST_LABELS = 5  # Fewer cannot spare one for a test.
_ENOUGH_UNITS = 200  # Of labels or runs of them, for a fold to need no more than its share.
_SAMPLE_ROWS = 50_000
_LEAST_SHARE = 0.01  # Of the holes, for a pattern to be copied.
_MINOR = 0.4  # The weight of single cells beside another pattern, and the least of any.
_FULL, _DENSE = 0.6, 0.2  # Units that are emptier, or runs in sparser data, are absent by nature.


class Mixture(NamedTuple):
    """The `units` to hold out, commonest first; the `footprints` that tell them apart; and their `holes`."""

    units: tuple[Unit, ...]
    footprints: tuple[Footprint, ...] = ()
    holes: Cells | None = None


class _Cause(NamedTuple):
    """Holes that lie in an empty `unit`, as a share `by_chance` of single held-out cells would."""

    holes: Bools
    unit: Unit | None
    by_chance: float = 0.0
    footprint: Footprint | None = None


def find_mixture(problem: Problem, *, is_guess: bool = False) -> Mixture:
    """Explain each hole by the coarsest empty unit around it, and hold out those that chance does not give.

    The holes are the wanted cells if those are known, and otherwise all absent cells. Those are only a
    guess at what will be asked for, as the wanted cells may be too.
    """
    data, schema, holes = problem.data, problem.schema, problem.wanted
    every = tuple(range(len(data.shape)))
    single, sample = Unit.of(schema, every), data.sample(_SAMPLE_ROWS, every)
    distinct = len(np.unique(hash_rows(sample.coords, every))) / max(len(sample), 1)
    density = distinct * data.size * len(schema.symmetry.swaps) / prod(data.shape)
    if holes is None:
        if distinct < 0.5:  # The next row is more likely a repeat than a new cell.
            return Mixture((replace(single, by="rows"),))
        rng = np.random.default_rng(0)
        coords = rng.integers(data.shape, size=(MAX_WANTED_SAMPLE, len(every)), dtype=np.int32)
        coords = np.unique(coords, axis=0)
        holes = Cells.known(coords[~_is_observed(data, schema.symmetry, coords)])
    elif _is_observed(data, schema.symmetry, holes.coords).mean() > 0.5:
        single = replace(single, by="rows")

    left, count = np.ones(len(holes.coords), bool), len(holes.coords)
    found, footprints = [], []
    for cause in _Explainer(problem, holes, left, density).causes() if count else ():
        chance = cause.by_chance * left.mean()
        if cause.holes.mean() > _LEAST_SHARE + 1.5 * chance + 2 * np.sqrt(chance / count):
            left &= ~cause.holes
            found += [(cause.holes, cause.unit)] if cause.unit else []
            footprints += [cause.footprint] if cause.footprint else []
    if not found:
        return Mixture((single,), tuple(footprints), problem.wanted)
    found = sorted([*found, (left, single)], key=lambda pair: -pair[0].sum())
    if problem.wanted is None or is_guess:
        # Some absent cells cannot occur and will never be asked for, so the commonest kind is presumed.
        # To hold out the others too would have the model tuned for them.
        holes = replace(holes, coords=holes.coords[found[0][0]])
        found = [found[0], *(pair for pair in found[1:] if pair[1] is single)]
    units = _weighted([unit for _, unit in found], np.array([own.mean() for own, _ in found]), data.shape)
    return Mixture(units, tuple(footprints), holes)


def _weighted(units: list[Unit], shares: Floats, shape: tuple[int, ...]) -> tuple[Unit, ...]:
    """The units, weighted by their falling `shares` of the holes. Rare ones get enough to learn from."""
    weights, first = np.maximum(shares / shares[0], _MINOR), units[0]
    weights[1:] *= 1.5 * _MINOR / max(weights[1:].sum(), 1.5 * _MINOR)
    # All that a label or a stretch of time holds errs together, so a few of them make a poor test.
    blocks = shape[first.mode] / first.run
    if first.by != "latest" and len(first.modes) == 1 and blocks >= 4 * LEAST_LABELS:
        weights[0] = np.clip(_ENOUGH_UNITS / blocks, 1, 2)
    return tuple(replace(unit, weight=float(weight)) for unit, weight in zip(units, weights, strict=True))


@dataclass(frozen=True)
class _Explainer:
    """Looks for causes of the `holes` that are `left`, which the caller strikes off as it goes."""

    problem: Problem
    holes: Cells
    left: Bools
    density: float

    def causes(self) -> Iterator[_Cause]:
        """From the coarsest: labels, pairs of labels, fibres and cells, each in runs before it is alone."""
        schema, n_modes = self.problem.schema, len(self.problem.schema.modes)
        for size in sorted({1, 2, n_modes - 1, n_modes}):
            for modes in combinations(range(n_modes), size):
                if any(sorted(swap[mode] for mode in modes) < list(modes) for swap in schema.symmetry.swaps):
                    continue
                if size == 1:
                    yield from self._new_labels(modes[0])
                    continue
                for along in modes:
                    yield from self._gaps(tuple(mode for mode in modes if mode != along), along)
                if size < n_modes:
                    yield from self._empty_units(modes)

    def _new_labels(self, mode: int) -> Iterator[_Cause]:
        data, schema = self.problem.data, self.problem.schema
        orbit, size = schema.symmetry.orbit(mode), data.shape[mode]
        codes = self.holes.coords[:, orbit].min(axis=1)
        is_new, unit = self.left & (codes < 0), Unit.of(schema, (mode,))
        by_chance = np.sum(label_counts(data, schema.symmetry)[mode] == 1) / data.size
        if size >= LEAST_LABELS and is_new.any() and (known := schema.positions[mode]) is not None:
            at, line = positions_of(schema, mode, self.holes)[codes], np.sort(known)
            # A gap is as long as the labels that are wanted in it, of which a sample may show too few.
            listed = np.bincount(np.searchsorted(line, np.unique(at[is_new])), minlength=size + 1)
            starts, (before, after) = np.searchsorted(line, at), gaps_around(line, line, at) / usual_gap(line)
            most, is_later = listed[starts] * self.problem.n_wanted / len(codes), is_new & (at > line[-1])
            if is_later.any():
                horizon = np.fmin(most, before)[is_later].max()
                yield _Cause(is_later, Unit.latest(data, schema, mode, round(np.clip(horizon, 1, size / 4))))
            if (is_new := is_new & ~is_later).any():
                runs = _runs(schema, (), mode, starts[is_new], np.fmin(most, before + after - 1)[is_new])
                if runs.run > 1:  # Single rows that are held out leave no runs of labels empty.
                    unit, by_chance = runs, min(by_chance, 0.02)
        yield _Cause(is_new, unit if size >= LEAST_LABELS else None, by_chance)

    def _gaps(self, modes: tuple[int, ...], along: int) -> Iterator[_Cause]:
        data, schema = self.problem.data, self.problem.schema
        known, is_plausible = schema.positions[along], self.problem.wanted or self.density > _DENSE
        if known is None or len(known) < LEAST_LABELS or not is_plausible or not self.left.any():
            return
        if (footprint := Footprint.of(data, schema, modes, along)) is None or footprint.ruler is None:
            return
        if (
            edges := footprint.edges / data.size
        ) > _DENSE:  # These stretches would all but list the observations.
            return
        ruler, gaps = footprint.ruler, footprint.gaps(schema, self.holes)
        at = ruler.places(positions_of(schema, along, self.holes))[self.holes.coords[:, along]]
        starts, stops = np.searchsorted(np.sort(ruler.places(known)), [at - gaps[0] + 1, at + gaps[1]])
        # Where most of a line is missing, no run that is held out of the others is like it.
        inside = self.left & (gaps.min(axis=0) > 0) & (stops - starts < _FULL * len(known))
        if inside.any():
            unit = _runs(schema, modes, along, starts[inside], (stops - starts)[inside])
            # Gaps too long to be bridged are rare by chance, but one can make up many of a few holes.
            yield _Cause(inside, unit, max(0.02, edges, ruler.bridge / len(inside)), footprint)

    def _empty_units(self, modes: tuple[int, ...]) -> Iterator[_Cause]:
        data, schema = self.problem.data, self.problem.schema
        if not self.left.any():
            return
        sizes = unit_sizes(data, modes)
        room = prod(size for mode, size in enumerate(data.shape) if mode not in modes)
        fill = (sizes.mean() - 1) / max(room - 1, 1) if len(sizes) else self.density
        # Units of a cell or two are no pattern, and to list them would be to list the observations.
        if (len(sizes) and sizes.mean() < 2) or (self.problem.wanted is None and fill <= _FULL):
            return
        if (footprint := Footprint.of(data, schema, modes, None)) is not None:
            is_empty = footprint.gaps(schema, self.holes)[0] > 0
            by_chance = np.sum(sizes == 1) / max(sizes.sum(), 1)
            yield _Cause(self.left & is_empty, Unit.of(schema, modes), by_chance, footprint)


def _runs(schema: Schema, modes: tuple[int, ...], along: int, starts: Ints, lengths: Floats | Ints) -> Unit:
    """Runs like the gaps in which holes lie, which begin at the ranks `starts`, short enough to leave most.

    They have the mean length, unless most gaps are whole blocks of one grid, such as days. Then they
    are such blocks too, since a gap from midnight to midnight is not like one from noon to noon.
    """
    longest, lengths = schema.shape[along] // 4, np.round(lengths).astype(int).clip(1)
    counts = np.bincount(lengths[lengths <= longest])
    for block in np.flatnonzero(counts > len(lengths) / 5)[::-1].tolist():
        phases = np.bincount(starts % block, lengths % block == 0)
        if block > 1 and phases.max() > len(starts) / 2:
            return Unit.runs(schema, modes, along, block, int(phases.argmax()))
    return Unit.runs(schema, modes, along, max(1 + bool(modes), round(np.minimum(lengths, longest).mean())))


def unit_sizes(data: Dataset, modes: tuple[int, ...]) -> Ints:
    """The number of cells in each of a sample of the combinations of these modes that occur."""
    coords = data.sample(_SAMPLE_ROWS, modes).coords
    cells = np.unique(hash_rows(coords, range(len(data.shape))), return_index=True)[1]
    return np.unique(hash_rows(coords, modes)[cells], return_counts=True)[1]


def gap_length(data: Dataset, runs: Unit) -> int:
    """The length of the gap along the mode of these `runs` in which the average absent cell lies."""
    assert runs.ranks is not None
    others = [mode for mode in runs.modes if mode != runs.mode]
    coords = data.sample(_SAMPLE_ROWS, others).coords
    fibres, size = np.unique(hash_rows(coords, others), return_inverse=True)[1], len(runs.ranks)
    fibres, places = np.divmod(np.sort(fibres * size + runs.ranks[coords[:, runs.mode]]), size)
    gaps = np.maximum(np.diff(places) - 1, 0)[np.diff(fibres) == 0].astype(float)
    return round(gaps @ gaps / max(gaps.sum(), 1))


def _is_observed(data: Dataset, symmetry: Symmetry, coords: Ints) -> Bools:
    keys, cell = np.unique(hash_rows(symmetry.canonical(coords), range(len(data.shape))), return_inverse=True)
    return data.fold(np.logical_or, _has_cells, symmetry, keys)[cell]


def _has_cells(part: Observations, symmetry: Symmetry, keys: Ints) -> Bools:
    own = np.sort(hash_rows(symmetry.canonical(part.coords), range(len(part.shape))))
    return np.searchsorted(own, keys, side="right") > np.searchsorted(own, keys)
