"""What the plots share: colours, figures, and axes of labels."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from tenfill.arrays import Array, Floats, Ints
from tenfill.report.wording import label_text, local_label, mode_name, shortened
from tenfill.table.mode import Mode

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, PURPLE = PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
INK, GREY = "#24292f", "#8c959f"
WIDTH = 10.0  # Inches. Every plot has this width, so that their text is of one size on the page.
SMALL = 8.5  # Points.


class Plot(Figure):
    """A Matplotlib figure that shows itself in a notebook, and that pyplot does not keep alive."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
            # An SVG's text is drawn by the browser, which has fonts for every script.
            if kwargs.get("format") == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Plot, Array]:
    """A figure of this height in inches, and its (rows, columns) axes."""
    figure = Plot(figsize=(WIDTH, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=SMALL)
    return figure, grid


def caption(label: Any, length: int = 28) -> str:
    """A label as plain text of a bounded length. Matplotlib would read $...$ as mathematics."""
    return shortened(label, length).replace("$", r"\$")


def cell_caption(labels: Iterable[tuple[Mode, Any]], length: int, longest: int = 26) -> str:
    """Labels of several modes, in about `length` characters. A bare number gets its mode's name."""
    texts = [
        f"{mode_name(mode)} {label_text(label)}"
        if mode.labels.dtype.kind in "biuf"
        else label_text(local_label(mode, label))
        for mode, label in labels
    ]
    each = next(
        (n for n in range(longest, 5, -1) if sum(min(len(text), n) + 2 for text in texts) <= length), 5
    )
    return ", ".join(caption(text, each) for text in texts)


def display_order(mode: Mode, importance: Array) -> Ints:
    """The codes of a mode in its own order if it has one, and otherwise by falling importance."""
    return np.argsort(-importance if mode.positions is None else mode.positions, kind="stable")


def label_axis(
    axis: Axis, mode: Mode, codes: Ints, most: int, room: int = 32, x: Floats | None = None
) -> None:
    """Mark an axis with at most `most` of the labels `codes`, which lie at 0, 1, ... or else at `x[codes]`.

    On an x axis they are slanted if they would need more than `room` characters.
    """
    places = np.arange(0, len(codes), -(-len(codes) // most))
    texts = [caption(local_label(mode, label), 18) for label in mode.labels[codes[places]]]
    slanted = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > room
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(places if x is None else x[codes[places]], texts, **slant)


def name_axes(axes: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Set those of the axis labels and the title that are given."""
    axes.set_xlabel(x or "", fontsize=SMALL + 0.5, color=INK)
    axes.set_ylabel(y or "", fontsize=SMALL + 0.5, color=INK)
    axes.set_title(title or "", fontsize=SMALL + 1, color=INK, loc="left")


def name_panels(figure: Plot, x: str, y: str) -> None:
    """Give panels of one kind their axis labels and their legend, once for all."""
    figure.supxlabel(x, fontsize=SMALL + 0.5, color=INK)
    figure.supylabel(y, fontsize=SMALL + 0.5, color=INK)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False, fontsize=SMALL)


def evenly(count: int, most: int) -> Ints:
    """At most `most` evenly spaced positions in range(count)."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
