"""Where the observations lie."""

from itertools import combinations
from math import prod

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from tenfill.arrays import Floats, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.report.evaluation import Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
    SMALL,
    Plot,
    caption,
    display_order,
    label_axis,
    name_axes,
    panels,
)
from tenfill.report.wording import mode_name
from tenfill.table.mode import Mode
from tenfill.table.schema import Schema

_BINS = 120
_COLOURS = LinearSegmentedColormap.from_list("observed", ["#c4e2f5", BLUE, "#06294d"]).with_extremes(
    bad="#fbe9d9"
)


def plot_missing(evaluation: Evaluation) -> Plot:
    """For each pair of modes, the share of the cells that is observed; pale orange where none is.

    Labels with no order of their own run from the most observed to the least. Of more than four
    modes, the four longest are shown.
    """
    schema, cells = evaluation.whole_schema, evaluation.observed_cells
    longest = sorted(range(len(schema.shape)), key=lambda mode: -schema.shape[mode])
    pairs = list(combinations(longest[:4], 2))
    if not pairs:  # A single series is one row of the picture.
        schema = Schema((*schema.modes, Mode("", np.array([evaluation.value], object))), Symmetry.none(2))
        pairs, cells = [(0, 1)], np.pad(cells, ((0, 0), (0, 1)))
    rows = -(-len(pairs) // 3)
    figure, grid = panels(rows, min(len(pairs), 3), 3.7 * rows if longest[1:] else 2)
    for axes, (across, down) in zip(grid.flat, pairs, strict=True):
        _draw_pair(axes, schema, cells, across, down)
    return figure


def _draw_pair(axes: Axes, schema: Schema, cells: Ints, across: int, down: int) -> None:
    height, width = schema.shape[down], schema.shape[across]
    orders = [
        display_order(schema.modes[mode], np.bincount(cells[:, mode], minlength=schema.shape[mode]))
        for mode in (down, across)
    ]
    share = binned_density(cells[:, down], cells[:, across], *orders) / (prod(schema.shape) / height / width)
    # In sparse data a few popular labels would otherwise take up the whole range of colours.
    colours = PowerNorm(
        1.0 if share.mean() > 0.1 * share.max() else 0.35, 0, float(f"{100 * share.max():.2g}")
    )
    image = axes.imshow(
        np.ma.masked_equal(100 * share, 0),
        cmap=_COLOURS,
        norm=colours,
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="auto",
        interpolation="none",
    )
    bar = axes.figure.colorbar(image, ax=axes, location="top", format="{x:g}%", aspect=25)
    bar.ax.tick_params(labelsize=SMALL - 1)
    bar.set_ticks([float(f"{tick:.2g}") for tick in colours.inverse(np.linspace(0, 1, 3))])
    bar.outline.set_visible(False)
    label_axis(axes.yaxis, schema.modes[down], orders[0], most=16)
    label_axis(axes.xaxis, schema.modes[across], orders[1], most=13 if width <= 13 else 8, room=24)
    name_axes(axes, *(caption(mode_name(schema.modes[mode])) for mode in (across, down)))


def binned_density(rows: Ints, columns: Ints, row_order: Ints, column_order: Ints) -> Floats:
    """The mean number of cells for each pair of labels, in at most 120 x 120 blocks of ordered labels."""
    bins = [np.argsort(order) * min(len(order), _BINS) // len(order) for order in (row_order, column_order)]
    sizes = np.outer(*map(np.bincount, bins))
    counts = np.bincount(bins[0][rows] * sizes.shape[1] + bins[1][columns], minlength=sizes.size)
    return counts.reshape(sizes.shape) / sizes
