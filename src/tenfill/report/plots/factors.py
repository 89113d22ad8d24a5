"""The components of a CP model, with their labels."""

import numpy as np

from tenfill.errors import InputError
from tenfill.estimators.cp import CPCompleter
from tenfill.estimators.settings import whole_number
from tenfill.report.evaluation import Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Plot,
    caption,
    display_order,
    evenly,
    label_axis,
    name_axes,
    panels,
)
from tenfill.report.plots.line import Line
from tenfill.report.wording import mode_name, number

_MAX_BARS = 14
_MAX_POINTS = 600


def plot_factors(source: Evaluation | CPCompleter, components: int = 4) -> Plot:
    """The heaviest components of a fitted CPCompleter, or of the one in an evaluation.

    Each component is a column and each mode a row. An ordered mode is a line; any other shows the
    labels that load most on these components.
    """
    model = source.cp_model if isinstance(source, Evaluation) else source
    if not isinstance(model, CPCompleter) or not hasattr(model, "factors_"):
        raise InputError('plot_factors needs a fitted CPCompleter, or an evaluation of the method "cp".')
    heaviest = np.argsort(-np.abs(model.weights_), kind="stable")[: whole_number("components", components)]
    modes = model.schema_.modes
    heights = [0.3 + 0.14 * min(len(m.labels), _MAX_BARS) if m.positions is None else 1.3 for m in modes]
    figure, grid = panels(
        len(modes), len(heaviest), 0.4 + sum(heights) + 0.45 * len(modes), height_ratios=heights, sharey="row"
    )
    for row, mode, factor in zip(grid, modes, model.factors_, strict=True):
        loadings = factor[:, heaviest]
        order = display_order(mode, np.abs(loadings).max(axis=1))
        if mode.positions is None:
            shown = order[:_MAX_BARS]
            shown = shown[np.argsort(-loadings[shown, 0], kind="stable")]
            for axes, bars in zip(row, loadings[shown].T, strict=True):
                axes.barh(range(len(shown)), bars, 0.7, color=np.where(bars < 0, ORANGE, BLUE))
                axes.axvline(0, color=GREY, linewidth=0.8)
                axes.tick_params(left=False)
                axes.locator_params("x", nbins=3)
            label_axis(row[0].yaxis, mode, shown, most=_MAX_BARS)
            row[0].set_ylim(len(shown) - 0.4, -0.6)
        else:
            shown, line = order[evenly(len(order), _MAX_POINTS)], Line(mode)
            for axes, curve in zip(row, loadings[shown].T, strict=True):
                points = line.broken(shown, curve) if len(shown) == len(order) else (line.x[shown], curve)
                axes.plot(*points, color=BLUE, linewidth=1.2, marker="." if len(shown) < 30 else "")
                axes.axhline(0, color=GREY, linewidth=0.8)
                line.mark(axes, shown, 3)
        partly = mode.positions is None and len(shown) < len(order)
        name_axes(row[0], y=caption(mode_name(mode), 18) + (f"\n{len(shown)} of {len(order):,}" * partly))
    for place, (axes, component) in enumerate(zip(grid[0], heaviest, strict=True), start=1):
        axes.set_title(f"{place}: weight {number(model.weights_[component], 3)}", fontsize=9.5, loc="left")
    figure.align_ylabels()
    return figure
