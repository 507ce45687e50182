"""Writes `2e324e2.tar.xz` with the code of the third release.

    git worktree add ../release 2e324e2
    PYTHONPATH=../release python tests/release/make_2e324e2.py

Most runs here read a file that is not in the package's own format, and draw their own dev split.
The archive is a record: a test that fails against it is mended in the code, not by making it again.
"""

import json
import random
import runpy
import shutil
import tempfile
import zipfile
from pathlib import Path

import keras
import make_24c1a51 as first
import make_48db596 as second
from make_24c1a51 import SIZES, own
from storing import HERE, archiving, make_portable

import tf_mtree as mt
from tests.encoders import saved_encoder
from tests.samples import sentences, write_jsonl

HASHED = SIZES | {"pieces": 64, "bag": 64}
RUNS = {
    "quick": own("classify", "words", **HASHED),
    "threads": {"task": "classify", "train": "data/threads.csv", "nodes": "thread,id,parent"}
    | {"context": ["forum"], **HASHED},
    "plans": {"task": "regress", "train": "data/plans.jsonl", "columns": ["plan.Plan"], **SIZES}
    | {"children": "Plans", "label_column": "ms", "context": ["work_mem_kb"], "group": "query"},
    "markup": {"task": "classify", "train": "data/markup.csv", **SIZES},
    "sets": {"task": "classify", "train": "data/sets.csv", "parser": "words", **SIZES}
    | {"label_separator": "|"},
    "aligned": own("classify", "word-pairs", **HASHED, attention=3, second_pass=3),
    "similarity": {"task": "similarity", "train": "data/alike.jsonl", **SIZES, "pieces": 64},
    "copies": {"task": "similarity", "train": "data/shapes.go", "functions": True, "copies": True}
    | {**SIZES, "pieces": 64},
    "encoder": own("classify", "classes", **HASHED, encoder="data/encoder", input_dropout=0.0),
}
LIBRARIES = {"similarity": "data/alike.jsonl", "copies": "data/shapes.go"}
EXPORTED = ("threads", "plans", "copies")


def write_lines(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_data(folder):
    second.write_data(folder)
    rng = random.Random(0)
    runpy.run_path(str(HERE.parents[1] / "examples/make_plans.py"))["main"]()
    Path("plans.jsonl").rename(folder / "plans.jsonl")
    saved_encoder(folder / "encoder")
    for split in ("train", "dev", "test"):
        trees = list(mt.read(folder / f"words.{split}"))
        pairs = [mt.Pair(a, b, a.label) for a, b in zip(trees, trees[::-1], strict=True)]
        write_jsonl(folder / f"word-pairs.{split}", pairs)

    trees, posts = sentences(60), []
    for thread, tree in enumerate(trees):
        for node, (word, parent) in enumerate(zip(tree.tokens, tree.parents, strict=True)):
            cells = [thread, node, "" if parent < 0 else parent, len(posts), "ab"[thread % 2], word]
            cells += [f"{rng.uniform(0, 9):.2f}".replace(".", ","), f"{rng.randrange(99)} ms"]
            cells += [rng.choice(["NULL", "NULL", "7"]), rng.choice(["02134", "10001"]), tree.label]
            posts.append(";".join(map(str, cells)))
    header = "thread;id;parent;row_id;forum;Word;score;delay;votes;zip;label"
    write_lines(folder / "threads.csv", header, *posts)
    elements = (
        f"<a n='{len(t)}'>{''.join(f'<{w}/>' for w in t.tokens)}</a>,{t.label}" for t in trees
    )
    write_lines(folder / "markup.csv", "tree,label", *elements)
    sets = (f"{' '.join(t.tokens)},{'|'.join(sorted(set(t.tokens))[:2])}" for t in trees)
    write_lines(folder / "sets.csv", "text,label", *sets)
    write_jsonl(folder / "alike.jsonl", [t.replace(label=i % 15) for i, t in enumerate(trees)])

    def method(number):
        steps = (f"\tn = n {rng.choice('+-*')} s.{rng.choice('wh')}\n" for _ in range(number % 5))
        body = "".join(steps) + f"\tif n > {number} {{\n\t\treturn math.Abs(n)\n\t}}\n\treturn n\n"
        return f"func (s *Shape{number % 3}) Area{number}(n float64) float64 {{\n{body}}}\n"

    write_lines(folder / "shapes.go", "package shapes\n", *map(method, range(40)))


def without_own_folder(value):
    return json.loads(json.dumps(value).replace(f"{Path.cwd()}/", ""))


def answers(run, file):
    """`read` is what the run makes of a whole file, which pins how it reads one."""
    first_rows = run.embed(file)[:6].tolist()
    return without_own_folder(second.answers(run) | {"file": file, "read": first_rows})


def make_model_portable(path):
    """A model's config holds the absolute path of an encoder's folder."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files["config.json"] = json.dumps(without_own_folder(json.loads(files["config.json"])))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def make_run(name, options):
    folder, file = Path("runs", name), options["train"]
    mt.train(out=folder, epochs=2, **options)
    with tempfile.TemporaryDirectory() as other:
        resumed = shutil.copytree(folder, Path(other, name))
        metrics = mt.train(out=resumed, resume=True, epochs=3, **options)
        shutil.copy(resumed / "checkpoint.npz", f"resumed/{name}.npz")
        after = answers(mt.Run(resumed), file) | {"metrics": metrics}
    make_portable(folder)
    make_model_portable(folder / "model.keras")
    return {"options": options, **answers(mt.Run(folder), file), "resumed": after}


def make_library(name, file):
    run = mt.Run(f"runs/{name}")
    run.save_vectors(file, f"{name}.vectors")
    return {"file": file, "found": list(run.nearest(file, f"{name}.vectors", top=1))[:6]}


def make_export(name):
    client = mt.Client(mt.export(f"runs/{name}", f"export-{name}"))
    signature, file = "embed", RUNS[name]["train"]
    return {"file": file, "signature": signature, "body": client.rest_body(file, signature)}


def make_tree_model():
    plans = list(mt.Run("runs/plans").read("data/plans.jsonl"))
    model = mt.TreeModel.from_examples(plans, "regress", seed=0, **SIZES, averaging=0.0)
    model.fit(plans, epochs=2, shuffle=False, verbose=0)
    model.save("model.keras")
    saved = model.predict(plans[:6]).tolist()
    model = keras.saving.load_model("model.keras")
    model.fit(plans, shuffle=False, verbose=0)
    return {"saved": saved, "trained_on": model.predict(plans[:6]).tolist()}


def main():
    with archiving("2e324e2") as expected:
        write_data(Path("data"))
        Path("resumed").mkdir()
        for name in ("features", "pairs", "tagged"):
            mt.write_records(mt.read(f"data/{name}.test"), f"records/{name}", shards=2)
        expected["runs"] = {name: make_run(name, options) for name, options in RUNS.items()}
        expected["libraries"] = {name: make_library(name, file) for name, file in LIBRARIES.items()}
        expected["exports"] = {name: make_export(name) for name in EXPORTED}
        expected["export"] = first.make_export("words")
        expected["model"] = make_tree_model()
        expected["search"] = second.make_search()


if __name__ == "__main__":
    main()
