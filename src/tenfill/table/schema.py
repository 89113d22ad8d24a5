"""The labels of each mode, and their integer codes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError, LimitError
from tenfill.table.columns import Column, as_objects, listed_labels, union
from tenfill.table.mode import Mode
from tenfill.table.source import Dialect, by_mode
from tenfill.table.zones import Zone, joined

MIN_MODES, MAX_MODES = 1, 8


@dataclass(frozen=True)
class Cells:
    """Cells to predict. In `coords`, (n, n_modes) int32, the code -1 - k stands for `unseen[mode][k]`.

    `positions[mode]` places those unseen labels on the mode's line, with NaN where they have no place.
    `zones`, if any mode has one, gives each one's with the offsets that the cells' own labels add.
    """

    coords: Ints
    unseen: tuple[Array, ...]
    positions: tuple[Floats, ...]
    zones: tuple[Zone | None, ...] = field(default=(), kw_only=True)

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
    """The modes of a tensor. Modes that can be swapped hold the same labels.

    `described` holds, for any mode, the labels that had features but no observation when a model was fitted.
    `times` are the modes along which a model follows series, and so expects new labels.
    """

    modes: tuple[Mode, ...]
    symmetry: Symmetry
    described: tuple[Mode | None, ...] = ()
    times: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        shape = self.shape
        if any(
            tuple(shape[mode] for mode in swap if mode < len(shape)) != shape for swap in self.symmetry.swaps
        ):
            raise InputError("Modes that can be swapped must share their labels.")

    @staticmethod
    def of(
        columns: Sequence[Column],
        ordered: Any = None,
        symmetric: Any = None,
        dialect: Dialect | None = None,
        series: Collection[int] = (),
    ) -> "Schema":
        """The schema of these columns, under an estimator's `ordered` and `symmetric` parameters.

        Text is read as `Mode` says. That of the modes in `series` is read as if they were ordered.
        """
        if not MIN_MODES <= len(columns) <= MAX_MODES:
            raise _wrong_count(len(columns))
        position = partial(_position, [column.name for column in columns])
        symmetry = Symmetry.parse(symmetric, len(columns), position)
        orders = by_mode(ordered, position)
        modes: list[Mode] = []
        for index, column in enumerate(columns):
            orbit = symmetry.orbit(index)
            if index != orbit[0]:
                modes.append(replace(modes[orbit[0]], name=column.name))
                continue
            asked = next((other for other in orbit if other in orders), None)
            order = None
            if asked is not None:
                order = columns[asked].order if orders[asked] is None else listed_labels(orders[asked])
            # In an estimator's X, a list may well put 1.1 before 1.10.
            measures = asked is not None and (order is None or dialect is not None)
            labels = union([columns[other].labels for other in orbit]) if orbit[1:] else column.labels
            measures = measures or bool({*orbit} & {*series})
            mode = Mode.of(column.name, labels, dialect, ordered=measures, zone=column.zone)
            is_ordered = asked is not None or (mode.is_temporal and ordered is not False)
            modes.append(mode.with_order(order) if is_ordered else mode)
        if len(modes) == 1 and modes[0].positions is None:
            raise _wrong_count(1)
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

    def described_codes(self, mode: int, labels: Array) -> Ints:
        """The code of each label among the mode's `described` ones, or -1."""
        own = self.described[mode] if self.described else None
        return own.codes(labels) if own and len(labels) else np.full(len(labels), -1, np.int32)

    def labels_of(self, cell: Sequence[int] | Ints) -> tuple[Any, ...]:
        """The labels of one cell, as Python objects."""
        return tuple(
            as_objects(mode.labels[code : code + 1])[0] for mode, code in zip(self.modes, cell, strict=True)
        )

    def encode(self, columns: Sequence[Column], dialect: Dialect | None = None) -> Cells:
        """The codes of the rows of `columns`, one for each mode in order."""
        recoding = self.recoding([column.labels for column in columns], dialect)
        zones = tuple(mode.zone_with(c.labels, c.zone) for mode, c in zip(self.modes, columns, strict=True))
        return replace(recoding([column.codes for column in columns]), zones=zones if any(zones) else ())

    def located(self, cells: Cells) -> Cells:
        """Cells with their unseen labels placed on any line that a mode has gained since they were read."""
        positions = (
            mode.locate(new) if mode.positions is not None and np.isnan(places).all() else places
            for mode, new, places in zip(self.modes, cells.unseen, cells.positions, strict=True)
        )
        return replace(cells, positions=tuple(positions))

    def recoding(self, labels: Sequence[Array], dialect: Dialect | None = None) -> "Recoding":
        """The way to this schema's codes from places among any `labels`, an array for each mode."""
        codes = [mode.codes(given, dialect) for mode, given in zip(self.modes, labels, strict=True)]
        new = [
            mode.adopted(given, dialect)[known < 0] if (known < 0).any() else given[:0]
            for mode, given, known in zip(self.modes, labels, codes, strict=True)
        ]
        unseen = [union([new[other] for other in self.symmetry.orbit(m)]) for m in range(len(new))]
        for index, known in enumerate(codes):
            if len(new[index]):
                known[known < 0] = -1 - Mode(index, unseen[index]).codes(new[index])
        positions = [mode.locate(new, dialect) for mode, new in zip(self.modes, unseen, strict=True)]
        return Recoding(self, codes, unseen, positions)

    def including(self, lists: Iterable[tuple[int, Array]], dialect: Dialect) -> "Schema":
        """The schema with further labels, given in pairs of a mode and a list, sorted in among its own."""
        modes = list(self.modes)
        for index, labels in lists:
            wider = modes[index].including(labels, dialect)
            for other in self.symmetry.orbit(index):
                modes[other] = replace(wider, name=modes[other].name)
        return Schema(tuple(modes), self.symmetry)

    def restricted(self, seen: Sequence[Ints]) -> "Recoding":
        """The way from this schema to one that holds only the labels `seen`, by their codes in each mode."""
        modes, codes, unseen, positions = [], [], [], []
        for index, mode in enumerate(self.modes):
            kept = np.zeros(len(mode.labels), bool)
            kept[np.concatenate([seen[other] for other in self.symmetry.orbit(index)])] = True
            modes.append(mode.take(np.flatnonzero(kept)))
            codes.append(np.where(kept, kept.cumsum() - 1, -(~kept).cumsum()).astype(np.int32))
            unseen.append(mode.labels[~kept])
            positions.append(
                np.full((~kept).sum(), np.nan) if mode.positions is None else mode.positions[~kept]
            )
        return Recoding(Schema(tuple(modes), self.symmetry), codes, unseen, positions)

    def typed(self) -> "Schema":
        """The schema with dates and numbers in place of the text that stands for them."""
        modes = (replace(mode, labels=mode.typed.to_numpy(), keys=None) for mode in self.modes)
        return Schema(tuple(modes), self.symmetry)

    def extended(self, cells: Cells) -> tuple["Schema", Ints]:
        """The schema with the cells' unseen labels appended, and the cells' codes under it."""
        modes = []
        for mode, labels, places in zip(self.modes, cells.unseen, cells.positions, strict=True):
            if mode.positions is not None and np.isnan(places).any():
                raise InputError(
                    f"{labels[np.isnan(places)][0]!r} has no place in the order of {mode.name!r}."
                )
            modes.append(mode.appended(labels, None if mode.positions is None else places))
        for index, zone in enumerate(cells.zones):
            modes[index] = replace(modes[index], zone=joined(modes[index].zone, zone))
        return replace(self, modes=tuple(modes)), cells.appended(self.shape)


