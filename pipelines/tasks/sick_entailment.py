"""SICK entailment, from dependency trees through a search to a SavedModel."""

import argparse
import csv
from pathlib import Path

import keras
import keras_tuner

import tf_mtree as mt

TASK = "sick-entailment"
TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}


def read(folder: Path, split: str) -> list[mt.Pair]:
    """The parsed pairs, with their classes from SemEval's table."""
    with (folder / TABLES[split]).open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    both = zip(mt.read(folder / split), rows, strict=True)
    return [pair.replace(label=row["entailment_judgment"]) for pair, row in both]


def main() -> dict[str, float]:
    """Returns the test scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus folder")
    parser.add_argument("--vectors", default="glove", help="a file; by default GloVe is downloaded")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--epochs", type=int, default=4)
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
            units=hp.Choice("units", [100, 150, 225]),
            input_dropout=hp.Choice("input_dropout", [0.1, 0.3]),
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
