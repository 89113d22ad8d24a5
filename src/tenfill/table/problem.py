"""What a fit starts from, whoever asks for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.table.columns import Rows, concatenate
from tenfill.table.schema import Cells, Recoding, Schema

MAX_WANTED_SAMPLE = 10_000


@dataclass(frozen=True)
class Companion:
    """Another quantity's observed `values`, (n,), at `cells` that are coded by the problem's schema."""

    name: str
    cells: Cells
    values: Floats

    def recoded(self, recoding: Recoding) -> "Companion":
        """The companion under a restriction of its schema."""
        cells, pairs = self.cells, list(zip(recoding.unseen, self.cells.unseen, strict=True))
        # A negative code counts from the end, so that is where those of the unseen labels go.
        codes = [
            np.concatenate([known, np.arange(-len(own), 0) - len(lost)])
            for known, (lost, own) in zip(recoding.codes, pairs, strict=True)
        ]
        unseen = [concatenate([lost, own]) if len(own) else lost for lost, own in pairs]
        positions = list(map(np.concatenate, zip(recoding.positions, cells.positions, strict=True)))
        return replace(self, cells=Recoding(recoding.schema, codes, unseen, positions)(cells.coords.T))


@dataclass(frozen=True)
class Problem:
    """The observations `data`, coded by `schema`, which holds no label that they lack.

    Estimates are wanted for `n_wanted` cells. `wanted` holds them, or an even sample of at most
    MAX_WANTED_SAMPLE of them; it is None where there are none, or nothing is known of them. The
    `companions` are the other quantities that were measured on the same modes.
    """

    schema: Schema
    data: Dataset
    value_name: str = "value"
    wanted: Cells | None = None
    n_wanted: int = 0
    companions: tuple[Companion, ...] = ()

    def __post_init__(self) -> None:
        for mode in self.schema.modes:
            if mode.positions is not None and (stray := np.isnan(mode.positions)).any():
                raise InputError(f"The order given for {mode.name!r} lacks {mode.labels[stray][0]!r}.")

    @staticmethod
    def of(given: Rows, ordered: Any, symmetric: Any, value_name: str = "value") -> "Problem":
        """The problem of these rows, under an estimator's `ordered` and `symmetric` parameters."""
        columns, values, weights = given
        schema = Schema.of(columns, ordered, symmetric)
        rows = Observations(schema.encode(columns).coords, values, schema.shape, weights)
        return Problem(schema, LocalDataset(rows), value_name)

    def hiding(self, hidden: Bools) -> "Problem":
        """The problem of estimating the `hidden` observations from the others."""
        rows = self.data.collect()
        recoding, data = observed_only(self.schema, rows.take(~hidden))
        cells = np.flatnonzero(hidden)
        wanted = recoding(rows.coords[cells[even_sample(len(cells))]].T)
        companions = tuple(companion.recoded(recoding) for companion in self.companions)
        return Problem(recoding.schema, data, self.value_name, wanted, len(cells), companions)


def observed_only(schema: Schema, rows: Observations) -> tuple[Recoding, Dataset]:
    """The way from `schema` to one of the labels in `rows` alone, and the rows in its codes."""
    data = LocalDataset(rows)
    recoding = schema.restricted([np.flatnonzero(counts) for counts in data.counts])
    if recoding.schema.shape != schema.shape:
        coords = recoding(rows.coords.T).coords
        data = LocalDataset(replace(rows, coords=coords, shape=recoding.schema.shape))
    return recoding, data


def even_sample(total: int) -> Ints:
    """A place in each of MAX_WANTED_SAMPLE stretches of range(total). A fixed step could match a grid's."""
    size = min(total, MAX_WANTED_SAMPLE)
    bounds = np.arange(size + 1) * total // max(size, 1)
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
