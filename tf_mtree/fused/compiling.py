"""How the kernel's functions are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

log = logging.getLogger(__name__)

# Only the fused multiply-add of `fastmath`: its other flags would let a NaN disappear.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
_MODULES = ("compiling", "blocks", "arithmetic", "plan", "equations", "sweep")
_SOURCES = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _MODULES)


def compiled(signature: Any = None, allocates: bool = False) -> Callable[[Any], Any]:
    """For a function that Python calls. It runs without the GIL, and is cached on disk."""

    def decorate(function: Any) -> Any:
        # Numba watches only a function's own file, and names its cache after the function.
        function.__qualname__ += "_" + hashlib.sha256(_SOURCES).hexdigest()[:8]
        # Without its runtime, a slice of an array costs no reference counting.
        options: Any = _OPTIONS | {"nogil": True, "_nrt": allocates, "no_cfunc_wrapper": True}
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            return numba.njit(signature, **options)(function)

    return decorate


def inlined(function: Any) -> Any:
    """For a function that only compiled code calls."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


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
