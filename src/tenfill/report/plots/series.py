"""Series over time, with the estimates and intervals that fill their holes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy.ndimage import binary_opening

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.keys import fibre_keys
from tenfill.errors import InputError
from tenfill.estimators.settings import whole_number
from tenfill.limits import check_limit
from tenfill.report.evaluation import Evaluation, estimate
from tenfill.report.plots.canvas import (
    INK,
    ORANGE,
    SMALL,
    Plot,
    caption,
    cell_caption,
    name_axes,
    name_panels,
    panels,
)
from tenfill.report.plots.line import Line
from tenfill.table.columns import read_columns
from tenfill.table.dates import read_offsets
from tenfill.table.encoded import EncodedTable
from tenfill.table.mode import Mode
from tenfill.table.request import Request
from tenfill.table.schema import Schema
from tenfill.table.source import Table, as_list

_WINDOW = 400  # Points of a series that can be told apart.
_MAX_SERIES = 50
_ADDED = re.compile(r"(filled|lower|upper|extrapolated)(_.+)?")


@dataclass(frozen=True)
class _Rows:
    """Rows at `coords`, each with a value, its lower and its upper limit in `figures`, (n, 3)."""

    coords: Ints
    figures: Floats
    filled: Bools

    def take(self, rows: Any) -> "_Rows":
        return _Rows(self.coords[rows], self.figures[rows], self.filled[rows])


def plot_series(
    source: Any,
    series: Sequence[Any] | None = None,
    *,
    along: Any = None,
    start: Any = None,
    end: Any = None,
    count: int = 4,
    modes: Sequence[Any] | None = None,
    value: Any = None,
) -> Plot:
    """Series over local time: their observed values, and the estimates and intervals in their holes.

    Parameters
    ----------
    source : a long table that `tenfill.complete` returned or the command wrote, or an evaluation
        For an evaluation, its best method is fitted again to all rows, and fills the blank ones, or else
        the absent cells.
    series : a label for each series, or a tuple with one for each mode but `along`
        By default the `count` series with the most fills beside their observations.
    along : the mode of time; by default that of dates, or else the longest that is ordered or numeric.
    start, end : labels of `along`. Without either, a long series shows the 400 points richest in fills.
    modes, value : columns of the table, as for `tenfill.complete`.
    """
    if isinstance(source, Evaluation):
        schema, name, rows = source.whole_schema, source.value, _evaluated_rows(source)
    else:
        schema, name, rows = _written_rows(source, modes, value)
    if (index := time_mode(schema) if along is None else schema.index(along)) is None:
        raise InputError("No mode holds dates or numbers. Name the one that has an order with along=.")
    mode = schema.modes[index]
    line = Line(mode if mode.positions is not None else mode.with_order(None))
    low, high = _position(line.mode, start, -np.inf), _position(line.mode, end, np.inf)
    inside = (low <= line.positions) & (line.positions <= high)
    keys = fibre_keys(rows.coords, index)
    if series is None:
        cells = _richest(rows, keys, inside[rows.coords[:, index]], whole_number("count", count))
    else:
        cells = np.array([_cell(schema, index, labels) for labels in as_list(series)], np.int32)
    if not len(cells) or not inside.any():
        raise InputError("There is nothing to plot: no series was named, or no row lies from start to end.")
    check_limit(len(cells), _MAX_SERIES, "The plot would have {} series")
    is_whole = start is not None or end is not None
    figure, grid = panels(len(cells), 1, 0.7 + 1.75 * len(cells), sharex=is_whole)
    for axes, cell, key in zip(grid.flat, cells, fibre_keys(cells, index), strict=True):
        title = cell_caption(
            [(m, m.labels[cell[k]]) for k, m in enumerate(schema.modes) if k != index], 70, 60
        )
        if key not in keys:
            raise InputError(f"The series {title} has no rows.")
        own = rows.take(keys == key)
        if isinstance(source, Evaluation) and not source.lists_every_blank:
            own = _with_absent(own, index, line)
        own = own.take(inside[own.coords[:, index]])
        own = own.take(np.argsort(line.positions[own.coords[:, index]], kind="stable"))
        shown = own if is_whole else own.take(_window(own.filled))
        if isinstance(source, Evaluation) and shown.filled.any():
            estimates = estimate(source.refitted, schema, shown.coords[shown.filled], source.level)
            shown.figures[shown.filled] = np.column_stack(estimates)
        _draw(axes, line, shown.coords[:, index], shown)
        name_axes(axes, title=title)
        note = f"{len(shown.filled):,} of its {len(own.filled):,} points"
        note += f", and {shown.filled.sum():,} of its {own.filled.sum():,} fills" if own.filled.any() else ""
        axes.set_title(note if len(shown.filled) < len(own.filled) else "", loc="right", fontsize=SMALL)
    name_panels(figure, line.name, caption(name))
    return figure


def time_mode(schema: Schema, *, numbers: bool = True) -> int | None:
    """The longest mode of times; or else of those that are ordered; or else, if they count, of `numbers`."""
    tests: list[Callable[[Mode], bool]] = [
        lambda mode: mode.is_temporal and mode.positions is not None,
        lambda mode: mode.positions is not None,
        lambda mode: numbers and mode.typed.dtype.is_numeric(),
    ]
    longest = sorted(range(len(schema.modes)), key=lambda mode: -schema.shape[mode])
    return next((mode for test in tests for mode in longest if test(schema.modes[mode])), None)


def _written_rows(table: Any, modes: Any, value: Any) -> tuple[Schema, str, _Rows]:
    if hasattr(table, "reset_index") and any(name is not None for name in table.index.names):
        table = table.reset_index()
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    names = list(map(str, frame.columns)) if isinstance(frame, nw.DataFrame) else []
    marks = [name for name in names if name.startswith("filled") and frame[name].dtype == nw.Boolean]
    if not marks:
        raise InputError(
            "plot_series needs an evaluation, or a table with the column `filled` that tenfill.complete "
            "adds. Complete a wide table with keep_wide=False."
        )
    added = [name for name in names[names.index(marks[0]) :] if _ADDED.fullmatch(name)]
    quantities = [name for name in names if f"filled_{name}" in marks]
    value = quantities[0] if quantities and value is None else value
    own = frame.drop(*added, *(name for name in quantities if name != value))
    native = own.to_native() if own.implementation.is_pandas_like() else own.to_polars()
    encoded = EncodedTable.of(Table(native), Request(modes, value))

    def column(kind: str) -> Floats:
        """An added column: that of the quantity, or else the last, since earlier ones are the user's."""
        suffix = re.escape(f"_{value}") if value in quantities else ""
        found = [name for name in added if re.fullmatch(rf"{kind}{suffix}(_\d+)?", name)]
        return frame[found[-1]].cast(nw.Float64).to_numpy() if found else np.full(len(frame), np.nan)

    figures = np.column_stack([encoded.values, column("lower"), column("upper")])
    rows = _Rows(encoded.coords, figures, column("filled") == 1)
    return encoded.schema, str(encoded.value), rows.take(encoded.observed)


