"""What stands beside a number, which column is the value, and how observed values come back."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import tenfill
from tenfill import InputError, TenfillWarning
from tenfill.table.encoded import EncodedTable
from tenfill.table.request import Request
from tenfill.table.source import Dialect, Table
from tenfill.table.wanted import WantedCells

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

QUICK = {"rank": 1, "alpha": 1e-6}
LABELS = {"a": list("pppqqq"), "b": list("xyzxyz")}


def encoded(*values, **request):
    frame = pl.DataFrame({"a": "p", "b": [f"b{n}" for n in range(len(values))], "v": values})
    return EncodedTable.of(Table(frame), Request(**request))


def test_flags_are_set_apart_from_their_numbers():
    with pytest.warns(TenfillWarning, match="'1,5 ep' in row 0"):
        table = encoded("1,5 ep", "2,5*", "-3E", "4 (p)", ": c", ":", "6")
    np.testing.assert_array_equal(table.values, [1.5, 2.5, -3, 4, np.nan, np.nan, 6])
    assert table.flags.to_list() == ["ep", "*", "E", "(p)", "c", None, None]


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
def test_flags_come_back_in_a_column(kind):
    result = tenfill.complete(kind(LABELS | {"v": ["1", "2 p", "3", "2", "4", ":"]}), **QUICK)
    assert (result["v"][1], result["flag"][1]) == (2, "p")


def test_a_limit_is_a_number_with_a_side():
    table = encoded("<0.10", "> 5", "1.5", "\u22642", None)
    np.testing.assert_array_equal(table.values, [0.1, 5, 1.5, 2, np.nan])
    assert table.censored.tolist() == [-1, 1, 0, -1, 0]
    assert WantedCells.of(table).blank.tolist() == [0, 1, 3, 4]
    assert encoded("1", "2").censored is None
    with pytest.raises(InputError, match="only a limit"):
        encoded("<1", "2", repeats="sum")


def test_the_fit_refuses_a_limit():
    with pytest.raises(InputError, match=r"'<0.10' in row 0.*such values yet\.$"):
        WantedCells.of(encoded("<0.10", "1")).problem()


@pytest.mark.parametrize(
    ("values", "is_advised"),
    [
        (["1", "2", "gone"], True),
        (["1", "2", "3k"], False),
        (["1", "5 kg", "2"], False),
        (["N", "SW", "E"], False),
    ],
)
def test_only_a_stray_word_is_advised_to_be_called_missing(values, is_advised):
    with pytest.raises(InputError, match="not a number") as failure:
        encoded(*values, value="v")
    assert ("--missing" in str(failure.value)) == is_advised


def test_a_column_named_value_is_found_wherever_it_stands():
    table = EncodedTable.of(Table(pl.DataFrame({"Value": range(6), **LABELS, "year": 2020})), Request())
    assert (table.modes, table.value) == (["a", "b", "year"], "Value")


def test_the_only_measurements_are_the_value_and_trailing_remarks_have_no_role():
    columns = {"rain": [None, *np.arange(11) / 7], "a": list("pqr") * 4, "b": list("wxyz") * 3, "Notes": "ok"}
    table = EncodedTable.of(Table(pl.DataFrame(columns)), Request())
    assert (table.modes, table.value) == (["a", "b"], "rain")


def test_labels_that_differ_in_case_are_pointed_out():
    with pytest.warns(TenfillWarning, match="'Oslo' and 'oslo'"):
        EncodedTable.of(Table(pl.DataFrame({"a": ["oslo", "Oslo"], "b": "x", "v": [1, 2]})), Request())


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
def test_a_blank_may_be_a_label(kind):
    frame = kind({"a": [None, None, " ", "q", "q", "q"], "b": LABELS["b"], "v": [1, 2, 3, 2, 4, None]})
    with pytest.raises(InputError, match="blank_labels=True"):
        tenfill.complete(frame, **QUICK)
    result = tenfill.complete(frame, blank_labels=True, **QUICK)
    assert result["a"].equals(frame["a"])
    assert result["v"][5] == pytest.approx(6, rel=0.05)


EXACT = {
    "decimals": pa.array([*(Decimal(f"{n}.100000000000000001") for n in (1, 2, 3, 2, 4)), None]),
    "integers": pa.array([*(n * 10**17 + 1 for n in (1, 2, 3, 2, 4)), None]),
}
FRAMES = {
    "arrow": lambda table: table,
    "polars": pl.DataFrame,
    "pandas": lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("kind", EXACT)
def test_decimals_and_large_integers_come_back_exactly(kind, frame):
    given = FRAMES[frame](pa.table(LABELS | {"v": EXACT[kind]}))
    for table, options in [(given, {}), (given[:5], {"grid": True})]:
        values = pa.array(tenfill.complete(table, **options, **QUICK)["v"]).to_pylist()
        assert values[:5] == EXACT[kind].to_pylist()[:5]
        assert float(values[5]) == pytest.approx(6 * float(values[0]), rel=0.1)


def test_large_integers_in_an_array_come_back_exactly():
    array = np.ma.masked_equal(np.array([[1, 2, 3], [2, 4, 0]]) * (10**17 + 1), 0)
    assert tenfill.complete(array, **QUICK)[0].tolist() == array[0].tolist()


def test_arrow_metadata_and_a_pandas_index_are_kept():
    frame = pd.DataFrame(LABELS | {"v": pd.array([1, 2, 3, 2, 4, None])}).set_index(["a", "b"])
    table = pa.table(frame)
    table = table.cast(table.schema.set(0, table.field("v").with_metadata({"unit": "mm"})))
    result = tenfill.complete(
        table.replace_schema_metadata(table.schema.metadata | {b"by": b"\xff"}), **QUICK
    )
    assert (result.schema.metadata[b"by"], result.field("v").metadata) == (b"\xff", {b"unit": b"mm"})
    assert result.to_pandas().index.equals(frame.index)


def test_attrs_survive_added_rows():
    frame = pd.DataFrame(LABELS | {"v": range(6)})[:5]
    frame.attrs = {"unit": "mm"}
    assert tenfill.complete(frame, grid=True, **QUICK).attrs == frame.attrs


def test_times_a_nanosecond_apart_are_different_labels():
    times = np.datetime64("2024-01-01", "ns") + np.arange(3)
    for labels in (np.tile(times, 2), np.tile(times, 2).astype(str)):
        frame = pl.DataFrame({"a": LABELS["a"], "t": labels, "v": [1.0, 2, 3, 2, 4, 6]})
        assert EncodedTable.of(Table(frame, dialect=Dialect()), Request()).schema.typed().shape == (2, 3)
        result = tenfill.complete(frame[:5], grid=True, **QUICK)
        assert result["t"].equals(frame["t"])
        assert result["v"][5] == pytest.approx(6, rel=0.05)
    array = xr.DataArray([[1, 2, 3], [2, 4, np.nan]], {"t": times}, ["a", "t"])
    assert tenfill.complete(array, **QUICK)[1, 2] == pytest.approx(6, rel=0.05)
    assert np.isfinite(tenfill.complete(array)).all()


def test_places_that_never_have_a_value_are_counted_and_may_stay_empty():
    sea = np.einsum("i,j,k->ijk", *(np.linspace(1, 2, size) for size in (4, 5, 12)))
    sea[0, :2], sea[3, 3, 3] = np.nan, np.nan
    with pytest.warns(TenfillWarning, match=r"2 place\(s\) \(24 cells\)"):
        assert np.isfinite(tenfill.complete(sea, **QUICK)).all()
    left = tenfill.complete(sea, leave_empty=True, **QUICK)
    assert np.isnan(left[0, :2]).all()
    assert np.isnan(left).sum() == 24
    table = pl.DataFrame(xr.DataArray(sea, dims=["x", "y", "time"]).to_series().reset_index(name="v"))
    result = tenfill.complete(table, leave_empty=True, **QUICK)
    assert (result["v"].null_count(), result["filled"].sum()) == (24, 1)
