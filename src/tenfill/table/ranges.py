"""Labels that never occur, declared as a range or as the gaps in a regular series."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats, Ints
from tenfill.errors import InputError
from tenfill.limits import MAX_DECLARED_LABELS, check_limit
from tenfill.table.columns import listed_labels
from tenfill.table.dates import read_offsets
from tenfill.table.mode import Mode
from tenfill.table.order import seconds_of
from tenfill.table.source import Dialect
from tenfill.table.steps import TOLERANCE, regular_step
from tenfill.table.zones import Zone

_MICRO = 10**6
_HOUR, _DAY = 3600 * _MICRO, 86400 * _MICRO
_MONTH = 31 * _DAY
_SPARSE = 20  # Labels that lie this many ticks apart only happen to lie on those ticks.
_CHANCE = 1e-3  # How seldom holes may be mistaken for days off.


def declared_labels(mode: Mode, spec: Any, dialect: Dialect) -> Array:
    """The labels that `spec` adds: a list, "FIRST..LAST", or "gaps"."""
    if spec is not None and not isinstance(spec, str):
        return listed_labels(spec)
    if spec in (None, "gaps"):
        return Ticks.of(mode).missing()
    ends = np.array(spec.split(".."), object)
    if len(ends) != 2 or not all(end.strip() for end in ends):
        raise InputError(
            f"Declare the labels of {mode.name!r} as a list, 'FIRST..LAST' or 'gaps'; got {spec!r}."
        )
    wider = mode.including(ends, dialect)
    keys, seen = wider.typed.to_numpy(), wider.codes(mode.labels)
    first, last = codes = wider.codes(ends, dialect)
    if first > last:
        raise InputError(f"The range {spec!r} of {mode.name!r} runs backwards.")
    limits = keys[codes]
    if mode.zone is not None:  # An end that gives no offset is in local time.
        is_local = read_offsets(pl.Series(ends.tolist())).is_null().to_numpy()
        limits = np.where(is_local, _Scale("M8[us]", zone=mode.zone).labels(_Scale().points(limits)), limits)
    return Ticks.of(wider, seen).missing(limits)


@dataclass(frozen=True)
class _Scale:
    """A way to count labels of a `dtype` in whole units, `per` to the number or the second.

    Moments count on the wall clock of a `zone`, if there is one. With `months`, each month has 31 days,
    and its own lie at their "start" or their "end".
    """

    dtype: Any = "M8[us]"
    per: int = _MICRO
    zone: Zone | None = None
    months: str | None = None

    def points(self, labels: Array) -> Ints:
        if labels.dtype.kind == "f":
            return np.rint(labels * self.per).astype(np.int64)
        points = labels.astype(self.dtype).astype(np.int64)
        if self.zone is not None:
            points += _MICRO * self.zone.offsets_at(points / _MICRO).astype(np.int64)
        if self.months is None:
            return points
        month = points.astype("M8[us]").astype("M8[M]").astype(np.int64) + (self.months == "end")
        return month * _MONTH + points - _month_start(month)

    def labels(self, points: Ints) -> Array:
        if self.dtype is float:
            return points / self.per
        if self.months is not None:
            month, rest = np.divmod(points, _MONTH)
            # A day that the month lacks is its last.
            lacking = _MONTH - (_month_start(month + 1) - _month_start(month))
            back = (
                lacking if self.months == "end" else (rest // _DAY * _DAY + _DAY + lacking - _MONTH).clip(0)
            )
            points = _month_start(month) + rest - back
        if self.zone is not None:
            seconds = points // _MICRO
            points = points + _MICRO * (self.zone.universal(seconds.astype(float)).astype(np.int64) - seconds)
        return points.astype(self.dtype)


@dataclass(frozen=True)
class Ticks:
    """The regular series that a `mode`'s labels follow. Tick k lies at `origin` + k `step` on a `scale`."""

    mode: Mode
    scale: _Scale
    points: Ints
    origin: int
    step: float

    @staticmethod
    def of(mode: Mode, seen: Ints | None = None) -> "Ticks":
        """The ticks of the labels with the codes `seen`, by default all: the fewest that fit them."""
        keys = mode.typed.to_numpy()
        own = keys if seen is None else keys[seen]
        found = [
            replace(ticks, points=scale.points(own))
            for scale in _scales(keys, mode.zone)
            if (ticks := _ticks(mode, scale, own, keys))
        ]
        if not found:
            raise InputError(
                f"The labels of {str(mode.name)!r} are not evenly spaced numbers or dates, "
                "so list those that never occur."
            )
        longest = max(ticks.step for ticks in found)
        return min((ticks for ticks in found if ticks.step > 0.9 * longest), key=lambda t: t.misses.mean())

    @cached_property
    def numbers(self) -> Ints:
        """The tick nearest each label."""
        return np.rint((self.points - self.origin) / self.step).astype(np.int64)

    @cached_property
    def misses(self) -> Floats:
        """By what share of a step each label misses its tick."""
        return np.abs((self.points - self.origin) / self.step - self.numbers)

    @property
    def is_on_tick(self) -> Bools:
        """Whether each label stands for its tick, as a late reading does and a stray does not."""
        return self.misses < 2 * TOLERANCE

    def missing(self, limits: Array | None = None) -> Array:
        """The labels of the ticks that have none, among those that do or between two `limits`.

        A series of business days, or of any other part of the week, misses nothing on its days off.
        """
        taken = self.numbers[self.is_on_tick]
        if limits is None:
            first, last = int(taken.min()), int(taken.max())
        else:
            low, high = (int(point) - self.origin for point in self.scale.points(limits))
            first, last = -int(-low // self.step), int(high // self.step)
        check_limit(last - first + 1, MAX_DECLARED_LABELS, f"{str(self.mode.name)!r} would have {{}} labels")
        absent = np.setdiff1d(np.arange(first, last + 1), taken)
        if self.mode.is_dated and self.step <= _DAY:
            absent = absent[~_is_day_off(self._days(absent), np.unique(self._days(taken)))]
        return self._labels(absent)

    def _labels(self, numbers: Ints) -> Array:
        spans = numbers * self.step
        return self.scale.labels(
            self.origin + (spans if isinstance(self.step, int) else spans.round()).astype(np.int64)
        )

    def _days(self, numbers: Ints) -> Array:
        """The local date of each tick."""
        return (self.mode.local(seconds_of(self._labels(numbers))) // 86400).astype(np.int64).astype("M8[D]")


def _is_day_off(days: Array, seen: Array) -> Bools:
    """Whether each of `days` is a weekday that the sorted dates `seen` skip, twice and beyond chance.

    Only gaps of nothing but such weekdays count, since one long outage also skips some again and again.
    """
    week = np.isin(range(7), pl.Series(seen).dt.weekday() - 1).tolist()
    steps = np.busday_count(seen[:-1], seen[1:], week)
    skipped = np.diff(seen).astype(np.int64)[steps == 1] - 1
    lacking = (steps.sum() - len(steps) + 1) / (steps.sum() + 2)  # The chance that a working day is a hole.
    is_regular = np.count_nonzero(skipped) > 1 and lacking ** skipped.sum() < _CHANCE
    return ~np.is_busday(days, week) & is_regular


def _scales(keys: Array, zone: Zone | None) -> list[_Scale]:
    """The scales on which labels may be regular. Of two that fit as well, the first is the likelier."""
    if keys.dtype.kind == "M":
        clocks = [_Scale(zone=zone), _Scale()] if zone else [_Scale()]
        return [replace(clock, months=months) for months in ("end", "start", None) for clock in clocks]
    if keys.dtype.kind == "f":
        exact = [10**n for n in range(7) if (np.rint(keys * 10**n) / 10**n == keys).all()]
        per = exact[0] if exact else _MICRO
        is_regular = exact or regular_step(keys)
        return [_Scale(float, per)] if is_regular and np.abs(keys).max() * per < 2**62 else []
    return {"m": [_Scale("m8[us]")], "i": [_Scale(np.int64, 1)]}.get(keys.dtype.kind.replace("u", "i"), [])


def _ticks(mode: Mode, scale: _Scale, seen: Array, keys: Array) -> Ticks | None:
    """The ticks on one scale. Where a single label was `seen`, all the `keys` give the step."""
    points = np.unique(scale.points(seen if len(seen) > 1 else keys))
    gaps, is_time = np.diff(points), keys.dtype.kind in "Mm"
    if scale.months and len(gaps) and gaps.max() < 20 * _DAY:
        return None
    step: float = int(np.gcd.reduce(gaps)) or 1
    origin = int(scale.points(seen[:1])[0])
    rough = None if (gaps == step).all() else regular_step(points / scale.per)
    if rough and rough[1] * scale.per > (1.5 if is_time else _SPARSE) * step:
        origin, step = round(rough[0] * scale.per), round(rough[1] * scale.per, 3)
        step = int(step) if step.is_integer() else step
    elif is_time and step < _DAY and len(gaps) and np.median(gaps) > _SPARSE * step:
        return None
    if scale.months and (step % _MONTH or (scale.months == "end" and origin % _MONTH < 30 * _DAY)):
        return None
    # A short step runs on through a clock change.
    return None if scale.zone and step <= _HOUR else Ticks(mode, scale, points, origin, step)


def _month_start(months: Ints) -> Ints:
    return months.astype("M8[M]").astype("M8[us]").astype(np.int64)
