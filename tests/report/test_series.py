"""Series are drawn on their own clock, with the fills that were written."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.dates import date2num

import tenfill
from tenfill.report import evaluate, plots
from tenfill.report.comparison import compare
from tenfill.report.page import _verdict, render_page
from tenfill.report.wording import percent
from tenfill.table.encoded import EncodedTable
from tenfill.table.request import Request
from tenfill.table.source import Table
from tenfill.table.wanted import WantedCells

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

HOURS = pd.date_range("2024-03-28", periods=200, freq="h", tz="Europe/Berlin")
KEPT = HOURS[HOURS.day != 2]  # No row has 2 April, and the clocks go forward on 31 March.
WALL = date2num(KEPT.tz_localize(None))
SETTINGS = {"rank": 2, "alpha": 0.1, "n_jobs": 1}


@pytest.fixture(scope="module")
def holed():
    frame = pd.DataFrame({"time": KEPT.repeat(3).astype(str), "site": np.tile(["a", "b", "c"], len(KEPT))})
    frame["level"] = np.outer(2 + np.sin(KEPT.hour / 4), [1, 2, 3]).ravel()
    frame["level"] += np.random.default_rng(0).normal(0, 0.1, len(frame))
    frame.loc[[*range(31, 70, 3), 200, 300, 301, 302], "level"] = np.nan
    return frame


@pytest.fixture(scope="module")
def filled(holed):
    return tenfill.complete(holed, method="cp", **SETTINGS)


@pytest.fixture(scope="module")
def evaluated(holed):
    """As the command makes it."""
    problem = WantedCells.of(EncodedTable.of(Table(holed), Request())).problem()[0]
    settings = {"holdout": "auto", "random_state": 0, **SETTINGS}
    return compare(replace(problem, schema=problem.schema.typed()), ["cp"], settings, None, 0.9)


def points(line):
    x, y = line.get_data()
    return x[~np.isnan(y)], y[~np.isnan(y)]


def assert_shows(axes, rows):
    marks = rows["filled"].to_numpy()
    for line, shown in zip(axes.lines, (~marks, marks), strict=True):
        np.testing.assert_allclose(points(line), [WALL[shown], rows["level"][shown]], rtol=1e-9)
    band = np.concatenate([path.vertices[:, 1] for path in axes.collections[0].get_paths()])
    np.testing.assert_allclose(np.unique(band), np.unique(rows[marks][["lower", "upper"]]))


@pytest.mark.parametrize(
    "hold", [lambda f: f, lambda f: f.set_index(["time", "site"]), pl.DataFrame, pa.table]
)
def test_a_filled_table_is_drawn_as_it_was_written(filled, hold):
    figure = plots.plot_series(hold(filled.sample(frac=1, random_state=0, ignore_index=True)), ["c", "b"])
    for axes, site in zip(figure.axes, "cb", strict=True):
        assert axes.get_title("left") == site
        assert_shows(axes, filled[filled["site"] == site])


def test_an_evaluation_shows_the_fills_that_complete_writes(evaluated, filled):
    (axes,) = plots.plot_series(evaluated, count=1).axes
    assert_shows(axes, filled[filled["site"] == "b"])


def test_each_quantity_has_its_own_fills(filled):
    both = filled.rename(columns={name: f"{name}_level" for name in ("filled", "lower", "upper")})
    both.insert(2, "other", 1.5)
    both = both.assign(filled_other=False, lower_other=np.nan, upper_other=np.nan)
    assert_shows(plots.plot_series(both, ["b"], value="level").axes[0], filled[filled["site"] == "b"])


def test_a_missing_day_stays_open(evaluated, filled):
    for figure in (plots.plot_slices(evaluated, count=1), plots.plot_series(filled, ["a"])):
        x = figure.axes[0].lines[0].get_xdata()
        (gap,) = np.flatnonzero(np.isnan(x))
        assert x[gap + 1] - x[gap - 1] == pytest.approx(25 / 24)


def test_start_and_end_are_local_times(filled):
    axes = plots.plot_series(filled, ["a"], start="2024-04-03", end=KEPT[-5]).axes[0]
    np.testing.assert_allclose(points(axes.lines[0])[0], WALL[KEPT.get_loc("2024-04-03 00:00") : -4])


def test_a_long_series_shows_the_stretch_with_its_fills():
    step = np.tile(np.arange(5000), 2)
    frame = pl.DataFrame({"step": step, "site": np.repeat(["a", "b"], 5000), "v": np.sin(step)})
    axes = plots.plot_series(frame.with_columns(filled=pl.col("step").is_between(3000, 3049))).axes[0]
    seen, fills = (points(line)[0] for line in axes.lines)
    assert fills.tolist() == list(range(3000, 3050))
    assert 2500 < seen.min() < 2900 < 3150 < seen.max() < 3500


def test_the_page_counts_blank_rows_as_missing(evaluated, holed):
    share = percent(holed["level"].notna().mean())
    assert f"time ({len(KEPT)}) x site (3); {share} of the cells. Another 17 row(s)" in render_page(evaluated)
    assert list(map(percent, [0.99999, 1])) == ["99.9%", "100.0%"]


def test_own_clocks_do_not_count_as_holes():
    times = HOURS.repeat(3) + pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 600), "s")
    X = pd.DataFrame({"time": times, "site": np.tile([0, 1, 2], 200)}).drop(index=range(3, 540, 9))
    evaluation = evaluate(X, np.cos(X.index), methods=["cp"], **SETTINGS)
    assert "90.0% of the cells" in evaluation.describe()[0]
    assert len(points(plots.plot_series(evaluation, [0]).axes[0].lines[1])[0]) == 60
    assert (plots.plot_missing(evaluation).axes[0].images[0].get_array()[:2].filled(0) == 100).all()


def test_baselines_that_only_a_report_has_are_shown(evaluated, monkeypatch):
    model = evaluated.best.model
    monkeypatch.setattr(model, "report_", replace(model.report_, baselines={"novel": 12.5}, rank=None))
    assert "12.5 for novel" in str(evaluated)
    assert evaluated.to_dict()["methods"]["cp"]["rank"] is None


@pytest.mark.parametrize(("error", "is_told"), [(2.0, False), (0.5, True)])
def test_the_verdict_heeds_the_baselines_of_series(evaluated, monkeypatch, error, is_told):
    model, baselines = evaluated.best.model, {"mean": 0.1, "seasonal": 3.0, "interpolation": error}
    assert "of its own" not in _verdict(evaluated)
    monkeypatch.setattr(model, "report_", replace(model.report_, holdout_rmse=1.0, baselines=baselines))
    assert ("no better than the interpolation baseline" in _verdict(evaluated)) == is_told


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": ["z"]}, "no label 'z'"),
        ({"series": [("a", 1)]}, "a label for each"),
        ({"series": []}, "nothing to plot"),
        ({"start": "2031-01-01"}, "nothing to plot"),
        ({"start": "soon"}, "no place"),
        ({"along": "site"}, "no evident order"),
    ],
)
def test_bad_choices_are_named(filled, options, message):
    with pytest.raises(tenfill.InputError, match=message):
        plots.plot_series(filled, **options)


def test_a_series_needs_rows(filled):
    table = pd.concat([filled["site"].str.upper().rename("kind"), filled], axis=1)
    with pytest.raises(tenfill.InputError, match="B, a has no rows"):
        plots.plot_series(table, [("B", "a")])


def test_a_table_needs_its_marks(holed):
    with pytest.raises(tenfill.InputError, match="column `filled`"):
        plots.plot_series(holed)


def test_one_series_alone_makes_a_page(holed):
    one = holed[holed["site"] == "b"].drop(columns="site")
    filled, known = tenfill.complete(one, n_jobs=1), one.dropna()
    assert_shows(plots.plot_series(filled).axes[0], filled)
    page = render_page(evaluate(known[["time"]], known["level"], methods=["auto"], n_jobs=1))
    assert page.count("<svg") >= 5
    assert "for interpolation" in page
    assert re.search("on other rows than the table.*s, so its RMSE differs", page)
    explained, listed = (
        re.findall(own, page) for own in ("<li><code>(.*?)<", r'<td class="label">(\w+)(?: \(baseline\))?<')
    )
    assert explained == listed[: len(explained)]
    assert {"auto", "product", "label_means"} <= set(explained)
