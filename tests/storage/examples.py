"""One small fitted model of each kind, and everything that it answers."""

import datetime
import itertools
import warnings

import numpy as np

import tenfill
from tenfill.estimators.loading import ESTIMATORS

SITES = ["007", "7", "NA", "<b>", "Z\u00fcrich", "x"]
DAYS = [datetime.date(2024, 2, 26) + datetime.timedelta(day) for day in range(7)]
DOSES = [0.5, 1.0, 2.0, 4.0, 8.0]
CELLS = list(itertools.product(SITES, DAYS, DOSES))
UNSEEN = [("new", DAYS[0], 1.0), ("7", datetime.date(2024, 3, 9), 3.0)]
SETTINGS = {
    "Completer": {"ordered": {2: DOSES}, "bounds": (-20, None)},
    "CPCompleter": {"rank": 2, "dtype": np.float32, "ordered": [2]},
    "NeighborCompleter": {},
    "SoSCompleter": {"alpha": 0.01, "solver": "factored"},
    "SoSRegressor": {"alpha": 0.01, "solver": "factored"},
}
assert set(SETTINGS) == set(ESTIMATORS)


def measurements(count):
    """(count, 2, 3, 2) designs for SoSRegressor, from a formula that no release of NumPy will change."""
    return np.sin(np.arange(12 * count) ** 2).reshape(count, 2, 3, 2)


def fitted(name):
    model = getattr(tenfill, name)(**SETTINGS[name])
    if name == "SoSRegressor":
        return model.fit(measurements(40), measurements(40).sum(axis=(1, 2, 3)))
    rng = np.random.default_rng(0)
    factors = [rng.normal(1, 0.6, (len(labels), 2)) for labels in (SITES, DAYS, DOSES)]
    values = np.einsum("ir,jr,kr->ijk", *factors).ravel() + rng.normal(0, 0.05, len(CELLS))
    rows = rng.permutation(len(CELLS))[:170]
    return model.fit([CELLS[row] for row in rows], values[rows])


def answers(model):
    """A model's predictions and, if it has them, its limits: (1 or 3, n)."""
    if isinstance(model, tenfill.SoSRegressor):
        return model.predict(measurements(10))[None]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfill.TenfillWarning)
        cells = CELLS[::11] + UNSEEN
        return np.array([model.predict(cells), *model.predict_interval(cells)])
