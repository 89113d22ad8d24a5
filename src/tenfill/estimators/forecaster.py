"""From a model's forecasts to estimates, limits and chances that keep to the possible values."""

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.truncation import truncated_quantile
from tenfill.data.observations import Observations
from tenfill.estimators.base import BaseCompleter
from tenfill.model.model import Model
from tenfill.runtime.threads import using_threads
from tenfill.series.model import SeriesModel
from tenfill.table.schema import Cells
from tenfill.validation.calibration import Forecast


class Forecaster(BaseCompleter):
    """A completer whose `model_` gives forecasts on the scale of its likelihood, within `bounds_`."""

    model_: Model | SeriesModel
    bounds_: tuple[float, float]

    def predict_cells(self, cells: Cells, level: float | None) -> tuple[Floats, ...]:
        return super().predict_cells(self.schema_.located(cells), level)

    def _calibrated(self, cells: Cells, forecast: Forecast) -> Forecast:
        if not isinstance(model := self.model_, SeriesModel):
            return super()._calibrated(cells, forecast)
        return forecast._replace(
            spread=self.calibration_.spread(model.view.schema, model.viewed(cells), forecast.spread)
        )

    def _estimate(self, cells: Cells) -> Floats:
        return np.clip(self.model_.mean(cells), *self.bounds_)

    def _estimate_fibres(self, cells: Cells, mode: int) -> Floats:
        return np.clip(self.model_.mean(cells, mode), *self.bounds_)

    def _forecast(self, cells: Cells) -> Forecast:
        return self._bounded(self.model_.forecast(cells))

    def _bounded(self, forecast: Forecast) -> Forecast:
        mean = np.clip(forecast.mean, *self.bounds_)
        return Forecast(
            mean, mean if self.model_.likelihood.is_linear else forecast.location, forecast.spread
        )

    def _observe(self, latent: Floats) -> Floats:
        return np.clip(self.model_.likelihood.observe(latent), *self.bounds_)

    def _limits(self, forecast: Forecast, level: float) -> tuple[Floats, Floats]:
        """No value can pass a limit that is the last possible one, so the other takes all the risk."""
        likelihood = self.model_.likelihood

        def central(level: float) -> Floats:
            latent = self.calibration_.interval(forecast.location, forecast.spread, level)
            return np.clip(likelihood.limits(*latent), *self.bounds_)

        lower, upper = central(level)
        if likelihood.is_linear and not likelihood.step:
            return lower, upper
        least, greatest = self._observe(np.array([-np.inf, np.inf]))
        if likelihood.is_linear and greatest - least == likelihood.step:  # The mean gives the chance of each.
            chance, sure = (forecast.mean - least) / likelihood.step, max(level, 0.5)
            return np.where(chance > sure, greatest, least), np.where(chance < 1 - sure, least, greatest)
        above, below = central(max(2 * level - 1, 0))
        lowers = (lower == least) & (below < upper)
        return np.where((upper == greatest) & ~lowers, above, lower), np.where(lowers, below, upper)

    def predict_within(self, cells: Cells, ranges: Floats, level: float | None) -> tuple[Floats, ...]:
        """`predict_cells`, for values that are known to lie in `ranges`, (n, 2)."""
        cells = self.schema_.located(cells)
        with using_threads(self.n_jobs):
            _, location, spread = self._calibrated(cells, self._forecast(cells))
        likelihood, spread = self.model_.likelihood, np.maximum(spread, 1e-300)
        possible = np.clip(ranges, *self.bounds_) if likelihood.is_linear else ranges
        latent = likelihood.encode(
            Observations(cells.coords, location, self.schema_.shape, None, possible)
        ).spans
        standard = np.clip((latent.T - location) / spread, -1e6, 1e6)

        def values(shares: Floats) -> Floats:
            scores = truncated_quantile(standard, np.log(shares)[:, None])
            return np.clip(self._observe(location + spread * scores), *ranges.T)

        mean = values((np.arange(32) + 0.5) / 32).mean(axis=0)
        return (
            (mean,)
            if level is None
            else (mean, *np.sort(values(0.5 + np.array([-0.5, 0.5]) * level), axis=0))
        )

    def _chance_above(self, cells: Cells, limits: Floats) -> Floats:
        forecast, likelihood = self._calibrated(cells, self._forecast(cells)), self.model_.likelihood
        mean, location, spread = forecast
        least, greatest = self._observe(np.array([-np.inf, np.inf]))
        if greatest - least == likelihood.step:  # Between two values, the mean is the probability.
            chances = (mean - least) / (likelihood.step or 1.0)
        else:
            tilts = self.calibration_.tilts(forecast, self._observe)
            chances = self.calibration_.chance_above(location, spread, likelihood.boundary(limits), tilts)
        return np.select([limits < least, limits < greatest], [1.0, chances], 0.0)
