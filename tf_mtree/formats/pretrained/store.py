"""Sentences' vectors on disk, so that memory holds only those of a batch."""

import contextlib
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from tf_mtree.errors import InputError


class Store:
    """A table of bytes by key in SQLite, which threads and processes may share.

    Args:
        path: The cache's file.
        keep: Whether what is added goes there, and not to a temporary file that ends with this.
    """

    def __init__(self, path: Path, keep: bool) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._used():
            if keep:
                path.parent.mkdir(parents=True, exist_ok=True)
            files = [str(path)] if keep else ["", *[str(path)] * path.exists()]
            self._files = [sqlite3.connect(f, timeout=60, check_same_thread=False) for f in files]
            for file in self._files:
                weakref.finalize(self, file.close)
                file.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, value)")

    @contextlib.contextmanager
    def _used(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            cause = f"the cache cannot be used ({error}). Make room, delete it, or set MTREE_CACHE."
            raise InputError(cause, str(self._path)) from None

    def _first(self, column: str, key: bytes) -> tuple[bytes] | None:
        query = f"SELECT {column} FROM vectors WHERE key=?"
        with self._used():
            return next((row for f in self._files for row in f.execute(query, [key])), None)

    def __contains__(self, key: bytes) -> bool:
        return self._first("key", key) is not None

    def __getitem__(self, key: bytes) -> bytes:
        if (row := self._first("value", key)) is None:
            raise KeyError(key)
        return row[0]

    def add(self, rows: Iterable[tuple[bytes, bytes]]) -> None:
        """Adds keys and values in one transaction. A key that is there keeps its value."""
        with self._used(), self._files[0] as file:
            file.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
