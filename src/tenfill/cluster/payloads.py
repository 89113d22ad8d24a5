"""Values on their way between processes.

Dask hands over arrays that may be read-only or unaligned, and the kernels are compiled for neither.
"""

import mmap
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from tenfill.arrays import Array

Value = TypeVar("Value")

_ALIGNMENT = 16  # Bytes, as NumPy aligns a new array.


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


@dataclass(frozen=True)
class Bundle(Generic[Value]):
    """Parts that Dask holds, each as a pickle and the bytes of its arrays.

    A part is put together only as it is read, so Dask moves and spills the bytes as they are.
    """

    parts: Sequence[tuple[bytes, Sequence[Array]]]

    @staticmethod
    def of(parts: Iterable[Value]) -> "Bundle[Value]":
        """A copy of `parts`. It lies outside the heap, so a spill gives its memory back to the system."""
        apart = list(map(_take_apart, parts))
        copies = iter(_in_one_block([buffer for _, buffers in apart for buffer in buffers]))
        return Bundle([(header, [next(copies) for _ in buffers]) for header, buffers in apart])

    def __iter__(self) -> Iterator[Value]:
        return (pickle.loads(header, buffers=map(_usable, buffers)) for header, buffers in self.parts)

    def __sizeof__(self) -> int:
        return sum(len(header) + sum(map(len, buffers)) for header, buffers in self.parts)


def _in_one_block(buffers: Sequence[Array]) -> list[Array]:
    starts = np.cumsum([0, *(len(buffer) + -len(buffer) % _ALIGNMENT for buffer in buffers)])
    block = mmap.mmap(-1, int(starts[-1]) + 1, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Where the system has large pages, they spare most faults.
        block.madvise(mmap.MADV_HUGEPAGE)
    copies = [np.frombuffer(block, np.uint8, len(own), at) for own, at in zip(buffers, starts, strict=False)]
    for copy, buffer in zip(copies, buffers, strict=True):
        copy[:] = buffer
    return copies


def _usable(buffer: Array) -> Array:
    return buffer if buffer.flags.writeable and not buffer.ctypes.data % _ALIGNMENT else buffer.copy()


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
