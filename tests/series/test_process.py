"""The process and its parts, against dense linear algebra and planted truths."""

import numpy as np
import pytest
from series.examples import wandering

from tenfill.series.blend import blend, widths
from tenfill.series.correlation import Correlation
from tenfill.series.cycles import Cycles, find_periods
from tenfill.series.groups import group_series
from tenfill.series.markov import MarkovFactor
from tenfill.series.process import forecast
from tenfill.series.spectrum import Frequencies, Spectrum
from tenfill.series.trend import seasons, slopes


def spectrum_of(seed, periods=(), length=48):
    rng = np.random.default_rng(seed)
    series = wandering(rng, (3, length), 0.7)
    series[1] += np.roll(series[0], 1)
    return Spectrum.of(series[None].astype(np.float32), Frequencies(length, periods), slice(None), None)


def dense_precision(spectrum):
    units = np.eye(3 * spectrum.frequencies.length, dtype=np.float32)
    return np.array([spectrum.precision(unit.reshape(3, -1)).ravel() for unit in units], float)


@pytest.mark.parametrize(("seed", "periods"), [(0, ()), (1, (4,)), (2, (4, 12))])
def test_the_holes_get_their_conditional_means(seed, periods):
    spectrum, rng = spectrum_of(seed, periods), np.random.default_rng(seed)
    precision, holes = dense_precision(spectrum), rng.random((3, 48)) < 0.3
    holes[:, 20:26] = True
    series, flat = rng.standard_normal((3, 48)).astype(np.float32), holes.ravel()
    exact = -np.linalg.solve(precision[flat][:, flat], precision[flat][:, ~flat] @ series[~holes])
    means = forecast(series, holes, spectrum)[0]
    assert np.abs(precision - precision.T).max() < 1e-4 * precision.max()
    assert np.diag(precision)[::48] == pytest.approx(spectrum.own_precisions, rel=0.1)
    assert means[holes] == pytest.approx(exact, abs=0.02)
    assert (means[~holes] == series[~holes]).all()


def test_a_perturbation_has_the_precision_as_its_covariance():
    spectrum, rng = spectrum_of(0, (4,), 24), np.random.default_rng(0)
    precision = dense_precision(spectrum)
    draws = np.array([spectrum.perturbation(rng).ravel() for _ in range(4000)])
    assert np.abs(np.cov(draws.T) - precision).max() < 0.12 * precision.max()


@pytest.mark.parametrize("seed", range(4))
def test_the_markov_factor_is_that_of_the_autoregression(seed):
    spectrum, rng = spectrum_of(seed), np.random.default_rng(seed)
    holes = rng.random((3, 48)) < 0.5
    holes[:, 0] = False
    same, lagged = spectrum.autocovariances()
    same += 1e-4 * np.diag(np.diag(same))
    step = lagged @ np.linalg.inv(same)
    whitening = np.kron(np.eye(3), np.eye(49, 48)) - np.kron(step, np.eye(49, 48, -1))
    precision = whitening.T @ np.kron(np.linalg.inv(same - step @ lagged.T), np.eye(49)) @ whitening
    factor = MarkovFactor.of(spectrum, holes)
    inverse, vector = np.linalg.inv(precision[factor.cells][:, factor.cells]), rng.random(holes.sum())
    assert factor.solve(vector) == pytest.approx(inverse @ vector, rel=1e-4)
    assert factor.variances() == pytest.approx(np.diag(inverse))


@pytest.mark.parametrize("periods", [(), (5,), (13,), (24,), (10, 70)])
@pytest.mark.parametrize("kept", [0.0, 0.98])
def test_periods_are_found_where_there_are_any(periods, kept):
    rng = np.random.default_rng(len(periods))
    values = wandering(rng, (4, 700), kept)
    for period in periods:
        values += np.resize(rng.standard_normal((period, 4)), (700, 4)).T * 0.8
    values[rng.random(values.shape) < 0.2] = np.nan
    assert find_periods(values) == periods


def test_a_slope_is_kept_only_where_it_is_more_than_wandering():
    rng = np.random.default_rng(0)
    walks = rng.standard_normal((50, 300)).cumsum(axis=1)
    assert np.abs(slopes(walks, 1)).mean() < 0.3 * np.abs(walks[:, -1] / 300).mean()
    assert np.median(slopes(walks + 0.5 * np.arange(300), 1)) == pytest.approx(0.5, abs=0.05)


def test_the_seasons_hold_what_the_years_agree_on():
    rng, days = np.random.default_rng(0), np.arange(1461)
    truth = np.cos(2 * np.pi * days / 365.25) * np.ones((3, 1))
    assert np.std(seasons(truth + rng.standard_normal(truth.shape), 365.25) - truth) < 0.2


def test_groups_keep_alike_series_together():
    rng = np.random.default_rng(0)
    kinds = rng.permutation(120) % 2
    values = wandering(rng, (2, 300), 0.8)[kinds] + 0.5 * rng.standard_normal((120, 300))
    groups = group_series(values.astype(np.float32), Cycles())
    assert sorted(np.concatenate(groups)) == list(range(120))
    assert [len(set(kinds[rows])) for rows in groups] == [1, 1]


def test_a_blend_leaves_its_prior_only_on_evidence():
    rng, prior = np.random.default_rng(0), np.array([0.5, 0.5])
    errors = rng.standard_normal((2, 4000)) * [[1], [3]]
    assert blend(errors, prior, [np.arange(4000)]) == pytest.approx([0.9, 0.1], abs=0.03)
    assert blend(errors[:, :3], prior, [np.arange(3)])[0] < 0.85


def test_the_spread_that_follows_the_errors_is_chosen():
    rng = np.random.default_rng(0)
    right, wrong = np.exp(rng.standard_normal((2, 5000)))
    found = widths(2 * right * rng.laplace(0, 0.5**0.5, 5000), np.array([right, wrong]))
    assert found == pytest.approx([2, 0], abs=0.15)


def test_draws_run_together_as_the_errors_did():
    rng = np.random.default_rng(0)
    errors = 0.6 * wandering(rng, (4000,), 0.9) + 0.8 * wandering(rng, (8, 4000), 0.5)
    correlation = Correlation.of([errors], [np.zeros(4000, np.int8)])
    series, steps = np.divmod(np.arange(8 * 20), 20)
    draws = correlation.draws(series, steps, 0 * steps, 4000, rng)
    assert draws.std(axis=0) == pytest.approx(1, abs=0.06)
    assert draws.sum(axis=1).std() == pytest.approx(
        errors.reshape(8, -1, 20).sum(axis=(0, 2)).std(), rel=0.15
    )
