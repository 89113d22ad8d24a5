"""Text files as people save them."""

import gzip
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenfill import InputError, LimitError, TenfillWarning, limits
from tenfill.formats.delimited import read_delimited, write_delimited
from tenfill.formats.files import read_table
from tenfill.table.source import Dialect

HEADER = "station,day,riders\n"
BODY = 'São Bento,Mon,12.5\n007,Tue,\n"Alto, N",Mon,3\nNA,Tue,-4\n'
CLEAN = HEADER + BODY
pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

ROWS = [("São Bento", "Mon", "12.5"), ("007", "Tue", None), ("Alto, N", "Mon", "3"), ("NA", "Tue", "-4")]


def read(text, **dialect):
    return read_delimited(text if isinstance(text, bytes) else text.encode(), Dialect(**dialect), "t.csv")


def with_separator(separator):
    return CLEAN.replace(",", separator).replace(f"Alto{separator}", "Alto,")


def written(frame):
    file = io.BytesIO()
    write_delimited([frame], file, ",", header=True)
    return file.getvalue()


SAME = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    **{f"separator {separator!r}": with_separator(separator) for separator in (";", "\t", "|", ", ")},
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Riders by station\n\n" + CLEAN,
    "padded title": "Riders,,\n,,\n" + CLEAN,
    "title with commas": "Riders, by station, 2024\n\n" + CLEAN,
    "title over semicolons": "Riders, 2024\n" + with_separator(";"),
    "details": "Exported,2024-01-05\nVersion,2\n" + CLEAN,
    "comment": "# Source: counts, gates, tickets\n" + CLEAN,
    "group names": "Place,,Counts\n" + CLEAN,
    "pages of comments": '# a "note, with; marks\n' * 500 + CLEAN,
    "comment among the rows": CLEAN.replace("007", "# checked, twice, ok\n007"),
    "header in a comment": "# Counts\n#" + CLEAN,
    "row of formats": with_separator("\t").replace("riders\n", "riders\n15s\t3s\t14n\n"),
    "single spaces": with_separator(" ").replace("São Bento", '"São Bento"'),
    "sep line": "sep=;\n" + with_separator(";"),
    "empty rows": "\n" + CLEAN.replace("\n007", "\n\n  \n,,\n007") + "\n\n",
    "empty row under the header": HEADER + "\n" + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + BODY.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace("Mon", " Mon\u00a0").replace("day", " day "),
    "padding": CLEAN.replace("Mon", "Mon\0"),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_read_as_the_clean_file(form):
    frame = read(SAME[form]).frame
    assert frame.columns == ["station", "day", "riders"]
    assert frame.rows() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,,11.5\n",
        CLEAN + "\nSource: the gates\n",
        HEADER + ",,people\n" + BODY,
        HEADER + ",,-\n" + BODY,
        f"```\n{CLEAN}```\n",
    ],
)
def test_rows_that_are_not_data_are_left_out_aloud(text):
    with pytest.warns(TenfillWarning, match="is not data"):
        assert read(text).frame.rows() == ROWS


def test_a_label_named_total_and_a_row_without_values_are_data():
    assert read(CLEAN + "Total,Mon,1\n").frame.row(-1) == ("Total", "Mon", "1")
    assert read("site,2020,2021\na,1,2\nNew Town,,\n").frame.row(-1) == ("New Town", None, None)


def test_rows_keep_the_numbers_that_a_spreadsheet_shows():
    assert read("Title\n\n" + HEADER + "a,b,1\n\nc,d,2\n").rows.tolist() == [4, 6]


def test_a_quote_inside_a_label_is_text():
    assert read(HEADER + '5" pipe,Mon,1\n6" pipe,Tue,2\n').frame["station"].to_list() == [
        '5" pipe',
        '6" pipe',
    ]


