"""An export's lean sweep and its short way in give what the loop and the full checks give."""

import contextlib
import json
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.cells.test_conformance import CELLS, SIZE, UNITS
from tests.samples import RELATIONS, WORDS, as_ids, python, sentences
from tf_mtree.engine.forest import Forest
from tf_mtree.engine.forward import lean, merging, steps
from tf_mtree.engine.modes import exporting
from tf_mtree.exporting.direct import Direct
from tf_mtree.exporting.request import Request, sides_of, specs_of
from tf_mtree.exporting.signatures import Signatures

pytestmark = pytest.mark.slow

EXTRA = [(0, 2, "nsubj"), (1, 4, "amod")]
DAG = mt.Tree(WORDS[:5], [1, 3, 3, 4, -1], [*RELATIONS, "det", "det"], extra_edges=EXTRA)
LONE = mt.Tree(["good"], [-1], ["det"])
STARS = mt.Tree(WORDS[:3] * 6, [-1, 0, 0, 0] + [1] * 3 + [2] * 11, RELATIONS * 6)
CHAIN = mt.Tree(WORDS * 7, range(-1, 41), RELATIONS * 14)
# Each node also reads the one two below it, and the root reads the last.
LADDER = CHAIN.replace(extra_edges=[(i + 2, i, "det") for i in range(40)] + [(41, 0, "amod")])
# Its extra edges push a leaf, and then a whole subtree, further down than their parents put them.
PUSHED = mt.Tree(
    WORDS, [-1, 0, 0, 0, 1, 2], RELATIONS * 2, extra_edges=[(2, 4, "det"), (3, 5, "det")]
)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Levels and nodes then span several steps and trips, and small batches are merged."""
    monkeypatch.setattr(steps, "MOST_ROWS", 3)
    monkeypatch.setattr(steps, "FAMILY_SIZES", (2, 8))
    monkeypatch.setattr(lean, "STRIDES", (9, 3, 1))
    monkeypatch.setattr(merging, "MERGED_FROM", 16)


def layer_of(name, **options):
    options |= {"return_sequences": True, "return_state": True, "jit_compile": False}
    embedding = mt.layers.Embedding(8, SIZE, "random_normal")
    return mt.layers.Recursive(CELLS[name](), embedding=embedding, use_fused=False, **options)


def assert_as_the_loop(call, batches, is_export=True):
    expected = [call(ids) for ids in batches]
    specs = {
        k: tf.TensorSpec([None, None, 2][: x.shape.rank], x.dtype) for k, x in batches[0].items()
    }
    with exporting(False) if is_export else contextlib.nullcontext():
        traced = tf.function(call, autograph=False).get_concrete_function(specs)
    bodies = traced.graph.as_graph_def().library.function
    ops = {node.op for body in bodies for node in body.node_def}
    assert ("SegmentSum" in ops) == is_export and not ops & {"Empty", "InplaceUpdate"}
    for ids, parts in zip(batches, expected, strict=True):
        for found, wanted in zip(traced(ids), parts, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-5)


def batch(trees):
    return dict(as_ids(trees, padded=True))


@pytest.mark.parametrize("name", CELLS)
def test_every_cell_gives_the_loops_states_on_trees_and_dags(name):
    layer = layer_of(name)
    arity = getattr(layer.cell, "arity", None)
    trees = [*sentences(10, 1, arity, most=12) * 2, DAG, LONE, *[STARS] * (not arity)]
    batches = [batch(trees), batch([DAG])]
    batches.append(batch([LONE]) | {k: v * 0 for k, v in batches[1].items() if "extra" in k})
    assert_as_the_loop(lambda ids: layer(ids["tokens"], ids), batches)


@pytest.mark.parametrize("is_export", [True, False], ids=["export", "tf.function"])
@pytest.mark.parametrize("name", ["multiplicative", "users"])
@pytest.mark.parametrize("dag", [False, True], ids=["trees", "dags"])
def test_roots_and_nodes_are_the_loops_in_both_directions(name, dag, is_export):
    up, down, roots = layer_of(name), layer_of(name, go_backwards=True), layer_of(name)
    roots.return_sequences = False
    trees = [*sentences(30, 2, dag=dag, most=15) * 2, LONE, STARS, CHAIN]
    batches = [batch(trees + [PUSHED, LADDER] * dag), batch([LONE, DAG][: 1 + dag])]
    batches = [{k: x for k, x in ids.items() if k != "levels"} for ids in batches]

    def call(ids):
        return [x for layer in (up, down, roots) for x in layer(ids["tokens"], ids)]

    assert_as_the_loop(call, batches, is_export)


def test_stacked_layers_plan_a_forest_once_for_each_direction(monkeypatch):
    made, plan = [], steps._in_steps
    monkeypatch.setattr(steps, "_in_steps", lambda *given: made.append(1) or plan(*given))
    rounds, ids = mt.layers.Rounds(CELLS["child-sum"](), 2), batch([STARS])
    x = tf.one_hot(ids["tokens"], 8)
    rounds.build(x.shape, ids)
    tf.function(lambda x, ids: rounds(x, ids), autograph=False).get_concrete_function(x, ids)
    assert len(made) == 2


def test_a_subclass_with_its_own_receive_kernel_is_not_served_with_its_parents_factors():
    class Doubled(mt.cells.MultiplicativeCell):
        def receive_kernel(self):
            return 2 * super().receive_kernel()

    layer = mt.layers.Recursive(Doubled(UNITS, 4, 2), jit_compile=False)
    assert_as_the_loop(lambda ids: [layer(tf.one_hot(ids["tokens"], 8), ids)], [batch([STARS])])


@pytest.mark.parametrize("is_export", [True, False], ids=["export", "tf.function"])
def test_a_top_down_pass_from_an_initial_state_gives_the_loops_states_and_gradients(is_export):
    layer, ids = layer_of("multiplicative", go_backwards=True, readout="max"), batch([STARS, DAG])
    state = list(tf.random.stateless_normal([2, 2, UNITS], [0, 0]))

    def call(ids):
        with tf.GradientTape() as tape:
            tape.watch(state)
            nodes, h, c = layer(ids["tokens"], ids, initial_state=state)
            loss = tf.reduce_sum(tf.sin(nodes)) + tf.reduce_sum(h * c)
        gradients = tape.gradient(loss, [*state, *layer.trainable_weights])
        return [nodes, h, c, *map(tf.convert_to_tensor, gradients)]

    assert_as_the_loop(call, [ids], is_export)


def signatures_of(model):
    options = {"head": None, "from_logits": False, "output": None, "encoder": None}
    with exporting(False):
        return Signatures(model, model.input, **options, top=1, max_nodes=50)


def request_of(trees):
    side = next(iter(mt.dataset(trees, padded=True)))
    return {name: side[name] for name in ("tokens", "parents", "relations", "length")}


def test_a_pair_is_checked_once_and_trees_that_a_model_changes_are_checked_again(monkeypatch):
    made, read = [], Forest.__init__
    monkeypatch.setattr(Forest, "__init__", lambda *given: made.append(1) or read(*given))
    pairs, layer = mt.Input(pair=True), layer_of("child-sum")
    vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
    ids = vectorize(mt.layers.JoinPair()(pairs))
    cut = {"parents": keras.ops.maximum(ids["parents"], 0), "length": ids["length"]}
    both = {p + k: v for p in ("a_", "b_") for k, v in request_of([STARS, LONE]).items()}
    for trees, checks in ((ids, 1), (cut, 2)):
        model = keras.Model(pairs, mt.layers.SplitPair()(layer(ids["tokens"], trees)[1])[0])
        made.clear()
        serve = signatures_of(model).functions["serve"]
        assert len(made) == checks
    with pytest.raises(tf.errors.InvalidArgumentError, match="no root"):
        serve(both)


def test_the_short_way_gives_a_model_clean_padding_and_levels_and_names_the_row():
    pairs = mt.Input(pair=True)
    shown = {f"{s}_{k}": pairs[s][k] for s in "ab" for k in ("tokens", "parents", "levels")}
    model = keras.Model(
        pairs,
        {k: keras.layers.Identity()(v) for k, v in shown.items()}
        | {"a": keras.ops.cast(pairs["a"]["length"], "float32")},
    )
    serve, trees = signatures_of(model).functions["serve"], {"a": [STARS, LONE], "b": sentences(2)}
    request = {}
    for side in "ab":
        for key, values in request_of(trees[side]).items():
            if key != "length":
                real = tf.sequence_mask([len(tree) for tree in trees[side]], 30)
                junk = 99 if key == "parents" else "junk"
                values = tf.pad(values, [[0, 0], [0, 30 - values.shape[1]]], constant_values=junk)
                values = tf.where(real, values, junk)
            request[f"{side}_{key}"] = values
    assert Direct(Request(sides_of(pairs), specs_of(pairs), 50), request).is_usual()
    response = serve(request)
    for key in shown:
        clean = next(iter(mt.dataset(trees[key[0]], padded=True)))[key[2:]]
        np.testing.assert_array_equal(response[key], clean)
    bad = tf.tensor_scatter_nd_update(request["b_parents"], [[1, 0]], [40])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"out of range.*\[1\]"):
        serve(request | {"b_parents": bad})


CLUSTERED = """
import json, sys, tensorflow as tf
loaded = tf.saved_model.load(sys.argv[1])
for body in json.load(open(sys.argv[2])):
    request = {key: tf.constant(values) for key, values in body.items()}
    try:
        print(loaded.signatures["serving_default"](**request)["outputs"].numpy().tolist())
    except tf.errors.InvalidArgumentError as error:
        print(json.dumps(error.message))
