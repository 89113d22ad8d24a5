"""A mode knows the wall clock of its labels, whatever held them."""

from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from click.testing import CliRunner

import tenfill
from tenfill.cli import main
from tenfill.table.columns import read_columns
from tenfill.table.schema import Schema
from tenfill.table.source import Dialect
from tenfill.table.zones import Zone, joined

pytestmark = pytest.mark.filterwarnings("error", "ignore::tenfill.TenfillWarning")

# The clocks of Berlin went back on 27 October 2024, and showed 02:00 twice.
HOURS = pd.date_range("2024-10-26 12:00", periods=30, freq="h", tz="Europe/Berlin")
UTC = HOURS.as_unit("s").asi8.astype(float)
WALL = HOURS.tz_localize(None).as_unit("s").asi8.astype(float)
TEXT = np.array([hour.isoformat() for hour in HOURS], object)
FRAME = pd.DataFrame({"time": HOURS, "site": "a"})
PYTHON = [datetime.fromtimestamp(second, ZoneInfo("Europe/Berlin")) for second in UTC]
HOLDERS = {
    "pandas": FRAME,
    "categories": FRAME.astype({"time": "category"}),
    "arrow in pandas": pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
    "objects in pandas": FRAME.assign(time=pd.Series(PYTHON, dtype=object)),
    "polars": pl.DataFrame(FRAME),
    "pyarrow": pa.table(FRAME),
    "python": [[moment, "a"] for moment in PYTHON],
    "python offsets": [[moment.astimezone(timezone(moment.utcoffset())), "a"] for moment in PYTHON],
    "text": FRAME.assign(time=TEXT),
}


def mode_of(table):
    return Schema.of(read_columns(table)).modes[0]


@pytest.mark.parametrize("holder", HOLDERS)
def test_local_time_follows_the_clock_change(holder):
    mode = mode_of(HOLDERS[holder])
    np.testing.assert_array_equal(mode.positions, UTC)
    np.testing.assert_array_equal(mode.local(UTC), WALL)
    np.testing.assert_array_equal(mode.take(np.arange(3)).local(UTC), WALL)
    np.testing.assert_array_equal(mode.local(UTC[-1] + [np.nan, 86400.5]), WALL[-1] + [np.nan, 86400.5])


def test_a_named_zone_knows_the_changes_to_come():
    summer = np.array([pd.Timestamp("2031-07-01", tz="UTC").timestamp()])
    assert mode_of(FRAME).local(summer) - summer == 7200
    assert mode_of(HOLDERS["text"]).local(summer) - summer == 3600


@pytest.mark.parametrize("hold", [lambda frame: frame, pa.table])
def test_a_fixed_offset_is_a_zone(hold):
    mode = mode_of(hold(FRAME.assign(time=HOURS.tz_convert("+05:30"))))
    np.testing.assert_array_equal(mode.local(UTC), UTC + 19800)


def test_without_a_zone_local_time_is_the_position():
    for times in (HOURS.tz_convert(None), HOURS.tz_convert(None).astype(str), range(30)):
        np.testing.assert_array_equal(mode_of(FRAME.assign(time=times)).local(UTC), UTC)


def test_further_labels_bring_their_offsets():
    early = mode_of([[label, "a"] for label in TEXT[:5]])
    assert (early.local(UTC) - UTC == 7200).all()
    for mode in (early.appended(TEXT[5:], UTC[5:]), early.including(TEXT[5:], Dialect())):
        np.testing.assert_array_equal(mode.local(UTC), WALL)


def test_added_labels_are_spelled_in_local_time():
    mode = mode_of([[label, "a"] for label in np.delete(TEXT, [3, 25])])
    assert mode.including(HOURS.tz_convert(None).to_numpy(), Dialect()).labels.tolist() == TEXT.tolist()


def test_interleaved_parts_join_to_the_whole():
    parts = [Zone.of_offsets(UTC[start::3], (WALL - UTC)[start::3]) for start in range(3)]
    np.testing.assert_array_equal(joined(joined(*parts[:2]), parts[2]).offsets_at(UTC), WALL - UTC)


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_wall_clock_times_lead_back_to_their_moments(name):
    zone, moments = Zone.named(name), 1.45e9 + 1800.0 * np.arange(40_000)
    wall = moments + zone.offsets_at(moments)
    back = zone.universal(wall)
    np.testing.assert_array_equal(back + zone.offsets_at(back), wall)
    assert (back <= moments).all()  # Of a repeated hour, the first.


