"""Levels, sharing, tiles and what XLA makes of the loops."""

import random
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_mtree as mt
from tests import strategies
from tests.cells.test_conformance import CELLS
from tests.samples import as_ids, sentences
from tf_mtree.engine import levels
from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import Graph
from tf_mtree.engine.loop.backward import backward
from tf_mtree.engine.loop.buffers import CompiledBuffers
from tf_mtree.engine.loop.schedule import PackedPlan
from tf_mtree.engine.loop.sharing import share_subtrees
from tf_mtree.engine.loop.sweep import Sweep


def prepared(layer, inputs, trees):
    """The runner of a built layer's loop, its operands and its plan."""
    return layer._loop.prepare(layer._batch(Forest(trees), inputs))[:3]


@pytest.mark.slow
@given(strategies.trees(most=20), st.integers(0, 99))
def test_levels_in_the_graph_equal_those_in_python(tree, seed):
    rng, nodes = random.Random(seed), range(len(tree))
    extra = [(rng.choice(nodes), rng.choice(nodes), "x") for _ in range(rng.randint(1, 3))]
    child, parent = tf.constant([edge[:2] for edge in extra]).numpy().T
    assert levels.heights(tf.constant(tree.parents))[0].numpy().tolist() == list(tree.levels)
    found, stuck = levels.heights(tf.constant(tree.parents), child, parent)
    try:
        assert found.numpy().tolist() == list(tree.replace(extra_edges=extra).levels)
        assert not stuck.numpy().any()
    except mt.InputError:
        assert stuck.numpy().any()


@pytest.mark.slow
@given(st.integers(0, 9999))
def test_exactly_the_identical_subtrees_are_merged(seed):
    trees = sentences(30, seed, most=4)
    forest = Forest(as_ids(trees))
    graph = Graph(
        forest.field("tokens"), forest.levels, forest.child, forest.parent, forest.relations(4)[1]
    )

    def describe(tree, node):
        below = sorted((tree.relations[c], describe(tree, c)) for c in tree.children()[node])
        return repr((tree.tokens[node], below))

    texts = [describe(tree, node) for tree in trees for node in range(len(tree))]
    numbering = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    assert share_subtrees(graph)[1].numpy().tolist() == [numbering[text] for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multiplicative", "nary-lstm", "users"])
def test_compiled_loops_never_copy_a_buffer(name):
    """A copy in each tile would make the time quadratic in the nodes."""
    layer, ids = mt.layers.Recursive(CELLS[name]()), as_ids(sentences(4, arity=2), padded=True)
    layer.build((None, None, 2), {"parents": None})
    runner, operands, plan = prepared(layer, tf.ones([*ids["tokens"].shape, 2]), ids)
    operands = operands._replace(mask=[tf.ones([len(plan.rows), layer.cell.units])])

    @tf.function(jit_compile=True, autograph=False)
    def both_ways(operands, packed_plan):
        sweep = Sweep(runner.equations, CompiledBuffers(), operands, packed_plan.plan())
        trace = sweep.forward(keep_trace=True)[1]
        gradients = backward(sweep, trace, trace.visible[: len(layer.cell.state_size)])
        return [gradient for gradient in tf.nest.flatten(gradients) if gradient is not None]

    program = both_ways.experimental_get_compiler_ir(operands, PackedPlan.of(plan))(
        stage="optimized_hlo"
    )
    inner = program[: program.index("\nENTRY")]
    assert "f32[512," in inner
    assert not re.findall(r"f32\[(?:512|256),\d+\]\S* copy\(", inner)


@pytest.mark.slow
def test_a_sick_run_compiles_for_at_most_8_sizes(shared):
    splits = [list(mt.read(shared / "data/sick" / split)) for split in ("train", "dev", "test")]
    vectorize = mt.layers.TreeVectorization()
    vectorize.adapt(splits[0])
    embedding = mt.layers.Embedding(vectorize.vocabulary_size(), 1)
    layer = mt.layers.MTreeLSTM(2, vectorize.num_relations(), 2, embedding=embedding)
    layer.build((None, None), {"parents": None})

    @tf.function(reduce_retracing=True, autograph=False)
    def sizes(batch):
        ids = vectorize(mt.layers.JoinPair()(batch))
        _, operands, plan = prepared(layer, ids["tokens"], ids)
        return tf.stack(
            [tf.shape(x)[0] for x in (*operands.inputs, plan.rows, plan.child, plan.lanes)]
        )

    data = [mt.dataset(splits[0], batch_size=25, shuffle=True, seed=0, padded=True).repeat(3)]
    data += [mt.dataset(split, batch_size=256, padded=True) for split in splits[1:]]
    assert len(np.unique([sizes(batch) for part in data for batch in part], axis=0)) <= 8


@pytest.mark.slow
def test_batches_of_one_size_compile_once():
    """XLA also compiles anew for each value of an argument that it takes to be a constant."""
    layer = mt.layers.Recursive(CELLS["child-sum"](), use_fused=False)
    for seed in (0, 1):
        ids = as_ids(sentences(5, seed), padded=True)
        x = tf.ones([*ids["tokens"].shape, 2])
        layer(x, ids)
    runner, operands, plan = prepared(layer, x, ids)
    (function,) = runner._functions.values()
    arguments = (operands, PackedPlan.of(plan))
    program = function.experimental_get_compiler_ir(arguments)(stage="hlo")
    entry = program[program.index("\nENTRY") :]
    # An empty tensor is only a shape, and no parameter.
    filled = [tensor for tensor in tf.nest.flatten(arguments) if tensor.shape.num_elements()]
    assert entry.count(" parameter(") == len(filled)
