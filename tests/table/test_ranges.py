"""Gaps are the ticks that are really missing, on any calendar or clock."""

import numpy as np
import pandas as pd
import pytest

from tenfill.errors import InputError
from tenfill.table.columns import read_columns
from tenfill.table.encoded import EncodedTable
from tenfill.table.mode import Mode
from tenfill.table.ranges import declared_labels
from tenfill.table.request import Request
from tenfill.table.source import Dialect, Table
from tenfill.table.wanted import WantedCells

pytestmark = pytest.mark.filterwarnings("error")
GONE = [3, 4, 17, 30]


def added(labels, spec="gaps"):
    (column,) = read_columns(pd.DataFrame({"time": labels}))
    mode = Mode.of("time", column.labels, Dialect(), ordered=True, zone=column.zone).with_order(None)
    return declared_labels(mode, spec, Dialect())


def utc(times):
    return (times.tz_convert(None) if times.tz else times).to_numpy()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Australia/Melbourne"])
@pytest.mark.parametrize("step", ["15min", "h", "D", "W", "28D", "30D", "MS", "ME", "QS", "QE", "YS", "YE"])
@pytest.mark.parametrize("start", ["2003-03-29 18:00", "2003-10-25 00:00"])
def test_gaps_follow_the_calendar(zone, step, start):
    times = pd.date_range(start, periods=40, freq=step, tz=zone)
    np.testing.assert_array_equal(added(times.delete(GONE)), utc(times[GONE]))


@pytest.mark.parametrize("as_text", [False, True])
def test_long_steps_keep_to_the_clock_that_they_follow(as_text):
    naive = pd.date_range("2024-10-24", periods=40, freq="6h")
    for times in (naive.tz_localize("Europe/Berlin"), naive.tz_localize("UTC").tz_convert("Europe/Berlin")):
        labels = times.delete(GONE)
        np.testing.assert_array_equal(added(labels.astype(str) if as_text else labels), utc(times[GONE]))


def test_the_repeated_hour_can_be_missing():
    times = pd.date_range("2024-10-26 23:00", periods=9, freq="h", tz="Europe/Berlin")
    np.testing.assert_array_equal(added(times.delete([3, 4])), utc(times[3:5]))


def test_a_range_is_in_local_time():
    days = pd.date_range("2024-10-20", "2024-10-30", tz="America/New_York")
    np.testing.assert_array_equal(added(days[2:5], "2024-10-20..2024-10-30"), utc(days.delete([2, 3, 4])))


def test_a_day_that_a_month_lacks_is_its_last():
    times = pd.to_datetime(["2022-12-30", "2023-01-30", "2023-03-30", "2023-04-30"])
    assert added(times).astype("M8[D]").astype(str).tolist() == ["2023-02-28"]


def test_last_business_days_miss_only_whole_months():
    times = pd.date_range("2015-01-01", periods=40, freq="BME")
    np.testing.assert_array_equal(added(times.delete(GONE)).astype("M8[M]"), utc(times[GONE]).astype("M8[M]"))


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "America/New_York"])
@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu", "Mon Tue Wed Thu Fri Sat"])
def test_business_days_gain_no_days_off(zone, week):
    days = pd.bdate_range("2024-03-01", periods=50, freq="C", weekmask=week, tz=zone)
    np.testing.assert_array_equal(added(days[:40].delete(GONE)), utc(days[GONE]))
    ahead = added(days[:40], f"{days[0].date()}..{days[-1].date()}")
    np.testing.assert_array_equal(ahead, utc(days[40:]))


def test_the_hours_of_business_days_gain_no_weekend():
    hours = pd.date_range("2024-03-18", "2024-04-13", freq="h", tz="Pacific/Auckland")
    hours = hours[hours.day_of_week < 5]
    np.testing.assert_array_equal(added(hours.delete(GONE)), utc(hours[GONE]))


