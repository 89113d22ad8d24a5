"""A table, understood: which columns are modes, what their labels mean and which values are known."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats, Ints
from tenfill.data.labels import MAX_MODES, MIN_MODES
from tenfill.data.order import evident_positions
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError, LimitError, TenfillWarning
from tenfill.filling.axes import Axis, listed_labels, read_column, spell, unite
from tenfill.filling.ranges import regular_labels
from tenfill.filling.values import numeric_columns, read_values
from tenfill.io.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.io.parsing import UNNAMED, looks_numeric
from tenfill.io.table import Table, find_name, listed

REPEATS = ("keep", "sum", "mean")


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


@dataclass(frozen=True)
class Problem:
    """Row t of `table` lies at the codes `coords[t]` of `axes`, and holds `values[t]`, which may be NaN.

    `listed`, (m, n_modes), are the cells that the user asked for, and `in_grid` holds, for each mode, the
    codes of the labels that occur or were declared. `structure` is what the estimator is to be told.
    """

    table: Table
    modes: list[Any]
    value: Any
    axes: list[Axis]
    coords: Ints
    values: Floats
    row_weights: Floats | None
    listed: Ints
    in_grid: list[Ints]
    structure: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.value} by " + " x ".join(f"{axis.name} ({len(axis.keys):,})" for axis in self.axes)

    @property
    def names(self) -> list[str]:
        """The names of the modes, as the estimator knows them."""
        return [axis.name for axis in self.axes]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return tuple(len(axis.keys) for axis in self.axes)

    @property
    def observed(self) -> Bools:
        """Whether each row has a value."""
        return ~np.isnan(self.values)

    @property
    def X(self) -> pl.DataFrame:
        """The labels of the observed rows."""
        return self.keys_at(self.coords[self.observed])

    @property
    def y(self) -> Floats:
        """The values of the observed rows."""
        return self.values[self.observed]

    @property
    def weights(self) -> Floats | None:
        """The weights of the observed rows, if there are any."""
        return None if self.row_weights is None else self.row_weights[self.observed]

    def keys_at(self, coords: Ints) -> pl.DataFrame:
        """Cells, (m, n_modes), as an estimator takes them."""
        return pl.DataFrame([axis.keys.gather(coords[:, mode]) for mode, axis in enumerate(self.axes)])

    def mode(self, wanted: Any) -> int:
        """The position of the mode that a user means."""
        return _position(self.modes, wanted)

    def has_cells(self, cells: Ints, rows: Any = slice(None)) -> Bools:
        """Whether each of `cells`, (m, n_modes), occurs among the table's `rows`."""
        numbers = cell_numbers(np.concatenate([cells, self.coords[rows]]))
        return np.isin(numbers[: len(cells)], numbers[len(cells) :])

    def dense(self) -> Floats:
        """The values as an array, with the mean of a repeated cell and NaN for an absent one."""
        if self.table.shape is not None:
            return self.values.reshape(self.table.shape)
        return self.scatter(self.values)

    def scatter(self, values: Array) -> Floats:
        """An array over the sorted labels, with the mean of the rows' `values` at each cell and NaN elsewhere."""
        check_limit(prod(self.shape), MAX_CELLS_IN_MEMORY, "The array would have {} cells")
        known = ~np.isnan(values)
        flat = np.ravel_multi_index(tuple(self.coords[known].T), self.shape)
        totals, counts = (np.bincount(flat, terms, prod(self.shape)) for terms in (values[known], None))
        with np.errstate(invalid="ignore"):
            return (totals / counts).reshape(self.shape)


def understand(table: Table, request: Request) -> Problem:
    """Check a table and encode it."""
    if request.repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}; got {request.repeats!r}.")
    if not len(table.frame):
        raise InputError(f"There are no observations: {table.name} has no rows.")
    modes, value, weight = _choose_columns(table, request)
    values = read_values(table, value, request.missing)
    if np.isnan(values).all():
        raise InputError(f"There are no observations: every {value!r} in {table.name} is missing.")
    weights = None if weight is None else _read_weights(table, weight, values)
    problem = _encode(table, request, modes, value, values, weights)
    return problem if request.repeats == "keep" else _merge_repeats(problem, request.repeats)


