"""CPCompleter."""

import numpy as np
import pytest
from synthetic import low_rank, planted, with_holes

from tenfill import CPCompleter
from tenfill.estimators.inputs import read_problem
from tenfill.inference.typos import set_typos_aside

PROBLEM = planted((30, 25, 20), 3, 5000)


def test_it_chooses_the_rank_and_its_factors_reproduce_predict():
    model = CPCompleter().fit(PROBLEM.X, 7 * PROBLEM.y)
    assert model.rank_ == model.report_.rank == 3
    assert model.report_.converged
    dense = np.einsum("r,ir,jr,kr->ijk", model.weights_, *model.factors_)
    np.testing.assert_allclose(model.predict(PROBLEM.X_test), dense[*PROBLEM.X_test.T], atol=1e-12)
    assert np.std(dense[*PROBLEM.X_test.T] / 7 - PROBLEM.truth) < 0.04


@pytest.mark.parametrize("weighted", [False, True])
def test_the_stated_objective_is_stationary(weighted):
    alpha, X = 2.0, PROBLEM.X
    weights = np.random.default_rng(0).uniform(0.5, 3, len(X)) if weighted else np.ones(len(X))
    model = CPCompleter(3, alpha, dtype="float64", tol=1e-14).fit(X, PROBLEM.y, weights if weighted else None)
    scale = np.sqrt(np.average(PROBLEM.y**2, weights=weights))
    first, second, third = (factor * np.cbrt(model.weights_ / scale) for factor in model.factors_)
    gradient = alpha * first
    errors = weights * (model.predict(X) - PROBLEM.y) / scale
    np.add.at(gradient, X[:, 0], errors[:, None] * second[X[:, 1]] * third[X[:, 2]])
    assert np.abs(gradient).max() < 1e-3


@pytest.mark.parametrize("positive", [False, True])
def test_noiseless_data_come_back_to_eight_digits(positive):
    problem = with_holes(low_rank((20, 20, 20), 3, positive=positive), 0.5)
    assert problem.error(CPCompleter().fit(problem.X, problem.y)) < 1e-8 * problem.y.std()


def test_nonneg_keeps_factors_and_intervals_non_negative():
    problem = with_holes(low_rank((20, 20, 20), 3, positive=True), 0.5, noise=0.05)
    model = CPCompleter(nonneg=True).fit(problem.X, problem.y)
    assert min(model.weights_.min(), *(factor.min() for factor in model.factors_)) >= 0
    assert model.predict_interval(problem.X_test)[0].min() >= 0
    assert problem.error(model) < 0.02


@pytest.mark.parametrize("sweeps", [1, 2, 13])
def test_a_tolerance_of_zero_runs_exactly_max_iter_sweeps(sweeps):
    assert CPCompleter(3, 0.1, max_iter=sweeps, tol=0).fit(PROBLEM.X, PROBLEM.y).n_iter_ == sweeps


def test_sparse_positive_ratings_keep_one_sign():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(size, size=6000) for size in (1500, 800, 10)])
    model = CPCompleter().fit(X, 7 + rng.standard_normal(6000))
    assert model.report_.holdout_rmse < 1.6


@pytest.mark.parametrize(
    "setting",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"rank": 5000},
        {"alpha": -1},
        {"dtype": "int8"},
        {"init": "svd"},
        {"max_iter": 0},
        {"holdout": None},
        {"n_jobs": 0},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        CPCompleter(**setting).fit(PROBLEM.X, PROBLEM.y)


@pytest.mark.parametrize(
    ("shift", "scale", "weight"), [(1e9, 1, 1), (-1e3, 1, 1), (0, 1e-9, 1), (0, 1, 1e-6)]
)
def test_units_of_values_and_weights_do_not_matter(shift, scale, weight):
    model = CPCompleter().fit(PROBLEM.X, shift + scale * PROBLEM.y, np.full(5000, weight))
    assert np.sqrt(np.mean(((model.predict(PROBLEM.X_test) - shift) / scale - PROBLEM.truth) ** 2)) < 0.04


@pytest.mark.parametrize("seed", [2, 3, 7])
def test_the_exact_rank_leaves_no_component_behind(seed):
    problem = planted((25,) * 4, 6, 100_000, seed=seed)
    assert problem.error(CPCompleter(6, 1.0).fit(problem.X, problem.y)) < 0.03


GRID = np.argwhere(np.ones((12, 10, 8)))


@pytest.mark.parametrize("typos", [[1e5], [-1e200], [1000.0], [1e7, 1e4]])
@pytest.mark.parametrize("settings", [{}, {"rank": 2, "alpha": 1e-6, "holdout": None}])
def test_typos_are_listed_and_do_no_harm(typos, settings):
    rng = np.random.default_rng(0)
    truth = 100 + 5 * np.prod([rng.normal(size=12)[codes] for codes in GRID.T], axis=0)
    y = truth + rng.normal(0, 0.3, len(truth))
    y[: len(typos)] = typos
    model = CPCompleter(**settings).fit(GRID, y)
    assert np.abs(model.predict(GRID) - truth).max() < 1
    assert [(own.cell, own.value) for own in model.report_.outliers] == [
        ((0, 0, row), typo) for row, typo in enumerate(typos)
    ]
    assert model.report_.outliers[0].expected == pytest.approx(truth[0], abs=1)


CLEAN = {
    "a large label": lambda rng, X: np.where(X[:, 0] == 7, 1e4, 1) * rng.normal(10, 1, len(X)),
    "a large label on a peak": lambda rng, X: 100.0 ** (X == 7).sum(axis=1) * rng.normal(10, 1, len(X)),
    "rare events": lambda rng, X: 1.0 * (rng.random(len(X)) < 0.001),
    "a heavy tail": lambda rng, X: rng.lognormal(0, 1, len(X)),
    "heavy factors": lambda rng, X: np.prod([rng.lognormal(0, 1.5, 200)[codes] for codes in X.T], axis=0),
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("seed", range(4))
def test_clean_values_are_never_set_aside(kind, seed):
    X = np.argwhere(np.ones((200, 150)))
    data = read_problem(X, CLEAN[kind](np.random.default_rng(seed), X)).data
    assert set_typos_aside(data)[0] is data
