"""Where the observations lie."""

from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from tenfill.arrays import Floats, Ints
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
from tenfill.report.plots.line import Line
from tenfill.report.wording import mode_name
from tenfill.table.encoded import cell_numbers
from tenfill.table.mode import Mode

_BINS = 120
_COLOURS = LinearSegmentedColormap.from_list("observed", ["#c4e2f5", BLUE, "#06294d"]).with_extremes(
    bad="#fbe9d9"
)


@dataclass(frozen=True)
class _Side:
    """A mode along one side of a picture, with its labels in even `slots` from zero.

    On a `line`, a time without a label has an empty slot, and times that crowd together share one.
    """

    mode: Mode
    slots: Ints
    line: Line | None = None

    @staticmethod
    def of(mode: Mode, counts: Ints) -> "_Side":
        line = Line(mode) if mode.positions is not None and mode.order is None and len(counts) > 1 else None
        if line and line.lattice:
            return _Side(mode, line.ticks - line.ticks.min(), line)
        if line and mode.is_temporal:
            share = (line.positions - line.positions.min()) / np.ptp(line.positions)
            return _Side(mode, np.rint(share * (len(counts) - 1)).astype(np.int64), line)
        return _Side(mode, np.argsort(display_order(mode, counts)))

    @property
    def size(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def ends(self) -> tuple[float, float]:
        """Where the first slot starts and the last one ends."""
        x = self.line.x if self.line else self.slots
        half = np.ptp(x) / max(self.size - 1, 1) / 2 or 0.5
        return x.min() - half, x.max() + half

    def mark(self, axis: Axis, most: int) -> None:
        if self.line:
            self.line.mark(axis, np.argsort(self.slots), 4)
        else:
            label_axis(axis, self.mode, np.argsort(self.slots), most, room=24)


def plot_missing(evaluation: Evaluation) -> Plot:
    """For each pair of modes, the share of the cells that is observed; pale orange where none is.

    Labels with no order of their own run from the most observed to the least. Of more than four
    modes, the four longest are shown.
    """
    modes, cells = list(evaluation.whole_schema.modes), evaluation.observed_cells
    if is_single := len(modes) == 1:  # A single series is one row of the picture.
        modes.append(Mode("", np.array([evaluation.value], object)))
        cells = np.pad(cells, ((0, 0), (0, 1)))
    columns = list(zip(modes, cells.T, strict=True))
    sides = [_Side.of(mode, np.bincount(codes, minlength=len(mode.labels))) for mode, codes in columns]
    slots = np.column_stack([side.slots[codes] for side, codes in zip(sides, cells.T, strict=True)])
    slots = slots[np.unique(cell_numbers(slots), return_index=True)[1]]
    longest = sorted(range(len(modes)), key=lambda mode: -len(modes[mode].labels))[:4]
    pairs = list(combinations(sorted(longest, key=lambda mode: not modes[mode].is_temporal), 2))
    rows, size = -(-len(pairs) // 3), prod(side.size for side in sides)
    figure, grid = panels(rows, min(len(pairs), 3), 2 if is_single else 3.7 * rows)
    for axes, (across, down) in zip(grid.flat, pairs, strict=True):
        shape = sides[down].size, sides[across].size
        share = binned_density(slots[:, down], slots[:, across], shape) / (size / prod(shape))
        _draw_pair(axes, share, sides[across], sides[down])
    return figure


def _draw_pair(axes: Axes, share: Floats, across: _Side, down: _Side) -> None:
    # In sparse data a few popular labels would otherwise take up the whole range of colours.
    colours = PowerNorm(
        1.0 if share.mean() > 0.1 * share.max() else 0.35, 0, float(f"{100 * share.max():.2g}")
    )
    image = axes.imshow(
        np.ma.masked_equal(100 * share, 0),
        cmap=_COLOURS,
        norm=colours,
        extent=(*across.ends, *down.ends[::-1]),
        aspect="auto",
        interpolation="none",
    )
    bar = axes.figure.colorbar(image, ax=axes, location="top", format="{x:g}%", aspect=25)
    bar.ax.tick_params(labelsize=SMALL - 1)
    bar.set_ticks([float(f"{tick:.2g}") for tick in colours.inverse(np.linspace(0, 1, 3))])
    bar.outline.set_visible(False)
    down.mark(axes.yaxis, 16)
    across.mark(axes.xaxis, 13 if across.size <= 13 else 8)
    name_axes(
        axes, *(side.line.name if side.line else caption(mode_name(side.mode)) for side in (across, down))
    )


def binned_density(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Floats:
    """The mean number of cells for each pair of slots of this `shape`, in at most 120 x 120 blocks."""
    edges = [np.ceil(np.linspace(0, size, min(size, _BINS) + 1)) for size in shape]
    return np.histogram2d(rows, columns, edges)[0] / np.outer(*map(np.diff, edges))
