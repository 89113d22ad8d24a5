"""What is held out together."""

from dataclasses import dataclass, field

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset, row_draws
from tenfill.data.keys import hash_rows, uniform
from tenfill.errors import InputError
from tenfill.table.schema import Schema


@dataclass(frozen=True)
class Unit:
    """The rows that agree in `modes`, where a `run` of neighbours along `mode` counts as one label.

    `by` names the kind: "rows", "cells", "fibres" along `mode`, "pairs" of labels, "labels" of `mode`,
    "runs" or the "latest" labels. `ranks` gives each label of `mode` its place in the order or, for
    "latest", the share of the observations that come after it. A fold holds `weight` times its share.
    """

    by: str
    modes: tuple[int, ...]
    mode: int = 0
    run: int = 1
    ranks: Floats | Ints | None = field(default=None, compare=False, repr=False)
    weight: float = 1.0

    @staticmethod
    def runs(schema: Schema, modes: tuple[int, ...], along: int, run: int, start: int = 0) -> "Unit":
        """The rows that agree in these modes and lie in one run `along` another; one begins at `start`."""
        return Unit("runs", tuple(sorted({*modes, along})), along, run, _ranks(schema, along) + -start % run)

    @staticmethod
    def of(schema: Schema, modes: tuple[int, ...]) -> "Unit":
        """The rows that agree in these modes."""
        others = [mode for mode in range(len(schema.modes)) if mode not in modes]
        if len(modes) == 1:
            return Unit("labels", modes, modes[0])
        return Unit(("cells", "fibres", "pairs")[min(len(others), 2)], modes, others[0] if others else 0)

    @staticmethod
    def latest(data: Dataset, schema: Schema, mode: int, run: int = 1) -> "Unit":
        """The last labels of an ordered mode, in whole runs."""
        ranks = _ranks(schema, mode)
        later = data.size - np.cumsum(data.counts[mode][np.argsort(ranks)])
        last = ranks + (len(ranks) - 1 - ranks) % run
        return Unit("latest", (mode,), mode, run, later[last] / data.size)

    def describe(self, schema: Schema) -> str:
        """In words."""
        name = repr(schema.names[self.mode])
        others = " and ".join(repr(schema.names[mode]) for mode in self.modes if mode != self.mode)
        whole = (
            "" if len(self.modes) == len(schema.modes) else f", by {others}" if others else ", in every fibre"
        )
        return {
            "runs": f"runs of {self.run} along {name}{whole}",
            "fibres": f"whole fibres along {name}",
            "pairs": f"whole pairs of {others}",
            "labels": f"whole labels of {name}",
            "latest": f"the latest labels of {name}",
        }.get(self.by, f"random {self.by}")

    def draws(self, schema: Schema, seed: int, coords: Ints, first: int) -> Floats:
        """A number for each unit of each row, of which a `weight` falls evenly in [0, 1).

        The result is (1, n), except that a row lies in a unit for each way in which `modes` can be
        swapped with others, and goes with any of them. `first` counts the rows that come before these.
        """
        swaps, modes = schema.symmetry.swaps, self.modes
        if self.by == "rows":
            return row_draws(coords, seed, first)[None] / self.weight
        if self.by == "latest" and self.ranks is not None:
            return self.ranks[coords[:, schema.symmetry.orbit(self.mode)]].min(axis=1)[None] / self.weight
        if all(swap[mode] == mode or mode in modes for swap in swaps for mode in range(len(swap))):
            images = [schema.symmetry.canonical(coords)]
        else:
            different = {tuple(swap[mode] for mode in modes): swap for swap in swaps}
            images = [coords.take(swap, axis=1) for swap in different.values()]
        draws = np.array([self._draws(schema, seed, image) for image in images])
        # So that the first fold still has its share of the rows.
        return (draws if len(images) == 1 else 1 - (1 - draws) ** len(images)) / self.weight

    def _draws(self, schema: Schema, seed: int, coords: Ints) -> Floats:
        if self.ranks is not None:
            coords = coords.copy()
            coords[:, self.mode] = self.ranks[coords[:, self.mode]] // self.run
        if len(self.modes) > 1:
            return uniform(hash_rows(coords, self.modes, seed))
        # Labels may be few, so they are dealt out evenly: chance would leave folds without one.
        count = schema.shape[self.modes[0]] if self.ranks is None else int(self.ranks.max()) // self.run + 1
        keys = hash_rows(np.arange(count)[:, None], [0], seed)
        return (np.argsort(np.argsort(keys)) / count)[coords[:, self.modes[0]]]


def _ranks(schema: Schema, mode: int) -> Ints:
    positions = schema.positions[mode]
    if positions is None:
        raise InputError(f"Mode {schema.names[mode]!r} has no order: name it in `ordered`.")
    return np.argsort(np.argsort(positions))
