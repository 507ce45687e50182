"""A traced gradient lives as long as its function, and no longer."""

import gc
import weakref

import pytest
import tensorflow as tf

import tf_mtree as mt


@pytest.mark.skipif(
    tf.__version__.startswith("2.21."), reason="its tf.custom_gradient keeps the result itself"
)
@pytest.mark.parametrize("use_fused", [True, False])
@pytest.mark.slow
def test_a_traced_layer_is_freed_with_its_function(use_fused):
    layer = mt.layers.Recursive(mt.cells.ChildSumCell(2), use_fused=use_fused, jit_compile=False)
    x, trees = tf.ones([1, 2, 3]), {"parents": tf.ragged.constant([[1, -1]])}
    layer.build(x.shape, trees)
    function = tf.function(layer, autograph=False).get_concrete_function(x, trees)
    gc.collect()
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x, trees)
    assert tf.norm(tape.gradient(y, x)) > 0

    held = [weakref.ref(layer.cell), weakref.ref(function.graph)]
    del layer, function, tape, y
    gc.collect()
    assert [reference() for reference in held] == [None, None]
