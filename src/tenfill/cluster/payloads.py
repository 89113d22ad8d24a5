"""Values on their way between processes.

Dask hands over arrays that may be read-only, or start anywhere in a message. The kernels are
compiled for writable arrays, and are faster when a factor table starts on a cache line.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from tenfill.arrays import Array

Value = TypeVar("Value")

_CACHE_LINE = 64


@dataclass(frozen=True)
class Snapshot(Generic[Value]):
    """A value as bytes, which later changes to the original do not reach."""

    header: bytes
    buffers: tuple[bytes, ...]

    @staticmethod
    def of(value: Value) -> "Snapshot[Value]":
        """A snapshot of `value`."""
        header, buffers = _take_apart(value)
        return Snapshot(header, tuple(buffer.tobytes() for buffer in buffers))

    def open(self) -> Value:
        """A new copy of the value."""
        return _put_together(self.header, self.buffers)


class Payload(Generic[Value]):
    """A `value` that Dask holds: it can tell the size, and a transfer or a spill leaves the arrays usable."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        header, buffers = _take_apart(self.value)
        return len(header) + sum(buffer.nbytes for buffer in buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack, _take_apart(self.value)


def unpack(header: bytes, buffers: Sequence[Any]) -> Payload[Any]:
    """The payload with these contents, as `Snapshot` has them."""
    return Payload(_put_together(header, buffers))


def _take_apart(value: Any) -> tuple[bytes, list[Array]]:
    """A pickle, and views of the arrays that it leaves out."""
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _put_together(header: bytes, buffers: Sequence[Any]) -> Any:
    """The value, with its arrays copied into one block, each to the start of a cache line."""
    contents = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    room = np.empty(sum(len(content) + _CACHE_LINE for content in contents), np.uint8)
    address, start, copies = room.ctypes.data, 0, []
    for content in contents:
        start += -(address + start) % _CACHE_LINE
        copies.append(room[start : start + len(content)])
        copies[-1][:] = content
        start += len(content)
    return pickle.loads(header, buffers=copies)
