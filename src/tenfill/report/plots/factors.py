"""The components of a CP model, with their labels."""

from typing import Any

import numpy as np

from tenfill.errors import InputError
from tenfill.estimators.cp import CPCompleter
from tenfill.estimators.settings import whole_number
from tenfill.report.evaluation import STABLE, Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SMALL,
    Plot,
    caption,
    display_order,
    evenly,
    label_axis,
    name_axes,
    panels,
)
from tenfill.report.plots.line import Line
from tenfill.report.wording import congruence, mode_name, number

_MAX_BARS = 14
_MAX_POINTS = 600


def plot_factors(source: Evaluation | CPCompleter, components: int = 4, stability: Any = None) -> Plot:
    """The heaviest components of a fitted CPCompleter, or of the one in an evaluation.

    Each component is a column and each mode a row. An ordered mode is a line; any other shows the
    labels that load most on these components. `stability` is what the model's method of that name gave; an
    evaluation works it out. Unstable components are drawn pale.
    """
    model = source.cp_model if isinstance(source, Evaluation) else source
    if not isinstance(model, CPCompleter) or not hasattr(model, "factors_"):
        raise InputError('plot_factors needs a fitted CPCompleter, or an evaluation of the method "cp".')
    if stability is None and isinstance(source, Evaluation):
        stability = source.stability
    if stability is not None and np.shape(stability) != model.weights_.shape:
        raise InputError(f"stability needs a number for each of the {len(model.weights_)} components.")
    heaviest = np.argsort(-np.abs(model.weights_), kind="stable")[: whole_number("components", components)]
    modes = model.schema_.modes
    heights = [0.3 + 0.14 * min(len(m.labels), _MAX_BARS) if m.positions is None else 1.3 for m in modes]
    figure, grid = panels(
        len(modes), len(heaviest), 0.8 + sum(heights) + 0.45 * len(modes), height_ratios=heights, sharey="row"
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
                line.mark(axes.xaxis, shown, 3)
        partly = mode.positions is None and len(shown) < len(order)
        name_axes(row[0], y=caption(mode_name(mode), 18) + (f"\n{len(shown)} of {len(order):,}" * partly))
    for place, (column, component) in enumerate(zip(grid.T, heaviest, strict=True), start=1):
        title = f"{place}: weight {number(model.weights_[component], 3)}"
        if stability is not None:
            is_stable = stability[component] >= STABLE
            title += f"\n{'stable' if is_stable else 'unstable'}: {congruence(stability[component])}"
            for mark in (mark for axes in column for mark in (*axes.lines, *axes.patches)):
                mark.set_alpha(1 if is_stable else 0.35)
        column[0].set_title(title, fontsize=9.5, loc="left")
    ridge = f"{number(model.alpha_, 3)} ({'chosen on held-out rows' if model.alpha is None else 'given'})"
    figure.supxlabel(f"rank {model.rank_}, ridge {ridge}", fontsize=SMALL + 0.5, color=INK)
    figure.align_ylabels()
    return figure
