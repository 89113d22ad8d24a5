"""Time zones: what a wall clock shows at each moment, counted in seconds since 1970."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Floats

_CALENDAR = (-6e10, 2.5e11)  # The years 68 to 9892, within those that a date can have.


@dataclass(frozen=True)
class Zone:
    """A zone's IANA `name`, or else the `offsets` from UTC at some sorted `moments`; the nearest holds."""

    name: str | None = None
    moments: Floats = field(default_factory=lambda: np.zeros(1))
    offsets: Floats = field(default_factory=lambda: np.zeros(1))

    @staticmethod
    def named(name: str | None) -> "Zone | None":
        """The zone of an IANA name or of an offset such as +05:30, if there is one."""
        if not name:
            return None
        with suppress(ValueError):
            fixed = datetime.datetime.strptime(name, "%z").utcoffset()
            return Zone(offsets=np.array([fixed.total_seconds() if fixed else 0.0]))
        with suppress(pl.exceptions.PolarsError):
            Zone(name).offsets_at(np.zeros(1))
            return Zone(name)
        return None

    @staticmethod
    def of_offsets(moments: Floats, offsets: Floats) -> "Zone | None":
        """The zone that has these offsets at these moments, less the pairs that hold a NaN."""
        known = ~np.isnan(moments + offsets)
        moments, first = np.unique(moments[known], return_index=True)
        return Zone(None, moments, offsets[known][first]) if len(first) else None

    @staticmethod
    def of_datetimes(labels: Sequence[Any]) -> "Zone | None":
        """The zone that Python's or pandas' moments share, or else that of their offsets."""
        aware = [m for m in labels if isinstance(m, datetime.datetime) and m.tzinfo is not None]
        names = {getattr(m.tzinfo, "key", None) or getattr(m.tzinfo, "zone", None) for m in aware}
        if len(names) == 1 and (zone := Zone.named(names.pop())):
            return zone
        pairs = [(m.timestamp(), (m.utcoffset() or datetime.timedelta()).total_seconds()) for m in aware]
        return Zone.of_offsets(*np.reshape(pairs, (-1, 2)).T)

    def offsets_at(self, moments: Floats) -> Floats:
        """How far the wall clock is ahead of UTC."""
        if self.name is None:
            return self.offsets[np.searchsorted((self.moments[1:] + self.moments[:-1]) / 2, moments)]
        seconds = np.floor(np.nan_to_num(np.ravel(moments)).clip(*_CALENDAR)).astype(np.int64)
        utc = pl.Series(1000 * seconds).cast(pl.Datetime("ms", "UTC"))
        wall = utc.dt.convert_time_zone(self.name).dt.replace_time_zone(None).dt.epoch("s")
        return (wall.to_numpy() - seconds).astype(np.float64).reshape(np.shape(moments))

    def universal(self, wall: Floats) -> Floats:
        """The moments at which the wall clock shows these times. One that it skips moves on with it."""
        before, after = (wall - self.offsets_at(wall + shift) for shift in (-86400.0, 86400.0))
        fits = [moments + self.offsets_at(moments) == wall for moments in (before, after)]
        return np.where(fits[1] & ~fits[0], after, before)


def joined(one: Zone | None, other: Zone | None) -> Zone | None:
    """The zone of two sets of labels together. A name says more than offsets do."""
    if one is None or other is None or one.name or other.name:
        return other if one is None or (other and other.name and not one.name) else one
    return Zone.of_offsets(np.r_[one.moments, other.moments], np.r_[one.offsets, other.offsets])
