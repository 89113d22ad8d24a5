"""Sections of named values as JSON and arrays, and back.

Text, integers, finite floats, booleans, None and lists stand as themselves, and a section is an object.
An array, or a label or parameter of another class, is an object whose one key is its tag, as in
{"date": "2013-01-31"}. Tags are part of the file format.
"""

import datetime
import decimal
import math
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tenfill.arrays import Array
from tenfill.errors import InputError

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


class Section(dict[str, Any]):
    """Named arrays, numbers, text and further sections."""

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"{name} is missing")

    def array(self, name: str, dtype: Any, *shape: int | None) -> Array:
        """An array as `dtype`, which must be of its kind and of this `shape`. None is any length."""
        array = np.asarray(self[name])
        fits = array.ndim == len(shape) and all(
            want in (None, got) for want, got in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype.kind != np.dtype(dtype).kind:
            raise ValueError(f"{name} has the wrong shape or type")
        return np.ascontiguousarray(array, dtype)


def encode(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    """The JSON for `value`, whose arrays go to `arrays`. Raises InputError for a class that has no tag."""

    def items(values: Any) -> list[Any]:
        return [v if type(v) in _NATIVE else encode(v, f"{place}/{k}", arrays) for k, v in enumerate(values)]

    if type(value) in _NATIVE or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, Section):
        return {name: encode(item, f"{place}/{name}", arrays) for name, item in value.items()}
    if isinstance(value, list):
        return items(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        tag = "objects" if value.dtype.kind == "O" else "strings"
        return {tag: [list(value.shape), items(value.ravel().tolist())]}
    if isinstance(value, np.ndarray) and value.dtype.kind in PLAIN_KINDS:
        arrays[place] = np.asarray(value, order="C")
        return {"array": place}
    if isinstance(value, np.generic) and value.dtype.kind in "biufmM":
        return {"scalar": [value.dtype.str, value.tobytes().hex()]}
    if isinstance(value, np.generic):
        return encode(value.item(), place, arrays)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # The fit has moved it on, so it could not repeat that fit any more than None can.
    if type(value).__module__.startswith("pandas") and (name := type(value).__name__) in _PANDAS_LABELS:
        return {"pandas": items([name, _PANDAS_LABELS[name](value)])}
    if isinstance(value, type) and issubclass(value, (float, np.floating)):
        return {"float_type": np.dtype(value).name}
    if isinstance(value, Mapping):
        return {"dict": items(map(list, value.items()))}
    for tag, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {tag: items(value)}
    for tag, (cls, write, _) in _SCALARS.items():
        if isinstance(value, cls):
            return {tag: write(value)}
    if hasattr(value, "__array__"):  # A data frame's column, given as a setting.
        return items(value.to_pylist() if hasattr(value, "to_pylist") else value)
    raise InputError(f"This model cannot be saved: the format has no place for a {type(value).__name__}.")


def decode(tree: Any, array_named: Callable[[Any], Array]) -> Any:
    """The value that `encode` gave this JSON for. It makes no class but those of the tags."""
    if isinstance(tree, list):
        return [item if type(item) in _NATIVE else decode(item, array_named) for item in tree]
    if not isinstance(tree, dict):
        return tree
    section = Section({name: decode(item, array_named) for name, item in tree.items()})
    if len(section) != 1:
        return section
    ((tag, content),) = section.items()
    return array_named(content) if tag == "array" else _READERS[tag](content) if tag in _READERS else section


def _read_objects(content: list[Any]) -> Array:
    return np.fromiter(content[1], object, len(content[1])).reshape(content[0])


def _read_pandas(content: list[Any]) -> Any:
    return {name: getattr(import_module("pandas"), name) for name in _PANDAS_LABELS}[content[0]](**content[1])


_READERS: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, (_, _, read) in _SCALARS.items()},
    **_COLLECTIONS,
    "dict": dict,
    "objects": _read_objects,
    "strings": lambda content: _read_objects(content).astype(np.dtypes.StringDType()),
    "scalar": lambda content: np.frombuffer(bytes.fromhex(content[1]), content[0])[0],
    "float_type": lambda name: np.dtype(name).type,
    "pandas": _read_pandas,
    "record": lambda content: Section(content[1]),  # How format 1 spells a section.
}
