"""What a user says about a table, and the columns that it refers to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tenfill.errors import InputError, LimitError
from tenfill.table.columns import plain
from tenfill.table.numbers import looks_numeric, rough_numbers
from tenfill.table.profile import REMARKS, Profile
from tenfill.table.schema import MAX_MODES
from tenfill.table.source import UNNAMED, Table, as_list, by_mode, find_name, listed
from tenfill.table.values import as_polars

EITHER = (
    "If it is long, name its labels with --modes and its values with --value; if each column is a series, "
    "give --keep-wide, or --wide NAME for a long result (modes=, value=, keep_wide=True and wide= in Python)."
)
_INDEX = re.compile(r"unnamed_1|Unnamed: 0|__index_level_0__|")
_VALUE = re.compile(r"(obs_)?value", re.IGNORECASE)
_MOMENT = re.compile(r"timestamp|(^|[ _]|unix|date)(time|date|epoch|ts|at)$", re.IGNORECASE)
_LEAST_TIMESTAMP = 1e8  # Seconds from 1970 to 1973.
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
    grid: bool = False
    within: Any = None
    wide: str | None = None
    keep_wide: bool | None = None
    quantity: Any = None
    leave_empty: bool = False


def is_several(value: Any) -> bool:
    """Whether `value` is a list of columns, and not the name of one."""
    return value is not None and not isinstance(value, str) and hasattr(value, "__iter__")


def choose_columns(table: Table, request: Request, others: Sequence[Any] = ()) -> tuple[list[Any], Any, Any]:
    """The columns of the modes, the value and the weight. The `others` hold further values."""
    columns = list(table.frame.columns)
    weight = None if request.weight is None else table.column(request.weight)
    modes = None if request.modes is None else [table.column(name) for name in as_list(request.modes)]
    free = [name for name in free_columns(table) if name not in (weight, *(modes or []), *others)]
    if len(columns) > 3 + len(others) or (len(columns) > 2 + len(others) and _is_series(table, free)):
        free = [name for name in free if not is_row_number(table, name)]
    if is_several(request.value):
        raise InputError(
            f"This takes one column of values; got {listed(list(request.value))}. Only `complete` and "
            "`totals` take several, and not on a cluster."
        )
    if request.value is not None:
        value = table.column(request.value)
    elif (value := named_value(table)) not in free:
        value = _last_column(table, free)
        _check_value(table, value, free)
    if modes is None:
        modes = [name for name in free if name != value]
        _check_labels(table, modes[:MAX_MODES])
    if len({*modes, value, *others, weight}) < len(modes) + len(others) + 2:
        roles = f"the modes {listed(modes)} and the value {listed([value, *others])}"
        raise InputError(f"A column can have only one role; got {roles}.")
    if not 1 <= len(modes) <= MAX_MODES:
        raise LimitError(
            f"tenfill takes 1 to {MAX_MODES} modes, and got {len(modes)} from the columns "
            f"{listed(columns)}. Name them with --modes (modes= in Python), or see --wide and --separator."
        )
    return modes, value, weight


def _is_series(table: Table, free: list[Any]) -> bool:
    """Whether row numbers stand beside a column that has a label for each row."""
    return len(free) > 1 and is_row_number(table, free[0]) and _is_unique(table, free[1])


def _is_unique(table: Table, name: Any) -> bool:
    return len(plain(table.frame[name]).unique()) == len(table.frame)


def free_columns(table: Table) -> list[Any]:
    """The columns that may have a role: all but remarks after the others, with no heading or named so."""
    columns = list(table.frame.columns)
    while len(columns) > 2 and not Profile.of(table, last := columns[-1]).is_numeric:
        if not (UNNAMED.fullmatch(str(last)) or REMARKS.search(str(last))):
            break
        columns.pop()
    return columns


def named_value(table: Table) -> Any:
    """The column of numbers that is plainly named as the value, or None."""
    named = (name for name in table.frame.columns if _VALUE.fullmatch(str(name).strip()))
    return next((name for name in named if Profile.of(table, name).is_numeric), None)


def _check_labels(table: Table, modes: list[Any]) -> None:
    """Measurements become labels only if they are named as modes."""
    kinds = {name: Profile.of(table, name) for name in modes if table.shape is None}
    if measured := [name for name, kind in kinds.items() if kind.is_measured and kind.is_varied]:
        raise InputError(f"{table.name} has measurements, not labels, in {listed(measured)}. {EITHER}")


def _check_value(table: Table, value: Any, free: list[Any]) -> None:
    """Timestamps become the value only if they are named as that, or if no other column could be."""
    if not _MOMENT.search(str(value)) or not Profile.of(table, value).is_numeric:
        return
    numbers = rough_numbers(as_polars(table.frame[value].head(100), str(value)).cast(pl.String)).drop_nulls()
    others = [name for name in free[:100] if name != value and Profile.of(table, name).is_numeric]
    if others and len(numbers) and (numbers > _LEAST_TIMESTAMP).all():
        raise InputError(
            f"The last column of {table.name}, {value!r}, holds timestamps, which are unlikely to be the "
            "values. Name the value with --value and its labels with --modes (value= and modes= in Python). "
            f"Other numeric columns: {listed(others)}."
        )


def _last_column(table: Table, free: list[Any]) -> Any:
    """The value, by default: the last column that has no other role, or else the only one of measurements."""
    if not free:
        raise InputError(f"No column of {table.name} is left for the value.")
    last = free[-1]
    is_series = list(table.frame.columns) == ["unnamed_1", "0"]  # As pandas writes one that has no name.
    from_page = table.rows is not None and table.dialect.header_row is None and not is_series
    if from_page and (looks_numeric(last) or UNNAMED.fullmatch(last)):
        heading = f"the heading {last}" if looks_numeric(last) else "no heading"
        raise InputError(
            f"The last column of {table.name} has {heading}. "
            "If there is no header, give --header-row 0; if a mode runs across the columns, --wide NAME; "
            "otherwise name the value with --value."
        )
    if not Profile.of(table, last).is_numeric:
        numeric = [name for name in free[:100] if Profile.of(table, name).is_numeric]
        if len(numeric) == 1 and (only := Profile.of(table, numeric[0])).is_measured and only.is_varied:
            return numeric[0]
        if numeric or len(table.frame.columns) <= 2:
            raise InputError(
                f"The last column of {table.name}, {last!r}, is not numeric. Name the value with --value "
                f"(value= in Python). Numeric columns: {listed(numeric) or 'none'}."
            )
    return last


def is_row_number(table: Table, name: Any) -> bool:
    """Whether a column is the index that pandas and R write beside a table, with a label for each row."""
    is_index = _INDEX.fullmatch(str(name)) is not None or table.index == (name,)
    return is_index and _is_unique(table, name)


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
    are_positions = columns == list(map(str, range(len(modes))))
    if cells.rows is not None and any(map(looks_numeric, columns)) and not are_positions:
        raise InputError(f"{cells.name} starts with a cell. Give it a header, or use --header-row 0.")
    return columns
