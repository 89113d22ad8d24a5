"""Stages that are kept on disk, so that the same fit, run again, goes on from where it stopped."""

import io
import os
import pickle
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from tenfill.errors import InputError, TenfillWarning
from tenfill.runtime.stages import Stages, State
from tenfill.storage.archive import blaming
from tenfill.storage.atomic import replacing

_PREFIX, _SUFFIX = "tenfill-fit-", ".stage"


class Checkpoint(Stages):
    """Keeps each stage's result in `folder`, named by its place: the second within the fifth is 5.2.

    Once a stage is kept, the files of the stages within it are removed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._place = [0]

    def run(self, stage: Callable[[], State]) -> State:
        path = self._next()
        if (state := _read(path)) is None:
            self._place.append(0)
            try:
                state = stage()
            finally:
                self._place.pop()
            write_state(state, path)
            _remove(self.folder, f"{path.stem}.*")
        return state

    def repeat(
        self, state: State, stage: Callable[[State], State], is_done: Callable[[State], bool]
    ) -> State:
        path = self._next()
        state = _read(path) or state
        while not is_done(state):
            state = stage(state)
            write_state(state, path)
        return state

    def _next(self) -> Path:
        self._place[-1] += 1
        return self.folder / (".".join(map(str, self._place)) + _SUFFIX)


@contextmanager
def checkpointing(location: Any, fingerprint: str) -> Iterator[Checkpoint]:
    """The stages of the fit with this `fingerprint`, kept in a folder of their own inside `location`.

    They are removed if the block succeeds. Nothing else in `location` is read or changed.
    """
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise InputError(f"checkpoint must be the path of a folder, or None; got {location!r}.")
    parent = Path(location).expanduser()
    if parent.exists() and not parent.is_dir():
        raise InputError(f"checkpoint must be a folder, but {parent} is a file.")
    folder = parent / (_PREFIX + fingerprint)
    if not folder.exists() and any(parent.glob(f"{_PREFIX}*/*{_SUFFIX}")):
        warnings.warn(
            f"The checkpoints in {parent} belong to other data or settings, so this fit starts afresh.",
            TenfillWarning,
            stacklevel=2,
        )
    folder.mkdir(parents=True, exist_ok=True)
    _remove(folder, ".tenfill-*")  # What a process was writing when it was killed.
    try:
        yield Checkpoint(folder)
        _remove(folder, "[0-9]*")
    finally:
        with suppress(OSError):
            folder.rmdir()


def write_state(state: Any, path: Path) -> None:
    """Keep a stage's result. Only this release reads it, so a pickle will do; the zip adds a checksum."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("state", pickle.dumps(state, protocol=4))


class _Unpickler(pickle.Unpickler):
    """Makes nothing but arrays and tenfill's dataclasses, so that a file cannot name code to run."""

    def find_class(self, module: str, name: str) -> Any:
        home, found = module.partition(".")[0], getattr(sys.modules.get(module), name, None)
        is_array = home == "numpy" and name in ("_reconstruct", "ndarray", "dtype", "scalar")
        if not (is_array or (home == "tenfill" and is_dataclass(found))):
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return found


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file, blaming(f"{path} is truncated or damaged"):
            return _Unpickler(io.BytesIO(zipfile.ZipFile(file).read("state"))).load()
    except FileNotFoundError:
        return None
    except InputError as error:
        warnings.warn(f"{error} That stage of the fit is run again.", TenfillWarning, stacklevel=2)
        return None


def _remove(folder: Path, stem: str) -> None:
    for path in folder.glob(stem + _SUFFIX):
        path.unlink(missing_ok=True)
