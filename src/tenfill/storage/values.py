"""Python values as a JSON tree and a list of arrays, and back.

Text, integers, finite floats, booleans, None and lists stand as themselves. Every other value is an
object with one key, its tag, as in {"date": "2013-01-31"}. Tags are part of the file format.
"""

import dataclasses
import datetime
import decimal
import math
import uuid
import zoneinfo
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tenfill.arrays import Array
from tenfill.storage.annotations import annotations_of, conforms, named_classes

# Booleans, numbers, times and fixed-width text: the dtypes whose bytes mean the same in any process.
PLAIN_KINDS = "biufcmMSU"

_NATIVE = {str, int, bool, type(None)}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _write_datetime(moment: datetime.datetime) -> list[Any]:
    return [datetime.datetime.isoformat(moment), getattr(moment.tzinfo, "key", None)]


def _read_datetime(content: list[Any]) -> datetime.datetime:
    moment, zone = datetime.datetime.fromisoformat(content[0]), content[1]
    return moment if zone is None else moment.astimezone(zoneinfo.ZoneInfo(zone))


# Tag: the class, how to write one and how to read it back. A datetime is a date, so it comes first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "path": (Path, str, Path),
    "datetime": (datetime.datetime, _write_datetime, _read_datetime),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "range": (range, lambda span: [span.start, span.stop, span.step], lambda parts: range(*parts)),
    "dtype": (np.dtype, lambda dtype: dtype.name, np.dtype),
}
# The labels that `to_period` and `pandas.cut` make, with the attributes from which pandas rebuilds them.
_PANDAS_LABELS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Period": lambda period: {"ordinal": period.ordinal, "freq": period.freqstr},
    "Interval": lambda span: {"left": span.left, "right": span.right, "closed": span.closed},
    "Timestamp": lambda moment: {"ts_input": moment.isoformat(), "tz": getattr(moment.tzinfo, "key", None)},
    "Timedelta": lambda span: {"value": span.to_timedelta64()},
}


class Encoder:
    """Turns values into JSON trees, and gathers the arrays that the trees refer to by position."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        """The tree for `value`. Raises TypeError where the format has no place for it."""
        if type(value) in _NATIVE or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return self._items(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic) and value.dtype.kind in "biufmM":
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # The fit has moved it on, so it could not repeat that fit any more than None can.
        if type(value).__module__.startswith("pandas") and (name := type(value).__name__) in _PANDAS_LABELS:
            return {"pandas": [name, self.encode(_PANDAS_LABELS[name](value))]}
        if isinstance(value, Enum):
            return {"member": [type(value).__name__, value.name]}
        if isinstance(value, type) and issubclass(value, (float, np.floating)):
            return {"float_type": np.dtype(value).name}
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.init]
            fields = {name: self.encode(getattr(value, name)) for name in names}
            return {"record": [type(value).__name__, fields]}
        if isinstance(value, Mapping):
            return {"dict": [self._items(pair) for pair in value.items()]}
        for tag, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {tag: self._items(value)}
        for tag, (cls, write, _) in _SCALARS.items():
            if isinstance(value, cls):
                return {tag: write(value)}
        if hasattr(value, "__array__"):  # A data frame's column, given as a setting.
            return self._items(value.to_pylist() if hasattr(value, "to_pylist") else value)
        raise TypeError(f"the format has no place for a {type(value).__name__}")

    def _items(self, items: Any) -> list[Any]:
        return [item if type(item) in _NATIVE else self.encode(item) for item in items]

    def _array(self, array: Array) -> Any:
        if array.dtype.kind in "OT":
            tag = "objects" if array.dtype.kind == "O" else "strings"
            return {tag: [list(array.shape), self._items(array.ravel().tolist())]}
        if array.dtype.kind not in PLAIN_KINDS:
            raise TypeError(f"the format has no place for an array of {array.dtype}")
        if id(array) not in self._positions:  # An array that two attributes share is stored once.
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._positions[id(array)]}


class Decoder:
    """Rebuilds values from JSON trees, making only the classes that annotations name."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = arrays

    def decode(self, tree: Any, annotation: Any, name: str) -> Any:
        """The value in `tree`, checked against `annotation`. `name` says where it is, in errors."""
        value = self._build(tree, named_classes(annotation), name)
        if not conforms(value, annotation):
            found = f"array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
            raise TypeError(f"{name} holds the wrong type of value ({found})")
        return value

    def decode_fields(self, trees: dict[str, Any], cls: type) -> dict[str, Any]:
        """The values of attributes of `cls`, each checked against its annotation there."""
        annotations = annotations_of(cls)
        if unknown := sorted(trees.keys() - annotations.keys()):
            raise TypeError(f"{cls.__name__} declares no attribute {unknown[0]!r}")
        return {
            name: self.decode(tree, annotations[name], f"{cls.__name__}.{name}")
            for name, tree in trees.items()
        }

    def _build(self, tree: Any, classes: dict[str, type], name: str) -> Any:
        if isinstance(tree, list):
            return [item if type(item) in _NATIVE else self._build(item, classes, name) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, content),) = tree.items()
        if tag in ("record", "member"):
            if content[0] not in classes:
                raise TypeError(f"{name} cannot hold a {content[0]!r}")
            cls: Any = classes[content[0]]
            return cls[content[1]] if tag == "member" else cls(**self.decode_fields(content[1], cls))
        if tag == "array":
            return self._arrays[content]
        if tag in ("objects", "strings"):
            items = self._build(content[1], classes, name)
            array = np.fromiter(items, dtype=object, count=len(items)).reshape(content[0])
            return array if tag == "objects" else array.astype(np.dtypes.StringDType())
        if tag == "scalar":
            return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
        if tag == "pandas" and content[0] in _PANDAS_LABELS:
            return getattr(import_module("pandas"), content[0])(**self._build(content[1], classes, name))
        if tag == "float_type":
            return np.dtype(content).type
        if tag == "dict":
            return dict(self._build(content, classes, name))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self._build(content, classes, name))
        if tag in _SCALARS:
            return _SCALARS[tag][2](content)
        raise TypeError(f"{name} has the unknown tag {tag!r}")
