"""Totals by labels and by periods of time, with their intervals."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import tenfill
from tenfill import InputError, TenfillWarning
from tenfill.cli import main
from tenfill.estimators import totals as drawing

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

BARE = {"method": "cp", "rank": 1, "alpha": 1e-6, "level": None}


def sales(seed=0, shape=(12, 10, 8), noise=1.0):
    """A table with holes, and the whole of it."""
    rng, codes = np.random.default_rng(seed), np.indices(shape).reshape(3, -1)
    mean = 10 * np.prod([rng.uniform(1, 2, size)[own] for size, own in zip(shape, codes, strict=True)], 0)
    labels = {name: [f"{name}{code}" for code in own] for name, own in zip("abc", codes, strict=True)}
    whole = pl.DataFrame(labels | {"value": mean + noise * rng.normal(size=len(mean))})
    return whole.with_columns(
        whole["value"].scatter(np.flatnonzero(rng.random(len(mean)) < 0.3), None)
    ), whole


def hourly(start, hours, zone=None):
    times = pl.Series([start + timedelta(hours=hour) for hour in range(hours)])
    times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else times
    table = pl.DataFrame({"time": times}).join(pl.DataFrame({"site": ["x", "y"]}), how="cross")
    return table.with_columns(value=pl.Series(1.0 + np.arange(len(table)) % 2).scatter([3, 40], None))


def sums(table, by):
    return table.group_by(by).agg(pl.col("value").sum()).sort(by)


@pytest.fixture(scope="module")
def found():
    return tenfill.totals(sales()[0], ["a", "b"], n_jobs=1)


def test_totals_add_up_what_complete_fills_and_their_intervals_hold(found):
    table, whole = sales()
    filled = tenfill.complete(table, n_jobs=1)
    assert found.columns == ["a", "b", "total", "lower", "upper"]
    assert found["a", "b"].equals(sums(filled, ["a", "b"])["a", "b"])
    np.testing.assert_allclose(found["total"], sums(filled, ["a", "b"])["value"])
    has_holes = filled.group_by("a", "b").agg(pl.col("filled").any()).sort("a", "b")["filled"]
    assert (found["lower"] < found["upper"]).equals(has_holes)
    truth = sums(whole, ["a", "b"])["value"]
    assert 0.82 < truth.is_between(found["lower"], found["upper"]).filter(has_holes).mean() < 0.98


def test_small_chunks_give_the_same_intervals_and_bound_each_call(found, monkeypatch):
    sizes, sample = [], tenfill.Completer.sample

    def watched(model, X, n, random_state):
        sizes.append((len(X), n))
        return sample(model, X, n, random_state)

    table = sales()[0]
    whole = tenfill.totals(table, [], n_jobs=1)
    monkeypatch.setattr(tenfill.Completer, "sample", watched)
    monkeypatch.setattr(drawing, "MAX_DRAWN", 30_000)
    monkeypatch.setattr(drawing, "MAX_JOINT", 200)
    chunked, pieced = (tenfill.totals(table, by, n_jobs=1) for by in (["a", "b"], []))
    np.testing.assert_allclose(chunked["upper"] - chunked["lower"], found["upper"] - found["lower"], rtol=0.2)
    assert 0.9 < (pieced["upper"] - pieced["lower"])[0] / (whole["upper"] - whole["lower"])[0] < 1.6
    assert max(cells for cells, _ in sizes) <= 200
    assert max(cells * draws for cells, draws in sizes) <= 60_000


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
@pytest.mark.parametrize("period", ["hour", "day", "week", "month", "year"])
def test_periods_are_local_and_keep_the_type_of_the_column(period, kind):
    table = hourly(datetime(2024, 10, 30), 130, "America/New_York")
    result = tenfill.totals(kind(table), ["site", f"time:{period}"], **BARE)
    assert type(result) is type(kind(table))
    every = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "year": "1y"}[period]
    whole = table.with_columns(pl.col("time").dt.truncate(every), value=1.0 + (pl.col("site") == "y"))
    expected, result = sums(whole, ["site", "time"]), pl.DataFrame(result)
    assert result["site", "time"].equals(expected["site", "time"])
    np.testing.assert_allclose(result["total"], expected["value"], rtol=0.01)


def test_text_with_offsets_has_a_day_of_25_hours_and_a_wide_table_has_totals_too():
    table = hourly(datetime(2024, 11, 2, 4), 73, "America/New_York")
    text = table.with_columns(pl.col("time").dt.to_string("%FT%T%:z"))
    result = tenfill.totals(text.pivot("site", index="time"), ["time:day"], **BARE)
    assert result["time"].to_list() == [date(2024, 11, day) for day in (2, 3, 4)]
    np.testing.assert_allclose(result["total"], [72, 75, 72], rtol=0.01)
    assert tenfill.totals(text, "time:hour", **BARE)["time"].equals(text["time"].unique(maintain_order=True))


def test_absent_cells_are_pointed_out_or_added_once_and_other_columns_follow_their_mode():
    table, whole = (own.with_columns(region=pl.col("a") < "a3") for own in sales(noise=0))
    table, options = table.drop_nulls(), {"modes": list("abc"), "value": "value", **BARE}
    with pytest.warns(TenfillWarning, match="add nothing to the totals"):
        assert tenfill.totals(table, [], **options)["total"][0] == pytest.approx(table["value"].sum())
    for adding in ({"grid": True}, {"cells": whole["a", "b", "c"]}):
        result = tenfill.totals(table, "region", **adding, **options)
        np.testing.assert_allclose(result["total"], sums(whole, "region")["value"], rtol=0.001)
    with pytest.raises(InputError, match="no 'region'"):
        tenfill.totals(table, "region", labels={"a": ["new"]}, **options)


def test_each_quantity_has_its_total():
    table = sales(shape=(6, 6, 5))[0].with_columns(other=-sales(1, (6, 6, 5))[0]["value"])
    columns = tenfill.totals(table, "a", value=["value", "other"], n_jobs=1)
    assert columns.columns[1:4] == ["total_value", "lower_value", "upper_value"]
    long = table.unpivot(index=list("abc"), variable_name="what", value_name="amount")
    rows = tenfill.totals(long, ["what", "a"], quantity="what", n_jobs=1).filter(what="other")
    for name in ("total", "lower", "upper"):
        np.testing.assert_allclose(rows[name], columns[f"{name}_other"], rtol=0.02)
    assert (rows["lower"] < rows["upper"]).all()


def test_a_limit_is_respected():
    table = sales(shape=(6, 6, 5))[1].with_columns(pl.col("value").cast(pl.String))
    result = tenfill.totals(table.with_columns(table["value"].scatter(0, "<12")), list("abc"), n_jobs=1)
    assert result["lower"][0] <= result["total"][0] <= result["upper"][0] <= 12


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("place", {}, "'place' names no column"),
        ("time:decade", {}, "A period is one of"),
        ("site:day", {}, "holds no dates"),
        (["time", "time:day"], {}, "each column once"),
        ("value", {}, "holds the values"),
        ("site", {"method": "cp"}, "needs joint draws"),
        ("site", {"level": 90}, "level"),
    ],
)
def test_what_cannot_be_added_up_is_said(by, options, message):
    with pytest.raises(InputError, match=message):
        tenfill.totals(hourly(datetime(2024, 1, 1), 30), by, **options)


def test_the_command_writes_the_totals(found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = sales()[0]
    table.write_csv("in.csv")
    arguments = ["complete", "in.csv", "--totals", "a,b", "--jobs", "1", "--estimates", "new.csv", "-o"]
    assert CliRunner().invoke(main, [*arguments, "out.csv"], catch_exceptions=False).exit_code == 0
    np.testing.assert_allclose(pl.read_csv("out.csv")[:, 2:], found[:, 2:])
    assert len(pl.read_csv("new.csv")) == table["value"].null_count()
    assert "Totals are a table" in CliRunner().invoke(main, [*arguments, "out.npy"]).stderr
