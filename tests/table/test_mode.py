"""Which spellings are one label, and what a mode makes of labels that it has not seen."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill.table.columns import as_labels, read_columns
from tenfill.table.mode import Mode
from tenfill.table.problem import MAX_WANTED_SAMPLE, even_sample
from tenfill.table.schema import Schema
from tenfill.table.source import Dialect

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def columns(labels):
    return read_columns([[label, 0] for label in labels])


def schema_of(labels, **options):
    return Schema.of(columns(labels), **options)


def codes(schema, labels):
    return schema.encode(columns(labels)).coords[:, 0].tolist()


def test_text_stays_as_given_and_sorts_by_what_it_stands_for():
    mode = schema_of(["2 Feb 2024", "31 Jan 2024"]).modes[0]
    assert mode.labels.tolist() == ["31 Jan 2024", "2 Feb 2024"]
    assert np.diff(mode.positions).tolist() == [2 * 86400]
    assert schema_of(["10", "9"]).modes[0].labels.tolist() == ["9", "10"]


@pytest.mark.parametrize("labels", [["01/02/2024", "03/04/2024"], ["2024-01-30", "2024-01-31", "2024-01-32"]])
def test_doubtful_dates_stay_text_for_an_estimator(labels):
    mode = schema_of(labels).modes[0]
    assert (mode.labels.tolist(), mode.positions) == (labels, None)


def test_labels_that_a_key_could_not_tell_apart_stay_apart():
    assert schema_of([f"2024-01-01 00:00:00.00000000{digit}" for digit in "12"]).shape[0] == 2
    assert codes(schema_of([1, 2**53 + 1]), [1.0, 2.0**53]) == [0, -1]


def test_a_listed_order_keeps_equal_numbers_apart_for_an_estimator():
    assert schema_of(["1.10", "1.1"], ordered={0: ["1.1", "1.9", "1.10"]}).positions[0].tolist() == [0, 2]


def test_a_mode_without_keys_tells_apart_whatever_it_holds():
    labels = as_labels([1, "1", "a", "a ", b"\xff", "\udc80", (1, "a"), Decimal("0.1")])
    mode = Mode("m", labels)
    assert mode.codes(labels[::-1]).tolist() == list(range(len(labels)))[::-1]
    assert mode.codes(as_labels([" a", "0.1", "new"])).tolist() == [-1, 7, -1]


def test_text_dates_without_keys_still_place_new_ones():
    mode = Mode("day", as_labels(["1970-01-02", "1970-01-04"]), np.array([86400.0, 259200.0]))
    assert mode.locate(as_labels(["1970-01-03"])).tolist() == [172800]


def test_new_labels_are_read_in_the_notation_of_the_known_ones():
    schema = schema_of(["01/02/2024", "01/04/2024"], dialect=Dialect(dates="mdy"))
    cells = schema.encode(columns(["01/03/2024", "soon", "1/4/2024"]))
    assert cells.coords[:, 0].tolist() == [-1, -2, 1]
    np.testing.assert_array_equal(cells.positions[0], [schema.positions[0].mean(), np.nan])
    doses = schema_of(["0,5", "1,5"], ordered=[0])
    assert doses.encode(columns(["1,250"])).positions[0].tolist() == [1.25]


@pytest.mark.parametrize(
    ("known", "new", "again"),
    [
        ([1, 2], ["3"], [3]),
        (["a"], ["b", "b "], [" b"]),
        (["2024-01-01"], ["2 Jan 2024"], [date(2024, 1, 2)]),
    ],
)
def test_an_appended_label_is_known_in_any_spelling(known, new, again):
    schema = schema_of(known)
    longer, _ = schema.extended(schema.encode(columns(new)))
    assert longer.shape[0] == len(known) + 1
    assert longer.modes[0].labels.dtype == schema.modes[0].labels.dtype
    assert codes(longer, again) == [len(known)]


LAYOUTS = st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", " %d %b %Y", "%B %d, %Y 00:00"])


@quick
@given(st.lists(st.integers(0, 900), min_size=1, max_size=20), LAYOUTS, LAYOUTS)
def test_dates_have_the_same_codes_in_every_notation(offsets, fitted, asked):
    days = [date(2023, 1, 1) + timedelta(offset) for offset in offsets]
    schema = schema_of([f"{day:{fitted}}" for day in days], dialect=Dialect(dates="dmy"))
    expected = np.unique(offsets, return_inverse=True)[1].tolist()
    assert codes(schema, days) == codes(schema, [f"{day:{asked}}" for day in days]) == expected


@quick
@given(st.lists(st.text("ab01 .:h-", max_size=4) | st.integers(0, 3), min_size=1, max_size=12))
def test_any_labels_are_known_to_their_own_schema(labels):
    schema = schema_of(labels)
    assert set(codes(schema, labels)) == set(range(schema.shape[0]))
    assert set(schema.modes[0].labels.tolist()) <= set(labels)


@quick
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2), st.sampled_from([None, (0, 1)]))
def test_recoding_gives_what_encoding_the_labels_would(rows, symmetric):
    whole = Schema.of(read_columns(rows), [0], symmetric)
    coords = whole.encode(read_columns(rows)).coords
    recoded = whole.restricted(coords[::2].T)(coords[1:].T)
    encoded = Schema.of(read_columns(rows[::2]), [0], symmetric).encode(read_columns(rows[1:]))
    np.testing.assert_equal(vars(recoded), vars(encoded))


def test_a_sample_of_a_grid_meets_every_label_of_its_last_mode():
    places = even_sample(24 * MAX_WANTED_SAMPLE)
    assert len(set(places)) == MAX_WANTED_SAMPLE
    assert np.bincount(places % 24).min() > 0.8 * MAX_WANTED_SAMPLE / 24
