"""Keras' conventions, on every kind of answer and on every kind of thing that is answered about."""

import contextlib
from typing import Any, NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics as sklearn_metrics
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import tf_mtree as mt
from tests.samples import TINY, sentences

pytestmark = pytest.mark.slow

TREES = sentences(48)
OPTIONS = TINY | {
    "learning_rate": 0.02,
    "dropout": 0.1,
    "averaging": 0.9,
    "batch_size": 2,
    "seed": 0,
}
SEARCHING = ("vectors", "matches")


class Case(NamedTuple):
    examples: list[Any]
    head: str
    per_node: bool = False


def relabelled(label):
    return [tree.replace(label=label(tree)) for tree in TREES]


CASES = {
    "classes": Case(TREES, "classes"),
    "sets": Case(relabelled(lambda t: sorted({"good", "bad", "the"} & {*t.tokens})), "sets"),
    "scores": Case(relabelled(lambda tree: 10.0 * len(tree)), "scores"),
    "log-scores": Case(relabelled(lambda tree: 2.0 ** len(tree)), "log-scores"),
    "scale": Case(relabelled(lambda tree: 1 + len(tree) / 2), "scale"),
    "vectors": Case(relabelled(len), "vectors"),
    "matches": Case([mt.Pair(tree, mt.transforms.chain(tree)) for tree in TREES], "matches"),
    "pairs": Case(
        [mt.Pair(a, b, a.label) for a, b in zip(TREES, TREES[::-1], strict=True)], "classes"
    ),
    "nodes": Case(
        [t.replace(label=None, node_labels=[str(w == "good") for w in t.tokens]) for t in TREES],
        "classes",
        per_node=True,
    ),
}


def test_every_head_has_a_case():
    assert {case.head for case in CASES.values()} == set(mt.heads.HEADS)


def build(case):
    own = {"task": "similarity", "batch_size": 6, "members": 1} if case.head in SEARCHING else {}
    return mt.TreeModel.from_examples(case.examples, head=case.head, **OPTIONS | own)


def rows(model, case):
    found = model.predict(case.examples)
    return np.concatenate(found) if case.per_node else found


def truth(model, case):
    labels = (e.node_labels if case.per_node else [e.label] for e in case.examples)
    return np.array([model.head.encode(label, "") for row in labels for label in row])


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def built(case, tmp_path_factory):
    """One model for all of a case's tests, since tracing is most of their time."""
    model, start = build(case), tmp_path_factory.mktemp("start") / "model.weights.h5"
    model.steps_per_execution = 1  # As it is under a callback that watches batches.
    model.save_weights(start)
    return model, start


@pytest.fixture
def fit(built, case):
    """Gives the predictions after a `fit` from the model's start."""
    model, start = built

    def fit(*arguments, **options):
        model.load_weights(start)
        model.fit(*arguments, verbose=0, **options)
        return rows(model, case)

    fit.model = model
    return fit


def test_arrays_of_trees_and_every_form_of_y(fit, case):
    wanted, bare = fit(case.examples), np.empty(len(case.examples), object)
    bare[:] = [
        e.replace(**{"node_labels" if case.per_node else "label": None}) for e in case.examples
    ]
    forms = [[e.node_labels if case.per_node else e.label for e in case.examples]]
    if case.head == "vectors":
        forms += [np.array(forms[0])[:, None]]
    elif case.head == "matches":
        forms = [None]
    elif not case.per_node:
        numbers = truth(fit.model, case)
        forms += [numbers] if numbers.ndim == 2 else [np.array(forms[0])[:, None], numbers[:, None]]
        forms += [np.eye(2)[numbers]] if case.head == "classes" else []
    for y in forms:
        np.testing.assert_allclose(fit(bare, y), wanted, rtol=1e-4, atol=1e-5)
    assert np.abs(fit(bare, forms[0], epochs=0) - wanted).max() > 1e-3
    scores = fit.model.evaluate(case.examples, verbose=0)
    assert fit.model.evaluate(bare, forms[-1], verbose=0) == pytest.approx(scores, rel=1e-5)


def test_balanced_class_weights_are_scikit_learns(fit, case):
    if case.head != "classes":
        with pytest.raises(ValueError, match="needs classes"):
            fit(case.examples, class_weight="balanced")
        return
    counts = np.bincount(truth(fit.model, case))
    wanted = fit(case.examples, class_weight=dict(enumerate(counts.sum() / (2 * counts))))
    np.testing.assert_allclose(fit(case.examples, class_weight="balanced"), wanted, atol=1e-5)
    assert np.abs(fit(case.examples) - wanted).max() > 1e-3


def test_one_callback_stands_for_a_list_also_in_predict(fit, case):
    seen = []
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: seen.append("epoch"),
        on_predict_batch_end=lambda batch, logs: seen.append(len(logs["outputs"])),
        on_predict_end=lambda logs: seen.append("end"),
    )
    fit(case.examples, callbacks=watch)
    fit.model.predict(case.examples, callbacks=watch)
    assert seen == ["epoch", 48, "end"]


