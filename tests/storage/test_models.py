import contextlib
import datetime as dt
import decimal
import itertools
import json
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from storage.examples import EXAMPLES
from storage.tampering import contents, first_of_each, rewrite, with_array

import tenfill
from tenfill.storage.models import KINDS

FIXTURES = Path(__file__).parent / "fixtures"


@cache
def fitted(name):
    return EXAMPLES[name].fitted()


@pytest.fixture(scope="module", params=KINDS.values())
def saved(request, tmp_path_factory):
    model, path = fitted(request.param), tmp_path_factory.mktemp("models") / "model.tenfill"
    model.save(path, observations=True)
    return model, path


def answers(model):
    return EXAMPLES[type(model).__name__].answers(model)


def quick_fit(X, **settings):
    model = tenfill.CPCompleter(2, 0.1, max_iter=3, init="random", **settings)
    return model.fit(X, np.cos(np.arange(len(X))))


def reloaded(model, folder, **options):
    model.save(folder / "model.tenfill", **options)
    return tenfill.load(folder / "model.tenfill")


def test_a_loaded_model_answers_exactly_as_the_saved_one(saved):
    model, path = saved
    loaded = tenfill.load(path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params() == clone(loaded).get_params()
    np.testing.assert_array_equal(answers(loaded), answers(model))
    for name in ("report_", "certificate_"):
        assert getattr(loaded, name, None) == getattr(model, name, None)


def test_saving_a_loaded_model_gives_the_same_bytes(saved, tmp_path):
    tenfill.load(saved[1]).save(tmp_path / "again", observations=True)
    assert (tmp_path / "again").read_bytes() == saved[1].read_bytes()


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.tenfill")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_files_keep_their_answers_and_can_be_saved_again(path, tmp_path):
    example, model = EXAMPLES[path.stem], tenfill.load(path)
    expected = json.loads(path.with_suffix(".json").read_text())
    # Another processor sums in another order, and some models work in single precision.
    np.testing.assert_allclose(example.answers(model), expected, rtol=0, atol=1e-5 * np.std(example.y))
    again = reloaded(model, tmp_path, observations=True)
    np.testing.assert_array_equal(example.answers(again), example.answers(model))
    assert again.get_params() == model.get_params()
    assert getattr(again, "report_", None) == getattr(model, "report_", None)


def test_a_migrated_model_takes_in_rows_and_draws():
    model, example = (
        tenfill.load(FIXTURES / "version-1" / "Completer-residuals.tenfill"),
        EXAMPLES["Completer-residuals"],
    )
    assert model.sample(example.X[:50], 2000).mean(axis=0) == pytest.approx(
        model.predict(example.X[:50]), abs=0.2
    )
    assert model.update([[9, 0, 3]] * 20, [7.0] * 20).predict([[9, 0, 3]]) == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if "-" in name])
def test_every_part_of_a_model_is_saved(name, tmp_path):
    example, model = EXAMPLES[name], fitted(name)
    np.testing.assert_array_equal(
        example.answers(reloaded(model, tmp_path, observations=True)), example.answers(model)
    )


def test_a_saved_model_does_not_depend_on_constants_in_the_code(tmp_path, monkeypatch):
    example, model = EXAMPLES["Completer-residuals"], fitted("Completer-residuals")
    expected, changed = example.answers(model), 0
    model.save(tmp_path / "model", observations=True)
    for name, module in sys.modules.items():
        if name.startswith(("tenfill.model.", "tenfill.validation.")):
            for constant, value in vars(module).items():
                if constant.isupper() and isinstance(value, float | np.ndarray):
                    monkeypatch.setattr(module, constant, value * 0.5)
                    changed += 1
    assert changed > 10
    np.testing.assert_array_equal(example.answers(tenfill.load(tmp_path / "model")), expected)


@pytest.mark.parametrize("migrated", [False, True])
def test_by_default_a_file_holds_no_residual_and_says_what_that_costs(migrated, tmp_path):
    example, old = EXAMPLES["Completer-residuals"], FIXTURES / "version-1" / "Completer-residuals.tenfill"
    model = tenfill.load(old) if migrated else fitted("Completer-residuals")
    whole = reloaded(model, tmp_path, observations=True)
    assert any(len(example.y) in array.shape for array in contents(tmp_path / "model.tenfill")[1].values())
    loaded = reloaded(whole, tmp_path)
    assert not any(
        len(example.y) in array.shape for array in contents(tmp_path / "model.tenfill")[1].values()
    )
    assert loaded.report_.holdout_rmse > model.report_.holdout_rmse
    own, full = (np.subtract(*one.predict_interval(example.X)[::-1]).mean() for one in (loaded, model))
    assert own > full
    np.testing.assert_array_equal(loaded.predict(example.X), model.shareable().predict(example.X))


def test_a_neighbour_model_cannot_leave_its_observations_out(tmp_path):
    with pytest.raises(tenfill.InputError, match="cannot be saved without"):
        fitted("NeighborCompleter").save(tmp_path / "model", observations=False)


def misfits(array):
    """Arrays that differ from this one in length, in dimensions, or by indices far out of range."""
    yield array[None]
    for axis in np.flatnonzero(array.shape):
        yield np.delete(array, -1, axis)
    if array.dtype.kind == "i" and array.itemsize >= 4:
        yield np.full_like(array, 2**30)
        yield np.full_like(array, -(2**30))


def test_a_file_whose_arrays_disagree_is_refused_or_harmless(saved, tmp_path):
    shape = answers(saved[0]).shape
    _, originals = contents(saved[1])
    for position in first_of_each(originals):
        for misfit in misfits(originals[position]):
            path = with_array(saved[1], tmp_path, position, misfit)
            with contextlib.suppress(tenfill.InputError):
                assert answers(tenfill.load(path)).shape == shape


