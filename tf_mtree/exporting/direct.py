"""The short way for the usual request: one that is well formed, and small enough for one group.

Any other takes the long way, through `Request.from_padded`, which also words the errors.
"""

from collections.abc import Mapping

import tensorflow as tf

from tf_mtree.data.field_text import WELL_FORMED
from tf_mtree.engine.graph import on_host
from tf_mtree.exporting.groups import is_one_group
from tf_mtree.exporting.request import Request


class Direct:
    """A request's padded tensors, of trees without extra edges."""

    def __init__(self, request: Request, tensors: Mapping[str, tf.Tensor]) -> None:
        self._request, self._tensors = request, tensors
        self._widths = {p: tf.reduce_max(tensors[p + "length"]) for p in request.sides}

    def is_usual(self) -> tf.Tensor:
        """Whether the short way is open. No op here fails, whatever the request holds."""
        request, tensors = self._request, self._tensors
        with on_host():
            axes = {key: tf.unstack(tf.shape(x), x.shape.rank) for key, x in tensors.items()}
            counts = tf.stack([sizes[0] for sizes in axes.values()])
            rooms = tf.stack([axes[key][1] for key in request.fields])
            counted = (field.counted_by.removesuffix("length") for field in request.fields.values())
            widths = tf.stack([self._widths[prefix] for prefix in counted])
            lengths = tf.concat([tensors[prefix + "length"] for prefix in request.sides], 0)
            flags = [
                tf.equal(counts, tf.maximum(tf.reduce_max(counts), 1)),
                widths <= tf.minimum(rooms, request.max_nodes),
                lengths > 0,
                [is_one_group(lengths, len(request.sides))],
            ]
            for prefix, layout in request.sides.items():
                # Junk in the padding only sends a request the long way.
                for name in sorted(layout.tensors().keys() & {"features", "edge_features"}):
                    flags.append([tf.reduce_all(tf.math.is_finite(tensors[prefix + name]))])
                if layout.fields:
                    formed = tf.strings.regex_full_match(tensors[prefix + "fields"], WELL_FORMED)
                    flags.append([tf.reduce_all(formed)])
            return tf.reduce_all(tf.concat(flags, 0))

    def padded(self) -> dict[str, tf.Tensor]:
        """What `Request.padded` would give for all rows."""
        group = dict(self._tensors)
        for prefix, layout in self._request.sides.items():
            width = self._widths[prefix]
            with on_host():
                real = tf.range(width) < tf.expand_dims(group[prefix + "length"], 1)
                for name, field in layout.tensors().items():
                    if (key := prefix + name) in group:
                        mask = tf.expand_dims(real, 2) if field.inner else real
                        group[key] = tf.where(mask, group[key][:, :width], field.padding)
                        group[key].set_shape([None, None, *field.inner])
                group.setdefault(prefix + "tokens", tf.fill(tf.shape(real), ""))
        return group