def _choose_columns(table: Table, request: Request) -> tuple[list[Any], Any, Any]:
    """The columns of the modes, the value and the weight."""
    columns = list(table.frame.columns)
    weight = None if request.weight is None else table.column(request.weight)
    modes = None if request.modes is None else [table.column(name) for name in as_list(request.modes)]
    if request.value is not None:
        value = table.column(request.value)
    else:
        value = _last_column(table, [name for name in columns if name not in [*(modes or []), weight]])
    if modes is None:
        modes = [name for name in columns if name not in (value, weight) and not _is_row_number(table, name)]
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
        raise InputError(
            f"The last column of {table.name} has {'the heading ' + last if looks_numeric(last) else 'no heading'}. "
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
    """Whether a column is the unnamed index that pandas and R write first."""
    is_unnamed = name == table.frame.columns[0] and name in ("column_1", "Unnamed: 0", "")
    return is_unnamed and len(table.frame.columns) > 3 and len(table.frame[name].unique()) == len(table.frame)


def _read_weights(table: Table, name: Any, values: Floats) -> Floats:
    weights = read_values(table, name)
    if (wrong := ~(weights >= 0) & ~np.isnan(values)).any():
        raise InputError(f"The weight in {table.where(int(wrong.argmax()), name)} is missing or negative.")
    return weights


def as_list(items: Any) -> list[Any]:
    """Several names or positions, where one may stand alone."""
    return [items] if isinstance(items, str) or not hasattr(items, "__iter__") else list(items)


def _position(modes: Sequence[Any], wanted: Any) -> int:
    return modes.index(find_name(wanted, modes, "mode"))


def _by_mode(setting: Any, modes: Sequence[Any]) -> dict[int, Any]:
    """A list of modes, or a mapping from them, keyed by position."""
    if setting is None or setting is False:
        return {}
    pairs = setting.items() if isinstance(setting, Mapping) else [(mode, None) for mode in as_list(setting)]
    return {_position(modes, mode): given for mode, given in pairs}


def cell_columns(cells: Table, modes: Sequence[Any]) -> list[Any]:
    """The columns of a list of cells: by name, or by position where either side has no names."""
    columns = list(cells.frame.columns)
    for names in (columns, modes):
        nameless = all(not isinstance(name, str) or name.startswith(("mode_", "column_")) for name in names)
        if nameless and len(columns) == len(modes) and set(columns) != set(modes):
            return columns
    return [cells.column(mode) for mode in modes]


def _encode(
    table: Table, request: Request, modes: list[Any], value: Any, values: Floats, weights: Floats | None
) -> Problem:
    symmetry = Symmetry.parse(request.symmetric, len(modes), lambda mode: _position(modes, mode))
    ordered, declared = _by_mode(request.ordered, modes), _by_mode(request.labels, modes)
    own = [read_column(table, name) for name in modes]
    cells = request.cells
    asked = [] if cells is None else [read_column(cells, name) for name in cell_columns(cells, modes)]
    coords = np.empty((len(values), len(modes)), np.int32, order="F")
    listed_cells = np.empty((0 if cells is None else len(cells.frame), len(modes)), np.int32)
    axes, in_grid, orders = [], [], {}
    for mode, name in enumerate(map(str, modes)):
        orbit = sorted(symmetry.orbit(mode), key=lambda other: other != mode)
        in_order = [other for other in orbit if other in ordered]
        given = next(
            (listed_labels(ordered[other]) for other in in_order if ordered[other] is not None), None
        )
        order = own[in_order[0]].order if in_order and given is None else given
        sets = [own[other].labels for other in orbit]
        wanted = [declared[other] for other in orbit if other in declared]
        sets_declared = [_declared(name, sets, spec, table) for spec in wanted] + (
            [] if given is None else [given]
        )
        others = [
            *sets_declared,
            *(asked[other].labels for other in orbit if asked),
            *([] if order is None else [order]),
        ]
        keys, codes = unite(name, sets, others, table.dialect, ordered=bool(in_order or wanted))
        coords[:, mode] = codes[0][own[mode].codes]
        if asked:
            listed_cells[:, mode] = codes[len(sets) + len(sets_declared)][asked[mode].codes]
        axes.append(Axis(name, keys, spell(keys, [*sets, *others], codes)))
        in_grid.append(np.unique(np.concatenate(codes[: len(sets) + len(sets_declared)])))
        if in_order:
            orders[name] = _evident(keys) if order is None else keys.gather(codes[-1]).to_list()
    structure = _structure(request, [axis.name for axis in axes], orders, modes)
    return Problem(table, modes, value, axes, coords, values, weights, listed_cells, in_grid, structure)


def _declared(name: str, own: list[Array], spec: Any, table: Table) -> Array:
    """The labels that `spec` declares: a list, "FIRST..LAST", or "gaps"."""
    if spec is not None and not isinstance(spec, str):
        return listed_labels(spec)
    ends = [] if spec in (None, "gaps") else spec.split("..")
    if len(ends) not in (0, 2):
        raise InputError(
            f"Declare the labels of {name!r} as a list, as 'FIRST..LAST' or as 'gaps'; got {spec!r}."
        )
    keys, codes = unite(name, own, [np.array(ends, object)] if ends else [], table.dialect, ordered=True)
    seen = keys.gather(np.unique(np.concatenate(codes[: len(own)])))
    if ends and codes[-1][0] > codes[-1][1]:
        raise InputError(f"The range {spec!r} of {name!r} runs backwards.")
    return regular_labels(keys[codes[-1][0] : codes[-1][1] + 1] if ends else keys, seen)


def _evident(keys: pl.Series) -> None:
    """Refuse an ordered mode that shows no order, in words that serve the command too."""
    if keys.dtype == pl.String and evident_positions(keys.to_numpy()) is None:
        raise InputError(
            f"Mode {keys.name!r} is ordered, but its labels ({listed(keys.to_list(), 6)}) have no evident order. "
            f"List them in order: --ordered {keys.name}=FIRST,SECOND,... (ordered={{{keys.name!r}: [...]}} in Python)."
        )


def _structure(
    request: Request, names: list[str], orders: dict[str, Any], modes: list[Any]
) -> dict[str, Any]:
    structure: dict[str, Any] = {}
    if orders or request.ordered is False:
        structure["ordered"] = (orders if any(orders.values()) else list(orders)) or False
    if request.symmetric is not None and len(request.symmetric):
        groups = [
            tuple(names[_position(modes, mode)] for mode in as_list(group)) for group in request.symmetric
        ]
        structure["symmetric"] = groups if len(groups[0]) > 1 else tuple(name for (name,) in groups)
    return structure


def cell_numbers(coords: Ints) -> Ints:
    """A number for each row of `coords`, the same for the same cell, however large the grid."""
    numbers, span = np.zeros(len(coords), np.int64), 1
    for codes in coords.T:
        size = int(codes.max(initial=0)) + 1
        if span * size >= 2**63:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(coords)
        numbers, span = numbers * size + codes, span * size
    return numbers


def _merge_repeats(problem: Problem, how: str) -> Problem:
    """One row for each cell, where it first occurs. The other columns would no longer be true, and go."""
    if problem.row_weights is not None:
        raise InputError(f"Weights belong to single rows, so they cannot go with repeats={how!r}.")
    _, first, cell = np.unique(cell_numbers(problem.coords), return_index=True, return_inverse=True)
    observed = problem.observed
    totals, counts = (np.bincount(cell[observed], terms, len(first)) for terms in (problem.y, None))
    if how == "sum" and (partial := int((counts[cell[~observed]] > 0).sum())):
        message = f"{partial:,} empty value(s) share a cell with known ones, and add nothing to its sum."
        warnings.warn(message, TenfillWarning, stacklevel=2)
    with np.errstate(invalid="ignore"):
        merged = totals / (counts if how == "mean" else counts > 0)
    order = np.argsort(first)
    rows, frame = first[order], problem.table.frame
    frame = frame[[name for name in frame.columns if name in (*problem.modes, problem.value)]]
    if isinstance(frame, pl.DataFrame):
        frame = frame[rows].with_columns(pl.Series(problem.value, merged[order]))
    else:
        frame = frame.iloc[rows].reset_index(drop=True)
        frame[problem.value] = merged[order]
    table = replace(problem.table, frame=frame, rows=None)
    return replace(problem, table=table, coords=problem.coords[rows], values=merged[order])
