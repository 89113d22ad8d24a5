"""A problem as holdouts and the factors see it, with steps in place of its own times."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Ints
from tenfill.data.symmetry import Symmetry
from tenfill.series.timeline import Timeline
from tenfill.table.mode import Mode
from tenfill.table.schema import Cells, Schema


@dataclass(frozen=True)
class View:
    """The `schema` has the modes that name a series, or else one with a single label, and then the step.

    With a `period`, the step is folded into two modes: the cycle, and the phase within it.
    """

    schema: Schema
    period: int = 0

    @staticmethod
    def of(schema: Schema, timeline: Timeline, steps: Ints, period: int = 0) -> "View":
        """The view of a schema in which these `steps` hold observations."""
        return View.with_times(schema, timeline, list(map(np.unique, _parts(steps, period))), period)

    @staticmethod
    def with_times(schema: Schema, timeline: Timeline, times: list[Ints], period: int) -> "View":
        """The view with these `times`."""
        others, names = timeline.others(len(schema.modes)), [schema.names[mode] for mode in timeline.modes]
        modes = [schema.modes[mode] for mode in others] or [Mode("series", np.zeros(1, np.int64))]
        described = [schema.described[mode] if schema.described else None for mode in others] or [None]
        if period and not names[1:]:
            names = [f"cycle of {names[0]}", f"phase of {names[0]}"]
        for name, labels in zip(names[: 2 if period else 1], times, strict=True):
            modes, described = [*modes, Mode(name, labels, labels.astype(float))], [*described, None]
        order, named = Symmetry((tuple(range(len(modes))),)), len(modes) - len(times)
        return View(Schema(tuple(modes), order, tuple(described), tuple(range(named, len(modes)))), period)

    @property
    def n_named(self) -> int:
        """The number of modes that name a series."""
        return len(self.schema.modes) - (2 if self.period else 1)

    @property
    def times(self) -> list[Ints]:
        """The labels of the other modes."""
        return [mode.labels for mode in self.schema.modes[self.n_named :]]

    def cells(self, series: Cells, steps: Ints) -> Cells:
        """The cells at these steps of the `series`, as `series_of` gives them."""
        columns, unseen, positions = [series.coords], list(series.unseen), list(series.positions)
        for mode, part in zip(self.schema.modes[self.n_named :], _parts(steps, self.period), strict=True):
            codes = mode.codes(part)
            new, which = np.unique(part[codes < 0], return_inverse=True)
            codes[codes < 0] = -1 - which
            columns, unseen, positions = [*columns, codes], [*unseen, new], [*positions, new.astype(float)]
        return Cells(np.column_stack(columns), tuple(unseen), tuple(positions))

    def steps(self, coords: Ints) -> Ints:
        """The step of each of this view's known cells."""
        parts = [own[codes] for own, codes in zip(self.times, coords[:, self.n_named :].T, strict=True)]
        return parts[0] * self.period + parts[1] if self.period else parts[0]


def series_of(cells: Cells, timeline: Timeline) -> Cells:
    """The cells' labels in the modes that name a series."""
    if not (others := timeline.others(cells.coords.shape[1])):
        return Cells.known(np.zeros((len(cells.coords), 1), np.int32))
    unseen, positions = (tuple(own[mode] for mode in others) for own in (cells.unseen, cells.positions))
    return Cells(np.ascontiguousarray(cells.coords[:, others]), unseen, positions)


def _parts(steps: Ints, period: int) -> tuple[Ints, ...]:
    return np.divmod(steps, period) if period else (steps,)
