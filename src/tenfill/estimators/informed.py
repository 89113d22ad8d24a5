"""One quantity's model, corrected by what the other quantities say of the same cells.

Two things are known beyond a quantity's own rows. Where another quantity was observed in a cell, it
has a residual there, and errors in one cell go together. And a joint fit, with the quantities as one
more mode, shares what each has shown of a label. Held-out errors are regressed on both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.deviation import deviations
from tenfill.estimators.inputs import read_thresholds
from tenfill.runtime.threads import chunks
from tenfill.table.columns import concatenate
from tenfill.table.encoded import places_among
from tenfill.table.quantities import with_code
from tenfill.table.schema import Cells, Recoding, Schema
from tenfill.table.wanted import CELLS_PER_CHUNK
from tenfill.validation.calibration import Calibration, Forecast, banded_quantiles, root_mean_square

LEAST_ROWS = 40  # To judge a regression by.
_FOLDS = 10
_USUAL_AMOUNT = 0.3  # The prior's deviation. Every correction is on the scale of the errors.
_MOST_WIDTHS = 3.0  # A residual beyond this is an outlier, and says no more than one of this size.


@dataclass(frozen=True)
class Fit:
    """A fitted `model`, and the way to its codes from those that the quantities share."""

    model: BaseCompleter
    recoding: Recoding

    def __call__(self, coords: Ints) -> tuple[Floats, Floats]:
        """The estimates, and the widths of their intervals."""
        parts = (self.recoding(coords[part].T) for part in chunks(max(len(coords), 1), CELLS_PER_CHUNK))
        return tuple(np.hstack([with_width(self.model, cells) for cells in parts]))


def with_width(model: BaseCompleter, cells: Cells) -> tuple[Floats, Floats]:
    """An interval of counts may be a single number, so each width gains a little."""
    mean, lower, upper = model.predict_cells(cells, 0.9)
    return mean, upper - lower + max(np.nan_to_num(model.report_.holdout_rmse) / 4, 1e-150)


@dataclass(frozen=True)
class ByCell:
    """A number for each of some cells, which are known by their sorted `keys`."""

    schema: Schema
    keys: Ints
    numbers: Floats

    @staticmethod
    def of(schema: Schema, coords: Ints, numbers: Floats) -> "ByCell":
        """A repeated cell has the mean."""
        keys, cell = np.unique(_keys(schema, coords), return_inverse=True)
        return ByCell(schema, keys, np.bincount(cell, numbers) / np.bincount(cell))

    @staticmethod
    def residuals(schema: Schema, rows: Observations, fit: Fit) -> "ByCell":
        """A fit's residuals, in widths of its intervals."""
        mean, width = fit(rows.coords)
        return ByCell.of(schema, rows.coords, (rows.errors(mean) / width).clip(-_MOST_WIDTHS, _MOST_WIDTHS))

    def find(self, keys: Ints) -> Floats:
        """The numbers of these keys, or else NaN."""
        places = places_among(keys, self.keys)
        return np.where(places < 0, np.nan, self.numbers[places])


def _keys(schema: Schema, coords: Ints) -> Ints:
    return hash_rows(schema.symmetry.canonical(coords), range(coords.shape[1]))


@dataclass(frozen=True)
class Sources:
    """What informs one quantity: the `others`' residuals, and a `joint` fit.

    In that fit the quantity has the label `code`, and its values are (value - centre) / scale.
    """

    schema: Schema
    others: Sequence[ByCell]
    joint: BaseCompleter | None
    code: int
    centre: float
    scale: float

    def at(self, schema: Schema, cells: Cells, mean: Floats, width: Floats) -> Floats:
        """Each source's correction to a model's `mean`, (n, 1 + others); NaN where a quantity is absent."""
        given = [
            concatenate([mode.labels, new]) for mode, new in zip(schema.modes, cells.unseen, strict=True)
        ]
        coords, joint = cells.appended(schema.shape), mean
        keys = _keys(self.schema, self.schema.recoding(given)(coords.T).coords)
        if self.joint is not None:
            stacked = self.joint.schema_.recoding([*given, np.array([self.code])])(with_code(coords, 0).T)
            joint = self.centre + self.scale * self.joint.predict_cells(stacked, None)[0]
        return np.column_stack([joint - mean, *(width * other.find(keys) for other in self.others)])


