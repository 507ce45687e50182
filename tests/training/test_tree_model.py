"""`TreeModel` does with lists and datasets what a Keras model does with arrays."""

import json

import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, python, sentences, served, with_phrase_labels, write_jsonl

pytestmark = pytest.mark.slow

TRAIN, TEST = sentences(160), sentences(40, 1)
LABELS = ["neg", "pos"]
FAST = TINY | {"learning_rate": 0.05, "dropout": 0.0, "seed": 0}


def scored(trees):
    return [tree.replace(label=100.0 + 10 * (tree.label == "pos")) for tree in trees]


def paired(trees):
    return [mt.Pair(a, b, b.label) for a, b in zip(trees, trees[::-1], strict=True)]


def tagged(trees):
    return [t.replace(label=None, node_labels=[len(word) for word in t.tokens]) for t in trees]


def flat(model):
    return np.concatenate([weight.numpy().ravel() for weight in model.trainable_weights])


@pytest.fixture(scope="module")
def classifier():
    model = mt.TreeModel.from_examples(iter(TRAIN), **FAST)
    model.fit(iter(TRAIN), epochs=12, verbose=0)
    return model


@pytest.fixture(scope="module")
def step():
    """Gives how far `fit` moves the weights of one model under plain SGD, always from one start."""
    plain = {"optimizer": "sgd", "embedding_optimizer": "sgd", "decay_epochs": 0, "l2": 0.0}
    model = mt.TreeModel.from_examples(TRAIN, **FAST | plain, clip_norm=0.0, calibrate=False)
    start, before = model.get_weights(), flat(model)

    def step(*arguments, shuffle=False, **options):
        model.set_weights(start)
        model.optimizer.iterations.assign(0)
        step.history = model.fit(*arguments, shuffle=shuffle, verbose=0, **options).history
        step.count = int(model.optimizer.iterations.numpy())
        return flat(model) - before

    step.model = model
    return step


def assert_same(found, wanted):
    assert np.abs(wanted).max() > 1e-3
    np.testing.assert_allclose(found, wanted, atol=2e-6, rtol=1e-4)


def test_it_learns_classes(classifier):
    assert isinstance(classifier, keras.Model) and classifier.labels == LABELS
    right = np.take(LABELS, classifier.predict(TEST).argmax(1)) == [tree.label for tree in TEST]
    assert classifier.evaluate(TEST, verbose=0)[1] == pytest.approx(np.mean(right))
    assert np.mean(right) > 0.9


