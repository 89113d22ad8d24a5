"""A cell's context: how much is known around it."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.table.schema import Cells, Schema
from tenfill.validation.components import Components, find_components, label_counts
from tenfill.validation.footprint import Footprint, gaps_around, positions_of, usual_gap

MAX_LEVEL = 20


@dataclass(frozen=True)
class Surroundings:
    """What is kept of where the observations lie. It gives each cell a context, which is a row of levels.

    There is a level for each mode (its label is new), one for the `components` (its labels are not linked),
    and one for each of the `footprints` (it lies outside). Zero says no. Along an ordered mode, level k
    says that the nearest observation is up to 2 ** (k - 1) steps away.
    """

    footprints: tuple[Footprint, ...] = ()
    components: tuple[Components, ...] = ()

    def fits(self, schema: Schema) -> bool:
        """Whether they speak only of modes that this schema has, and of orders that it has."""
        named = {mode for own in self.footprints for mode in own.modes}.union(
            *(own.modes for own in self.components)
        )
        along = {footprint.ruler.mode for footprint in self.footprints if footprint.ruler}
        ordered = {mode for mode, positions in enumerate(schema.positions) if positions is not None}
        is_filled = all(
            len(own.starts) and (not own.ruler or len(own.ruler.marks)) for own in self.footprints
        )
        return named <= set(range(len(schema.modes))) and along <= ordered and is_filled

    def contexts(self, schema: Schema, cells: Cells, seen: list[Bools] | None = None) -> Ints:
        """The contexts of cells, (n, n_modes + 1 + n_footprints). `seen` labels are by default all."""
        coords, n_modes = cells.coords, len(schema.modes)
        levels = np.zeros((len(coords), n_modes + 1 + len(self.footprints)), np.int32)
        for mode, codes in enumerate(coords.T):
            is_new = codes < 0 if seen is None else ~seen[mode][codes]
            own = np.ones(is_new.sum(), np.int32)
            if len(own) and (known := schema.positions[mode]) is not None:
                line = np.sort(known if seen is None else known[seen[mode]])
                gaps = gaps_around(line, line, positions_of(schema, mode, cells)[codes[is_new]])
                own = _depth_levels(gaps.min(axis=0) / usual_gap(known)).clip(1)
            first = schema.symmetry.orbit(mode)[0]
            levels[is_new, first] = np.maximum(levels[is_new, first], own)
        for groups in self.components:
            levels[:, n_modes] |= groups.separates(coords)
        for column, footprint in enumerate(self.footprints, n_modes + 1):
            depths = footprint.gaps(schema, cells).min(axis=0)
            own = _depth_levels(depths) * np.isfinite(depths) if footprint.ruler else depths > 0
            # A new label, like a line without any observation, has a level of its own to tell it.
            named = [*footprint.modes, *([footprint.ruler.mode] if footprint.ruler else [])]
            levels[:, column] = own * ~levels[:, [schema.symmetry.orbit(m)[0] for m in named]].any(axis=1)
        return levels

    def held_out(self, schema: Schema, train: Dataset, coords: Ints) -> Ints:
        """The contexts that held-out rows have among the rows `train`."""
        footprints = tuple(footprint.within(train, schema) for footprint in self.footprints)
        own = Surroundings(footprints, self.components and find_components(train, schema.symmetry))
        seen = [counts > 0 for counts in label_counts(train, schema.symmetry)]
        return own.contexts(schema, Cells.known(coords), seen)


def _depth_levels(steps: Floats) -> Ints:
    levels = 1 + np.ceil(np.log2(np.nan_to_num(steps, nan=np.inf).round().clip(0.5, 2 ** (MAX_LEVEL - 1))))
    return levels.astype(np.int32)


def distinct(contexts: Ints) -> tuple[Ints, Ints]:
    """The different contexts, and which of them each row has. The first is all zeros, if any row is."""
    special = np.flatnonzero(contexts.any(axis=1))
    keys = hash_rows(contexts[special], range(contexts.shape[1]))
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    has_plain, which = int(len(special) < len(contexts)), np.zeros(len(contexts), np.intp)
    which[special] = has_plain + inverse
    return np.vstack([np.zeros_like(contexts[:has_plain]), contexts[special[first]]]), which


def distances(contexts: Ints, others: Ints) -> Floats:
    """How poorly each of the `others` stands for each context, (k, k_others), in doublings of a depth.

    To lack something counts for more than to lack more of it, and an easier context is the worse guide.
    """
    own, other = contexts[:, None], others[None]
    lacks, depths = np.sign(own) - np.sign(other), np.maximum(own, 1) - np.maximum(other, 1)
    return (2 * np.abs(lacks) + (lacks > 0) + np.abs(depths)).sum(axis=2)
