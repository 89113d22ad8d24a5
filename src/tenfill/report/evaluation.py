"""The outcome of comparing methods on one split, and its forms as text and as JSON."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.cp import CPCompleter
from tenfill.report.wording import aligned, label_text, mode_name, number, percent
from tenfill.table.mode import Mode
from tenfill.table.problem import Problem
from tenfill.table.ranges import Ticks
from tenfill.table.schema import Schema
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier

COVERAGE_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
OUTLIER_SCORE = 5.0
STABLE = 0.95  # The congruence above which two components count as the same.
_MAX_OUTLIERS = 20
_CURVE_ROWS = 5000
_SERIES_BASELINES = {
    "interpolation": "a straight line across each gap",
    "seasonal": "the mean at that time of the cycle",
}


@dataclass(frozen=True, eq=False)
class Score:
    """How well `predicted`, (n_held,), matched the held-out rows. `rmse_se` is the RMSE's standard error."""

    name: str
    predicted: Floats
    rmse: float
    rmse_se: float
    mae: float


@dataclass(frozen=True, eq=False)
class Result(Score):
    """A method's score, with its `model`, which was fitted in `seconds` and saw no held-out row.

    The intervals from `lower` to `upper` held a share `coverage` of those rows, at a mean `width`.
    `problem` has all the rows, and the cells that are blank.
    """

    model: BaseCompleter
    problem: Problem
    lower: Floats
    upper: Floats
    coverage: float
    width: float
    seconds: float


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Methods and baselines, fitted to the rows `train` and scored on those `held`, which `is_held` marks.

    `results` and `baselines` each run from the lowest RMSE up. `skipped` says why a method could
    not run, `value` names the values, and `level` is that of the intervals.
    """

    holdout: Holdout
    train: Observations
    held: Observations
    is_held: Bools
    results: tuple[Result, ...]
    baselines: tuple[Score, ...]
    skipped: dict[str, str]
    value: str
    level: float

    @property
    def schema(self) -> Schema:
        """The modes and their labels."""
        return self.holdout.schema

    @property
    def best(self) -> Result:
        """The method with the lowest held-out RMSE."""
        return self.results[0]

    @property
    def cp_model(self) -> CPCompleter | None:
        """The best CPCompleter among the methods, if there is one."""
        return next((r.model for r in self.results if isinstance(r.model, CPCompleter)), None)

    @cached_property
    def stability(self) -> Floats | None:
        """`CPCompleter.stability` for the components of `cp_model`, on the rows that it saw."""
        if (model := self.cp_model) is None:
            return None
        problem = next(result.problem for result in self.results if result.model is model)
        return model.problem_stability(problem.hiding(self.is_held))

    @cached_property
    def refitted(self) -> BaseCompleter:
        """The best method, fitted to all the rows as `tenfill.complete` would fit it."""
        model = clone(self.best.model)
        if hasattr(model, "checkpoint"):
            model.set_params(checkpoint=None)  # That folder belongs to the first fit.
        return model.fit_problem(self.best.problem)

    @cached_property
    def whole_schema(self) -> Schema:
        """The schema, with the labels that only blank rows have after its own."""
        if (blank := self.best.problem.wanted) is None:
            return self.schema
        modes = (
            mode.appended(mode.adopted(labels), positions) if len(labels) else mode
            for mode, labels, positions in zip(self.schema.modes, blank.unseen, blank.positions, strict=True)
        )
        return Schema(tuple(modes), self.schema.symmetry)

    @property
    def blank_cells(self) -> Ints:
        """The cells of the blank rows, or a sample of them, coded by `whole_schema`."""
        blank = self.best.problem.wanted
        return self.held.coords[:0] if blank is None else blank.appended(self.schema.shape)

    @property
    def lists_every_blank(self) -> bool:
        """Whether there are blank rows, and `blank_cells` has them all."""
        return 0 < len(self.blank_cells) == self.best.problem.n_wanted

    @cached_property
    def observed_cells(self) -> Ints:
        """The codes of the cells that are known, each once, with their symmetric images."""
        coords = self.schema.symmetry.images(np.concatenate([self.train.coords, self.held.coords]))
        first = np.unique(hash_rows(coords, range(coords.shape[1])), return_index=True)[1]
        return coords.take(np.sort(first), axis=0)

    @cached_property
    def outliers(self) -> list[Outlier]:
        """Held-out rows far from the best estimates, and the outliers in a method's report; worst first."""
        best = self.best
        errors = self.held.values - best.predicted
        deviation = (best.upper - best.lower) / (2 * ndtri(0.5 + self.level / 2))
        scores = np.divide(errors, deviation, out=np.zeros_like(errors), where=deviation > 0)
        held = [
            Outlier(
                self.schema.labels_of(self.held.coords[row]),
                *(float(column[row]) for column in (self.held.values, best.predicted, scores)),
            )
            for row in np.argsort(-np.abs(scores))[:_MAX_OUTLIERS]
            if abs(scores[row]) > OUTLIER_SCORE
        ]
        listed: list[Outlier] = next(filter(None, (r.model.report_.outliers for r in self.results)), [])
        return sorted([*held, *listed], key=lambda o: -abs(o.score))[:_MAX_OUTLIERS]

    @property
    def warnings(self) -> list[str]:
        """The doubts in the methods' reports, each once, and why any method was skipped."""
        doubters: dict[str, list[str]] = {}
        for result in self.results:
            for warning in result.model.report_.warnings:
                doubters.setdefault(warning, []).append(result.name)
        return [
            *(f"{name} was skipped. {reason}" for name, reason in self.skipped.items()),
            *(
                warning if len(names) == len(self.results) else f"{', '.join(names)}: {warning}"
                for warning, names in doubters.items()
            ),
        ]

    def estimate(self, result: Result, coords: Ints, level: float | None = None) -> tuple[Floats, ...]:
        """A method's mean, lower and upper limit at cells given by their codes, (n, n_modes)."""
        return estimate(result.model, self.whole_schema, coords, self.level if level is None else level)

    def coverage_curve(self, result: Result) -> list[float]:
        """A method's coverage at each of COVERAGE_LEVELS, on at most 5,000 held-out rows."""
        rows = self.held.take(np.random.default_rng(0).permutation(len(self.held))[:_CURVE_ROWS])
        limits = (self.estimate(result, rows.coords, level)[1:] for level in COVERAGE_LEVELS)
        return [coverage(rows, lower, upper) for lower, upper in limits]

    def describe(self) -> list[str]:
        """A sentence on the data, and one on the split."""
        schema, blank, known = self.whole_schema, self.best.problem.n_wanted, len(self.observed_cells)
        modes = " x ".join(f"{mode_name(mode)} ({len(mode.labels):,})" for mode in schema.modes)
        cells = prod(map(_steps_in, schema.modes))
        # A series may have several times to a tick, and a sample of the blank rows may lack some labels.
        share = known / max(
            cells if cells >= known else prod(schema.shape), 0 if self.lists_every_blank else known + blank
        )
        return [
            f"{len(self.train) + len(self.held):,} observations of {label_text(self.value)} over {modes}; "
            f"{percent(share)} of the cells." + (f" Another {blank:,} row(s) are blank." if blank else ""),
            f"Held out {len(self.held):,} of the observations, as {self.holdout}.",
        ]

    def other_baselines(self) -> list[str]:
        """A sentence for each method whose own report has baselines that the table lacks."""
        return [
            f"{label_text(result.name)} also tests itself against baselines for series, on other rows "
            f"than the table's, so its RMSE differs: {number(result.model.report_.holdout_rmse)}, beside "
            f"{' and '.join(f'{number(rmse)} for {_explained(name)}' for name, rmse in own.items())}."
            for result, own in own_baselines(self)
        ]

    def table(self) -> list[list[str]]:
        """A header, then a row of formatted figures for each method and each baseline."""
        inside = f"in {100 * self.level:g}% interval"
        header = ["method", "RMSE", "+/-", "MAE", inside, "width", "rank", "seconds"]
        rows = [header]
        for score in (*self.results, *self.baselines):
            row = [label_text(score.name), number(score.rmse), number(score.rmse_se, 2), number(score.mae)]
            if isinstance(score, Result):
                rank = score.model.report_.rank
                row += [percent(score.coverage), number(score.width), number(rank), f"{score.seconds:.1f}"]
            else:
                row[0] += " (baseline)"
            rows.append(row + [""] * (len(header) - len(row)))
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, which `json.dumps` takes."""
        return {
            "value": self.value,
            "modes": [{"name": mode.name, "labels": len(mode.labels)} for mode in self.schema.modes],
            "observations": len(self.train) + len(self.held),
            "holdout": {"by": self.holdout.by, "description": str(self.holdout), "rows": len(self.held)},
            "level": self.level,
            "best": self.best.name,
            "methods": {
                result.name: _figures(result, "rmse", "rmse_se", "mae", "coverage", "width", "seconds")
                | {"rank": None if (rank := result.model.report_.rank) is None else int(rank)}
                for result in self.results
            },
            "baselines": {score.name: _figures(score, "rmse", "rmse_se", "mae") for score in self.baselines},
            "skipped": self.skipped,
            "warnings": self.warnings,
            "outliers": [asdict(o) | {"cell": list(map(_json_label, o.cell))} for o in self.outliers],
        }

    def __repr__(self) -> str:
        return "\n".join([*self.describe(), "", *aligned(self.table()), *self.other_baselines()])


def coverage(rows: Observations, lower: Floats, upper: Floats) -> float:
    """The share of the rows whose values lie within their limits."""
    return float(np.mean((lower <= rows.values) & (rows.values <= upper)))


def estimate(model: BaseCompleter, schema: Schema, coords: Ints, level: float) -> tuple[Floats, ...]:
    """A model's mean and limits at cells coded by `schema`, which may have labels that it has not seen."""
    recoding = model.schema_.recoding([mode.labels for mode in schema.modes])
    return model.predict_cells(recoding(coords.T), level)


def own_baselines(evaluation: Evaluation) -> list[tuple[Result, dict[str, float]]]:
    """The methods whose own reports have baselines that the table lacks, and the errors of those."""
    shown = {score.name for score in evaluation.baselines}
    return [
        (result, own)
        for result in evaluation.results
        if (own := {name: rmse for name, rmse in result.model.report_.baselines.items() if name not in shown})
    ]


def _explained(baseline: str) -> str:
    return f"{baseline} ({_SERIES_BASELINES[baseline]})" if baseline in _SERIES_BASELINES else baseline


def _steps_in(mode: Mode) -> int:
    """The number of labels, where times that crowd round one tick count as one."""
    with suppress(InputError):
        if mode.is_temporal:
            return len(np.unique(Ticks.of(mode).numbers))
    return len(mode.labels)


def _figures(score: Score, *names: str) -> dict[str, float | None]:
    """JSON has no NaN, so null stands for a figure that is not finite."""
    return {name: float(figure) if np.isfinite(figure := getattr(score, name)) else None for name in names}


def _json_label(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)
