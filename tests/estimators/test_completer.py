"""Completer: accuracy, robustness and honesty."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from synthetic import low_rank, planted, with_holes

from tenfill import Completer, TenfillWarning
from tenfill.inference.gibbs import Chain

PROBLEM = planted((30, 25, 20), 3, 6000)


@pytest.fixture(scope="module")
def model():
    return Completer().fit(PROBLEM.X, PROBLEM.y)


def coverage(model, X, observed, level=0.9):
    lower, upper = model.predict_interval(X, level)
    return np.mean((lower <= observed) & (observed <= upper))


def test_the_report_and_the_intervals_match_new_observations(model):
    observed = PROBLEM.truth + 0.1 * np.random.default_rng(1).standard_normal(3000)
    report = model.report_
    assert report.holdout_rmse == pytest.approx(
        np.std(observed - model.predict(PROBLEM.X_test)), abs=3 * report.holdout_rmse_se
    )
    assert report.baselines["mean"] == pytest.approx(1, abs=0.1)
    assert (report.rank, report.converged, report.warnings, report.outliers) == (3, True, [], [])
    for level in (0.5, 0.9):
        assert coverage(model, PROBLEM.X_test, observed, level) == pytest.approx(level, abs=0.04)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e200)])
def test_units_do_not_matter(model, shift, scale):
    moved = Completer().fit(PROBLEM.X, shift + scale * PROBLEM.y)
    error = np.sqrt(np.mean(((moved.predict(PROBLEM.X_test) - shift) / scale - PROBLEM.truth) ** 2))
    assert error == pytest.approx(PROBLEM.error(model), rel=0.05)


@pytest.mark.parametrize("ordered", [None, [0, 1]])
@pytest.mark.parametrize(
    "tensor",
    [
        low_rank((20, 20, 20), 3),
        low_rank((20, 20, 20), 3, positive=True),
        np.einsum("i,j,k", *np.arange(1.0, 19).reshape(3, 6)),
    ],
)
def test_noiseless_data_come_back(tensor, ordered):
    problem = with_holes(tensor, 0.3)
    assert problem.error(Completer(ordered=ordered).fit(problem.X, problem.y)) < 1e-4 * tensor.std()


@pytest.mark.parametrize(
    "problem", [PROBLEM, *(planted((15, 12, 10), 2, 700, seed=seed) for seed in range(3))]
)
def test_one_gross_outlier_is_listed_and_does_little_harm(problem):
    y = problem.y.copy()
    y[11] += 1000
    clean, spoiled = Completer().fit(problem.X, problem.y), Completer().fit(problem.X, y)
    assert problem.error(spoiled) < 1.5 * problem.error(clean)
    assert [(found.cell, found.value) for found in spoiled.report_.outliers] == [
        (tuple(problem.X[11]), y[11])
    ]


@pytest.mark.parametrize("share", [0.01, 0.08])
def test_many_outliers_do_little_harm(model, share):
    rng = np.random.default_rng(0)
    y = PROBLEM.y + (rng.random(6000) < share) * rng.choice([-10, 10], 6000)
    assert PROBLEM.error(Completer().fit(PROBLEM.X, y)) < 2 * PROBLEM.error(model)


def test_skewed_noise_gets_its_mean_not_its_median():
    noise = np.random.default_rng(0).lognormal(0, 1, 6000) * 0.3
    predicted = Completer().fit(PROBLEM.X, PROBLEM.y + noise).predict(PROBLEM.X_test)
    assert np.mean(predicted - PROBLEM.truth) == pytest.approx(noise.mean(), abs=0.03)


def test_rare_events_get_their_rate():
    y = np.random.default_rng(0).random(6000) < 0.015
    assert Completer().fit(PROBLEM.X, y).predict(PROBLEM.X_test).mean() == pytest.approx(y.mean(), rel=0.25)


def test_intervals_follow_noise_that_varies_by_label():
    rng, loud = np.random.default_rng(0), PROBLEM.X_test[:, 2] < 5
    model = Completer().fit(PROBLEM.X, PROBLEM.y + 0.4 * (PROBLEM.X[:, 2] < 5) * rng.standard_normal(6000))
    widths = np.subtract(*model.predict_interval(PROBLEM.X_test)[::-1])
    assert widths[loud].mean() > 2.5 * widths[~loud].mean()


def test_bounds():
    problem = with_holes(np.maximum(low_rank((20, 20, 10), 2), 0), 0.6)
    lowest = {
        str(bounds): Completer(bounds=bounds)
        .fit(problem.X, problem.y)
        .predict_interval(problem.X_test)[0]
        .min()
        for bounds in ("auto", None)
    }
    assert lowest["auto"] == 0 > lowest["None"]
    model = Completer(bounds=(None, 0.5)).fit(problem.X, problem.y)
    assert max(model.predict(problem.X_test).max(), model.sample(problem.X_test, 5).max()) == 0.5
    with pytest.raises(ValueError, match="bounds"):
        Completer(bounds=(1, 0)).fit(problem.X, problem.y)


def test_dates_are_ordered_by_themselves_and_absent_days_are_interpolated():
    rng = np.random.default_rng(0)
    days = np.sort(rng.choice(200, 120, replace=False))
    cells = np.array(list(itertools.product(range(10), days)))
    values = rng.uniform(1, 2, 10)[cells[:, 0]] * np.sin(cells[:, 1] / 12)
    frame = pd.DataFrame({"site": cells[:, 0], "day": np.datetime64("2024-01-01") + cells[:, 1]})
    absent = np.isin(cells[:, 1], days[5::10])
    errors = {}
    for ordered in (None, False):
        model = Completer(ordered=ordered).fit(
            frame[~absent], (values + 0.05 * rng.standard_normal(1200))[~absent]
        )
        with pytest.warns(TenfillWarning, match="12 label") if ordered is False else nullcontext():
            errors[ordered] = np.std(model.predict(frame[absent]) - values[absent])
    assert errors[None] < 0.06 < 0.5 < errors[False]


def test_what_is_local_to_a_fibre_is_used():
    walks = np.cumsum(np.random.default_rng(0).standard_normal((300, 60)), axis=1)
    problem = with_holes(walks, 0.3)
    assert (
        problem.error(Completer(ordered=[1]).fit(problem.X, problem.y)) < 0.95
    )  # The best possible is about 0.85.


def test_missing_fibres_get_an_honest_error_and_single_cells_narrower_intervals():
    rng = np.random.default_rng(0)
    tensor = (
        low_rank((40, 40, 12), 2)
        + 0.5 * rng.standard_normal((40, 40, 1))
        + 0.1 * rng.standard_normal((40, 40, 12))
    )
    whole, single = (
        np.broadcast_to(rng.random((40, 40, 1)) < 0.3, tensor.shape),
        rng.random(tensor.shape) < 0.1,
    )
    problem = with_holes(tensor, whole | single)
    model = Completer().fit(problem.X, problem.y)
    error = np.sqrt(np.mean((model.predict(np.argwhere(whole)) - tensor[whole]) ** 2))
    assert model.report_.holdout_rmse == pytest.approx(error, rel=0.2)
    for hidden in (whole, single & ~whole):
        assert coverage(model, np.argwhere(hidden), tensor[hidden]) == pytest.approx(0.9, abs=0.06)


def test_symmetric_groups_give_one_answer_for_both_orders():
    rng = np.random.default_rng(0)
    effect = rng.standard_normal((12, 1)) * np.arange(1, 4)
    X = np.array([cell for cell in itertools.product(range(12), range(3), repeat=2) if cell[0] < cell[2]])
    y = effect[X[:, 0], X[:, 1]] * effect[X[:, 2], X[:, 3]]
    model = Completer(symmetric=[(0, 1), (2, 3)]).fit(X[::2], y[::2])
    swapped = model.predict_with_interval(X[1::2][:, [2, 3, 0, 1]])
    np.testing.assert_array_equal(swapped, model.predict_with_interval(X[1::2]))
    assert np.std(swapped[0] - y[1::2]) < 0.01 * y.std()


def test_joint_draws_give_intervals_for_totals():
    rng = np.random.default_rng(0)
    tensor = rng.standard_normal((200, 1)) + rng.standard_normal(30) + rng.standard_normal((200, 30))
    hidden = rng.permuted(np.broadcast_to(np.arange(30) >= 5, (200, 30)), axis=1)
    problem = with_holes(tensor, hidden)
    draws = Completer().fit(problem.X, problem.y).sample(problem.X_test, 400)
    assert draws.shape == (400, 5000)
    lower, upper = np.quantile(draws.reshape(400, 200, 25).sum(axis=2), [0.05, 0.95], axis=0)
    totals = problem.truth.reshape(200, 25).sum(axis=1)
    assert (
        0.8 < np.mean((lower <= totals) & (totals <= upper)) < 0.97
    )  # Independent draws would cover about 0.55.


def test_pure_noise_is_reported_as_such():
    report = Completer().fit(PROBLEM.X, np.random.default_rng(0).standard_normal(6000)).report_
    assert any("does not beat" in warning for warning in report.warnings)


def test_a_spent_time_budget_stops_the_sweeps_and_says_so(monkeypatch):
    sweeps, sweep = [], Chain.sweep
    monkeypatch.setattr(Chain, "sweep", lambda *args: sweeps.append(sweep(*args)))
    model = Completer(time_budget=1e-9).fit(PROBLEM.X, PROBLEM.y)
    assert len(sweeps) <= 8
    assert not model.report_.converged
    assert any("not converged" in warning for warning in model.report_.warnings)
    assert PROBLEM.error(model) < 0.5


@pytest.mark.parametrize("symmetric", [None, (0, 1)])
def test_update_learns_new_labels_about_as_well_as_a_refit(symmetric):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((60, 3))
    problem = with_holes(
        np.einsum("ir,jr,kr->ijk", shared, shared, rng.standard_normal((10, 3))), 0.7, noise=0.3
    )
    late = np.isin(problem.X[:, :2], [7, 33]).any(axis=1) if symmetric else np.isin(problem.X[:, 0], [7, 33])
    model = Completer(symmetric=symmetric).fit(problem.X[~late], problem.y[~late])
    assert model.update(problem.X[late], problem.y[late]) is model
    refit = Completer(symmetric=symmetric).fit(problem.X, problem.y)
    for rows in (np.isin(problem.X_test[:, 0], [7, 33]), slice(None)):
        part = problem._replace(X_test=problem.X_test[rows], truth=problem.truth[rows])
        assert part.error(model) < 1.15 * part.error(refit)


def test_update_moves_known_labels_by_the_weight_of_the_evidence():
    rng = np.random.default_rng(0)
    X = np.argwhere(np.ones((30, 200)))
    y = rng.standard_normal(30)[X[:, 0]] + rng.standard_normal(6000)
    early = (X[:, 0] > 0) | (X[:, 1] < 100)
    model = Completer().fit(X[early], y[early])
    before = model.predict(X[X[:, 0] == 0]).mean()
    model.update(X[~early], before + 1 + rng.standard_normal(100))
    assert model.predict(X[X[:, 0] == 0]).mean() - before == pytest.approx(0.5, abs=0.2)


def test_update_refuses_what_a_model_of_constants_cannot_learn():
    model = Completer().fit(PROBLEM.X[:200], np.ones(200))
    with pytest.raises(ValueError, match="Refit"):
        model.update([[99, 0, 0]], [5.0])


def test_updates_from_several_threads_lose_no_row():
    model = Completer().fit(PROBLEM.X[:1500], PROBLEM.y[:1500])
    before = model.model_.mass.sum()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda label: model.update([[label, 0, 0]], [1.0]), range(100, 124)))
    assert set(range(100, 124)) <= set(model.labels_[0])
    assert model.model_.mass.sum() == before + 3 * 24
