"""A table too large for one process, read, fitted and filled a partition at a time on a cluster.

Its labels mean what they would if it were held whole, since only the distinct ones count.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.cluster.jobs import dataset_of, fold, stream
from tenfill.data.observations import Observations
from tenfill.errors import TenfillWarning
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.filler import Filler
from tenfill.formats.folders import Partition
from tenfill.runtime.progress import advance
from tenfill.table.columns import Column, plain, read_column
from tenfill.table.encoded import EncodedTable, check_observed, counted, occur_among
from tenfill.table.filling import Filling
from tenfill.table.frames import polars_chunks
from tenfill.table.mode import Mode
from tenfill.table.problem import MAX_WANTED_SAMPLE, Problem, even_sample
from tenfill.table.request import Request, cell_columns, choose_columns
from tenfill.table.schema import Recoding
from tenfill.table.source import Dialect, Table
from tenfill.table.values import Readings, read_values, read_weights, unknown
from tenfill.table.wanted import WantedCells

# What becomes of a partition: its output, and the cells that were estimated for it.
Output = tuple[pl.DataFrame, Ints]


@dataclass(frozen=True)
class _Survey:
    """The distinct `labels` of some columns, those `seen` in the `observed` rows, and the `blank` rows.

    `sample` holds the labels of the blank rows with the lowest `draws`.
    """

    labels: list[pl.Series]
    seen: list[pl.Series]
    observed: int
    blank: int
    sample: pl.DataFrame
    draws: pl.Series

    @staticmethod
    def of(modes: Sequence[str], value: Any, weight: Any, missing: Any, partition: Partition) -> "_Survey":
        table = partition.read()
        _columns(table, modes)  # Names the row of a label that is missing.
        read = (
            Readings(np.full(partition.rows, np.nan)) if value is None else read_values(table, value, missing)
        )
        values = read.values
        kept, frame = (
            counted(values, read_weights(table, weight, values)),
            pl.DataFrame([plain(table.frame[name]) for name in modes]),
        )
        blank = frame.filter(unknown(values, read.censored))
        draws = pl.Series(np.random.default_rng([partition.start, len(blank)]).random(len(blank)))
        labels, seen = ([column.unique() for column in rows] for rows in (frame, frame.filter(kept)))
        return _Survey(labels, seen, int(kept.sum()), len(blank), *_lowest(blank, draws))

    def plus(self, other: "_Survey") -> "_Survey":
        labels, seen = (
            [pl.concat(pair).unique() for pair in zip(*sides, strict=True)]
            for sides in ((self.labels, other.labels), (self.seen, other.seen))
        )
        sample = _lowest(pl.concat([self.sample, other.sample]), pl.concat([self.draws, other.draws]))
        return _Survey(labels, seen, self.observed + other.observed, self.blank + other.blank, *sample)


def _lowest(rows: pl.DataFrame, draws: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    order = draws.arg_sort()[:MAX_WANTED_SAMPLE]
    return rows[order], draws.gather(order)


def _columns(table: Table, names: Sequence[str]) -> list[Column]:
    return [read_column(table, name) for name in names]


def _distinct(labels: Sequence[pl.Series], dialect: Dialect) -> list[Column]:
    return [read_column(Table(series.to_frame(), dialect=dialect), series.name) for series in labels]


@dataclass(frozen=True)
class PartitionedTable:
    """`table` has the schema and the listed cells of all the `partitions`, but no rows."""

    table: EncodedTable
    partitions: Sequence[Partition]
    survey: _Survey
    reader: "_Reader"

    @staticmethod
    def of(name: str, partitions: Sequence[Partition], request: Request) -> "PartitionedTable":
        """Check the table called `name`, and find its labels."""
        head = replace(replace(partitions[0], rows=min(partitions[0].rows, 1000)).read(), name=name)
        modes, value, weight = choose_columns(head, request)
        survey = fold(_Survey.plus, partial(_Survey.of, modes, value, weight, request.missing), partitions)
        check_observed(head, value, survey.observed)
        empty = replace(head, frame=head.frame.clear())
        outline = EncodedTable.outline(empty, request, modes, value, _distinct(survey.labels, head.dialect))
        return PartitionedTable(outline, partitions, survey, _Reader(outline, weight, request.missing))

    def __len__(self) -> int:
        """The number of blank rows and listed cells."""
        return self.survey.blank + len(self.table.listed)

    def problem(self) -> tuple[Problem, Recoding]:
        """As `WantedCells.problem`. Many observations stay on the workers."""
        table = self.table
        seen = [column.labels for column in _distinct(self.survey.seen, table.source.dialect)]
        recoding = table.schema.restricted(table.schema.recoding(seen, table.source.dialect).codes)
        data = dataset_of(partial(self.reader.observations, recoding), self.partitions, recoding.schema.shape)
        places = even_sample(len(self)) - self.survey.blank
        blank = self.reader.coords(replace(table.source, frame=self.survey.sample[: (places < 0).sum()]))
        cells = np.concatenate([blank, table.listed[places[places >= 0]]])
        wanted = recoding(cells.T) if len(self) else None
        return Problem(recoding.schema, data, str(table.value), wanted, len(self)), recoding

    def filled(self, filler: Filler, *, as_typed: bool) -> Iterator[pl.DataFrame]:
        """The filled table as frames with one schema: its own rows, and then the listed cells."""
        listed = self.table.listed
        for frame, estimated in _in_turn(partial(self.reader.filled, as_typed), filler, self.partitions):
            if len(listed):
                listed = listed[~occur_among(listed, estimated)]
            yield frame
        yield from islice(_chunks(replace(self.table, listed=listed), filler, as_typed), 1, None)


@dataclass(frozen=True)
class _Reader:
    """What a worker needs to encode any partition as rows of the `outline`."""

    outline: EncodedTable
    weight: str | None
    missing: Any

    def coords(self, table: Table) -> Ints:
        if not len(table.frame):
            return self.outline.coords
        return self.outline.schema.encode(_columns(table, self.outline.modes), table.dialect).coords

    def _encoded(self, partition: Partition) -> EncodedTable:
        table = partition.read()
        read = read_values(table, self.outline.value, self.missing)
        rows = replace(self.outline, source=table, coords=self.coords(table), values=read.values)
        return replace(rows, weights=read_weights(table, self.weight, read.values), censored=read.censored)

    def observations(self, recoding: Recoding, partition: Partition) -> Observations:
        rows = self._encoded(partition).observations
        return replace(rows, coords=recoding(rows.coords.T).coords, shape=recoding.schema.shape)

    def filled(self, as_typed: bool, filler: Filler, partition: Partition) -> Output:
        table = self._encoded(partition)
        return next(_chunks(table, filler, as_typed)), table.coords[table.unknown]


def _chunks(table: EncodedTable, filler: Filler, as_typed: bool) -> Iterator[pl.DataFrame]:
    wanted = WantedCells(table, np.flatnonzero(table.unknown), table.listed, None)
    return polars_chunks(Filling.of(wanted, filler), as_typed=as_typed)


def predicted(
    model: BaseCompleter, name: str, partitions: Sequence[Partition], level: float
) -> Iterator[pl.DataFrame]:
    """The rows of the table of cells called `name`, each with its estimate."""
    head = replace(replace(partitions[0], rows=0).read(), name=name)
    modes = cell_columns(head, model.schema_.names)
    value = model.value_name_ if model.value_name_ in head.frame.columns else None
    survey = fold(_Survey.plus, partial(_Survey.of, modes, value, None, None), partitions)
    columns = _distinct(survey.labels, head.dialect)
    recoding = model.schema_.recoding([column.labels for column in columns], head.dialect)
    filler = Filler(model, recoding, level, survey.observed + survey.blank)
    work = partial(_predicted, [Mode(column.name, column.labels) for column in columns], survey.observed > 0)
    return (frame for frame, _ in _in_turn(work, filler, partitions))


def _predicted(modes: Sequence[Mode], has_values: bool, filler: Filler, partition: Partition) -> Output:
    table = partition.read()
    pairs = zip(modes, _columns(table, [str(mode.name) for mode in modes]), strict=True)
    coords = np.column_stack([mode.codes(column.labels)[column.codes] for mode, column in pairs])
    return pl.concat(filler.beside(table.frame, coords, has_values)), coords[:0]


def _in_turn(
    work: Callable[[Filler, Partition], Output], filler: Filler, partitions: Sequence[Partition]
) -> Iterator[Output]:
    """The work on each partition. The first is done here, where the user sees what it warns of."""
    remote = copy(filler)
    remote.model = copy(filler.model).set_params(n_jobs=1)
    yield work(filler, partitions[0])
    for done, output in enumerate(stream(partial(_quietly, partial(work, remote)), partitions[1:]), 2):
        advance("Filling", done / len(partitions))
        yield output


def _quietly(work: Callable[[Partition], Output], partition: Partition) -> Output:
    with warnings.catch_warnings(action="ignore", category=TenfillWarning):
        return work(partition)
