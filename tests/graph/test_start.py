"""The graph start on scarce rows and on ample ones, and its parts."""

from dataclasses import replace

import numpy as np
import pytest

from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.graph import magnitudes
from tenfill.graph.thinning import _one_of_each, thinned
from tenfill.inference import start
from tenfill.inference.start import graph_start


def problem(shape, rank, rows, skew=0.0, noise=0.1):
    """The layout of a CP tensor's values, whose labels' shares fall by the power `skew`, and its factors."""
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((size, rank)) for size in shape]
    shares = [(np.arange(size) + 10.0) ** -skew for size in shape]
    coords = np.column_stack([rng.choice(len(own), rows, p=own / own.sum()) for own in shares])
    values = Factors.of(factors).values(coords) / np.sqrt(rank) + noise * rng.standard_normal(rows)
    return Layout.of(
        LocalDataset(Observations(coords.astype(np.int32), values / values.std(), shape))
    ), factors


def congruences(found, factors):
    """For each true component, the product over the modes of its cosines with the nearest found one."""
    units = [[own / np.linalg.norm(own, axis=0) for own in pair] for pair in zip(found, factors, strict=True)]
    return np.abs(np.prod([ours.T @ true for ours, true in units], axis=0)).max(axis=0, initial=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_variance_sums_match_numpy(dtype):
    rng = np.random.default_rng(0)
    variances = Factors.of([rng.random((size, 11)) for size in (4, 6, 7)], dtype)
    labels, values = np.repeat([1, 3], [150, 9]), rng.standard_t(2, 159).astype(dtype)
    rows = np.array([rng.integers(4, 10, 159), rng.integers(10, 17, 159)], np.int32)
    out = np.zeros((3, 2, variances.table.shape[1]), dtype)
    magnitudes.variance_sums(variances.table, 1, np.array([0, 150, 150, 159]), rows, values, out)
    products = variances.stacked[rows].prod(axis=0)
    variance = (products * variances[0][labels]).sum(axis=1) + magnitudes._FLOOR
    scores, freedom = values**2 / variance, magnitudes._FREEDOM
    sides = np.array([scores * (freedom + 1) / (freedom + scores), np.ones(159)]) / variance
    expected = np.einsum("it,st,tr->isr", labels == np.arange(1, 4)[:, None], sides, products)
    np.testing.assert_allclose(out[:, :, :11], expected, rtol=1e-4)


def test_magnitudes_show_the_squared_factors_whatever_the_signs():
    layout, factors = problem((300,) * 3, 3, 20_000)
    rows = layout.data.collect()
    unsigned = Layout.of(LocalDataset(replace(rows, values=np.abs(rows.values))))
    variances = magnitudes.fit_variances(unsigned, 1.0, 2, np.random.default_rng(0))
    assert variances.rank == 3
    assert congruences(variances.matrices, [own**2 for own in factors]).min() > 0.8


def test_magnitudes_recover_what_a_plain_search_cannot(monkeypatch):
    layout, factors = problem((700,) * 3, 5, round(2.9 * 700**1.5))
    assert congruences(graph_start(layout, 13, np.random.default_rng(0)).matrices, factors).min() > 0.95
    monkeypatch.setattr(start, "MAX_COMPONENTS", 0)
    assert graph_start(layout, 13, np.random.default_rng(0)).rank == 0


def test_noise_gives_no_components():
    layout, _ = problem((300,) * 3, 1, 25_000, noise=1e6)
    assert graph_start(layout, 13, np.random.default_rng(0)).rank == 0


@pytest.mark.parametrize(
    ("shape", "rank", "rows", "skew"),
    [((60, 50, 40), 6, 100_000, 0), ((600,) * 3, 4, 600_000, 0), ((200,) * 3, 5, 400_000, 1.0)],
)
def test_a_sample_of_ample_rows_gives_every_component(shape, rank, rows, skew):
    layout, factors = problem(shape, rank, rows, skew)
    found = graph_start(layout, rank, np.random.default_rng(0), spare=False)
    assert congruences(found.matrices, factors).min() > 0.95


def test_the_errors_of_a_sample_are_not_taken_for_components():
    layout, _ = problem((700,) * 3, 2, 560_000)
    assert graph_start(layout, 13, np.random.default_rng(0)).rank == 2


def test_thinning_takes_a_row_from_each_stretch_wherever_the_parts_end():
    rows = Observations(np.zeros((7000, 2), np.int32), np.arange(7000.0), (1, 1))
    kept = thinned(LocalDataset(rows), 1000).collect().values
    np.testing.assert_array_equal(kept // 7, np.arange(1000))
    assert np.bincount(kept.astype(int) % 7).min() > 100
    halves = [_one_of_each(rows.take(slice(a, b)), a, 7).values for a, b in ((0, 2504), (2504, 7000))]
    np.testing.assert_array_equal(np.concatenate(halves), kept)
