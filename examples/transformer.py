"""An mTreeLSTM on a pretrained BERT in one Keras model, so that the BERT is fine-tuned too.

It learns SICK entailment. For an encoder that stays frozen, `mtree train --encoder` is simpler and
much faster. Install the `transformer` extra first.

The tokenizer runs outside the graph: each node's `features` are the ids of its word's pieces. So
the export holds stock ops only, and its clients must put their trees through `with_pieces`. To
load the `.keras` file, import this module first, which registers `WordVectors`.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tf_mtree as mt

LABELS = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]
TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}
MOST_PIECES = 16  # Of one word.


def load_tokenizer(name: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def with_pieces(pair: mt.Pair, tokenizer: Tokenizer) -> mt.Pair:
    """Gives each node the ids of its word's pieces as `features`, with zeros after them."""

    def pieces(word: str) -> list[int]:
        ids = tokenizer.encode(word, add_special_tokens=False).ids
        if len(ids) > MOST_PIECES:
            raise ValueError(f"{word!r} has {len(ids)} pieces. Raise MOST_PIECES.")
        return ids + [0] * (MOST_PIECES - len(ids))

    a, b = (tree.replace(features=list(map(pieces, tree.tokens))) for tree in (pair.a, pair.b))
    return pair.replace(a=a, b=b)


