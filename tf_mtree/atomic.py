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
_OWNER = re.compile(rf"{re.escape(PARTIAL)}(\d{{1,9}})(?:@(\w+))?(?:-.*)?")
_DAY = 24 * 3600

_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room"),
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR), "Make its folder"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Make its folder writable"),
    errno.EISDIR: "Move the folder of that name",
    errno.ENAMETOOLONG: "Give a shorter name",
}


def require_local(path: Path) -> None:
    """`Path` takes `gs://bucket` for a folder named `gs:`."""
    if address := re.match(r"([a-z][a-z0-9]+):/", path.as_posix()):
        cause = f"this cannot be written to {address[1]}://. Give a local path, and copy it there."
        raise InputError(cause, path.as_posix().replace(":/", "://", 1))


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):  # What stopped the writing may stop this too.
        path.unlink()


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(written: Path, path: Path) -> None:
    """Renames a finished file or folder, in such a way that a power cut leaves it whole."""
    for part in (*written.rglob("*"), written):
        _sync(part)
    if path.is_file():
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
def replacing(path: Path, then: str = "retry") -> Iterator[Path]:
    """Gives a name under which to write a file or a folder, which then replaces `path`."""
    require_local(path)
    # Keras and Matplotlib choose their format by the suffix.
    name = f"{PARTIAL}{os.getpid()}@{_HOST}-{uuid.uuid4().hex[:8]}{path.suffix[:16]}"
    partial = path.with_name(name)
    try:
        with writing(path, then):
            yield partial
            publish(partial, path)
    finally:
        _remove(partial)


def clear_abandoned(folder: Path) -> None:
    """Removes what processes that were killed had begun to write in a folder."""
    for path in folder.glob(f"{PARTIAL}*"):
        if not (owner := _OWNER.fullmatch(path.name)):
            continue
        with contextlib.suppress(FileNotFoundError):  # Its process may finish meanwhile.
            # The folder may be shared with another machine, whose processes cannot be seen.
            is_old = time.time() - path.lstat().st_mtime > _DAY
            if not psutil.pid_exists(int(owner[1])) if owner[2] in (None, _HOST) else is_old:
                _remove(path)
