"""Fitting, filling and predicting a piece at a time, on the workers of the active client."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tenfill.arrays import Ints
from tenfill.cluster.jobs import frame_of, stream
from tenfill.errors import InputError, TenfillWarning
from tenfill.filling.estimates import Filling, Predictor
from tenfill.filling.frames import polars_chunks
from tenfill.filling.methods import make_estimator
from tenfill.filling.modes import encode_modes, structure_of
from tenfill.filling.prediction import predictor_for, with_estimates
from tenfill.filling.problem import Problem, cell_numbers, occur_among, read_weights
from tenfill.filling.request import Request, cell_columns, choose_columns
from tenfill.filling.survey import Coder, Survey
from tenfill.filling.targets import Targets
from tenfill.formats.folders import Piece
from tenfill.runtime.progress import advance
from tenfill.table.values import read_values

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter

# From a predictor and a piece to the piece's output, and to the cells that were estimated for it.
Work = Callable[[Predictor, Piece], tuple[pl.DataFrame, Ints]]


@dataclass(frozen=True)
class _Reader:
    """Makes a problem of any piece. `outline` has the whole table's axes and listed cells, but no rows."""

    outline: Problem
    coder: Coder
    weight: str | None
    missing: Any

    def problem(self, piece: Piece) -> Problem:
        table = piece.read()
        values = read_values(table, self.outline.value, self.missing)
        weights = None if self.weight is None else read_weights(table, self.weight, values)
        return replace(
            self.outline, table=table, coords=self.coder(table.frame), values=values, row_weights=weights
        )

    def observations(self, piece: Piece) -> Any:
        """A pandas frame of the modes, the value and then any weight."""
        problem = self.problem(piece)
        weights = [] if self.weight is None else [pl.Series(self.weight, problem.weights)]
        return problem.X.with_columns(pl.Series(problem.value, problem.y), *weights).to_pandas()

    def chunks(self, predictor: Predictor, problem: Problem, as_typed: bool) -> Iterator[pl.DataFrame]:
        """The problem's own rows, filled, and then its listed cells."""
        targets = Targets(problem, np.flatnonzero(~problem.observed), problem.listed, None)
        return polars_chunks(
            Filling(targets, predictor, predictor(problem.coords[targets.blank])), as_typed=as_typed
        )

    def filled(self, as_typed: bool, predictor: Predictor, piece: Piece) -> tuple[pl.DataFrame, Ints]:
        problem = self.problem(piece)
        return next(self.chunks(predictor, problem, as_typed)), problem.coords[~problem.observed]


@dataclass(frozen=True)
class LargeProblem:
    """A table in `pieces`, with this many `observed` and `blank` rows."""

    pieces: Sequence[Piece]
    reader: _Reader
    observed: int
    blank: int

    def __str__(self) -> str:
        return str(self.reader.outline)

    @staticmethod
    def of(name: str, pieces: Sequence[Piece], request: Request) -> "LargeProblem":
        """Check the table called `name`, and find its labels."""
        head = replace(pieces[0], rows=min(pieces[0].rows, 1000)).read()
        modes, value, weight = choose_columns(replace(head, name=name), request)
        survey = Survey.of(pieces, modes, value, request.missing)
        if not survey.observed:
            raise InputError(f"There are no observations: every {value!r} in {name} is missing.")
        coded = encode_modes(survey.table(name, head.dialect), request, modes)
        coords, listed = (
            np.array([mode.rows for mode in coded]).T,
            np.array([mode.listed for mode in coded]).T,
        )
        outline = Problem(
            table=replace(head, frame=head.frame.clear()),
            modes=modes,
            value=value,
            axes=[mode.axis for mode in coded],
            coords=coords[:0],
            values=np.empty(0),
            row_weights=None,
            listed=listed[np.sort(np.unique(cell_numbers(listed), return_index=True)[1])],
            structure=structure_of(request, modes, coded),
        )
        reader = _Reader(outline, survey.coder(coords), weight, request.missing)
        return LargeProblem(pieces, reader, survey.observed, survey.rows - survey.observed)

    def fit(self, method: str, settings: Mapping[str, Any]) -> "BaseCompleter":
        """An estimator fitted to the observed rows."""
        outline, weight = self.reader.outline, self.reader.weight
        rows = frame_of(self.reader.observations, self.pieces)
        model = make_estimator(method, outline.structure, settings)
        return model.fit(rows[outline.names], rows[outline.value], None if weight is None else rows[weight])

    def filled(self, model: "BaseCompleter", level: float, *, as_typed: bool) -> Iterator[pl.DataFrame]:
        """The filled table as frames with one schema: its own rows, and then the listed cells."""
        outline, listed = self.reader.outline, self.reader.outline.listed
        predictor = _predictor(model, [axis.keys for axis in outline.axes], level)
        for frame, estimated in _in_turn(partial(self.reader.filled, as_typed), predictor, self.pieces):
            if len(listed):
                listed = listed[~occur_among(listed, estimated)]
            yield frame
        yield from islice(self.reader.chunks(predictor, replace(outline, listed=listed), as_typed), 1, None)


def predicted_pieces(
    model: "BaseCompleter", name: str, pieces: Sequence[Piece], level: float
) -> Iterator[pl.DataFrame]:
    """As `predicted_chunks`, for the table of cells called `name`."""
    head = replace(replace(pieces[0], rows=0).read(), name=name)
    value = model.value_name_ if model.value_name_ in head.frame.columns else None
    survey = Survey.of(pieces, cell_columns(head, model.schema_.names), value)
    predictor, coords = predictor_for(model, survey.table(name, head.dialect), level)
    work = partial(_predicted, survey.coder(coords), survey.observed > 0)
    return (frame for frame, _ in _in_turn(work, predictor, pieces))


def _predictor(model: "BaseCompleter", keys: Sequence[pl.Series], level: float) -> Predictor:
    return Predictor(model, keys, [np.ones(len(labels), bool) for labels in keys], 1, level)


def _predicted(
    coder: Coder, has_values: bool, predictor: Predictor, piece: Piece
) -> tuple[pl.DataFrame, Ints]:
    frame = piece.read().frame
    coords = coder(frame)
    return pl.concat(with_estimates(frame, coords, predictor, has_values)), coords


def _in_turn(
    work: Work, predictor: Predictor, pieces: Sequence[Piece]
) -> Iterator[tuple[pl.DataFrame, Ints]]:
    """The work on each piece. The first is done here, where the user sees what it warns of."""
    remote = copy(predictor)
    remote.model = copy(predictor.model).set_params(n_jobs=1)
    yield work(predictor, pieces[0])
    for done, (frame, coords) in enumerate(stream(partial(_quietly, work, remote), pieces[1:]), 2):
        if not predictor.has_warned:
            predictor(coords[predictor.is_unseen(coords)])
        advance("Filling", done / len(pieces))
        yield frame, coords


def _quietly(work: Work, predictor: Predictor, piece: Piece) -> tuple[pl.DataFrame, Ints]:
    with warnings.catch_warnings(action="ignore", category=TenfillWarning):
        return work(predictor, piece)
