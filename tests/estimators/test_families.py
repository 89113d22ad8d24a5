"""Completer on counts, zeros and ones, skewed values, and labels of any size."""

import copy

import numpy as np
import pytest
from scipy.special import expit
from synthetic import low_rank

from tenfill import Completer, InputError
from tenfill.inference.gibbs import Chain

SHAPE = (30, 20, 10)
CELLS = np.indices(SHAPE).reshape(3, -1).T
SIGNAL = low_rank(SHAPE, 2).ravel().clip(-3, 3)
HIDDEN = np.random.default_rng(1).random(len(CELLS)) < 0.3
KINDS = {
    "binary": lambda rng: (mean := expit(2 * SIGNAL - 1), 1.0 * (rng.random(len(mean)) < mean)),
    "count": lambda rng: (mean := 0.3 * np.exp(SIGNAL), 1.0 * rng.poisson(mean)),
    "positive": lambda rng: (mean := np.exp(0.6 * SIGNAL), mean * rng.gamma(4, 1 / 4, len(mean))),
}


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def filled(cells, values, hidden, **settings):
    model = Completer(**settings).fit(cells[~hidden], values[~hidden])
    return model, *model.predict_with_interval(cells[hidden])


def grid(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    mean, values = KINDS[request.param](np.random.default_rng(0))
    return request.param, Completer().fit(CELLS[~HIDDEN], values[~HIDDEN]), mean[HIDDEN], values[HIDDEN]


def test_the_family_is_found_and_estimates_are_means(fitted):
    family, model, mean, _ = fitted
    estimates = model.predict(CELLS[HIDDEN])
    assert model.family_ == family
    assert estimates.mean() == pytest.approx(mean.mean(), rel=0.07)
    assert rmse(estimates, mean) < 0.55 * mean.std()


def test_intervals_and_draws_take_only_possible_values(fitted):
    family, model, _, values = fitted
    lower, upper = model.predict_interval(CELLS[HIDDEN])
    assert np.mean((lower <= values) & (values <= upper)) > 0.87
    found = np.concatenate([lower, upper, model.sample(CELLS[HIDDEN], 5).ravel()])
    assert found.min() >= 0
    assert (found % 1 == 0).all() == (family != "positive")
    assert (found.max() == 1) == (family == "binary")


def test_draws_add_up_to_the_estimates(fitted):
    model = fitted[1]
    assert model.sample(CELLS[HIDDEN], 200).mean() == pytest.approx(
        model.predict(CELLS[HIDDEN]).mean(), rel=0.04
    )


@pytest.mark.parametrize("threshold", [0, 0.7, 2])
def test_probabilities_are_calibrated(fitted, threshold):
    _, model, _, values = fitted
    chances = model.probability_above(CELLS[HIDDEN], threshold)
    for rows in np.array_split(np.argsort(chances), 3):
        assert chances[rows].mean() == pytest.approx(np.mean(values[rows] > threshold), abs=0.06)


def test_a_probability_is_the_estimate_of_a_one():
    model = Completer().fit(CELLS[:900], SIGNAL[:900] > 0)
    np.testing.assert_allclose(model.probability_above(CELLS[:900], 0.5), model.predict(CELLS[:900]))
    assert model.probability_above(CELLS[:2], [-1, 1]).tolist() == [1, 0]
    with pytest.raises(InputError, match="threshold"):
        model.probability_above(CELLS[:2], [1, 2, 3])


def test_update_learns_a_new_label_in_any_family(fitted):
    family, model, *_ = fitted
    mean, values = KINDS[family](np.random.default_rng(0))
    rows = CELLS[:, 0] == np.argmax(mean.reshape(SHAPE).std(axis=(1, 2)))
    new = CELLS[rows] * [0, 1, 1] + [99, 0, 0]
    model = copy.deepcopy(model).update(new, values[rows])
    assert rmse(model.predict(new), mean[rows]) < 0.7 * mean[rows].std()
    with pytest.raises(InputError, match="Refit"):
        model.update(new[:1], [-1.0])


@pytest.mark.parametrize(("family", "value"), [("positive", -1), ("count", 0.5), ("binary", 2), ("other", 1)])
def test_a_family_that_the_values_rule_out_is_refused(family, value):
    with pytest.raises(InputError, match="family"):
        Completer(family=family).fit(CELLS[:40], [value, *[0, 1] * 19, 1])


@pytest.mark.parametrize("sign", [1, -1])
def test_one_large_label_is_signal(sign):
    rng, cells = np.random.default_rng(0), grid(500, 9)
    sizes = np.where(np.arange(500) == 3, 300, rng.uniform(8, 12, 500))[cells[:, 0]]
    truth = sizes * rng.uniform(0.8, 1.2, 9)[cells[:, 1]] * sign
    hidden = (cells == [3, 4]).all(axis=1)
    model, mean, *_ = filled(cells, truth * rng.normal(1, 0.02, len(truth)), hidden)
    assert mean == pytest.approx(truth[hidden], rel=0.05)
    assert model.report_.outliers == []


@pytest.mark.parametrize(("spread", "size"), [(0, 50), (0, 1e-3), (4, 1e-4), (4, 3)])
@pytest.mark.parametrize("kind", ["real", "skewed"])
def test_update_learns_the_size_of_a_new_label(kind, spread, size):
    rng = np.random.default_rng(0)
    sizes = np.append(size, rng.lognormal(0, spread, SHAPE[0] - 1))[CELLS[:, 0]]
    truth = sizes * (SIGNAL - 8 if kind == "real" else np.exp(0.5 * SIGNAL))
    values, new = truth * rng.normal(1, 0.03, len(truth)), CELLS[:, 0] == 0
    model = Completer().fit(CELLS[~new], values[~new]).update(CELLS[new & ~HIDDEN], values[new & ~HIDDEN])
    mean, lower, upper = model.predict_with_interval(CELLS[new & HIDDEN])
    assert np.median(np.abs(mean / truth[new & HIDDEN] - 1)) < 0.05
    assert np.mean((lower <= values[new & HIDDEN]) & (values[new & HIDDEN] <= upper)) > 0.75


def test_a_peak_that_a_slice_shares_is_signal():
    rng, cells = np.random.default_rng(0), grid(15, 200)
    truth = rng.uniform(50, 90, 15)[cells[:, 0]] * np.where(
        cells[:, 1] == 40, 12, rng.uniform(0.9, 1.1, 200)[cells[:, 1]]
    )
    hidden = (cells[:, 1] == 40) & (cells[:, 0] < 3)
    assert filled(cells, truth * rng.normal(1, 0.03, len(truth)), hidden)[1] == pytest.approx(
        truth[hidden], rel=0.05
    )


def test_quantities_of_any_level_and_noise_each_beat_their_own_mean():
    rng, cells = np.random.default_rng(0), grid(12, 40, 4)
    pattern = (low_rank((12, 40, 1), 2) + 0.3 * rng.standard_normal((12, 40, 4))).ravel()
    values = (
        np.array([3e-6, 7, 1e5, -40])[cells[:, 2]] + np.array([1e-6, 0.2, 30, 900])[cells[:, 2]] * pattern
    )
    hidden = rng.random(len(cells)) < 0.2
    _, mean, lower, upper = filled(cells, values, hidden)
    for rows in cells[hidden, 2] == np.arange(4)[:, None]:
        truth = values[hidden][rows]
        assert rmse(mean[rows], truth) < 0.6 * truth.std()
        assert np.mean((lower[rows] <= truth) & (truth <= upper[rows])) > 0.8


def test_a_heavy_tail_keeps_its_share_of_the_mean_and_a_lone_typo_has_none():
    rng = np.random.default_rng(0)
    usual = np.exp(0.4 * SIGNAL) * rng.gamma(16, 1 / 16, len(CELLS))
    claims = usual * np.where(rng.random(len(CELLS)) < 0.03, 60, 1)
    assert filled(CELLS, claims, HIDDEN)[1].mean() == pytest.approx(claims[~HIDDEN].mean(), rel=0.15)
    typo = np.where(np.arange(len(CELLS)) == np.flatnonzero(~HIDDEN)[5], 1e5, usual)
    assert filled(CELLS, typo, HIDDEN)[1].mean() == pytest.approx(usual[HIDDEN].mean(), rel=0.03)


@pytest.mark.parametrize("tied", [0.4, 0.49, 0.51, 0.7, 0.95])
def test_tied_values_do_not_make_the_others_outliers(tied):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(len(CELLS)) < tied, 0, 3 + 2 * SIGNAL)
    model, mean, *_ = filled(CELLS, values - 1, HIDDEN)
    assert rmse(mean + 1, (1 - tied) * (3 + 2 * SIGNAL[HIDDEN])) < 0.25 * values.std()
    assert len(model.report_.outliers) < 5


