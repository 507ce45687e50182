"""`similarity` from source text to a search and an export, under the default recipe."""

import json
import random

import keras_tuner
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, served
from tests.serving.stand_in import assert_predicts_as
from tf_mtree.serving.service import Question, Service

pytestmark = pytest.mark.slow

OPERATORS = ["+", "-", "*", "/", "%", "&", "|", "^"]
PARSER = "tree-sitter:c"


def program(rng, operators):
    """The operators and their nesting are the class. Names and the other lines are noise."""
    x, y, z = (f"v{number}" for number in rng.sample(range(12), 3))
    noise = "".join(f"{rng.choice(['log', 'put', 'ask'])}({rng.randrange(9)});" for _ in range(3))
    formula = f"({x} {operators[0]} {y}) {operators[1]} 2"
    return f"int f(int {x}, int {y}) {{ {noise} int {z} = {formula}; }}"


def rows(path, found):
    path.write_text("".join(json.dumps(row) + "\n" for row in found))
    return path


@pytest.fixture(scope="module")
def programs():
    rng = random.Random(0)
    kinds = [a + b for a in OPERATORS for b in OPERATORS]
    return [{"code": program(rng, kind), "label": kind} for kind in kinds for _ in range(6)]


@pytest.fixture(scope="module")
def trained(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("similarity")
    file = rows(folder / "programs.jsonl", programs)
    metrics = mt.train("similarity", folder / "run", train=file, parser=PARSER, epochs=12)
    return mt.Run(folder / "run"), metrics


def test_it_finds_the_programs_of_classes_that_it_never_saw(trained):
    run, metrics = trained
    assert metrics["metric"] == "map_at_r" and metrics["baselines"]["tfidf"] < 0.5
    assert metrics["dev"]["map_at_r"] > 0.9
    assert run.evaluate() == pytest.approx(metrics["dev"], abs=1e-3)
    found = run.model.evaluate(run.examples("dev"), return_dict=True, verbose=0)
    assert found["map_at_r"] == pytest.approx(metrics["dev"]["map_at_r"], abs=1e-3)
    assert not np.allclose(run.model.network.whitening.kernel, np.eye(3 * 128))


def test_every_route_gives_the_same_unit_vectors(trained, programs):
    run, texts = trained[0], [row["code"] for row in programs[:8]]
    vectors = run.embed(texts)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose([p["embedding"] for p in run.predict(texts)], vectors, atol=1e-5)
    np.testing.assert_allclose(run.embed([t.replace("v", "w") for t in texts]), vectors, atol=1e-5)
    version = mt.export(run)
    np.testing.assert_allclose(served(version, texts, "embed")["embedding"], vectors, atol=1e-4)
    assert_predicts_as(run, version, texts)


def test_code_that_is_not_abstract_is_refused_by_the_graph(trained):
    model, trees = trained[0].model, trained[0].examples("dev")
    with pytest.raises(tf.errors.InvalidArgumentError, match="reads abstract code"):
        model.predict(mt.dataset(trees))
    given = mt.dataset(map(mt.transforms.abstract_code, trees))
    np.testing.assert_allclose(model.predict(given), model.predict(trees), atol=1e-5)


def test_a_classifier_starts_from_its_encoder(trained):
    run = trained[0]
    model = mt.TreeModel.from_examples(run.examples("dev"), init_from=run.folder)
    old, new = (m.network.tree_layer.cell.kernel for m in (run.model, model))
    np.testing.assert_array_equal(old, new)


def test_the_server_takes_code_and_shows_that_in_its_example(programs, tmp_path):
    for number, row in enumerate(programs[:24]):
        (folder := tmp_path / "code" / str(number // 6)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.c").write_text(row["code"])
    options = {"cell": "bag-of-words", "epochs": 1}
    mt.train("similarity", tmp_path / "run", train=tmp_path / "code", **options)
    run, text = mt.Run(tmp_path / "run"), programs[0]["code"]
    service = Service(mt.export(run, tmp_path / "export"))
    ((answer,),) = service.answer([Question([text])])
    np.testing.assert_allclose(answer["embedding"], run.embed([text])[0], atol=1e-4)
    assert service.sample() == "..."


def test_a_picture_is_not_titled_with_the_vector(trained, programs, tmp_path, mtree):
    shown = mtree("explain", trained[0].folder, rows(tmp_path / "one.jsonl", programs[:1]))
    assert shown.splitlines()[0] == "1. label ++"


def test_a_run_on_copies_scores_single_trees_and_says_what_else_takes_them(programs, tmp_path):
    file = rows(tmp_path / "programs.jsonl", programs[:40])
    options = {"parser": PARSER, "copies": True, **TINY, "epochs": 1}
    metrics = mt.train("similarity", tmp_path / "run", train=file, **options)
    run = mt.Run(tmp_path / "run")
    trees = [pair.b for pair in run.examples("dev")]
    assert run.evaluate(trees) == pytest.approx(metrics["dev"], abs=1e-3)
    with pytest.raises(mt.InputError, match="`embed` and `nearest` take single trees"):
        next(run.predict(trees))
    pair = [row["code"] for row in programs[:12:6]]
    version = mt.export(run, tmp_path / "export")
    ((answer,),) = Service(version).answer([Question([pair])])
    assert answer["score"] == pytest.approx(next(run.predict([tuple(pair)]))["score"], abs=1e-4)


def test_a_shuffled_dataset_keeps_classmates_together(trained):
    run = trained[0]
    data = run.model.dataset(run.examples("train"), shuffle=True, batch_size=12)
    classes = [len(np.unique(y, axis=0)) for _, y in data]
    assert len(classes) == data.cardinality() and np.mean(classes) < 6


def test_pairs_without_labels_from_the_command(programs, tmp_path, mtree):
    pairs = [
        {"code1": a["code"], "code2": b["code"]}
        for a, b in zip(programs[::6], programs[1::6], strict=True)
    ]
    file, out = rows(tmp_path / "pairs.jsonl", pairs), tmp_path / "run"
    printed = mtree(
        "train", "similarity", "--train", file, "--parser", PARSER, "--out", out, "--epochs=40"
    )
    metrics = json.loads((out / "metrics.json").read_text())
    assert "dev recall at 1 of simple models: search by TF-IDF" in printed
    assert metrics["dev"]["recall_at_1"] >= 0.75 > metrics["baselines"]["tfidf"]
    run, sides = mt.Run(out), tuple(pairs[0].values())
    a, b = run.embed([run.reading.examples([sides])[0].a, run.reading.examples([sides])[0].b])
    assert next(run.predict([sides]))["score"] == pytest.approx(a @ b, abs=1e-5)


def test_a_tuner_trains_it_and_sees_its_metric(programs):
    trees = list(mt.loads("\n".join(map(json.dumps, programs[:60])), parser=PARSER))
    search, hp = mt.HyperModel("similarity", train=trees, **TINY), keras_tuner.HyperParameters()
    history = search.fit(hp, search.build(hp), epochs=1, verbose=0).history
    assert (search.objective.name, search.objective.direction) == ("val_map_at_r", "max")
    assert 0 < history["val_map_at_r"][0] <= 1
