"""Each format as its own specification and libraries define it, from file to file."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
import xlsxwriter
from click.testing import CliRunner

import tenfill
from tenfill.cli import main

TRUTH = np.outer(np.arange(1.0, 7), np.arange(2.0, 7))
HIDDEN = np.arange(30).reshape(6, 5) % 7 == 3
A, B = np.indices(TRUTH.shape).reshape(2, -1)
LONG = pd.DataFrame({"a": A, "b": B, "v": np.where(HIDDEN, np.nan, TRUTH).ravel()})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complete(*arguments, status=0):
    words = ["complete", *arguments, "--rank", "1", "--alpha", "1e-6"]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def assert_true(values, truth=TRUTH):
    np.testing.assert_allclose(np.asarray(values, float).ravel(), truth.ravel(), rtol=0.02)


def printed(*arguments):
    return pl.read_csv(complete(*arguments).stdout.encode(), infer_schema=False)


def write_ods(empty):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    head = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [
        map(head.format, LONG),
        *([empty if np.isnan(x) else cell.format(x) for x in row] for row in LONG.to_numpy()),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile("in.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="s">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )


def write_xlsx(name, write_row):
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, ["a", "b", "v"])
        for row, (a, b, v) in enumerate(LONG.to_numpy(), 1):
            sheet.write_row(row, 0, [a, b, None if np.isnan(v) else v])
            write_row(book, sheet, row, a)
        book.add_worksheet("about").write(0, 0, "Read me")


def test_ods():
    write_ods("<table:table-cell/>")
    assert_true(printed("in.ods")["v"])
    write_ods('<table:table-cell table:formula="of:=1+1"/>')
    assert "no stored result" in complete("in.ods", status=1).stderr


def test_formulas_count_only_with_a_stored_result():
    write_xlsx("in.xlsm", lambda book, sheet, row, a: sheet.write_formula(row, 0, "=1+1", None, a))
    assert_true(printed("in.xlsm")["v"])
    with zipfile.ZipFile("in.xlsm") as old, zipfile.ZipFile("bare.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v>3[.0]*</v>", b"</f><v/>", old.read(name)))
    assert "no stored result, such as A17" in complete("bare.xlsx", status=1).stderr
    write_xlsx("zeros.xlsx", lambda book, sheet, row, a: sheet.write_formula(row, 2, "=1+1"))
    assert "no stored result, such as C2" in complete("zeros.xlsx", status=1).stderr


def test_durations_pass_a_day_and_other_sheets_are_named():
    def write_row(book, sheet, row, a):
        sheet.write_number(row, 0, a / 2, book.add_format({"num_format": "[h]:mm"}))

    write_xlsx("in.xlsx", write_row)
    assert (
        "'about' will not be in the result" in complete("in.xlsx", "--ordered", "a", "-o", "out.xlsx").stderr
    )
    complete("out.xlsx", "--modes", "a,b", "--value", "v", "--grid", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["a"][-1] == timedelta(hours=60)
    assert printed("in.xlsx")["a"][-1] == "60:00:00"


INDEXED = {
    "modes": LONG.set_index(["a", "b"]),
    "row names": LONG.set_axis([f"r{n}" for n in range(30)]),
    "a named range": LONG.pivot(index="a", columns="b", values="v")
    .add_prefix("s")
    .set_axis(pd.RangeIndex(2001, 2007, name="year")),
    "dates": LONG.pivot(index="a", columns="b", values="v")
    .add_prefix("s")
    .set_axis(pd.date_range("2024", periods=6, tz="UTC")),
    "periods": LONG.assign(a=pd.period_range("2024-01", periods=6, freq="Q")[A]).astype({"v": "Int64"}),
}


@pytest.mark.parametrize(
    ("kind", "source"), [*((kind, "in/part.parquet") for kind in INDEXED), ("modes", "in"), ("dates", "in")]
)
def test_parquet_keeps_what_pandas_stored(kind, source):
    frame = INDEXED[kind].copy()
    frame.attrs = {"unit": "mm"}
    Path("in").mkdir()
    frame.to_parquet("in/part.parquet")
    complete(source, "-o", "out.parquet")
    result = pd.read_parquet("out.parquet")
    pd.testing.assert_index_equal(result.index, frame.index, exact=False)
    assert_true(result.get("v", result))
    assert result.attrs == frame.attrs


@pytest.mark.parametrize(
    ("step", "last"), [("M", "2024-06"), ("Q", "2025Q2"), ("D", "2024-01-06"), ("W", "2024-02-05")]
)
def test_periods_are_written_as_text(step, last):
    LONG.assign(
        a=pd.period_range("2024-01", periods=6, freq=step)[A], b=pd.interval_range(0, 5)[B]
    ).to_parquet("in.parquet")
    assert printed("in.parquet")["a", "b"].row(-1) == (last, "(4, 5]")


def test_a_folders_parts_may_have_any_ending_or_lie_behind_a_link():
    for name in ("in", "elsewhere"):
        Path(name).mkdir()
    LONG[:10].to_parquet("in/000000_0")
    LONG[10:].to_parquet("elsewhere/part.parquet")
    Path("in/more").symlink_to("../elsewhere")
    Path("in/round").symlink_to(".")
    Path("in/notes.txt").write_text("Read me")
    assert_true(printed("in")["v"])
    assert "'notes.txt'" in complete("in").stderr


def write_netcdf(stored, group=None, time=None, **attributes):
    with h5netcdf.File("in.nc", "w") as file:
        file.dimensions = {"time": 6, "x": 5}
        file.create_variable("time", ("time",), data=np.arange(6)).attrs.update(time or {})
        other = file.create_variable("other", ("x",), data=np.arange(5.0), fillvalue=1.0)
        other.attrs["missing_value"] = 2.0
        home = file.create_group(group) if group else file
        home.create_variable("v", ("time", "x"), data=stored).attrs.update(attributes)


def assert_netcdf_true(group=None):
    complete("in.nc", "-o", "out.nc")
    filled = xr.load_dataset("out.nc", group=group, mask_and_scale=False, decode_times=False)
    assert_true(filled["v"])
    np.testing.assert_array_equal(filled["filled"], HIDDEN)
    return filled


@pytest.mark.parametrize(
    ("hole", "attributes"),
    [
        (np.float32(9.96921e36), {}),
        (np.int16(-32767), {}),
        (99.0, {"valid_max": 50.0}),
        (-5.0, {"valid_range": [0.0, 50]}),
    ],
)
def test_netcdf_holes_need_no_fill_value(hole, attributes):
    write_netcdf(np.where(HIDDEN, hole, TRUTH).astype(type(hole)), **attributes)
    assert assert_netcdf_true()["other"].attrs == {"_FillValue": 1, "missing_value": 2}


@pytest.mark.filterwarnings("ignore:variable 'other'")
def test_a_packed_variable_comes_back_with_its_range_unpacked():
    stored = np.where(HIDDEN, 500, 2 * (TRUTH + 100)).astype(np.int16)
    write_netcdf(stored, scale_factor=0.5, add_offset=-100.0, valid_range=np.int16([200, 300]))
    assert assert_netcdf_true()["v"].attrs["valid_range"].tolist() == [0, 50]
    filled = tenfill.complete(xr.load_dataset("in.nc")["v"], rank=1, alpha=1e-6)
    assert_true(filled)
    assert filled.attrs["valid_range"].tolist() == [0, 50]


@pytest.mark.parametrize(
    ("time", "second"),
    [
        ({"units": "days since 2001-02-29", "calendar": "360_day"}, "2001-02-30 00:00:00"),
        ({"units": "days since 2004-02-28", "calendar": "noleap"}, "2004-03-01 00:00:00"),
        ({"units": "months since 2001-01-01"}, "1"),
    ],
)
def test_netcdf_calendars_and_groups(time, second):
    write_netcdf(np.where(HIDDEN, np.nan, TRUTH), "sea", time)
    assert_netcdf_true("sea")
    assert xr.load_dataset("out.nc", mask_and_scale=False, decode_times=False)["time"].attrs == time
    assert printed("in.nc", "--value", "sea/v")["time"][5] == second


def test_classic_netcdf():
    xr.Dataset({"v": (("time", "x"), np.where(HIDDEN, np.nan, TRUTH))}).to_netcdf("in.nc", engine="scipy")
    assert assert_netcdf_true()["lower"].notnull().sum() == HIDDEN.sum()


def test_tns_counts_from_1_and_keeps_the_place_of_an_absent_index():
    entries = LONG.assign(a=A + (A > 2))
    entries.to_csv("in.tns", sep=" ", header=False, index=False, na_rep="nan")
    complete("in.tns", "-o", "out.tns")
    np.testing.assert_array_equal(np.loadtxt("out.tns")[:, :2], entries[["a", "b"]] + 1)
    complete("in.tns", "-o", "out.npy")
    assert_true(np.delete(np.load("out.npy"), 3, axis=0))


def test_escapes_are_counted_and_can_be_turned_off():
    LONG.assign(a=np.array(["=a", "'=b", "c", "d", "e", "f"])[A]).to_csv("in.csv", index=False)
    assert "10 cell(s) start as a formula does" in complete("in.csv").stderr
    assert printed("in.csv", "--no-escape")["a"][:10:5].to_list() == ["=a", "'=b"]


def test_a_wide_file_keeps_its_flags_and_lists_its_estimates_apart():
    Path("in.csv").write_text(",p,q,r\nx,1,2 e,3\ny,2,4,:\nz,3,6,9\n")
    lines = complete("in.csv", "--estimates", "cells.csv").stdout.splitlines()
    assert lines[:2] == [",p,q,r", "x,1,2 e,3"]
    header, row = Path("cells.csv").read_text().splitlines()
    assert header == ",series,value,lower,upper"
    assert row.startswith(f"y,r,{lines[2].split(',')[-1]},")
    assert printed("in.csv", "--no-keep-wide")["filled"].to_list().index("true") == 5
