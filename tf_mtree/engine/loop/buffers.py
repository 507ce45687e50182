"""In-place updates of a loop's buffers.

No stock op is in place both with and without XLA, and a copy per tile would make the sweep
quadratic. So each mode has its own ops, chosen when the loop is traced. All have the
semantics of values: TensorFlow reuses a buffer only if nothing else holds it.

This file imports a private module, because XLA's `dynamic_slice` and `dynamic_update_slice` have no
public names. `requirements.txt` therefore bounds TensorFlow's version.
"""

from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tf_mtree.engine.graph import take


class CompiledBuffers:
    """Under XLA every buffer is a tensor, and the compiler removes the copies."""

    def window(self, buffer: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        """Reads `length` rows from `start` on."""
        # With `tf.slice`, XLA would compile again for each value that a start derives from.
        rest = buffer.shape[1:].as_list()
        rows = xla.dynamic_slice(buffer, [start] + [0] * len(rest), [length, *rest])
        return tf.ensure_shape(rows, [None, *rest])

    def write(self, buffer: tf.Tensor, start: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Overwrites the rows from `start` on."""
        corner = tf.stack([start] + [0] * (buffer.shape.rank - 1))
        written = xla.dynamic_update_slice(buffer, values, corner)
        return tf.ensure_shape(written, buffer.shape)

    def open_sum(self, initial: tf.Tensor) -> Any:
        """Starts a running sum of rows."""
        return initial

    def add(self, total: Any, indices: tf.Tensor, values: tf.Tensor) -> Any:
        """Adds rows to a running sum; indices may repeat."""
        return tf.tensor_scatter_nd_add(total, indices[:, None], values)

    def read(self, total: Any, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        """Reads consecutive rows of a running sum."""
        return self.window(total, start, length)

    def close_sum(self, total: Any) -> tf.Tensor:
        """Returns a running sum as a tensor."""
        return total


class PlainBuffers(CompiledBuffers):
    """Without XLA, strided writes reuse their input, and a `TensorArray` holds running sums."""

    def window(self, buffer: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return buffer[start : start + length]

    def write(self, buffer: tf.Tensor, start: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        written = tf.raw_ops.TensorStridedSliceUpdate(
            input=buffer,
            begin=[start],
            end=[start + tf.shape(values)[0]],
            strides=[1],
            value=values,
        )
        return tf.ensure_shape(written, buffer.shape)

    def open_sum(self, initial: tf.Tensor) -> Any:
        rows = tf.TensorArray(initial.dtype, tf.shape(initial)[0], element_shape=initial.shape[1:])
        return rows.unstack(initial)

    def add(self, total: Any, indices: tf.Tensor, values: tf.Tensor) -> Any:
        distinct, which = tf.unique(indices)
        summed = tf.math.unsorted_segment_sum(values, which, tf.size(distinct))
        return total.scatter(distinct, total.gather(distinct) + summed)

    def read(self, total: Any, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return total.gather(tf.range(start, start + length))

    def close_sum(self, total: Any) -> tf.Tensor:
        return total.stack()


def take_all(tables: Any, indices: tf.Tensor) -> Any:
    """Gathers the same rows from every tensor of a nest."""
    return tf.nest.map_structure(lambda table: take(table, indices), tables)
