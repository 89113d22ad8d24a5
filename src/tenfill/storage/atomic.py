"""Write a file so that an interrupt, a crash or a full disk leaves the earlier one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds.

    The temporary file lies beside the target and has the same suffix, since some writers choose
    a format by it. A symbolic link keeps pointing at the file, and an existing file keeps its
    permissions. A device, a pipe or an open descriptor such as /dev/stdout cannot be replaced, and
    is yielded as it is.
    """
    given = Path(path)
    if given.is_dir():
        raise _failure(errno.EISDIR, given)
    if _is_stream(given):
        yield given
        return
    target = Path(os.path.realpath(given))
    existed = target.exists()
    # A rename needs only a writable folder, so it would override a file's own protection.
    if existed and not os.access(target, os.W_OK):
        raise _failure(errno.EACCES, given)
    temporary = target.with_name(f".tenfill-{secrets.token_hex(8)}{given.suffix}")
    try:
        # The contents of a private file must not be readable while they are written.
        temporary.touch(mode=0o600 if existed else 0o666, exist_ok=False)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if existed:
            _copy_access(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(temporary)):
            raise _failure(error.errno, given) from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
    _sync_folder(target.parent)


def _failure(code: int, path: Path) -> OSError:
    """The system's error for `code`, naming the file that the user asked for."""
    return OSError(code, os.strerror(code), str(path))


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or a pipe, or names a descriptor, even one open on a plain file."""
    folder = Path(os.path.realpath(path.parent))
    names_descriptor = folder in (Path("/dev"), Path("/dev/fd")) or folder.match("/proc/*/fd")
    return path.exists() and (names_descriptor or not path.is_file())


def _copy_access(source: Path, destination: Path) -> None:
    """Give `destination` the permissions of `source`, and its group and owner where that is allowed."""
    if hasattr(os, "chown"):
        status = source.stat()
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):  # FAT and some network drives have no permissions to set.
        shutil.copymode(source, destination)


def _sync_folder(folder: Path) -> None:
    """Make the rename survive a power cut, on the systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
