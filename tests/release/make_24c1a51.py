"""Writes `24c1a51.tar.xz` with the code of the first release.

    git worktree add ../release 24c1a51
    PYTHONPATH=../release python tests/release/make_24c1a51.py

The archive holds what that release stored, and `expected.json`, which is what it answered. It is
a record: a test that fails against it is mended in the code, not by making it again.
"""

import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from storing import archiving, make_portable, serving_signatures

import tf_mtree as mt
from tests import corpora
from tests.samples import sentences, write_jsonl

SIZES = {"units": 4, "embedding_size": 4, "relation_size": 2, "hidden": 4}
SMALL = SIZES | {"xla": False, "batch_size": 8}


def own(task, name, **settings):
    splits = {split: f"data/{name}.{split}" for split in ("train", "dev", "test")}
    return {"task": task, **splits, **settings}


RUNS = {
    "quick": own("classify", "classes", **SIZES),
    "sequence": own("classify", "classes", **SMALL, cell="lstm"),
    "pairs": own("classify", "pairs", **SMALL, attention=3, word_lstm=2, averaging=0.5),
    "scores": own("regress", "scores", **SMALL, cell="child-sum", decay_epochs=4)
    | {"vectors": "data/vectors.txt", "tune_vectors": True, "embedding_optimizer": "adagrad"},
    "scale": {"task": "sick-relatedness", "data": "data/sick", "vectors": "data/vectors.txt"}
    | SMALL,
    "nodes": own("classify", "nodes", **SMALL, cell="full", top_down=True, optimizer="sgd"),
    "node-scores": own("regress", "depths", **SMALL, input_dropout=0.2, recurrent_dropout=0.2),
    "phrases": {"task": "sst-fine", "data": "data/sst", "cell": "nary-lstm"}
    | {"supervise_nodes": True, "input_dropout": 0.0, "recurrent_dropout": 0.0, **SMALL},
    "tagged": own("classify", "tagged", **SMALL, cell="tree-rntn", binarize=True),
    "features": own("classify", "features", **SMALL, cell="additive", readout="max"),
    "worlds": {"task": "logic", "data": "data/logic", "max_size": 2, "recipe": "best", "worlds": 3}
    | SMALL,
}


def tagged(tree):
    """A phrase-structure tree over the same words, whose inner nodes have tags and no word."""
    first, *rest = tree.tokens
    tokens, tags = ["", "", first, "", *rest], ["S", "NP", "NN", "VP", *["VB"] * len(rest)]
    return mt.Tree(tokens, [-1, 0, 1, 0, *[3] * len(rest)], tags=tags, label=tree.label)


def write_data(folder):
    rng = np.random.default_rng(0)

    def with_features(tree):
        return tree.replace(
            **{k: rng.normal(size=(len(tree), 2)).round(2) for k in ("features", "edge_features")}
        )

    corpora.write(folder, {"vectors.txt": corpora.vectors()})
    for name in ("sick", "sst", "logic"):
        corpora.write(folder / name, getattr(corpora, name)())
    for seed, (split, count) in enumerate({"train": 40, "dev": 8, "test": 5}.items()):
        trees = sentences(count, seed)
        files = {
            "classes": trees,
            "pairs": [mt.Pair(a, b, a.label) for a, b in zip(trees, trees[::-1], strict=True)],
            "scores": [tree.replace(label=len(tree) / 4) for tree in trees],
            "nodes": [t.replace(label=None, node_labels=t.relations) for t in trees],
            "depths": [t.replace(label=None, node_labels=t.levels) for t in trees],
            "tagged": map(tagged, trees),
            "features": map(with_features, sentences(count, seed, dag=True)),
        }
        for name, examples in files.items():
            write_jsonl(folder / f"{name}.{split}", examples)


def make_run(name, options):
    folder = Path("runs", name)
    mt.train(out=folder, epochs=2, **options)
    make_portable(folder)

    def answers(run):
        return {"predictions": list(run.predict(run.examples("test")[:6])), "test": run.evaluate()}

    with tempfile.TemporaryDirectory() as other:
        resumed = shutil.copytree(folder, Path(other, name))
        metrics = mt.train(out=resumed, resume=True, epochs=3, **options)
        shutil.copy(resumed / "checkpoint.npz", f"resumed/{name}.npz")
        after = answers(mt.Run(resumed)) | {"metrics": metrics}
    return {"options": options, **answers(mt.Run(folder)), "resumed": after}


def make_own_model():
    train, test = (list(mt.read(f"data/classes.{split}")) for split in ("train", "test"))
    keras.utils.set_random_seed(0)
    trees, vectorize = mt.Input(), mt.layers.TreeVectorization()
    vectorize.adapt(train)
    ids = vectorize(trees)
    words = mt.layers.Embedding(vectorize.vocabulary_size(), 4)(ids["tokens"])
    first = mt.layers.Recursive(
        mt.cells.TreeRNNCell(3, 6), return_sequences=True, jit_compile=False
    )
    second = mt.layers.MTreeLSTM(4, vectorize.num_relations(), 2, unit_forget_bias=True)
    root = second(mt.layers.Bidirectional(first)(words, ids), ids)
    model = keras.Model(trees, keras.layers.Dense(2, "softmax")(root))
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    answers = {}
    for stage in ("saved", "trained_on"):
        model.fit(mt.dataset(train, ["neg", "pos"], batch_size=8), verbose=0, shuffle=False)
        answers[stage] = model.predict(mt.dataset(test), verbose=0).tolist()
        if stage == "saved":
            model.save("own.keras")
    return answers


def make_export(data="classes"):
    version = mt.export("runs/quick", "export")
    client, trees = mt.Client(version), list(mt.read(f"data/{data}.test"))
    loaded = tf.saved_model.load(version)
    bodies = {name: client.rest_body(trees, name) for name in ("serving_default", "embed")}
    embedding = loaded.embed({k: tf.constant(v) for k, v in bodies["embed"]["inputs"].items()})
    return {
        "bodies": bodies,
        "examples": [example.hex() for example in client.examples(trees)],
        "embedding": embedding["embedding"].numpy().tolist(),
        "signatures": serving_signatures(loaded),
    }


def main():
    with archiving("24c1a51") as expected:
        write_data(Path("data"))
        Path("resumed").mkdir()
        mt.write_records(mt.read("data/features.test"), "records/features", shards=2)
        mt.write_records(mt.read("data/pairs.test"), "records/pairs", shards=2)
        mt.write_records(mt.read("data/tagged.test"), "records/tagged", shards=1)
        expected["own"] = make_own_model()
        expected["runs"] = {name: make_run(name, options) for name, options in RUNS.items()}
        expected["export"] = make_export()


if __name__ == "__main__":
    main()
