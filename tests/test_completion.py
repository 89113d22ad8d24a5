"""tenfill.complete gives back the kind of data that it was given."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sparse
import xarray as xr

import tenfill
from tenfill import InputError, LimitError, TenfillWarning

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

QUICK = {"method": "cp", "rank": 1, "alpha": 1e-6}
TRUTH = np.einsum("i,j,k->ijk", *(np.linspace(1, 2, size) for size in (6, 7, 5)))
HIDDEN = np.random.default_rng(0).random(TRUTH.shape) < 0.2
HOLED = np.where(HIDDEN, np.nan, TRUTH)


def table():
    site, day, slot = np.indices(TRUTH.shape).reshape(3, -1)
    return pl.DataFrame(
        {
            "site": [f"s{index}" for index in site],
            "day": [date(2024, 1, 1) + timedelta(int(index)) for index in day],
            "slot": slot,
            "riders": pl.Series(HOLED.ravel(), nan_to_null=True),
        }
    )


def assert_filled(result):
    np.testing.assert_array_equal(np.asarray(result)[~HIDDEN], TRUTH[~HIDDEN])
    np.testing.assert_allclose(result, TRUTH, rtol=0.02)


def test_the_default_method_fills_an_array_and_leaves_it_alone():
    array = HOLED.copy()
    array.flags.writeable = False
    assert_filled(tenfill.complete(array))


def test_an_array_keeps_its_precision_and_may_use_codes():
    coded = np.where(HIDDEN, -9.99, TRUTH).astype(np.float32)
    result = tenfill.complete(np.asfortranarray(coded), missing=-9.99, **QUICK)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, TRUTH, rtol=0.02)


def test_a_masked_array():
    masked = np.ma.masked_array(np.where(HIDDEN, np.inf, TRUTH), HIDDEN)
    result = tenfill.complete(masked, **QUICK)
    assert np.ma.isMaskedArray(result)
    assert not result.mask.any()
    assert_filled(result.data)
    np.testing.assert_array_equal(masked.mask, HIDDEN)


def test_an_array_without_holes_is_copied():
    result = tenfill.complete(TRUTH)
    np.testing.assert_array_equal(result, TRUTH)
    assert not np.shares_memory(result, TRUTH)


def test_xarray_keeps_its_labels_and_attributes():
    coords = {"site": list("fedcba"), "day": pd.date_range("2024-01-01", periods=7)}
    array = xr.DataArray(HOLED, coords, ("site", "day", "slot"), "riders", {"units": "people"})
    result = tenfill.complete(array, ordered=["site", "slot"], **QUICK)
    assert_filled(result)
    xr.testing.assert_identical(result.where(~HIDDEN), array)
    assert_filled(tenfill.complete(array.to_dataset(), **QUICK)["riders"])


@pytest.mark.parametrize(
    "kind", [sparse.COO, lambda coords, data, shape: scipy.sparse.coo_array((data, coords), shape)]
)
def test_sparse_arrays(kind):
    array = kind(np.array(np.nonzero(~HIDDEN)), TRUTH[~HIDDEN], shape=TRUTH.shape)
    result = tenfill.complete(array, **QUICK)
    assert type(result) is type(array)
    assert_filled(result.todense())
    cells = [np.argwhere(HIDDEN)[0], np.argwhere(~HIDDEN)[0]]
    assert tenfill.complete(array, cells=cells, **QUICK).nnz == array.nnz + 1
    with pytest.raises(InputError, match="indices into the shape"):
        tenfill.complete(array, cells=[(0, 0, 5)], **QUICK)


def test_a_stored_zero_is_a_value_and_a_vast_sparse_array_is_refused():
    array = scipy.sparse.coo_array(([0.0, 1.0, 2.0], ([0, 0, 1], [0, 1, 0])), (2, 2))
    assert tenfill.complete(array, **QUICK).toarray()[0, 0] == 0
    with pytest.raises(LimitError, match="cells="):
        tenfill.complete(scipy.sparse.coo_array((array.data, array.coords), (10**9, 10**9)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(HIDDEN, np.nan, np.inf), r"cell \(0, 0, 0\)"),
        (np.full((2, 2), np.nan), "no observations"),
        (np.ones((1,) * 9), "1 to 8 modes"),
        (np.ones((2, 2), complex), "real numbers"),
        ([[1, 2], [3]], "one length"),
        ("table.csv", "use the command"),
    ],
)
def test_bad_arrays(data, message):
    with pytest.raises(InputError, match=message):
        tenfill.complete(data)


KINDS = {"polars": lambda frame: frame, "pandas": pl.DataFrame.to_pandas, "pyarrow": pl.DataFrame.to_arrow}


@pytest.mark.parametrize("kind", KINDS)
def test_tables_come_back_in_order_with_their_other_columns(kind):
    frame = table().with_columns(id=10**18 + pl.int_range(pl.len()), note=pl.lit("=x"))
    kept = frame[:-3]
    given = KINDS[kind](kept)
    result = tenfill.complete(given, ["site", "day", "slot"], "riders", grid=True, **QUICK)
    assert type(result) is type(given)
    assert given.equals(KINDS[kind](kept))
    result = pl.DataFrame(result).cast({"day": pl.Date})
    assert result.columns == [*frame.columns, "filled", "lower", "upper"]
    assert result["site", "day", "slot"].equals(frame["site", "day", "slot"])
    assert result["id"].to_list() == [*kept["id"], None, None, None]
    assert result["filled"].to_list() == [*HIDDEN.ravel()[:-3], True, True, True]
    np.testing.assert_allclose(result["riders"], TRUTH.ravel(), rtol=0.02)
    assert result.filter(~pl.col("filled"))["riders"].equals(kept["riders"].drop_nulls())
    assert result["lower"].is_not_null().equals(result["filled"], check_names=False)
    assert (result["lower"] <= result["upper"]).all()


def test_the_estimates_are_those_of_the_estimator():
    frame = table()
    known, blank = frame.drop_nulls(), frame.filter(pl.col("riders").is_null())
    expected = (
        tenfill.CPCompleter(rank=2)
        .fit(known.drop("riders"), known["riders"])
        .predict_with_interval(blank, 0.5)
    )
    model = tenfill.CPCompleter(rank=2)
    result = tenfill.complete(frame, method=model, level=0.5).filter("filled")
    np.testing.assert_array_equal(result["riders", "lower", "upper"].to_numpy().T, expected)
    assert model.report_.rank == 2


POLARS_LABELS = [
    pl.Series(["a", "b", "c"], dtype=pl.Categorical),
    pl.Series(["a", "b", "c"], dtype=pl.Enum(["c", "b", "a"])),
    pl.Series([1, 2, 3], dtype=pl.UInt8),
    pl.Series([1, 2, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([0.1, 0.2, 0.3], dtype=pl.Float32),
    pl.Series([Decimal("1.10"), Decimal("2.20"), Decimal("3.30")]),
    pl.Series([datetime(2024, 1, day) for day in (1, 2, 3)]).dt.replace_time_zone("Asia/Tokyo"),
    pl.Series([datetime(2024, 1, day) for day in (1, 2, 3)], dtype=pl.Datetime("ns")),
    pl.Series([time(8), time(9), time(10)]),
    pl.Series([timedelta(1), timedelta(2), timedelta(3)]),
]
PANDAS_LABELS = [
    *(labels.to_pandas() for labels in POLARS_LABELS),
    pd.Series([1, "a", 2.5]),
    pd.Series([1, 2, 3], dtype="Int64"),
    pd.Series([1, 2, 3], dtype="category"),
    pd.Series([date(2024, 1, day) for day in (1, 2, 3)]),
    pd.Series(pd.period_range("2024-01", periods=3, freq="M")),
    pd.Series(pd.cut([1, 2, 3], 3)),
]


@pytest.mark.parametrize("labels", POLARS_LABELS + PANDAS_LABELS, ids=lambda labels: str(labels.dtype)[:20])
def test_added_rows_keep_the_type_of_each_label(labels):
    is_polars = isinstance(labels, pl.Series)
    rows = (
        labels.gather([0, 1, 2, 0, 1, 2])
        if is_polars
        else labels.iloc[[0, 1, 2, 0, 1, 2]].reset_index(drop=True)
    )
    frame = (pl if is_polars else pd).DataFrame({"a": rows, "b": list("xxxyyy"), "v": range(6)})
    result = tenfill.complete(frame[:5], grid=True, **QUICK)
    assert result["a"].dtype == labels.dtype
    assert result["a"].to_list() == rows.to_list()


@pytest.mark.parametrize("kind", KINDS)
def test_listed_cells_may_bring_new_labels(kind):
    frame = table().drop_nulls().cast({"site": pl.Enum([f"s{index}" for index in range(6)])})
    cells = [("new", "2024-01-02", 0.5), ("new", "2024-01-02", 0.5)]
    result = pl.DataFrame(tenfill.complete(KINDS[kind](frame), cells=cells, **QUICK))
    assert len(result) == len(frame) + 1
    assert (result[-1, "site"], result[-1, "slot"]) == ("new", 0.5)


def test_pandas_keeps_its_index_and_may_hold_the_modes_there():
    frame = table().to_pandas()
    frame.index = [f"row {index}" for index in range(len(frame))]
    assert tenfill.complete(frame, **QUICK).index.equals(frame.index)
    assert tenfill.complete(frame[:-1], grid=True, **QUICK).index[:-1].equals(frame.index[:-1])
    series = frame.set_index(["site", "day", "slot"])["riders"]
    result = tenfill.complete(series, **QUICK)
    assert result.index.equals(series.index)
    assert_filled(result["riders"].to_numpy().reshape(TRUTH.shape))
    unnamed = frame.set_axis(range(4), axis=1)
    assert_filled(tenfill.complete(unnamed, **QUICK)[3].to_numpy().reshape(TRUTH.shape))


def test_an_absent_day_is_filled_and_a_later_one_flagged():
    frame = table().filter(pl.col("day") != date(2024, 1, 4))
    result = tenfill.complete(frame, labels=["day"])
    assert "extrapolated" not in result.columns
    np.testing.assert_allclose(result.filter(day=date(2024, 1, 4))["riders"], TRUTH[:, 3].ravel(), rtol=0.1)
    with pytest.warns(TenfillWarning, match="extrapolations"):
        result = tenfill.complete(frame, labels={"day": "2024-01-01..2024-01-08"}, **QUICK)
    assert result["extrapolated"].equals(result["day"] == date(2024, 1, 8), check_names=False)
    assert len(result) == 6 * 8 * 5


def test_a_column_of_the_users_own_is_not_overwritten():
    with pytest.warns(TenfillWarning, match="lower_2"):
        result = tenfill.complete(table().with_columns(lower=1), ["site", "day", "slot"], "riders", **QUICK)
    assert (result["lower"] == 1).all()


def test_true_is_not_the_second_mode_and_a_cell_needs_all_its_labels():
    with pytest.raises(InputError, match="True names no mode"):
        tenfill.complete(table(), ordered=True)
    with pytest.raises(InputError, match="needs 3 labels"):
        tenfill.complete(table(), cells=[("s0", 1)])


def test_doubts_about_the_fit_are_warnings():
    with pytest.warns(TenfillWarning, match="too little data"):
        tenfill.complete(np.array([[1, 2], [3, np.nan]]), **QUICK)


def test_a_warning_points_at_the_call():
    with pytest.warns(TenfillWarning, match="lower_2") as caught:
        tenfill.complete(table().with_columns(lower=1), ["site", "day", "slot"], "riders", **QUICK)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(("described", "advice"), [(30, []), (28, ["2 place(s) (12 cells)"])])
def test_rows_that_features_describe_are_not_to_be_left_empty(described, advice, recwarn):
    size = np.random.default_rng(0).uniform(1, 5, 30)
    array = np.outer(size, np.arange(1.0, 7))
    array[25:] = np.nan
    tenfill.complete(array, features={0: size[:described]}, ordered=False, n_jobs=1)
    texts = [str(warning.message) for warning in recwarn]
    assert [text.partition(" never")[0] for text in texts if "leave_empty" in text] == advice


@pytest.mark.parametrize(
    "wrong", [{"method": "best"}, {"rnak": 2}, {"level": 90}, {"repeats": "max"}, {"value": "x"}]
)
def test_a_wrong_argument_is_named(wrong):
    ((name, value),) = wrong.items()
    with pytest.raises(InputError, match=f"{name}|'{value}'"):
        tenfill.complete(table(), **wrong)
