"""What a user says about a table, and the columns that it refers to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tenfill.errors import InputError, LimitError
from tenfill.table.numbers import looks_numeric
from tenfill.table.schema import MAX_MODES, MIN_MODES
from tenfill.table.source import UNNAMED, Table, as_list, by_mode, find_name, listed
from tenfill.table.values import numeric_columns

_INDEX = re.compile(r"unnamed_1|Unnamed: 0|__index_level_0__|")
_NAMELESS = re.compile(r"(mode_|unnamed_)?\d+")


@dataclass(frozen=True)
class Request:
    """What a user says about a table. `tenfill.complete` explains each field."""

    modes: Any = None
    value: Any = None
    weight: Any = None
    missing: Any = None
    repeats: str = "keep"
    ordered: Any = None
    symmetric: Any = None
    labels: Any = None
    cells: Table | None = None


def choose_columns(table: Table, request: Request) -> tuple[list[Any], Any, Any]:
    """The columns of the modes, the value and the weight."""
    columns = list(table.frame.columns)
    weight = None if request.weight is None else table.column(request.weight)
    modes = None if request.modes is None else [table.column(name) for name in as_list(request.modes)]
    free = [name for name in columns if name != weight and not _is_row_number(table, name)]
    if request.value is not None:
        value = table.column(request.value)
    else:
        value = _last_column(table, [name for name in free if name not in (modes or [])])
    if modes is None:
        modes = [name for name in free if name != value]
    if len({*modes, value, weight}) < len(modes) + 2:
        raise InputError(
            f"A column can have only one role; got the modes {listed(modes)} and the value {value!r}."
        )
    if not MIN_MODES <= len(modes) <= MAX_MODES:
        raise LimitError(
            f"tenfill takes {MIN_MODES} to {MAX_MODES} modes, and got {len(modes)} from the columns "
            f"{listed(columns)}. Name them with --modes (modes= in Python), or see --wide and --separator."
        )
    return modes, value, weight


def _last_column(table: Table, free: list[Any]) -> Any:
    """The value, by default: the last column that has no other role."""
    if not free:
        raise InputError(f"No column of {table.name} is left for the value.")
    last = free[-1]
    from_page = table.rows is not None and table.dialect.header_row is None
    if from_page and (looks_numeric(last) or UNNAMED.fullmatch(last)):
        heading = f"the heading {last}" if looks_numeric(last) else "no heading"
        raise InputError(
            f"The last column of {table.name} has {heading}. "
            "If there is no header, give --header-row 0; if a mode runs across the columns, --wide NAME; "
            "otherwise name the value with --value."
        )
    if last not in numeric_columns(replace(table, frame=table.frame[[last]])):
        numeric = [name for name in numeric_columns(table) if name in free]
        if numeric or len(table.frame.columns) <= MIN_MODES:
            raise InputError(
                f"The last column of {table.name}, {last!r}, is not numeric. Name the value with --value "
                f"(value= in Python). Numeric columns: {listed(numeric) or 'none'}."
            )
    return last


def _is_row_number(table: Table, name: Any) -> bool:
    """Whether a column is the unnamed index that pandas and R write beside a table."""
    if not _INDEX.fullmatch(str(name)) or len(table.frame.columns) <= MIN_MODES + 1:
        return False
    return len(table.frame[name].unique()) == len(table.frame)


def mode_position(modes: Sequence[Any], wanted: Any) -> int:
    """The position of the mode that a user means."""
    return modes.index(find_name(wanted, modes, "mode"))


def structure_of(request: Request, modes: Sequence[Any]) -> dict[str, Any]:
    """An estimator's `ordered` and `symmetric`, where there is something to say, by the modes' own names."""

    def name(mode: Any) -> str:
        return str(modes[mode_position(modes, mode)])

    orders = by_mode(request.ordered, name)
    ordered = orders if any(order is not None for order in orders.values()) else list(orders)
    structure: dict[str, Any] = {} if request.ordered is None else {"ordered": ordered or request.ordered}
    if request.symmetric is not None and len(request.symmetric):
        groups = [tuple(map(name, as_list(group))) for group in as_list(request.symmetric)]
        structure["symmetric"] = groups if max(map(len, groups)) > 1 else sum(groups, ())
    return structure


def cell_columns(cells: Table, modes: Sequence[Any]) -> list[Any]:
    """The columns of a list of cells: by name, or by position where either side has no names."""
    columns = list(cells.frame.columns)
    is_nameless = [all(_NAMELESS.fullmatch(str(name)) for name in names) for names in (columns, modes)]
    if is_nameless[0] and len(columns) < len(modes):
        raise InputError(
            f"Each cell needs {len(modes)} labels, but those in {cells.name} have {len(columns)}."
        )
    if not any(is_nameless) or len(columns) != len(modes) or set(columns) == set(modes):
        return [cells.column(mode) for mode in modes]
    if (
        cells.rows is not None
        and any(map(looks_numeric, columns))
        and columns != list("01234567"[: len(modes)])
    ):
        raise InputError(f"{cells.name} starts with a cell. Give it a header, or use --header-row 0.")
    return columns
