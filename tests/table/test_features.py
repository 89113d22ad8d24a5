"""Tables of features, as users hold them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tenfill.errors import InputError, TenfillWarning
from tenfill.table.columns import read_columns
from tenfill.table.features import read_features
from tenfill.table.schema import Schema
from tenfill.table.source import Dialect, Table

pytestmark = pytest.mark.filterwarnings("error")

SCHEMA = Schema.of(read_columns(pl.DataFrame({"site": [1, 2, 3], "item": ["a", "b", "c"]})))
SITES = pd.DataFrame({"site": [3, 9, 1], "height": [1.5, None, 1000.25], "kind": ["x", "y", None]})
TEXT = pl.DataFrame({"id": ["3", "9", "1"], "height": ["1,5", "n/a", "1.000,25"], "kind": ["x ", "y", ""]})
HOLDERS = {
    "pandas": SITES,
    "index": SITES.set_index("site"),
    "labels last": SITES[["height", "kind", "site"]],
    "unnamed index": SITES.set_index("site").rename_axis(None),
    "filtered": SITES.rename(columns={"site": "id"}).set_axis([2, 3, 7]),
    "nullable": SITES.convert_dtypes().astype({"kind": "category"}),
    "polars": pl.DataFrame(SITES),
    "lazy": pl.DataFrame(SITES).lazy(),
    "pyarrow": pa.table(SITES),
    "indexed pyarrow": pa.table(SITES.set_index("site")),
    "dict": pl.DataFrame(SITES).to_dict(as_series=False),
    "text": Table(TEXT, dialect=Dialect(separator=";")),
}


def read(table):
    return read_features({"site": table}, SCHEMA)[1][0]


@pytest.mark.parametrize("holder", HOLDERS)
def test_known_labels_come_first_and_then_the_described_ones(holder):
    schema, (features, nothing) = read_features({"site": HOLDERS[holder]}, SCHEMA)
    assert nothing is None
    assert_array_equal(features.numbers, [[1000.25, np.nan, 1.5, np.nan]])
    assert_array_equal(features.categories, [[-1, -1, 0, 1]])
    assert schema.described_codes(0, np.array(["8", "9"], object)).tolist() == [-1, 0]


def test_row_i_of_an_array_describes_the_label_i():
    for array in (np.arange(8.0).reshape(4, 2) / 4, pd.DataFrame(np.arange(8.0).reshape(4, 2) / 4)):
        assert_array_equal(read(array).numbers, [[0.5, 1, 1.5, 0], [0.75, 1.25, 1.75, 0.25]])


def test_dates_are_numbers_and_codes_are_categories():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 4)]
    frame = pl.DataFrame(
        {"site": [1, 2, 3], "day": days, "text": map(str, days), "zip": ["007", "10", "007"]}
    )
    for table in (frame, frame.to_pandas()):
        features = read(table)
        assert_array_equal(np.diff(features.numbers) / np.diff(features.numbers)[:, :1], [[1, 2], [1, 2]])
        assert_array_equal(features.categories, [[0, 1, 0]])


def test_a_word_among_numbers_is_a_gap():
    with pytest.warns(TenfillWarning, match="'tall' in column 'height'"):
        features = read(pl.DataFrame({"site": range(1, 21), "height": ["tall", *map(str, range(19))]}))
    assert_array_equal(features.numbers[0, :3], [np.nan, 0, 1])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (SITES, "must map modes to tables"),
        ({"place": SITES}, "no mode 'place'"),
        ({"site": "sites.csv"}, "Expected a data frame"),
        ({"site": SITES[["site"]]}, "at least one column"),
        ({"site": SITES[:0]}, "at least one column"),
        ({"site": SITES.assign(site=[7, 8, 9])}, "No label of 'site', such as 1, .* such as 7"),
        ({"item": SITES}, "No label of 'item'"),
        ({"site": SITES.assign(site=[3, 9, 3])}, "label 3 is repeated in row 2"),
        ({"site": TEXT.with_columns(id=pl.Series(["1", "9", "9.0"]))}, "repeated in row 2"),
        ({"site": SITES.assign(site=[3, None, 1])}, "label is missing in row 1"),
        ({"site": SITES.assign(height=[1, np.inf, 2])}, "row 1, column 'height'.* is infinite"),
        ({"site": SITES.assign(kind=[["x"], [], ["y"]])}, "one number, date or word"),
        ({"site": pl.DataFrame({"site": [1], "kind": [["x"]]})}, "one number, date or word"),
        ({"site": SITES.set_axis(["site", "a", "a"], axis=1)}, "name of its own"),
        ({"site": {"site": [1, 2], "a": [1]}}, "Cannot read"),
        ({"site": SITES, 0: SITES.assign(height=0)}, "two tables"),
    ],
)
def test_a_bad_table_gets_a_clear_error(setting, message):
    with pytest.raises(InputError, match=message):
        read_features(setting, SCHEMA)
