"""How many steps Keras takes in one call, which is faster but hides them from callbacks."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras

# Keras spends a few milliseconds in Python on each call, half of a small batch's step.
STEPS_PER_EXECUTION = 32
_HOOKS = [f"on_{kind}batch_{when}" for kind in ("", "train_", "test_") for when in ("begin", "end")]


def _counts_batches(callback: keras.callbacks.Callback) -> bool:
    """Whether a callback may depend on being told of every batch."""
    frequency = getattr(callback, "update_freq", getattr(callback, "save_freq", None))
    # Keras-Tuner adds one that has every hook, and passes them on to methods that do nothing.
    is_idle = isinstance(callback, keras.callbacks.ProgbarLogger) or hasattr(callback, "tuner")
    if frequency == "epoch" or is_idle or getattr(callback, "skips_batches", False):
        return False
    plain = keras.callbacks.Callback
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(plain, hook)
        for hook in _HOOKS
    )


@contextlib.contextmanager
def paced(model: Any, callbacks: Sequence[Any], *counts: int | None) -> Iterator[None]:
    """Takes fewer steps at once where Keras would round a count up, or a callback miss some."""

    def execute(steps: int) -> None:
        if steps != model.steps_per_execution:
            model.steps_per_execution = steps
            model.train_function = model.test_function = None

    usual = model.steps_per_execution
    is_watched = usual == STEPS_PER_EXECUTION and any(map(_counts_batches, callbacks))
    execute(1 if is_watched else math.gcd(usual, *filter(None, counts)))
    try:
        yield
    finally:
        execute(usual)


def callback_list(callbacks: Any) -> list[keras.callbacks.Callback]:
    """From nothing, one callback, several, or a `CallbackList`."""
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return list(callbacks.callbacks)
    return keras.tree.flatten(callbacks) if callbacks else []