@dataclass(frozen=True)
class Recoding:
    """From one numbering of each mode's labels to `schema`'s: label k becomes `codes[mode][k]`.

    Negative codes stand for `unseen` labels, at these `positions`, as in `Cells`.
    """

    schema: Schema
    codes: Sequence[Ints]
    unseen: Sequence[Array]
    positions: Sequence[Floats]

    def __call__(self, columns: Sequence[Ints] | Ints) -> Cells:
        """Cells, given as a column for each mode. They carry only the unseen labels that they have."""
        coords = np.empty((len(columns[0]), len(self.codes)), np.int32)
        for mode, codes in enumerate(self.codes):
            coords[:, mode] = codes[columns[mode]]
        unseen, positions = list(self.unseen), list(self.positions)
        for mode, labels in enumerate(self.unseen):
            if len(labels) and mode == (orbit := self.schema.symmetry.orbit(mode))[0]:
                block = coords[:, orbit]
                new = block < 0
                used = np.bincount(-1 - block[new], minlength=len(labels)) > 0
                block[new] = -used.cumsum()[-1 - block[new]]
                coords[:, orbit] = block
                for other in orbit:
                    unseen[other], positions[other] = labels[used], self.positions[mode][used]
        return Cells(coords, tuple(unseen), tuple(positions))


def _wrong_count(count: int) -> LimitError:
    return LimitError(
        f"tenfill takes 2 to {MAX_MODES} modes, one to a column, or one that is ordered, such as a time; "
        f"got {count} feature(s)."
    )


def _position(names: Sequence[str | int], mode: Any) -> int:
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    if isinstance(mode, Integral) and not isinstance(mode, bool) and -len(names) <= int(mode) < len(names):
        return int(mode) % len(names)
    raise InputError(f"There is no mode {mode!r}; the modes are {list(names)}.")
