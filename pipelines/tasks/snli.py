"""SNLI, from its own binary parses through a search to a SavedModel."""

import argparse
from pathlib import Path

import keras
import keras_tuner

import tf_mtree as mt

TASK = "snli"


def read(folder: Path, split: str) -> list[mt.Pair]:
    """The pairs on whose label the annotators agreed."""
    pairs = mt.read(folder / f"snli_1.0_{split}.jsonl")
    return [pair for pair in pairs if pair.label is not None]


def main() -> dict[str, float]:
    """Returns the test scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus folder")
    parser.add_argument("--vectors", default="glove", help="a file; by default GloVe is downloaded")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=6)
    options = parser.parse_args()
    train, dev, test = (read(options.data, split) for split in ("train", "dev", "test"))

    def build(hp: keras_tuner.HyperParameters) -> mt.TreeModel:
        return mt.TreeModel.from_examples(
            train,
            TASK,
            recipe="best",
            vectors=options.vectors,
            dev=dev,  # These two only add the vectors of their words.
            test=test,
            cell="nary-lstm",
            units=hp.Choice("units", [100, 200]),
            dropout=hp.Choice("dropout", [0.1, 0.2, 0.3]),
            learning_rate=hp.Float("learning_rate", 5e-4, 4e-3, sampling="log"),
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