def long_table(times):
    table = pd.concat([pd.DataFrame({"time": times, "site": site}) for site in "ab"], ignore_index=True)
    return table.assign(level=np.sin(np.arange(len(table))))


def assert_local(model):
    np.testing.assert_array_equal(model.schema_.modes[0].local(UTC), WALL)


@pytest.mark.parametrize("holder", ["pandas", "python offsets", "text"])
def test_the_zone_outlasts_an_update_and_a_file(holder, tmp_path):
    table = long_table(pd.DataFrame(HOLDERS[holder]).iloc[:, 0])
    early, late = table[table.index % 30 < 10], table[table.index % 30 >= 10]
    model = tenfill.Completer(n_jobs=1).fit(early.iloc[:, :2], early["level"])
    model.update(late.iloc[:, :2], late["level"]).save(tmp_path / "model")
    assert_local(tenfill.load(tmp_path / "model"))


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("wide", [False, True])
def test_complete_keeps_the_zone_and_fills_its_gaps(hold, wide):
    table, model = long_table(HOURS.delete([14, 15])), tenfill.CPCompleter(1, n_jobs=1)
    table = table.pivot(index="time", columns="site", values="level").reset_index() if wide else table
    filled = tenfill.complete(hold(table.rename_axis(columns=None)), labels=["time"], method=model)
    assert_local(model)
    assert sorted(set(pl.DataFrame(filled)["time"].dt.epoch("s"))) == UTC.tolist()


def across(times):
    values = np.outer([1, 2, 3], 2 + np.sin(np.arange(30)))
    values[1, 4] = np.nan
    return pd.DataFrame(values, pd.Index(list("abc"), name="site"), times.rename("time"))


@pytest.mark.parametrize("hold", [xr.DataArray, lambda frame: frame, pa.table])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "+05:30"])
def test_coordinates_and_headings_keep_the_zone(hold, zone):
    times, model = HOURS.tz_convert(zone), tenfill.CPCompleter(1, 1e-6, n_jobs=1)
    wall = times.tz_localize(None)
    tenfill.complete(hold(across(times)), method=model)
    np.testing.assert_array_equal(model.schema_.modes[1].local(UTC), wall.as_unit("s").asi8)
    by = "series:day" if hold is pa.table else "time:day"
    daily = tenfill.totals(hold(across(times)), by, method=model, level=None)
    expected = (6 * pd.Series(2 + np.sin(np.arange(30)))).groupby(wall.date).sum()
    np.testing.assert_allclose(daily["total"], expected, rtol=1e-3)


@pytest.mark.parametrize("holder", ["objects in pandas", "arrow in pandas", "categories"])
def test_added_rows_keep_the_zone(holder):
    table = long_table(HOLDERS[holder]["time"])
    filled = tenfill.complete(table[:-1], grid=True, method="cp", rank=1, alpha=0.1)
    assert filled["time"].iloc[-1].isoformat() == TEXT[-1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_keeps_the_zone_of_headings(suffix, tmp_path):
    source, model = tmp_path / f"in.{suffix}", tmp_path / "model"
    getattr(across(HOURS), f"to_{suffix}")(source)
    result = CliRunner().invoke(main, ["fit", str(source), "--method", "cp", "--rank", "1", "-o", str(model)])
    assert result.exit_code == 0, result.output
    np.testing.assert_array_equal(tenfill.load(model).schema_.modes[1].local(UTC), WALL)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_keeps_the_zone(suffix, tmp_path):
    source, model = tmp_path / f"in.{suffix}", tmp_path / "model"
    getattr(long_table(HOURS), f"to_{suffix}")(source, index=False)
    result = CliRunner().invoke(main, ["fit", str(source), "--method", "cp", "--rank", "1", "-o", str(model)])
    assert result.exit_code == 0, result.output
    assert_local(tenfill.load(model))
