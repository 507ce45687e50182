"""A whole batch of trees or DAGs as one flat graph."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf


class Graph(NamedTuple):
    """Nodes and edges, all int32. States flow along each edge from `child` to `parent`."""

    rows: tf.Tensor  # [nodes] each node's row in the input table
    levels: tf.Tensor  # [nodes] at least 0, and higher at an edge's parent than at its child
    child: tf.Tensor  # [edges]
    parent: tf.Tensor  # [edges]
    edge_rows: tf.Tensor  # [edges] each edge's row in the edge table

    def reversed(self) -> "Graph":
        """Turns every edge round, for a top-down pass."""
        levels = tf.reduce_max(self.levels) - self.levels
        return self._replace(levels=levels, child=self.parent, parent=self.child)


@contextlib.contextmanager
def unclustered() -> Iterator[None]:
    """A scope that XLA's auto-clustering leaves alone. The bodies of loops each need their own.

    XLA pads a tensor whose size depends on the data, and some ops then see the padded size. It
    would also compile anew for nearly every batch.
    """
    if tf.executing_eagerly():
        yield
    else:
        with tf.xla.experimental.jit_scope(compile_ops=False):
            yield


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """A scope for small integer ops, each of which would cost a GPU a launch and two copies."""
    with tf.device("/device:CPU:0"), unclustered():
        yield


def enclosing_functions() -> Iterator[Any]:
    """The graph of the function being traced, and those of the functions that it is traced in."""
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        yield graph
        graph = graph.outer_graph


def once(name: str, make: Callable[[], Any], *tensors: Any) -> Any:
    """What `make` gave in this graph for the same name and the very same tensors, or now gives.

    It is for integers and strings only, since a gradient tape that started later would not know
    the result.
    """
    is_fixed = all(isinstance(x, tf.Tensor | tf.RaggedTensor | None) for x in tensors)
    if not (is_fixed and tf.inside_function()):
        return make()
    graph = next(enclosing_functions())
    made = graph.tf_mtree_made = getattr(graph, "tf_mtree_made", {})
    if (key := (name, *map(id, tensors))) not in made:
        made[key] = make(), tensors  # While they are kept, no other tensor gets their ids.
    return made[key][0]


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather` on the first axis, as a single op."""
    return tf.raw_ops.Gather(params=values, indices=indices)


def where_true(flags: tf.Tensor) -> tf.Tensor:
    """The indices at which a vector is true."""
    return tf.cast(tf.reshape(tf.where(flags), [-1]), tf.int32)


def stable_order(keys: tf.Tensor) -> tf.Tensor:
    """The indices that sort `keys`; `top_k` promises to keep ties in order."""
    return tf.math.top_k(-keys, tf.size(keys)).indices
