"""The container of a model file: a zip of `header.json` and `.npy` arrays, with no pickle.

The zip's checksums find damage, and its members are stored uncompressed, so that none can be
larger than the file.
"""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from tenfill.arrays import Array
from tenfill.errors import InputError
from tenfill.storage.atomic import replacing
from tenfill.storage.values import PLAIN_KINDS, Section, decode, encode

FORMAT = "tenfill"
VERSION = 2

_HEADER = "header.json"
_NAME_OFFSET = 30  # Where a zip's first member has its name.


def write_archive(model: Section, path: str | os.PathLike[str]) -> None:
    """Write a model, atomically. Each array is a member named by its place in the sections."""
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "version": VERSION, "model": encode(model, "model", arrays)}
    with replacing(path) as temporary, temporary.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, separators=(",", ":")))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def reading_archive(path: str | os.PathLike[str]) -> Iterator[tuple[int, Section]]:
    """Yield a file's version and its model. A failure, here or in the block, blames the file."""
    foreign, damaged = InputError(f"{path} is not a tenfill model."), f"{path} is truncated or damaged"
    with Path(path).open("rb") as file:
        # A truncated file has lost the zip's directory, but still begins as ours do.
        ours = file.read(_NAME_OFFSET + len(_HEADER)).endswith(_HEADER.encode())
        if not ours and not zipfile.is_zipfile(file):
            raise foreign
        with blaming(damaged):
            archive = zipfile.ZipFile(file)
            header = json.load(_member(archive, _HEADER)) if ours or _HEADER in archive.namelist() else {}
            version = int(header["version"]) if header.get("format") == FORMAT else None
        if version is not None and version > VERSION:
            raise InputError(
                f"{path} was saved by a newer tenfill (format {version}; this release reads up to "
                f"{VERSION}). Upgrade tenfill to open it."
            )
        if version is None or "model" not in header:
            raise foreign
        with blaming(damaged):
            model = decode(header["model"], cache(partial(_read_array, archive)))
    with blaming(f"{path} does not hold a valid model"):
        yield version, model


@contextmanager
def blaming(cause: str) -> Iterator[None]:
    """Give any failure this `cause`. Altered bytes make zipfile, json and NumPy raise nearly every kind."""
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


def _read_array(archive: zipfile.ZipFile, stem: object) -> Array:
    with _member(archive, name := f"{stem}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # The array must end where the member does, or its checksum would never be compared.
        size = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in PLAIN_KINDS or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} does not match its own header")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
