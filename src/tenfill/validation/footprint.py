"""Which combinations of labels hold an observation, and how far a cell lies from those that do."""

from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows, runs
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.table.schema import Cells, Schema

_MAX_KEYS = 2_000_000
_PLACES = 1 << 23  # A key's low bits hold twice as many, so that no two lines come near each other.
_LOW = np.uint64(2 * _PLACES - 1)
_CHANCE = 0.002  # Gaps that independent holes give more often than this are bridged.
_LEAST_DENSITY = 0.2


@dataclass(frozen=True)
class Ruler:
    """Places along an ordered `mode`, which begin at its `marks`. Gaps of up to `bridge` do not count."""

    mode: int
    marks: Floats
    bridge: int = 0

    def places(self, positions: Floats) -> Ints:
        """The place of each position."""
        return np.searchsorted(self.marks[1:], positions, side="right").astype(np.uint64)


@dataclass(frozen=True)
class Footprint:
    """The combinations of labels of `modes` that occur: their sorted hashes, as both `starts` and `ends`.

    With a `ruler`, each combination is a line along a further mode, and the keys bound the stretches
    of it that hold observations, with the place in their low bits. Short gaps are not recorded.
    """

    modes: tuple[int, ...]
    ruler: Ruler | None
    starts: Ints
    ends: Ints

    @staticmethod
    def of(data: Dataset, schema: Schema, modes: tuple[int, ...], along: int | None) -> "Footprint | None":
        """The footprint of a dataset, or None if it would take about as much to list the observations."""
        grid = prod(data.shape[mode] for mode in (*modes, along) if mode is not None)
        rows = min(data.size * len(schema.symmetry.swaps), grid)
        grain = 1 + 2 * rows // _MAX_KEYS  # Labels to a place.
        ruler = None if along is None else Ruler(along, np.sort(positions_of(schema, along))[::grain])
        keys = _occupied(data, schema, modes, ruler, _MAX_KEYS)
        if keys is None or ruler is None:
            return None if keys is None else Footprint(modes, None, keys, keys)
        steps = np.diff(keys)
        density = np.sum(steps == 1) / (1 + np.sum(steps <= _PLACES))
        if density < _LEAST_DENSITY:
            return None
        bridge = max(2, int(np.log(_CHANCE) / np.log1p(-density)))
        return _stretches(modes, replace(ruler, bridge=bridge), keys)

    @property
    def edges(self) -> int:
        """The ends of stretches at which a gap begins."""
        last = len(self.ruler.marks) - 1 if self.ruler else 0
        return int(np.sum(self.starts & _LOW > 0) + np.sum(self.ends & _LOW < last))

    def within(self, data: Dataset, schema: Schema) -> "Footprint":
        """The same kind of footprint, of some of the rows."""
        keys = _occupied(data, schema, self.modes, self.ruler, np.inf)
        assert keys is not None
        if self.ruler is None:
            return replace(self, starts=keys, ends=keys)
        return _stretches(self.modes, self.ruler, keys)

    def gaps(self, schema: Schema, cells: Cells) -> Floats:
        """The places back and on to an observation, (2, n): zero inside, infinite if there is none.

        Where modes can be swapped, a cell lies as deep as the deepest of its images.
        """
        coords, ruler, found = schema.symmetry.canonical(cells.coords), self.ruler, []
        places = ruler.places(positions_of(schema, ruler.mode, cells)) if ruler else None
        views = {
            (frozenset(swap[mode] for mode in self.modes), ruler and swap[ruler.mode]): swap
            for swap in schema.symmetry.swaps[::-1]
        }
        for swap in views.values():
            keys = _keys(coords.take(swap, axis=1), self.modes, ruler, places)
            gaps = gaps_around(self.starts, self.ends, keys)
            found.append(np.where(gaps > (_PLACES if ruler else 0), np.inf, gaps))
        return np.take_along_axis(np.array(found), np.min(found, axis=1).argmax(axis=0)[None, None], 0)[0]


def positions_of(schema: Schema, mode: int, cells: Cells | None = None) -> Floats:
    """An ordered mode's positions, by code. Negative codes count back to the cells' unseen labels."""
    known = schema.positions[mode]
    assert known is not None
    return known if cells is None else np.append(known, cells.positions[mode][::-1])


def usual_gap(positions: Floats) -> float:
    """The median distance between neighbours."""
    gaps = np.diff(np.unique(positions))
    return float(np.median(gaps)) if len(gaps) else 1.0


def gaps_around(starts: Floats | Ints, ends: Floats | Ints, at: Floats | Ints) -> Floats:
    """The distances, (2, n), back and on from points to the sorted stretches from `starts` to `ends`."""
    following = np.searchsorted(starts, at, side="right")
    before = np.where(following > 0, at - np.minimum(ends[following - 1], at), np.inf)
    after = np.where(following < len(starts), starts.take(following, mode="clip") - at, np.inf)
    return np.array([before, np.where(before > 0, after, 0)])


def _keys(coords: Ints, modes: tuple[int, ...], ruler: Ruler | None, places: Ints | None) -> Ints:
    keys = hash_rows(coords, modes)
    if ruler is None or places is None:
        return keys
    return keys & ~_LOW | places[coords[:, ruler.mode]]


def _occupied(
    data: Dataset, schema: Schema, modes: tuple[int, ...], ruler: Ruler | None, most: float
) -> Ints | None:
    places = ruler.places(positions_of(schema, ruler.mode)) if ruler else None
    return data.fold(partial(_union, most), _own_keys, schema.symmetry, modes, ruler, places)


def _own_keys(
    part: Observations, symmetry: Symmetry, modes: tuple[int, ...], ruler: Ruler | None, places: Ints | None
) -> Ints:
    keys = np.sort(_keys(symmetry.images(part.coords), modes, ruler, places))
    return keys[runs(keys)[:-1]]


def _union(most: float, first: Ints | None, second: Ints | None) -> Ints | None:
    if first is None or second is None:
        return None
    keys = np.sort(np.concatenate([first, second]), kind="stable")  # Which merges sorted runs in one pass.
    keys = keys[runs(keys)[:-1]]
    return keys if len(keys) <= most else None


def _stretches(modes: tuple[int, ...], ruler: Ruler, keys: Ints) -> Footprint:
    """Keys joined into stretches across short gaps, those at the ends of the lines included."""
    breaks = np.diff(keys) > ruler.bridge + 1
    starts, ends = keys[np.append(True, breaks)], keys[np.append(breaks, True)]
    lead, trail = starts & _LOW, np.uint64(len(ruler.marks) - 1) - (ends & _LOW)
    return Footprint(
        modes, ruler, starts - lead * (lead <= ruler.bridge), ends + trail * (trail <= ruler.bridge)
    )
