"""Writes `48db596.tar.xz` with the code of the second release.

    git worktree add ../release 48db596
    PYTHONPATH=../release python tests/release/make_48db596.py

Every setting that the first release lacked is in use here. Like that release's, the archive is a
record: a test that fails against it is mended in the code, not by making it again.
"""

import random
import shutil
import tempfile
from pathlib import Path

import keras
import make_24c1a51 as first
from make_24c1a51 import SIZES, SMALL, own
from storing import archiving, make_portable

import tf_mtree as mt
from tests.samples import sentences, write_jsonl

# These are given as lists, which the tests read from the same files.
LISTED = "listed"
RUNS = {
    # Over 200 words turn on the default recipe's pieces, word dropout, bag, and root+max.
    "quick": own("classify", "words", **SIZES),
    "quick-scores": own("regress", "word-scores", **SIZES),
    "quick-nodes": own("classify", "word-nodes", **SIZES, root_weight=3.0),
    "started": own("classify", "words", init_from="runs/quick", hidden=4, bag=64),
    "columns": {"task": "classify", "train": "data/titles.csv", "parser": "words", **SIZES}
    | {"columns": ["title"], "label_column": "topic", "pieces": 64, "bag": 128},
    "streamed": {"task": "classify", "train": "records/classes", "stream": True, **SIZES},
    LISTED: own("classify", "tagged", **SMALL, word_tags=True, use_fused=False, saturation=2.0)
    | {"parent_relations": True, "forget_bias": -1.0, "plateau_patience": 5, "patience": 4},
    "pairs": own("classify", "pairs", **SIZES, attention=3, overlap=True, second_pass=3, bag=64),
    "scale": first.RUNS["scale"] | {"use_fused": True, "readout": "root+max"},
    "phrases": first.RUNS["phrases"] | {"root_weight": 4.0, "use_fused": False},
    "worlds": first.RUNS["worlds"],
}
SEARCH = own("classify", "classes", **SIZES, cell="child-sum", epochs=1, trials=2)


def wordy(tree, rng):
    tokens = [word if word == "good" else f"{word}{rng.randrange(150)}" for word in tree.tokens]
    return tree.replace(tokens=tokens)


def write_data(folder):
    first.write_data(folder)
    rng = random.Random(0)
    for seed, (split, count) in enumerate({"train": 90, "dev": 16, "test": 6}.items()):
        trees = [wordy(tree, rng) for tree in sentences(count, seed)]
        files = {
            "words": trees,
            "word-scores": [tree.replace(label=100 + len(tree) / 4) for tree in trees],
            "word-nodes": [t.replace(label=None, node_labels=t.relations) for t in trees],
        }
        for name, examples in files.items():
            write_jsonl(folder / f"{name}.{split}", examples)
    titles = [wordy(tree, rng) for tree in sentences(90, 3)]
    rows = [f"{' '.join(t.tokens)},the same text,{i % 2},{t.label}\n" for i, t in enumerate(titles)]
    (folder / "titles.csv").write_text("title,text,label,topic\n" + "".join(rows), encoding="utf-8")
    mt.write_records(mt.read(folder / "classes.train"), "records/classes", shards=2)


def answers(run):
    examples = (run.examples("test") or run.examples("dev"))[:6]
    return {
        "predictions": list(run.predict(examples)),
        "embeddings": run.embed(examples).tolist(),
        "test": run.evaluate(),
    }


def make_run(name, options):
    folder, given = Path("runs", name), dict(options)
    if name == LISTED:
        given |= {split: list(mt.read(options[split])) for split in ("train", "dev", "test")}
    mt.train(out=folder, epochs=2, **given)
    make_portable(folder)
    with tempfile.TemporaryDirectory() as other:
        resumed = shutil.copytree(folder, Path(other, name))
        metrics = mt.train(out=resumed, resume=True, epochs=3, **given)
        shutil.copy(resumed / "checkpoint.npz", f"resumed/{name}.npz")
        after = answers(mt.Run(resumed)) | {"metrics": metrics}
    return {"options": options, **answers(mt.Run(folder)), "resumed": after}


def make_tree_model():
    train, dev, test = (list(mt.read(f"data/words.{split}")) for split in ("train", "dev", "test"))
    steady = {"dropout": 0.0, "word_dropout": 0.0}  # A `.keras` file holds no random state.
    model = mt.TreeModel.from_examples(train, seed=0, **SIZES, **steady, pieces=64, bag=256)
    model.fit(train, validation_data=dev, epochs=2, shuffle=False, verbose=0)
    model.save("model.keras")
    found = {"saved": model.predict(test).tolist(), "embeddings": model.embed(test).tolist()}
    model = keras.saving.load_model("model.keras")
    model.fit(train, shuffle=False, verbose=0)
    return found | {"trained_on": model.predict(test).tolist()}


def make_search():
    metrics = mt.tune(out="runs/search", **SEARCH)
    make_portable(Path("runs/search"))
    return {"options": SEARCH, "metrics": metrics, **answers(mt.Run("runs/search"))}


def make_export():
    version = mt.export("runs/columns", "export-columns")
    texts = ["a good film", "very bad, the plot"]
    return first.make_export("words") | {
        "texts": texts,
        "body": mt.Client(version).rest_body(texts),
    }


def main():
    with archiving("48db596") as expected:
        write_data(Path("data"))
        Path("resumed").mkdir()
        for name in ("features", "pairs", "tagged"):
            mt.write_records(mt.read(f"data/{name}.test"), f"records/{name}", shards=2)
        expected["runs"] = {name: make_run(name, options) for name, options in RUNS.items()}
        expected["model"] = make_tree_model()
        expected["search"] = make_search()
        expected["export"] = make_export()


if __name__ == "__main__":
    main()
