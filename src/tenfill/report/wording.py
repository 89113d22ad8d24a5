"""Labels and numbers as people read them."""

import datetime
from typing import Any

import numpy as np

from tenfill.arrays import Array, Floats
from tenfill.runtime.text import printable
from tenfill.table.mode import Mode
from tenfill.table.order import seconds_of


def label_text(label: Any) -> str:
    """A label on one line, with no control characters; a moment at midnight is its date."""
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "auto")).replace("T", " ")
    if isinstance(label, np.timedelta64):
        label = label.astype("m8[us]").item()
    text = str(label)
    if isinstance(label, float):
        text = text.removesuffix(".0")
    elif isinstance(label, datetime.datetime):
        text = text.removesuffix(" 00:00:00")
    return " ".join(printable(text).split())


def wall_clock(mode: Mode, positions: Floats) -> Array:
    """Positions on a mode of dates, as local times."""
    return np.rint(1e6 * mode.local(positions)).astype(np.int64).astype("M8[us]")


def local_label(mode: Mode, label: Any) -> Any:
    """A label, in local time if it is a moment in UTC."""
    if mode.zone is None or mode.labels.dtype.kind != "M":
        return label
    return wall_clock(mode, seconds_of(np.array([label], "M8[us]")))[0]


def shortened(label: Any, length: int) -> str:
    """`label_text` in at most `length` characters. Ids often differ only at one end, so both ends stay."""
    text = label_text(label)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\N{HORIZONTAL ELLIPSIS}{text[-((length - 1) // 2) :]}"


def mode_name(mode: Mode) -> str:
    """A mode's column name, or its position where it has none."""
    return label_text(mode.name) if isinstance(mode.name, str) else f"mode {mode.name}"


def number(value: float | None, digits: int = 4) -> str:
    """A figure to so many significant digits, or nothing where there is none."""
    if value is None:
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e12 else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    """A share as a percentage, with more decimals where it is tiny. Only the whole is 100%."""
    if share is None:
        return ""
    share = min(share, 0.999) if share < 1 else share
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:.2g}%"


def congruence(value: float) -> str:
    """A stability to two decimals, rounded down so that it never seems to pass a mark that it misses."""
    return f"{np.floor(100 * value + 1e-6) / 100:.2f}"


def aligned(rows: list[list[str]]) -> list[str]:
    """Lines of a table whose first column is set to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows]
