"""Small fitted models that between them use every part of the file format, and what they answer."""

import datetime
import decimal
import itertools
import uuid
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tenfill

SITES = ["007", "7", "NA", "<b>", "Z\u00fcrich", "x"]
DAYS = [datetime.date(2024, 2, 26) + datetime.timedelta(day) for day in range(7)]
DOSES = [0.5, 1.0, 2.0, 4.0, 8.0]
CELLS = list(itertools.product(SITES, DAYS, DOSES))
ASKED = [*CELLS[::11], ("new", DAYS[0], 1.0), ("7", datetime.date(2024, 3, 9), 3.0)]


class Example(NamedTuple):
    estimator: str
    settings: dict
    X: Any
    y: Any
    asked: Any
    later: Any = None  # Rows and values for `update`.

    def fitted(self):
        model = getattr(tenfill, self.estimator)(**self.settings).fit(self.X, self.y)
        return model if self.later is None else model.update(*self.later)

    def answers(self, model):
        """A model's predictions and, if it has them, its limits: (1 or 3, n)."""
        if self.estimator == "SoSRegressor":
            return model.predict(self.asked)[None]
        with warnings.catch_warnings(action="ignore", category=tenfill.TenfillWarning):
            return np.array([model.predict(self.asked), *model.predict_interval(self.asked)])


def grid(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


def plain(estimator, **settings):
    rng = np.random.default_rng(0)
    factors = [rng.normal(1, 0.6, (len(labels), 2)) for labels in (SITES, DAYS, DOSES)]
    values = np.einsum("ir,jr,kr->ijk", *factors).ravel() + rng.normal(0, 0.05, len(CELLS))
    rows = rng.permutation(len(CELLS))[:170]
    return Example(estimator, settings, [CELLS[row] for row in rows], values[rows], ASKED)


def sensing():
    designs = np.sin(np.arange(12 * 40) ** 2).reshape(40, 2, 3, 2)
    settings = {"alpha": 0.01, "solver": "factored"}
    return Example("SoSRegressor", settings, designs, designs.sum(axis=(1, 2, 3)), designs[:10])


def residuals():
    """Each fibre walks on its own, so that only its neighbours can help."""
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(9, 9, 20)).cumsum(axis=2)
    X = rng.permutation(grid(*walks.shape))[:900]
    return Example("Completer", {"ordered": [2]}, X, walks[tuple(X.T)], grid(10, 9, 22)[::23])


def fibres(estimator):
    """Whole fibres are missing, and each has a level of its own."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(9, 9, 1)) + rng.normal(size=6) + 0.1 * rng.normal(size=(9, 9, 6))
    X = np.argwhere((rng.random((9, 9, 1)) < 0.7) & (rng.random(values.shape) < 0.95))
    return Example(estimator, {}, X, values[tuple(X.T)], grid(10, 9, 6)[::7])


def symmetric(estimator):
    rng = np.random.default_rng(0)
    effects, X = rng.normal(size=(9, 2)), rng.permutation(grid(9, 9, 4))[:200]
    y = (effects[X[:, 0]] * effects[X[:, 1]]).sum(axis=1) * (1 + X[:, 2]) + rng.normal(0, 0.1, len(X))
    return Example(estimator, {"symmetric": (0, 1)}, X, y, grid(10, 10, 4)[::7])


def dates():
    """Hours in a zone across a change of clocks, beside dates as text."""
    hours = pd.date_range("2024-03-30 20:00", periods=14, freq="h", tz="Europe/Paris")
    days = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-05", "2024-01-04"]
    asked = pd.DataFrame(itertools.product(hours, days, "ab"), columns=["hour", "day", "site"])
    X = asked[(asked["day"] != days[-1]) & ~asked["hour"].isin(hours[[5, 13]])]
    y = np.sin(X.index / 30) + np.random.default_rng(0).normal(0, 0.05, len(X))
    return Example("Completer", {"ordered": ["day"]}, X, pd.Series(y, name="level"), asked[::3])


def objects():
    """Labels of the rarer classes."""
    mixed = ["a", "a ", 1, "1", 2.5, b"\xff", (1, "a"), decimal.Decimal("0.1"), uuid.UUID(int=1), DAYS[0]]
    mixed += [datetime.time(8), datetime.timedelta(hours=2), pd.Timestamp("2024-01-01 08:00")]
    months, bins = pd.period_range("2024-01", periods=3, freq="M"), pd.interval_range(0, 20, freq=10)
    X = list(itertools.product(mixed, months, bins))
    settings = {"rank": 2, "alpha": 0.1, "ordered": {1: list(months)}}
    return Example("CPCompleter", settings, X, np.cos(np.arange(len(X))), X)


EXAMPLES = {
    "Completer": plain("Completer", ordered={2: DOSES}, bounds=(-20, None)),
    "CPCompleter": plain("CPCompleter", rank=2, dtype=np.float32, ordered=[2]),
    "NeighborCompleter": plain("NeighborCompleter"),
    "SoSCompleter": plain("SoSCompleter", alpha=0.01, solver="factored"),
    "SoSRegressor": sensing(),
    "Completer-residuals": residuals(),
    "Completer-updated": plain("Completer", ordered=[2])._replace(later=(ASKED[-3:], [1.0, 2.0, 0.5])),
    "Completer-fibres": fibres("Completer"),
    "Completer-symmetric": symmetric("Completer"),
    "Completer-dates": dates(),
    "CPCompleter-objects": objects(),
    "NeighborCompleter-fibres": fibres("NeighborCompleter"),
    "NeighborCompleter-symmetric": symmetric("NeighborCompleter"),
    "NeighborCompleter-trees": plain("NeighborCompleter", walks="tree"),
    "SoSCompleter-symmetric": symmetric("SoSCompleter"),
    "SoSCompleter-bounded": plain("SoSCompleter", alpha=0.01, max_abs=4.0, degree=4, solver="sdp"),
}
