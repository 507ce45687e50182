"""What an export gives: a model's outputs as labels, scores and named tensors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_mtree.engine.forest import refuse
from tf_mtree.exporting.groups import widened
from tf_mtree.heads import Head, Scores

_FREE_BYTES = 2**28
_MOST_INFLATION = 16
_STRING_BYTES = 24


def by_name(outputs: Any, listed: Sequence[str] = ()) -> dict[str, tf.Tensor]:
    """A model's outputs as a flat dict, in `tf.nest`'s order. `listed` names those of a list."""
    if isinstance(outputs, list | tuple):
        names = getattr(outputs, "_fields", listed)  # A named tuple has its own.
        if len(set(names)) != len(outputs):
            names = [f"output_{number}" for number in range(len(outputs))]
        return _flat(dict(zip(names, outputs, strict=True)))
    if isinstance(outputs, Mapping):
        return _flat({name: outputs[name] for name in sorted(outputs)})
    return {"": outputs}


def _flat(parts: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    flat = {}
    for name, part in parts.items():
        for inner, output in by_name(part).items() if part is not None else ():
            if (key := f"{name}_{inner}" if inner else str(name)) in flat:
                raise ValueError(f"Two outputs would be served as `{key}`. Rename one.")
            flat[key] = output
    return flat


def servable(output: Any, count: tf.Tensor, double: bool = False) -> tf.Tensor:
    """A signature has no ragged tensors, and Serving wants a row for each of `count` examples."""
    output = output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
    output = tf.cast(output, tf.float32) if output.dtype.is_floating and not double else output
    return tf.fill([count], output) if output.shape.rank == 0 else output


def is_per_node(spec: Any) -> bool:
    """Whether an output's width depends on the trees."""
    return not spec.shape[1:].is_fully_defined()


def check_room(specs: Mapping[str, tf.TensorSpec], sizes: tf.Tensor) -> tf.Tensor:
    """Returns `sizes`, unless per-node outputs would be large and nearly all padding."""
    wide = [spec for spec in specs.values() if is_per_node(spec)]
    if not wide:
        return sizes
    a_node = _STRING_BYTES + sum(4 * math.prod(filter(None, spec.shape[1:])) for spec in wide)
    nodes = tf.cast(sizes, tf.int64)
    cells = tf.size(nodes, tf.int64) * tf.reduce_max(nodes)
    allowed = tf.maximum(_MOST_INFLATION * tf.reduce_sum(nodes), _FREE_BYTES // a_node)
    cause = (
        "Too much padding: per-node answers are as wide as the largest tree. "
        "Send that tree in a request of its own."
    )
    return refuse((cells > allowed) & tf.equal(nodes, tf.reduce_max(nodes)), None, cause, sizes)


def answers(output: tf.Tensor, lengths: tf.Tensor, width: Any, head: Head | None) -> dict[str, Any]:
    """A model's main output as a response. Every first dimension is the batch."""
    output = output if output.dtype.is_floating else tf.cast(output, tf.float32)
    if head is None:
        if output.shape.rank > 1 and output.shape[-1] != 1:
            return {"outputs": output}
        head, output = Scores(), output if output.shape.rank > 1 else output[:, None]
    if output.shape.rank != 3:
        return head.served(output)
    output = widened(output[:, :width], tf.stack([0, width, 0]))
    real = tf.sequence_mask(lengths, tf.shape(output)[1])
    served = head.served(tf.where(real[..., None], output, tf.zeros_like(output)))
    answer = served.pop(head.key)
    real = real if answer.shape.rank == 2 else real[..., None]
    return served | {"node_labels": tf.where(real, answer, tf.zeros_like(answer))}


def top_classes(probabilities: tf.Tensor, names: list[str], count: int) -> dict[str, Any]:
    """The likeliest classes of each tree or node, the best first."""
    best = tf.math.top_k(probabilities, min(count, len(names)))
    return {"labels": tf.gather(names, best.indices), "probabilities": best.values}