def test_a_row_may_stop_after_its_last_label():
    with pytest.warns(TenfillWarning, match="row 3"):
        assert read(CLEAN.replace("007,Tue,", "007,Tue")).frame.rows() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "a,7.5\n", "Row 6 of t.csv has 2 fields"),
        (CLEAN + "a,Mon,7,5\n", "Row 6 of t.csv has 4 fields"),
        (HEADER + "a,Mon,1\n" * 300 + "a,7.5\n", "Row 302 of t.csv has 2 fields"),
        (HEADER + 'a,Mon,1\n"b,Mon,2\nc,Tue,3\n', "Row 3 of t.csv leaves a quotation mark open"),
        ("a,a,v\nx,y,1\n", "2 columns named 'a'"),
        ("", "is empty"),
        (" \n\n", "is empty"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda item: str(item)[-20:],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_encoding_other_than_unicode_is_named():
    with pytest.warns(TenfillWarning, match="Windows-1252"):
        read(CLEAN.encode("cp1252"))


def test_commas_in_every_label_do_not_part_a_tab_separated_file():
    assert read("a,b,c\td,e\tv\nx,y,z\tp,q\t1\nx,y,w\tp,r\t2\n").frame.columns == ["a,b,c", "d,e", "v"]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_may_have_no_heading(separator):
    frame = read('"p" "q"\n"one" 1.5 NA\n"two" 2 3\n'.replace(" ", separator)).frame
    assert frame.rows() == [("one", "1.5", "NA"), ("two", "2", "3")]
    assert written(frame).startswith(b",p,q\n")


def test_decimal_commas_do_not_part_a_file_with_semicolons():
    assert read("a;b;v\nx;y;1 960,49\nx;z;2 001,5\nw;z;7,5\n").frame.width == 3


def test_comments_that_name_no_columns_are_no_header():
    text = "# Monthly means of\n# the flow\n2001  1  3.5\n2001  2  4.5\n"
    assert read(text.replace("means of", "means")).frame.columns == ["2001", "1", "3.5"]
    assert read(text, header_row=0).frame.shape == (2, 3)


def test_a_label_may_start_with_a_hash():
    assert read(HEADER + "#12,Mon,1\n#ff0000,Tue,2\n").frame["station"].to_list() == ["#12", "#ff0000"]


def test_aligned_columns_with_a_preamble_units_and_remarks():
    text = """Harbour gauge
Readings are taken at 9 each day, and a dash marks a gap.
  year  day  level   flow
                cm    l/s
  2021    1   12.5    310
  2021    2      -    322*  Not yet checked
  2022    1   11.0    298
  2022    2   11.5    301
"""
    table = read(text)
    assert table.frame.columns[:4] == ["year", "day", "level", "flow"]
    assert table.frame.row(1) == ("2021", "2", "-", "322*", "Not yet checked")
    assert table.rows.tolist() == [5, 6, 7, 8]


def test_aligned_columns_may_have_gaps_and_labels_with_spaces():
    text = """town        jan   feb   mar
New Leaf    1.5         2.5
Riverside   2.5   3.0   1.0
Hill        1.0   2.0   4.0
"""
    assert read(text).frame.row(0) == ("New Leaf", "1.5", None, "2.5")


def test_a_logger_may_put_two_rows_under_its_header():
    text = "TOA5,yard,CR1,7,std\ntime,air,soil\nTS,degC,degC\n,Avg,Smp\n2024-01-01,1.5,2\n2024-01-02,2.5,3\n"
    assert read(text).frame["air"].to_list() == ["1.5", "2.5"]


def test_a_mistyped_first_value_is_not_taken_for_units():
    assert read(HEADER + "a,Sun,lots\nb,Mon,1\nc,Tue,2\n").frame.row(0) == ("a", "Sun", "lots")


def test_a_remark_may_follow_the_last_field():
    assert read(CLEAN.replace("12.5", "12.5,new gate")).frame.row(0) == (*ROWS[0], "new gate")


def test_options_settle_the_layout():
    assert read("Омск,b,1\n".encode("cp1251"), encoding="cp1251", header_row=0).frame.rows() == [
        ("Омск", "b", "1")
    ]
    assert read("x y z\na b v\nc d 1\n", separator=" ", header_row=2).frame.columns == ["a", "b", "v"]


def test_an_accent_late_in_a_long_file_is_decoded():
    text = HEADER + "a,Mon,1\n" * 20_000 + "Zürich,Mon,2\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(text.encode(encoding)).frame[-1, 0] == "Zürich"


def test_gzip_is_unpacked_unless_damaged_or_out_of_all_proportion(tmp_path, monkeypatch):
    path = tmp_path / "t.CSV.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert read_table(str(path), Dialect()).frame.rows() == ROWS
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged gzip"):
        read_table(str(path), Dialect())
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1000)
    path.write_bytes(gzip.compress(b"a" * 10**6))
    with pytest.raises(LimitError, match="times its size"):
        read_table(str(path), Dialect())


def test_formulas_are_escaped_and_numbers_are_not():
    frame = pl.DataFrame({"=h": ["=1+1", "@x", "+a", "-2+3", "'=1", "-5", "+1.5e3", "it's", "<script>"]})
    lines = written(frame).decode().splitlines()
    assert lines == ["'=h", "'=1+1", "'@x", "'+a", "'-2+3", "''=1", "-5", "+1.5e3", "it's", "<script>"]


labels = st.text("ab07.,;'\"=+-@ \t\né掣<", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(labels, labels, st.floats(allow_nan=False).map(repr)), min_size=1, max_size=8))
def test_any_labels_survive_a_round_trip(rows):
    frame = pl.DataFrame(rows, ["a", "=b", "v"], orient="row")
    assert read(written(frame)).frame.equals(frame)


@pytest.mark.parametrize("moment", ["2024-03-08 05:00", "8 Mar 2024 5:00 PM", "08.03.2024 05:00:00.5 +01:00"])
def test_one_column_of_times_is_not_parted_at_its_spaces(moment, tmp_path):
    (path := tmp_path / "cells.csv").write_text(f"time\n{moment}\n2024-03-09\n")
    assert read_table(str(path), Dialect()).frame.to_dict(as_series=False) == {"time": [moment, "2024-03-09"]}


def test_a_total_under_one_series_is_left_out(tmp_path):
    (path := tmp_path / "series.csv").write_text("year,flow\n2020,1\n2021,2\nTotal,3\n")
    with pytest.warns(TenfillWarning, match="Total 3"):
        assert read_table(str(path), Dialect()).frame["year"].to_list() == ["2020", "2021"]
