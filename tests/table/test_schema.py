"""From labels to codes."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill.data.symmetry import Symmetry
from tenfill.estimators.inputs import read_problem
from tenfill.table.columns import as_labels, read_columns
from tenfill.table.order import evident_positions
from tenfill.table.schema import Schema

COLUMNS = {
    "text": ["b", "007", "7", "NA", "b"],
    "id": [10**18, 1, -5, 1, 10**18 + 1],
    "dose": [0.1, 10.0, 0.1, 1.0, 1.0],
    "day": [datetime.date(2024, 1, day) for day in (3, 1, 2, 9, 1)],
}
FORMS = [pl.DataFrame, pd.DataFrame, pa.table, lambda columns: list(zip(*columns.values(), strict=True))]


@pytest.mark.parametrize("fitted", FORMS)
@pytest.mark.parametrize("asked", FORMS)
def test_every_container_gives_the_same_codes(fitted, asked):
    schema = Schema.of(read_columns(fitted(COLUMNS)))
    coords = schema.encode(read_columns(asked(COLUMNS))).coords
    assert coords.T.tolist() == [[3, 0, 1, 2, 3], [2, 1, 0, 1, 3], [0, 2, 0, 1, 1], [2, 0, 1, 3, 0]]
    assert [positions is not None for positions in schema.positions] == [False, False, False, True]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(2**70), 2**70) | st.integers(0, 5) | st.text(max_size=3), min_size=1))
def test_codes_lead_back_to_their_labels(labels):
    column = read_columns([[label, 0] for label in labels])[0]
    assert column.labels[column.codes].tolist() == labels
    assert len(column.labels) == len(set(labels))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
def test_integers_at_the_ends_of_their_type(dtype):
    limits = np.iinfo(dtype)
    for ends in ([limits.min, limits.max], [limits.max - 1, limits.max]):
        column = read_columns(np.array([ends[::-1] * 100] * 2, dtype).T)[0]
        assert column.labels.tolist() == ends
        assert column.codes[:2].tolist() == [1, 0]


def test_unseen_labels_get_negative_codes_and_a_place():
    schema = Schema.of(read_columns([["a", "2h"], ["b", "10h"]]), ordered=[1])
    cells = schema.encode(read_columns([["c", "30min"], ["a", "10h"], ["c", "2h"]]))
    assert cells.coords.tolist() == [[-1, -1], [0, 0], [-1, 1]]
    assert cells.positions[1].tolist() == [1800]


@pytest.mark.parametrize(
    "labels",
    [
        ["-2", "1", "2.5", "10"],
        ["45s", "30min", "2h", "10h"],
        ["500nM", "1uM", "2 mM"],
        ["week 2", "week 10"],
        ["day-2", "day-10"],
        ["9:30", "10:00"],
        ["2023-12-31", "2024-01-01 08:00"],
    ],
)
def test_text_with_an_evident_order(labels):
    assert (np.diff(evident_positions(as_labels(labels))) > 0).all()


@pytest.mark.parametrize("labels", [["low", "high"], ["2h", "3kg"], ["a1", "b2"], ["1/2/2024", "2/1/2024"]])
def test_text_with_none_is_refused(labels):
    with pytest.raises(ValueError, match="no evident order"):
        Schema.of(read_columns([[0, label] for label in labels]), ordered=[1])


def test_an_order_from_a_list_or_from_categories():
    days = ["Mon", "Tue", "Wed"]
    frame = pd.DataFrame({"shop": [1, 1, 1], "day": ["Wed", "Mon", "Tue"]})
    assert Schema.of(read_columns(frame), {"day": days}).positions[1].tolist() == [0, 1, 2]
    frame["day"] = pd.Categorical(frame["day"], days[::-1], ordered=True)
    assert Schema.of(read_columns(frame), ["day"]).positions[1].tolist() == [2, 1, 0]
    with pytest.raises(ValueError, match="lacks 'Wed'"):
        read_problem(frame, [1, 2, 3], ordered={"day": days[:2]})


def test_symmetric_groups_share_labels_and_one_canonical_cell():
    schema = Schema.of(read_columns([["a", 1, "b", 2, "x"]]), symmetric=[(0, 1), (2, 3)])
    assert schema.shape == (2, 2, 2, 2, 1)
    images = schema.symmetry.images(np.array([[0, 1, 1, 0, 0]]))
    assert images.tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 1, 0]]
    assert schema.symmetry.canonical(images).tolist() == [[0, 1, 1, 0, 0]] * 2


@pytest.mark.parametrize("symmetric", [(0,), (0, 0), [(0, 1), 2], "ab", (0, 1, 2, 3, 4)])
def test_a_bad_symmetry_is_refused(symmetric):
    with pytest.raises(ValueError, match="symmetric"):
        Symmetry.parse(symmetric, 5, int)
