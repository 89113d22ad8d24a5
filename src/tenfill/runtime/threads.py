"""Serial kernels on a pool of threads.

Callers cut their work into short tasks in a way that does not depend on the number of threads,
so a seed gives one result on any machine, and Ctrl-C is answered between tasks.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from tenfill.arrays import Array
from tenfill.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=1)
_usable_cores = cache(cpu_count)
_blas = cache(ThreadpoolController)


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="tenfill")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None and -1 mean every usable core, -2 all but one."""
    if n_jobs is None:
        return _usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


class _BlasLimit:
    """One BLAS thread while any caller is inside. The setting is global, so callers are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.limit = _blas().limit(limits=1, user_api="blas")
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.limit.restore_original_limits()


_one_blas_thread = _BlasLimit()


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use `n_jobs` threads. BLAS gets one, or its idle threads would spin against them."""
    token = _threads.set(thread_count(n_jobs))
    try:
        with _one_blas_thread:
            yield
    finally:
        _threads.reset(token)


def threads_in_use() -> int:
    """The threads that `parallel_map` has here."""
    return _threads.get()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. The caller works too, and nested calls run serially."""
    threads = _threads.get()
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            waiting.clear()  # After an error or Ctrl-C, the others stop at their next task.

    helpers = [_pool(threads - 1).submit(work) for _ in range(min(threads, len(items)) - 1)]
    token = _threads.set(1)
    try:
        work()
    finally:
        _threads.reset(token)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


class once(Generic[Result]):
    """A cached property that threads may ask for together. Python 3.11's locks the whole class."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, owner: Any, _: Any = None) -> Result:
        name, state = self.function.__name__, vars(owner)
        with state.setdefault("_lock", threading.RLock()):
            if name not in state:
                state[name] = self.function(owner)
        return state[name]


def chunks(length: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `length` items."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def in_chunks(function: Callable[[slice], Array], length: int) -> Array:
    """`function` of slices of `length` items, in parallel, joined along its results' last axis."""
    return np.concatenate(parallel_map(function, chunks(max(length, 1), 1 << 14)), axis=-1)
