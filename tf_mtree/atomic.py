"""The one writer: a file or a folder takes its place only once all of it is on disk."""

import contextlib
import errno
import hashlib
import os
import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from tf_mtree.errors import InputError

PARTIAL = ".partial-"
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
# Exactly the names that `partial_for` gives, since the folder may hold a user's files too.
_PARTIAL_NAME = re.compile(r"\.partial-(?P<pid>\d{1,9})@(?P<host>[0-9a-f]{8})-[0-9a-f]{8}.*")
_DAY = 24 * 3600
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)

_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room"),
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR), "Make its folder"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Make its folder writable"),
    **dict.fromkeys((errno.EEXIST, errno.ENOTEMPTY), "Give a name that is not taken"),
    errno.EISDIR: "Move the folder of that name",
    errno.ENAMETOOLONG: "Give a shorter name",
}


def require_local(path: Path) -> None:
    """Refuses an address such as `gs://bucket`, which `Path` takes for a folder named `gs:`."""
    if address := re.match(r"([a-z][a-z0-9]+):/", path.as_posix()):
        cause = f"this cannot be written to {address[1]}://. Give a local path, and copy it there."
        raise InputError(cause, path.as_posix().replace(":/", "://", 1))


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):  # What stopped the writing may stop this too.
        path.unlink()


def _sync(path: Path) -> None:
    """Flushes a file or a folder to its disk, as far as the file system can."""
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network drives cannot flush a folder, each with an error of its own.
        # For a file, any other error means that its content is lost.
        if not (path.is_dir() or error.errno in _UNSUPPORTED):
            raise


def publish(written: Path, path: Path) -> None:
    """Renames a finished file or folder, in such a way that a power cut leaves it whole."""
    for part in (*written.rglob("*"), written):
        _sync(part)
    if path.is_file():
        with contextlib.suppress(OSError):  # Some network drives keep no permissions.
            shutil.copymode(path, written)
    written.replace(path)
    _sync(path.parent)


@contextlib.contextmanager
def writing(path: Path, then: str = "retry") -> Iterator[None]:
    """Turns the system's errors into advice. `then` is what to do once the fault is mended."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the disk")
        cause = f"it cannot be written ({error.strerror or error}). {remedy}, and {then}."
        raise InputError(cause, str(path)) from None


@contextlib.contextmanager
def partial_for(path: Path, then: str = "retry") -> Iterator[Path]:
    """Gives a hidden name beside `path` to write under, and removes what is not published."""
    require_local(path)
    clear_abandoned(path.parent)
    # Keras and Matplotlib choose their format by the suffix.
    name = f"{PARTIAL}{os.getpid()}@{_HOST}-{uuid.uuid4().hex[:8]}{path.suffix[:16]}"
    partial = path.with_name(name)
    try:
        with writing(path, then):
            yield partial
    finally:
        _remove(partial)


@contextlib.contextmanager
def replacing(path: Path, then: str = "retry") -> Iterator[Path]:
    """Gives a name under which to write a file or a folder, which then replaces `path`."""
    with partial_for(path, then) as partial:
        yield partial
        publish(partial, path)


def clear_abandoned(folder: Path) -> None:
    """Removes what processes that were killed had begun to write in a folder."""
    with contextlib.suppress(OSError):  # A write that follows will say what is wrong here.
        for path in list(folder.glob(f"{PARTIAL}*")):
            if _is_abandoned(path):
                _remove(path)


def _is_abandoned(path: Path) -> bool:
    if not (name := _PARTIAL_NAME.fullmatch(path.name)):
        return False
    if name["host"] == _HOST and not psutil.pid_exists(int(name["pid"])):
        return True
    # Another machine's processes cannot be seen, and a container gives out the same ids again.
    try:
        return all(time.time() - p.lstat().st_mtime > _DAY for p in (path, *path.rglob("*")))
    except FileNotFoundError:  # Its process has finished meanwhile.
        return False