ROUTES = {
    "iterator": lambda model, trees: iter(trees),
    "ragged": lambda model, trees: mt.dataset(trees, LABELS),
    "padded": lambda model, trees: mt.dataset(trees, LABELS, padded=True),
    "mapped": lambda model, trees: mt.dataset(trees, LABELS).map(lambda x, y: (x, y)),
    "own": lambda model, trees: model.dataset(trees).map(lambda x, y: (x, y)),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_every_route_trains_alike(step, route):
    assert_same(step(route(step.model, TEST)), step(TEST, batch_size=32))


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_every_route_answers_alike_and_in_order(classifier, route):
    alone = np.concatenate([classifier.predict(tree) for tree in TEST])
    assert_same(classifier.predict(route(classifier, TEST), verbose=0), alone)
    assert_same(classifier.embed(route(classifier, TEST)), classifier.embed(TEST))
    loss = -np.log(alone[np.arange(40), [LABELS.index(tree.label) for tree in TEST]]).mean()
    found = classifier.evaluate(route(classifier, TEST), verbose=0, return_dict=True)
    assert found["loss"] == pytest.approx(loss, rel=1e-3)


def test_the_embedding_is_what_the_head_reads(classifier):
    hidden, output = (classifier.get_layer(name) for name in ("hidden", "output"))
    assert_same(output(hidden(classifier.embed(TEST))), classifier.predict(TEST))


def test_its_export_has_the_signatures_of_a_run(classifier, tmp_path):
    version = classifier.export(tmp_path)
    assert_same(served(version, TEST)["probabilities"], classifier.predict(TEST))
    assert_same(served(version, TEST, "embed")["embedding"], classifier.embed(TEST))


def test_y_takes_the_place_of_the_labels(step):
    bare, y = [tree.replace(label=None) for tree in TEST], np.array([t.label for t in TEST])
    assert_same(step(bare, y, validation_data=(bare, y)), step(TEST))
    with pytest.raises(ValueError, match="39 labels for 40"):
        step(bare, y[1:])
    with pytest.raises(mt.InputError, match="tree 0: there is no label"):
        step(bare)


def test_batch_size_and_shuffle(step):
    ordered = step(TEST, batch_size=7)
    assert step.count == 6
    assert np.abs(step(TEST, batch_size=7, shuffle=True) - ordered).max() > 1e-3
    assert_same(step(TEST, batch_size=40, shuffle=True), step(TEST, batch_size=40))


def test_counts_of_steps_are_exact(step):
    assert_same(step(TEST, batch_size=5, steps_per_epoch=3), step(TEST[:15], batch_size=5))
    data, model = mt.dataset(TEST, LABELS, batch_size=5, padded=True).repeat(), step.model
    step(data, epochs=2, steps_per_epoch=3, validation_data=data, validation_steps=2)
    assert step.count == 6
    wanted = model.evaluate(TEST[:10], verbose=0)[0]
    assert step.history["val_loss"][-1] == pytest.approx(wanted, rel=1e-5)
    assert model.evaluate(data, steps=2, verbose=0)[0] == pytest.approx(wanted, rel=1e-5)
    assert_same(model.predict(data, steps=2, verbose=0), model.predict(TEST[:10]))


def test_validation_split_holds_out_the_end(step):
    split, history = step(TEST, validation_split=0.25), step.history
    assert_same(split, step(TEST[:30], validation_data=iter(TEST[30:])))
    assert history["val_loss"] == pytest.approx(step.history["val_loss"])
    assert history["val_loss"] == pytest.approx(step.model.evaluate(TEST[30:], verbose=0)[:1])
    with pytest.raises(ValueError, match="leaves a side empty"):
        step(TEST[:1], validation_split=0.5)


def test_weights_scale_each_example(step):
    half = np.repeat([2.0, 0.0], 20)
    assert_same(step(TEST, batch_size=40, sample_weight=half), step(TEST[:20], batch_size=40))
    found = step.model.evaluate(TEST, sample_weight=half, verbose=0)[0]
    assert found == pytest.approx(step.model.evaluate(TEST[:20], verbose=0)[0], rel=1e-5)
    wanted = step(TEST, sample_weight=[3 if tree.label == "neg" else 1 for tree in TEST])
    for by_class in ({"neg": 3}, {0: 3}):
        assert_same(step(TEST, class_weight=by_class), wanted)
        assert_same(step(mt.dataset(TEST, LABELS), class_weight=by_class), wanted)
    with pytest.raises(ValueError, match="a row for each of the 40"):
        step(TEST, sample_weight=half[1:])
    with pytest.raises(ValueError, match="has the key 2"):
        step(TEST, class_weight={2: 1.0})


def test_a_dataset_that_numbers_the_classes_otherwise_is_refused(classifier):
    data = mt.dataset(TEST, LABELS[::-1]).map(lambda x, y: (x, y)).cache().prefetch(1)
    for use in (
        classifier.evaluate,
        classifier.fit,
        lambda x: classifier.fit(TEST, validation_data=x),
    ):
        with pytest.raises(mt.InputError, match=r"model\.labels"):
            use(data)


def test_a_saved_model_trains_on_in_a_new_process(classifier, tmp_path):
    classifier.save(tmp_path / "model.keras")
    printed = python(
        "import sys, json, keras, tf_mtree as mt\n"
        "model, trees = keras.saving.load_model(sys.argv[1]), list(mt.read(sys.argv[2]))\n"
        "before = model.predict(trees).tolist()\n"
        "model.fit(trees, batch_size=20, shuffle=False, verbose=0)\n"
        "print(json.dumps([model.labels, before, model.predict(trees).tolist()]))",
        tmp_path / "model.keras",
        write_jsonl(tmp_path / "test.jsonl", TEST),
    )
    labels, before, after = json.loads(printed)
    assert labels == LABELS
    assert_same(before, classifier.predict(TEST))
    # The same steps follow only from the same moments in the optimizer.
    classifier.fit(TEST, batch_size=20, shuffle=False, verbose=0)
    assert_same(after, classifier.predict(TEST))
    assert after != before


def test_scores(tmp_path):
    model = mt.TreeModel.from_examples(scored(TRAIN), "regress", **FAST)
    model.fit(scored(TRAIN), epochs=12, validation_split=0.1, verbose=0)
    errors = model.predict(TEST)[:, 0] - [tree.label for tree in scored(TEST)]
    assert model.labels is None and np.mean(errors**2) < 5
    found = model.evaluate(scored(TEST), verbose=0, return_dict=True)
    assert found["mse"] == pytest.approx(np.mean(errors**2), rel=1e-3)
    assert_same(served(model.export(tmp_path), TEST)["score"], model.predict(TEST)[:, 0])
    with pytest.raises(ValueError, match="needs classes"):
        model.fit(scored(TRAIN), class_weight={0: 2})
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    assert again.evaluate(scored(TEST), verbose=0, return_dict=True) == pytest.approx(found)


def test_pairs(tmp_path):
    model, test = mt.TreeModel.from_examples(paired(TRAIN), **FAST), paired(TEST)
    model.fit(paired(TRAIN), epochs=15, validation_split=0.1, verbose=0)
    assert model.evaluate(test, verbose=0)[1] > 0.9
    mapped = mt.dataset(test, batch_size=3).map(lambda x: x)
    assert_same(model.predict(mapped), model.predict(test))
    assert_same(model.embed(test), np.stack([model.embed(TEST), model.embed(TEST[::-1])], 1))
    assert_same(served(model.export(tmp_path), test)["probabilities"], model.predict(test))
    with pytest.raises(mt.InputError, match="pairs are needed"):
        model.predict(TEST)


def test_nodes(tmp_path):
    model, test = mt.TreeModel.from_examples(tagged(TRAIN), **FAST), tagged(TEST)
    y = [tree.node_labels for tree in tagged(TRAIN)]
    model.fit(TRAIN, y, epochs=8, validation_split=0.1, class_weight={"3": 2}, verbose=0)
    found = model.predict(TEST)
    assert [tuple(model.labels[i] for i in rows.argmax(1)) for rows in found] == [
        tuple(tree.node_labels) for tree in test
    ]
    data = mt.dataset(test, model.labels, per_node=True, batch_size=3)
    for route in (test, data.map(lambda *batch: batch)):
        assert model.evaluate(route, verbose=0)[1] == 1
    assert_same(100 * model.evaluate(data, verbose=0)[0], 100 * model.evaluate(test, verbose=0)[0])
    assert model.embed(TEST).shape == (40, 16)
    by_export = served(model.export(tmp_path), TEST)["probabilities"]
    for padded in (model.predict(data, verbose=0)[0], by_export):
        rows = [padded[i][: len(tree)] for i, tree in enumerate(TEST)]
        assert_same(np.concatenate(rows), np.concatenate(found))


@pytest.mark.parametrize("settings", [{"top_down": True}, {"readout": "max"}], ids=str)
def test_a_head_that_is_trained_on_nodes_predicts_from_the_roots_vector(settings):
    trees = list(map(with_phrase_labels, TEST))
    model = mt.TreeModel.from_examples(trees, supervise_nodes=True, **FAST, **settings)
    x, y, _ = next(iter(model.dataset(trees, batch_size=40)))
    at_nodes = model.network.view("node_loss_input")(x).numpy()
    assert y.shape == at_nodes.shape[:2]
    assert_same(model.predict(trees), at_nodes[np.arange(40), [tree.root for tree in trees]])


@pytest.mark.parametrize("padded", [True, False])
def test_a_root_counts_for_root_weight_nodes_in_training_alone(padded):
    trees = list(map(with_phrase_labels, TEST))
    still = FAST | {"learning_rate": 0.0, "input_dropout": 0.0, "word_dropout": 0.0}
    model = mt.TreeModel.from_examples(trees, supervise_nodes=True, root_weight=5.0, **still)
    x, y, given = next(iter(mt.dataset(trees, LABELS, per_node=True, batch_size=40, padded=padded)))
    losses = model.loss.call(y, model.network.view("node_loss_input")(x)).numpy()
    weights = given.numpy()
    weights[np.arange(40), [tree.root for tree in trees]] *= 5
    assert_same(model.test_on_batch(x, y, given)[0], np.average(losses, weights=given))
    model.reset_metrics()
    assert_same(model.train_on_batch(x, y, given)[0], np.average(losses, weights=weights))


def test_stock_callbacks_see_and_keep_the_averaged_weights(tmp_path):
    options = FAST | {"averaging": 0.8, "calibrate": False, "decay_epochs": 0}
    model = mt.TreeModel.from_examples(TRAIN, **options)
    # The better the model gets, the worse it does on these.
    wrong = [tree.replace(label=LABELS[tree.label == "neg"]) for tree in TEST]
    callbacks = [
        keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True),
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
    ]
    history = model.fit(TRAIN, epochs=30, validation_data=wrong, callbacks=callbacks, verbose=0)
    losses, rates = (history.history[name] for name in ("val_loss", "learning_rate"))
    assert len(losses) == np.argmin(losses) + 4
    assert (rates[0], rates[-1]) == pytest.approx((0.05, 0.025))
    assert model.evaluate(wrong, verbose=0)[0] == pytest.approx(min(losses), rel=1e-5)
    assert_same(flat(keras.saving.load_model(tmp_path / "best.keras")), flat(model))


