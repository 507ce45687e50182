"""What an export takes: padded tensors or `tf.Example`s, checked before anything is padded."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_mtree.data.field_text import WELL_FORMED
from tf_mtree.data.layout import Field, Layout
from tf_mtree.data.protos import parse_fields
from tf_mtree.engine.forest import refuse
from tf_mtree.exporting.versions import MAX_EXTRA_EDGES


class _Given(NamedTuple):
    """One field's rows, each of which may run on past its real entries."""

    values: tf.Tensor  # [entries, ...]
    room: tf.Tensor  # [batch] how many entries each row has


def _tree_inputs(inputs: Any) -> list[Mapping[str, Any]]:
    """The dicts of `Input` within any nest."""
    if isinstance(inputs, Mapping):
        if "parents" in inputs:
            return [inputs]
        inputs = list(inputs.values())
    if isinstance(inputs, list | tuple):
        return [side for part in inputs for side in _tree_inputs(part)]
    return []


def sides_of(inputs: Any) -> dict[str, Layout]:
    """The prefix and the layout of each tree input among a model's inputs."""
    sides = {}
    for side in _tree_inputs(inputs):
        if "tokens" in side and side["tokens"].dtype != "string":
            raise ValueError(
                "An export takes words, and this model takes ids. Put its vocabulary in front: "
                "`trees = mt.Input(); keras.Model(trees, model(vectorize(trees)))`."
            )
        sizes = {k: side[k].shape[-1] for k in ("features", "edge_features", "about") if k in side}
        prefix = side["parents"].name.removesuffix("parents")
        sides[prefix] = Layout(
            False, **sizes, **{name: name in side for name in ("extra_edges", "tags", "fields")}
        )
    if not sides:
        raise ValueError("The model's inputs hold no trees. Build it on `tf_mtree.Input()`.")
    return sides


def specs_of(inputs: Any) -> dict[str, tf.TensorSpec]:
    """What a request holds for a model's nested inputs, as a flat dict under their names.

    It has the trees' counts and not their `levels`, whichever of them the model takes.
    """
    flat = keras.tree.flatten(inputs)
    specs = {x.name: tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name) for x in flat}
    for prefix, layout in sides_of(inputs).items():
        specs.pop(prefix + "levels", None)
        for key in (prefix + name for name in layout.counts()):
            specs.setdefault(key, tf.TensorSpec([None], tf.int32, key))
    return specs


