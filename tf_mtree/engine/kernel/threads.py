"""Spreads a step's work over the cores."""

import contextlib
import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

from tf_mtree.engine.kernel.arithmetic import FLUSH_TO_ZERO, swap_float_mode

_BLAS = ThreadpoolController().select(user_api="blas").lib_controllers
# From threadpoolctl 3.8 the public setter obeys one thread only, and steps come on any of many.
_SETTERS = [getattr(blas, "_real_set_num_threads", blas.set_num_threads) for blas in _BLAS]
_jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
_lock = threading.Lock()
_helpers: list[threading.Thread] = []
_blas_threads: list[int] = []
_users = 0
_this_core: Any = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


@contextlib.contextmanager
def working(threads: int) -> Iterator[None]:
    """Readies the threads. BLAS is held to one meanwhile, since its own would fight with them."""
    global _users
    with _lock:
        if not _users:
            _blas_threads[:] = [library.get_num_threads() for library in _BLAS]
            for set_threads in _SETTERS:
                set_threads(1)
        _users += 1
        while len(_helpers) < threads - 1:
            _helpers.append(threading.Thread(target=_help, name="tf_mtree kernel", daemon=True))
            _helpers[-1].start()
    mode = swap_float_mode(FLUSH_TO_ZERO)
    try:
        with _apart() if threads > 1 and _this_core else contextlib.nullcontext():
            yield
    finally:
        swap_float_mode(mode)
        with _lock:
            _users -= 1
            if not _users:
                for set_threads, count in zip(_SETTERS, _blas_threads, strict=True):
                    set_threads(count)


@contextlib.contextmanager
def _apart() -> Iterator[None]:
    """Linux tends to wake a thread on its waker's core, where the two would only take turns."""
    allowed, here = os.sched_getaffinity(0), {_this_core()}
    for helper in _helpers:
        _hold(helper.native_id or 0, allowed - here or allowed)
    _hold(0, here)
    try:
        yield
    finally:
        _hold(0, allowed)


def _hold(thread: int, cores: set[int]) -> None:
    # A sandbox may forbid it, and a container may have lost the core since. Only speed suffers.
    with contextlib.suppress(OSError, ValueError):
        os.sched_setaffinity(thread, cores)


def spread(work: Callable[[int], object], parts: int, threads: int = 0) -> None:
    """Calls `work(part)` for each part. What a part computes must not depend on its thread.

    Parts go to whoever is free, so on a busy machine the caller waits for no thread to wake.
    At most `threads` share them; by default one for each.
    """
    if (threads := threads or parts) == 1:
        for part in range(parts):
            work(part)
        return
    left: list[Any] = [(work, part) for part in range(parts)]
    done: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    for _ in range(threads - 1):
        _jobs.put((left, done))
    _take(left, done)
    for error in [done.get() for _ in range(parts)]:
        if error:
            raise error


def _take(left: list[Any], done: Any) -> None:
    while True:
        try:
            work, part = left.pop()
        except IndexError:
            return
        try:
            work(part)
            done.put(None)
        except Exception as error:
            done.put(error)


def _help() -> None:
    swap_float_mode(FLUSH_TO_ZERO)
    while True:
        _take(*_jobs.get())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.clear)
