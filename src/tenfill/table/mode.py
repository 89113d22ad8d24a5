"""One mode of a tensor: its labels, their order, and the code that any spelling of a label has."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Floats, Ints
from tenfill.errors import InputError
from tenfill.table.columns import as_labels, as_objects, concatenate, is_text, sort_order, union
from tenfill.table.dates import read_offsets
from tenfill.table.labels import as_text, convert, interpret, narrowed, plain_keys
from tenfill.table.order import evident_positions, no_evident_order, seconds_of
from tenfill.table.source import Dialect, quoted
from tenfill.table.zones import Zone, joined


@dataclass(frozen=True)
class Mode:
    """A label's code is its place in `labels`, which are as they were given, and sorted by their keys.

    `positions` places each label on a line, if the mode is ordered, and `order` is the list that they came
    from, if one was given. Where text stands for dates or numbers, `keys` holds those, and `notation` says
    how it was read: "dmy", "mdy" or "ymd", or the decimal mark. Moments are held in UTC, and `zone` is the
    one that they came with, if any.

    A method that takes a `dialect` reads a table's labels, and refuses what is in doubt. Without one it
    reads an estimator's `X`, where a label in doubt stands for itself.
    """

    name: str | int
    labels: Array
    positions: Floats | None = None
    order: Array | None = None
    keys: Array | None = None
    notation: str | None = None
    zone: Zone | None = None

    def __post_init__(self) -> None:
        beside = [array.shape for array in (self.positions, self.keys) if array is not None]
        if self.labels.ndim != 1 or any(shape != self.labels.shape for shape in beside):
            raise InputError(f"Mode {self.name!r} needs one position and one key for each label.")

    @staticmethod
    def of(
        name: str | int, labels: Array, dialect: Dialect | None, *, ordered: bool, zone: Zone | None = None
    ) -> "Mode":
        """The mode of these sorted labels, with one code for the spellings of each."""
        if labels.dtype != object or (dialect is None and not is_text(labels)):
            return Mode(name, labels, zone=zone)
        keys, notation = interpret(plain_keys(name, labels), dialect, ordered=ordered)
        stored = None if keys.dtype == pl.String else keys.to_numpy()
        mode = Mode(name, labels, keys=stored, notation=notation, zone=_written_zone(labels, keys))
        return mode._sorted(keys, ordered=ordered)

    def local(self, positions: Floats) -> Floats:
        """What the wall clock shows, in seconds, at any positions on this mode's line. NaN stays NaN."""
        if self.zone is None or self.order is not None:
            return positions
        return positions + self.zone.offsets_at(positions)

    def zone_with(self, labels: Array, zone: Zone | None = None) -> Zone | None:
        """The mode's zone, once it has met further labels, which are text or came with a `zone`."""
        if self.zone is None or self.zone.name:
            return self.zone
        return joined(self.zone, _written_zone(labels, self.keys_of(labels)) if is_text(labels) else zone)

    def with_order(self, order: Array | None) -> "Mode":
        """The mode in the `order` of a list, or else in the one that its labels show."""
        if order is not None:
            return replace(self, positions=replace(self, order=order).locate(self.labels), order=order)
        positions = evident_positions(self.labels if self.keys is None else self.keys)
        if positions is None:
            raise no_evident_order(self._keys)
        return replace(self, positions=positions)

    def including(self, labels: Array, dialect: Dialect) -> "Mode":
        """The mode with further labels of its kind, sorted in among its own."""
        new = self.codes(labels, dialect) < 0
        if not new.any():
            return self
        keys = self.keys_of(labels, dialect, required=True)
        added = self.adopted(labels, dialect)[new]
        if self.labels.dtype != object:
            mode = Mode(
                self.name, union([self.labels, added]), notation=self.notation, zone=self.zone_with(labels)
            )
        else:
            mode = self.appended(added, None, keys.filter(new))
            mode = mode._sorted(mode._keys, ordered=self.positions is not None)
        return mode if self.positions is None else mode.with_order(self.order)

    def appended(self, labels: Array, positions: Floats | None, keys: pl.Series | None = None) -> "Mode":
        """The mode with new labels after its own, which keep their codes."""
        if positions is not None and self.positions is not None:
            positions = np.concatenate([self.positions, positions])
        stored = self.keys
        if stored is not None and len(labels):
            keys = self.keys_of(labels) if keys is None else keys
            stored = None if keys.has_nulls() else concatenate([stored, keys.to_numpy()])
        together, zone = concatenate([self.labels, labels]), self.zone_with(labels)
        return replace(self, labels=together, positions=positions, keys=stored, zone=zone)

    def take(self, codes: Ints) -> "Mode":
        """The mode of some of the labels."""
        if np.array_equal(codes, np.arange(len(self.labels))):
            return self
        positions, keys = (None if array is None else array[codes] for array in (self.positions, self.keys))
        return replace(self, labels=self.labels[codes], positions=positions, keys=keys)

    def _sorted(self, keys: pl.Series, *, ordered: bool) -> "Mode":
        """The first label of each key, by key. Whole numbers sort as numbers, even in text."""
        places = evident_positions(keys.to_numpy()) if ordered and keys.dtype == pl.String else None
        keys = narrowed(keys)
        if places is None and (keys[:-1] < keys[1:]).all():
            return self
        codes = (keys if places is None else pl.Series(places)).arg_unique()
        return self.take(codes.gather(keys.gather(codes).arg_sort()).to_numpy())

    @cached_property
    def _keys(self) -> pl.Series:
        return plain_keys(self.name, self.labels if self.keys is None else self.keys)

    @property
    def typed(self) -> pl.Series:
        """The labels as the dates, numbers or plain text that they stand for."""
        return narrowed(self._keys)

    @property
    def is_temporal(self) -> bool:
        """Whether the labels are moments or spans of time."""
        return self.is_dated or self.labels.dtype.kind == "m"

    @property
    def is_dated(self) -> bool:
        """Whether the labels are moments in time, or text that stands for them."""
        return (self.labels if self.keys is None else self.keys).dtype.kind == "M"

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(as_objects(self.labels))}

    @cached_property
    def _sorter(self) -> Ints:
        return sort_order(self.labels)

    @cached_property
    def _quantities(self) -> Floats | None:
        """What an ordered mode's text measures, by which 8:00 and 08:00 are one label."""
        is_ordered = self.positions is not None or self.order is not None
        return evident_positions(self.labels) if is_ordered and self._keys.dtype == pl.String else None

    def keys_of(self, labels: Array, dialect: Dialect | None = None, *, required: bool = False) -> pl.Series:
        """The keys of any labels; null, unless they are `required`, where one is of another kind."""
        given = plain_keys(self.name, labels)
        # Another file says by itself how it is written, unless the mode's own labels are still text.
        notation = self.notation if dialect is None or self.keys is not None else None
        ordered = any(sign is not None for sign in (self.positions, self.order, self.keys))
        keys = convert(given, self._keys, dialect, notation, ordered=ordered)
        if required and keys.has_nulls():
            stray = quoted(given.filter(keys.is_null())[0])
            raise InputError(f"{stray} is not a label of the kind in {self.name!r}, such as {self.typed[0]}.")
        if self._quantities is None:
            return keys
        twins = _find(pl.Series(self._measure(labels)), pl.Series(self._quantities))
        return self._keys.gather(twins).zip_with(pl.Series(twins >= 0), keys)

    def _measure(self, labels: Array) -> Floats:
        """The positions that labels show, if they are spelled as the mode's own are."""
        together = evident_positions(concatenate([self.labels[:1], labels]))
        is_alike = (
            together is not None and self._quantities is not None and together[0] == self._quantities[0]
        )
        return together[1:] if together is not None and is_alike else np.full(len(labels), np.nan)

    def _is_own_type(self, labels: Array) -> bool:
        """Whether labels are like the mode's own in all but their values, so that keys would add nothing."""
        kinds = {labels.dtype.kind, self.labels.dtype.kind}
        return labels.dtype == self.labels.dtype != object or kinds in ({"M"}, {"m"}) or kinds <= {"i", "u"}

    def _exact_codes(self, labels: Array) -> Ints:
        if labels is self.labels:
            return np.arange(len(labels), dtype=np.int32)
        if labels.dtype.kind != self.labels.dtype.kind or labels.dtype == object:
            return np.array([self._places.get(label, -1) for label in as_objects(labels)], np.int32)
        found = self._sorter.take(np.searchsorted(self.labels, labels, sorter=self._sorter), mode="clip")
        return np.where(self.labels[found] == labels, found, -1).astype(np.int32)

    def codes(self, labels: Array, dialect: Dialect | None = None) -> Ints:
        """The code of each label as it stands, or else of its key, or else -1."""
        codes = self._exact_codes(labels)
        if self._is_own_type(labels) or (codes >= 0).all():
            return codes
        keys = self.keys_of(labels, dialect, required=dialect is not None and self.positions is not None)
        return np.where(codes < 0, _find(keys, self._keys), codes)

    def code(self, label: Any) -> int:
        """The code of one label, which must be known."""
        code = int(self.codes(as_labels([label]))[0])
        if code < 0:
            raise InputError(f"Mode {self.name!r} has no label {label!r}.")
        return code

    def adopted(self, labels: Array, dialect: Dialect | None = None) -> Array:
        """New labels as this mode would hold them: in its type where they fit, in one spelling for a key."""
        if self._is_own_type(labels) or (self.labels.dtype == object and not is_text(self.labels[:1])):
            return labels
        keys = narrowed(self.keys_of(labels, dialect), text=False)
        if self.labels.dtype != object and not keys.has_nulls():
            return keys.to_numpy().astype(np.float32) if self.labels.dtype == np.float32 else keys.to_numpy()
        pairs = zip(keys, as_objects(labels), strict=True)
        if self.labels.dtype != object:
            return as_labels([label if key is None else key for key, label in pairs])
        if labels.dtype != object and dialect is not None:
            return self._spelled(keys).to_numpy()
        first: dict[Any, Any] = {}
        return as_labels([label if key is None else first.setdefault(key, label) for key, label in pairs])

    def _spelled(self, keys: pl.Series) -> pl.Series:
        """Keys as text: in local time, with its offset, if the mode's own text has one."""
        if self.zone is None or not keys.dtype.is_temporal():
            has_clock = self._keys.dtype == pl.Datetime
            if has_clock and (self._keys.dt.truncate("1d") != self._keys).any():
                return as_text(keys).str.replace(r"^([\d-]+)$", "${1} 00:00:00")
            return as_text(keys)
        moments = keys.cast(pl.Datetime("us")) if keys.dtype == pl.Date else keys
        ahead = pl.Series(self.zone.offsets_at(seconds_of(moments.to_numpy())) * 1000).cast(pl.Int64)
        wall = (moments + ahead.cast(pl.Duration("ms")).dt.cast_time_unit("us")).dt.to_string(
            "%FT%T%.f" if re.search(r"\dT\d", str(self.labels[0])) else "%F %T%.f"
        )
        signs = (ahead < 0).replace_strict({True: "-", False: "+"})
        return wall + signs + (ahead.abs() * 10**6).cast(pl.Time).dt.to_string("%H:%M")

    def locate(self, labels: Array, dialect: Dialect | None = None) -> Floats:
        """The positions of any labels on this mode's line; NaN where they have none."""
        if not len(labels) or (self.order is None and self.positions is None):
            return np.full(len(labels), np.nan)
        if self.order is not None:
            places = Mode(self.name, self.order)._exact_codes(labels)
            if (places < 0).any():
                by_key = _find(self.keys_of(labels, dialect), self.keys_of(self.order, dialect))
                places = np.where(places < 0, by_key, places)
            return np.where(places < 0, np.nan, places)
        if self.labels.dtype == object and self.keys is None:
            return self._measure(labels)
        keys = labels if self._is_own_type(labels) else self.keys_of(labels, dialect).to_numpy()
        positions = evident_positions(keys)
        return np.full(len(labels), np.nan) if positions is None else positions


