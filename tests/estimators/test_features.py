"""Features of labels, from the table to predictions for labels without observations."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenfill
from tenfill.errors import TenfillWarning
from tenfill.storage import checkpoint
from tenfill.table.source import Table

pytestmark = pytest.mark.filterwarnings("error")


class Case(NamedTuple):
    """Every cell of sites and items, and which of them are seen. The last fifth of the sites are new."""

    X: pl.DataFrame
    y: np.ndarray
    seen: np.ndarray
    new: np.ndarray

    @staticmethod
    def of(rows, items=12, share=0.7, labels=None, sizes=1.0):
        rng, count = np.random.default_rng(1), len(rows)
        values = rows / rows.std(axis=0) @ rng.standard_normal((rows.shape[1], items)) / rows.shape[1] ** 0.5
        values = (values + 0.1 * rng.standard_normal(values.shape)) * sizes
        site, item = np.indices(values.shape).reshape(2, -1)
        X = pl.DataFrame({"site": site if labels is None else labels[site], "item": item})
        new = site >= 0.8 * count
        return Case(X, values.ravel(), ~new & (rng.random(len(site)) < share), new)

    def fit(self, table, **settings):
        model = tenfill.Completer(features={"site": table}, n_jobs=1, **settings)
        return model.fit(self.X.filter(self.seen), self.y[self.seen])

    def error(self, model, rows=None):
        rows = self.new if rows is None else rows
        return np.sqrt(np.mean((model.predict(self.X.filter(rows)) - self.y[rows]) ** 2))


def described(**columns):
    return pl.DataFrame(columns).with_row_index("site")


RNG = np.random.default_rng(0)
NAMES = np.array([f"{code:03}" for code in range(150)])
SIZE, KIND = RNG.standard_normal(150), RNG.integers(3, size=150)
SITES = pl.DataFrame({"site": NAMES, "size": SIZE, "kind": np.array(["a", "b", "c"])[KIND]})
CASE = Case.of(np.column_stack([SIZE, KIND == 1]) + 0.1 * RNG.standard_normal((150, 2)), labels=NAMES)
NEW = CASE.X.filter(CASE.new)


@pytest.fixture(scope="module")
def model():
    return CASE.fit(SITES)


def test_numbers_and_categories_predict_new_labels_with_honest_intervals(model):
    lower, upper = model.predict_interval(NEW)
    assert CASE.error(model) < 0.25
    assert 0.83 < np.mean((lower <= CASE.y[CASE.new]) & (CASE.y[CASE.new] <= upper)) < 0.97
    assert len(model.labels_[0]) == 120


def test_a_label_that_no_table_has_is_warned_of_and_less_sure(model):
    with pytest.warns(TenfillWarning, match="1 label.*'other'"):
        _, deviations = model.predict([["149", 0], ["other", 0]], return_std=True)
    assert deviations[1] > 2 * deviations[0]


def test_a_prediction_does_not_depend_on_the_others_that_are_asked_for(model):
    assert_allclose(
        model.predict_with_interval(NEW[-3:]), np.array(model.predict_with_interval(NEW))[:, -3:], 1e-5
    )


def test_draws_of_new_labels_centre_on_the_estimates(model):
    assert_allclose(model.sample(NEW[:24], 2000).mean(axis=0), model.predict(NEW[:24]), atol=0.05)


def test_a_file_predicts_new_labels_and_holds_no_features_of_known_ones(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = tenfill.load(tmp_path / "model")
    assert_array_equal(loaded.predict_with_interval(NEW), model.shareable().predict_with_interval(NEW))
    assert loaded.features is None
    assert loaded.model_.posterior.described[0].design.shape[0] == 30


def test_update_starts_a_new_label_from_its_features(model, tmp_path):
    model.save(tmp_path / "model")
    first = CASE.new & (CASE.X["item"] == 0).to_numpy() & (CASE.X["site"] < "135").to_numpy()
    updated = tenfill.load(tmp_path / "model").update(CASE.X.filter(first), CASE.y[first])
    assert len(updated.labels_[0]) == 135
    assert CASE.error(updated, CASE.new & ~first) < CASE.error(model, CASE.new & ~first)
    updated.save(tmp_path / "model")
    assert_allclose(tenfill.load(tmp_path / "model").predict(NEW), updated.predict(NEW))


def test_a_table_of_text_in_any_order_gives_the_same_model(model):
    text = Table(SITES.cast(pl.String).reverse().with_columns(" " + pl.col("site")))
    assert_allclose(CASE.fit(text).predict(NEW), model.predict(NEW), atol=1e-4)


def test_complete_takes_features():
    table = CASE.X.with_columns(y=np.where(CASE.seen, CASE.y, np.nan)).to_pandas()
    filled = tenfill.complete(table, features={"site": SITES.to_pandas().set_index("site")}, n_jobs=1)
    assert np.sqrt(np.mean((filled["y"] - CASE.y)[CASE.new] ** 2)) < 0.25


def test_a_few_useful_columns_are_found_among_many(model):
    noise = pl.DataFrame(np.random.default_rng(2).standard_normal((150, 1000)))
    assert CASE.error(CASE.fit(noise.hstack(SITES))) < 1.1 * CASE.error(model)


def test_useless_features_cost_nothing():
    plain = tenfill.Completer(n_jobs=1).fit(CASE.X.filter(CASE.seen), CASE.y[CASE.seen])
    useless = CASE.fit(pl.DataFrame(np.random.default_rng(2).random((150, 300))).with_columns(site=NAMES))
    with pytest.warns(TenfillWarning, match="not seen"):
        errors = [CASE.error(plain, rows) for rows in (CASE.new, ~CASE.new & ~CASE.seen)]
    assert_allclose([CASE.error(useless), CASE.error(useless, ~CASE.new & ~CASE.seen)], errors, 0.03)


@pytest.mark.parametrize("names", [("lat", "lon"), ("a", "b")])
def test_coordinates_have_a_nonlinear_effect(names):
    north, east = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    case = Case.of(np.column_stack([np.sin(3 * north) * np.sin(3 * east), np.cos(4 * np.hypot(north, east))]))
    assert case.error(case.fit(described(**dict(zip(names, (north, east), strict=True))))) < 0.25


def test_gaps_many_categories_and_labels_that_the_table_lacks():
    rng = np.random.default_rng(0)
    group, size, gap = rng.integers(30, size=300), rng.standard_normal(300), rng.random(300) < 0.3
    case = Case.of(np.column_stack([rng.standard_normal(30)[group], np.where(gap, 2, size)]))
    table = described(group=[f"g{code}" for code in group], size=np.where(gap, np.nan, size))
    assert case.error(case.fit(table[3:])) < 0.3


def test_features_tell_the_size_of_a_new_label():
    logs = np.random.default_rng(0).normal(0, 2.5, 150)
    case = Case.of(1 + 0.1 * np.random.default_rng(1).random((150, 1)), sizes=np.exp(logs)[:, None])
    model = case.fit(described(people=np.exp(logs)))
    assert model.model_.units.labels.size
    assert np.median(np.abs(model.predict(case.X.filter(case.new)) / case.y[case.new] - 1)) < 0.3


def test_an_ordered_mode_has_its_features_and_its_neighbours(tmp_path):
    rng, days = np.random.default_rng(0), np.datetime64("2024-01-01") + np.arange(200)
    rain, order = rng.standard_normal(200), rng.permutation(200)
    case = Case.of(np.column_stack([rain, np.sin(order / 8)]), labels=days[order])
    model = case.fit(Table(pl.DataFrame({"day": days[order].astype(str), "rain": rain.astype(str)})))
    assert case.error(model) < 0.25
    first = case.new & (np.arange(len(case.y)) < 170 * 12)
    model.update(case.X.filter(first), case.y[first]).save(tmp_path / "model")
    assert case.error(tenfill.load(tmp_path / "model"), case.new & ~first) < 0.25


def test_symmetric_modes_share_one_table():
    rng = np.random.default_rng(0)
    traits, (one, other) = rng.standard_normal((50, 2)), np.triu_indices(50, 1)
    X, y, new = np.column_stack([one, other]), np.sum(traits[one] * traits[other], axis=1), other >= 42
    model = tenfill.Completer(symmetric=(0, 1), features={1: traits}, n_jobs=1)
    model.fit(X[~new], y[~new] + 0.1 * rng.standard_normal(np.sum(~new)))
    assert_allclose(model.predict(X[new]), model.predict(X[new, ::-1]))
    assert np.std(model.predict(X[new]) - y[new]) < 0.15 * y.std()


def test_a_checkpoint_resumes_only_with_the_same_features(model, tmp_path, monkeypatch):
    def interrupted(table):
        def write(state, path, original=checkpoint.write_state):
            original(state, path)
            if path.stem == "3":
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(checkpoint, "write_state", write)
            CASE.fit(table, checkpoint=tmp_path)

    interrupted(SITES)
    with pytest.warns(TenfillWarning, match="other data"):
        interrupted(SITES.with_columns(size=np.append(SIZE[:-1], 0)))
    assert_array_equal(CASE.fit(SITES, checkpoint=tmp_path).predict(NEW), model.predict(NEW))


def test_the_cells_that_a_label_has_describe_it(monkeypatch):
    rng = np.random.default_rng(0)
    taste, user = rng.integers(2, size=600), np.repeat(np.arange(600), 12)
    # Most of a user's films are of their kind. Only the others, which all see, show their taste.
    is_shared = rng.random(len(user)) < 0.3
    film = np.where(
        is_shared, rng.integers(10, size=len(user)), 10 + 2 * rng.integers(50, size=len(user)) + taste[user]
    )
    y = taste[user] * is_shared + rng.standard_normal(len(user))

    def error():
        model = tenfill.Completer(n_jobs=1).fit(np.column_stack([user, film]), y)
        return np.std(model.predict([[one, 0] for one in range(600)]) - taste)

    informed = error()
    monkeypatch.setattr("tenfill.graph.company._LEAST_LABELS", np.inf)
    assert informed < 0.7 * error()


@pytest.mark.parametrize("seed", range(8))
def test_any_small_table_gives_finite_estimates_that_survive_a_file(seed, tmp_path):
    rng = np.random.default_rng(seed)
    known, items = rng.choice([1, 2, 3, 8, 40]), rng.choice([1, 2, 9])
    count = known + 3
    columns = {
        "constant": np.ones(count),
        "empty": np.full(count, np.nan),
        "huge": 1e300 * rng.standard_normal(count),
        "tiny": 1e-300 * rng.random(count),
        "name": [f"n{code}" for code in range(count)],
        "only new": np.where(np.arange(count) < known, np.nan, 1.5),
        "flag": rng.random(count) < 0.3,
        "lat": np.where(rng.random(count) < 0.3, np.nan, rng.integers(4, size=count)),
        "lon": 1e200 * rng.random(count),
        "level": rng.integers(5, size=count),
    }
    table = described(**{name: own for name, own in columns.items() if name == "empty" or rng.random() < 0.6})
    X = np.argwhere(np.ones((count, items)))
    y = [rng.standard_normal(len(X)), rng.poisson(2, len(X)), np.ones(len(X)), np.exp(3.0 * (X[:, 0] % 7))][
        seed % 4
    ]
    seen, ordered = X[:, 0] < known, [0] if seed % 3 == 0 else None
    model = tenfill.Completer(features={0: table}, ordered=ordered, n_jobs=1).fit(X[seen], y[seen])
    model.save(tmp_path / "model", observations=True)
    assert np.isfinite(model.predict_with_interval(X)).all()
    assert_array_equal(tenfill.load(tmp_path / "model").predict(X), model.predict(X))


def test_the_held_out_error_credits_features_along_an_order():
    rng = np.random.default_rng(2)
    rain = rng.standard_normal((30, 1))
    truth = rain * rng.standard_normal(40) + 0.1 * rng.standard_normal((30, 40))
    model = tenfill.Completer(features={0: rain}, ordered=[0], n_jobs=1)
    filled = tenfill.complete(np.where(np.arange(30)[:, None] < 5, np.nan, truth), method=model)
    assert_allclose([np.std((filled - truth)[:5]), model.report_.holdout_rmse], 0.1, 0.25)
