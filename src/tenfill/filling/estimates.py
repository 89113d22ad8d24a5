"""Fitting a problem, and estimating its cells a chunk at a time."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError, TenfillWarning
from tenfill.filling.holdouts import holdout_like
from tenfill.filling.methods import make_estimator
from tenfill.filling.problem import Problem
from tenfill.filling.targets import CELLS_PER_CHUNK, Targets
from tenfill.runtime.progress import advance
from tenfill.table.schema import Mode

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter


@dataclass(frozen=True)
class Estimates:
    """The estimated `mean` at the cells `coords`, and the further columns that describe it, by name."""

    coords: Ints
    mean: Floats
    details: dict[str, Floats | Bools]


def check_level(level: Any) -> None:
    """Refuse a wrong level before the fit, not after it."""
    if level is not None and not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as in 0.9; got {level!r}.")


def fit(
    problem: Problem, method: Any, settings: Mapping[str, Any], targets: Targets | None = None
) -> "BaseCompleter":
    """An estimator fitted to the observed rows. Its error is measured on cells like the `targets`."""
    model = make_estimator(method, problem.structure, settings)
    if targets is not None and isinstance(method, str) and "holdout" in model.get_params().keys() - settings:
        model.set_params(holdout=holdout_like(targets))
    return model.fit(problem.X, pl.Series(str(problem.value), problem.y), sample_weight=problem.weights)


class Predictor:
    """Estimates of cells that are coded by `keys`, a series of labels for each of the model's modes.

    `used[mode]` marks the labels that will be asked for, and `total` counts the cells. With a `level`
    of None there are no intervals.
    """

    def __init__(
        self,
        model: "BaseCompleter",
        keys: Sequence[pl.Series],
        used: Sequence[Bools],
        total: int,
        level: float | None,
    ) -> None:
        self.model, self.keys, self.total, self.level = model, keys, total, level
        self.done = 0
        self.has_warned = False
        self.unseen, self.beyond = [], []
        for mode, labels, wanted in zip(model.schema_.modes, keys, used, strict=True):
            self.unseen.append(mode.codes(labels.to_numpy()) < 0)
            self.beyond.append(_beyond(mode, labels, self.unseen[-1] & wanted))

    @staticmethod
    def of(model: "BaseCompleter", targets: Targets, level: float | None) -> "Predictor":
        """A predictor for the targets of the problem that `model` was fitted to."""
        keys = [axis.keys for axis in targets.problem.axes]
        return Predictor(
            model, keys, [targets.counts(mode) > 0 for mode in range(len(keys))], len(targets), level
        )

    def __call__(self, coords: Ints) -> Estimates:
        """The estimates at `coords`, (m, n_modes)."""
        columns = np.empty((1 if self.level is None else 3, len(coords)))
        for start in range(0, len(coords), CELLS_PER_CHUNK):
            part = slice(start, start + CELLS_PER_CHUNK)
            columns[:, part] = self._predict(coords[part])
        details: dict[str, Floats | Bools] = dict(zip(("lower", "upper"), columns[1:], strict=False))
        if any(marks.any() for marks in self.beyond):
            details["extrapolated"] = _any_marked(self.beyond, coords)
        return Estimates(coords, columns[0], details)

    def is_unseen(self, coords: Ints) -> Bools:
        """Whether each cell has a label that the model has not seen."""
        return _any_marked(self.unseen, coords)

    def _predict(self, coords: Ints) -> Any:
        cells = pl.DataFrame([labels.gather(coords[:, mode]) for mode, labels in enumerate(self.keys)])
        advance("Filling", self.done / self.total)
        with warnings.catch_warnings():
            if self.has_warned:  # Of unseen labels, which each further chunk would name again.
                warnings.simplefilter("ignore", TenfillWarning)
            if self.level is None:
                result = self.model.predict(cells)
            else:
                result = np.array(self.model.predict_with_interval(cells, self.level))
        self.has_warned |= bool(self.is_unseen(coords).any())
        self.done += len(coords)
        return result


def _any_marked(marks: Sequence[Bools], coords: Ints) -> Bools:
    found = np.zeros(len(coords), bool)
    for marked, codes in zip(marks, coords.T, strict=True):
        if marked.any():
            found |= marked[codes]
    return found


def _beyond(mode: Mode, labels: pl.Series, candidates: Bools) -> Bools:
    """Which of the `candidates` lie outside the range of an ordered mode's data."""
    beyond = np.zeros(len(labels), bool)
    if mode.positions is None or not candidates.any():
        return beyond
    places = mode.locate(labels.to_numpy()[candidates])
    beyond[candidates] = (places < mode.positions.min()) | (places > mode.positions.max())
    if beyond.any():
        warnings.warn(
            f"{beyond.sum():,} label(s) of {mode.name!r}, such as {labels[int(beyond.argmax())]}, lie beyond "
            "the data. Their estimates are extrapolations, and deserve less trust.",
            TenfillWarning,
            stacklevel=2,
        )
    return beyond


@dataclass(frozen=True)
class Filling:
    """The estimates of a problem's blank rows, and the means to estimate the rows that it gains."""

    targets: Targets
    predictor: Callable[[Ints], Estimates]
    blank: Estimates

    @staticmethod
    def of(model: "BaseCompleter", targets: Targets, level: float | None) -> "Filling":
        """Estimate the blank rows."""
        predictor = Predictor.of(model, targets, level)
        return Filling(targets, predictor, predictor(targets.problem.coords[targets.blank]))

    def values(self) -> Floats:
        """The value of each of the table's rows, known or estimated."""
        values = self.targets.problem.values.copy()
        values[self.targets.blank] = self.blank.mean
        return values

    def details(self) -> dict[str, Floats | Bools]:
        """The added columns for the table's rows: NaN or false where the value was known."""
        columns: dict[str, Floats | Bools] = {"filled": ~self.targets.problem.observed}
        for name, detail in self.blank.details.items():
            columns[name] = np.full(len(columns["filled"]), False if detail.dtype == bool else np.nan)
            columns[name][self.targets.blank] = detail
        return columns

    def added(self) -> Iterator[Estimates]:
        """The estimates of the added rows, a chunk at a time."""
        return map(self.predictor, self.targets.added())
