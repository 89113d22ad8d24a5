"""Baselines, calibration and warnings."""

import numpy as np
import pytest

from tenfill.estimators.inputs import read_problem
from tenfill.validation.baselines import BASELINES, baseline_names, fit_additive
from tenfill.validation.checks import data_warnings

RNG = np.random.default_rng(0)
CELLS = RNG.integers(20, size=(4000, 3))


def test_additive_effects_match_least_squares():
    effects = RNG.standard_normal((3, 20))
    y = 5 + effects[np.arange(3), CELLS].sum(axis=1) + 0.1 * RNG.standard_normal(len(CELLS))
    design = np.hstack([np.eye(20)[column] for column in CELLS.T])
    expected = design @ np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose(fit_additive(read_problem(CELLS, y).data).predict(CELLS), expected, atol=0.1)


def test_label_means_take_the_mode_that_predicts_and_not_the_one_that_fits():
    X = np.column_stack([np.arange(4000), CELLS[:, 0]])
    y = X[:, 1] + np.random.default_rng(1).standard_normal(4000)
    baseline = BASELINES["label_means"](read_problem(X, y).data)
    np.testing.assert_allclose(
        baseline.predict(np.array([[5, 3], [-1, 3], [5, -1]])), [*[y[X[:, 1] == 3].mean()] * 2, y.mean()]
    )


def test_a_product_of_effects_is_recovered_over_nine_orders_of_magnitude():
    effects = np.array([np.logspace(-4, 5, 20), np.linspace(1, 2, 20), np.linspace(0, 3, 20)])
    y = effects[np.arange(3), CELLS].prod(axis=1)
    data = read_problem(CELLS, y).data
    baseline = BASELINES["product"](data)
    np.testing.assert_allclose(baseline.predict(CELLS), y, rtol=0.01)
    assert baseline.predict(np.array([[-1, 0, 19]])) == pytest.approx(3 * effects[0].mean(), rel=0.01)
    assert "product" in baseline_names(data)
    assert "product" not in baseline_names(read_problem(CELLS, y - 1).data)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_a_constant_is_its_own_baseline(name, value):
    baseline = BASELINES[name](read_problem(CELLS, np.full(4000, value)).data)
    np.testing.assert_allclose(baseline.predict(CELLS), value)


def warnings_for(y, X=CELLS):
    problem = read_problem(X, y)
    return " ".join(data_warnings(problem.data, problem.schema))


@pytest.mark.parametrize(("code", "share"), [(0, 0.1), (-999, 0.1), (-999, 0.002), (9999, 0.01)])
def test_a_missing_value_code_is_noticed(code, share):
    y = np.where(RNG.random(len(CELLS)) < share, code, RNG.normal(50, 10, len(CELLS)))
    assert f"exactly {code}" in warnings_for(y)


@pytest.mark.parametrize(
    "y",
    [
        RNG.normal(size=4000),
        RNG.poisson(0.5, 4000),
        RNG.integers(1, 6, 4000),
        RNG.random(4000) < 0.1,
        np.maximum(RNG.exponential(size=4000) - 0.2, 0),
    ],
)
def test_ordinary_values_raise_no_doubt(y):
    assert not warnings_for(y)


def test_an_event_log_and_thin_labels_are_noticed():
    assert "event log" in warnings_for(np.ones(len(CELLS)))
    assert "too little data" in warnings_for(
        RNG.random(4000), np.column_stack([np.arange(4000) // 2, CELLS[:, 0]])
    )
