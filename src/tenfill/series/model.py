"""The fitted model of series: an estimate for every cell of a grid, and the factors' for those beyond it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.keys import hash_rows
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.model import Model
from tenfill.series.blend import mixed
from tenfill.series.correlation import Correlation
from tenfill.series.grid import BEYOND, BLACKOUT, UNSEEN, Frame
from tenfill.series.panel import Weighing, outline
from tenfill.series.timeline import Timeline
from tenfill.series.views import View, series_of
from tenfill.table.schema import Cells, Schema
from tenfill.validation.calibration import Forecast

_FEW = 5  # Values of a series.


@dataclass(frozen=True)
class Tensor:
    """The factor model of a `view`, with its `shares` of the estimate at each kind of cell."""

    view: View
    model: Model
    shares: Floats


def width_of(likelihood: Likelihood, location: Floats, spread: Floats) -> Floats:
    """About the standard deviation of a value, from that of its latent one."""
    width = likelihood.observe(location + 2 * spread) - likelihood.observe(location - 2 * spread)
    return np.maximum(width, likelihood.step) / 4


@dataclass(frozen=True)
class Surface:
    """The `mean` and `spread` of a new observation in each cell of a `frame`, and the `kinds` of its steps.

    `values` are the observed ones, with NaN in the holes, or None in a model that is to be shared.
    """

    frame: Frame
    kinds: Ints
    mean: Floats
    spread: Floats
    values: Floats | None

    def outlined(self, timeline: Timeline) -> "Surface":
        """The surface without the values, and without the detail from which they could be worked out."""
        if self.values is None:
            return self
        mean, misses = outline(self.mean, self.values, timeline.cycles)
        spread = np.hypot(self.spread, np.where(np.isnan(self.values), misses, misses / 2))
        shared = Surface(self.frame, self.kinds, mean, spread, None)
        is_thin = np.sum(~np.isnan(self.values), axis=1) < _FEW
        if not is_thin.any():
            return shared
        # Even its mean and its deviation would give away a series of a few values.
        level, width = shared._across
        origin, scale = level.mean(), width.mean() or 1.0
        mean[is_thin], spread[is_thin] = (level - origin) / scale, width / scale
        units = np.where(is_thin, origin, self.frame.origin), np.where(is_thin, scale, self.frame.scale)
        return replace(
            shared, frame=replace(self.frame, origin=units[0], scale=units[1]), mean=mean, spread=spread
        )

    @cached_property
    def _across(self) -> tuple[Floats, Floats]:
        """For a series of which nothing is known: the mean of all at each step, and their deviation."""
        known = ~np.isnan(self.mean[:, 0])
        size = np.abs(self.frame.origin).max() + self.frame.scale.max()
        origin, scale = (own[known, None] / size for own in (self.frame.origin, self.frame.scale))
        values, spreads = origin + scale * self.mean[known], scale * self.spread[known]
        return size * values.mean(axis=0), size * np.sqrt(values.var(axis=0) + np.mean(spreads**2, axis=0))

    def at(self, series: Ints, steps: Ints, timeline: Timeline) -> tuple[Floats, Floats, Ints]:
        """The mean, spread and kind of any cells. Past the frame, its last cycle repeats."""
        frame, period, repeat = self.frame, timeline.cycles.longest, timeline.cycles.repeat
        rows, columns = frame.rows(series), steps - frame.first
        repeat = min(repeat, frame.length)
        later, earlier = (
            -((frame.length - 1 - columns) // repeat).clip(max=0),
            -(columns // repeat).clip(max=0),
        )
        columns = columns + (earlier - later) * repeat
        mean, spread = (own[rows, columns].astype(float) for own in (self.mean, self.spread))
        if (far := np.flatnonzero(later + earlier)).size:
            drift = self.mean[:, -period:].mean(axis=1) - self.mean[:, -period - repeat :][:, :period].mean(
                axis=1
            )
            mean[far] += np.minimum(later[far], frame.length / repeat) * drift[rows[far]]
            widest = np.maximum(spread[far], self.spread[rows[far], -1])
            spread[far] = widest * np.sqrt(1 + (later + earlier)[far] * repeat / frame.length)
        mean, spread = frame.origin[rows] + frame.scale[rows] * mean, frame.scale[rows] * spread
        kinds = np.where(later + earlier, BEYOND, self.kinds[columns])
        if (unseen := (rows < 0) | np.isnan(mean)).any():
            mean[unseen], spread[unseen] = (own[columns[unseen]] for own in self._across)
        return mean, spread, np.where(unseen, UNSEEN, kinds)


@dataclass(frozen=True)
class SeriesModel:
    """It answers as `Model` does, on the scale of the values. Its errors are calibrated in the `view`."""

    schema: Schema
    family: str
    likelihood: Likelihood
    timeline: Timeline
    view: View
    surface: Surface
    weighing: Weighing
    correlation: Correlation
    tensor: Tensor | None

    def viewed(self, cells: Cells, view: View | None = None) -> Cells:
        """Cells as a `view` has them, by default the model's own."""
        return (view or self.view).cells(
            series_of(cells, self.timeline), self.timeline.steps(self.schema, cells)[0]
        )

    def mean(self, cells: Cells, along: int | None = None) -> Floats:
        """The mean of each cell."""
        return self.forecast(cells).mean

    def forecast(self, cells: Cells) -> Forecast:
        """The mean, and the spread of a new observation about it."""
        return self._evaluate(cells)[0]

    def forecast_viewed(self, cells: Cells) -> Forecast:
        """`forecast`, for known cells of the `view`."""
        return self._at(Cells.known(cells.coords[:, :-1]), self.view.steps(cells.coords))[0]

    def joint_scores(self, cells: Cells, count: int, rng: np.random.Generator) -> tuple[Forecast, Floats]:
        """A forecast, and standard normal scores, (count, n), correlated as held-out errors were."""
        forecast, series, steps, kinds = self._evaluate(cells)
        keys = hash_rows(series.coords, range(series.coords.shape[1]))
        # A new series errs for as long as it lasts, as a forecast does.
        return forecast, self.correlation.draws(keys, steps, kinds.clip(max=BEYOND), count, rng)

    def with_factors(self, factors: Model) -> "SeriesModel":
        """The model with a later form of its factor model."""
        assert self.tensor is not None
        return replace(
            self, tensor=Tensor(replace(self.tensor.view, schema=factors.schema), factors, self.tensor.shares)
        )

    def outlined(self) -> "SeriesModel":
        """The model without the observed values."""
        return replace(self, surface=self.surface.outlined(self.timeline))

    def _evaluate(self, cells: Cells) -> tuple[Forecast, Cells, Ints, Ints]:
        series, (steps, is_off) = series_of(cells, self.timeline), self.timeline.steps(self.schema, cells)
        forecast, kinds = self._at(series, steps)
        if is_off.any():  # Nothing is known of nights or weekends that never had a value.
            rows, own = self.surface.frame.rows(series.coords[is_off]), self.surface
            ranges = np.ptp(own.mean[:, own.kinds <= BLACKOUT], axis=1) * own.frame.scale / 2
            forecast.spread[is_off] = np.maximum(forecast.spread[is_off], ranges[rows])
        return forecast, series, steps, kinds

    def _at(self, series: Cells, steps: Ints) -> tuple[Forecast, Ints]:
        mean, spread, kinds = self.surface.at(series.coords, steps, self.timeline)
        if (tensor := self.tensor) and (rows := np.flatnonzero(tensor.shares[kinds])).size:
            cells = tensor.view.cells(replace(series, coords=series.coords[rows]), steps[rows])
            found = tensor.model.forecast(cells)
            theirs = np.array([found.mean, width_of(tensor.model.likelihood, found.location, found.spread)])
            mean[rows], spread[rows] = mixed(
                np.array([mean[rows], spread[rows]]), theirs, tensor.shares[kinds[rows]]
            )
        return Forecast(mean, mean, spread), kinds


def surface_of(
    frame: Frame, values: Floats, kinds: Ints, mean: Floats, spread: Floats, timeline: Timeline
) -> Surface:
    """The surface with this mean and spread in the holes. An observed cell is halfway to the outline."""
    smooth, misses = outline(mean, values, timeline.cycles)
    holes = np.isnan(values)
    return Surface(
        frame, kinds, np.where(holes, mean, (values + smooth) / 2), np.where(holes, spread, misses), values
    )
