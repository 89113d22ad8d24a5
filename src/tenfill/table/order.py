"""The order that labels show by themselves."""

import datetime
import re
from contextlib import suppress

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats
from tenfill.errors import InputError
from tenfill.table.dates import column_dates
from tenfill.table.labels import plain_keys
from tenfill.table.source import Dialect, listed, quoted

_QUANTITY = re.compile(r"(\D*?)\s*((?:(?<!\w)[-+])?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\D*)")
_CLOCK = re.compile(r"(\d{1,6}):(\d\d)(?::(\d\d(?:\.\d+)?))?")
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
    **dict.fromkeys(["wk", "week", "weeks"], 604800.0),
}
# Each unit's quantity and its size, so that 30min comes before 2h and 500nM before 1uM.
_UNITS = {
    **{prefix + unit: (unit, size) for unit in "Mgs" for prefix, size in _PREFIXES.items()},
    **{unit: ("s", size) for unit, size in _SECONDS.items()},
}


def evident_positions(labels: Array) -> Floats | None:
    """Where labels lie on a line, or None if they do not say.

    Numbers, dates and times say so, and so does text that spells them in one way throughout:
    "2024-03-01", "08:15", "week 3", "30min" beside "2h". Dates and times count in seconds.
    """
    if labels.dtype.kind in "Mm":
        return seconds_of(labels)
    if labels.dtype != object:
        return labels.astype(np.float64)
    read = [_read(label) for label in labels]
    if len({form for form, _ in read}) <= 1 and not any(np.isnan(position) for _, position in read):
        return np.array([position for _, position in read])
    with suppress(InputError):
        if (dated := column_dates(plain_keys("", labels), Dialect())) is not None:
            return evident_positions(dated[0].to_numpy())
    return None


def seconds_of(times: Array) -> Floats:
    """Spans of time, or moments since 1970, in seconds."""
    return (times - np.datetime64(0, "s") if times.dtype.kind == "M" else times) / np.timedelta64(1, "s")


def no_evident_order(keys: pl.Series) -> InputError:
    """The error for an ordered mode whose text shows no order."""
    shapes = keys.str.replace_all(r"[\d.,]+", "0")
    odd = keys.filter(shapes != shapes.mode().sort()[0])
    if 0 < 2 * len(odd) < len(keys):
        found = f"{quoted(odd[0])} is unlike its other labels, so they have"
    else:
        found = f"its labels ({listed(keys.to_list(), 6)}) have"
    name = keys.name if keys.name.isdecimal() else repr(keys.name)
    return InputError(
        f"Mode {name} is ordered, but {found} no evident order. List them in order with "
        f"--ordered {keys.name}=FIRST,SECOND,... (ordered={{{name}: [...]}} in Python)."
    )


def _read(label: object) -> tuple[object, float]:
    """The form in which a label is spelled, and its position or NaN."""
    text = label.isoformat() if isinstance(label, datetime.time) else str(label).strip()
    if clock := _CLOCK.fullmatch(text):
        return "clock", 3600 * float(clock[1]) + 60 * float(clock[2]) + float(clock[3] or 0)
    if quantity := _QUANTITY.fullmatch(text):
        unit, size = _UNITS.get(quantity[3], (quantity[3], 1.0))
        return (quantity[1], unit), float(quantity[2]) * size
    return None, np.nan