def _evaluated_rows(evaluation: Evaluation) -> _Rows:
    """The observations and the blank cells, which have no figures yet."""
    parts = evaluation.train, evaluation.held
    coords = np.concatenate([*(part.coords for part in parts), evaluation.blank_cells])
    values = np.concatenate([part.values for part in parts])
    figures = np.full((len(coords), 3), np.nan)
    figures[: len(values), 0] = values
    return _Rows(coords, figures, np.arange(len(coords)) >= len(values))


def _with_absent(own: _Rows, index: int, line: Line) -> _Rows:
    """One series, with a blank row at each step between its ends that only other series have."""
    taken = line.ticks[own.coords[:, index]]
    ticks, codes = np.unique(line.ticks, return_index=True)
    codes = codes[(taken.min() < ticks) & (ticks < taken.max()) & ~np.isin(ticks, taken)]
    if len(codes) > 4 * len(taken):  # Such a series keeps its own times.
        return own
    cells = np.repeat(own.coords[:1], len(codes), axis=0)
    cells[:, index] = codes
    figures = np.concatenate([own.figures, np.full((len(codes), 3), np.nan)])
    return _Rows(np.concatenate([own.coords, cells]), figures, np.r_[own.filled, np.ones(len(codes), bool)])


def _position(mode: Mode, label: Any, default: float) -> float:
    """Where `start` or `end` lies. A time that names no zone is in the mode's own."""
    if label is None:
        return default
    (column,) = read_columns([[label]])
    position = mode.locate(column.labels)
    if np.isnan(position[0]):
        raise InputError(f"{label!r} has no place in the order of {mode.name!r}.")
    names_zone = column.zone or (isinstance(label, str) and not read_offsets(pl.Series([label])).has_nulls())
    return float((position if names_zone or mode.zone is None else mode.zone.universal(position))[0])


