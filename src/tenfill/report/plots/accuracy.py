"""How the estimates and their intervals fared on the held-out rows."""

from itertools import cycle

import numpy as np
from matplotlib.ticker import PercentFormatter

from tenfill.report.evaluation import COVERAGE_LEVELS, Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    SMALL,
    Plot,
    caption,
    cell_caption,
    evenly,
    name_axes,
    panels,
)
from tenfill.report.wording import number

_MAX_POINTS = 4000
_MAX_OUTLIERS = 15
_REFERENCE = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 1}


def plot_predictions(evaluation: Evaluation) -> Plot:
    """Predicted against actual values of held-out rows, for each method and for additive effects."""
    shown = [*evaluation.results, evaluation.baselines[0]]
    figure, grid = panels(1, len(shown), min(1.0 + 9.0 / len(shown), 4.6), sharex=True, sharey=True)
    rows = evenly(len(evaluation.held), _MAX_POINTS)
    actual, value = evaluation.held.values[rows], caption(evaluation.value)
    opacity = float(np.clip(12 / np.sqrt(len(rows)), 0.2, 0.9))
    for axes, score, colour in zip(grid.flat, shown, cycle(PALETTE), strict=False):
        colour = GREY if score is shown[-1] else colour
        axes.scatter(score.predicted[rows], actual, 9, colour, alpha=opacity, linewidths=0, rasterized=True)
        axes.axline((actual[0], actual[0]), slope=1, **_REFERENCE)
        axes.locator_params(nbins=5)
        name_axes(axes, "predicted", title=f"{caption(score.name)}: RMSE {number(score.rmse)}")
    grid[0, 0].set_ylabel(f"actual {value}")
    return figure


def plot_coverage(evaluation: Evaluation) -> Plot:
    """The share of held-out values inside their intervals: at each level, and by size of prediction."""
    figure, ((by_level, by_size),) = panels(1, 2, 3.4)
    actual = evaluation.held.values
    for result, colour in zip(evaluation.results, cycle(PALETTE)):
        style = {"color": colour, "marker": "o", "markersize": 4, "label": caption(result.name)}
        by_level.plot(COVERAGE_LEVELS, evaluation.coverage_curve(result), **style)
        inside = (result.lower <= actual) & (actual <= result.upper)
        fifths = np.array_split(inside[np.argsort(result.predicted, kind="stable")], 5)
        by_size.plot([fifth.mean() if len(fifth) else np.nan for fifth in fifths], **style)
    by_level.axline((0.5, 0.5), slope=1, **_REFERENCE)
    by_level.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    by_level.legend(frameon=False, fontsize=SMALL)
    name_axes(by_level, "level asked for", "held-out values inside", "At each level")
    by_size.axhline(evaluation.level, **_REFERENCE)
    by_size.set_xticks(range(5), ["lowest", "2nd", "3rd", "4th", "highest"])
    by_size.set_ylim(min(by_size.get_ylim()[0], evaluation.level - 0.2), 1.01)
    name_axes(by_size, "fifth of the predicted values", title=f"At {100 * evaluation.level:g}%")
    for axes in (by_level, by_size):
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def plot_outliers(evaluation: Evaluation) -> Plot:
    """The observations furthest from their estimates, in units of the error that is usual there."""
    outliers = evaluation.outliers[:_MAX_OUTLIERS]
    figure, ((axes,),) = panels(1, 1, 1.1 + 0.24 * len(outliers))
    if not outliers:
        axes.text(0.5, 0.5, "No observation stands out.", ha="center", va="center", color=INK)
        axes.set_axis_off()
        return figure
    places = range(len(outliers))
    values, expected = np.array([(outlier.value, outlier.expected) for outlier in outliers]).T
    axes.hlines(places, expected, values, GREY, linewidth=1, zorder=1)
    axes.scatter(expected, places, 22, BLUE, label="expected")
    axes.scatter(values, places, 30, ORANGE, marker="D", label="observed")
    modes = evaluation.schema.modes
    axes.set_yticks(places, [cell_caption(zip(modes, o.cell, strict=True), 70) for o in outliers])
    axes.set_ylim(len(outliers) - 0.4, -0.6)
    figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=SMALL)
    name_axes(axes, caption(evaluation.value))
    return figure
