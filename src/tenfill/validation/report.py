"""The report on a fit, from its predictions of held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.validation.baselines import BASELINES, baseline_names
from tenfill.validation.calibration import Calibration, SeenFibres, calibrate, root_mean_square
from tenfill.validation.checks import data_warnings
from tenfill.validation.holdout import Holdout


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
    `holdout_rows` rows, held out as `holdout` says. `baselines` gives the error on the same rows of the
    "mean", "additive" effects, "label_means" and, if no value is negative, a "product" of effects.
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


@dataclass(frozen=True)
class Trial:
    """What a model fitted to `train` predicted for the rows `held`, and the spread it stated, if any.

    A model with a latent scale gives its locations there and their errors, as `latent`.
    """

    train: Dataset
    held: Observations
    predicted: Floats
    spread: Floats | None = None
    latent: tuple[Floats, Floats] | None = None


def assess(
    data: Dataset,
    holdout: Holdout,
    trials: Sequence[Trial],
    *,
    rank: int | None = None,
    converged: bool = True,
    warnings: Sequence[str] = (),
) -> tuple[Report, Calibration]:
    """The report and the calibration of a model fitted to `data`, from trials on the holdout's splits."""
    found = [*warnings, *data_warnings(data, holdout.schema)]
    if not converged:
        found.append("The fit has not converged: more sweeps or more time may lower its error.")
    deviation = data.moments.deviation
    if not trials:
        found.append(
            "No rows were held out, so the error is unknown and the intervals are as wide as the data."
        )
        unknown = dict.fromkeys(baseline_names(data), np.nan)
        report = Report(np.nan, np.nan, 0, str(holdout), unknown, rank, converged, found)
        return report, calibrate(np.empty(0), np.empty(0), None, deviation, np.empty(0, bool))

    held = Observations.join([trial.held for trial in trials])
    predicted = np.concatenate([trial.predicted for trial in trials])
    stated = [trial.spread for trial in trials if trial.spread is not None]
    scattered = holdout.is_scattered(held.coords)
    scattered &= not scattered.all()
    latent = np.hstack(
        [trial.latent or (trial.predicted, trial.held.values - trial.predicted) for trial in trials]
    )
    calibration = calibrate(
        latent[0], latent[1], np.concatenate(stated) if stated else None, deviation, scattered
    )
    if calibration.narrowing != 1:
        calibration = replace(calibration, fibres=SeenFibres.of(data, holdout.mode, holdout.schema.symmetry))

    simple = {
        name: np.concatenate([BASELINES[name](trial.train).predict(trial.held.coords) for trial in trials])
        for name in baseline_names(data)
    }
    held = held.take(~scattered)
    errors = held.values - predicted[~scattered]
    rmse = root_mean_square(errors, held.weights)
    baselines = {
        name: root_mean_square(held.values - own[~scattered], held.weights) for name, own in simple.items()
    }
    best = min(baselines, key=baselines.__getitem__)
    if deviation and rmse > 0.99 * baselines[best]:
        found.append(
            f"The model does not beat the {best} baseline on held-out rows ({rmse:.4g} against "
            f"{baselines[best]:.4g}): the data are too few, or hold no further pattern."
        )
    uncertainty = standard_error(errors, rmse, held, holdout)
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