@dataclass(frozen=True)
class Held:
    """Held-out rows: a model's `mean`, `width` and `errors`, the `corrections`, and each row's unit."""

    mean: Floats
    width: Floats
    errors: Floats
    corrections: Floats
    units: Floats

    @staticmethod
    def join(parts: Sequence["Held"]) -> "Held":
        """Several folds as one."""
        return Held(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: Bools) -> "Held":
        """Some of the rows."""
        return Held(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Regression:
    """The `amounts` of the corrections, and the `calibration` of the errors that they leave, in widths.

    Those errors are `ratio` times as large as the model's own.
    """

    amounts: Floats
    calibration: Calibration
    ratio: float

    @staticmethod
    def of(held: Held, like: Calibration) -> "Regression | None":
        """The regression, if on units that it has not seen it lowers the error by more than chance."""
        unit = np.unique(held.units, return_inverse=True)[1]
        if len(unit) < LEAST_ROWS or unit.max() < 2:
            return None
        # The weights lie midway between those that suit the RMSE and those that suit unequal noise.
        typical = held.width.mean()
        root = np.sqrt(typical / held.width) / typical
        X, y, shifts = np.nan_to_num(held.corrections), held.errors, np.zeros(len(unit))
        rows = X * root[:, None], y * root, unit
        for fold in np.unique(unit % _FOLDS):
            out = unit % _FOLDS == fold
            shifts[out] = X[out] @ _ridge(*(column[~out] for column in rows))
        gains = np.bincount(unit, (y * root) ** 2 - ((y - shifts) * root) ** 2)
        doubt = gains.std(ddof=1) / np.sqrt(len(gains))
        ratio = root_mean_square(y - shifts) / max(root_mean_square(y), 1e-300)
        if gains.mean() <= doubt or ratio > 0.995:
            return None
        # A gain that was chosen for standing out is larger than the true one.
        ratio = float(np.sqrt(1 - (1 - ratio**2) * (1 - (doubt / gains.mean()) ** 2)))
        centres, quantiles = banded_quantiles(held.mean + shifts, (y - shifts) / held.width)
        amounts = _ridge(*rows)
        return Regression(amounts, replace(like, centres=centres, quantiles=quantiles), ratio)


def _ridge(X: Floats, y: Floats, unit: Ints) -> Floats:
    """The amounts' posterior mean. The rows of a `unit` are taken to share half of their error."""
    gram, pull, counts = X.T @ X, X.T @ y, np.bincount(unit)
    amounts, together = np.zeros(len(pull)), (1 + counts @ counts / len(unit)) / 2
    for _ in range(3):
        noise = together * max(np.mean((y - X @ amounts) ** 2), 1e-12)
        amounts = np.linalg.solve(gram + noise / _USUAL_AMOUNT**2 * np.eye(len(pull)), pull)
    return amounts


@dataclass(frozen=True)
class Correction:
    """A cell takes the regression of the first of the `leaders` that it has, or else the last regression.

    The leaders are columns of the corrections. Where a regression is None, the model is left as it is.
    """

    leaders: list[int]
    regressions: list[Regression | None]

    @staticmethod
    def of(held: Held, like: Calibration) -> "Correction":
        """Each leader is the quantity that explains most of the errors in the rows that are left."""
        leaders: list[int] = []
        regressions: list[Regression | None] = []
        while True:
            present, X = ~np.isnan(held.corrections), np.nan_to_num(held.corrections)
            sizes = np.array([root_mean_square(column) for column in X.T]).clip(1e-300)
            merit = np.abs(held.errors @ (X / sizes)) * (present.sum(axis=0) >= LEAST_ROWS)
            if not merit[1:].any():
                # Too few rows have another quantity to say what it is worth.
                bare = np.where(np.arange(X.shape[1]) == 0, X, 0)
                return Correction(
                    leaders, [*regressions, Regression.of(replace(held, corrections=bare), like)]
                )
            leaders.append(leader := 1 + int(merit[1:].argmax()))
            regressions.append(Regression.of(held.take(present[:, leader]), like))
            held = held.take(~present[:, leader])

    def groups(self, corrections: Floats) -> Ints:
        """The place of each row's regression."""
        present = ~np.isnan(corrections[:, self.leaders])
        return np.column_stack([present, np.ones(len(present), bool)]).argmax(axis=1)

    def ratio(self, held: Held, wanted: Floats) -> float:
        """The error with the correction over that without, at cells with these `wanted` corrections."""
        groups = self.groups(held.corrections)
        shares = np.bincount(self.groups(wanted), minlength=len(self.regressions))
        errors = (held.errors[groups == k] if own else held.errors for k, own in enumerate(self.regressions))
        before = np.array(list(map(root_mean_square, errors)))
        after = before * [own.ratio if own else 1.0 for own in self.regressions]
        return root_mean_square(after, 1.0 * shares) / root_mean_square(before, 1.0 * shares)


class Informed(BaseCompleter):
    """A quantity's own model, `alone`, with a `correction` from its `sources`.

    The correction leaves `ratio` of the error at the wanted cells.
    """

    def __init__(self, alone: Any, sources: Sources, correction: Correction, ratio: float) -> None:
        self.alone, self.sources, self.correction, self.ratio = alone, sources, correction, ratio
        self.schema_, self.value_name_, self.n_jobs = alone.schema_, alone.value_name_, alone.n_jobs
        self._observed, own = alone._observed, alone.report_
        rmse = ratio * own.holdout_rmse
        beats = rmse < 0.99 * min(own.baselines.values())
        self.report_ = replace(
            own,
            holdout_rmse=rmse,
            holdout_rmse_se=ratio * own.holdout_rmse_se,
            holdout=f"{own.holdout}; {own.holdout_rmse:.4g} without the other quantities",
            warnings=[doubt for doubt in own.warnings if not (beats and "does not beat" in doubt)],
        )
        self.report_.outliers.extend(own.outliers)

    def __repr__(self) -> str:
        return f"Informed({self.alone!r})"

    @property
    def family_(self) -> str:
        """The family of the quantity's own model, or "real" under a method that has none."""
        return getattr(self.alone, "family_", "positive" if getattr(self.alone, "nonneg", False) else "real")

    @property
    def bounds_(self) -> tuple[float, float]:
        """The limits of the quantity's own model, within those of its family."""
        (lower, upper), family = getattr(self.alone, "bounds_", (-np.inf, np.inf)), self.family_
        return lower if family == "real" else max(lower, 0), min(upper, 1) if family == "binary" else upper

    def _fit(self, *_: Any) -> None:
        raise InputError("This model is part of a fit of several quantities. Fit its `alone`, or them all.")

    def _estimate(self, cells: Cells) -> Floats:
        return self._corrected(cells)[0]

    def _observe(self, latent: Floats) -> Floats:
        return np.clip(np.rint(latent) if self.family_ in ("count", "binary") else latent, *self.bounds_)

    def _corrected(self, cells: Cells) -> tuple[Floats, Floats, list[tuple[Bools, Regression]]]:
        """The estimates, the widths of the model's own intervals, and the rows of each regression."""
        mean, width = with_width(self.alone, cells)
        corrections = self.sources.at(self.schema_, cells, mean, width)
        groups = self.correction.groups(corrections)
        used = [(groups == group, own) for group, own in enumerate(self.correction.regressions) if own]
        for rows, own in used:
            mean[rows] += np.nan_to_num(corrections[rows]) @ own.amounts
        return np.clip(mean, *self.bounds_), width, used

    def _with_interval(self, cells: Cells, level: float) -> tuple[Floats, Floats, Floats]:
        mean, width, used = self._corrected(cells)
        limits = np.array(self.alone.predict_cells(cells, level)[1:])
        for rows, own in used:
            limits[:, rows] = self._observe(
                np.array(own.calibration.interval(mean[rows], width[rows], level))
            )
        return mean, limits[0], limits[1]

    def predict_within(self, cells: Cells, ranges: Floats, level: float | None) -> tuple[Floats, ...]:
        return self.alone.predict_within(cells, ranges, level)

    def sample(self, X: Any, n: int = 100, random_state: Any = None) -> Floats:
        """The own model's joint draws, moved to the corrected estimates and narrowed with their errors."""
        cells, draws = self._cells(X), self.alone.sample(X, n, random_state)
        (mean, _, used), own_mean = self._corrected(cells), self.alone.predict_cells(cells, None)[0]
        for rows, own in used:
            draws[:, rows] = self._observe(mean[rows] + own.ratio * (draws[:, rows] - own_mean[rows]))
        return draws

    def predict(self, X: Any, return_std: bool = False) -> Any:
        if not return_std:
            return super().predict(X)
        (mean, width, used), std = self._corrected(self._cells(X)), self.alone.predict(X, True)[1]
        for rows, own in used:
            std[rows] = deviations(
                own.calibration, Forecast(mean[rows], mean[rows], width[rows]), self._observe
            )
        return mean, std

    def probability_above(self, X: Any, threshold: Any) -> Floats:
        """The probability that a new observation at each of the cells `X` exceeds the `threshold`: (n,)."""
        cells = self._cells(X)
        return self._chance_above(cells, read_thresholds(threshold, len(cells.coords)))

    def _chance_above(self, cells: Cells, limits: Floats) -> Floats:
        mean, width, used = self._corrected(cells)
        chances, (least, greatest) = self.alone._chance_above(cells, limits), self.bounds_
        limits = np.broadcast_to(limits, len(mean))
        edges = np.floor(limits) + 0.5 if self.family_ == "count" else limits
        for rows, own in used:
            rows = rows & (least <= limits) & (limits < greatest)
            above = own.calibration.chance_above(mean[rows], width[rows], edges[rows])
            chances[rows] = mean[rows] if self.family_ == "binary" else above
        return chances
