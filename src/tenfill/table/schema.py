"""The labels of each mode, and their integer codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError, LimitError
from tenfill.table.columns import Column, as_labels, sort_order
from tenfill.table.order import evident_positions

MIN_MODES, MAX_MODES = 2, 8


@dataclass(frozen=True)
class Mode:
    """A label's code is its place in `labels`, which are sorted (`update` appends to them).

    `positions` places each label on a line, if the mode is ordered. `order` is the list that
    they came from, if one was given.
    """

    name: str | int
    labels: Array
    positions: Floats | None = None
    order: Array | None = None

    def __post_init__(self) -> None:
        if self.labels.ndim != 1 or (
            self.positions is not None and self.positions.shape != self.labels.shape
        ):
            raise InputError(f"Mode {self.name!r} needs one position for each label.")

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(as_objects(self.labels))}

    @cached_property
    def _sorter(self) -> Ints:
        return sort_order(self.labels)

    def codes(self, labels: Array) -> Ints:
        """The code of each label, or -1."""
        if labels.dtype.kind != self.labels.dtype.kind or labels.dtype == object:
            return np.array([self._places.get(label, -1) for label in as_objects(labels)], np.int32)
        found = self._sorter.take(np.searchsorted(self.labels, labels, sorter=self._sorter), mode="clip")
        return np.where(self.labels[found] == labels, found, -1).astype(np.int32)

    def code(self, label: Any) -> int:
        """The code of one label, which must be known."""
        code = int(self.codes(as_labels([label]))[0])
        if code < 0:
            raise InputError(f"Mode {self.name!r} has no label {label!r}.")
        return code

    def locate(self, labels: Array) -> Floats:
        """The positions of any labels on this mode's line; NaN where they have none."""
        if self.order is not None:
            places = Mode(self.name, self.order).codes(labels)
            return np.where(places < 0, np.nan, places)
        if self.positions is not None and len(labels):
            together = evident_positions(_concatenate([self.labels[:1], labels]))
            if together is not None:
                return together[1:]
        return np.full(len(labels), np.nan)


@dataclass(frozen=True)
class Cells:
    """Cells to predict. In `coords`, (n, n_modes) int32, the code -1 - k stands for `unseen[mode][k]`.

    `positions[mode]` places those unseen labels on the mode's line, with NaN where they have no place.
    """

    coords: Ints
    unseen: tuple[Array, ...]
    positions: tuple[Floats, ...]

    @staticmethod
    def known(coords: Ints) -> "Cells":
        """Cells whose labels were all seen."""
        nothing = (np.empty(0),) * coords.shape[1]
        return Cells(coords, nothing, nothing)

    def appended(self, shape: tuple[int, ...]) -> Ints:
        """The coordinates, with each mode's unseen labels numbered on from its known ones."""
        if not any(map(len, self.unseen)):
            return self.coords
        return np.where(self.coords < 0, np.array(shape, np.int32) - 1 - self.coords, self.coords)