def test_series_that_are_copies_do_not_spoil_the_others():
    rng = np.random.default_rng(0)
    common = rng.standard_normal(200).cumsum()
    series = common + np.vstack([np.zeros((8, 200)), 0.5 * rng.standard_normal((4, 200))])
    cells, hidden = grid(12, 200), rng.random(2400) < 0.2
    model, mean, *_ = filled(cells, series.ravel(), hidden)
    is_copy = cells[hidden, 0] < 8
    assert rmse(mean[is_copy], series.ravel()[hidden][is_copy]) < 0.1
    assert rmse(mean[~is_copy], series.ravel()[hidden][~is_copy]) < 0.6
    assert model.report_.outliers == []


@pytest.mark.parametrize("seed", range(5))
def test_tiny_and_binary_tables_have_no_outliers(seed):
    rng = np.random.default_rng(seed)
    tiny = Completer().fit(grid(3, 3)[1:], np.rint(rng.normal(700, 100, 8)))
    assert (
        tiny.report_.outliers == Completer().fit(grid(12, 12), rng.random(144) < 0.1).report_.outliers == []
    )


def test_a_fit_that_breaks_down_falls_back_on_a_baseline(monkeypatch):
    def spoil(chain, *_):
        chain.factors.stacked[:] = np.random.default_rng(chain.seed).normal(0, 3, chain.factors.stacked.shape)
        chain.sweeps += 1

    monkeypatch.setattr(Chain, "sweep", spoil)
    values = CELLS[:, 0] + np.random.default_rng(0).standard_normal(len(CELLS))
    model, mean, lower, upper = filled(CELLS, values, HIDDEN)
    assert rmse(mean, values[HIDDEN]) < 1.1
    assert model.report_.holdout_rmse < 1.02 * min(model.report_.baselines.values())
    assert np.mean((lower <= values[HIDDEN]) & (values[HIDDEN] <= upper)) > 0.85


def test_ratings_stay_on_their_scale():
    ratings = np.random.default_rng(0).normal(4.3 + 0.5 * SIGNAL[:600], 1).round().clip(2, 5)
    model = Completer().fit(CELLS[:600], ratings)
    found = np.concatenate([*model.predict_with_interval(CELLS[:600], 0.99), *model.sample(CELLS[:600], 20)])
    assert found.min() >= 1
    assert found.max() == 5
