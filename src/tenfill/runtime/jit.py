"""The one way in which kernels are compiled."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": with those, LLVM folds every test for NaN to false.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function, **options: bool) -> Function:
    """Compile a serial loop that releases the GIL, on first use, and cache it. It checks no bounds."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._compilation_chain_init_hook = bool  # It would import every package that extends Numba.
    with suppress(RuntimeError, OSError):  # The source is in no file, or no cache folder is writable.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def callback(function: Function) -> Function:
    """A kernel that others call by its address, and so without being compiled anew. It may not allocate."""
    return kernel(function, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Without a Python wrapper it compiles faster."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """A `helper` that may not allocate. Without reference counts, a call is free."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache looks only at a kernel's file, and outlives an upgrade that changes another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first load all that compiling needs, which is a fifth of a small job's time."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _digest(path: Path) -> bytes:
    """A hash of a source file and of all that it imports from tenfill, directly or not."""
    source, root = path.read_bytes(), Path(__file__).parents[1]
    names = re.findall(rb"^from tenfill\.([\w.]+) import", source, re.MULTILINE)
    homes = [root.joinpath(*name.decode().split(".")) for name in names]
    files = [home / "__init__.py" if home.is_dir() else home.with_suffix(".py") for home in homes]
    return hashlib.sha256(b"".join([source, *map(_digest, files)])).digest()