def load_bert(name: str, depth: int | None = None) -> keras.Model:
    """A BERT from the Hugging Face hub in stock layers, or its first `depth` blocks.

    It takes the pieces' ids, their positions, and which of them attention may read.
    """
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_bytes())
    stored = load_file(hf_hub_download(name, "model.safetensors"))
    stored = {key.removeprefix("bert."): array for key, array in stored.items()}
    size, heads = config["hidden_size"], config["num_attention_heads"]

    def through(layer: keras.Layer, parts: list[str], *inputs: Any, **options: Any) -> Any:
        """Calls a new layer, and gives it the weight and the bias of each of these parts."""
        output = layer(*inputs, **options)
        arrays = [stored[f"{part}.{kind}"].T for part in parts for kind in ("weight", "bias")]
        layer.set_weights([a.reshape(w.shape) for a, w in zip(arrays, layer.weights, strict=True)])
        return output

    def normalized(part: str, x: Any) -> Any:
        layer = keras.layers.LayerNormalization(epsilon=config["layer_norm_eps"])
        return through(layer, [f"{part}.LayerNorm"], x)

    def embedded(kind: str, ids: Any) -> Any:
        table = stored[f"embeddings.{kind}_embeddings.weight"]
        return keras.layers.Embedding(*table.shape, weights=table)(ids)

    ids, positions = (keras.Input((None,), dtype="int32") for _ in range(2))
    readable = keras.Input((1, None), dtype="bool")
    x = embedded("word", ids) + embedded("position", positions) + embedded("token_type", 0 * ids)
    x = normalized("embeddings", x)
    for block in (f"encoder.layer.{i}" for i in range(depth or config["num_hidden_layers"])):
        attention = keras.layers.MultiHeadAttention(heads, size // heads, dropout=0.1)
        names = ("self.query", "self.key", "self.value", "output.dense")
        parts = [f"{block}.attention.{part}" for part in names]
        seen = through(attention, parts, x, x, attention_mask=readable)
        x = normalized(f"{block}.attention.output", x + seen)
        wide = keras.layers.Dense(config["intermediate_size"], config["hidden_act"])
        inner = through(wide, [f"{block}.intermediate.dense"], x)
        inner = through(keras.layers.Dense(size), [f"{block}.output.dense"], inner)
        x = normalized(f"{block}.output", x + inner)
    return keras.Model([ids, positions, readable], x, name="bert")


@keras.saving.register_keras_serializable("examples")
class WordVectors(keras.layers.Layer):
    """Runs a BERT over each tree's pieces, and gives each word the mean vector of its own.

    `ends` are the ids that go before and after a sentence.
    """

    def __init__(self, bert: keras.Model, ends: list[int], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.bert, self.ends, self.built = bert, tuple(ends), True

    def call(self, pieces: tf.Tensor, length: tf.Tensor, training: bool = False) -> tf.Tensor:
        count, width = tf.unstack(tf.shape(pieces, tf.int64)[:2])
        places = tf.where(tf.sequence_mask(length, width)[..., None] & (pieces > 0))
        inner = tf.RaggedTensor.from_value_rowids(
            tf.cast(tf.gather_nd(pieces, places), tf.int32), places[:, 0], count
        )
        first, last = (tf.fill([count, 1], end) for end in self.ends)
        ids = tf.concat([first, inner, last], 1)
        sizes, ids = ids.row_lengths(), ids.to_tensor()
        positions = tf.zeros_like(ids) + tf.range(tf.shape(ids)[1])
        states = self.bert([ids, positions, tf.sequence_mask(sizes)[:, None]], training=training)
        states = tf.boolean_mask(states[:, 1:], tf.sequence_mask(sizes - 2, tf.shape(ids)[1] - 1))
        words = places[:, 0] * width + places[:, 1]
        means = tf.math.unsorted_segment_mean(states, words, count * width)
        return tf.reshape(means, [count, width, self.bert.output.shape[-1]])

    def compute_output_spec(self, pieces: Any, length: Any) -> keras.KerasTensor:
        return keras.KerasTensor((*pieces.shape[:2], self.bert.output.shape[-1]))

    def get_config(self) -> dict[str, Any]:
        bert = keras.saving.serialize_keras_object(self.bert)
        return super().get_config() | {"bert": bert, "ends": list(self.ends)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WordVectors":
        return cls(**config | {"bert": keras.saving.deserialize_keras_object(config["bert"])})


def build_model(bert: keras.Model, tokenizer: Tokenizer, train: list[mt.Pair]) -> keras.Model:
    vectorize = mt.layers.TreeVectorization()
    vectorize.adapt(train)
    pairs = mt.Input(pair=True, features=MOST_PIECES)
    ids = vectorize(mt.layers.JoinPair()(pairs))
    x = WordVectors(bert, tokenizer.encode("").ids)(ids["features"], ids["length"])
    a, b = mt.layers.SplitPair()(mt.layers.MTreeLSTM(150, vectorize.num_relations())(x, ids))
    compared = keras.ops.concatenate([a, b, a * b, keras.ops.abs(a - b)], -1)
    hidden = keras.layers.Dense(100, "relu")(compared)
    return keras.Model(pairs, keras.layers.Dense(len(LABELS), "softmax")(hidden))


def fit(
    model: keras.Model, bert: keras.Model, train: list[mt.Pair], epochs: int, tune: bool
) -> None:
    """With `tune` the BERT's blocks learn too, at a rate that does not wreck what they know."""
    for layer in bert.layers:
        layer.trainable = tune and not isinstance(layer, keras.layers.Embedding)
    data = mt.dataset(train, LABELS, batch_size=25, shuffle=True, seed=0)
    rate = keras.optimizers.schedules.CosineDecay(5e-5 if tune else 2e-3, epochs * len(data))
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(data, epochs=epochs, shuffle=False, verbose=2)


def read_split(folder: Path, split: str) -> list[mt.Pair]:
    with (folder / TABLES[split]).open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        labels = {row["pair_ID"]: row["entailment_judgment"] for row in rows}
    return [pair.replace(label=labels[pair.id]) for pair in mt.read(folder / split)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="SICK's SemEval files with their parses")
    parser.add_argument("--preset", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--depth", type=int, help="keep only so many of the BERT's blocks")
    parser.add_argument("--epochs", type=int, default=3, help="frozen, and then as many tuned")
    parser.add_argument("--out", type=Path, default="runs/transformer")
    parser.add_argument("--table", type=Path, help="a Markdown file for the scores")
    options = parser.parse_args(arguments)
    tokenizer = load_tokenizer(name := options.preset.removeprefix("hf://"))
    train, dev, test = (
        [with_pieces(pair, tokenizer) for pair in read_split(options.data, split)]
        for split in TABLES
    )

    keras.utils.set_random_seed(0)
    model = build_model(bert := load_bert(name, options.depth), tokenizer, train)
    lines = ["| The BERT | Dev accuracy | Test accuracy |", "| --- | --- | --- |"]
    for stage, tune in (("Frozen", False), ("Fine-tuned", True)):
        fit(model, bert, train, options.epochs, tune)
        scores = (model.evaluate(mt.dataset(s, LABELS), verbose=0)[1] for s in (dev, test))
        lines.append(f"| {stage} | {' | '.join(f'{score:.1%}' for score in scores)} |")
    print(text := "\n".join(lines) + "\n")
    if options.table:
        options.table.write_text(text, encoding="utf-8")
    options.out.mkdir(parents=True, exist_ok=True)
    model.save(options.out / "model.keras")
    print(mt.export(model, options.out / "export", labels=LABELS))


if __name__ == "__main__":
    main()
