"""`tf.custom_gradient`, without its leak."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import enclosing_functions


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow registers each traced gradient for good, and so keeps its graph and its model.

    Here the functions being traced own the gradient, and the registry gets a weak reference.
    """

    def owned_by_graph(*arguments: Any) -> tuple[Any, Callable[..., Any]]:
        result, gradient = function(*arguments)
        if not tf.inside_function():
            return result, gradient
        # Not in a collection, which the graphs traced inside this one would copy.
        for graph in enclosing_functions():
            graph.tf_mtree_gradients = [*getattr(graph, "tf_mtree_gradients", ()), gradient]
        weak: Any = weakref.ref(gradient)
        return result, lambda *given: weak()(*given)

    return tf.custom_gradient(owned_by_graph)
