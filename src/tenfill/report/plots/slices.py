"""Estimates and their intervals along single fibres."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tenfill.arrays import Ints
from tenfill.data.observations import Observations
from tenfill.estimators.settings import whole_number
from tenfill.kernels.keys import hash_rows
from tenfill.report.evaluation import Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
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
from tenfill.report.wording import mode_name

_MAX_ORDERED, _MAX_UNORDERED = 366, 16  # Labels along one slice.
_MAX_POINTS = 500


def plot_slices(evaluation: Evaluation, along: Any = None, count: int = 6) -> Plot:
    """`count` fibres along one mode, filled by the best method, with the rows that it saw and did not.

    `along` is by default the longest ordered mode, or else the shortest mode of three labels or
    more. The fibres are well-observed ones with held-out rows, from low values to high; how well
    they were predicted plays no part in the choice.
    """
    schema = evaluation.schema
    mode = _default_mode(evaluation) if along is None else schema.index(along)
    others = [other for other in range(len(schema.modes)) if other != mode]
    parts = (evaluation.train, evaluation.held)
    keys = [hash_rows(part.coords, others) for part in parts]
    fibres = _choose_fibres(keys[0], keys[1], evaluation.held, whole_number("count", count))
    columns = min(len(fibres), 3)
    rows = -(-len(fibres) // columns)
    figure, grid = panels(rows, columns, 0.5 + 2.6 * rows)
    for axes, fibre in zip(grid.flat, fibres, strict=False):
        train, held = (part.take(key == fibre) for part, key in zip(parts, keys, strict=True))
        _draw_fibre(axes, evaluation, mode, train, held)
        labels = [schema.modes[other].labels[held.coords[0, other]] for other in others]
        name_axes(axes, title=", ".join(caption(label, max(54 // len(others), 6)) for label in labels))
    for axes in grid.flat[len(fibres) :]:
        axes.set_axis_off()
    figure.supxlabel(caption(mode_name(schema.modes[mode])), fontsize=SMALL + 0.5, color=INK)
    figure.supylabel(caption(evaluation.value), fontsize=SMALL + 0.5, color=INK)
    handles, names = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False, fontsize=SMALL)
    return figure


def _default_mode(evaluation: Evaluation) -> int:
    shape, positions = evaluation.schema.shape, evaluation.schema.positions
    modes = [mode for mode, size in enumerate(shape) if size > 2] or range(len(shape))
    ordered = [mode for mode in modes if positions[mode] is not None]
    return max(ordered, key=shape.__getitem__) if ordered else min(modes, key=shape.__getitem__)


def _choose_fibres(train_keys: Ints, held_keys: Ints, held: Observations, count: int) -> Ints:
    fibres, fibre, hidden = np.unique(held_keys, return_inverse=True, return_counts=True)
    train_keys = np.sort(train_keys)
    seen = np.searchsorted(train_keys, fibres, "right") - np.searchsorted(train_keys, fibres)
    fullest = np.lexsort((-hidden, -(seen + hidden)))[: max(count, len(fibres) // 4)]
    by_value = fullest[np.argsort((np.bincount(fibre, held.values) / hidden)[fullest], kind="stable")]
    return fibres[[band[len(band) // 2] for band in np.array_split(by_value, min(count, len(by_value)))]]


def _draw_fibre(
    axes: Axes, evaluation: Evaluation, index: int, train: Observations, held: Observations
) -> None:
    mode = evaluation.schema.modes[index]
    codes = _shown_codes(evaluation, index, train, held)
    cells = np.repeat(held.coords[:1], len(codes), axis=0)
    cells[:, index] = codes
    mean, lower, upper = evaluation.estimate(evaluation.best, cells)
    along = np.arange(len(codes))
    interval = f"{100 * evaluation.level:g}% interval"
    if mode.positions is None:
        axes.bar(along, upper - lower, 0.6, lower, color=BLUE, alpha=0.2, label=interval)
        axes.hlines(mean, along - 0.3, along + 0.3, BLUE, linewidth=1.6, label="estimate")
        axes.use_sticky_edges = False
    else:
        axes.fill_between(along, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label=interval)
        axes.plot(along, mean, color=BLUE, linewidth=1.3, label="estimate")
    place = np.full(len(mode.labels), -1)
    place[codes] = along
    size = 12 if len(codes) < 70 else 5
    for part, colour, marker, name in ((train, INK, "o", "seen"), (held, ORANGE, "D", "held out")):
        rows = np.flatnonzero(place[part.coords[:, index]] >= 0)
        rows = rows[evenly(len(rows), _MAX_POINTS)]
        at = place[part.coords[rows, index]]
        scale = 1.6 if part is held else 0.7
        axes.scatter(
            at, part.values[rows], size * scale, colour, marker=marker, linewidths=0, label=name, zorder=3
        )
    axes.locator_params("y", nbins=5)
    label_axis(axes.xaxis, mode.labels[codes], most=_MAX_UNORDERED if mode.positions is None else 4)


def _shown_codes(evaluation: Evaluation, index: int, train: Observations, held: Observations) -> Ints:
    """A stretch of an ordered mode around a held-out row, or else held-out and seen labels first."""
    mode = evaluation.schema.modes[index]
    importance = np.zeros(len(mode.labels))
    importance[train.coords[:, index]] = 1
    importance[held.coords[: _MAX_UNORDERED // 2, index]] = 2
    order = display_order(mode, importance)
    if mode.positions is None:
        return np.sort(order[:_MAX_UNORDERED])
    centre = int(importance[order].argmax())
    start = max(min(centre - _MAX_ORDERED // 2, len(order) - _MAX_ORDERED), 0)
    return order[start : start + _MAX_ORDERED]
