"""A table too large for one process, understood from its distinct labels alone.

Labels are read just as in a table that is held whole, since that too works on the distinct ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.cluster.jobs import fold
from tenfill.filling.labels import read_column
from tenfill.formats.folders import Piece
from tenfill.table.source import Dialect, Table
from tenfill.table.values import read_values


@dataclass(frozen=True)
class Survey:
    """The distinct `labels` of some columns, the number of `rows`, and how many of those have a value."""

    labels: list[pl.Series]
    rows: int
    observed: int

    @staticmethod
    def of(pieces: Sequence[Piece], names: Sequence[str], value: str | None, missing: Any = None) -> "Survey":
        """Read every piece on the workers."""
        found = fold(Survey._plus, partial(_survey, names, value, missing), pieces)
        return replace(found, labels=[labels.sort() for labels in found.labels])

    def _plus(self, other: "Survey") -> "Survey":
        labels = [pl.concat(pair).unique() for pair in zip(self.labels, other.labels, strict=True)]
        return Survey(labels, self.rows + other.rows, self.observed + other.observed)

    def table(self, name: str, dialect: Dialect) -> Table:
        """A table that starts each column with its labels, and repeats them as needed."""
        rows = np.arange(max(map(len, self.labels)))
        return Table(
            pl.DataFrame([labels.gather(rows % len(labels)) for labels in self.labels]), name, dialect
        )

    def coder(self, coords: Ints) -> "Coder":
        """From the codes, (n, n_modes), of the rows of `table`, those of any row."""
        return Coder(
            list(map(_plain, self.labels)),
            [codes[: len(labels)] for labels, codes in zip(self.labels, coords.T, strict=True)],
        )


@dataclass(frozen=True)
class Coder:
    """Each mode's `labels` as the files spell them, and their `codes`."""

    labels: list[pl.Series]
    codes: list[Ints]

    def __call__(self, frame: pl.DataFrame) -> Ints:
        """The codes of a piece's rows: (n, n_modes)."""
        pairs = zip(self.labels, self.codes, strict=True)
        return np.column_stack(
            [_plain(frame[old.name]).replace_strict(old, pl.Series(new)) for old, new in pairs]
        )


def _survey(names: Sequence[str], value: str | None, missing: Any, piece: Piece) -> Survey:
    table = piece.read()
    for name in names:
        read_column(table, name)  # Names the row of a label that is missing.
    observed = 0 if value is None else int((~np.isnan(read_values(table, value, missing))).sum())
    return Survey([table.frame[name].unique() for name in names], piece.rows, observed)


def _plain(labels: pl.Series) -> pl.Series:
    return labels.cast(pl.String) if labels.dtype in (pl.Categorical, pl.Enum) else labels
