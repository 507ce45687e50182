"""What `fit` tells callbacks, and how the recipe's own are listed, replaced and dropped."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences
from tests.training.test_recipe import DEV, TRAIN

pytestmark = pytest.mark.slow

TREES = sentences(60)


@pytest.fixture(scope="module")
def built():
    return mt.TreeModel.from_examples(TRAIN, **TINY, averaging=0.9, learning_rate=0.01, seed=0)


@pytest.fixture
def model(built):
    weights, callbacks = built.get_weights(), list(built.recipe_callbacks)
    yield built
    built.set_weights(weights)
    built.recipe_callbacks = callbacks


def counting(base, hook, *arguments, **options):
    """An instance of a subclass that only records the calls of one hook."""
    seen = []
    kind = type("Counting", (base,), {hook: lambda self, batch, logs=None: seen.append(batch)})
    return kind(*arguments, **options), seen


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_train_batch_begin"])
def test_a_callback_that_overrides_a_batch_hook_sees_every_batch(model, hook, tmp_path):
    stock = keras.callbacks
    for base, arguments in {
        stock.ModelCheckpoint: [tmp_path / "model.keras"],
        stock.TensorBoard: [tmp_path / "logs"],
        stock.BackupAndRestore: [tmp_path / "backup"],
        stock.ProgbarLogger: [],
        stock.Callback: [],
    }.items():
        callback, seen = counting(base, hook, *arguments)
        callback.tuner, callback.skips_batches = None, True  # No attribute has a say.
        model.fit(TREES, batch_size=1, callbacks=callback, verbose=0)
        assert seen == list(range(60)), base
    assert model.steps_per_execution == 32


def test_a_periodic_callback_is_told_once_a_call_of_the_train_function(model):
    callback, seen = counting(mt.callbacks.Periodic, "on_train_batch_begin")
    model.fit(TREES, batch_size=1, callbacks=[callback, keras.callbacks.History()], verbose=0)
    assert seen == [0, 32]


def test_single_steps_stop_with_a_dataset_of_unknown_length(model):
    data = model.dataset(TREES, batch_size=20).filter(lambda x, y: True)
    callback, seen = counting(keras.callbacks.Callback, "on_batch_end")
    before = int(model.optimizer.iterations.numpy())
    model.fit(data, validation_data=data, epochs=3, callbacks=callback, verbose=0)
    assert seen == [0, 1, 2] * 3 and int(model.optimizer.iterations.numpy()) == before + 9


def test_the_recipes_callbacks_can_be_listed_and_dropped(model):
    own, rates = mt.callbacks, []
    kinds = [own.Decay, own.Averaging, own.FitBag, own.Calibrate]
    assert list(map(type, model.recipe_callbacks)) == kinds
    watch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: rates.append(float(model.optimizer.learning_rate))
    )
    every, model.recipe_callbacks = model.recipe_callbacks, []
    model.fit(TRAIN, validation_data=DEV, epochs=2, callbacks=watch, verbose=0)
    assert rates == pytest.approx([0.01, 0.01]) and not np.any(model.network.blend.mix)
    model.recipe_callbacks = every
    model.fit(TRAIN, validation_data=DEV, epochs=2, callbacks=watch, verbose=0)
    assert rates[2:] == pytest.approx([0.01, 0.005]) and np.all(model.network.blend.mix)
    assert all(callback.train_data is None for callback in every)


def test_a_given_callback_takes_the_place_of_the_recipes(model):
    rates, events = [], []

    class Idle(mt.callbacks.Calibrate):
        def refit(self):
            events.append(sum(len(y) for _, y in self.validation_data))

    watch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: rates.append(float(model.optimizer.learning_rate)),
        on_test_begin=lambda *_: events.append("validation"),
    )
    callbacks = [watch, Idle(), mt.callbacks.Decay(epochs=3)]
    model.fit(TRAIN, validation_data=DEV, epochs=2, callbacks=callbacks, verbose=0)
    assert rates == pytest.approx([0.01, 0.0075]) and not np.any(model.network.blend.mix)
    assert events == [100, "validation"] * 2


@pytest.mark.parametrize(
    ("name", "need"), [("Calibrate", "`validation_data`"), ("Whiten", "a model of similarity")]
)
def test_a_given_callback_that_could_not_act_is_refused(model, name, need):
    with pytest.raises(ValueError, match=f"{name} needs {need}"):
        model.fit(TRAIN, callbacks=getattr(mt.callbacks, name)())


def test_a_plain_keras_model_refuses_them():
    plain = keras.Sequential([keras.layers.Dense(1)])
    plain.compile("sgd", "mse")
    with pytest.raises(TypeError, match="Averaging needs a TreeModel"):
        plain.fit(tf.ones([2, 1]), tf.ones([2]), callbacks=[mt.callbacks.Averaging()])


def test_the_parts_are_attributes_also_once_the_model_is_loaded(model, tmp_path):
    model.recipe_callbacks = model.recipe_callbacks[:1]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        assert each.cell is each.get_layer("tree").cell and isinstance(each.cell, mt.cells.Cell)
        assert isinstance(each.embedder, mt.embedders.Embedder)
        assert isinstance(each.head, mt.heads.Classes)
    assert type(loaded.embedder) is type(model.embedder) and len(loaded.recipe_callbacks) == 4
    np.testing.assert_allclose(loaded.predict(DEV), model.predict(DEV), atol=1e-6)
