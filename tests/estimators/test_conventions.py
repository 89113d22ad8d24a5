"""scikit-learn's conventions, on every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import tenfill
from tenfill.storage.models import KINDS


class Fitting:
    """The checks pass matrices of any width. This repeats or drops columns where an estimator needs it."""

    widths = range(9)

    def adapt(self, X):
        matrix = np.asarray(X)
        if matrix.ndim != 2 or not matrix.shape[1] or matrix.shape[1] in self.widths:
            return X
        return matrix[:, np.arange(3) % matrix.shape[1]]

    def fit(self, X, y, sample_weight=None):
        return super().fit(self.adapt(X), y, sample_weight)

    def predict(self, X):
        return super().predict(self.adapt(X))


class Completer(Fitting, tenfill.Completer):
    pass


class CPCompleter(Fitting, tenfill.CPCompleter):
    pass


class NeighborCompleter(Fitting, tenfill.NeighborCompleter):
    pass


class SoSCompleter(Fitting, tenfill.SoSCompleter):
    widths = (1, 3)


class SoSRegressor(Fitting, tenfill.SoSRegressor):
    def adapt(self, X):
        matrix = np.asarray(X)
        return matrix[:, :, None, None] if matrix.ndim == 2 else X


def not_applicable(estimator):
    """The checks that do not apply to an estimator, each with its reason."""
    weights = "check_sample_weight_equivalence_on_dense_data"
    widths = ["check_n_features_in", "check_n_features_in_after_fitting"]
    if isinstance(estimator, SoSCompleter):
        return dict.fromkeys(widths, "it counts the columns of data that do not have three")
    if isinstance(estimator, SoSRegressor):
        matrices = [*widths, "check_estimators_empty_data_messages"]
        return dict.fromkeys(matrices, "X is not a matrix of features") | {
            "check_dtype_object": "it wants a TypeError, and all bad input raises a ValueError",
            weights: "it wants seven digits, more than the solver's tolerance gives",
        }
    return {weights: "settings are chosen on held-out rows, which differ between weights and repeats"}


@pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")  # Among random floats, every label is new.
@parametrize_with_checks(
    [
        Completer(),
        CPCompleter(),
        NeighborCompleter(),
        SoSCompleter(alpha=0.1, solver="factored"),
        SoSRegressor(alpha=0.01, solver="factored"),
    ],
    expected_failed_checks=not_applicable,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


SEARCHES = {
    "Completer": ({}, "bounds", [(50, None), None]),
    "CPCompleter": ({"alpha": 0.01}, "rank", [1, 2]),
    "NeighborCompleter": ({}, "threshold", [np.inf, None]),
    "SoSCompleter": ({"solver": "factored", "alpha": 1e-3}, "alpha", [10.0, 1e-3]),
    "SoSRegressor": ({"solver": "factored", "alpha": 1e-3}, "alpha", [100.0, 1e-3]),
}


def planted(name):
    rng = np.random.default_rng(0)
    tensor = np.einsum("ir,jr,kr->ijk", *rng.normal(1, 1, (3, 9, 2)))
    if name == "SoSRegressor":
        X = rng.normal(size=(90, 3, 3, 3))
        return X, np.tensordot(X, tensor[:3, :3, :3], 3)
    cells = rng.permutation(np.indices(tensor.shape).reshape(3, -1).T)[:600]
    X = pd.DataFrame({"site": [f"s{i}" for i in cells[:, 0]], "dose": cells[:, 1] / 2, "lot": cells[:, 2]})
    return X, pd.Series(tensor[tuple(cells.T)] + rng.normal(0, 0.05, len(cells)))


@pytest.mark.parametrize("name", KINDS.values())
def test_model_selection_and_pickling(name):
    settings, parameter, (poor, good) = SEARCHES[name]
    estimator, (X, y) = getattr(tenfill, name)(**settings), planted(name)
    search = GridSearchCV(estimator, {parameter: [poor, good]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {parameter: good}
    assert search.best_score_ > 0.5
    assert cross_val_score(search.best_estimator_, X, y, cv=3).mean() == pytest.approx(search.best_score_)
    np.testing.assert_array_equal(clone(search.best_estimator_).fit(X, y).predict(X), search.predict(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
