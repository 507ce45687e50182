"""How the kernel's functions are compiled and cached.

This file relies on Numba's insides: its own cache fails the run on a damaged file or a full disk,
and has no public way to be replaced. `requirements.txt` therefore bounds Numba's version.
"""

import contextlib
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.extending import register_jitable

log = logging.getLogger(__name__)

# Only the fused multiply-add of `fastmath`: its other flags would let a NaN disappear.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
_SOURCES = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))


class _Cache(caching.FunctionCache):
    """A damaged file or a full disk costs the time to compile, and never the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def compiled(signature: Any = None, allocates: bool = False) -> Callable[[Any], Any]:
    """For a function that Python calls. It runs without the GIL, and is cached on disk."""

    def decorate(function: Any) -> Any:
        # Numba watches only a function's own file, and names its cache after the function.
        function.__qualname__ += "_" + hashlib.sha256(_SOURCES).hexdigest()[:8]
        # Without its runtime, a slice of an array costs no reference counting.
        options: Any = _OPTIONS | {"nogil": True, "_nrt": allocates, "no_cfunc_wrapper": True}
        dispatcher = numba.njit(**options)(function)
        with contextlib.suppress(RuntimeError):  # There is no folder that can be written.
            dispatcher._cache = _Cache(function)  # `cache=True` would set Numba's own class.
        if signature:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate


def inlined(function: Any) -> Any:
    """For a function that only compiled code calls."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def summing(function: Any) -> Any:
    """As `inlined`, for a sum whose terms may be added in any order, so that it vectorises."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return register_jitable(forceinline=True, _nrt=False, **options)(function)


class _Notice(event.Listener):
    """Tells the user why the first step takes long. A cached function raises no event."""

    given = False

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"]
        if not self.given and (function.__module__ or "").startswith(__package__):
            self.given, often = True, "once on this machine"
            if not function.stats.cache_path:
                often = "in every process, until NUMBA_CACHE_DIR names a folder that it can write"
            log.warning("Compiling the CPU kernel. It takes about 15 s, %s.", often)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
