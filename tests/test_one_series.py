"""One series alone, and forecasts, from Python and from the command."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from click.testing import CliRunner

import tenfill
from tenfill.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

TIMES = pd.date_range("2024-03-01", periods=240, freq="h")
TRUTH = 10 + 3 * np.sin(np.arange(240) * np.pi / 12)
HOLES = (np.arange(240) % 17 == 5) | (np.arange(240) // 6 == 9)
VALUES = np.where(HOLES, np.nan, TRUTH + np.random.default_rng(0).normal(0, 0.1, 240))
SERIES = pd.Series(VALUES, TIMES)
TABLE = pl.DataFrame({"time": TIMES.to_numpy(), "flow": VALUES}, nan_to_null=True)


def assert_near(values, truth=TRUTH):
    np.testing.assert_allclose(values, truth, atol=1)


@pytest.mark.parametrize("data", [SERIES, VALUES, xr.DataArray(SERIES)], ids=lambda data: type(data).__name__)
def test_a_series_comes_back_as_it_came(data):
    filled = tenfill.complete(data, n_jobs=1)
    assert type(filled) is type(data)
    np.testing.assert_array_equal(np.asarray(filled)[~HOLES], VALUES[~HOLES])
    assert_near(filled)


def test_a_series_gains_its_gaps_and_its_future_in_order():
    filled = tenfill.complete(
        SERIES[:216].dropna(), labels={"time": "2024-03-01..2024-03-10 23:00"}, n_jobs=1
    )
    assert filled.index.equals(TIMES)
    assert_near(filled)


def test_a_frame_has_intervals_and_listed_times():
    filled = tenfill.complete(SERIES[:-2].to_frame("flow"), cells=TIMES[-2:].tolist(), n_jobs=1)
    assert list(filled.columns) == ["flow", "filled", "lower", "upper", "extrapolated"]
    assert filled.index.equals(TIMES)
    assert_near(filled["flow"])


def run(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--jobs", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout and pl.read_csv(io.StringIO(result.stdout))


def test_the_commands_fill_forecast_and_update_a_file_of_two_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:192].write_csv("old.csv")
    TABLE[192:216].write_csv("new.csv")
    Path("cells.csv").write_text("\n".join(["time", *map(str, TIMES[216:])]))
    assert_near(run("complete", "old.csv", "--labels", "time=2024-03-09..2024-03-10 23:00")["flow"])
    run("fit", "old.csv", "-o", "model")
    run("update", "model", "new.csv", "-o", "model")
    ahead = run("predict", "model", "cells.csv")
    assert ahead.columns[:2] == ["time", "flow"]
    assert_near(ahead["flow"], TRUTH[216:])


def test_the_row_numbers_that_pandas_writes_are_no_mode(tmp_path):
    TABLE.to_pandas().to_csv(tmp_path / "in.csv")
    assert_near(run("complete", str(tmp_path / "in.csv"))["flow"])


def test_only_the_default_method_takes_one_series(tmp_path):
    with pytest.raises(tenfill.InputError, match="default method"):
        tenfill.complete(SERIES, method="cp")
    TABLE.write_csv(path := tmp_path / "in.csv")
    assert CliRunner().invoke(main, ["evaluate", str(path)], catch_exceptions=False).exit_code == 0
    assert "default method" in CliRunner().invoke(main, ["evaluate", str(path), "--method", "cp"]).stderr
