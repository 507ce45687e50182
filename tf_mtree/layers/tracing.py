"""Moved to `engine.modes`."""

from typing import Any

from tf_mtree.engine.modes import exporting as tracing_with_xla
from tf_mtree.engine.modes import step_function

__all__ = ["call_flat", "step_function", "tracing_with_xla"]


def call_flat(function: Any, tensors: list[Any]) -> Any:
    """Calls a concrete function."""
    return function(*tensors)
