"""An ordered mode as an axis, on which a missing day leaves a gap."""

import datetime
from functools import cached_property

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from tenfill.arrays import Floats, Ints
from tenfill.report.plots.canvas import SMALL, caption, label_axis
from tenfill.report.wording import mode_name, wall_clock
from tenfill.table.mode import Mode
from tenfill.table.steps import regular_step

# For ticks that are years, months, days, hours, minutes and seconds apart: each one, the corner of the
# axes, and one that starts a larger unit.
_DATE_FORMATS = (
    ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
    ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
)


class Line:
    """The label with code k lies at `x[k]`: at its local time, or its position.

    Numbers that span orders of magnitude, as doses do, lie at their ranks.
    """

    def __init__(self, mode: Mode) -> None:
        assert mode.positions is not None
        self.mode, self.positions, self.x = mode, mode.positions, mode.positions
        gaps = np.diff(np.unique(mode.positions))
        self.is_dated = mode.is_dated and mode.order is None
        self.is_numeric = mode.typed.dtype.is_numeric() and mode.order is None
        if self.is_dated:
            self.x = dates.date2num(wall_clock(mode, mode.positions))  # type: ignore[no-untyped-call]
        elif not mode.is_temporal and 0 < len(gaps) < 30 and gaps.max() > 10 * gaps.min():
            self.x, self.is_numeric = np.argsort(np.argsort(mode.positions)).astype(float), False

    @property
    def name(self) -> str:
        """The mode's name, and that of its zone."""
        zone = self.mode.zone
        return caption(mode_name(self.mode)) + (f" ({zone.name or 'local time'})" if zone else "")

    @cached_property
    def lattice(self) -> tuple[float, float] | None:
        """The origin and the step, if the labels are times or numbers in a regular series."""
        return regular_step(self.positions) if self.mode.is_temporal or self.is_numeric else None

    @cached_property
    def ticks(self) -> Ints:
        """The step of a regular series that each label stands for; in any other, its rank."""
        if self.lattice is None:
            return np.argsort(np.argsort(self.positions))
        return np.rint((self.positions - self.lattice[0]) / self.lattice[1]).astype(np.int64)

    def broken(self, codes: Ints, *columns: Floats) -> list[Floats]:
        """The x of labels that are in order, and columns beside it, with a NaN wherever steps are skipped.

        A series that skips most steps, as a patient's visits do, stays whole.
        """
        skips = np.diff(self.ticks[codes]) > 1
        places = np.flatnonzero(skips & (2 * skips.sum() < len(skips))) + 1
        return [np.insert(column, places, np.nan) for column in (self.x[codes], *columns)]

    def mark(self, axis: Axis, codes: Ints, most: int) -> None:
        """Give about `most` ticks to an axis that shows these labels, which are in order."""
        if self.is_dated:
            locator = dates.AutoDateLocator(datetime.UTC, max(most // 3, 2), max(most + 1, 6))  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, datetime.UTC, *_DATE_FORMATS))  # type: ignore[no-untyped-call]
            axis.get_offset_text().set_fontsize(SMALL)
        elif self.is_numeric:
            axis.set_major_locator(MaxNLocator(most, integer=self.mode.typed.dtype.is_integer()))
            axis.set_major_formatter(ScalarFormatter(useOffset=False))
        else:
            label_axis(axis, self.mode, codes, most, room=8 * most, x=self.x)
