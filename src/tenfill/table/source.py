"""A table, what is known of where it came from, and the words in which a user is told of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tenfill.arrays import Ints
from tenfill.errors import InputError

UNNAMED = re.compile(r"unnamed_\d+")  # What a column without a heading is called.
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """How a file is written. Whatever is None is found from the file itself.

    `header_row` counts from 1, and 0 says that there is no header. `dates` is "dmy", "mdy", "ymd" or "text".
    With `blank_labels` an empty label is a label, and with `no_escape` an apostrophe never guards a formula.
    """

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    dates: str | None = None
    blank_labels: bool = False
    no_escape: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy", "ymd", "text"):
            raise InputError(f"dates must be 'dmy', 'mdy', 'ymd' or 'text'; got {self.dates!r}.")


@dataclass(frozen=True)
class Table:
    """A polars or pandas frame. Columns read from text stay text until their role is known.

    `rows` numbers each row as a spreadsheet would. An array's table has a row for each of the cells
    of `shape`, in C order, and `origin` is what else its file held, for the writer of that format.
    `index` names the first columns if they were a pandas index, and `levels` gives the named levels of
    pandas' headings, a row for each column. The modes in `ordered` are so without being asked.
    """

    frame: Any
    name: str = "the table"
    dialect: Dialect = Dialect()
    rows: Ints | None = None
    shape: tuple[int, ...] | None = None
    origin: Any = None
    index: tuple[Any, ...] = ()
    levels: Any = None
    ordered: tuple[Any, ...] = ()

    def where(self, row: int, column: object) -> str:
        """Words that lead a user to one entry."""
        if self.shape is not None:
            return f"cell {tuple(map(int, np.unravel_index(row, self.shape)))} of {self.name}"
        return f"row {row if self.rows is None else self.rows[row]}, column {quoted(column)} of {self.name}"

    def column(self, wanted: Any) -> Any:
        """The name of the column that a user means by `wanted`."""
        return find_name(wanted, list(self.frame.columns), f"column in {self.name}")


def find_name(wanted: Any, names: Sequence[Any], what: str) -> Any:
    """The name that `wanted` spells, if need be in another case or spacing, or else whose position it is."""
    for spelling in (str, lambda name: str(name).strip().casefold(), _letters):
        found = [name for name in names if spelling(name) == spelling(wanted) != ""]
        if len(found) > 1:
            raise InputError(f"{wanted!r} names more than one {what}: {listed(found)}.")
        if found:
            return found[0]
    is_position = wanted.isdecimal() if isinstance(wanted, str) else isinstance(wanted, Integral)
    if is_position and not isinstance(wanted, bool) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    raise InputError(f"{wanted!r} names no {what}; there are {listed(names)}.")


def has_name(wanted: str, names: Sequence[Any]) -> bool:
    """Whether one of the names is `wanted`, in any case or spacing."""
    return wanted in names or _letters(wanted) in map(_letters, names)


def as_list(items: Any) -> list[Any]:
    """Several names or positions, where one may stand alone and None stands for none."""
    if items is None:
        return []
    return [items] if isinstance(items, str) or not hasattr(items, "__iter__") else list(items)


def by_mode(setting: Any, identify: Callable[[Any], Any]) -> dict[Any, Any]:
    """A list of modes, or a mapping from them, keyed by what `identify` makes of each."""
    if setting is False:
        return {}
    pairs = setting.items() if isinstance(setting, Mapping) else [(mode, None) for mode in as_list(setting)]
    return {identify(mode): given for mode, given in pairs}


def listed(items: Sequence[Any], most: int = 12) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def quoted(item: Any) -> str:
    """An item as a message shows it: cut short, with control characters spelled out."""
    text = repr(item) if isinstance(item, str) else str(item)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _letters(name: Any) -> str:
    return re.sub(r"[\s_]", "", str(name).casefold())