@pytest.mark.parametrize(("length", "gone"), [(12, [5, 6]), (24, range(3, 21)), (40, [5, 6, 12, 13])])
def test_an_outage_is_no_weekend(length, gone):
    days = pd.date_range("2024-01-01", periods=length)
    np.testing.assert_array_equal(added(days.delete(gone)), utc(days[gone]))


@pytest.mark.parametrize("series", [1, 8])
@pytest.mark.parametrize("unit", ["s", "ms"])
def test_jitter_and_strays_add_no_ticks(series, unit):
    rng, ticks = np.random.default_rng(series), pd.date_range("2024-01-01", periods=200, freq="10min")
    late = pd.to_timedelta(rng.uniform(-5, 5, 196 * series), "s")
    times = (
        (ticks.delete(GONE).repeat(series) + late).round(unit).append(ticks[[3, 50]] + pd.Timedelta("4min"))
    )
    np.testing.assert_array_equal(added(times), utc(ticks[GONE]))
    np.testing.assert_array_equal(added(times.as_unit("s").asi8), ticks[GONE].as_unit("s").asi8)


def test_irregular_times_have_no_gaps():
    seconds = np.random.default_rng(0).integers(10**6, size=300)
    with pytest.raises(InputError, match="not evenly spaced"):
        added(pd.to_datetime(seconds, unit="s"))


TICKS = pd.date_range("2024-01-01", periods=200, freq="10min")


def grid_of(frame, **options):
    """The minute and the site of each cell that the grid adds."""
    table = EncodedTable.of(Table(frame.assign(value=1.0)), Request(["time", "site"], **options))
    cells = np.concatenate(list(WantedCells.of(table, grid=True).added()))
    times = table.schema.modes[0].typed.to_numpy()[cells[:, 0]]
    return sorted(zip(pd.to_datetime(times, unit="s").round("min"), cells[:, 1].tolist(), strict=True))


@pytest.mark.parametrize("spelling", ["typed", "text", "seconds"])
@pytest.mark.parametrize("seed", range(3))
def test_series_with_their_own_clocks_gain_only_their_own_gaps(spelling, seed):
    rng = np.random.default_rng(seed)
    every = pd.DataFrame({"time": TICKS.repeat(8), "site": np.tile(range(8), 200)})
    gone = (rng.random(1600) < 0.05) | every["time"].isin(TICKS[GONE])
    frame = every.assign(time=every["time"] + pd.to_timedelta(rng.integers(-9, 10, 1600), "s"))[~gone]
    frame.loc[9999] = [TICKS[3] + pd.Timedelta("5min"), 0]
    spelled = {"typed": frame["time"], "text": frame["time"].astype(str)}
    frame["time"] = spelled.get(spelling, frame["time"].dt.as_unit("s").astype("int64"))
    assert grid_of(frame, labels=["time"]) == list(every[gone].itertuples(index=False, name=None))


def test_a_grid_warns_of_the_ticks_that_no_clock_has():
    times = [TICKS.delete(GONE) + pd.Timedelta(seconds=late) for late in (0, 3, 7)]
    frame = pd.concat([pd.DataFrame({"time": own, "site": site}) for site, own in enumerate(times)])
    with pytest.warns(UserWarning, match="skips 4 step"):
        assert grid_of(frame.iloc[1:]) == [(TICKS[0], 0)]


def test_a_grid_of_business_days_warns_of_no_weekend():
    days = pd.bdate_range("2024-01-01", periods=20)
    frame = pd.DataFrame({"time": days.repeat(2), "site": np.tile([0, 1], 20)})
    assert grid_of(frame.iloc[1:]) == [(days[0], 0)]


def test_each_reading_of_a_burst_is_a_cell():
    times = TICKS.repeat(3) + pd.to_timedelta(np.tile([0, 1, 2], 200), "s")
    frame = pd.DataFrame({"time": times.repeat(2), "site": np.tile([0, 1], 600)})
    assert grid_of(frame.drop(index=3)) == [(TICKS[0], 1)]
