"""An mTreeLSTM on a pretrained transformer's word vectors, in one Keras model.

It learns SICK entailment with two heads on the same frozen encoder. One reads the tree, and the
other the mean of the word vectors. Install the `transformer` extra first.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import tf_mtree as mt

LABELS = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]
TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}
HEADS = ("tree", "mean")


class WordVectors(keras.layers.Layer):
    """Runs a BERT over padded words, and gives each word the mean vector of its pieces."""

    def __init__(self, tokenizer: Any, backbone: keras.Model) -> None:
        super().__init__()
        self.tokenizer, self.backbone = tokenizer, backbone

    def call(self, tokens: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        words = tf.RaggedTensor.from_tensor(tokens, length)
        pieces = words.with_values(self.tokenizer(words.values))  # [trees, words, pieces]
        first, last = (
            tf.fill([tf.size(length), 1], id)
            for id in (self.tokenizer.cls_token_id, self.tokenizer.sep_token_id)
        )
        ids = tf.concat([first, pieces.merge_dims(1, 2), last], 1)
        real = tf.ones_like(ids).to_tensor()
        inputs = {"token_ids": ids.to_tensor(), "padding_mask": real, "segment_ids": 0 * real}
        vectors = self.backbone(inputs, training=False)["sequence_output"]
        inner = tf.boolean_mask(
            vectors[:, 1:], tf.sequence_mask(ids.row_lengths() - 2, tf.shape(real)[1] - 1)
        )
        means = tf.math.unsorted_segment_mean(
            inner, pieces.values.value_rowids(), tf.size(words.values)
        )
        return words.with_values(means).to_tensor(shape=[-1, tf.shape(tokens)[1], inner.shape[-1]])

    def compute_output_spec(self, tokens: Any, length: Any) -> keras.KerasTensor:
        return keras.KerasTensor((*tokens.shape, self.backbone.output["sequence_output"].shape[-1]))


def build_model(tokenizer: Any, backbone: keras.Model, train: list[mt.Pair]) -> keras.Model:
    """Gives the probabilities of each of `HEADS`."""
    vectorize = mt.layers.TreeVectorization()
    vectorize.adapt(train)
    pairs = mt.Input(pair=True)
    trees = mt.layers.JoinPair()(pairs)
    ids = vectorize(trees)
    x = WordVectors(tokenizer, backbone)(trees["tokens"], trees["length"])
    sentences = {
        "tree": mt.layers.MTreeLSTM(150, vectorize.num_relations())(x, ids),
        "mean": keras.layers.GlobalAveragePooling1D()(
            x, mask=keras.ops.not_equal(ids["tokens"], 0)
        ),
    }

    def head(name: str) -> Any:
        a, b = mt.layers.SplitPair()(sentences[name])
        compared = keras.ops.concatenate([a, b, a * b, keras.ops.abs(a - b)], -1)
        hidden = keras.layers.Dense(100, "relu")(compared)
        return keras.layers.Dense(len(LABELS), "softmax", name=name)(hidden)

    return keras.Model(pairs, {name: head(name) for name in HEADS})


def batches(pairs: list[mt.Pair], shuffle: bool = False) -> tf.data.Dataset:
    data = mt.dataset(pairs, LABELS, batch_size=25, shuffle=shuffle, seed=0, padded=True)
    return data.map(lambda x, y: (x, dict.fromkeys(HEADS, y)))


def fit(model: keras.Model, train: list[mt.Pair], epochs: int) -> None:
    """The rate decays to 0, and the last epoch is kept."""
    data = batches(train, shuffle=True)
    rate = keras.optimizers.schedules.CosineDecay(2e-3, epochs * len(data))
    losses = dict.fromkeys(HEADS, "sparse_categorical_crossentropy")
    model.compile(keras.optimizers.Adam(rate), losses, metrics={h: ["accuracy"] for h in HEADS})
    model.fit(data, epochs=epochs, shuffle=False, verbose=2)


def read_split(folder: Path, split: str) -> list[mt.Pair]:
    with (folder / TABLES[split]).open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        labels = {row["pair_ID"]: row["entailment_judgment"] for row in rows}
    return [pair.replace(label=labels[pair.id]) for pair in mt.read(folder / split)]


def page(dev: dict[str, float], test: dict[str, float], options: argparse.Namespace) -> str:
    """Each head's accuracies, as Markdown."""
    lines = ["# On a transformer", ""]
    lines += [
        f"Accuracy on SICK entailment: one seed, {options.epochs} epochs, `{options.preset}`."
    ]
    lines += ["", "| Head | Dev | Test |", "| --- | --- | --- |"]
    for name in HEADS:
        key = f"{name}_accuracy"
        lines.append(f"| {name} | {dev[key]:.1%} | {test[key]:.1%} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="SICK's SemEval files with their parses")
    parser.add_argument("--preset", default="hf://sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--table", type=Path, help="a Markdown file for the scores")
    options = parser.parse_args()
    splits = {split: read_split(options.data, split) for split in TABLES}

    import keras_hub

    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.BertBackbone.from_preset(options.preset)
    backbone.trainable = False
    tokenizer = keras_hub.models.BertTokenizer.from_preset(options.preset)
    model = build_model(tokenizer, backbone, splits["train"])
    fit(model, splits["train"], options.epochs)
    dev, test = (
        model.evaluate(batches(splits[split]), verbose=0, return_dict=True)
        for split in ("dev", "test")
    )
    print(text := page(dev, test, options))
    if options.table:
        options.table.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