def test_a_checkpoint_is_the_model_and_a_backup_resumes_to_the_same(fit, case, tmp_path):
    options = {"x": case.examples[:36], "validation_data": case.examples[36:], "epochs": 3}
    saving = keras.callbacks.ModelCheckpoint(tmp_path / "last.weights.h5", save_weights_only=True)
    wanted, model = fit(**options, callbacks=saving), fit.model
    validated = model.history.history["val_loss"][-1]
    assert model.evaluate(case.examples[36:], return_dict=True, verbose=0)["loss"] == pytest.approx(
        validated
    )

    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    with contextlib.suppress(KeyboardInterrupt):
        fit(**options, callbacks=[backup, keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)])
    try:
        np.testing.assert_allclose(fit(**options, callbacks=backup), wanted, rtol=1e-5, atol=1e-6)
        assert model.history.epoch == [2]
    finally:
        model._initial_epoch = None  # Keras itself leaves the backup's epoch on the model.
    model.load_weights(tmp_path / "last.weights.h5")
    np.testing.assert_allclose(rows(model, case), wanted, rtol=1e-5, atol=1e-6)


def test_tensorboard_with_every_option(fit, case, tmp_path):
    options = {"histogram_freq": 1, "write_images": True, "embeddings_freq": 1, "update_freq": 10}
    fit.model.steps_per_execution = 32
    try:
        board = keras.callbacks.TensorBoard(tmp_path / "logs", **options)
        fit(case.examples[:40], batch_size=2, callbacks=board)
    finally:
        fit.model.steps_per_execution = 1
    (events,) = tmp_path.glob("logs/train/events*")
    found = [(v.tag, e.step) for e in EventFileLoader(str(events)).Load() for v in e.summary.value]
    assert [step for tag, step in found if tag == "batch_loss"] == [10, 20]
    assert any(tag.endswith("/image") for tag, _ in found)
    assert list(tmp_path.glob("logs/train/keras_embedding*"))


def test_a_clone_takes_lists_and_stock_metrics(fit, case):
    wanted, model = fit(case.examples, epochs=2), fit.model
    clone = keras.models.clone_model(model)
    assert isinstance(clone, mt.TreeModel) and clone.labels == model.labels
    last = "hidden" if case.head in SEARCHING else "output"
    assert not np.array_equal(clone.get_layer(last).kernel, model.get_layer(last).kernel)
    clone.set_weights(model.get_weights())
    if case.head in SEARCHING:  # No metric of Keras' compares examples.
        np.testing.assert_allclose(rows(clone, case), wanted, atol=1e-6)
        return
    y, stock = truth(model, case), keras.metrics
    if case.head == "classes":
        chosen = wanted.argmax(1)
        metrics = {
            stock.AUC(5000): sklearn_metrics.roc_auc_score(y, wanted[:, 1]),
            stock.Precision(): sklearn_metrics.precision_score(y, chosen, zero_division=0),
            stock.F1Score("macro"): sklearn_metrics.f1_score(y, chosen, average="macro"),
        }
    elif case.head == "sets":
        options = {"y_true": y, "y_pred": wanted > 0.5, "average": "micro", "zero_division": 0}
        metrics = {
            stock.AUC(5000, multi_label=True): sklearn_metrics.roc_auc_score(y, wanted),
            stock.Precision(): sklearn_metrics.precision_score(**options),
            stock.F1Score("micro", 0.5): sklearn_metrics.f1_score(**options),
        }
    else:
        metrics = {stock.MeanAbsoluteError(): np.abs(y - wanted[:, 0]).mean()}
    clone.compile("adam", metrics=list(metrics))
    found = clone.evaluate(case.examples, return_dict=True, verbose=0)
    assert [found[metric.name] for metric in metrics] == pytest.approx(
        list(metrics.values()), abs=5e-3
    )


@pytest.mark.filterwarnings("ignore:A layer's `trainable` state")
def test_freezing_keeps_the_optimizer_and_unfreezing_trains(fit, case, tmp_path):
    fit(case.examples)
    frozen = fit.model.network.passes
    frozen.trainable = False
    try:
        fit.model.save(tmp_path / "model.keras")
    finally:
        frozen.trainable = True
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    state, wanted = loaded.optimizer.state(), fit.model.optimizer.state()
    assert not loaded.network.passes.trainable_weights and state.keys() == wanted.keys()
    for name in state.keys() - {"decay"}:
        np.testing.assert_array_equal(state[name], wanted[name])
    loaded.network.passes.trainable = True
    for model in (loaded, fit.model):
        model.fit(case.examples, verbose=0)
    for found, weight in zip(loaded.get_weights(), fit.model.get_weights(), strict=True):
        np.testing.assert_allclose(found, weight, rtol=1e-4, atol=1e-5)


def test_a_float64_policy(case):
    keras.config.set_dtype_policy("float64")
    try:
        model = build(case)
    finally:
        keras.config.set_dtype_policy("float32")
    model.steps_per_execution = 1
    losses = model.fit(case.examples, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and rows(model, case).dtype == "float64"
    assert {tf.as_dtype(weight.dtype) for weight in model.weights} == {tf.float64}
