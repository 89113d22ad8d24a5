"""The observations that a model does not believe."""

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.inference.scores import scored
from tenfill.model.model import Model
from tenfill.validation.report import Outlier

_SCORE = 10.0  # Standard deviations.
_MOST = 1000
_TELLING_ROWS = 10  # Fewer held-out rows do not say how large an ordinary error is.


def find_outliers(data: Dataset, scores: Dataset, model: Model, errors: Floats) -> list[Outlier]:
    """The rows of `data` whose `scores` are largest, the worst first.

    A close fit has all but no noise, so a row must also be far out by the standardised `errors` of
    held-out rows.
    """
    far = _far_rows(scores.gather(_far_rows))
    if not len(far) or len(errors) < _TELLING_ROWS:
        return []
    rows, posterior = data.gather(_rows_at, _keys(far)), model.posterior
    means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
    spreads = np.maximum(noise, np.quantile(np.abs(errors), 0.9) / ndtri(0.95))
    found = scored(model.standardise(rows), posterior, model.shift).values * noise / spreads
    expected = model.likelihood.mean(*model.units.restore(rows.coords, rows.shape, means, noise)[:2])
    figures = np.column_stack([rows.values, expected, found]).tolist()
    return [Outlier(model.schema.labels_of(rows.coords[row]), *figures[row]) for row in _farthest(found)]


def _farthest(scores: Floats) -> Ints:
    far = np.flatnonzero(np.abs(scores) > _SCORE)
    return far[np.argsort(-np.abs(scores[far]), kind="stable")[:_MOST]]


def _far_rows(scores: Observations) -> Observations:
    return scores.take(_farthest(scores.values))


def _keys(part: Observations) -> Ints:
    return hash_rows(part.coords, range(len(part.shape)))


def _rows_at(part: Observations, keys: Ints) -> Observations:
    return part.take(np.isin(_keys(part), keys))
