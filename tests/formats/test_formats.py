"""Workbooks, Parquet, .tns, .npy and NetCDF."""

import io
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xarray as xr
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill import InputError, LimitError, TenfillWarning
from tenfill.formats.files import Destination, read_table
from tenfill.formats.frostt import read_frostt
from tenfill.formats.workbook import read_workbook, write_workbook
from tenfill.table.source import Dialect

SHEET = [["drug", "dose", "effect"], ["007", 1, 1.23e-12], [7, 0.3, None], ["NA", 10, 5]]
ROWS = [("007", 1.0, 1.23e-12), ("7", 0.3, None), ("NA", 10.0, 5.0)]


def workbook(edit=None, **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        if edit:
            edit(sheet)
    return file.getvalue()


def read_book(data, **dialect):
    return read_workbook(data, Dialect(**dialect), "t.xlsx")


def through_workbook(frame):
    file = io.BytesIO()
    write_workbook([frame], file)
    return file.getvalue()


def test_a_sheet_is_found_under_titles_and_behind_notes():
    offset = [["Results"], [], *([None, *row] for row in SHEET)]
    table = read_book(workbook(notes=[["About"], ["Read me"]], data=offset))
    assert table.frame.rows() == ROWS
    assert table.rows.tolist() == [4, 5, 6]


def test_a_second_table_is_mentioned_and_can_be_chosen():
    data = workbook(first=SHEET, second=SHEET[:2])
    with pytest.warns(TenfillWarning, match="--sheet"):
        assert len(read_book(data).frame) == 3
    assert len(read_book(data, sheet="SECOND").frame) == 1


def test_a_merged_label_belongs_to_each_of_its_rows():
    rows = [SHEET[0], [None, 1, 2], [None, 3, 4]]
    data = workbook(lambda sheet: sheet.merge_range(1, 0, 2, 0, "a"), data=rows)
    assert read_book(data).frame["drug"].to_list() == ["a", "a"]


def test_a_far_off_cell_is_refused():
    with pytest.raises(LimitError):
        read_book(workbook(lambda sheet: sheet.write(2**20 - 1, 2**14 - 1, "x"), data=SHEET))


def test_a_workbook_holds_text_as_text_and_every_digit():
    frame = pl.DataFrame(
        {
            "=label": ["=1+1", "<r>x</r>", "007", "{=A1}"],
            "id": [10**18 + 1, 2, 3, 4],
            "day": [date(2024, 1, day) for day in range(1, 5)],
            "time": [datetime(2024, 1, 1, hour) for hour in range(4)],
            "filled": [True, False, True, False],
            "value": [0.1 + 0.2, None, 1e-300, -2.0],
        }
    )
    data = through_workbook(frame)
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")
    assert read_book(data).frame.equals(frame.cast({"id": pl.String}))


texts = st.text("ab07.'=+-@<>&_x é", min_size=1, max_size=7).filter(lambda text: text == text.strip())


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(texts, texts, st.floats(-1e300, 1e300)), max_size=5))
def test_any_table_survives_a_workbook(rows):
    frame = pl.DataFrame([("x", "y", 0.5), *rows], ["a", "b", "v"], orient="row")
    assert read_book(through_workbook(frame)).frame.equals(frame)


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.tsv", "t.csv.gz", "t.xlsx"])
def test_chunks_make_one_table(tmp_path, name):
    frame = pl.DataFrame({"a": ["007", "7", "NA", "1.10"], "b": ["x", "y,z", "x", "=y"]})
    path = str(tmp_path / name)
    Destination.of(path, "").write(frame.iter_slices(3))
    assert read_table(path, Dialect()).frame.equals(frame)
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.npy", "t.nc", "t.tns"])
@pytest.mark.parametrize("content", [b"", b"PAR1 not what it says\n\x93NUMPY"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_table(str(tmp_path / name), Dialect())


@pytest.mark.parametrize(
    "text", ["1 2 3 0.5\n4 5 1000000000000000000 -1\n", "# c\n\n 1\t2  3 0.5 \r\n4 5 1000000000000000000 -1"]
)
def test_frostt(text):
    frame = read_frostt(text.encode(), Dialect(), "t.tns").frame
    assert frame.rows() == [(1, 2, 3, "0.5"), (4, 5, 10**18, "-1")]


@pytest.mark.parametrize("line", ["1 2 0.5", "1 x 3 0.5", "1 -2 3 0.5"])
def test_a_wrong_frostt_line_is_named(line):
    with pytest.raises(InputError, match="Row 3"):
        read_frostt(f"1 2 3 4\n\n{line}\n".encode(), Dialect(), "t.tns")


def test_npy_never_unpickles(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[{}, 1]], object))
    with pytest.raises(InputError, match="of numbers"):
        read_table(str(tmp_path / "t.npy"), Dialect())


def test_a_netcdf_variable_is_chosen_by_name(tmp_path):
    path = str(tmp_path / "t.nc")
    dims = ("x", "y")
    xr.Dataset({"a": (("x", "z"), np.eye(2)), "b": (dims, [[1, 2], [3, 4]])}, {"x": ["p", "q"]}).to_netcdf(
        path
    )
    with pytest.raises(InputError, match="--value"):
        read_table(path, Dialect())
    assert read_table(path, Dialect(), "B").frame.rows() == [
        ("p", 0, 1),
        ("p", 1, 2),
        ("q", 0, 3),
        ("q", 1, 4),
    ]
