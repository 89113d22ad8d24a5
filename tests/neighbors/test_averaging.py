"""Averages over neighbourhoods, against the definition written in plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.neighbors.averaging import Neighborhoods
from tenfill.neighbors.distances import LONG_MODE, DistanceTable, Embedding


def problem(shape, symmetric, rows, share, seed, table=False):
    rng = np.random.default_rng(seed)
    symmetry = Symmetry.parse(symmetric, len(shape), int)
    coords = rng.integers(shape, size=(rows, len(shape)), dtype=np.int32)
    observed = Observations(coords, 5 + rng.normal(size=rows), shape, rng.uniform(0.5, 2, rows))
    spaces = [Embedding(rng.normal(size=(size, 2))) for size in shape]
    if table:  # As trees give them: not a metric, and often negative.
        noise = [rng.normal(size=(size, size)) * (1 - np.eye(size)) for size in shape]
        spaces = [DistanceTable(half + half.T) for half in noise]
    distances = tuple(spaces[symmetry.orbit(mode)[0]] for mode in range(len(shape)))
    thresholds = np.array([space.threshold(share) for space in distances])
    cells = rng.integers(-1, shape, size=(150, len(shape)), dtype=np.int32)
    return LocalDataset(observed), Neighborhoods(distances, thresholds, symmetry), cells


def plain_weights(observed, neighborhoods, thresholds, cell):
    inside = np.zeros(len(observed))
    for swap in neighborhoods.symmetry.swaps:
        near = np.ones(len(observed), bool)
        for mode, label in enumerate(cell):
            labels = observed.coords[:, swap[mode]]
            if label >= 0:
                row = neighborhoods.distances[mode].between(np.array([label]))[0]
                near &= (row[labels] <= thresholds[mode]) | (labels == label)
        inside += near
    return inside * observed.mass


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.15, 0.6, 1.0])
@pytest.mark.parametrize(
    ("shape", "symmetric"),
    [
        ((30, 20), None),
        ((9, 14, 11), None),
        ((12, 12, 12), (0, 1, 2)),
        ((8, 1, 8), (0, 2)),
        ((6, 3, 6, 3, 4), [(0, 1), (2, 3)]),
        ((3, 4, 2, 5, 3, 1, 4, 3), None),
    ],
)
def test_estimates_and_explanations_equal_the_definition(shape, symmetric, share, table):
    data, neighborhoods, cells = problem(shape, symmetric, 200, share, len(shape), table)
    estimates = neighborhoods.estimate(data, cells)
    for cell, estimate in zip(cells[:12], estimates, strict=False):
        found, thresholds = neighborhoods.explain(data, cell)
        weights = plain_weights(data.observations, neighborhoods, thresholds, cell)
        assert estimate == pytest.approx(np.average(data.observations.values, weights=weights))
        np.testing.assert_allclose(found.weights, weights[weights > 0] / weights.sum())
        np.testing.assert_array_equal(found.values, data.observations.values[weights > 0])
        empty = not plain_weights(data.observations, neighborhoods, neighborhoods.thresholds, cell).any()
        assert (thresholds > neighborhoods.thresholds).any() == empty


def test_the_whole_tensor_is_a_ratio_of_mode_products():
    shape = (21, 19, 23)
    data, neighborhoods, _ = problem(shape, None, 5000, 0.5, 0)
    observed = data.observations
    near = [
        (space.between(np.arange(len(space))) <= threshold).astype(float)
        for space, threshold in zip(neighborhoods.distances, neighborhoods.thresholds, strict=True)
    ]
    dense = np.zeros((2, *shape))
    np.add.at(dense[0], tuple(observed.coords.T), observed.mass)
    np.add.at(dense[1], tuple(observed.coords.T), observed.mass * observed.values)
    weight, total = np.einsum("sabc,ua,vb,wc->suvw", dense, *near, optimize=True).reshape(2, -1)
    estimates = neighborhoods.estimate(data, np.argwhere(np.ones(shape)).astype(np.int32))
    np.testing.assert_allclose(estimates[weight > 0], total[weight > 0] / weight[weight > 0])


def test_swapped_cells_get_the_same_estimate():
    data, neighborhoods, cells = problem((25, 25, 25), (0, 1, 2), 300, 0.1, 0)
    swapped = np.random.default_rng(0).permuted(cells, axis=1)
    np.testing.assert_array_equal(neighborhoods.estimate(data, cells), neighborhoods.estimate(data, swapped))


def test_the_index_of_a_long_mode_finds_what_all_pairs_would():
    points = np.random.default_rng(0).normal(size=(LONG_MODE + 500, 3))
    space, labels = Embedding(points), np.arange(0, len(points), 9)
    threshold = 0.05
    lists = space.lists(labels, threshold)
    found = np.array([lists.labels_near(cell) for cell in range(len(labels))])
    np.testing.assert_array_equal(found, cdist(points[labels], points, "sqeuclidean") <= threshold)


def test_wide_neighbourhoods_of_a_long_mode_are_short_lists_of_nearly_the_right_labels():
    points = np.random.default_rng(0).random((20_000, 2))
    space, labels = Embedding(points), np.arange(50)
    threshold = space.threshold(0.05)
    lists = space.lists(labels, threshold)
    found = np.array([lists.labels_near(cell) for cell in range(len(labels))])
    exact = space.between(labels) <= threshold
    assert np.diff(lists.starts).max() < 64
    assert found[labels, labels].all()
    assert (found & exact).sum() / (found | exact).sum() > 0.7


def test_explanations_hold_on_a_long_mode():
    data, neighborhoods, cells = problem((9000, 5, 6), None, 20_000, 0.02, 0)
    for cell, estimate in zip(cells[:5], neighborhoods.estimate(data, cells), strict=False):
        found, _ = neighborhoods.explain(data, cell)
        assert found.weights @ found.values == pytest.approx(estimate)
