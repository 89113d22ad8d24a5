import contextlib
import datetime as dt
import decimal
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from storage.examples import EXAMPLES
from storage.tampering import array_fields, contents, rewrite

import tenfill
from tenfill.estimators.loading import ESTIMATORS
from tenfill.storage.archive import VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module", params=ESTIMATORS)
def saved(request, tmp_path_factory):
    model, path = EXAMPLES[request.param].fitted(), tmp_path_factory.mktemp("models") / "model.tenfill"
    model.save(path)
    return model, path


def answers(model):
    return EXAMPLES[type(model).__name__].answers(model)


def quick_fit(X, **settings):
    model = tenfill.CPCompleter(2, 0.1, max_iter=3, init="random", **settings)
    return model.fit(X, np.cos(np.arange(len(X))))


def reloaded(model, folder):
    model.save(folder / "model.tenfill")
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
    tenfill.load(saved[1]).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved[1].read_bytes()


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_open(version, name):
    path = FIXTURES / f"version-{version}" / f"{name}.tenfill"
    expected = json.loads(path.with_suffix(".json").read_text())
    # Another processor sums in another order, and some models work in single precision.
    np.testing.assert_allclose(EXAMPLES[name].answers(tenfill.load(path)), expected, rtol=1e-4, atol=1e-4)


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
    header, originals = contents(saved[1])
    for position in array_fields(header).values():
        for misfit in misfits(originals[position]):
            path = shutil.copy(saved[1], tmp_path)
            rewrite(path, lambda _, arrays: arrays.__setitem__(position, misfit))  # noqa: B023
            with contextlib.suppress(tenfill.InputError):
                assert answers(tenfill.load(path)).shape == shape


def test_stored_residuals_are_checked_against_the_labels(tmp_path):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(12, 12, 30)).cumsum(axis=2)  # Each its own, so only neighbours can help.
    X = rng.permutation(np.indices(walks.shape).reshape(3, -1).T)[:1500]
    model = tenfill.Completer(ordered=[2]).fit(X, walks[tuple(X.T)])
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))
    header, originals = contents(tmp_path / "model.tenfill")
    (position,) = (at for field, at in array_fields(header).items() if field.endswith(".coords"))
    assert len(originals[position]) == len(X)
    for misfit in misfits(originals[position]):
        path = shutil.copy(tmp_path / "model.tenfill", tmp_path / "changed")
        rewrite(path, lambda _, arrays: arrays.__setitem__(position, misfit))  # noqa: B023
        with pytest.raises(tenfill.InputError, match="does not hold a valid model"):
            tenfill.load(path)


def test_a_file_that_lacks_part_of_the_model_is_refused(saved, tmp_path):
    for name in contents(saved[1])[0]["model"]["fitted"]:
        path = shutil.copy(saved[1], tmp_path)
        rewrite(path, lambda header, _: header["model"]["fitted"].pop(name))  # noqa: B023
        with pytest.raises(tenfill.InputError, match=name):
            tenfill.load(path)


@pytest.mark.parametrize("name", ["load", "InputError", "os.system"])
def test_only_estimators_load(tmp_path, name):
    path = shutil.copy(FIXTURES / "version-1" / "CPCompleter.tenfill", tmp_path)
    rewrite(path, lambda header, _: header["model"].update({"class": name}))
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
        return sum(array.size for array in contents(tmp_path / "model")[1])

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
