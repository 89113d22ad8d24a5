"""Errors and intervals hold for the cells that are wanted."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import expon

import tenfill
from tenfill.estimators.inputs import read_problem
from tenfill.validation.calibration import banded_quantiles
from tenfill.validation.evidence import Evidence, Trial, uncalibrated
from tenfill.validation.holdout import choose_holdout
from tenfill.validation.unit import Unit

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")


@pytest.fixture(scope="module")
def normal():
    problem = read_problem([[0, 0], [1, 1]], [0, 1])
    return uncalibrated(problem.data, choose_holdout(problem, 0))


@pytest.fixture(scope="module")
def skewed(normal):
    rng = np.random.default_rng(0)
    predicted = rng.uniform(1, 3, 40_000)
    centres, quantiles = banded_quantiles(predicted, predicted * (rng.exponential(size=40_000) - 1))
    return replace(normal, centres=centres, quantiles=quantiles)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_follow_skewed_errors_that_grow_with_the_prediction(skewed, level):
    at = np.array([1.3, 2.7])
    lower, upper = skewed.interval(at, np.ones(2), level)
    np.testing.assert_allclose(expon.cdf(upper / at) - expon.cdf(lower / at), level, atol=0.03)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.999])
def test_the_chance_above_a_limit_is_what_its_interval_leaves(skewed, level):
    at, spread = np.linspace(0, 4, 50), np.linspace(0.1, 7, 50)
    for limit, chance in zip(skewed.interval(at, spread, level), (1 + level, 1 - level), strict=True):
        np.testing.assert_allclose(skewed.chance_above(at, spread, limit), chance / 2)


def test_chances_at_the_extremes(normal):
    chances = normal.chance_above(
        np.zeros(5), np.array([1, 1, 1, 0, 0]), np.array([np.inf, -np.inf, 6, -1, 0])
    )
    np.testing.assert_allclose(chances, [0, 1, 9.8659e-10, 1, 0], rtol=1e-4)


def fill(truth, hidden, model):
    """The RMSE that is met, and which cells of the grid lie within their limits."""
    table = pl.DataFrame(np.argwhere(np.ones(truth.shape))).with_columns(
        v=np.where(hidden, np.nan, truth).ravel()
    )
    filled = tenfill.complete(table, method=model).select("v", "lower", "upper")
    mean, lower, upper = filled.to_numpy().T.reshape(3, *truth.shape)
    return np.sqrt(np.mean((mean - truth)[hidden] ** 2)), (lower <= truth) & (truth <= upper)


def test_mixed_holes_are_covered_kind_by_kind():
    rng = np.random.default_rng(0)
    truth = (
        rng.normal(size=(60, 1, 1)) + 0.5 * rng.normal(size=(60, 40, 1)) + 0.1 * rng.normal(size=(60, 40, 6))
    )
    whole = np.broadcast_to(rng.random((60, 40, 1)) < 0.15, truth.shape)
    single, model = (rng.random(truth.shape) < 0.1) & ~whole, tenfill.Completer()
    met, covered = fill(truth, whole | single, model)
    assert model.report_.holdout_rmse == pytest.approx(met, rel=0.2)
    for kind in (whole, single):
        assert covered[kind].mean() == pytest.approx(0.9, abs=0.07)


def test_the_middle_of_a_gap_is_covered_like_its_edge_also_after_loading(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(100, 400)).cumsum(axis=1)
    hidden, model = (rng.random((100, 20)) < 0.15).repeat(20, axis=1), tenfill.Completer(ordered=[1])
    met, covered = fill(truth, hidden, model)
    assert model.report_.holdout_rmse == pytest.approx(met, rel=0.2)
    for steps in ([0, 19], [9, 10]):
        assert covered[hidden & np.isin(np.arange(400) % 20, steps)].mean() == pytest.approx(0.9, abs=0.07)
    model.save(tmp_path / "model", observations=True)
    own, loaded = (
        one.predict_interval(np.argwhere(hidden)) for one in (model, tenfill.load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(own, loaded)


def test_the_error_is_that_of_the_labels_that_are_wanted():
    rng = np.random.default_rng(0)
    noisy = (np.arange(40) < 8)[:, None]
    truth = rng.normal(size=(40, 1)) + np.where(noisy, 3, 0.3) * rng.normal(size=(40, 200))
    for rows in (noisy, ~noisy):
        met, _ = fill(truth, rows & (rng.random(truth.shape) < 0.3), model := tenfill.Completer())
        assert model.report_.holdout_rmse == pytest.approx(met, rel=0.2)


@pytest.mark.parametrize("method", [tenfill.Completer, tenfill.CPCompleter])
def test_cells_between_groups_that_share_no_label_are_covered_and_doubted(method, tmp_path):
    rng, first = np.random.default_rng(0), np.arange(40) < 20
    truth = np.outer(rng.normal(5, 1, 40) + 3 * first, rng.normal(5, 1, 40)) + rng.normal(0, 0.3, (40, 40))
    hidden, model = first[:, None] != first, method()
    _, covered = fill(truth, hidden, model)
    assert covered[hidden].mean() > 0.8
    assert any("stand for 100%" in warning for warning in model.report_.warnings)
    model = method().fit(np.argwhere(~hidden), truth[~hidden])
    assert any("groups that no observation links" in warning for warning in model.report_.warnings)
    model.save(tmp_path / "model")
    lower, upper = tenfill.load(tmp_path / "model").predict_interval([[0, 1], [0, 39]])
    assert 10 * (upper - lower)[0] < (upper - lower)[1]


def test_a_model_without_spreads_keeps_narrow_intervals_on_seen_labels_beside_new_ones():
    shares = []
    for rng in map(np.random.default_rng, range(10)):  # A new label's cells are covered or missed together.
        truth = np.outer(rng.normal(5, 1, 300), rng.normal(5, 1, 12)) + rng.normal(0, 0.1, (300, 12))
        new = np.broadcast_to(rng.random((300, 1)) < 0.25, truth.shape)
        single = (rng.random(truth.shape) < 0.15) & ~new
        _, covered = fill(truth, new | single, tenfill.CPCompleter(1, 1e-4))
        shares.append([covered[new].mean(), covered[single].mean()])
    np.testing.assert_allclose(np.mean(shares, axis=0), 0.9, atol=0.05)


def test_fit_gives_wider_intervals_in_empty_fibres_though_they_are_not_its_commonest_holes():
    rng = np.random.default_rng(0)
    truth = (
        rng.normal(size=(60, 1, 1)) + 0.5 * rng.normal(size=(60, 40, 1)) + 0.1 * rng.normal(size=(60, 40, 8))
    )
    whole = np.broadcast_to(rng.random((60, 40, 1)) < 0.05, truth.shape)
    single = (rng.random(truth.shape) < 0.25) & ~whole
    model = tenfill.Completer().fit(np.argwhere(~whole & ~single), truth[~whole & ~single])
    assert model.report_.holdout == "random cells"
    for kind in (whole, single):
        lower, upper = model.predict_interval(np.argwhere(kind))
        assert 0.8 < np.mean((lower <= truth[kind]) & (truth[kind] <= upper)) < 0.99


def calibrated(holdout, problem, error):
    """The evidence of four trials that state a spread of one, and make an `error(coords)`."""
    trials = [
        Trial(train, held, held.values - error(held.coords), np.ones(len(held)))
        for train, held in holdout.splits(problem.data, 4)
    ]
    return Evidence.of(problem.data, holdout, trials)


@pytest.mark.parametrize(("labels", "upper"), [(10, (1.0, 2.0)), (1000, (0.0, 0.6))])
def test_only_many_labels_show_that_the_spread_of_a_new_one_is_too_wide(labels, upper):
    rng, X = np.random.default_rng(0), np.argwhere(np.ones((labels, 60)))
    problem = read_problem(X, rng.normal(size=len(X)))
    holdout = choose_holdout(problem, 0, ("labels", 0))
    holdout = replace(holdout, units=(*holdout.units, Unit("cells", (0, 1), weight=0.4)))
    evidence = calibrated(holdout, problem, lambda coords: rng.normal(0, 0.3, len(coords)))
    spread = evidence.calibration.widened(np.array([[1, 0, 0]]), np.ones(1))
    assert upper[0] < evidence.calibration.interval(np.zeros(1), spread, 0.9)[1][0] < upper[1]


def test_a_few_labels_that_all_err_upwards_leave_room_for_the_next_to_err_downwards():
    rng, X = np.random.default_rng(0), np.argwhere(np.ones((10, 60)))
    problem = read_problem(X, rng.normal(size=len(X)))
    holdout = choose_holdout(problem, 0, ("labels", 0))
    evidence = calibrated(holdout, problem, lambda coords: rng.normal(1, 0.1, len(coords)))
    lower, upper = evidence.calibration.interval(np.zeros(1), np.ones(1), 0.9)
    assert lower == pytest.approx(-upper, rel=0.2)


def test_few_new_labels_are_covered():
    shares = []
    for rng in map(np.random.default_rng, range(12)):
        truth = rng.normal(size=(14, 1)) + rng.normal(size=30) + rng.normal(0, 0.2, (14, 30))
        new = np.broadcast_to(np.arange(14)[:, None] < 5, truth.shape)
        shares.append(fill(truth, new, tenfill.Completer(n_jobs=1))[1][new].mean())
    assert np.mean(shares) > 0.85


@pytest.fixture(scope="module")
def ratings():
    rng, X = np.random.default_rng(0), np.argwhere(np.ones((40, 25)))
    stars = np.clip(np.rint(4 + rng.normal(0, 0.8, (40, 1)) + rng.normal(0, 0.6, (40, 25))), 1, 5)
    return tenfill.Completer(n_jobs=1).fit(X[::2], stars.ravel()[::2]), X[1::10]


@pytest.mark.parametrize("threshold", [2, 3, 4.5])
def test_a_probability_is_the_share_of_draws(ratings, threshold):
    model, X = ratings
    shares = (model.sample(X, 10_000) > threshold).mean(axis=0)
    np.testing.assert_allclose(model.probability_above(X, threshold), shares, atol=0.02)
