"""Which calls take the kernel, and that no SavedModel holds it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, sentences
from tf_mtree.engine.kernel import kernel
from tf_mtree.engine.kernel.kernel import Kernel
from tf_mtree.engine.modes import step_function

TREES = sentences(6)


@pytest.fixture
def runs(monkeypatch):
    """The names of the kernel's methods, as they are run."""
    names = []

    def spy(method):
        return lambda *given, **options: names.append(method.__name__) or method(*given, **options)

    for method in (Kernel.forward, Kernel.backward, Kernel.input_gradient):
        monkeypatch.setattr(Kernel, method.__name__, spy(method))
    return names


@pytest.fixture(scope="module")
def batch():
    ids = as_ids(TREES, padded=True)
    return tf.one_hot(ids["tokens"], 8), {key: ids[key] for key in ("parents", "length")}


def layer_of(cell=None, **options):
    return mt.layers.Recursive(cell or mt.cells.ChildSumCell(2), jit_compile=False, **options)


class Halved(mt.cells.ChildSumCell):
    def update(self, inputs, received):
        return tuple(part / 2 for part in super().update(inputs, received))


def patched():
    cell = mt.cells.ChildSumCell(2)
    cell.send_kernel = lambda: 2 * cell.forget_recurrent_kernel
    return cell


UNCOVERED = {
    "not of Halved": lambda: Halved(2),
    "not of TreeRNNCell": lambda: mt.cells.TreeRNNCell(2, 7),
    "`send_kernel` has been replaced": patched,
    "default activations": lambda: mt.cells.ChildSumCell(2, activation="relu"),
    "tanh and sigmoid": lambda: mt.cells.ChildSumCell(2, recurrent_activation="hard_sigmoid"),
    "no `saturation`": lambda: mt.cells.ChildSumCell(2, saturation=2),
    "the layer in float64": lambda: mt.cells.ChildSumCell(2, dtype="float64"),
}


@pytest.mark.parametrize("reason", UNCOVERED)
def test_what_is_not_covered_takes_the_loop_or_says_why(reason, batch, runs):
    with pytest.raises(ValueError, match=reason):
        layer_of(UNCOVERED[reason](), use_fused=True)
    assert layer_of(UNCOVERED[reason]())(*batch).shape == (6, 2)
    assert not runs


def test_an_initial_state_is_not_covered(batch):
    with pytest.raises(ValueError, match="takes no `initial_state`"):
        layer_of(use_fused=True)(*batch, initial_state=[tf.ones([6, 2])] * 2)


def own_function(call):
    return tf.function(call, autograph=False)


def in_strategy_run(call):
    return own_function(lambda: tf.distribute.get_strategy().run(call))


@pytest.mark.parametrize(
    ("use_fused", "wrap", "training", "gpu", "taken"),
    [
        ("auto", None, False, False, True),
        ("auto", own_function, True, False, False),
        ("auto", step_function, False, False, True),
        ("auto", in_strategy_run, False, False, True),
        ("auto", None, False, True, False),
        (True, own_function, True, True, True),
        (True, own_function, False, False, False),
        (False, None, False, False, False),
    ],
)
def test_the_path_of_a_call(use_fused, wrap, training, gpu, taken, batch, runs, monkeypatch):
    monkeypatch.setattr("tf_mtree.engine.modes.has_gpu", lambda: gpu)
    layer = layer_of(use_fused=use_fused)

    def call():
        return layer(*batch, training=training)

    (wrap(call) if wrap else call)()
    assert runs == ["forward"] * taken


def classifier(tuned=True, **options):
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    x = keras.layers.Embedding(8, 2, trainable=tuned)(ids["tokens"])
    return keras.Model(trees, layer_of(**options)(x, ids))


