"""The step behind regular times, and none behind others."""

import numpy as np
import pytest

from tenfill.table.steps import regular_step

pytestmark = pytest.mark.filterwarnings("error")

START, HOUR, DAY = 1_704_067_200.0, 3600.0, 86400.0  # A Monday's midnight.
K = np.arange(2000)


@pytest.mark.parametrize(
    ("ticks", "step"),
    [
        (K, HOUR),
        (K[:2], DAY),
        (np.array([0, 1, 3]), DAY),
        (K[K % 7 < 5], DAY),
        (K[K % 7 < 2], DAY),
        (K[K % 24 < 9], HOUR),
        (K[K % 24 < 2], HOUR),
        (np.add.outer(1440 * K[:30], K[:60]).ravel(), 60.0),
        (np.r_[K, 10**6 + K], 300.0),
        (K, 0.1),
        (K, 7 * DAY),
    ],
)
def test_exact_lattices(ticks, step):
    assert regular_step(START + step * ticks) == (START, step)


@pytest.mark.parametrize("series", [1, 2, 5, 60])
@pytest.mark.parametrize("seed", range(12))
def test_jitter_gaps_and_strays(series, seed):
    rng = np.random.default_rng([seed, series])
    step, length = rng.choice([60.0, 300.0, 900.0, HOUR]), rng.choice([60, 400, 2000])
    ticks = K[:length][rng.random(length) < rng.uniform(0.6, 1)]
    ticks[len(ticks) // 2 :] += rng.choice([0, 3 * length])
    jitter = rng.uniform(-2, 2, series) + rng.uniform(-3, 3, (len(ticks), series))
    times = np.unique(np.round(START + step * ticks[:, None] + jitter, rng.choice([0, 3])))
    strays = rng.uniform(times[0], times[-1], int(len(times) * rng.choice([0, 0.03])))
    origin, found = regular_step(rng.permutation(np.r_[times, strays, np.nan]))
    assert found == step
    assert abs(origin - START - step * ticks[0]) <= 4


@pytest.mark.parametrize("seed", range(30))
def test_irregular_times_have_no_step(seed):
    rng = np.random.default_rng(seed)
    gaps = rng.gamma(rng.choice([0.5, 1, 5]), HOUR, rng.choice([5, 12, 100, 3000]))
    assert regular_step(START + np.round(gaps.cumsum())) is None


def test_too_few_positions_have_no_step():
    for positions in ([], [3.0], [3.0, 3.0, np.nan]):
        assert regular_step(np.array(positions)) is None


def test_months_step_by_their_mean_length():
    months = np.arange("2000-01", "2020-01", dtype="M8[M]").astype("M8[s]").astype(float)
    assert regular_step(months)[1] == pytest.approx(365.25 * DAY / 12, rel=1e-3)


def test_local_midnights_step_by_a_day():
    assert regular_step(START + DAY * K[:200] - HOUR * (K[:200] > 90))[1] == DAY
