"""How a table's columns, labels and values are understood."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill import InputError, LimitError, TenfillWarning
from tenfill.table import wanted as wanted_module
from tenfill.table.encoded import EncodedTable, cell_numbers
from tenfill.table.request import Request
from tenfill.table.source import Table
from tenfill.table.wanted import WantedCells
from tenfill.validation.holdout import choose_holdout


def encoded(columns, cells=None, **request):
    cells = None if cells is None else Table(pl.DataFrame(cells), "the cells")
    return EncodedTable.of(Table(pl.DataFrame(columns, strict=False)), Request(cells=cells, **request))


def one_mode(labels, /, cells=None, **request):
    cells = None if cells is None else {"a": cells, "b": ["x"] * len(cells)}
    return encoded({"a": labels, "b": ["x"] * len(labels), "v": [1.0] * len(labels)}, cells, **request)


def keys(labels, /, cells=None, **request):
    return one_mode(labels, cells, **request).schema.modes[0].typed.to_list()


def test_labels_stay_as_typed():
    assert keys(["007", "7", "NA", "1.10", "1.1", " 7 "]) == ["007", "1.1", "1.10", "7", "NA"]
    assert keys(["007", "7"], labels={"a": ["8"]}) == ["007", "7", "8"]


def test_what_looks_the_same_is_one_label():
    assert keys(["São Bento", "Sa\u0303o Bento", "São\u00a0Bento"]) == ["São Bento"]


def test_a_huge_id_is_just_a_label():
    assert keys(["1", str(10**18), str(10**18 + 1)], ordered="a") == [1, 10**18, 10**18 + 1]
    assert len(keys([str(10**30), str(10**30 + 1)])) == 2


def test_equal_numbers_and_times_are_one_label_in_an_ordered_mode():
    assert keys(["007", "7", "1.10", "1.1", "1e1"], ordered=["a"]) == [1.1, 7, 10]
    assert keys(["0,5", "10", "2"], cells=["0.5", "2.0"], ordered=["A"]) == [0.5, 2, 10]
    assert len(keys(["8:00", "08:00", "9:30"], ordered=[0])) == 2
    assert len(keys(["2h", "120min", "10h"], ordered=[0])) == 2


def test_equal_dates_are_one_label():
    assert keys(["2024-01-31", "31 Jan 2024", "2024-01-31 00:00"]) == [date(2024, 1, 31)]
    assert keys(["20240131", "20240201"], ordered="a") == [date(2024, 1, 31), date(2024, 2, 1)]


def test_a_stray_word_among_dates_is_pointed_out():
    with pytest.warns(TenfillWarning, match="'NA' is not a date"):
        assert len(keys([f"2024-01-0{day}" for day in range(1, 9)] + ["NA"])) == 9


def test_an_ordered_mode_without_an_order_is_refused():
    with pytest.raises(InputError, match="--ordered a=FIRST"):
        keys(["Mon", "Tue"], ordered="a")
    with pytest.raises(InputError, match="'n/a' is unlike"):
        keys(["1", "2.5", "3", "n/a"], ordered="a")


def test_an_order_comes_from_a_list_or_from_categories():
    table = one_mode(["3", "1"], ordered={"A": [3, 2, 1]})
    assert table.structure == {"ordered": {"a": [3, 2, 1]}}
    assert table.schema.positions[0].tolist() == [2, 1, 0]
    sizes = pl.Series(["L", "S"], dtype=pl.Enum(["S", "M", "L"]))
    assert one_mode(sizes, ordered=["a"]).schema.positions[0].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ([1.0, 0.3], ["1", "0.30"]),
        ([1, 2], ["1.0", "2"]),
        (["1.0", "x"], [1]),
        (["1", "2"], [1.0, 2.0]),
        (pl.Series([0.1, 0.2], dtype=pl.Float32), [0.1]),
        ([date(2024, 1, 31)], ["31/01/2024"]),
        (["13/02/2024", "01/02/2024"], ["01/02/2024"]),
        (["31 Jan 2024"], [datetime(2024, 1, 31)]),
        ([True, False], ["TRUE"]),
    ],
)
def test_listed_cells_meet_the_labels_across_types(labels, cells):
    assert len(keys(labels, cells)) == len(labels)


@pytest.mark.parametrize(("labels", "cell"), [([1, 2], "x"), ([7, 8], "007"), (["2024-01-31"], "soon")])
def test_a_listed_label_of_another_kind_is_named(labels, cell):
    with pytest.raises(InputError, match=cell):
        keys(labels, [cell])


@pytest.mark.parametrize(
    ("labels", "spec", "expected"),
    [
        ([10, 15, 25], "gaps", [10, 15, 20, 25]),
        (["1", "2"], "0..3", [0, 1, 2, 3]),
        ([0.1, 0.2, 0.4], None, [0.1, 0.2, 0.3, 0.4]),
        (
            ["2024-02-27", "2024-02-28", "2024-03-01"],
            None,
            ["2024-02-27", "2024-02-28", "2024-02-29", "2024-03-01"],
        ),
        (["2024-01-01", "2024-01-08"], "2024-01-01..2024-01-20", ["2024-01-01", "2024-01-08", "2024-01-15"]),
        (["2024-01", "2024-02", "2024-04"], None, ["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"]),
        (
            ["2024-01-31", "2024-03-31", "2024-04-30"],
            None,
            ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"],
        ),
        (
            ["2024-01-01 22:00", "2024-01-01 23:00"],
            "2024-01-01 22:00..2024-01-02",
            ["2024-01-01 22:00:00", "2024-01-01 23:00:00", "2024-01-02 00:00:00"],
        ),
    ],
)
def test_declared_labels_follow_the_step_of_the_data(labels, spec, expected):
    assert list(map(str, keys(labels, labels={"a": spec}))) == list(map(str, expected))


def test_an_endless_range_is_refused():
    with pytest.raises(LimitError):
        keys([1, 2, 10**18], labels=["a"])


def test_symmetric_modes_share_their_labels():
    table = encoded({"a": ["1", "2"], "b": ["x", "1"], "v": [1, 2]}, symmetric=("A", 1))
    assert [mode.typed.to_list() for mode in table.schema.modes] == [["1", "2", "x"]] * 2
    assert table.structure == {"symmetric": ("a", "b")}


def test_words_and_codes_for_a_missing_value():
    values = ["1", "NA", "n/a", "NULL", "-", "#N/A", "nan", "-999.0", "0", "lost", None]
    table = encoded({"a": range(11), "b": range(11), "v": values}, missing=[-999, "0", "Lost"])
    assert table.observed.tolist() == [True] + [False] * 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"v": [1, float("inf"), 2]}, "row 1, column 'v' of the table is infinite"),
        ({"v": ["1", "2", "many"]}, "'many' in row 2, column 'v'"),
        ({"a": ["x", None, "y"]}, "label is missing in row 1, column 'a'"),
        ({"a": ["x", "y", " "]}, "label is missing in row 2, column 'a'"),
        ({"b": [1.0, float("nan"), 2.0]}, "label is missing in row 1, column 'b'"),
        ({"v": [None] * 3}, "no observations"),
        ({"v": ["p", "q", "r"]}, "'v', is not numeric.*Numeric columns: 'b'"),
    ],
)
def test_bad_input_names_its_place(change, message):
    with pytest.raises(InputError, match=message):
        encoded({"a": ["x", "y", "z"], "b": [1, 2, 3], "v": [1, 2, 3]} | change)


def test_columns_take_their_roles():
    columns = {"unnamed_1": [0, 1], "Cell Line": ["x", "x"], "b": [1, 2], "v": [1, 2], "n": [3, 4]}
    table = encoded(columns, weight="N")
    assert (table.modes, table.value, table.weights.tolist()) == (["Cell Line", "b"], "v", [3, 4])
    assert encoded(columns, modes=["cell_line", "n"]).value == "v"
    assert encoded({"a": [1], "b": [1], "v": [1], "__index_level_0__": [9]}).value == "v"
    with pytest.raises(InputError, match="only one role"):
        encoded(columns, modes=["b", "v"], value="v")
    with pytest.raises(LimitError, match="1 to 8 modes"):
        encoded({f"c{index}": [1] for index in range(10)})


def test_repeats_are_summed_or_averaged_where_they_first_occur():
    log = {"a": ["y", "x", "y", "z"], "b": [1, 1, 1, 1], "v": [1, 5, 2, None]}
    summed = encoded(log, repeats="sum")
    assert summed.source.frame["a"].to_list() == ["y", "x", "z"]
    np.testing.assert_array_equal(summed.values, [3, 5, np.nan])
    np.testing.assert_array_equal(encoded(log, repeats="mean").values, [1.5, 5, np.nan])


def test_cell_numbers_do_not_overflow():
    coords = np.zeros((3, 8), np.int32)
    coords[0], coords[1, 0] = 2**16 - 1, 1
    assert len(set(cell_numbers(coords))) == 3


cell = st.tuples(*[st.integers(0, 3)] * 3)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(cell, min_size=1, max_size=12), st.sets(st.integers(0, 2)))
def test_the_grid_adds_exactly_the_absent_cells(rows, within):
    a, b, c = map(list, zip(*rows, strict=True))
    table = encoded({"a": a, "b": b, "c": c, "v": [1.0] * len(rows)})
    occurring = {tuple(row[mode] for mode in within) for row in rows}
    every = {(i, j, k) for i in a for j in b for k in c}
    expected = {cell for cell in every - set(rows) if tuple(cell[mode] for mode in within) in occurring}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wanted_module, "CELLS_PER_CHUNK", 7)
        wanted = WantedCells.of(table, True, within)
        added = [table.schema.labels_of(cell) for chunk in wanted.added() for cell in chunk]
    assert sorted(added) == sorted(expected)
    assert list(map(table.schema.labels_of, wanted.sample())) == added
    assert {cell[1] for cell in added} <= set(table.schema.modes[1].labels[wanted.labels()[1]])


def test_a_vast_grid_is_refused_and_an_empty_job_explained():
    table = encoded({"a": range(2000), "b": range(2000), "c": range(2000), "v": range(2000)})
    with pytest.raises(LimitError, match="8,000,000,000 cells"):
        WantedCells.of(table, True, None)
    with pytest.raises(InputError, match=r"8,000,000,000 cells.*--grid.*--within.*--cells"):
        WantedCells.of(table, False, None)


def test_a_grid_that_skips_a_day_says_so():
    with pytest.warns(TenfillWarning, match="--labels a"):
        WantedCells.of(one_mode(["2024-01-01", "2024-01-02", "2024-01-04"]), True, None)


def test_the_holdout_resembles_what_is_to_be_filled():
    a, b, day = np.indices((10, 10, 12)).reshape(3, -1)
    days = np.datetime64("2024-01-01") + day
    values = np.where(np.arange(len(a)) % 17, 1.0, np.nan)
    table = pl.DataFrame({"a": a, "b": b, "day": days, "v": values}).filter((a + b) % 2 == 0)

    def holdout(grid=False, within=None, **request):
        chosen = choose_holdout(WantedCells.of(encoded(table, **request), grid, within).problem()[0], seed=0)
        return chosen.by if chosen.by == "cells" else (chosen.by, chosen.schema.names[chosen.mode])

    assert holdout() == "cells"
    assert holdout(grid=True) == ("fibres", "day")
    assert holdout(within=["a", "b"], labels={"day": "2024-01-01..2024-01-20"}) == ("latest", "day")
    assert holdout(within=["b", "day"], labels={"a": range(50)}) == ("labels", "a")


@pytest.mark.parametrize("name", ["timestamp", "rated_at", "unixTime"])
@pytest.mark.parametrize("kind", [int, str])
def test_timestamps_are_the_value_only_if_they_are_named_as_that(name, kind):
    columns = {"user": list("aabb"), "film": list("xyxy"), "stars": [4, 5, 3, 1]}
    columns[name] = [kind(964_982_703 + 1000 * row) for row in range(4)]
    with pytest.raises(InputError, match=f"'{name}', holds timestamps.*--value.*value=.*'stars'"):
        encoded(columns)
    assert len(encoded(columns, value=name).schema.modes) == 3
    assert len(encoded(columns | {name: [12, 15, 9, 30]}).schema.modes) == 3