def test_it_recompiles_with_stock_parts_in_a_plain_tuner(tmp_path):
    def build(hp):
        model = mt.TreeModel.from_examples(TRAIN, **FAST)
        optimizer = keras.optimizers.Adam(hp.Choice("rate", [1e-6, 0.05]))
        model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    tuner = keras_tuner.GridSearch(build, "val_accuracy", directory=tmp_path)
    tuner.search(TRAIN, epochs=10, validation_data=TEST, verbose=0)
    best, worst = tuner.oracle.get_best_trials(2)
    assert best.hyperparameters["rate"] == 0.05 and best.score > 0.9 > worst.score
    assert tuner.get_best_models()[0].evaluate(TEST, verbose=0)[1] == pytest.approx(best.score)


@pytest.mark.parametrize("distributed", [False, True])
def test_half_precision_takes_steps_of_the_same_size(step, distributed):
    wanted, data = step(TEST, batch_size=40), mt.dataset(TEST, LABELS, batch_size=40, padded=True)
    start = step.model.description.settings
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = mt.TreeModel.from_examples(TRAIN, **vars(start), seed=0)
    finally:
        keras.config.set_dtype_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    before = flat(model)
    if distributed:
        mt.DistributedFit(model, tf.distribute.get_strategy()).fit(data)
    else:
        model.fit(data, verbose=0)
    assert np.linalg.norm(flat(model) - before - wanted) < 0.05 * np.linalg.norm(wanted)
