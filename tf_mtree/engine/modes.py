"""What a trace is for, which decides between the kernel, the loop and the forward-only sweep.

All three give the same states. They differ in where their graph can run: the kernel is a Python
op, which only this process has.
"""

import contextlib
import contextvars
import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


class Mode(enum.Enum):
    """What the caller has said of the function that is being traced."""

    UNKNOWN = enum.auto()
    STEP = enum.auto()  # It runs in this process, and is never saved.
    EXPORT = enum.auto()  # It is saved for a server without XLA.
    XLA_EXPORT = enum.auto()


_mode = contextvars.ContextVar("mode", default=Mode.UNKNOWN)


@contextlib.contextmanager
def _declared(mode: Mode) -> Iterator[None]:
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)


def exporting(xla: bool) -> contextlib.AbstractContextManager[None]:
    """Marks the functions traced inside as an export's, and overrides layers' `jit_compile`."""
    return _declared(Mode.XLA_EXPORT if xla else Mode.EXPORT)


def step_function(step: Callable[..., Any], **options: Any) -> Any:
    """`tf.function` for a step that is never saved, and so may hold the fused kernel."""

    def declared(*arguments: Any) -> Any:
        with _declared(Mode.STEP):
            return step(*arguments)

    return tf.function(declared, autograph=False, **options)


def current() -> Mode:
    """The mode of this call. Eager calls are steps, and so is what `Strategy.run` calls.

    Keras' `fit`, `evaluate` and `predict` go through `Strategy.run` even on one device.
    """
    if (mode := _mode.get()) is not Mode.UNKNOWN:
        return mode
    is_step = tf.executing_eagerly() or tf.distribute.get_replica_context() not in _outside_steps()
    return Mode.STEP if is_step else Mode.UNKNOWN


@functools.cache
def _outside_steps() -> tuple[Any, ...]:
    """The replica context within a strategy's scope, and that where there is no strategy."""
    with tf.Graph().as_default():
        return None, tf.distribute.get_replica_context()


def is_exporting() -> bool:
    """Whether this trace is for `export`."""
    return current() in (Mode.EXPORT, Mode.XLA_EXPORT)


def may_be_converted() -> bool:
    """Whether this trace may go to ONNX or LiteRT.

    Keras' `model.export` traces a plain `tf.function`, which nothing tells from a user's own.
    """
    return current() is Mode.UNKNOWN


def is_forward_only(training: bool = False) -> bool:
    """Whether the forward-only sweep answers in this trace, unless the kernel does."""
    return current() is Mode.EXPORT or (may_be_converted() and not training)


def has_gpu() -> bool:
    """Whether layers run on a GPU by default."""
    return bool(tf.config.list_logical_devices("GPU"))
