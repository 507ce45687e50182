"""Keras' `model.export` to ONNX and to LiteRT, in the real runtimes and against Keras' numbers."""

import keras
import numpy as np
import pytest

import tf_mtree as mt
from tests.cells.test_conformance import CELLS, SIZE, UNITS
from tests.samples import RELATIONS, WORDS, as_ids, sentences
from tests.serving.test_lean import CHAIN, DAG, LADDER, LONE, PUSHED, STARS
from tf_mtree.engine.forward import lean, steps

onnxruntime = pytest.importorskip("onnxruntime")
litert = pytest.importorskip("ai_edge_litert.interpreter")
pytest.importorskip("tf2onnx")
pytestmark = pytest.mark.slow

layers = mt.layers


def in_onnx(model, folder):
    model.export(folder / "model.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda arrays: session.run(None, arrays)


def in_litert(model, folder):
    model.export(folder / "model.tflite", format="litert", verbose=False)
    assert b"Flex" not in (folder / "model.tflite").read_bytes()  # The prefix of Select TF ops.
    run = litert.Interpreter(str(folder / "model.tflite")).get_signature_runner()
    return lambda arrays: list(
        map(run(**arrays).get, map("output_{}".format, range(len(model.outputs))))
    )


@pytest.fixture(scope="module", params=[in_onnx, in_litert], ids=["onnx", "litert"])
def convert(request, tmp_path_factory):
    def converted(model):
        rng = np.random.default_rng(0)
        model.set_weights([rng.normal(0, 0.5, weight.shape) for weight in model.weights])
        sides = model.input if "a" in model.input else None
        first = [DAG] if "extra_edges" in model.input else [LONE]
        # Keras exports to ONNX only a model that has run.
        model(
            {k: batch_for(v, first) for k, v in sides.items()}
            if sides
            else batch_for(model.input, first)
        )
        with pytest.MonkeyPatch.context() as patch:  # Small batches then take many steps and trips.
            patch.setattr(steps, "MOST_ROWS", 5)
            patch.setattr(steps, "FAMILY_SIZES", (2, 8))
            patch.setattr(lean, "STRIDES", (9, 3, 1))
            return request.param(model, tmp_path_factory.mktemp("converted"))

    return converted


def batch_for(inputs, trees):
    """The arrays that the dict `inputs` names, with random features."""
    ids, rng = as_ids([*trees, DAG], padded=True), np.random.default_rng(0)
    width = max(map(len, trees))
    batch = {key: x.numpy()[:-1] for key, x in ids.items() if key in inputs}
    batch |= {key: x[:, :width] for key, x in batch.items() if x.ndim > 1 and "extra" not in key}
    if inputs["tokens"].dtype == "string":
        return next(iter(mt.dataset(trees, padded=True)))
    for key in inputs.keys() & {"features", "edge_features"}:
        batch[key] = rng.normal(size=(len(trees), width, SIZE)).astype("float32")
    if "about" in inputs:
        batch["about"] = np.zeros((len(trees), width, 2), inputs["about"].dtype)
        batch["about"][:, 0, 0] = batch["about"][range(len(trees)), batch["length"] - 1, 1] = 1
    return batch


def assert_agree(model, run, batch):
    pairs = zip(keras.tree.flatten(model.input), keras.tree.flatten(batch), strict=True)
    found = run({given.name: array for given, array in pairs})
    for ours, wanted in zip(found, keras.tree.flatten(model(batch)), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=2e-5, rtol=1e-4, equal_nan=False)


def recursive(name, **options):
    return layers.Recursive(CELLS[name](), jit_compile=False, **options)


def on_ids(name, trees, **options):
    embedding = layers.Embedding(8, SIZE)
    return recursive(name, embedding=embedding, **options)(trees["tokens"], trees)


OPTIONS = {
    "child-sum": {"go_backwards": True, "readout": "root+max"},
    "additive": {"readout": "mean+sum"},
    "full": {"return_sequences": True},
    "multiplicative": {"return_state": True},
    "tree-rnn": {"go_backwards": True, "return_sequences": True},
    "tree-rntn": {},
    "nary-lstm": {"return_sequences": True, "return_state": True},
    "users": {"readout": "max"},
}


@pytest.mark.parametrize("name", CELLS)
def test_every_cell_gives_keras_numbers_on_any_shape(convert, name):
    trees = mt.Input(ids=True)
    model = keras.Model(trees, on_ids(name, trees, **OPTIONS[name]))
    arity = getattr(model.layers[-1].cell, "arity", None)
    run = convert(model)
    for examples in ([LONE], sentences(20, 1, arity, most=12), [CHAIN, *[STARS] * (not arity)]):
        assert_agree(model, run, batch_for(trees, examples))


def test_rounds_on_features_give_node_outputs_and_every_readout(convert):
    trees = mt.Input(ids=True, features=SIZE, edge_features=SIZE, levels=False)
    rounds = layers.Rounds(mt.cells.MultiplicativeCell(UNITS), jit_compile=False)
    nodes = rounds(layers.FlattenNodes()(trees["features"], trees), trees)
    pooled = layers.Readout("root+max+mean+sum+attention")(nodes, trees)
    model = keras.Model(trees, [layers.PadNodes()(nodes, trees), pooled])
    run = convert(model)
    for examples in ([LONE], [STARS, *sentences(9), CHAIN]):
        assert_agree(model, run, batch_for(trees, examples))


def test_pairs_of_marked_trees_run_from_an_initial_state(convert):
    pairs = mt.Input(ids=True, pair=True, about=2, levels=False)
    trees = layers.JoinPair()(pairs)
    x = keras.layers.Concatenate()([layers.Embedding(8, 1)(trees["tokens"]), layers.Marks()(trees)])
    state = keras.layers.Dense(UNITS)(layers.MarkPooling()(x, trees))
    roots = recursive("multiplicative")(x, trees, initial_state=[state, state])
    model = keras.Model(pairs, list(layers.SplitPair()(roots)))
    sides = {"a": [STARS, LONE, *sentences(5)], "b": [CHAIN, *sentences(6, 1)]}
    assert_agree(model, convert(model), {k: batch_for(pairs[k], v) for k, v in sides.items()})


def assert_refused(model, run, trees, faults):
    for key, place, value, cause in faults:
        batch = batch_for(model.input, trees)
        batch[key][place] = value
        # ONNX Runtime quotes the cause. LiteRT names no op.
        with pytest.raises(Exception, match=f"{cause}|gather index out of bounds"):
            run(batch)
    assert_agree(model, run, batch_for(model.input, trees))


@pytest.mark.parametrize("levels", [True, False], ids=["levels", "no levels"])
def test_what_is_no_tree_ends_in_an_error_and_the_next_request_is_answered(convert, levels):
    trees = mt.Input(ids=True, levels=levels)
    model = keras.Model(trees, on_ids("multiplicative", trees))
    faults = [
        ("parents", (1, 5), 30, "cycle"),
        ("parents", (1, 5), 5, "cycle"),
        ("parents", (1, 0), 41, "no_root"),
        ("parents", (1, 5), -1, "several_roots"),
        ("parents", (1, 5), -2, "parent_is_out_of_range"),  # ONNX would count from the end.
        ("parents", (0, 5), 18, "parent_is_out_of_range"),  # It would be the next tree's root.
        ("parents", (1, 5), 2**31 - 1, "parent_is_out_of_range"),
        ("length", 0, 0, "Bad_length"),
        ("length", 0, 43, "Bad_length"),
        ("tokens", (0, 1), -1, "token_id_is_out_of_range"),
        ("tokens", (0, 1), 8, "token_id_is_out_of_range"),
        ("relations", (0, 1), -1, "relation_id_is_out_of_range"),
    ]
    assert_refused(model, convert(model), [STARS, CHAIN], faults)


def test_dags_run_in_both_directions_and_a_cycle_ends_in_an_error(convert):
    trees = mt.Input(ids=True, extra_edges=True, levels=False)
    layer = recursive("multiplicative", embedding=layers.Embedding(8, SIZE), return_sequences=True)
    model = keras.Model(trees, layers.Bidirectional(layer)(trees["tokens"], trees))
    run = convert(model)
    for examples in ([LONE], [DAG], [PUSHED, STARS, LADDER, *sentences(9, dag=True)]):
        assert_agree(model, run, batch_for(trees, examples))
    batch = batch_for(trees, [STARS])
    no_room = {key: batch[key][:, :0] for key in ("extra_edges", "extra_relations")}
    assert_agree(model, run, batch | no_room)
    faults = [
        ("extra_edges", (1, 40), (0, 41), "cycle"),
        ("extra_edges", (0, 0), (1, 1), "cycle"),
        ("parents", (1, 5), 30, "cycle"),
        ("extra_edges", (0, 0), (-1, 1), "extra_edge_is_out_of_range"),
    ]
    assert_refused(model, run, [DAG, LADDER], faults)


def test_a_model_that_takes_strings_is_told_to_move_its_vectorization(convert):
    trees = mt.Input()
    ids = layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    with pytest.raises(Exception, match="Move_TreeVectorization_into_the_pipeline"):
        convert(keras.Model(trees, layers.Embedding(8, SIZE)(ids["tokens"])))