@dataclass(frozen=True)
class Schema:
    """The modes of a tensor. Modes that can be swapped hold the same labels."""

    modes: tuple[Mode, ...]
    symmetry: Symmetry

    def __post_init__(self) -> None:
        shape = self.shape
        if any(
            tuple(shape[mode] for mode in swap if mode < len(shape)) != shape for swap in self.symmetry.swaps
        ):
            raise InputError("Modes that can be swapped must share their labels.")

    @staticmethod
    def of(columns: Sequence[Column], ordered: Any = None, symmetric: Any = None) -> "Schema":
        """The schema of these columns, under an estimator's `ordered` and `symmetric` parameters."""
        if not MIN_MODES <= len(columns) <= MAX_MODES:
            raise LimitError(
                f"tenfill takes {MIN_MODES} to {MAX_MODES} modes, one to a column; "
                f"got {len(columns)} feature(s)."
            )
        position = partial(_position, [column.name for column in columns])
        symmetry = Symmetry.parse(symmetric, len(columns), position)
        lists = _read_ordered(ordered, position)
        modes = []
        for index, column in enumerate(columns):
            orbit = symmetry.orbit(index)
            mode = Mode(column.name, union([columns[other].labels for other in orbit]))
            asked = [other for other in orbit if other in lists]
            if asked:
                given = lists[asked[0]]
                mode = _with_order(mode, columns[asked[0]].order if given is None else as_labels(given))
            elif mode.labels.dtype.kind in "Mm" and ordered is not False:
                mode = _with_order(mode, None)
            modes.append(mode)
        return Schema(tuple(modes), symmetry)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return tuple(len(mode.labels) for mode in self.modes)

    @property
    def names(self) -> list[str | int]:
        """Each mode's column name, or else its position."""
        return [mode.name for mode in self.modes]

    @property
    def positions(self) -> tuple[Floats | None, ...]:
        """Each mode's positions, or None where it has no order."""
        return tuple(mode.positions for mode in self.modes)

    def index(self, mode: Any) -> int:
        """The position of a mode that is given by name or by position."""
        return _position(self.names, mode)

    def labels_of(self, cell: Sequence[int] | Ints) -> tuple[Any, ...]:
        """The labels of one cell, as Python objects."""
        return tuple(
            as_objects(mode.labels[code : code + 1])[0] for mode, code in zip(self.modes, cell, strict=True)
        )

    def encode(self, columns: Sequence[Column]) -> Cells:
        """The codes of the rows of `columns`, one for each mode in order."""
        coords = np.empty((len(columns[0].codes), len(columns)), np.int32)
        known = [mode.codes(column.labels) for mode, column in zip(self.modes, columns, strict=True)]
        new = [column.labels[codes < 0] for column, codes in zip(columns, known, strict=True)]
        unseen = tuple(union([new[other] for other in self.symmetry.orbit(m)]) for m in range(len(new)))
        for index, (column, codes) in enumerate(zip(columns, known, strict=True)):
            if len(new[index]):
                codes[codes < 0] = -1 - Mode(index, unseen[index]).codes(new[index])
            coords[:, index] = codes[column.codes]
        positions = tuple(mode.locate(labels) for mode, labels in zip(self.modes, unseen, strict=True))
        return Cells(coords, unseen, positions)

    def extended(self, cells: Cells) -> tuple["Schema", Ints]:
        """The schema with the cells' unseen labels appended, and the cells' codes under it."""
        modes = []
        for mode, labels, places in zip(self.modes, cells.unseen, cells.positions, strict=True):
            if mode.positions is not None and np.isnan(places).any():
                raise InputError(
                    f"{labels[np.isnan(places)][0]!r} has no place in the order of {mode.name!r}."
                )
            positions = None if mode.positions is None else np.concatenate([mode.positions, places])
            modes.append(replace(mode, labels=_concatenate([mode.labels, labels]), positions=positions))
        return Schema(tuple(modes), self.symmetry), cells.appended(self.shape)


def union(sets: Sequence[Array]) -> Array:
    """The sorted labels that occur in any of several sorted sets."""
    if len(sets) == 1:
        return sets[0]
    labels = _concatenate(sets)
    if labels.dtype != object:
        return np.unique(labels)
    distinct = as_labels(dict.fromkeys(labels.tolist()))
    return distinct[sort_order(distinct)]


def _concatenate(sets: Sequence[Array]) -> Array:
    filled = [labels for labels in sets if len(labels)] or [sets[0]]
    if len({labels.dtype.kind for labels in filled}) == 1:
        return np.concatenate(filled)
    return as_labels([label for labels in filled for label in as_objects(labels)])


def as_objects(labels: Array) -> list[Any]:
    """Labels as Python objects. NumPy would give nanoseconds as bare integers."""
    if labels.dtype.kind in "Mm" and np.datetime_data(labels.dtype)[0] == "ns":
        labels = labels.astype(f"{labels.dtype.kind}8[us]")
    return labels.tolist()


def _position(names: Sequence[str | int], mode: Any) -> int:
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    if isinstance(mode, Integral) and not isinstance(mode, bool) and -len(names) <= int(mode) < len(names):
        return int(mode) % len(names)
    raise InputError(f"There is no mode {mode!r}; the modes are {list(names)}.")


def _read_ordered(ordered: Any, position: partial[int]) -> dict[int, Any]:
    """Each mode that `ordered` names, with its list of labels if it gives one."""
    if ordered is None or ordered is False:
        return {}
    if isinstance(ordered, Mapping):
        return {position(mode): labels for mode, labels in ordered.items()}
    several = isinstance(ordered, list | tuple | set | range | np.ndarray)
    return {position(mode): None for mode in (ordered if several else [ordered])}


def _with_order(mode: Mode, order: Array | None) -> Mode:
    if order is None:
        positions = evident_positions(mode.labels)
        if positions is None:
            raise InputError(
                f"Mode {mode.name!r} is ordered, but its labels, such as {mode.labels[:3].tolist()}, have no "
                f"evident order. List them in order: ordered={{{mode.name!r}: [...]}}."
            )
        return replace(mode, positions=positions)
    positions = replace(mode, order=order).locate(mode.labels)
    if np.isnan(positions).any():
        raise InputError(f"The order given for {mode.name!r} lacks {mode.labels[np.isnan(positions)][0]!r}.")
    return replace(mode, positions=positions, order=order)
