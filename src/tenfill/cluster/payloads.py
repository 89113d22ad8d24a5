"""Values on their way between processes.

Dask hands over arrays that may be read-only, and the kernels are compiled for writable ones.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from tenfill.arrays import Array

Value = TypeVar("Value")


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
    """The value, with arrays of its own."""
    return pickle.loads(header, buffers=[np.frombuffer(buffer, np.uint8).copy() for buffer in buffers])
