"""Merges the small identical subtrees of a large request. It hashes, so it is for SavedModels."""

import tensorflow as tf

from tf_mtree.engine.graph import Graph, on_host
from tf_mtree.engine.levels import heights
from tf_mtree.engine.loop.sharing import share_subtrees

MERGED_FROM = 1024  # Nodes. With fewer, hashing costs more than it saves.
_TALLEST = 3


def merged_by_depth(graph: Graph, parents: tf.Tensor) -> tuple[Graph, tf.Tensor]:
    """Returns a forest's graph of distinct subtrees, and each old node's index in it.

    Inner nodes merge only within a level, so each still reads only the level before its own.
    """

    # Inlined, each of its ops would cost a little even where it does not run.
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def merge(graph: Graph, parents: tf.Tensor) -> tuple[Graph, tf.Tensor]:
        with on_host():
            tall = heights(parents)[0]
            keys = tf.stack([graph.rows, graph.levels * tf.minimum(tall, 1)], 1)
            keyed = graph._replace(rows=tf.unique(tf.bitcast(keys, tf.int64)).idx, levels=tall)
            shared, merged = share_subtrees(keyed, _TALLEST)
            rows, levels = (
                tf.math.unsorted_segment_max(x, merged, tf.size(shared.rows))
                for x in (graph.rows, graph.levels)
            )
            return shared._replace(rows=rows, levels=levels), merged

    size = tf.size(parents)
    same = graph, tf.range(size)
    return tf.cond(size >= MERGED_FROM, lambda: merge(graph, parents), lambda: same)
