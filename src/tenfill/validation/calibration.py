"""Intervals from the errors that a model made on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from tenfill.arrays import Floats, Ints
from tenfill.runtime.threads import in_chunks
from tenfill.table.schema import Cells, Schema
from tenfill.validation.contexts import Surroundings
from tenfill.validation.widening import Widening

SCORES = np.linspace(-4.0, 4.0, 81)
_TILTS = np.linspace(-1.5, 1.5, 25)
_ROWS_PER_BAND = 80
_MAX_BANDS = 10


class Forecast(NamedTuple):
    """A model's `mean` of each cell, and the `location` and `spread` of a new observation.

    The last two may be on a latent scale of the model's own, on which its errors are then calibrated.
    """

    mean: Floats
    location: Floats
    spread: Floats


@dataclass(frozen=True)
class Calibration:
    """Quantiles of error / spread, in bands of the predicted value, and the spread to use at each cell.

    `quantiles[b, s]` belongs to predictions near `centres[b]`, and to the probability below the
    normal score `scores[s]`. `typical` is the spread of a model that states none, and `unknown` is what
    an unseen label adds to it. The `widening` goes by the contexts that the `surroundings` give. Where
    nothing vouches for a stated spread near `ignorance[0, k]`, it is at least `ignorance[1, k]`.
    """

    scores: Floats
    centres: Floats
    quantiles: Floats
    typical: float
    unknown: float
    surroundings: Surroundings
    widening: Widening
    ignorance: Floats

    def spread(self, schema: Schema, cells: Cells, stated: Floats) -> Floats:
        """The spread for `interval`, `draws` and `chance_above`, from the one that a model states."""
        return self.widened(self.surroundings.contexts(schema, cells), stated)

    def widened(self, contexts: Ints, stated: Floats) -> Floats:
        """`spread`, for cells in these contexts."""
        factors, _, is_blind = self.widening.at(contexts)
        spread = factors * stated
        # A model has a prior for a new label, but may not know what an empty fibre or a gap hides from it.
        first = contexts.shape[1] - len(self.surroundings.footprints)
        rows = is_blind | (contexts[:, first:] > self.widening.tested[first:]).any(axis=1)
        most = np.maximum(spread[rows], np.interp(stated[rows], *self.ignorance))
        spread[rows] = np.where(is_blind[rows], most, np.sqrt(most) * np.sqrt(spread[rows]))
        return spread

    def interval(self, predicted: Floats, spread: Floats, level: float) -> tuple[Floats, Floats]:
        """Limits that hold a new observation with probability `level`, and always the prediction."""
        score = ndtri(0.5 + level / 2)
        below, above = (
            np.interp(predicted, self.centres, [np.interp(side, self.scores, row) for row in self.quantiles])
            for side in (-score, score)
        )
        return predicted + spread * np.minimum(below, 0), predicted + spread * np.maximum(above, 0)

    def tilts(self, forecast: Forecast, observe: Callable[[Floats], Floats]) -> Floats:
        """What to add to each cell's normal scores, for its new observations to have the forecast's mean."""
        mean, location, spread = forecast
        weights = softmax(-0.5 * (self.scores - _TILTS[:, None]) ** 2, axis=1)

        def some(rows: slice) -> Floats:
            errors = self._quantiles_at(location[rows])(np.arange(len(self.scores))[:, None])
            means = weights @ observe(location[rows] + spread[rows] * errors)
            steps = np.diff(means, axis=0)
            taken = np.divide(mean[rows] - means[:-1], steps, out=np.full(steps.shape, 0.5), where=steps > 0)
            return _TILTS[0] + np.diff(_TILTS) @ taken.clip(0, 1)

        return in_chunks(some, len(mean))

    def draws(self, forecast: Forecast, scores: Floats, observe: Callable[[Floats], Floats]) -> Floats:
        """Standard normal `scores`, (draws, n), as new observations in the shape of the held-out errors.

        Each cell's scores are first moved by its `tilts`.
        """
        places = np.interp(scores + self.tilts(forecast, observe), self.scores, np.arange(len(self.scores)))
        knots = np.minimum(places.astype(np.intp), len(self.scores) - 2)
        quantiles = self._quantiles_at(forecast.location)
        errors = quantiles(knots)
        errors += (places - knots) * (quantiles(knots + 1) - errors)
        return observe(forecast.location + forecast.spread * errors)

    def _quantiles_at(self, predicted: Floats) -> Callable[[Ints], Floats]:
        """From places among the `scores` to the quantiles of each prediction, between those of its bands."""
        place = np.interp(predicted, self.centres, np.arange(len(self.centres)))
        band = place.astype(np.intp).clip(0)
        steps = np.diff(self.quantiles, axis=0, append=self.quantiles[-1:])
        return lambda knots: self.quantiles[band, knots] + (place - band) * steps[band, knots]

    def chance_above(
        self, predicted: Floats, spread: Floats, threshold: Floats | float, tilts: Floats | float = 0.0
    ) -> Floats:
        """The probability that a new observation exceeds the `threshold`.

        That is by the quantiles of `interval` or, given their `tilts`, the share of `draws`.
        """
        quantiles, excess = self._quantiles_at(predicted), threshold - predicted

        def limits(knots: Ints) -> Floats:
            return spread * quantiles(knots)

        knots, last = np.zeros(len(predicted), np.intp), len(self.scores) - 2
        for power in reversed(range(last.bit_length())):
            further = np.minimum(knots + (1 << power), last)
            knots = np.where(limits(further) <= excess, further, knots)
        low, high = limits(knots), limits(knots + 1)
        with np.errstate(over="ignore"):
            share = np.divide(
                excess - low, high - low, out=np.where(excess < low, -np.inf, np.inf), where=high > low
            )
        return ndtr(tilts - self.scores[knots] - share * np.diff(self.scores)[knots])


def banded_quantiles(predicted: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The `centres` and `quantiles` of a calibration, from held-out errors over their spreads."""
    bands, overall = _bands(predicted), _quantiles(scores)
    trust = 1 / (1 + _ROWS_PER_BAND / 2 / len(bands[0]))  # A band leans on the others while it is short.
    quantiles = [trust * _quantiles(scores[band]) + (1 - trust) * overall for band in bands]
    return np.array([np.median(predicted[band]) for band in bands]), np.array(quantiles)


def ignorance(values: Floats, stated: Floats) -> Floats:
    """The `ignorance` of a calibration: how far values lie from the median, where their spreads are alike."""
    bands, middle = _bands(stated), np.median(values)
    sizes = [root_mean_square(values[band] - middle) for band in bands]
    return np.array([[np.median(stated[band]) for band in bands], np.maximum.accumulate(sizes)])


def _bands(order: Floats) -> list[Ints]:
    count = int(np.clip(len(order) // _ROWS_PER_BAND, 1, _MAX_BANDS))
    return np.array_split(np.argsort(order, kind="stable"), count)


def _quantiles(sample: Floats) -> Floats:
    """Conformal quantiles at each score, carried on in proportion beyond the sample's reach."""
    reach = max(-ndtri(1 / (len(sample) + 1)), 0.1)
    within = np.clip(SCORES, -reach, reach)
    quantiles = np.quantile(sample, ndtr(within), method="weibull")
    middle = np.median(sample)
    return middle + (quantiles - middle) * np.maximum(np.abs(SCORES) / reach, 1)


def root_mean_square(values: Floats, weights: Floats | None = None) -> float:
    """The root mean square, without overflow or underflow."""
    top = float(np.abs(values).max(initial=0.0))
    return top * float(np.sqrt(np.average((values / top) ** 2, weights=weights))) if top else 0.0
