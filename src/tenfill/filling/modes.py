"""Each mode's labels and codes, with its order and the labels declared for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.filling.labels import listed_labels, read_column, spell, unite
from tenfill.filling.ranges import regular_labels
from tenfill.filling.request import Request, as_list, by_mode, cell_columns, mode_position
from tenfill.table.columns import Column
from tenfill.table.order import evident_positions
from tenfill.table.source import Dialect, Table, listed, quoted


@dataclass(frozen=True)
class Axis:
    """A mode's distinct labels; a label's code is its place among them.

    `keys`, which are sorted, go to the estimator, and `shown` spells them as the table does. `in_grid`
    holds the codes of those that occur in the table or were declared.
    """

    name: str
    keys: pl.Series
    shown: Array
    in_grid: Ints


@dataclass(frozen=True)
class CodedMode:
    """The codes of the table's `rows` and of the `listed` cells. `order` lists the keys, if the user did."""

    axis: Axis
    rows: Ints
    listed: Ints
    is_ordered: bool
    order: list[Any] | None


def encode_modes(table: Table, request: Request, modes: Sequence[Any]) -> list[CodedMode]:
    """Encode each of the columns `modes`. Those that can be swapped pool their labels and their settings."""
    symmetry = Symmetry.parse(request.symmetric, len(modes), lambda mode: mode_position(modes, mode))
    ordered, declared = by_mode(request.ordered, modes), by_mode(request.labels, modes)
    own = [read_column(table, name) for name in modes]
    cells = request.cells
    asked = [] if cells is None else [read_column(cells, name) for name in cell_columns(cells, modes)]
    coded = []
    for mode, name in enumerate(modes):
        orbit = sorted(symmetry.orbit(mode), key=lambda other: other != mode)
        columns = [own[other] for other in orbit], [asked[other] for other in orbit if asked]
        orders = [ordered[other] for other in orbit if other in ordered]
        declarations = [declared[other] for other in orbit if other in declared]
        coded.append(_encode(str(name), *columns, orders, declarations, table.dialect))
    return coded


def _encode(
    name: str,
    own: list[Column],
    asked: list[Column],
    orders: list[Any],
    declared: list[Any],
    dialect: Dialect,
) -> CodedMode:
    """One mode, whose columns come first in `own` and `asked`. `orders` is empty unless it is ordered."""
    occurring = [column.labels for column in own]
    given = [listed_labels(order) for order in orders if order is not None][:1]
    categories = [column.order for column in own if column.order is not None and orders and not given][:1]
    in_grid = [*occurring, *(_declared(name, occurring, spec, dialect) for spec in declared), *given]
    sets = [*in_grid, *categories, *(column.labels for column in asked)]
    is_series = any(spec is None or isinstance(spec, str) for spec in declared)
    keys, codes = unite(name, occurring, sets[len(own) :], dialect, ordered=bool(orders) or is_series)
    order = keys.gather(codes[len(in_grid) - len(given)]).to_list() if given or categories else None
    if orders and order is None:
        _check_order(keys)
    axis = Axis(name, keys, spell(keys, sets, codes), _used(codes[: len(in_grid)]))
    listed_codes = codes[-len(asked)][asked[0].codes] if asked else np.empty(0, np.int32)
    return CodedMode(axis, codes[0][own[0].codes], listed_codes, bool(orders), order)


def _used(codes: Sequence[Ints]) -> Ints:
    return np.flatnonzero(np.bincount(np.concatenate(codes)))


def _declared(name: str, own: list[Array], spec: Any, dialect: Dialect) -> Array:
    """The labels that `spec` declares: a list, "FIRST..LAST", or "gaps"."""
    if spec is not None and not isinstance(spec, str):
        return listed_labels(spec)
    ends = [] if spec in (None, "gaps") else spec.split("..")
    if len(ends) not in (0, 2):
        raise InputError(f"Declare the labels of {name!r} as a list, 'FIRST..LAST' or 'gaps'; got {spec!r}.")
    keys, codes = unite(name, own, [np.array(ends, object)] if ends else [], dialect, ordered=True)
    seen = keys.gather(_used(codes[: len(own)]))
    if ends and codes[-1][0] > codes[-1][1]:
        raise InputError(f"The range {spec!r} of {name!r} runs backwards.")
    return regular_labels(keys[int(codes[-1][0]) : int(codes[-1][1]) + 1] if ends else keys, seen)


def _check_order(keys: pl.Series) -> None:
    """Refuse an ordered mode that shows no order, in words that serve the command too."""
    if keys.dtype != pl.String or evident_positions(keys.to_numpy()) is not None:
        return
    shapes = keys.str.replace_all(r"[\d.,]+", "0")
    odd = keys.filter(shapes != shapes.mode().sort()[0])
    if 2 * len(odd) < len(keys) and len(odd):
        found = f"{quoted(odd[0])} is unlike its other labels, so they have"
    else:
        found = f"its labels ({listed(keys.to_list(), 6)}) have"
    raise InputError(
        f"Mode {keys.name!r} is ordered, but {found} no evident order. List them in order with "
        f"--ordered {keys.name}=FIRST,SECOND,... (ordered={{{keys.name!r}: [...]}} in Python)."
    )


def structure_of(request: Request, modes: Sequence[Any], coded: Sequence[CodedMode]) -> dict[str, Any]:
    """An estimator's `ordered` and `symmetric`, where there is something to say, by the axes' names."""
    structure: dict[str, Any] = {}
    orders = {mode.axis.name: mode.order for mode in coded if mode.is_ordered}
    if orders or request.ordered is False:
        structure["ordered"] = (orders if any(orders.values()) else list(orders)) or False
    if request.symmetric is not None and len(request.symmetric):
        groups = [
            tuple(str(modes[mode_position(modes, mode)]) for mode in as_list(group))
            for group in request.symmetric
        ]
        structure["symmetric"] = groups if len(groups[0]) > 1 else tuple(name for (name,) in groups)
    return structure
