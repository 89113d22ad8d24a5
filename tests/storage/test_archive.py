import datetime as dt
import io
import json
import pickle
import zipfile
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from storage.tampering import rewrite

from tenfill.errors import InputError
from tenfill.storage.archive import reading_archive, write_archive
from tenfill.storage.values import Section


def example():
    factor = np.arange(6, dtype=np.float32).reshape(3, 2)
    return Section(
        factors=[factor, 2 * factor], part=Section(rows=np.array([0, 2]), name="first"), span=(1, 2)
    )


def read(path):
    with reading_archive(path) as (_, model):
        return model


def round_trip(value, path):
    write_archive(Section(content=value), path)
    return read(path)["content"]


@pytest.fixture
def saved(tmp_path):
    write_archive(example(), tmp_path / "state")
    return tmp_path / "state"


def assert_same(left, right):
    assert type(left) is type(right)
    if isinstance(left, np.ndarray | np.generic):
        assert (left.dtype, left.shape) == (right.dtype, right.shape)
        if left.dtype.kind in "OT":
            assert_same(left.tolist(), right.tolist())
        else:
            assert left.tobytes() == right.tobytes()
    elif isinstance(left, dict):
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, list | tuple):
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        assert repr(left) == repr(right)


labels = st.one_of(
    st.text(),
    st.integers(),
    st.floats(),
    st.booleans(),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.times().map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.binary(),
    st.uuids(),
)
dtypes = st.sampled_from(["?", "i1", "i4", "u8", "f4", "f8", "M8[D]", "M8[ns]", "m8[s]", "U3"])
arrays = st.one_of(
    hnp.arrays(dtypes, hnp.array_shapes(min_dims=0, min_side=0)),
    st.lists(labels).map(lambda items: np.array(items, dtype=object)),
    st.lists(st.text()).map(lambda items: np.array(items, dtype=np.dtypes.StringDType())),
)
values = st.recursive(
    st.none() | labels | arrays,
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(values)
def test_any_plain_value_comes_back_the_same(tmp_path_factory, value):
    assert_same(round_trip(value, tmp_path_factory.getbasetemp() / "box"), value)


@pytest.mark.parametrize(
    "value",
    [
        np.float32,
        np.dtype("float32"),
        np.float32(0.1),
        np.datetime64("2013-01-31"),
        np.asfortranarray(np.eye(3)[:2]),
        range(1, 9, 2),
        {3},
        Path("folder/file"),
        "\ud800",
        dt.datetime(2013, 11, 3, 1, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("America/New_York")),
        dt.datetime(2013, 1, 1, tzinfo=dt.UTC),
        pd.Period("2013-01-07", "W"),
        pd.Interval(0.5, 2.0),
        pd.Interval(pd.Timedelta("1h"), pd.Timedelta("2h"), "left"),
        pd.Interval(pd.Timestamp("2013-01-01", tz="Asia/Tokyo"), pd.Timestamp("2013-01-02", tz="Asia/Tokyo")),
        pd.Timestamp("2013-01-01 00:00:00.000000001"),
    ],
    ids=ascii,
)
def test_settings_and_unusual_labels_come_back_the_same(tmp_path, value):
    assert_same(round_trip(value, tmp_path / "box"), value)


def test_sections_come_back_and_check_their_arrays(saved):
    model = read(saved)
    assert_same(model, example())
    assert model["part"].array("rows", np.int32, None).dtype == np.int32
    for dtype, shape in [(float, [2]), (int, [3]), (int, [2, None])]:
        with pytest.raises(ValueError, match="rows has the wrong shape or type"):
            model["part"].array("rows", dtype, *shape)


def test_the_file_opens_in_numpy_with_named_arrays(saved):
    with np.load(saved, allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive["model/part/rows"], [0, 2])
        assert json.loads(archive["header.json"])["version"] == 2


@pytest.mark.parametrize("value", [print, object()])
def test_what_could_not_be_read_is_not_written(saved, value):
    before = saved.read_bytes()
    with pytest.raises(InputError, match="cannot be saved"):
        round_trip(value, saved)
    assert saved.read_bytes() == before


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(len(whole)):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated" if length > 40 else "not a tenfill"):
            read(saved)


@pytest.mark.filterwarnings("ignore")  # NumPy warns about some of the dtypes that damage spells.
def test_a_flipped_bit_is_refused_or_changes_nothing(saved):
    whole = saved.read_bytes()
    refused = 0
    for position, bit in enumerate(np.random.default_rng(0).integers(8, size=len(whole))):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << int(bit)
        saved.write_bytes(damaged)
        try:
            assert repr(read(saved)) == repr(example())
        except InputError:
            refused += 1
    assert refused > 0.7 * len(whole)  # The rest are the zip's dates and attributes.


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, lambda header, arrays: header.update(version=3))
    with pytest.raises(InputError, match=r"newer tenfill.*Upgrade"):
        read(saved)


def test_foreign_files_are_named_as_such(saved):
    arrays = io.BytesIO()
    np.savez(arrays, values=np.ones(3))
    for contents in (b"", b"a,b\n1,2\n", pickle.dumps({"rank": 3}), arrays.getvalue()):
        saved.write_bytes(contents)
        with pytest.raises(InputError, match="is not a tenfill model"):
            read(saved)


def test_a_pickled_array_is_refused(saved):
    rewrite(saved, lambda header, arrays: arrays.__setitem__("model/factors/0", np.array([{}], dtype=object)))
    with pytest.raises(InputError, match="does not match its own header"):
        read(saved)


def test_a_compressed_member_is_refused_unread(saved):
    rewrite(saved, lambda header, arrays: None, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="not stored as tenfill stores it"):
        read(saved)
