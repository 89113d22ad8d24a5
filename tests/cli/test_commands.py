"""tenfill complete, fit and predict, from file to file."""

import gzip
import io

import numpy as np
import polars as pl
import pytest
import xarray as xr
from click.testing import CliRunner

import tenfill
from tenfill.cli import main
from tenfill.formats.files import Destination, read_table
from tenfill.table.source import Dialect

QUICK = ["--rank", "1", "--alpha", "1e-6"]
SITES = ["007", "7", "NA", "1.10", "=1+1", "[red]<script>"]
TRUTH = np.einsum("i,j,k->ijk", np.arange(1.0, 7), np.arange(2.0, 7), np.arange(3.0, 7))
HIDDEN = np.arange(TRUTH.size) % 7 == 3
SITE, DAY, SLOT = np.indices(TRUTH.shape).reshape(3, -1)
TABLE = pl.DataFrame(
    {
        "site": [SITES[index] for index in SITE],
        "day": [f"2024-01-{index + 11}" for index in DAY],
        "slot": SLOT.astype(str),
        "riders": [
            None if hide else f"{value:.0f}" for value, hide in zip(TRUTH.ravel(), HIDDEN, strict=True)
        ],
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("in.csv")
    return tmp_path


def run(*arguments, input=None, status=0):
    result = CliRunner().invoke(main, arguments, input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def complete(*arguments, **options):
    return run("complete", *arguments, *QUICK, **options)


def read(path):
    return read_table(path, Dialect()).frame


def assert_true(values):
    np.testing.assert_allclose(np.asarray(values, float).ravel(), TRUTH.ravel(), rtol=0.02)


def test_rows_come_back_as_they_were_typed_and_the_summary_goes_to_standard_error():
    result = run("complete", "in.csv")
    lines = result.stdout.splitlines()
    assert lines[:2] == ["site,day,slot,riders,filled,lower,upper", "007,2024-01-11,0,6,false,,"]
    assert lines[81].startswith("'=1+1,")
    filled = pl.read_csv(io.StringIO(result.stdout))
    assert filled["filled"].to_list() == HIDDEN.tolist()
    np.testing.assert_allclose(filled["riders"], TRUTH.ravel(), rtol=0.1)
    assert f"Filled {HIDDEN.sum()} cell" in result.stderr
    assert all(word in result.stderr for word in ("Held-out RMSE", "mean", "additive"))


@pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
def test_the_command_and_the_function_agree():
    complete("in.csv", "-o", "out.parquet", "--seed", "3", "--level", "0.5")
    typed = TABLE.cast({"slot": int, "riders": float}).with_columns(pl.col("day").str.to_date())
    expected = tenfill.complete(typed, rank=1, alpha=1e-6, random_state=3, level=0.5)
    assert pl.read_parquet("out.parquet").equals(expected.cast({"day": str, "slot": str}))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "tsv.gz", "parquet", "xlsx"])
def test_table_formats_in_and_out(suffix):
    Destination.of(f"table.{suffix}", "").write([TABLE])
    complete(f"table.{suffix}", "-o", f"out.{suffix}")
    filled = read(f"out.{suffix}")
    assert filled["site"].equals(TABLE["site"])
    assert_true(filled["riders"])


def test_a_european_export_gives_the_same_file():
    halves = TABLE.with_columns(pl.col("riders") + ".5")
    halves.write_csv("clean.csv")
    export = halves.with_columns(pl.col("riders").str.replace(r"\.", ",").fill_null("n/a"))
    text = "Fahrgäste\n\n" + export.write_csv(separator=";", line_terminator="\r\n")
    result = complete("-", "--value", "RIDERS", input=gzip.compress(text.encode("cp1252")))
    assert result.stdout == complete("clean.csv").stdout


def test_listed_cells_and_the_grid_add_rows():
    TABLE.filter(~HIDDEN).write_csv("known.csv")
    assert "--grid" in complete("known.csv", status=1).stderr
    wanted = TABLE.filter(HIDDEN).select("slot", "day", "site").reverse()
    wanted.rename(str.upper).write_csv("cells.csv")
    complete("known.csv", "--cells", "cells.csv", "-o", "out.csv")
    assert read("out.csv").filter(filled="true").select(wanted.columns).equals(wanted)
    complete("known.csv", "--grid", "--within", "site,day", "-o", "out.parquet")
    filled = TABLE.drop("riders").join(read("out.parquet"), ["site", "day", "slot"], maintain_order="left")
    assert_true(filled["riders"])


def test_codes_repeats_weights_and_declared_labels():
    pl.concat([TABLE.fill_null("-999")] * 2).write_csv("log.csv")
    complete("log.csv", "--missing", "0,-999", "--repeats", "sum", "-o", "out.parquet")
    assert_true(read("out.parquet")["riders"] / 2)
    wrong = TABLE[:1].with_columns(riders=pl.lit("1e6"), n=0)
    pl.concat([TABLE.with_columns(n=2), wrong]).write_csv("weighted.csv")
    complete("weighted.csv", "--weight", "n", "-o", "out.parquet")
    assert_true(read("out.parquet")["riders"][:-1])
    result = complete("in.csv", "--labels", "day=2024-01-11..2024-01-16", "-o", "out.parquet")
    assert read("out.parquet").filter("extrapolated")["day"].to_list() == ["2024-01-16"] * 24
    assert "extrapolations" in result.stderr


def test_a_wide_table_comes_back_long_or_wide():
    TABLE.pivot("slot", values="riders").write_csv("wide.csv")
    assert complete("wide.csv").stdout == complete("wide.csv", "--wide", "slot", "--keep-wide").stdout
    assert complete("wide.csv", "--wide", "slot", "--value", "riders").stdout == complete("in.csv").stdout
    complete("wide.csv", "--wide", "slot", "--keep-wide", "-o", "out.xlsx")
    assert_true(read("out.xlsx")["0", "1", "2", "3"])


def test_a_file_without_a_header_loses_no_row():
    TABLE.write_csv("bare.csv", include_header=False)
    assert "--header-row 0" in complete("bare.csv", status=1).stderr
    assert len(complete("bare.csv", "--header-row", "0").stdout.splitlines()) == len(TABLE) + 1


def test_npy_and_tns():
    np.save("in.npy", np.where(HIDDEN.reshape(TRUTH.shape), np.nan, TRUTH))
    complete("in.npy", "-o", "out.npy")
    assert_true(np.load("out.npy"))
    complete("in.npy", "-o", "out.tns")
    entries = np.loadtxt("out.tns")
    np.testing.assert_array_equal(entries[:, :3].T, [SITE + 1, DAY + 1, SLOT + 1])
    np.savetxt("in.tns", entries[~HIDDEN], "%d")
    np.savetxt("cells.tns", entries[HIDDEN, :3], "%d")
    listed = np.loadtxt(io.StringIO(complete("in.tns", "--cells", "cells.tns").stdout))
    np.testing.assert_allclose(listed[(~HIDDEN).sum() :], entries[HIDDEN], rtol=0.02)
    complete("in.tns", "--grid", "-o", "grid.npy")
    assert_true(np.load("grid.npy"))


def test_netcdf_keeps_its_coordinates_attributes_and_other_variables():
    holed = np.where(HIDDEN.reshape(TRUTH.shape), np.nan, TRUTH)
    variables = {"riders": (("site", "y", "x"), holed, {"units": "people"}), "height": ("y", np.arange(5.0))}
    source = xr.Dataset(variables, {"site": SITES, "y": [5, 4, 3, 2, 1]}, {"title": "Counts"})
    source.to_netcdf("in.nc", encoding={"riders": {"dtype": "int16", "_FillValue": -1}})
    complete("in.nc", "-o", "out.nc")
    filled = xr.load_dataset("out.nc")
    assert_true(filled["riders"])
    known = filled.assign(riders=filled["riders"].where(~filled["filled"]))
    xr.testing.assert_identical(known.drop_vars(["filled", "lower", "upper"]), source)
    complete("in.csv", "-o", "table.nc")
    assert_true(xr.load_dataset("table.nc")["riders"].sel(site=SITES))


def test_structure_reaches_the_model():
    run("fit", "in.csv", "-o", "m.tenfill", "--ordered", "slot=3,2,1,0", "--ordered", "day", "--bounds", "0,")
    model = tenfill.load("m.tenfill")
    assert model.schema_.modes[2].positions.tolist() == [3, 2, 1, 0]
    assert tuple(model.bounds) == (0, None)
    pl.DataFrame(
        {"a": list("xxyz"), "p": [1, 2, 1, 2], "b": list("yzzw"), "q": [3, 1, 1, 2], "v": range(4)}
    ).write_csv("pairs.csv")
    run("fit", "pairs.csv", "-o", "m.tenfill", "--symmetric", "a+p,b+q", "--time-budget", "1")
    assert tenfill.load("m.tenfill").schema_.symmetry.swaps[1] == (2, 3, 0, 1)


def test_a_saved_model_predicts_what_complete_fills():
    run("fit", "in.csv", "-o", "m.tenfill", *QUICK)
    TABLE.filter(HIDDEN).write_csv("cells.csv")
    run("predict", "m.tenfill", "cells.csv", "-o", "predicted.csv")
    complete("in.csv", "-o", "out.csv")
    assert read("predicted.csv").equals(read("out.csv").filter(HIDDEN))
    run("predict", "m.tenfill", "in.csv", "-o", "all.csv")
    assert read("all.csv")["riders"].equals(TABLE["riders"])
    assert_true(read("all.csv")["estimate"])


@pytest.mark.parametrize("keep", [[], ["--keep-observations"]])
def test_fit_takes_a_family_and_saves_residuals_only_when_asked(keep):
    tenfill.datasets.air_times().write_csv("flights.csv")
    run("fit", "flights.csv", "-o", "m.tenfill", "--family", "real", *keep)
    model = tenfill.load("m.tenfill")
    assert model.family_ == "real"
    assert (model.model_.surface.values is not None) == bool(keep)
    assert any(term.holds_observations for term in model.model_.tensor.model.terms) == bool(keep)


def test_evaluate_does_not_score_against_a_limit(folder):
    (folder / "limit.csv").write_text(TABLE.write_csv() + "7,2024-01-11,0,<5\n")
    result = CliRunner().invoke(main, ["evaluate", "limit.csv"])
    assert result.exit_code == 1
    assert "needs exact values" in result.stderr


def test_fit_and_complete_report_the_same_error_for_blank_labels():
    slots = pl.concat(
        [TABLE.with_columns(slot=str(copy + 1) + pl.col("slot")) for copy in range(3)]
    ).drop_nulls()
    slots.with_columns(pl.when(pl.col("slot") != "12").then("riders")).write_csv("new.csv")
    fitted = run("fit", "new.csv", "-o", "m.tenfill", *QUICK).stderr.splitlines()[1]
    assert "whole labels of 'slot'" in fitted
    assert fitted in complete("new.csv").stderr
    assert [labels.dtype.kind for labels in tenfill.load("m.tenfill").labels_] == ["O", "M", "i"]


def test_predict_meets_labels_of_another_type_and_new_ones():
    run("fit", "in.csv", "-o", "m.tenfill", *QUICK)
    cells = "slot,site,day\n1.0,7,13 Jan 2024\nlate,7,2024-01-13\n1,7,2024-02-01\n"
    result = run("predict", "m.tenfill", "-", input=cells)
    predicted = pl.read_csv(io.StringIO(result.stdout))
    assert predicted["riders"][0] == pytest.approx(TRUTH[1, 2, 1], rel=0.02)
    assert predicted["extrapolated"].to_list() == [False, False, True]
    assert "'late'" in result.stderr


def test_predict_takes_a_model_fitted_to_an_array_in_python():
    X = np.column_stack([np.array(SITES, object)[SITE], DAY / 2, SLOT])
    model = tenfill.CPCompleter(rank=1).fit(X, TRUTH.ravel())
    model.save("m.tenfill")
    result = run("predict", "m.tenfill", "-", input="a,b,c\n007,0.5,3\n")
    assert pl.read_csv(io.StringIO(result.stdout))["value"][0] == model.predict([("007", 0.5, 3)])[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bad.csv"], "'lots' in row 122, column 'riders' of bad.csv"),
        (["absent.csv"], "absent.csv: No such file"),
        (["in.csv", "--modes", "site,\x1b[2J"], r"\x1b[2J"),
        (["in.csv", "--ordered", "site"], "no evident order"),
        (["in.csv", "--method", "neighbors"], "no setting 'rank'"),
        (["in.csv", "-o", "in.csv"], "is an input"),
        (["in.csv", "-o", "out.json"], "format of out.json"),
        (["in.csv", "-o", "nowhere/out.csv"], "nowhere/out.csv: No such file"),
        (["in.csv", "--labels", "slot=0..99999", "-o", "out.xlsx"], "the limit is 1,048,575"),
        (
            ["in.csv", "--labels", "slot=0..99999", "--labels", "day=2024-01-11..2025-01-01", "-o", "o.npy"],
            "the limit is",
        ),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_output_alone(folder, arguments, message):
    (folder / "bad.csv").write_text(TABLE.write_csv() + "7,2024-01-11,0,lots\n")
    (folder / "out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = complete("-o", "out.csv", *arguments, status=1)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_features_tell_of_a_label_that_has_no_value():
    rng = np.random.default_rng(0)
    size, (site, item) = rng.uniform(0, 10, 40), np.indices((40, 8)).reshape(2, -1)
    truth = size[site] * (1 + item / 8)
    values = np.where(site < 4, np.nan, truth + rng.normal(0, 0.1, 320))
    pl.DataFrame({"site": site, "item": item, "value": values}, nan_to_null=True).write_csv("sales.csv")
    pl.DataFrame({"id": range(40), "size": size}).write_csv("sites.csv", separator=";", decimal_comma=True)
    result = run("complete", "sales.csv", "--features", "Site=sites.csv")
    errors = pl.read_csv(io.StringIO(result.stdout))["value"] - truth
    assert errors[:32].abs().mean() < 0.2 * truth.std()
    for wrong, status, message in [
        (["--features", "site=sites.csv", "-o", "sites.csv"], 1, "is an input"),
        (["--features", "place=sites.csv"], 1, "'place' names no mode"),
        (["--features", "sites.csv"], 2, "MODE=FILE"),
    ]:
        assert message in run("complete", "sales.csv", *wrong, status=status).stderr
    run("fit", "sales.csv", "--features", "site=sites.csv", "-o", "model")
    assert tenfill.load("model").predict([[0, 0]])[0] == pytest.approx(truth[0], abs=0.3 * truth.std())
