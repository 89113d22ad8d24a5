"""Several quantities that were measured on the same modes, and the problems that they pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Ints
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.table.mode import Mode
from tenfill.table.problem import Companion, Problem, even_sample, observed_only
from tenfill.table.schema import Recoding, Schema
from tenfill.table.wanted import WantedCells


@dataclass(frozen=True)
class Quantity:
    """The observed `rows`, a sample of the `n_wanted` cells, and the codes of each mode that those `use`."""

    name: str
    rows: Observations
    wanted: Ints
    n_wanted: int
    use: list[Ints]


@dataclass(frozen=True)
class Quantities:
    """The `members` are all coded by `schema`."""

    schema: Schema
    members: Sequence[Quantity]

    @staticmethod
    def of_columns(columns: Sequence[WantedCells]) -> "Quantities":
        """A quantity for each column of values."""
        members = [
            Quantity(str(own.table.value), own.table.observations, own.sample(), len(own), own.labels())
            for own in columns
        ]
        return Quantities(columns[0].table.schema, members)

    @staticmethod
    def of_mode(wanted: WantedCells, mode: int) -> "Quantities":
        """A quantity for each label of a mode."""
        table, rows, sample = wanted.table, wanted.table.observations, wanted.sample()
        others = [other for other in range(len(table.modes)) if other != mode]
        swaps = tuple(tuple(others.index(swap[m]) for m in others) for swap in table.schema.symmetry.swaps)
        schema, members = Schema(tuple(table.schema.modes[m] for m in others), Symmetry(swaps)), []
        for code, label in enumerate(table.schema.modes[mode].labels):
            own, cells = rows.take(rows.coords[:, mode] == code), sample[sample[:, mode] == code]
            own = replace(own, coords=np.delete(own.coords, mode, axis=1), shape=schema.shape)
            blank = wanted.blank[table.coords[wanted.blank, mode] == code]
            use = replace(wanted, blank=blank, listed=wanted.listed[wanted.listed[:, mode] == code]).labels()
            count = len(cells) * len(wanted) // max(len(sample), 1)
            members.append(
                Quantity(str(label), own, np.delete(cells, mode, axis=1), count, [use[m] for m in others])
            )
        return Quantities(schema, members)

    def problem(self, index: int) -> tuple[Problem, Recoding]:
        """One member's problem, with the others as companions, and the way from `schema` to its codes."""
        own = self.members[index]
        recoding, data = observed_only(self.schema, own.rows)
        companions = tuple(
            Companion(other.name, recoding(other.rows.coords.T), other.rows.values)
            for other in self.members
            if other is not own
        )
        wanted = recoding(own.wanted.T) if own.n_wanted else None
        return Problem(recoding.schema, data, own.name, wanted, own.n_wanted, companions), recoding

    def stacked(self) -> "Quantities":
        """All the members as one, along a further mode, the last, whose labels count them."""
        name = max(map(str, self.schema.names), key=len) + " quantity"
        swaps = tuple((*swap, len(swap)) for swap in self.schema.symmetry.swaps)
        schema = Schema((*self.schema.modes, Mode(name, np.arange(len(self.members)))), Symmetry(swaps))
        total, parts, samples = sum(own.n_wanted for own in self.members), [], []
        size = len(even_sample(total))
        for code, own in enumerate(self.members):
            parts.append(replace(own.rows, coords=with_code(own.rows.coords, code), shape=schema.shape))
            share = np.random.default_rng(0).permutation(own.wanted)[: own.n_wanted * size // max(total, 1)]
            samples.append(with_code(share, code))
        return Quantities(schema, [Quantity("all", Observations.join(parts), np.vstack(samples), total, [])])


def with_code(coords: Ints, code: int) -> Ints:
    """Cells with a further mode, in which they all have this `code`."""
    return np.insert(coords, coords.shape[1], code, axis=1)
