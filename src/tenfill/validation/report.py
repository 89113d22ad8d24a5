"""The report on a fit, from its predictions of held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.table.schema import Cells
from tenfill.validation.baselines import baseline_names, fitted_baselines
from tenfill.validation.calibration import Calibration, Forecast, root_mean_square
from tenfill.validation.checks import data_warnings
from tenfill.validation.evidence import Evidence, Trial, uncalibrated
from tenfill.validation.holdout import Holdout
from tenfill.validation.variances import label_variances, matched_sizes

__all__ = ["Outlier", "Report", "Trial", "assess", "standard_error"]

_UNTESTED = (
    "No held-out rows can stand for {:.0%} of the wanted cells: their labels are new, or never occur "
    "together, in a way that the data cannot copy. Their intervals are wide, and their error is a guess."
)
_SPLIT = (
    "The labels of {!r} and {!r} fall into groups that no observation links. The held-out error does not "
    "hold for a cell between two groups, whose interval is as wide as the data."
)


@dataclass(frozen=True)
class Outlier:
    """An observation that the model does not believe: `score` standard deviations from `expected`."""

    cell: tuple[Any, ...]
    value: float
    expected: float
    score: float


@dataclass(frozen=True)
class Report:
    """How far to trust a fit.

    `holdout_rmse`, give or take its standard error `holdout_rmse_se`, was measured on
    `holdout_rows` rows, held out as `holdout` says and weighted to stand for the cells that are wanted.
    `baselines` gives the error on the same rows of the
    "mean", "additive" effects, "label_means" and, if no value is negative, a "product" of effects;
    and for series in time, of "interpolation" and of the "seasonal" mean.
    With nothing held out these are NaN, and a warning says so.
    `outliers` are raw observations, so model files leave them out.
    """

    holdout_rmse: float
    holdout_rmse_se: float
    holdout_rows: int
    holdout: str
    baselines: dict[str, float]
    rank: int | None
    converged: bool
    warnings: list[str]
    outliers: list[Outlier] = field(init=False, compare=False, default_factory=list)

    def __str__(self) -> str:
        lines = []
        if self.holdout_rows:
            lines += [
                f"Held-out RMSE {self.holdout_rmse:.4g} +/- {self.holdout_rmse_se:.2g} "
                f"({self.holdout_rows:,} rows, {self.holdout})",
                "  baselines: " + ", ".join(f"{name} {rmse:.4g}" for name, rmse in self.baselines.items()),
            ]
        if self.rank is not None:
            lines.append(f"Rank {self.rank}")
        if self.outliers:
            worst = self.outliers[0]
            lines.append(
                f"{len(self.outliers)} outlier(s) listed; the largest is {worst.value:g} at "
                f"{tuple(map(str, worst.cell))}, where {worst.expected:.4g} was expected"
            )
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])


def assess(
    data: Dataset,
    holdout: Holdout,
    trials: Sequence[Trial],
    *,
    rank: int | None = None,
    converged: bool = True,
    warnings: Sequence[str] = (),
    forecast: Callable[[Cells], Forecast] | None = None,
    observe: Callable[[Floats], Floats] = np.asarray,
) -> tuple[Report, Calibration]:
    """The report and the calibration of a model fitted to `data`, from trials on the holdout's splits.

    A model that states spreads passes its final `forecast`, and the map from its latent scale to values.
    The error is then that of cells whose labels are as large as the wanted ones'.
    """
    found = [*warnings, *data_warnings(data, holdout.schema)]
    if not converged:
        found.append("The fit has not converged: more sweeps or more time may lower its error.")
    if not trials:
        found.append(
            "No rows were held out, so the error is unknown and the intervals are as wide as the data."
        )
        unknown = dict.fromkeys(baseline_names(data), np.nan)
        report = Report(np.nan, np.nan, 0, str(holdout), unknown, rank, converged, found)
        return report, uncalibrated(data, holdout)

    evidence = Evidence.of(data, holdout, trials)
    held, calibration, factor, untested, blind = evidence.held, evidence.calibration, 1.0, 0.0, 0.0
    if holdout.wanted is not None:
        contexts = calibration.surroundings.contexts(holdout.schema, holdout.wanted)
        weights = evidence.weights(contexts)
        if forecast is not None:
            variances = label_variances(data, forecast, observe).predict
            # The size of a new label is not known, so that of a held-out one must not count either.
            known = np.where(evidence.contexts[:, : len(data.shape)] > 0, -1, held.coords)
            weights, factor = matched_sizes(weights, variances(known), variances(holdout.wanted.coords))
        held = replace(held, weights=weights)
        untested, blind = (float(own.mean()) for own in calibration.widening.at(contexts)[1:])
        if blind or untested > 0.05:
            found.append(_UNTESTED.format(max(untested, 0.01)))
    if calibration.surroundings.components and holdout.wanted is None:
        names = (holdout.schema.names[mode] for mode in calibration.surroundings.components[0].modes)
        found.append(_SPLIT.format(*names))

    def measured(predicted: Floats) -> float:
        return factor * root_mean_square(held.errors(predicted), held.weights)

    def overall(error: float) -> float:
        """An untested error is taken midway, by ratio, between a tested one and that of knowing nothing."""
        most = max(error, data.moments.deviation)
        errors = np.array([error, np.sqrt(error) * np.sqrt(most), most])
        return root_mean_square(errors, np.array([1 - untested, untested - blind, blind]))

    tested = measured(evidence.forecast.mean)
    simple = {
        name: measured(
            np.concatenate([fitted_baselines(own.train)[name].predict(own.held.coords) for own in trials])
        )
        for name in baseline_names(data)
    }
    for name in trials[0].baselines:
        simple[name] = measured(np.concatenate([own.baselines[name] for own in trials]))
    credit = float(np.mean([trial.credit for trial in trials]))
    rmse, baselines = overall(credit * tested), {name: overall(error) for name, error in simple.items()}
    if data.moments.deviation and tested > 0.99 * simple[best := min(simple, key=simple.__getitem__)]:
        found.append(
            f"The model does not beat the {best} baseline on held-out rows ({rmse:.4g} against "
            f"{baselines[best]:.4g}): the data are too few, or hold no further pattern."
        )
    errors = factor * held.errors(evidence.forecast.mean)
    uncertainty = float(np.hypot(standard_error(errors, tested, held, holdout), rmse - credit * tested))
    report = Report(rmse, uncertainty, len(held), str(holdout), baselines, rank, converged, found)
    return report, calibration


def standard_error(errors: Floats, rmse: float, held: Observations, holdout: Holdout) -> float:
    """Of the RMSE. Rows that were held out together err together, so they count as one."""
    if not rmse:
        return 0.0
    excess = held.mass * ((errors / rmse) ** 2 - 1) / held.mass.sum()
    units, unit = np.unique(holdout.draws(held.coords), return_inverse=True)
    totals = np.bincount(unit, excess) if len(units) > 4 else excess
    return rmse / 2 * float(np.sqrt(totals @ totals))
