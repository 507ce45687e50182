"""What the function that is being traced is for.

Neither Keras nor TensorFlow has a public way to ask, so all that relies on their insides is
here. If a name below changes, the layer takes the loop, which is right everywhere.
"""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import record

_STEP = "one_step_on_data"
_STEPS = (_STEP, "multi_step_on_data")  # How the names of `fit`'s and `predict`'s functions start.
_SAVERS = ("keras.src.export.", "tensorflow.python.saved_model.")
_exported_xla: contextvars.ContextVar[bool | None] = contextvars.ContextVar("xla", default=None)


@contextlib.contextmanager
def tracing_with_xla(enabled: bool) -> Iterator[None]:
    """Marks the functions traced inside as an export's, and overrides layers' `jit_compile`."""
    token = _exported_xla.set(enabled)
    try:
        yield
    finally:
        _exported_xla.reset(token)


def wants_xla(jit_compile: bool) -> bool:
    """A layer's `jit_compile`, unless an export overrides it."""
    override = _exported_xla.get()
    return jit_compile if override is None else override


def is_plain_export() -> bool:
    """Whether this trace is for an export of this package's, without XLA."""
    return _exported_xla.get() is False


def step_function(step: Callable[..., Any], **options: Any) -> Any:
    """`tf.function` for a step that is only ever run here, and so may hold the fused kernel."""

    def named(*arguments: Any) -> Any:
        return step(*arguments)

    named.__name__ = _STEP
    return tf.function(named, autograph=False, **options)


def call_flat(function: Any, tensors: list[tf.Tensor]) -> Any:
    """Calls a concrete function on flat arguments that fit it, which spares checking each."""
    return function._call_flat(tensors, function.captured_inputs)


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def is_saving() -> bool:
    """Whether this trace is certainly for a SavedModel."""
    if tf.executing_eagerly():
        return False
    modules = (frame.f_globals.get("__name__", "") for frame in _frames())
    return _exported_xla.get() is not None or any(name.startswith(_SAVERS) for name in modules)


def is_running() -> bool:
    """Whether this call is certainly not for a SavedModel: it is eager, or in a Keras step."""
    if tf.executing_eagerly():
        return True
    graph = tf.compat.v1.get_default_graph()
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return getattr(graph, "name", "").startswith(_STEPS)


def is_trained(tensor: tf.Tensor) -> bool:
    """Whether this tensor's gradient is likely to be asked for.

    A tape follows frozen Keras weights too, so in `fit` only the model knows which count.
    """
    if not record.should_record_backprop([tensor]):
        return False
    steps = (frame for frame in _frames() if frame.f_code.co_name == "train_step")
    model = next((frame.f_locals.get("self") for frame in steps), None)
    graph = tf.compat.v1.get_default_graph()
    if not isinstance(model, keras.Model) or getattr(graph, "name", "") != _STEP:
        return True
    sources, left = set(), [tensor.op]
    while left:
        if (op := left.pop()) not in sources:
            sources.add(op)
            left.extend(given.op for given in op.inputs)
    read = {id(outer) for outer, inner in graph.captures if inner.op in sources}
    return any(id(weight.value.handle) in read for weight in model.trainable_weights)


def may_need_gradient(tensor: tf.Tensor) -> bool:
    """Whether anything could ask for its gradient. Keras' own tape asks only for the weights'."""
    if not record.should_record_backprop([tensor]):
        return False
    step = next((frame for frame in _frames() if frame.f_code.co_name == "train_step"), None)
    is_stock = step is not None and step.f_globals["__name__"].startswith("keras.")
    tape: Any = step.f_locals.get("tape") if step and is_stock else None
    if not getattr(tape, "_recording", False):
        return True
    with tape.stop_recording():
        has_other_tape = record.should_record_backprop([tensor])
    return has_other_tape or is_trained(tensor)


def forbid_saving(reason: str) -> None:
    """Makes `tf.saved_model.save` refuse the function being traced, and all that call it."""
    graph = tf.compat.v1.get_default_graph()
    while tf.inside_function() and hasattr(graph, "mark_as_unsaveable"):
        graph.mark_as_unsaveable(reason)
        graph = graph.outer_graph


def leave_step_uncompiled() -> None:
    """Takes `jit_compile` off the Keras step that is being traced.

    `compile` asks the layers whether they support XLA, but a model that makes them in `build`
    has none yet. On a GPU it then compiles the whole step, which trees' shapes do not allow.
    """
    for frame in () if tf.executing_eagerly() else _frames():
        if frame.f_code.co_name in ("_initialize", "_create_concrete_function"):
            function, options = map(frame.f_locals.get, ("self", "tracing_options"))
            if getattr(function, "_name", "") == _STEP:
                function._jit_compile = False  # type: ignore[union-attr]
            if options and options.name == _STEP:
                options.attributes.clear()