class Request:
    """The inputs of a signature. Both of its forms become a batch of ragged tensors.

    Their sizes and values are checked here, and the shapes of their trees by `with_forests`.

    Attributes:
        sides: Each tree input's prefix and layout.
        specs: What a client sends, by key.
        fields: Those of the keys that have an entry for each node or edge.
    """

    def __init__(
        self, sides: dict[str, Layout], specs: Mapping[str, tf.TensorSpec], max_nodes: int
    ) -> None:
        self.sides, self.max_nodes = sides, max_nodes
        self._every: dict[str, Field] = {
            prefix + name: field._replace(counted_by=prefix + field.counted_by)
            for prefix, layout in sides.items()
            for name, field in layout.tensors().items()
            if name != "levels"
        }
        self.specs = dict(specs)
        self.fields = {key: field for key, field in self._every.items() if key in self.specs}

    def from_padded(self, request: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        """The batch in tensors of `specs`, whose padding may hold anything."""
        tensors = _same_count(request)

        def given(padded: tf.Tensor) -> _Given:
            count, width = tf.unstack(tf.shape(padded)[:2], 2)
            values = tf.reshape(padded, [count * width, *padded.shape[2:]])
            return _Given(values, tf.fill([count], width))

        return self._checked(tensors | {key: given(tensors[key]) for key in self.fields})

    def from_examples(self, serialized: tf.Tensor) -> dict[str, Any]:
        """The batch in `tf.Example`s. The counts are optional there."""
        serialized = _same_count({"examples": serialized})["examples"]
        counts = {field.counted_by for field in self.fields.values()}
        others = {key: spec for key, spec in self.specs.items() if key not in self.fields}
        features = {key: _feature(spec, key in counts) for key, spec in others.items()}
        tensors: dict[str, Any] = {}
        for key, values in tf.io.parse_example(serialized, features).items():
            cast = tf.saturate_cast if others[key].dtype.is_integer else tf.cast
            tensors[key] = cast(values, others[key].dtype)
        for key, rows in parse_fields(serialized, self.fields).items():
            tensors[key] = _Given(rows.values, tf.cast(rows.row_lengths(), tf.int32))
        for count in sorted(counts):
            keys = self._counted_by(count)
            rooms = tf.stack([tensors[key].room for key in keys])
            stated = tf.where(tf.equal(tensors[count], -1), tf.reduce_max(rooms, 0), tensors[count])
            cause = f"Bad length: {', '.join(keys)} must be equally long."
            tensors[count] = refuse(tf.reduce_any(rooms < stated, 0), None, cause, stated)
        return self._checked(tensors)

    def sizes(self, batch: Mapping[str, Any]) -> tf.Tensor:
        """How wide each example is once it is padded."""
        counts = sorted({field.counted_by for field in self.fields.values()})
        return tf.reduce_max([batch[count] for count in counts], 0)

    def padded(self, batch: Mapping[str, Any], rows: tf.Tensor) -> dict[str, tf.Tensor]:
        """Some rows of a checked batch, padded to the widest of them."""
        group = {key: tf.gather(values, rows) for key, values in batch.items()}
        for key, field in self._every.items():
            if key in group:
                group[key] = group[key].to_tensor(field.padding, shape=[None, None, *field.inner])
        return group

    def _counted_by(self, count: str) -> list[str]:
        return [key for key, field in self.fields.items() if field.counted_by == count]

    def _checked(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """The whole request is checked at once, so that an error names the client's own row."""
        limits = {"length": self.max_nodes, "extra_length": MAX_EXTRA_EDGES}
        for prefix, layout in self.sides.items():
            for name in layout.counts():
                tensors |= self._trimmed(tensors, prefix + name, name, limits[name])
            parents = tensors[prefix + "parents"]
            faults = {}
            for name in sorted(layout.tensors().keys() & {"features", "edge_features"}):
                finite = tf.reduce_all(tf.math.is_finite(tensors[prefix + name].values), 1)
                faults[f"`{name}` must be finite numbers."] = ~finite
            if layout.fields:
                formed = tf.strings.regex_full_match(tensors[prefix + "fields"].values, WELL_FORMED)
                cause = "A node's `fields` must be UTF-8 lines, each of a name, a tab and a value."
                faults[cause] = ~formed
            for cause, faulty in faults.items():
                trees = tf.cast(parents.value_rowids(), tf.int32)
                tensors[prefix + "length"] = refuse(
                    faulty, trees, cause, tensors[prefix + "length"]
                )
            if prefix + "tokens" not in tensors:
                tensors[prefix + "tokens"] = parents.with_values(tf.fill([tf.size(parents)], ""))
        return tensors

    def _trimmed(self, tensors: dict[str, Any], key: str, name: str, limit: int) -> dict[str, Any]:
        """The count under `key`, and the real entries of the fields that it counts."""
        kind = "nodes" if name == "length" else "extra edges"
        cause = f"Too many {kind}: `{name}` is over this export's limit of {limit}."
        lengths = refuse(tensors[key] > limit, None, cause, tensors[key])
        given = {field: tensors[field] for field in self._counted_by(key)}
        room = tf.reduce_min([field.room for field in given.values()], 0)
        least = int(name == "length")
        cause = f"Bad `{name}`: it must be at least {least}, and no more than the entries given."
        lengths = refuse((lengths < least) | (lengths > room), None, cause, lengths)
        trimmed = {key: lengths}
        for field, (values, room) in given.items():
            starts = tf.cumsum(room, exclusive=True)
            real = tf.ragged.range(starts, starts + lengths)
            trimmed[field] = real.with_values(tf.gather(values, real.values))
        return trimmed


def _same_count(request: Mapping[str, tf.Tensor]) -> dict[str, Any]:
    counts = tf.stack([tf.shape(tensor)[0] for tensor in request.values()])
    cause = "All inputs must have the same first dimension, the batch, of at least 1."
    uneven = [tf.reduce_any(tf.not_equal(counts, counts[0]) | tf.equal(counts, 0))]
    return refuse(uneven, None, cause, dict(request))


def _feature(spec: tf.TensorSpec, optional: bool) -> Any:
    """How an input that has no entry for each node lies in a `tf.Example`."""
    dtype = tf.float32 if spec.dtype.is_floating else tf.int64
    dtype = tf.string if spec.dtype == tf.string else dtype
    if spec.shape[1:].is_fully_defined():
        return tf.io.FixedLenFeature(spec.shape[1:], dtype, -1 if optional else None)
    raise ValueError(
        f"The input `{spec.name}` has the shape {spec.shape}, and only trees may vary in size. "
        "Give it a fixed shape, or make it the trees' `features`."
    )
