"""Intervals from the errors that a model made on held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import fibre_keys
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry

_SCORES = np.linspace(-4.0, 4.0, 81)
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
class SeenFibres:
    """The sorted hashes of the fibres along `mode` that hold an observation."""

    mode: int
    symmetry: Symmetry
    keys: Ints

    @staticmethod
    def of(data: Dataset, mode: int, symmetry: Symmetry) -> "SeenFibres":
        """The fibres of a dataset."""
        return SeenFibres(
            mode, symmetry, np.unique(np.concatenate(data.map(_distinct_fibres, mode, symmetry)))
        )

    def contain(self, coords: Ints) -> Bools:
        """Which cells lie in one of them."""
        wanted = fibre_keys(self.symmetry.canonical(coords), self.mode)
        return self.keys.take(np.searchsorted(self.keys, wanted), mode="clip") == wanted


def _distinct_fibres(part: Observations, mode: int, symmetry: Symmetry) -> Ints:
    return np.unique(fibre_keys(symmetry.canonical(part.coords), mode))


@dataclass(frozen=True)
class Calibration:
    """Quantiles of error / spread, in bands of the predicted value.

    `quantiles[b, s]` belongs to predictions near `centres[b]`, and to the probability below the
    normal score `scores[s]`. `typical` is the spread of a model that states
    none, and `unknown` is what an unseen label adds to it. Where whole fibres were held out,
    cells in the `fibres` that were seen err less, by the factor `narrowing`.
    """

    scores: Floats
    centres: Floats
    quantiles: Floats
    typical: float
    unknown: float
    narrowing: float = 1.0
    fibres: SeenFibres | None = None

    def narrowed(self, coords: Ints, spread: Floats) -> Floats:
        """The spread to use at these cells."""
        return (
            spread
            if self.fibres is None
            else np.where(self.fibres.contain(coords), self.narrowing, 1.0) * spread
        )

    def interval(self, predicted: Floats, spread: Floats, level: float) -> tuple[Floats, Floats]:
        """Limits that hold a new observation with probability `level`, and always the prediction."""
        score = ndtri(0.5 + level / 2)
        below, above = (
            np.interp(predicted, self.centres, [np.interp(side, self.scores, row) for row in self.quantiles])
            for side in (-score, score)
        )
        return predicted + spread * np.minimum(below, 0), predicted + spread * np.maximum(above, 0)

    def errors(self, predicted: Floats, scores: Floats) -> Floats:
        """Normal `scores`, (draws, n), as errors per unit of spread: of mean zero, in the held-out shape."""
        density = np.exp(-0.5 * self.scores**2)
        centred = self.quantiles - (self.quantiles @ density / density.sum())[:, None]
        band = np.searchsorted((self.centres[1:] + self.centres[:-1]) / 2, predicted)
        out = np.empty_like(scores)
        for index, row in enumerate(centred):
            out[:, band == index] = np.interp(scores[:, band == index], self.scores, row)
        return out


def calibrate(
    predicted: Floats, errors: Floats, spread: Floats | None, unknown: float, scattered: Bools
) -> Calibration:
    """The calibration that held-out errors imply; with none, a normal law as wide as `unknown`.

    `scattered` marks single cells that were held out beside whole fibres.
    """
    if len(errors) < 2:
        return Calibration(_SCORES, np.zeros(1), _SCORES[None], unknown, unknown)
    typical = root_mean_square(errors[~scattered])
    scale = np.broadcast_to(typical if spread is None else spread, errors.shape)
    standard = np.divide(errors, scale, out=np.zeros_like(errors), where=scale > 0)
    narrowing = 1.0
    if min(scattered.sum(), (~scattered).sum()) >= 20:
        near, far = (np.quantile(np.abs(standard[rows]), 0.9) for rows in (scattered, ~scattered))
        narrowing = float(near / far) if 0 < near < far else 1.0
        standard[scattered] /= narrowing
    count = int(np.clip(len(errors) // _ROWS_PER_BAND, 1, _MAX_BANDS))
    bands = np.array_split(np.argsort(predicted, kind="stable"), count)
    overall = _quantiles(standard)
    trust = 1 / (1 + _ROWS_PER_BAND / 2 / len(bands[0]))  # A band leans on the others while it is short.
    quantiles = [trust * _quantiles(standard[band]) + (1 - trust) * overall for band in bands]
    centres = np.array([np.median(predicted[band]) for band in bands])
    return Calibration(_SCORES, centres, np.array(quantiles), typical, unknown, narrowing)


def _quantiles(sample: Floats) -> Floats:
    """Conformal quantiles at each score, carried on in proportion beyond the sample's reach."""
    reach = max(-ndtri(1 / (len(sample) + 1)), 0.1)
    within = np.clip(_SCORES, -reach, reach)
    quantiles = np.quantile(sample, ndtr(within), method="weibull")
    middle = np.median(sample)
    return middle + (quantiles - middle) * np.maximum(np.abs(_SCORES) / reach, 1)


def root_mean_square(values: Floats, weights: Floats | None = None) -> float:
    """The root mean square, without overflow or underflow."""
    top = float(np.abs(values).max(initial=0.0))
    return top * float(np.sqrt(np.average((values / top) ** 2, weights=weights))) if top else 0.0
