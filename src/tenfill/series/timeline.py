"""Which mode is time, and the even steps in which it is counted."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.series.cycles import Cycles
from tenfill.series.ordering import LEAST_STEPS, SMOOTH, is_year, smoothness, whole_fibres
from tenfill.table.schema import Cells, Schema
from tenfill.table.steps import regular_step
from tenfill.validation.footprint import positions_of, usual_gap

_DAY, _YEAR = 86400.0, 31556952.0
_CLOCK_STEPS = np.array([1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, _DAY, 7 * _DAY, _YEAR / 12, _YEAR])
_MOST_SLOTS, _ENOUGH_STEPS = 1440, 24
_LEAST_DENSITY = 0.04
_SPARE_CELLS = 1_000_000  # A grid may have three times as many cells as there are rows, and these.


@dataclass(frozen=True)
class Timeline:
    """The local time of `modes[0]`, in ticks of `step` from the `origin`.

    A second mode, such as the hour beside a date, splits each tick in as many as it has `slots`. Of every
    `cycle` ticks, only those that are `kept` count as steps: not nights or weekends without data.
    """

    modes: tuple[int, ...]
    origin: float
    step: float
    slots: Floats
    cycle: int
    kept: Ints
    cycles: Cycles

    def others(self, n_modes: int) -> list[int]:
        """The modes whose labels name a series."""
        return [mode for mode in range(n_modes) if mode not in self.modes]

    def steps(self, schema: Schema, cells: Cells) -> tuple[Ints, Bools]:
        """The nearest step to each cell, and whether it stands in for a time that is not counted."""
        ticks = self._ticks(schema, cells)
        turns, phases = np.divmod(np.nan_to_num(ticks).clip(-(2**52), 2**52).astype(np.int64), self.cycle)
        ranks = _nearest(self.kept, np.arange(self.cycle))[phases]
        is_off = np.isnan(ticks) | (self.kept[ranks] != phases)
        for mode in self.modes[1:]:
            is_off |= ~np.isin(positions_of(schema, mode, cells), self.slots)[cells.coords[:, mode]]
        return turns * len(self.kept) + ranks, is_off

    def _ticks(self, schema: Schema, cells: Cells) -> Floats:
        outer, *inner = self.modes
        clock = schema.modes[outer].local(positions_of(schema, outer, cells))
        ticks = np.rint((clock - self.origin) / self.step)[cells.coords[:, outer]]
        for mode in inner:
            at = positions_of(schema, mode, cells)
            slots = np.where(np.isnan(at), np.nan, _nearest(self.slots, at))
            ticks = ticks * len(self.slots) + slots[cells.coords[:, mode]]
        return ticks


def _nearest(marks: Floats | Ints, at: Floats | Ints) -> Ints:
    return np.searchsorted((marks[1:] + marks[:-1]) / 2, at)


def time_modes(schema: Schema, data: Dataset) -> tuple[int, ...]:
    """The mode that is likeliest to be time, then any that divides its steps; none if no mode can be."""
    modes = schema.modes
    ordered = [k for k, mode in enumerate(modes) if mode.positions is not None and len(mode.labels) > 2]
    if len(schema.symmetry.swaps) > 1 or not ordered:
        return ()
    ordered.sort(key=lambda k: (not modes[k].is_dated, not is_year(modes[k]), -len(modes[k].labels)))
    outer, inner = ordered[0], [k for k in ordered[1:] if len(modes[k].labels) <= _MOST_SLOTS][:1]
    if not inner or modes[inner[0]].is_dated:
        return (outer,)
    if modes[outer].is_dated:
        clock = modes[outer].local(positions_of(schema, outer))
        return (outer, *inner) if np.diff(np.sort(clock)).min() >= _DAY else (outer,)
    if is_year(modes[outer]):
        return outer, *inner
    if len(modes) < 3 or len(modes[inner[0]].labels) < LEAST_STEPS:
        return (outer,)
    # Of two numbered modes, such as day and hour, the one with the finer steps is the smoother.
    gains = {k: smoothness(whole_fibres(data, k), k, positions_of(schema, k))[0] for k in (outer, *inner)}
    return tuple(sorted(gains, key=gains.__getitem__))


def find_timeline(schema: Schema, data: Dataset, wanted: Cells | None) -> Timeline | None:
    """The timeline of the data, with the cycles that a calendar gives, if they form series along one."""
    if len(schema.modes) == 1:
        return _timeline(schema, data, wanted, (0,)) or _plain_timeline(schema)
    modes = time_modes(schema, data) if data.moments.deviation else ()
    found = (_timeline(schema, data, wanted, modes[:count]) for count in range(len(modes), 0, -1))
    return next(filter(None, found), None)


def _plain_timeline(schema: Schema) -> Timeline:
    """For one series, however short or uneven, since no other model can take it."""
    clock = schema.modes[0].local(positions_of(schema, 0))
    step = max(usual_gap(clock) / 3, float(np.ptp(clock)) / (10 * len(clock)))
    return Timeline((0,), float(clock.min()), float(step), np.empty(0), 1, np.zeros(1, np.int64), Cycles())


def _timeline(schema: Schema, data: Dataset, wanted: Cells | None, modes: tuple[int, ...]) -> Timeline | None:
    mode, slots = (
        schema.modes[modes[0]],
        positions_of(schema, modes[-1], wanted) if modes[1:] else np.empty(0),
    )
    slots = np.unique(slots[~np.isnan(slots)])
    others = [other for other in range(len(schema.modes)) if other not in modes]
    if wanted and (wanted.coords[:, others] < 0).any(axis=1).mean() > 0.95:
        return None  # Only the factors know anything of a new series.
    sample = whole_fibres(data, modes[0])
    if len(sample) < 3 * len(np.unique(hash_rows(sample.coords, others))):
        return None
    rows, clock = data.collect(), mode.local(positions_of(schema, modes[0]))
    lines = len(np.unique(hash_rows(rows.coords, others))) * max(len(slots), 1)
    is_clock, span = mode.is_temporal and mode.order is None, np.ptp(clock)
    origin, step = regular_step(clock) or (clock.min(), 0.0)
    is_even = len(rows) * step >= _LEAST_DENSITY * lines * span
    if not is_even:
        origin, step = clock.min(), _uneven_step(sample.coords, modes[0], clock, is_clock=is_clock)
    cells = lines * (span / step + 1) if step else np.inf
    if not len(rows) * 0.02 <= cells <= min(len(rows) / _LEAST_DENSITY * 2, 3 * len(rows) + _SPARE_CELLS):
        return None
    # Along few steps the process adds little to the factors, but for its trend.
    asked = positions_of(schema, modes[0], wanted)[len(mode.labels) :]
    is_forecast = (mode.is_temporal or is_year(mode)) and (
        not wanted or (mode.local(asked) > clock.max()).any()
    )
    if (span / step + 1.5) * max(len(slots), 1) < (
        LEAST_STEPS if is_forecast or not others else _ENOUGH_STEPS
    ):
        return None
    is_ample = len(rows) >= 0.2 * cells or (is_even and len(rows) > 50 * lines / max(len(slots), 1))
    if not is_ample and smoothness(sample, modes[0], clock)[0] < SMOOTH:
        return None
    timeline = Timeline(modes, float(origin), float(step), slots, 1, np.zeros(1, np.int64), Cycles())
    used = [Cells.known(rows.coords), *([wanted] if wanted else [])]
    return _with_calendar(timeline, [timeline._ticks(schema, own) for own in used], is_clock=is_clock)


def _uneven_step(coords: Ints, mode: int, clock: Floats, *, is_clock: bool) -> float:
    """A step that mostly keeps a series' rows apart."""
    keys = hash_rows(coords, (other for other in range(coords.shape[1]) if other != mode))
    order = np.lexsort((at := clock[coords[:, mode]], keys))
    gaps = np.diff(at[order])[np.diff(keys[order]) == 0]
    step = float(np.median(gaps[gaps > 0])) / 3 if gaps.any() else 0.0
    round_ones = _CLOCK_STEPS[(step / 3 < _CLOCK_STEPS) & (1.5 * step >= _CLOCK_STEPS)]
    return float(round_ones[-1]) if is_clock and len(round_ones) else step


