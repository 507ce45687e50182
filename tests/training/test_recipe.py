"""Under the default recipe, the model that `fit` leaves is the one that was asked for."""

import random

import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences, with_phrase_labels

pytestmark = pytest.mark.slow


def wordy(count, seed, share=0.5, noise=0.0):
    """Over 200 words, so that the default has a bag. The first is a cue, but for `noise`."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        is_positive = rng.random() < share
        cue = "pn"[is_positive == (rng.random() < noise)] + str(rng.randrange(10))
        words = [cue, *(f"w{rng.randrange(400)}" for _ in range(4))]
        trees.append(mt.Tree(words, [1, 2, 3, 4, -1], label="pos" if is_positive else "neg"))
    return trees


TRAIN, DEV, TEST = (wordy(count, seed) for seed, count in enumerate((300, 100, 100)))


def accuracy(model, trees):
    return np.mean(
        np.take(model.labels, model.predict(trees).argmax(1)) == [t.label for t in trees]
    )


def test_the_bag_is_in_what_callbacks_save_and_follows_each_fit(tmp_path):
    model = mt.TreeModel.from_examples(
        TRAIN, **TINY, learning_rate=1e-6, seed=0
    )  # All is the bag's.
    saving = keras.callbacks.ModelCheckpoint(tmp_path / "last.keras")
    history = model.fit(TRAIN, validation_data=DEV, callbacks=saving, verbose=0).history
    assert history["val_accuracy"][-1] == pytest.approx(accuracy(model, DEV))
    assert accuracy(model, TEST) > 0.9
    saved = keras.saving.load_model(tmp_path / "last.keras")
    np.testing.assert_allclose(saved.predict(TEST), model.predict(TEST), atol=1e-6)
    flipped = [tree.replace(label="neg" if tree.label == "pos" else "pos") for tree in TRAIN]
    model.fit(model.dataset(flipped).prefetch(1), verbose=0)
    assert accuracy(model, TEST) < 0.1


def test_the_tuners_best_model_has_its_score(tmp_path):
    def build(hp):
        rate = hp.Choice("rate", [1e-6])
        return mt.TreeModel.from_examples(TRAIN, **TINY, learning_rate=rate)

    tuner = keras_tuner.GridSearch(build, "val_accuracy", directory=tmp_path)
    tuner.search(TRAIN, epochs=2, validation_data=DEV, verbose=0)
    score = tuner.oracle.get_best_trials()[0].score
    assert accuracy(tuner.get_best_models()[0], DEV) == pytest.approx(score) and score > 0.9


def test_class_weights_hold_when_fit_ends():
    train, dev, test = (wordy(1000, seed, share=0.05, noise=0.15) for seed in range(3))
    positives, found = [tree for tree in test if tree.label == "pos"], []
    model = mt.TreeModel.from_examples(train, **TINY, metric="accuracy", seed=0)
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: found.append(accuracy(model, positives))
    )
    options = {"validation_data": dev, "class_weight": {"pos": 19}, "callbacks": watch}
    model.fit(train, epochs=2, verbose=0, **options)
    assert accuracy(model, positives) == found[-1] > 0.4
    assert np.abs(model.network.blend.offsets).max() > 0.1
    model.fit(train, epochs=0)
    assert not np.any(model.network.blend.offsets)

    # The same weights on every example, dev's too, count once. So does a sorted list, whole.
    weights, dev_weights = ([1 + 18 * (t.label == "pos") for t in trees] for trees in (train, dev))
    model.fit(train, sample_weight=weights, validation_data=dev, epochs=0)
    assert model.class_weights.tolist() == [1, 19]
    model.fit(train, sample_weight=weights, validation_data=(dev, None, dev_weights), epochs=0)
    assert model.class_weights.tolist() == [1, 1]
    by_label = sorted(
        positives + [t for t in test if t.label == "neg"][: len(positives)], key=lambda t: t.label
    )
    model.fit(by_label, class_weight="balanced", steps_per_epoch=1, epochs=0)
    assert model.class_weights.tolist() == [1, 1]


def test_the_setting_class_weight_goes_by_label_also_once_stored():
    trees = [tree.replace(label=1 + (tree.label == "pos")) for tree in DEV]
    model = mt.TreeModel.from_examples(trees, **TINY, class_weight={1: 9})
    for each in (model, keras.models.clone_model(model)):
        each.fit(trees, epochs=0)
        assert each.class_weights.tolist() == [9, 1]


def test_callbacks_see_the_real_rate_and_it_comes_back():
    model, rates = mt.TreeModel.from_examples(DEV, **TINY, learning_rate=0.01), []
    watch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: rates.append(float(model.optimizer.learning_rate))
    )
    stop = keras.callbacks.EarlyStopping(
        "accuracy", patience=3
    )  # It must know that more is better.
    model.fit(DEV, epochs=3, callbacks=[watch, stop], verbose=0)
    assert rates == pytest.approx([0.01, 0.0075, 0.0025])
    before = model.get_layer("output").kernel.numpy()
    model.train_on_batch(*next(iter(model.dataset(DEV))))
    assert np.abs(model.get_layer("output").kernel - before).max() > 1e-3
    own = keras.callbacks.LearningRateScheduler(lambda epoch: 0.5**epoch / 100)
    found = model.fit(DEV, epochs=3, callbacks=own, verbose=0).history["learning_rate"]
    assert found == pytest.approx([0.01, 0.005, 0.0025])


@pytest.mark.parametrize("pairs", [False, True])
def test_tags_pass_through_any_stage_of_a_dataset(pairs, tmp_path, recwarn):
    trees = [
        t.replace(label=t.tags[t.root]) for t in mt.loads("(add a b)\n(mul a b)\n(add b (mul a a))")
    ]
    examples = [mt.Pair(tree, trees[0], tree.label) for tree in trees] if pairs else trees
    model = mt.TreeModel.from_examples(examples, **TINY)
    wanted = model.embed(examples)
    assert np.abs(wanted[0] - wanted[1]).max() > 1e-3
    mt.write_records(examples, tmp_path / "records", shards=1)
    for data in (
        mt.dataset(examples),
        mt.dataset(examples, batch_size=2).prefetch(1),
        mt.dataset(examples, padded=True, tags=True).map(lambda x: x),
        mt.read_records(tmp_path / "records"),
    ):
        np.testing.assert_allclose(model.embed(data), wanted, atol=1e-6)
    ragged = next(iter(mt.dataset(examples)))
    np.testing.assert_allclose(model(ragged), model.predict(examples), atol=1e-6)
    tagged = next(iter(mt.dataset(trees, tags=True)))
    np.testing.assert_allclose(model.encoder(tagged), model.embed(trees), atol=1e-6)
    own = mt.Input(pair=pairs)
    lengths = keras.Model(own, keras.layers.Identity()((own["a"] if pairs else own)["length"]))
    assert lengths(ragged).numpy().tolist() == [3, 3, 5]
    assert not [warning for warning in recwarn if "structure" in str(warning.message)]


def test_a_distributed_step_has_the_root_weight():
    trees, moves = list(map(with_phrase_labels, sentences(20))), []
    plain = {"optimizer": "sgd", "dropout": 0.0, "supervise_nodes": True, "root_weight": 5.0}
    model = mt.TreeModel.from_examples(trees, **TINY | plain, learning_rate=0.1)
    start, data = model.get_weights(), model.dataset(trees)
    for fit in (model.fit, mt.DistributedFit(model, tf.distribute.get_strategy()).fit):
        model.set_weights(start)
        fit(data)
        moves.append(model.get_layer("output").bias.numpy())
    assert np.abs(moves[0]).max() > 1e-4
    np.testing.assert_allclose(*moves, rtol=1e-4)
    with pytest.raises(mt.InputError, match="numbers its classes otherwise"):
        fit.__self__.epoch(mt.dataset(trees, ["pos", "neg"]))


def test_a_trials_executions_differ(tmp_path):
    space = mt.HyperModel("classify", train=sentences(30), epochs=1, **TINY)
    hp, starts = keras_tuner.HyperParameters(), []
    for fits in (False, True, False):
        starts.append((model := space.build(hp)).get_layer("output").kernel.numpy())
        if fits:
            space.fit(hp, model, verbose=0)
    assert (starts[0] == starts[1]).all() and not np.allclose(starts[1], starts[2])


def test_train_takes_callbacks_and_scores_dev_out_of_fold(tmp_path):
    seen = []
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: seen.append(logs["val_loss"])
    )
    data = {"train": wordy(300, 0, noise=0.3), "dev": wordy(40, 1, noise=0.3)}
    metrics = mt.train("classify", tmp_path, **data, **TINY, epochs=2, callbacks=watch)
    assert len(seen) == 2 and metrics["dev"]["loss"] == pytest.approx(
        seen[metrics["best_epoch"] - 1]
    )
    run = mt.Run(tmp_path)
    assert run.evaluate()["loss"] == pytest.approx(metrics["dev"]["loss"], rel=1e-5)
    assert run.model.evaluate(data["dev"], verbose=0)[0] < metrics["dev"]["loss"] - 1e-3
