"""Model files and checkpoints: a zip of `header.json` and numbered `.npy` arrays, with no pickle.

The header gives the format's version and a tree of values (see `values`). Classes appear in it by
their own names, so moving one between modules breaks no file. The zip's checksums find damage, and
its members are stored uncompressed, so that none can be larger than the file.
"""

import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from tenfill.arrays import Array
from tenfill.errors import InputError
from tenfill.storage.annotations import annotations_of
from tenfill.storage.atomic import replacing
from tenfill.storage.values import PLAIN_KINDS, Decoder, Encoder

FORMAT = "tenfill"
VERSION = 1

_HEADER = "header.json"
_NAME_OFFSET = 30  # Where a zip's first member has its name.

State = TypeVar("State")
Location = str | os.PathLike[str]


def write_model(estimator: Any, path: Location) -> None:
    """Save a fitted estimator: its parameters, and every attribute whose name ends in `_`."""
    cls = type(estimator)
    if not cls.__module__.startswith("tenfill."):
        raise InputError(f"Only tenfill's own estimators can be saved this way, not a {cls.__name__}.")
    fitted = {name: value for name, value in vars(estimator).items() if _is_fitted_name(name)}
    if not fitted:
        raise InputError(f"This {cls.__name__} is not fitted, so there is nothing to save.")
    encoder = Encoder()
    with _saving(cls):
        parameters = estimator.get_params(deep=False)
        model = {
            "class": cls.__name__,
            "parameters": {name: encoder.encode(value) for name, value in parameters.items()},
            "fitted": {name: encoder.encode(value) for name, value in fitted.items()},
        }
        _build_model(model, cls, Decoder(encoder.arrays))  # Never write what could not be read.
    _write(path, "model", model, encoder.arrays)


def read_model(path: Location, class_named: Callable[[str], type]) -> Any:
    """Open a file from `write_model`. `class_named` gives the estimator class for a stored name."""
    with _reading(path, "model") as (model, decoder):
        return _build_model(model, class_named(model["class"]), decoder)


def write_state(value: Any, path: Location) -> None:
    """Save a dataclass, such as the checkpoint of a long fit."""
    encoder = Encoder()
    with _saving(type(value)):
        tree = encoder.encode(value)
        Decoder(encoder.arrays).decode(tree, type(value), "the file")
    _write(path, "checkpoint", tree, encoder.arrays)


def read_state(path: Location, cls: type[State]) -> State:
    """Open a file from `write_state`, which must hold a `cls`."""
    with _reading(path, "checkpoint") as (tree, decoder):
        return decoder.decode(tree, cls, "the file")


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _build_model(model: dict[str, Any], cls: type, decoder: Decoder) -> Any:
    estimator = cls(**{name: decoder.decode(tree, Any, name) for name, tree in model["parameters"].items()})
    vars(estimator).update(decoder.decode_fields(model["fitted"], cls))
    for name in filter(_is_fitted_name, annotations_of(cls)):
        if not hasattr(estimator, name):
            raise TypeError(f"{cls.__name__}.{name} is missing")
    # Each dataclass has checked itself. Only the estimator knows whether they agree with each other.
    if hasattr(estimator, "_check_state"):
        estimator._check_state()
    return estimator


@contextmanager
def _saving(cls: type) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise InputError(f"This {cls.__name__} cannot be saved: {error}.") from error


def _write(path: Location, kind: str, content: Any, arrays: list[Array]) -> None:
    header = {"format": FORMAT, "version": VERSION, "arrays": len(arrays), kind: content}
    with replacing(path) as temporary, temporary.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, separators=(",", ":")))
        for position, array in enumerate(arrays):
            with archive.open(f"{position}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def _reading(path: Location, kind: str) -> Iterator[tuple[Any, Decoder]]:
    """Yield a file's tree and a decoder for it. A failure, here or in the block, blames the file."""
    foreign, damaged = InputError(f"{path} is not a tenfill {kind}."), f"{path} is truncated or damaged"
    with Path(path).open("rb") as file:
        # A truncated file has lost the zip's directory, but still begins as ours do.
        ours = file.read(_NAME_OFFSET + len(_HEADER)).endswith(_HEADER.encode())
        if not ours and not zipfile.is_zipfile(file):
            raise foreign
        with _blaming(damaged):
            archive = zipfile.ZipFile(file)
            header = json.load(_member(archive, _HEADER)) if ours or _HEADER in archive.namelist() else {}
            version = int(header["version"]) if header.get("format") == FORMAT else None
        if version is not None and version > VERSION:
            raise InputError(
                f"{path} was saved by a newer tenfill (format {version}; this release reads up to "
                f"{VERSION}). Upgrade tenfill to open it."
            )
        if version is None or kind not in header:
            raise foreign
        with _blaming(damaged):
            arrays = [_read_array(archive, f"{position}.npy") for position in range(header["arrays"])]
    with _blaming(f"{path} does not hold a valid {kind}"):
        yield header[kind], Decoder(arrays)


@contextmanager
def _blaming(cause: str) -> Iterator[None]:
    # Altered bytes make zipfile, json, NumPy and the dataclasses raise nearly every kind of error.
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{cause}: {str(error).rstrip('.') or type(error).__name__}.") from error


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    entry = archive.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED or entry.file_size > archive.start_dir:
        raise ValueError(f"{name} is not stored as tenfill stores it")
    return archive.open(entry)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with _member(archive, name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # The array must end where the member does, or its checksum would never be compared.
        size = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in PLAIN_KINDS or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} does not match its own header")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
