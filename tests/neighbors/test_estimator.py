"""NeighborCompleter as its users see it."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import tenfill
from tenfill import InputError, LimitError, NeighborCompleter, TenfillWarning
from tenfill.data.dataset import Dataset, LocalDataset, LocalParts
from tenfill.data.observations import Observations
from tenfill.neighbors.search import descend
from tenfill.neighbors.tree_route import MAX_TREE_LABELS
from tenfill.runtime.threads import chunks
from tenfill.table.problem import Problem

routes = pytest.mark.parametrize("walks", ["all", "tree"])


@pytest.fixture
def one_fold(monkeypatch):
    """For tests of what holds exactly, however well the neighbourhoods are chosen."""
    monkeypatch.setattr("tenfill.neighbors.search._MAX_FOLDS", 1)


def smooth(shape, rows, seed=0, tied=()):
    """Cells, noisy values and noiseless values of a tensor that is smooth in hidden positions, and those."""
    rng = np.random.default_rng(seed)
    hidden = [rng.random(size) for size in shape]
    for mode in tied:
        hidden[mode] = hidden[tied[0]]
    X = rng.integers(shape, size=(rows, len(shape)))
    truth = np.prod([np.sqrt(2) * np.cos(np.pi * h[X[:, m]]) for m, h in enumerate(hidden)], axis=0)
    return X, truth + 0.1 * rng.normal(size=rows), truth, hidden


def relative_error(model, X, y, truth):
    model.fit(X[500:], y[500:])
    return np.mean((model.predict(X[:500]) - truth[:500]) ** 2) / truth[:500].var()


@pytest.fixture(scope="module")
def table():
    X, y, _, _ = smooth((12, 20, 7), 900)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 1], "D")
    return pd.DataFrame({"shop": [f"s{i:02}" for i in X[:, 0]], "day": days, "slot": 10 * X[:, 2]}), y


@pytest.fixture(scope="module", params=["all", "tree"])
def fitted(request, table):
    return NeighborCompleter(walks=request.param).fit(*table)


@pytest.mark.parametrize("tied", [(), (0, 1), (0, 1, 2)])
def test_it_learns_with_fewer_observations_than_fibres(tied):
    X, y, truth, hidden = smooth((200, 200, 200), 15_000, tied=tied)
    model = NeighborCompleter(symmetric=tied)
    assert relative_error(model, X, y, truth) < 0.05
    points = np.cos(np.pi * hidden[0])[:, None]
    assert spearmanr(model.distances(0).ravel(), cdist(points, points).ravel())[0] > 0.9
    assert model.report_.holdout_rmse < 0.4 * model.report_.baselines["mean"]


@pytest.mark.parametrize(
    "shape", [(60, 50), (30, 1, 40), (14, 12, 10, 9), (6, 7, 5, 6, 4), (3, 4, 3, 4, 2, 3, 1, 4), (9000, 6, 5)]
)
def test_any_number_and_length_of_modes(shape):
    X, y, truth, _ = smooth(shape, 12 * shape[0] + 4000)
    assert relative_error(NeighborCompleter(), X, y, truth) < 0.3


@pytest.mark.parametrize("tied", [(), (0, 1, 2)])
def test_trees_beat_the_mean_on_dense_data(tied):
    X, y, truth, _ = smooth((40, 40, 40), 30_000, tied=tied)
    model = NeighborCompleter(walks="tree", symmetric=tied)
    assert relative_error(model, X, y, truth) < 0.95
    assert model.depth_ == 0


def test_trees_that_end_early_are_reported():
    X, y, _, _ = smooth((300, 300, 300), 1500)
    model = NeighborCompleter(walks="tree").fit(X, y)
    assert any("trees end before depth" in warning for warning in model.report_.warnings)
    assert np.isfinite(model.distances(0)).all()


def test_noise_gets_the_mean():
    X, _, _, _ = smooth((100, 100, 100), 8000)
    y = np.random.default_rng(0).normal(size=len(X))
    assert NeighborCompleter().fit(X[500:], y[500:]).predict(X[:500]).std() < 0.15


def test_a_given_threshold_is_applied_to_the_public_distances():
    X, y, _, _ = smooth((15, 12, 10), 1500)
    model = NeighborCompleter(threshold=0.05, dimension=2).fit(X, y)
    near = [model.distances(mode) <= 0.05 for mode in range(3)]
    expected = [y[np.all([near[m][cell[m], X[:, m]] for m in range(3)], axis=0)].mean() for cell in X[:40]]
    np.testing.assert_allclose(model.predict(X[:40]), expected)
    assert model.dimensions_ == (2, 2, 2)
    np.testing.assert_allclose(NeighborCompleter(threshold=np.inf).fit(X, y).predict(X[:5]), y.mean())


def test_distances_estimate_the_mean_squared_difference_of_slices():
    X, y, _, hidden = smooth((60, 60, 60), 40_000)
    points = np.sqrt(2) * np.cos(np.pi * hidden[0])[:, None]
    expected = cdist(points, points, "sqeuclidean") / np.mean(points**2)
    assert NeighborCompleter(dimension=1).fit(X, y).distances(0).mean() == pytest.approx(expected.mean(), 0.5)


def test_longer_walks_damp_the_weak_components():
    X, y, _, _ = smooth((30, 30, 30), 5000)
    one, short, long = (
        NeighborCompleter(dimension=dimension, depth=depth).fit(X, y).distances(0)
        for dimension, depth in [(1, 1), (8, 1), (8, 3)]
    )
    assert np.abs(long - one).mean() < 0.1 * np.abs(short - one).mean()


def test_distances_are_square_symmetric_and_zero_on_the_diagonal(fitted):
    distances = fitted.distances("day")
    assert distances.shape == (20, 20)
    np.testing.assert_array_equal(distances, distances.T)
    assert not distances.diagonal().any()
    distances[:] = 7
    assert not fitted.distances(1).diagonal().any()


def test_similar_lists_the_nearest_other_labels(fitted):
    row = fitted.distances("shop")[3]
    expected = [(f"s{i:02}", row[i]) for i in np.argsort(row, kind="stable") if i != 3]
    assert fitted.similar("shop", "s03", 4) == expected[:4]
    assert fitted.similar(0, "s03", k=99) == expected
    assert fitted.similar("day", pd.Timestamp("2020-01-03"), 1)[0].label.year == 2020


def test_explain_reproduces_the_prediction(fitted, table):
    X, y = table
    observed = set(zip(X.itertuples(index=False, name=None), y, strict=True))
    for row, predicted in enumerate(fitted.predict(X[:5])):
        cell = X.iloc[row]
        for form in (tuple(cell), dict(cell), cell, X[row : row + 1], pl.from_pandas(X[row : row + 1])):
            explanation = fitted.explain(form)
            assert explanation.weights @ explanation.values == pytest.approx(predicted)
        assert explanation.estimate == pytest.approx(predicted)
        assert explanation.weights.sum() == pytest.approx(1)
        assert set(zip(explanation.cells, explanation.values, strict=True)) <= observed
        assert f"{len(explanation):,} observation" in str(explanation)


@routes
def test_an_empty_neighbourhood_widens(walks):
    X, y, _, _ = smooth((20, 20, 20), 400)
    model = NeighborCompleter(walks=walks, threshold=0.0).fit(X, y + 100)
    assert (np.abs(model.predict(np.argwhere(np.ones((20, 20, 20)))) - 100) < 4).all()
    if walks == "all":
        assert model.explain((0, 0, 0)).widened
        assert not model.explain(X[0]).widened


def test_an_unseen_label_averages_over_its_mode():
    X, _, _, _ = smooth((10, 10, 10), 800)
    model = NeighborCompleter().fit(X, 1.0 * X[:, 0])
    with pytest.warns(TenfillWarning):
        np.testing.assert_allclose(model.predict([[7, 99, 2], [3, 99, 99], [99] * 3]), [7, 3, X[:, 0].mean()])
    with pytest.warns(TenfillWarning):
        assert model.explain((7, 99, 2)).thresholds[1] == np.inf


@routes
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1.0), (0.0, 1e-150), (-5e150, 1e150)])
@pytest.mark.usefixtures("one_fold")
def test_units_do_not_matter(walks, offset, scale):
    X, y, _, _ = smooth((25, 20, 15), 2000)
    y = np.round(y * 1024) / 1024
    plain = NeighborCompleter(walks=walks).fit(X, y).predict(X)
    moved = NeighborCompleter(walks=walks).fit(X, offset + scale * y).predict(X)
    assert np.mean(np.abs((moved - offset) / scale - plain)) < 1e-3


@routes
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1), (2, 1, 2), (9, 8, 7), (2,) * 8])
@pytest.mark.parametrize("rows", [1, 2, 7, 300])
def test_tiny_and_constant_data(walks, shape, rows):
    X, y, _, _ = smooth(shape, rows)
    predicted = NeighborCompleter(walks=walks).fit(X, y).predict(X)
    assert ((y.min() <= predicted) & (predicted <= y.max())).all()
    assert (NeighborCompleter(walks=walks).fit(X, np.full(rows, 0.3)).predict(X) == 0.3).all()


def test_weights_and_repeats_count_as_measurements():
    X = np.array([[0, 0], [0, 0], [0, 0], [1, 1], [0, 1], [1, 0]])
    y, weights = np.array([1.0, 2, 99, 5, 7, 3]), [3, 1, 0, 1, 1, 1]
    model = NeighborCompleter(threshold=0.0).fit(X, y, weights)
    assert model.predict([[0, 0]]) == pytest.approx(1.25)
    np.testing.assert_allclose(model.explain((0, 0)).weights, [0.75, 0.25])


@pytest.mark.usefixtures("one_fold")
def test_the_scale_of_the_weights_does_not_matter():
    X, y, _, _ = smooth((25, 20, 15), 2000)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    first, second = (NeighborCompleter().fit(X, y, weights * scale).predict(X) for scale in (1, 2.0**-30))
    np.testing.assert_allclose(first, second, atol=1e-9)


@routes
def test_swapped_groups_get_one_estimate(walks):
    X, y, _, _ = smooth((8, 3, 8, 3, 5), 1500)
    model = NeighborCompleter(walks=walks, symmetric=[(0, 1), (2, 3)]).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict(X[:, [2, 3, 0, 1, 4]]))


def test_intervals_cover_new_observations():
    X, y, _, _ = smooth((40, 40, 40), 12_000)
    lower, upper = NeighborCompleter().fit(X[3000:], y[3000:]).predict_interval(X[:3000])
    assert 0.86 < np.mean((lower <= y[:3000]) & (y[:3000] <= upper)) < 0.95


def test_a_saved_or_pickled_model_is_whole(fitted, table, tmp_path):
    X = table[0]
    fitted.save(tmp_path / "model.tenfill")
    for copy in (tenfill.load(tmp_path / "model.tenfill"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_interval(X), fitted.predict_interval(X))
        assert copy.similar("slot", 20) == fitted.similar("slot", 20)
        assert copy.explain(X[:1]).cells == fitted.explain(X[:1]).cells


def test_observations_outside_the_shape_never_reach_a_file(fitted, tmp_path):
    broken = pickle.loads(pickle.dumps(fitted))
    broken.observations_ = replace(fitted.observations_, coords=fitted.observations_.coords + 50)
    with pytest.raises(InputError, match="outside the model's shape"):
        broken.save(tmp_path / "model.tenfill")


def test_the_model_keeps_its_own_values():
    X, y, _, _ = smooth((9, 9, 9), 300)
    model = NeighborCompleter().fit(X, y)
    before = model.predict(X)
    y[:] = 0
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.usefixtures("one_fold")
def test_threads_do_not_change_the_result():
    X, y, _, _ = smooth((300, 50, 40), 9000)
    one, three = (NeighborCompleter(n_jobs=jobs).fit(X, y).predict(X) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_grid_search(table):
    search = GridSearchCV(NeighborCompleter(), {"threshold": [0.1, 1e9]}, cv=2).fit(*table)
    assert search.best_params_ == {"threshold": 0.1}


class Scattered(LocalParts, Dataset):
    """Parts that are not a LocalDataset, as on a cluster: one is empty, and arguments travel by pickle."""

    group_size = 500
    is_gatherable = False

    def __init__(self, parts):
        super().__init__(parts)
        self.shape = parts[0].shape

    def map(self, function, *args):
        function, args = pickle.loads(pickle.dumps((function, args)))
        return super().map(function, *args)

    def transform(self, function, *args):
        return Scattered(self.map(function, *args))

    def transform_numbered(self, function, *args):
        firsts = np.cumsum([0, *map(len, self.parts[:-1])])
        return Scattered([function(*pair, *args) for pair in zip(self.parts, firsts, strict=True)])

    def regroup(self, route, groups, build):
        return LocalDataset(Observations.join(self.parts)).regroup(route, groups, build)


def test_it_fits_parts_that_lie_elsewhere(tmp_path):
    X, y, truth, _ = smooth((50, 50, 50), 8000, tied=(0, 1))
    local = NeighborCompleter(symmetric=(0, 1)).fit(X, y)
    parts = [local.observations_.take(rows) for rows in [slice(0, 0), *chunks(len(y), 3000)]]
    problem = Problem(local.schema_, Scattered(parts))
    remote = clone(local).fit_problem(problem)
    assert remote.observations_ is None
    assert np.mean((remote.predict(X) - truth) ** 2) < 1.5 * np.mean((local.predict(X) - truth) ** 2)
    explanation = remote.explain(X[0])
    assert explanation.weights @ explanation.values == pytest.approx(remote.predict(X[:1])[0])
    with pytest.raises(InputError, match="on a cluster"):
        remote.save(tmp_path / "model.tenfill")
    with pytest.raises(InputError, match="one process"):
        remote.set_params(walks="tree").fit_problem(problem)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"walks": "some"}, "walks"),
        ({"depth": 0}, "depth"),
        ({"depth": 1.5, "walks": "tree"}, "depth"),
        ({"depth": 10**9, "walks": "tree"}, "at most"),
        ({"dimension": -1}, "dimension"),
        ({"dimension": 2, "walks": "tree"}, "dimension"),
        ({"threshold": -1}, "threshold"),
        ({"threshold": np.nan}, "threshold"),
        ({"threshold": np.ones(3)}, "threshold"),
    ],
)
def test_bad_settings_are_named(table, settings, message):
    with pytest.raises(InputError, match=message):
        NeighborCompleter(**settings).fit(*table)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("similar", ("shop", "nowhere"), "no label"),
        ("similar", ("aisle", "s01"), "no mode"),
        ("similar", ("shop", "s01", 0), "k must"),
        ("distances", (3,), "no mode"),
        ("explain", ("s01",), "one label for each"),
        ("explain", (("s01", 10),), "expecting 3"),
        ("explain", ({"shop": "s01"},), "a label for each"),
    ],
)
def test_bad_questions_are_named(fitted, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(fitted, method)(*arguments)
    with pytest.raises(NotFittedError):
        getattr(NeighborCompleter(), method)(*arguments)


def test_all_pairs_of_a_long_mode_are_refused():
    labels = np.arange(4 * MAX_TREE_LABELS)
    X, y = np.column_stack([labels, labels % 3]), labels % 7.0
    with pytest.raises(LimitError, match='walks="all"'):
        NeighborCompleter(walks="tree").fit(X, y)
    model = NeighborCompleter(dimension=0).fit(X, y)
    with pytest.raises(LimitError, match="similar"):
        model.distances(0)
    assert [found.label % 21 for found in model.similar(0, 5, 3)] == [5, 5, 5]


def test_descent_finds_the_bottom_of_a_bowl_within_its_budget():
    calls = []

    def bowl(point):
        calls.append(point)
        return 1 + (point[0] - 7) ** 2 + (point[1] - 2) ** 2

    moves = [2 * np.eye(2, dtype=int), np.eye(2, dtype=int)]
    assert descend(bowl, [(0, 9), (0, 0)], (10, 10), moves, 100) == (7, 2)
    assert len(calls) == len(set(calls))
    calls.clear()
    assert descend(bowl, [(0, 0)], (10, 10), moves, 3) == (4, 0)
    assert len(calls) == 3
