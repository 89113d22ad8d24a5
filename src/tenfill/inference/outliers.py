"""The observations that a model does not believe."""

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.inference.correction import scored
from tenfill.model.model import Model
from tenfill.validation.report import Outlier

_SCORE = 10.0  # Standard deviations.
_MOST = 1000


def find_outliers(data: Dataset, scores: Dataset, model: Model) -> list[Outlier]:
    """The rows of `data` whose `scores` are largest, the worst first."""
    far = _far_rows(scores.gather(_far_rows))
    if not len(far):
        return []
    rows = data.gather(_rows_at, _keys(far))
    found = scored(model.standardise(rows), model.posterior, model.shift).values
    expected = model.likelihood.observe(model.units.restore(model.posterior.means(rows.coords)))
    return [
        Outlier(
            model.schema.labels_of(rows.coords[row]),
            float(rows.values[row]),
            float(expected[row]),
            float(found[row]),
        )
        for row in _farthest(found)
    ]


def _farthest(scores: Floats) -> Ints:
    far = np.flatnonzero(np.abs(scores) > _SCORE)
    return far[np.argsort(-np.abs(scores[far]), kind="stable")[:_MOST]]


def _far_rows(scores: Observations) -> Observations:
    return scores.take(_farthest(scores.values))


def _keys(part: Observations) -> Ints:
    return hash_rows(part.coords, range(len(part.shape)))


def _rows_at(part: Observations, keys: Ints) -> Observations:
    return part.take(np.isin(_keys(part), keys))
