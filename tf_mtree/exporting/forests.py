"""Checks that a request's trees are trees, in the forests that the model's layers then take."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import Layout
from tf_mtree.engine.forest import STRUCTURE, Forest
from tf_mtree.layers.pairs import join_sides


def _forest_sides(sides: Mapping[str, Layout]) -> list[list[str]]:
    """The prefixes of each forest's sides. A pair makes one, as its model most likely reads it."""
    forests, left = [], list(sides)
    while left:
        first = left.pop(0)
        second = first.removesuffix("a_") + "b_"
        is_pair = first.endswith("a_") and second in left and sides[first] == sides[second]
        forests.append([first, left.pop(left.index(second))] if is_pair else [first])
    return forests


def with_forests(
    tensors: Mapping[str, tf.Tensor], sides: Mapping[str, Layout], rows: tf.Tensor
) -> tuple[dict[str, tf.Tensor], list[Forest]]:
    """Returns padded tensors with their `levels`, and the forests that check them.

    Errors name a tree by its example's entry in `rows`.
    """
    group, forests = dict(tensors), []

    def structure(prefixes: list[str]) -> dict[str, tf.Tensor]:
        each = [{k: group[p + k] for k in STRUCTURE if p + k in group} for p in prefixes]
        return join_sides(*each) if len(each) == 2 else each[0]

    for prefixes in _forest_sides(sides):
        trees = structure(prefixes)
        forests.append(forest := Forest(trees, tf.tile(rows, [len(prefixes)])))
        levels = tf.split(forest.nodes.unflatten(forest.levels, trees["parents"]), len(prefixes))
        for prefix, own in zip(prefixes, levels, strict=True):
            # A layer that follows these without a forest must not be the first to fail.
            for key in group.keys() & {prefix + "parents", prefix + "extra_edges"}:
                with tf.control_dependencies([forest.parents]):
                    group[key] = tf.identity(group[key])
            group[prefix + "levels"] = own[:, : tf.shape(group[prefix + "parents"])[1]]
        forest.stand_for(structure(prefixes))
    return group, forests


def model_inputs(inputs: Any, sides: Mapping[str, Layout], tensors: Mapping[str, Any]) -> Any:
    """Flat tensors in the nest of a model's `inputs`. Trees without `length` are made ragged."""
    given, names = dict(tensors), {x.name for x in keras.tree.flatten(inputs)}
    for prefix, layout in sides.items():
        for name, field in layout.tensors().items():
            if (count := prefix + field.counted_by) not in names and prefix + name in names:
                given[prefix + name] = tf.RaggedTensor.from_tensor(
                    given[prefix + name], given[count]
                )
    return keras.tree.map_structure(lambda x: given[x.name], inputs)