def test_stored_residuals_are_checked_against_the_labels(tmp_path):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(12, 12, 30)).cumsum(axis=2)  # Each its own, so only neighbours can help.
    X = rng.permutation(np.indices(walks.shape).reshape(3, -1).T)[:1500]
    model = tenfill.Completer(ordered=[2]).fit(X, walks[tuple(X.T)])
    np.testing.assert_array_equal(reloaded(model, tmp_path, observations=True).predict(X), model.predict(X))
    _, originals = contents(tmp_path / "model.tenfill")
    (position,) = (name for name in originals if name.endswith("/coords"))
    assert len(originals[position]) == len(X)
    for misfit in misfits(originals[position]):
        path = with_array(tmp_path / "model.tenfill", tmp_path, position, misfit)
        with pytest.raises(tenfill.InputError, match="does not hold a valid model"):
            tenfill.load(path)


def test_a_file_that_lacks_part_of_the_model_is_refused(saved, tmp_path):
    for name in contents(saved[1])[0]["model"]:
        path = shutil.copy(saved[1], tmp_path)
        rewrite(path, lambda header, _: header["model"].pop(name))  # noqa: B023
        with pytest.raises(tenfill.InputError, match=name):
            tenfill.load(path)


@pytest.mark.parametrize("name", ["load", "InputError", "os.system"])
@pytest.mark.parametrize("migrated", [False, True])
def test_only_estimators_load(tmp_path, name, migrated):
    path = shutil.copy(FIXTURES / "version-1" / "CPCompleter.tenfill", tmp_path)
    if migrated:
        tenfill.load(path).save(path)
    rewrite(path, lambda header, _: header["model"].update({"class": name, "kind": name}))
    with pytest.raises(tenfill.InputError, match="no estimator named"):
        tenfill.load(path)


def test_a_full_disk_leaves_the_earlier_model(saved, tmp_path):
    resource = pytest.importorskip("resource")
    path = Path(shutil.copy(saved[1], tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.tenfill"):
            saved[0].save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == saved[1].read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["CPCompleter", "SoSCompleter"])
def test_a_factor_model_does_not_grow_with_its_observations(name, tmp_path):
    def numbers_saved(rows):
        X = np.random.default_rng(0).integers(8, size=(rows, 3))
        getattr(tenfill, name)(alpha=1e-3).fit(X, (X + 1.0).prod(axis=1)).save(tmp_path / "model")
        return sum(array.size for array in contents(tmp_path / "model")[1].values())

    assert numbers_saved(20_000) < 3000


def test_a_model_file_lists_no_outliers(tmp_path):
    X = np.indices((8, 8, 8)).reshape(3, -1).T
    y = (X + 1.0).prod(axis=1) + np.random.default_rng(0).normal(size=len(X))
    y[100] = 987654.0
    model = tenfill.Completer().fit(X, y)
    assert model.report_.outliers[0].value == pytest.approx(y[100])
    assert reloaded(model, tmp_path).report_.outliers == []


kinds = [st.text(), st.integers(), st.floats(-1e300, 1e300), st.booleans(), st.dates(), st.times()]
modes = st.one_of(
    *(st.lists(kind, min_size=1, max_size=4, unique=True) for kind in [*kinds, st.one_of(kinds)])
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(modes, min_size=2, max_size=3))
def test_labels_of_every_kind_are_known_after_loading(tmp_path_factory, labels):
    cells = list(itertools.product(*labels))
    model = quick_fit(cells)
    loaded = reloaded(model, tmp_path_factory.getbasetemp())
    for after, before in zip(loaded.labels_, model.labels_, strict=True):
        assert (after.dtype, after.tolist()) == (before.dtype, before.tolist())
    np.testing.assert_array_equal(loaded.predict(cells), model.predict(cells))


@pytest.mark.filterwarnings("error::tenfill.TenfillWarning")
@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"),
        pd.date_range("2024-03-30", periods=4, freq="ns"),
        pd.to_timedelta([1, 2, 3, 4], "h"),
        pd.period_range("2024-01", periods=4, freq="M"),
        pd.cut([1, 2, 3, 4], 4),
        pd.Categorical(list("dcba"), list("dcba"), ordered=True),
        [decimal.Decimal(text) for text in ("0.1", "1.10", "2", "3")],
        [(1, "a"), (1, "b"), (2, "a"), (2, "b")],
        [b"a", b"b", b"\xff", b""],
        ["a", 1, dt.date(2024, 1, 1), pd.Timestamp("2024-01-01 08:00")],
    ],
    ids=["zoned", "ns", "spans", "periods", "bins", "ordered", "decimals", "tuples", "bytes", "mixed"],
)
def test_labels_from_pandas_are_known_after_loading(labels, tmp_path):
    X = pd.DataFrame({"label": labels}).merge(pd.DataFrame({"other": range(3)}), how="cross")
    model = quick_fit(X)
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Index, pd.Categorical, pl.Series])
def test_an_order_is_saved_whatever_held_it(container, tmp_path):
    days = ["Mon", "Tue", "Wed"]
    X = pl.DataFrame({"day": days * 4, "site": [1, 2, 3, 4] * 3})
    loaded = reloaded(quick_fit(X, ordered={"day": container(days)}), tmp_path)
    assert list(loaded.ordered["day"]) == days


@pytest.mark.parametrize("generator", [np.random.RandomState(0), np.random.default_rng(0)])
def test_a_model_seeded_by_a_generator_can_be_saved(generator, tmp_path):
    X = np.indices((4, 5)).reshape(2, -1).T
    model = quick_fit(X, random_state=generator)
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))
