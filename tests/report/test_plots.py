import numpy as np
import polars as pl
import pytest
from matplotlib.dates import date2num

import tenfill
from tenfill.report import evaluate, plots
from tenfill.report.page import render_page
from tenfill.report.plots.missing import binned_density
from tenfill.report.wording import label_text, number


@pytest.mark.filterwarnings("ignore:Glyph")  # Matplotlib's own font has no Japanese.
def test_a_plot_shows_itself_in_a_notebook(evaluation):
    assert plots.plot_outliers(evaluation)._repr_png_().startswith(b"\x89PNG")


def test_predictions_are_plotted_against_actual_values(evaluation):
    points = plots.plot_predictions(evaluation).axes[0].collections[0].get_offsets()
    np.testing.assert_array_equal(points.T, [evaluation.best.predicted, evaluation.held.values])


def test_coverage_rises_through_the_figure_in_the_table(evaluation):
    levels, covered = plots.plot_coverage(evaluation).axes[0].lines[0].get_data()
    assert (np.diff(covered) >= 0).all()
    assert covered[list(levels).index(0.9)] == evaluation.best.coverage


def test_a_slice_puts_held_out_rows_beside_their_estimates(evaluation):
    figure = plots.plot_slices(evaluation, count=2)
    assert figure.get_supxlabel() == "day"
    predicted = dict(zip(evaluation.held.values, evaluation.best.predicted, strict=True))
    for axes in figure.axes:
        days, values = axes.collections[-1].get_offsets().T
        assert len(days)
        np.testing.assert_allclose(np.interp(days, *axes.lines[0].get_data()), [predicted[v] for v in values])
    assert plots.plot_slices(evaluation, along="sensor").get_supxlabel() == "sensor"


def test_slices_avoid_a_mode_whose_fibres_hold_one_row():
    X = [(user, item, (user + item) % 20) for user in range(40) for item in range(200)]
    evaluation = evaluate(X, np.cos(np.arange(len(X))), methods=["cp"], ordered=[2], rank=1, alpha=1)
    assert plots.plot_slices(evaluation, count=1).get_supxlabel() == "mode 1"


def test_loadings_stand_beside_their_labels(evaluation):
    model = evaluation.cp_model
    sensors = plots.plot_factors(model).axes[4]
    labels = [int(text.get_text()) for text in sensors.get_yticklabels()]
    np.testing.assert_allclose([bar.get_width() for bar in sensors.patches], model.factors_[2][labels, 0])
    with pytest.raises(tenfill.InputError, match="fitted CPCompleter"):
        plots.plot_factors(tenfill.CPCompleter())


def test_the_missing_pattern_counts_a_repeated_cell_once():
    X = [(a, b) for a in range(8) for b in range(5) if (a, b) != (7, 4)] * 3
    evaluation = evaluate(X, np.arange(len(X)) % 7, methods=["cp"])
    shares = plots.plot_missing(evaluation).axes[0].images[0].get_array()
    assert shares.shape == (5, 8)
    assert np.argwhere(shares.mask).tolist() == [[4, 7]]
    assert (shares == 100).all()


def test_long_modes_are_binned_without_stripes():
    rows, columns = np.indices((250, 7)).reshape(2, -1)
    np.testing.assert_array_equal(binned_density(rows, columns, (250, 7)), np.ones((120, 7)))


@pytest.mark.parametrize("is_regular", [True, False])
def test_the_missing_pattern_lies_on_a_true_time_axis(is_regular):
    days = np.r_[0:10, 30:40] + (0 if is_regular else np.random.default_rng(0).random(20))
    times = np.datetime64("2024-01-01T00:00:00") + (86400 * days).astype("m8[s]")
    X = pl.DataFrame({"site": np.tile(np.arange(25), 20), "time": times.astype("M8[ms]").repeat(25)})
    axes = plots.plot_missing(evaluate(X, np.arange(500) % 7, methods=["cp"], rank=1, alpha=1)).axes[0]
    shares, ends = axes.images[0].get_array(), axes.images[0].get_extent()[:2]
    edges = np.linspace(*ends, shares.shape[1] + 1) - date2num(np.datetime64("2024-01-01"))
    middles, is_empty = (edges[1:] + edges[:-1]) / 2, shares.mask.all(axis=0)
    np.testing.assert_allclose(middles[[0, -1]], days[[0, -1]], atol=1e-4)
    assert is_empty[(middles > 11) & (middles < 29)].all()
    assert not is_empty[(middles < 8) | (middles > 32)].any()
    assert (shares == 100).all()


def test_wording():
    labels = [np.datetime64("2024-03-01T00:00:00.000"), np.datetime64("2024-03-01T08:15:00"), 2.0, "a\n\x1b"]
    assert list(map(label_text, labels)) == ["2024-03-01", "2024-03-01 08:15", "2", "a \\x1b"]
    assert list(map(number, [0.012345, 9999.7, 1234567.8, 1e-9])) == [
        "0.01235",
        "10,000",
        "1,234,568",
        "1e-09",
    ]


def test_spare_components_are_marked_unstable():
    rng = np.random.default_rng(0)
    X = np.indices((14, 12, 10)).reshape(3, -1).T
    y = np.einsum("ir,jr,kr->ijk", *(rng.normal(size=(n, 2)) for n in (14, 12, 10))).ravel()
    evaluation = evaluate(X, y + rng.normal(0, 0.3, len(y)), methods=["cp"], rank=4, alpha=0.05, n_jobs=1)
    figure = plots.plot_factors(evaluation)
    verdicts = [axes.get_title("left").split()[-2] for axes in figure.axes[:4]]
    assert verdicts == ["stable:", "stable:", "unstable:", "unstable:"]
    assert figure.get_supxlabel() == "rank 4, ridge 0.05 (given)"
    assert "only numbers 1, 2 can be interpreted" in render_page(evaluation)
    with pytest.raises(tenfill.InputError, match="each of the 4"):
        plots.plot_factors(evaluation.cp_model, stability=[1])
