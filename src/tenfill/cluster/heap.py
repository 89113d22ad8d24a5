"""The C allocator of a worker process.

Dask starts its workers with a setting that makes glibc return every array to the system as it is freed.
Each temporary array then costs a page fault for every 4 kB, which is more than the arithmetic on it.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LEAST_MAPPED, _MOST_MAPPED = 1 << 17, 1 << 25  # Left to itself, glibc moves its threshold between these.

_lock = threading.Lock()
_callers = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory for the next array until the last caller leaves, and then return it."""
    global _callers
    setting = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not setting.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    with _lock:
        _callers += 1
        _set_thresholds(_MOST_MAPPED, 2 * _MOST_MAPPED)
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _set_thresholds(_LEAST_MAPPED, int(setting))
                ctypes.pythonapi.malloc_trim(0)
                bytearray(_LEAST_MAPPED - 1024)  # A thread's own heap shrinks only as it frees a large block.


def _set_thresholds(mapped: int, trimmed: int) -> None:
    ctypes.pythonapi.mallopt(_M_MMAP_THRESHOLD, mapped)
    ctypes.pythonapi.mallopt(_M_TRIM_THRESHOLD, trimmed)
