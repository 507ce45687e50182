"""SST's two classes, from constituency trees through a search to a SavedModel."""

import argparse
from pathlib import Path

import keras
import keras_tuner

import tf_mtree as mt

TASK = "sst-binary"
POLARITY = {0: "negative", 1: "negative", 2: None, 3: "positive", 4: "positive"}


def read(folder: Path, split: str) -> list[mt.Tree]:
    """Neutral phrases lose their labels. A neutral sentence stays only to teach its others."""
    return [
        tree.replace(label=POLARITY[tree.label], node_labels=[*map(POLARITY.get, tree.node_labels)])
        for tree in mt.read(folder / "trees" / f"{split}.txt")
        if POLARITY[tree.label] or split == "train"
    ]


def main() -> dict[str, float]:
    """Returns the test scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus folder")
    parser.add_argument("--vectors", default="glove", help="a file; by default GloVe is downloaded")
    parser.add_argument("--trials", type=int, default=15)
    parser.add_argument("--epochs", type=int, default=8)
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
            units=hp.Choice("units", [100, 150, 300]),
            input_dropout=hp.Choice("input_dropout", [0.3, 0.5]),
            learning_rate=hp.Float("learning_rate", 2e-3, 1e-2, sampling="log"),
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
