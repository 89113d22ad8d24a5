"""Long or wide: which columns hold labels, and how a wide table comes back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import tenfill
from tenfill import InputError, TenfillWarning
from tenfill.formats.delimited import read_delimited
from tenfill.table.layout import wide_layout
from tenfill.table.request import Request
from tenfill.table.source import Dialect, Table
from tenfill.table.wide import WideTable, encode

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

QUICK = {"rank": 1, "alpha": 1e-6}
RNG = np.random.default_rng(0)
NAMES = ["north", "south", "east", "west"]
DAYS = pd.date_range("2024-01-01", periods=40, name="day")
TRUTH = np.outer(RNG.uniform(5, 50, 40), [1, 2, 3, 4])
HIDDEN = np.arange(160).reshape(40, 4) % 7 == 3
FRAME = pd.DataFrame(np.where(HIDDEN, np.nan, TRUTH), DAYS, NAMES)
COUNTS = RNG.integers(0, 500, 40)
LAST = [None, *RNG.random(39)]


def read(text):
    return read_delimited(text.encode(), Dialect(), "t.csv")


def layout(columns, **request):
    return wide_layout(Table(pl.DataFrame(columns, strict=False)), Request(**request))


@pytest.mark.parametrize(
    ("text", "down", "across"),
    [
        ("site,2020,2021\na,1,2\nb,3,\n", "site", "2020 2021"),
        ("name,code,unit,2020,2021\na,A,kg,1,2\nb,B,kg,3,\n", "name", "2020 2021"),
        ("site,1 Jan 2024,2 Jan 2024\na,1,2\nb,3,\n", "site", None),
        ("site,w1,w2\na,1,2\nb,3,\n", "site", "w1 w2"),
        ("2021,2020,site\n1,2,a\n3,,b\n", "site", "2021 2020"),
        ("site,p,q,notes\na,,2,\nb,3,,\n", "site", "p q"),
        (",p,q\n2001,1,\n2002,,4\n", "unnamed_1", "p q"),
        (",gene,p,q\n1,a,NA,2\n2,b,3,4\n", "gene", "p q"),
        ("year,month,p,q\n1,1,,2\n1,2,3,4\n2,1,5,6\n2,2,7,\n", "year month", "p q"),
        ("n,day,p,q,wind\n1,Mon,,2,N\n2,Tue,3,,SW\n3,Wed,3,5,E\n", "day", "p q"),
    ],
)
def test_wide_files_need_no_options(text, down, across):
    table = read(text)
    assert wide_layout(table, Request()) == (
        down.split(),
        across.split() if across else table.frame.columns[1:],
    )


@pytest.mark.parametrize("text", ["1.5,2.5,3.5\n,2.0,3.0\n1.2,,4\n", "a,7.5,2.5,3\nb,,2.0,3\nc,8,,4\n"])
def test_a_first_row_of_data_is_not_taken_for_headings(text):
    with pytest.raises(InputError, match="--header-row 0"):
        encode(read(text), Request())


def test_an_empty_first_column_is_no_series():
    with pytest.raises(InputError, match="label is missing"):
        encode(read("town,2020,2021,2022\n,1,,3\n,,5,6\n,7,8,\n"), Request())


LONG = {
    "integer modes": {"i": np.arange(40) // 8, "j": np.arange(40) // 2 % 4, "k": np.arange(40) % 2},
    "sparse ids": {"i": RNG.permutation(999)[:40], "j": RNG.permutation(999)[:40], "k": COUNTS},
    "a rating for each pair": {
        "user": list(map(str, COUNTS % 31)),
        "item": [f"i{n % 37}" for n in COUNTS],
        "n": COUNTS % 9,
    },
    "doses": {"drug": list("abcde") * 8, "dose": np.repeat(0.1 * 2.0 ** np.arange(8), 5)},
    "NA as a label": {"site": ["NA", "1", "2", "3"] * 10, "hour": np.arange(40) // 4},
}


@pytest.mark.parametrize("kind", LONG)
def test_long_tables_stay_long(kind):
    assert layout(LONG[kind] | {"v": LAST}, missing=0) is None


def test_a_label_that_changes_late_is_no_series():
    steps = np.arange(60_000)
    series = {name: np.where(steps % 7, RNG.random(len(steps)), np.nan) for name in "pq"}
    assert layout({"time": steps % 30_000, "gauge": steps // 30_000, **series}) == (
        ["time", "gauge"],
        ["p", "q"],
    )


def test_a_table_that_could_be_either_names_the_options():
    with pytest.raises(InputError, match=r"long or wide.*--modes.*--keep-wide.*--wide"):
        layout({"day": DAYS.date, "n": COUNTS, "v": LAST})
    with pytest.warns(TenfillWarning, match="was read as long.*--wide"):
        assert layout({"day": DAYS.date, "sensor": COUNTS % 3, "v": LAST}) is None
    assert layout({"day": DAYS.date, "n": COUNTS, "v": LAST}, keep_wide=True) == (["day"], ["n", "v"])
    assert layout({"day": DAYS.date, "n": COUNTS, "v": LAST}, value="v") is None


def test_measurements_become_labels_only_by_name():
    table = Table(pl.DataFrame({"site": list("ab") * 20, "heat": TRUTH[:, 0], "v": LAST}))
    with pytest.raises(InputError, match="measurements, not labels, in 'heat'"):
        encode(table, Request(value="v"))
    assert encode(table, Request(modes=["site", "heat"]))[0].schema.shape == (2, 40)


def test_a_wide_table_unfolds_in_reading_order():
    long, kept = encode(read("site,kind,2020,2021\na,1,5,\nb,2,7,8\n"), Request(wide="year"))
    assert kept is None
    assert long.source.frame.rows()[:3] == [
        ("a", "1", "2020", "5"),
        ("a", "1", "2021", None),
        ("b", "2", "2020", "7"),
    ]
    assert long.source.where(3, "value") == "row 3, column '2021' of t.csv"
    assert long.schema.positions[-1].tolist() == [2020, 2021]


def test_totals_are_left_out_of_the_fit():
    with pytest.warns(TenfillWarning, match="totals"):
        long = encode(read(",2020,2021,Total\na,1,2,3\nb,4,5,9\nTotal,5,7,12\n"), Request())[0]
    assert long.values.tolist() == [1, 2, 4, 5]


def test_the_modes_may_be_named_and_an_odd_heading_is_pointed_out():
    request = Request(modes=["SITE", "height", "year"], wide="year")
    assert WideTable.of(read("site,height,Mon,Tue\na,1,5,6\n"), request).across == ["Mon", "Tue"]
    with pytest.warns(TenfillWarning, match="'height'"):
        WideTable.of(read("site,height,2020,2021\na,1,5,6\n"), Request(modes=["site"], wide="year"))


def test_letters_stay_letters_even_if_they_are_called_missing():
    table = read("day,p,q,wind\nMon,,2,N\nTue,3,,SW\n")
    assert WideTable.of(table, Request(missing=["N", "SW"], wide="what")).across == ["p", "q"]


PANDAS = {
    "dates": FRAME,
    "names": FRAME.set_axis([f"gene {n}" for n in range(40)]),
    "positions": FRAME.reset_index(drop=True),
    "no names at all": pd.DataFrame(FRAME.to_numpy()),
    "dates in a column": FRAME.reset_index(),
    "dates across": FRAME.T.rename_axis("site").iloc[:, :40],
    "two levels across": FRAME.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1),
    "two levels down": FRAME.set_axis(pd.MultiIndex.from_product([range(8), list("abcde")])),
    "a zone and other types": FRAME.tz_localize("Asia/Tokyo").astype({"north": "float32", "east": "Float64"}),
    "remarks": FRAME.assign(note="ok"),
}


@pytest.mark.parametrize("kind", PANDAS)
def test_a_pandas_frame_comes_back_in_its_layout(kind):
    frame = PANDAS[kind].copy()
    frame.attrs = {"unit": "mm"}
    result = tenfill.complete(frame, rank=3, alpha=1e-3)
    assert result.notna().all(axis=None)
    pd.testing.assert_frame_equal(result.where(frame.notna()), frame, check_exact=True)
    assert result.attrs == {"unit": "mm"}


def test_wide_long_and_xarray_forms_give_the_same_estimates():
    wide = tenfill.complete(FRAME, **QUICK)
    np.testing.assert_allclose(wide, TRUTH, rtol=1e-3)
    long = FRAME.reset_index().melt("day", var_name="site").sort_values("day", kind="stable")
    expected = tenfill.complete(long, **QUICK).reset_index(drop=True)
    np.testing.assert_array_equal(wide.to_numpy().ravel(), expected["value"])
    pd.testing.assert_frame_equal(tenfill.complete(FRAME, wide="site", **QUICK), expected)
    array = xr.DataArray(FRAME.rename_axis(columns="site"))
    np.testing.assert_array_equal(tenfill.complete(array, **QUICK), wide)
    polars = pl.from_pandas(FRAME.reset_index())
    np.testing.assert_array_equal(tenfill.complete(polars, **QUICK)[NAMES], wide)
    np.testing.assert_array_equal(tenfill.complete(polars.to_arrow(), **QUICK)["east"], wide["east"])


def test_absent_rows_are_added_to_a_wide_table():
    frame = FRAME.drop(DAYS[5])
    result = tenfill.complete(frame, labels=["day"], **QUICK)
    assert list(result.index) == [*frame.index, DAYS[5]]
    assert result.iloc[-1].is_monotonic_increasing
    polars = tenfill.complete(pl.from_pandas(frame.reset_index()), labels=["day"], **QUICK)
    np.testing.assert_array_equal(polars[NAMES], result)
    with pytest.raises(InputError, match="keep_wide=False"):
        tenfill.complete(frame, labels={"series": ["up"]}, **QUICK)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(8, 30), st.integers(2, 40), st.integers(0, 99))
def test_any_wide_table_keeps_what_was_observed(height, width, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((height, width)) < 0.2, np.nan, rng.normal(size=(height, width)))
    series = {f"{'x' * (n % 3)}{chr(0x3B1 + n)}": column for n, column in enumerate(values.T)}
    frame = pl.DataFrame({"name": [f"r{n}" for n in range(height)], **series}, nan_to_null=True)
    result = tenfill.complete(frame, **QUICK)
    assert result.columns == frame.columns
    filled = result.drop("name").to_numpy()
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(np.where(np.isnan(values), np.nan, filled), values)