"""


def test_an_export_answers_and_refuses_alike_under_xlas_auto_clustering(tmp_path):
    pairs = mt.Input(pair=True)
    vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
    ids = vectorize(mt.layers.JoinPair()(pairs))
    a, b = mt.layers.SplitPair()(layer_of("multiplicative")(ids["tokens"], ids)[1])
    model = keras.Model(pairs, keras.layers.Dense(2)(a - b))
    version = mt.export(model, tmp_path)
    wide = mt.Tree(["good"] * 300, [-1] + [0] * 299, ["det"] * 300)  # It takes the long way.
    batches = [[LONE], [STARS, LONE], sentences(9), [wide] + [LONE] * 30] * 2
    examples = [[mt.Pair(tree, STARS) for tree in trees] for trees in batches]
    bodies = [mt.Client(version).rest_body(each)["inputs"] for each in examples[:4]]
    bad = bodies[1] | {"b_parents": [STARS.parents, [1, 0, -1] + [2] * 15]}
    flags = {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"}
    (tmp_path / "requests.json").write_text(json.dumps([*bodies * 2, bad]))
    printed = python(CLUSTERED, version, tmp_path / "requests.json", env=os.environ | flags)
    *answers, refusal = map(json.loads, printed.splitlines())
    for answer, each in zip(answers, examples, strict=True):
        np.testing.assert_allclose(answer, model(next(iter(mt.dataset(each)))), atol=1e-5)
    assert "cycle" in refusal and "batch:] [1]" in refusal


def test_an_id_beyond_the_embedding_is_refused():
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=[*"abcdef", "good"], relations=RELATIONS)(trees)
    model = keras.Model(trees, layer_of("child-sum")(ids["tokens"], ids)[1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="input_dim=8"):
        signatures_of(model).functions["serve"](request_of([LONE]))