def _with_calendar(timeline: Timeline, ticks: list[Floats], *, is_clock: bool) -> Timeline:
    """With the day, the week and the year, as far as the observed `ticks[0]` span two of each."""
    step, slots = timeline.step, max(len(timeline.slots), 1)
    span = (np.ptp(ticks[0]) + 1) / slots * step
    periods, cycle, kept, year = [slots], 1, np.zeros(1, np.int64), 0.0
    per_day, per_year = _DAY / step, _YEAR / step
    if is_clock and step <= _DAY and abs(per_day - round(per_day)) < 1e-6 and span >= 2 * _DAY:
        day, used = round(per_day) * slots, np.concatenate(ticks)
        used = used[np.abs(used) < 2**52].astype(np.int64)
        if 7 * day <= 10 * _SPARE_CELLS:
            # Ticks count from the origin, so a day's are not those from midnight to midnight.
            first = round(timeline.origin % _DAY / step) * slots
            days, phases = np.divmod(np.arange(7 * day) + first, day)
            counts = np.bincount(used % (7 * day), minlength=7 * day)
            is_open, is_worked = np.bincount(phases, counts) > 0, np.bincount(days % 7, counts) > 0
            is_worked |= span < 14 * _DAY
            cycle, kept = 7 * day, np.flatnonzero(is_open[phases] & is_worked[days % 7])
            periods = [int(is_open.sum()), *([len(kept)] if span >= 13 * _DAY else [])]
    if is_clock and span >= 1.5 * _YEAR and per_year > 1.5:
        if per_year < 13 and abs(per_year - round(per_year)) < 0.01:
            periods.append(round(per_year) * slots)
        else:
            year = per_year * slots * len(kept) / cycle
    cycles = Cycles(tuple(sorted(set(periods) - {1})), year)
    return replace(timeline, cycle=cycle, kept=kept, cycles=cycles)