@pytest.mark.slow
@pytest.mark.parametrize(("tuned", "steps"), [(True, 1), (False, 1), (True, 2)])
def test_keras_steps_run_the_kernel_and_no_more_of_it_than_they_need(tuned, steps, runs):
    model, data = classifier(tuned), mt.dataset(TREES, ["neg", "pos"])
    model.compile("sgd", "sparse_categorical_crossentropy", steps_per_execution=steps)
    model.fit(data, verbose=0, shuffle=False)
    assert runs == ["forward", "backward", *["input_gradient"] * tuned]
    runs.clear()
    model.evaluate(data, verbose=0)
    model.predict(data, verbose=0)
    assert runs == ["forward"] * 2


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.slow
def test_predict_merges_equal_vectors_and_fit_does_not(tuned, monkeypatch):
    merged, first_equal_rows = [], kernel.first_equal_rows
    monkeypatch.setattr(
        kernel, "first_equal_rows", lambda rows: merged.append(1) or first_equal_rows(rows)
    )
    weights = []
    for use_fused in (True, False):
        keras.utils.set_random_seed(0)
        model = classifier(tuned, use_fused=use_fused)
        model.compile(keras.optimizers.SGD(1.0), "mse")
        model.fit(mt.dataset(TREES, targets=np.ones((6, 2))), verbose=0, shuffle=False)
        assert len(merged) == (not use_fused)
        weights.append([model.predict(mt.dataset(TREES), verbose=0), *model.get_weights()])
    for found, expected in zip(*weights, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def holds_python(folder):
    graph = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    ops = {node.op for function in graph.library.function for node in function.node_def}
    assert "Tanh" in ops or any("PyFunc" in op for op in ops), "The layer is not in the export."
    return any("PyFunc" in op for op in ops)


@pytest.fixture(scope="module", params=["auto", True])
def fitted(request, batch):
    """A model on dense tensors that has run on the kernel, its inputs, and its output."""
    given = {"x": batch[0], **batch[1]}
    specs = {k: tf.TensorSpec([None, *v.shape[1:]], v.dtype, k) for k, v in given.items()}
    inputs = {k: keras.Input(v.shape[1:], dtype=v.dtype.name, name=k) for k, v in given.items()}
    model = keras.Model(inputs, layer_of(use_fused=request.param)(inputs["x"], inputs))
    model.compile("sgd", "mse")
    model.fit(given, np.ones((6, 2)), verbose=0)
    return model, given, specs, model.predict(given, verbose=0)


def by_export(model, specs, folder):
    model.export(str(folder), verbose=False, input_signature=[specs])


def by_archive(model, specs, folder):
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x), [specs])
    archive.write_out(str(folder), verbose=False)


def by_module(model, specs, folder):
    module = tf.Module()
    module.model, module.serve = model, tf.function(lambda x: model(x), input_signature=[specs])
    module.serve.get_concrete_function()  # As if it had run. Saving traces it again.
    tf.saved_model.save(module, str(folder))


@pytest.mark.slow
@pytest.mark.parametrize("save", [by_export, by_archive, by_module])
def test_a_saved_model_holds_the_loop(fitted, save, tmp_path):
    model, given, specs, expected = fitted
    save(model, specs, tmp_path)
    assert not holds_python(tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(loaded.serve(given), expected, atol=1e-6)


@pytest.mark.slow
def test_a_model_saved_as_it_is_holds_the_loop(fitted, tmp_path):
    tf.saved_model.save(fitted[0], str(tmp_path))
    assert not holds_python(tmp_path)


@pytest.mark.slow
def test_a_function_that_trains_holds_the_loop_or_is_refused(fitted, tmp_path):
    model, given, specs, _ = fitted
    inner = tf.function(lambda x: model(x, training=True), input_signature=[specs])
    inner(given)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: inner(x), [specs])
    if model.layers[-1].use_fused is True:
        with pytest.raises(ValueError, match='use_fused="auto"'):
            archive.write_out(str(tmp_path), verbose=False)
    else:
        archive.write_out(str(tmp_path), verbose=False)
        assert not holds_python(tmp_path)


@pytest.mark.slow
def test_our_export_holds_the_loop(tmp_path):
    model = classifier(use_fused=True)
    model.predict(mt.dataset(TREES), verbose=0)
    assert not holds_python(mt.export(model, tmp_path, labels=["neg", "pos"]))
