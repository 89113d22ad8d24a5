"""A fitted model's estimates for the encoded cells of a table, a chunk at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError, warn
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.inputs import warn_of_unseen
from tenfill.runtime.progress import advance
from tenfill.runtime.threads import chunks
from tenfill.table.columns import read_column
from tenfill.table.filling import Estimates
from tenfill.table.frames import added_names, polars_columns
from tenfill.table.request import cell_columns
from tenfill.table.schema import Cells, Recoding
from tenfill.table.source import Table
from tenfill.table.wanted import CELLS_PER_CHUNK


class Filler:
    """Estimates of `total` cells, whose codes `recoding` turns into the model's.

    `used` lists the codes of each mode that will be asked for, by default all, so that a doubt about them
    is raised once. With a `level` of None there are no intervals.
    """

    def __init__(
        self,
        model: BaseCompleter,
        recoding: Recoding,
        level: float | None,
        total: int,
        used: Sequence[Ints] | None = None,
    ) -> None:
        self.model, self.recoding, self.level, self.total, self.done = model, recoding, level, total, 0
        used = used or [np.arange(len(codes)) for codes in recoding.codes]
        labels = recoding([np.resize(codes, max(map(len, used))) for codes in used])
        beyond = self._beyond(labels)
        self.extrapolates = any(marks.any() for marks in beyond)
        for mode, marks in enumerate(beyond):
            if marks.any() and mode not in model.schema_.times:
                name, unseen = model.schema_.names[mode], labels.unseen[mode]
                warn(
                    f"{marks.sum():,} label(s) of {name!r}, such as {unseen[marks][0]}, lie beyond the "
                    "data. Their estimates are extrapolations, and deserve less trust."
                )
        warn_of_unseen(model.schema_, labels)

    def __call__(self, coords: Ints, ranges: Floats | None = None) -> Estimates:
        """The estimates at `coords`, (m, n_modes), within those `ranges`, (m, 2), that have two ends."""
        columns = np.empty((1 if self.level is None else 3, len(coords)))
        extrapolated = np.zeros(len(coords), bool)
        for part in chunks(len(coords), CELLS_PER_CHUNK):
            advance("Filling", self.done / max(self.total, 1))
            cells = self.recoding(coords[part].T)
            columns[:, part] = self.model.predict_cells(cells, self.level)
            for codes, marks in zip(cells.coords.T, self._beyond(cells), strict=True):
                extrapolated[part][codes < 0] |= marks[-1 - codes[codes < 0]]
            self.done += len(cells.coords)
        if ranges is not None and (rows := ranges[:, 0] < ranges[:, 1]).any():
            columns[:, rows] = self.model.predict_within(
                self.recoding(coords[rows].T), ranges[rows], self.level
            )
        details: dict[str, Floats | Bools] = dict(zip(("lower", "upper"), columns[1:], strict=False))
        if self.extrapolates:
            details["extrapolated"] = extrapolated
        return Estimates(coords, columns[0], details)

    def _beyond(self, cells: Cells) -> list[Bools]:
        """Which of each mode's unseen labels lie outside the range of an ordered mode's data."""
        schema = self.model.schema_
        return [
            np.zeros(len(new), bool) if known is None else (new < known.min()) | (new > known.max())
            for known, new in zip(schema.positions, schema.located(cells).positions, strict=True)
        ]

    def beside(self, frame: pl.DataFrame, coords: Ints, has_values: bool) -> Iterator[pl.DataFrame]:
        """The rows of `frame`, whose cells are `coords`, each with its estimate and the added columns.

        Estimates go under the name of the fitted values, or under "estimate" if the frame `has_values` there.
        """
        value = added_names(["estimate"], frame.columns)["estimate"] if has_values else self.model.value_name_
        headings: dict[str, str] = {}
        for part in chunks(len(frame), CELLS_PER_CHUNK):
            estimates = self(coords[part])
            details = estimates.columns()
            headings = headings or added_names(list(details), [*frame.columns, value])
            added = pl.Series(value, estimates.mean), *polars_columns(details, headings)
            yield frame[part].with_columns(added)


def predicted_chunks(model: BaseCompleter, cells: Table, level: float) -> Iterator[pl.DataFrame]:
    """The rows of a table of cells, each with its estimate and interval."""
    frame, value = cells.frame, model.value_name_
    if not len(frame):
        raise InputError(f"{cells.name} lists no cells.")
    columns = [read_column(cells, name) for name in cell_columns(cells, model.schema_.names)]
    recoding = model.schema_.recoding([column.labels for column in columns], cells.dialect)
    coords = np.column_stack([column.codes for column in columns])
    has_values = value in frame.columns and frame[value].null_count() < len(frame)
    return Filler(model, recoding, level, len(frame)).beside(frame, coords, has_values)
