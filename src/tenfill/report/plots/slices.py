"""Estimates and their intervals along single fibres."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tenfill.arrays import Ints
from tenfill.data.keys import fibre_keys
from tenfill.data.observations import Observations
from tenfill.estimators.settings import whole_number
from tenfill.report.evaluation import Evaluation
from tenfill.report.plots.canvas import (
    BLUE,
    INK,
    ORANGE,
    Plot,
    caption,
    cell_caption,
    display_order,
    evenly,
    label_axis,
    name_axes,
    name_panels,
    panels,
)
from tenfill.report.plots.line import Line
from tenfill.report.wording import mode_name

_MAX_ORDERED, _MAX_UNORDERED = 366, 12  # Labels along one slice.
_MAX_POINTS = 500
_ENOUGH_LABELS = 4
_CANDIDATES = 20  # Full fibres to choose from, for each one shown.

Fibre = tuple[Observations, Observations]  # Its training rows and its held-out rows.


def plot_slices(evaluation: Evaluation, along: Any = None, count: int = 6) -> Plot:
    """`count` fibres along one mode, filled by the best method, with the rows that it saw and did not.

    `along` is by default the longest ordered mode, unless its fibres are nearly empty. The fibres
    are well-observed ones with held-out rows, from low values to high; how well they were predicted
    plays no part in the choice.
    """
    schema, count = evaluation.whole_schema, whole_number("count", count)
    if along is None:
        mode, fibres = _default_fibres(evaluation, count)
    else:
        mode, fibres = schema.index(along), _choose_fibres(evaluation, schema.index(along), count)
    line = None if schema.positions[mode] is None else Line(schema.modes[mode])
    columns = 2 if len(fibres) == 4 else min(len(fibres), 3)
    rows = -(-len(fibres) // columns)
    figure, grid = panels(rows, columns, 0.5 + 2.6 * rows)
    for axes, (train, held) in zip(grid.flat, fibres, strict=False):
        _draw_fibre(axes, evaluation, mode, line, train, held)
        fixed = [(m, m.labels[code]) for m, code in zip(schema.modes, held.coords[0], strict=True)]
        title = cell_caption(fixed[:mode] + fixed[mode + 1 :], 70)
        name_axes(
            axes, title=textwrap.fill(title, 96 // columns, break_long_words=False, break_on_hyphens=False)
        )
    for axes in grid.flat[len(fibres) :]:
        axes.set_axis_off()
    across = line.name if line else caption(mode_name(schema.modes[mode]))
    name_panels(figure, across, caption(evaluation.value))
    return figure


def _default_fibres(evaluation: Evaluation, count: int) -> tuple[int, list[Fibre]]:
    """The first mode with rows to show: of ordered ones from the longest, then others from the shortest."""
    shape, positions = evaluation.schema.shape, evaluation.schema.positions
    modes = sorted(range(len(shape)), key=lambda m: shape[m] if positions[m] is None else -shape[m])
    for mode in modes:
        fibres = _choose_fibres(evaluation, mode, count)
        labels = [len(np.unique(Observations.join(fibre).coords[:, mode])) for fibre in fibres]
        if np.median(labels) >= _ENOUGH_LABELS:
            return mode, fibres
    return modes[0], _choose_fibres(evaluation, modes[0], count)


def _choose_fibres(evaluation: Evaluation, mode: int, count: int) -> list[Fibre]:
    train, held = evaluation.train, evaluation.held
    train_keys, held_keys = fibre_keys(train.coords, mode), fibre_keys(held.coords, mode)
    keys, fibre, hidden = np.unique(held_keys, return_inverse=True, return_counts=True)
    ordered = np.sort(train_keys)
    seen = np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)
    fullest = np.argsort(-(seen + hidden), kind="stable")[: _CANDIDATES * count]
    by_value = fullest[np.argsort((np.bincount(fibre, held.values) / hidden)[fullest], kind="stable")]
    chosen = [keys[band[len(band) // 2]] for band in np.array_split(by_value, min(count, len(by_value)))]
    return [(train.take(train_keys == key), held.take(held_keys == key)) for key in chosen]


def _draw_fibre(
    axes: Axes, evaluation: Evaluation, index: int, line: Line | None, train: Observations, held: Observations
) -> None:
    mode = evaluation.whole_schema.modes[index]
    codes = _shown_codes(evaluation, index, train, held)
    cells = np.repeat(held.coords[:1], len(codes), axis=0)
    cells[:, index] = codes
    mean, lower, upper = evaluation.estimate(evaluation.best, cells)
    along = np.arange(len(codes)) if line is None else line.x[codes]
    interval = f"{100 * evaluation.level:g}% interval"
    if line is None:
        axes.bar(along, upper - lower, 0.6, lower, color=BLUE, alpha=0.2, label=interval)
        axes.hlines(mean, along - 0.3, along + 0.3, BLUE, linewidth=1.6, label="estimate")
        axes.use_sticky_edges = False
        label_axis(axes.xaxis, mode, codes, most=_MAX_UNORDERED)
    else:
        x, mean, lower, upper = line.broken(codes, mean, lower, upper)
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label=interval)
        axes.plot(x, mean, color=BLUE, linewidth=1.3, label="estimate")
        line.mark(axes.xaxis, codes, 5)
    place = np.full(len(mode.labels), np.nan)
    place[codes] = along
    size = 12 if len(codes) < 70 else 5
    for part, colour, marker, name in ((train, INK, "o", "seen"), (held, ORANGE, "D", "held out")):
        rows = np.flatnonzero(~np.isnan(place[part.coords[:, index]]))
        rows = rows[evenly(len(rows), _MAX_POINTS)]
        at = place[part.coords[rows, index]]
        scale = 1.6 if part is held else 0.7
        axes.scatter(
            at, part.values[rows], size * scale, colour, marker=marker, linewidths=0, label=name, zorder=3
        )
    axes.locator_params("y", nbins=5)


def _shown_codes(evaluation: Evaluation, index: int, train: Observations, held: Observations) -> Ints:
    """A stretch of an ordered mode around a held-out row, or else held-out and seen labels first."""
    mode = evaluation.whole_schema.modes[index]
    importance = np.zeros(len(mode.labels))
    importance[train.coords[:, index]] = 1
    importance[held.coords[: _MAX_UNORDERED // 2, index]] = 2
    order = display_order(mode, importance)
    if mode.positions is None:
        return np.sort(order[:_MAX_UNORDERED])
    centre = int(importance[order].argmax())
    start = max(min(centre - _MAX_ORDERED // 2, len(order) - _MAX_ORDERED), 0)
    return order[start : start + _MAX_ORDERED]