def _written_zone(labels: Array, keys: pl.Series) -> Zone | None:
    """The zone of text that stands for the moments `keys`, if it gives offsets."""
    if keys.dtype != pl.Datetime:
        return None
    return Zone.of_offsets(seconds_of(keys.to_numpy()), read_offsets(plain_keys("", labels)).to_numpy())


def _find(keys: pl.Series, known: pl.Series) -> Ints:
    """The place of each key among the `known`, or -1. A key that several labels share names none."""
    if keys.dtype != known.dtype and keys.dtype == pl.Datetime and known.dtype == pl.Datetime:
        keys, known = (moments.cast(pl.Datetime("ns"), strict=False) for moments in (keys, known))
    elif keys.dtype != known.dtype:
        both = pl.concat([keys.to_frame("key"), known.to_frame("key")], how="vertical_relaxed").to_series()
        keys, known = both[: len(keys)], both[len(keys) :]
        if both.dtype.is_float():  # Which cannot tell large integers apart.
            keys = keys.set((keys.abs() >= 2**53).fill_null(False), None)
    asked = known.is_in(keys.implode()).fill_null(False).arg_true()
    places = asked.filter(known.gather(asked).is_unique())
    return keys.replace_strict(known.gather(places), places, default=-1, return_dtype=pl.Int32).to_numpy()
