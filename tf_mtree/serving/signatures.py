"""The functions that an export serves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import Field, Layout
from tf_mtree.data.protos import parse_fields
from tf_mtree.layers.forest import Forest, refuse

MAX_EXTRA_EDGES = 1000  # In one tree. Each can cost the level computation a round.


def _tree_inputs(inputs: Any) -> list[Mapping[str, Any]]:
    """The dicts of `Input` within any nest."""
    if isinstance(inputs, Mapping):
        if "parents" in inputs:
            return [inputs]
        inputs = list(inputs.values())
    if isinstance(inputs, list | tuple):
        return [side for part in inputs for side in _tree_inputs(part)]
    return []


class Request:
    """The flat, padded tensors that stand for a model's nested inputs.

    Attributes:
        specs: By key. The keys are the names of the Keras inputs.
        sides: Each tree input's prefix and layout.
    """

    def __init__(self, inputs: Any, max_nodes: int, checked_by_model: bool) -> None:
        self.inputs, self.max_nodes, self.checked_by_model = inputs, max_nodes, checked_by_model
        self.sides: dict[str, Layout] = {}
        for side in _tree_inputs(inputs):
            sizes = {k: side[k].shape[-1] for k in ("features", "edge_features") if k in side}
            prefix = side["parents"].name.removesuffix("parents")
            self.sides[prefix] = Layout(False, **sizes, extra_edges="extra_edges" in side)
        if not self.sides:
            raise ValueError("The model's inputs hold no trees. Build it on `tf_mtree.Input()`.")
        self.specs = {
            x.name: tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name)
            for x in keras.tree.flatten(inputs)
            if x.name not in [prefix + "levels" for prefix in self.sides]
        }

    def drop_unread_tokens(self, call: Callable[[Any], Any]) -> None:
        """Spares the clients of a features-only model from sending words."""
        if not any(layout.features for layout in self.sides.values()):
            return
        traced = tf.function(lambda request: call(self.batch(request)), autograph=False)
        function = traced.get_concrete_function(self.specs)
        reached, pending = set(), [tensor.op for tensor in function.outputs]
        while pending:
            if (op := pending.pop()).name not in reached:
                reached.add(op.name)
                pending += [tensor.op for tensor in op.inputs]
        for key in {prefix + "tokens" for prefix in self.sides} - reached:
            del self.specs[key]

    def fields(self) -> dict[str, Field]:
        """The per-node and per-edge keys."""
        every = {p + n: f for p, layout in self.sides.items() for n, f in layout.fields().items()}
        return {key: field for key, field in every.items() if key in self.specs}

    def batch(self, request: Mapping[str, tf.Tensor]) -> Any:
        """Checks a request, and returns it in the form that the model takes."""
        tensors: dict[str, Any] = dict(request)
        counts = tf.stack([tf.shape(tensor)[0] for tensor in request.values()])
        cause = "All inputs must have the same first dimension, the batch, of at least 1."
        uneven = [tf.reduce_any(tf.not_equal(counts, counts[0]) | tf.equal(counts, 0))]
        tensors = refuse(uneven, None, cause, tensors)
        for prefix, layout in self.sides.items():
            names = [*layout.fields(), *layout.counts()]
            side = self._side({name: tensors.get(prefix + name) for name in names}, layout)
            tensors |= {prefix + name: tensor for name, tensor in side.items()}
        return keras.tree.map_structure(lambda x: tensors[x.name], self.inputs)

    def _side(self, side: dict[str, Any], layout: Layout) -> dict[str, Any]:
        if side["tokens"] is None:
            side["tokens"] = tf.fill(tf.shape(side["parents"]), "")
        given = {name: field for name, field in layout.fields().items() if name != "levels"}
        limits = {"length": self.max_nodes, "extra_length": MAX_EXTRA_EDGES}
        for count in layout.counts():
            kind = "nodes" if count == "length" else "extra edges"
            cause = f"Too many {kind}: `{count}` is over this export's limit of {limits[count]}."
            side[count] = refuse(side[count] > limits[count], None, cause, side[count])
            names = [name for name, field in given.items() if field.counted_by == count]
            room = tf.reduce_min([tf.shape(side[name])[1] for name in names])
            cause = f"Bad `{count}`: it is negative, or more than the entries given."
            faulty = (side[count] < 0) | (side[count] > room)
            side[count] = refuse(faulty, None, cause, side[count])
            longest = tf.reduce_max(side[count])
            side |= {name: side[name][:, :longest] for name in names}
        for name in given.keys() & {"features", "edge_features"}:
            # Layers in front of the tree layer see the padding too.
            values = tf.where(tf.sequence_mask(side["length"])[..., None], side[name], 0.0)
            faulty = ~tf.reduce_all(tf.math.is_finite(values), [1, 2])
            side[name] = refuse(faulty, None, f"`{name}` must be finite numbers.", values)
        if not self.checked_by_model:
            with tf.control_dependencies([Forest(side).levels]):
                side["length"] = tf.identity(side["length"])
        return side

    def parse(self, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        """A request from `tf.Example`s. The counts are optional there."""
        fields = self.fields()
        parsed = parse_fields(serialized, fields)
        request = {key: parsed[key].to_tensor(field.padding) for key, field in fields.items()}
        counts = {p + name: p for p, layout in self.sides.items() for name in layout.counts()}
        others = {
            key: tf.io.FixedLenFeature(
                spec.shape[1:],
                tf.int64 if spec.dtype.is_integer else spec.dtype,
                -1 if key in counts else None,
            )
            for key, spec in self.specs.items()
            if key not in fields
        }
        for key, values in tf.io.parse_example(serialized, others).items():
            dtype = self.specs[key].dtype
            request[key] = tf.saturate_cast(values, dtype) if dtype.is_integer else values
        for count, prefix in counts.items():
            keys = [
                k
                for k, f in fields.items()
                if k.startswith(prefix) and prefix + f.counted_by == count
            ]
            lengths = tf.cast(tf.stack([parsed[key].row_lengths() for key in keys]), tf.int32)
            stated = tf.where(
                tf.equal(request[count], -1), tf.reduce_max(lengths, 0), request[count]
            )
            cause = f"Bad length: {', '.join(keys)} must be equally long."
            request[count] = refuse(tf.reduce_any(lengths < stated, 0), None, cause, stated)
        return request


def answers(
    output: tf.Tensor, lengths: Any, width: Any, labels: Sequence[str] | None
) -> dict[str, Any]:
    """A model's probabilities or scores as a response. Every first dimension is the batch."""
    output = tf.cast(output, tf.float32)
    if labels is None and output.shape.rank > 1 and output.shape[-1] != 1:
        return {"outputs": output}
    per_node = output.shape.rank == 3
    if labels is None:
        answer = output[..., 0] if output.shape.rank > 1 else output
        response = {"score": answer}
    else:
        if output.shape[-1] != len(labels):
            raise ValueError(f"The model has {output.shape[-1]} columns, but {len(labels)} labels.")
        answer = tf.gather(tf.constant(labels), tf.argmax(output, -1))
        names = tf.tile(tf.constant([labels]), [tf.shape(output)[0], 1])
        response = {"label": answer, "probabilities": output, "labels": names}
    if not per_node:
        return response

    def as_requested(values: tf.Tensor) -> tf.Tensor:
        rows = tf.RaggedTensor.from_tensor(values, lengths=lengths)
        return rows.to_tensor(shape=[-1, width, *values.shape[2:]])

    response = {"node_labels": as_requested(answer)}
    if labels is not None:
        response |= {"probabilities": as_requested(output), "labels": names}
    return response