def _cell(schema: Schema, index: int, labels: Any) -> list[int]:
    others, given = schema.modes[:index] + schema.modes[index + 1 :], as_list(labels)
    if len(given) != len(others):
        raise InputError(f"A series has a label for each of {[m.name for m in others]}; got {labels!r}.")
    codes = [mode.code(label) for mode, label in zip(others, given, strict=True)]
    return [*codes[:index], 0, *codes[index:]]


def _richest(rows: _Rows, keys: Ints, inside: Bools, count: int) -> Ints:
    """A cell of each of the series that have the most of both fills and observations."""
    _, first, series = np.unique(keys, return_index=True, return_inverse=True)
    fills, seen = (np.bincount(series, inside & kind) for kind in (rows.filled, ~rows.filled))
    # Where nothing is blank, a series that lacks some rows has holes to show.
    holes = fills if fills.any() else seen.max() - seen
    return rows.coords[first[np.lexsort((first, -seen, -holes, -np.minimum(holes, seen)))[:count]]]


def _window(filled: Bools) -> slice:
    """The stretch with the most fills, up to a third of it, and with observations at its ends."""
    if len(filled) <= _WINDOW:
        return slice(None)
    totals, margin = np.r_[0, filled.cumsum()], _WINDOW // 8
    fills = totals[_WINDOW:] - totals[:-_WINDOW]
    middle = totals[_WINDOW - margin : -margin] - totals[margin : margin - _WINDOW]
    scores = np.minimum(fills, (_WINDOW - fills) // 2) + np.minimum(middle, (_WINDOW - fills) // 2)
    best = np.flatnonzero(scores == scores.max())
    return slice(best[len(best) // 2], best[len(best) // 2] + _WINDOW)


def _draw(axes: Axes, line: Line, codes: Ints, rows: _Rows) -> None:
    values, lower, upper = rows.figures.T
    x, seen, fills, lower, upper = line.broken(
        codes, np.where(rows.filled, np.nan, values), np.where(rows.filled, values, np.nan), lower, upper
    )
    dense = len(codes) > _WINDOW
    for y, colour, name, run in ((seen, INK, "observed", 2), (fills, ORANGE, "filled", 3)):
        alone = ~np.isnan(y) & ~binary_opening(~np.isnan(y), np.ones(run))  # Too short a run to be seen.
        dots: dict[str, Any] = {"markevery": alone | (len(codes) < 80), "markersize": 4, "markeredgewidth": 0}
        axes.plot(x, y, "o-", color=colour, linewidth=1, rasterized=dense, label=name, **dots)
    if not np.isnan(lower).all() or not rows.filled.any():
        band: dict[str, Any] = {"color": ORANGE, "alpha": 0.25, "rasterized": dense}
        axes.fill_between(x, lower, upper, linewidth=0, label="interval", **band)
        axes.vlines(x[alone], lower[alone], upper[alone], linewidth=2, **band)
    axes.margins(x=0.01)
    axes.locator_params("y", nbins=4)
    if len(codes):
        line.mark(axes.xaxis, codes, 10)
