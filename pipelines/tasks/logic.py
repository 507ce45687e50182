"""Logic, from short formulas through a search to a SavedModel that is tested on long ones."""

import argparse
import random
from pathlib import Path

import keras
import keras_tuner

import tf_mtree as mt

TASK = "logic"
TRAINING_SIZES, TEST_SIZES = range(7), range(13)  # The connectives in a pair's larger formula.


def read(folder: Path, split: str, sizes: range) -> list[mt.Pair]:
    """The corpus has a file for each size."""
    return [pair for size in sizes for pair in mt.read(folder / f"{split}{size}")]


def main() -> dict[str, float]:
    """Returns the test scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus folder")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    pairs = read(options.data, "train", TRAINING_SIZES)
    test = read(options.data, "test", TEST_SIZES)
    random.Random(0).shuffle(pairs)
    dev, train = pairs[: len(pairs) // 20], pairs[len(pairs) // 20 :]

    def build(hp: keras_tuner.HyperParameters) -> mt.TreeModel:
        return mt.TreeModel.from_examples(
            train,
            TASK,
            recipe="best",
            worlds=hp.Choice("worlds", [64, 96, 128]),
            units=hp.Choice("units", [4, 8, 16]),
            learning_rate=hp.Float("learning_rate", 3e-3, 2e-2, sampling="log"),
        )

    data = build(keras_tuner.HyperParameters()).dataset(train, shuffle=True, seed=0)
    fitting = {"validation_data": dev, "epochs": options.epochs, "verbose": 2}
    folder = {"directory": "runs/search", "project_name": TASK, "overwrite": True}
    tuner = keras_tuner.RandomSearch(build, "val_accuracy", options.trials, seed=1, **folder)
    tuner.search(data, **fitting)

    model = build(tuner.get_best_hyperparameters()[0])
    best = keras.callbacks.EarlyStopping(
        "val_accuracy", patience=options.epochs, restore_best_weights=True
    )
    model.fit(data, callbacks=[best], **fitting)
    scores = model.evaluate(test, return_dict=True, verbose=0)
    print(f"Exported {model.export(f'saved_models/{TASK}')}")
    return scores


if __name__ == "__main__":
    print(main())
