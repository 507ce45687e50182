"""The default recipe on trees with fields, from training to an export."""

import logging
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.cli.test_field_options import corpus_of
from tests.formats.test_values import table
from tests.serving.graphs import operations

pytestmark = pytest.mark.slow

RATES = {"scan": 1.0, "sort": 12.0, "probe": 0.1}


def job(rng, group):
    """Steps whose time is their rows times their operator's rate, and four times that on disk."""
    ops = rng.choices(list(RATES), k=rng.randint(2, 5))
    rows = [round(10 ** rng.uniform(1, 4)) for _ in ops]
    places = [rng.choice(["memory", "disk"]) for _ in ops]
    fields = {
        "op": ops,
        "rows": [str(n) if rng.random() < 0.5 else n for n in rows],
        "note": [f"reads the part {rng.randrange(10**6)} from {place}" for place in places],
        "spare": [rng.choice([None, 1e-9 * rng.random()]) for _ in ops],
        "trace": [f"{rng.getrandbits(64):x}" for _ in ops],
    }
    parents = [rng.randrange(node) if node else -1 for node in range(len(ops))]
    tree = mt.Tree(parents=parents, fields=fields, group=group)
    return tree.replace(label=times(tree).sum())


def times(tree):
    steps = zip(*(tree.fields[name] for name in ("op", "rows", "note")), strict=True)
    return np.array([RATES[op] * int(n) * (4 if "disk" in note else 1) for op, n, note in steps])


JOBS = [job(random.Random(number), number // 3) for number in range(480)]
TRAIN, TEST = JOBS[:390], JOBS[390:]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields") / "run"
    return mt.train("regress", folder, train=TRAIN, test=TEST, epochs=40, folds=0), mt.Run(folder)


def test_the_default_learns_the_times_and_beats_boosting(trained):
    metrics, run = trained
    kinds = {"note": "text", "op": "category", "rows": "number", "spare": "number", "trace": "id"}
    assert run.description.fields == kinds and metrics["metric"] == "log_error"
    assert metrics["test"]["q_error"] < 1.2 and metrics["test"]["picked_over_best"] < 1.05
    simple = metrics["baselines"]
    assert metrics["dev"]["log_error"] < simple["boosting"] < simple["tfidf"]


def test_shares_add_up_to_the_score_and_find_the_slow_step(trained):
    _, run = trained
    shares = [run.shares(tree) for tree in TEST]
    np.testing.assert_allclose(list(map(sum, shares)), run.model.predict(TEST)[:, 0], rtol=1e-4)
    found = [own.argmax() == times(tree).argmax() for own, tree in zip(shares, TEST, strict=True)]
    assert np.mean(found) > 0.8
    fields = {"op": ["probe", "sort", "probe"], "rows": [10, 9000, 10], "note": ["from disk"] * 3}
    assert run.explain(mt.Tree(parents=[-1, 0, 0], fields=fields)).argmax() == 1


def test_the_spelling_of_a_number_and_an_unknown_field_change_nothing(trained, caplog):
    tree, model = TEST[0], trained[1].model
    changed = {"rows": [f" {float(n):e}" for n in tree.fields["rows"]], "host": ["a"] * len(tree)}
    wild = {"rows": ["1e999", "9" * 40, -1e308, "n/a", "1e-999"][: len(tree)]}
    with caplog.at_level(logging.WARNING):
        found = model.predict(
            [tree.replace(fields={**tree.fields, **x}) for x in ({}, changed, wild)]
        )
    assert found[1] == pytest.approx(found[0]) and 0 < found[2] < np.inf
    assert "ignoring fields that the model has not learned: 'host'" in caplog.text


def test_an_export_takes_raw_values_and_checks_them(trained, tmp_path):
    """Of the embedder alone, which is quick to trace. docs/fields.md exports a whole run."""
    layer, trees = trained[1].model.get_layer("field_embedding"), mt.Input(fields=True)
    model = keras.Model(trees, layer(trees)[:, 0])
    version = mt.export(model, tmp_path)
    assert not {op for op in operations(version) if "PyFunc" in op}
    client, loaded = mt.Client(version), tf.saved_model.load(str(version))
    wanted = model(next(iter(mt.dataset(TEST, batch_size=len(TEST)))))
    inputs = client.rest_body(TEST)["inputs"]
    assert "tokens" not in inputs and f"op\t{TEST[0].fields['op'][0]}\n" in inputs["fields"][0][0]

    def served():
        tensors = {key: tf.constant(rows) for key, rows in inputs.items()}
        return loaded.signatures["serving_default"](**tensors)["outputs"]

    np.testing.assert_allclose(served(), wanted, atol=1e-5)
    found = loaded.signatures["examples"](examples=tf.constant(client.examples(TEST)))
    np.testing.assert_allclose(found["outputs"], wanted, atol=1e-5)
    inputs["fields"][2][1] = "op=sort"
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)a tab and a value.*\[2\]"):
        served()


def test_a_new_model_starts_with_what_the_run_found(trained):
    _, run = trained
    few = [t.replace(label=5.0, fields={**t.fields, "host": ["a"] * len(t)}) for t in TEST[:6]]
    model = mt.TreeModel.from_examples(few, "regress", init_from=run.folder)
    assert model.description.fields == run.description.fields
    np.testing.assert_allclose(model.predict(TEST), run.model.predict(TEST), rtol=1e-4)


def test_a_run_reads_its_spelling_by_every_route_and_hands_it_on(tmp_path):
    rng = random.Random(0)
    sizes = [round(rng.uniform(1, 2000), 1) for _ in range(200)]
    rows = [
        {"thread": n, "id": node, "parent": node - 1, "Time": cell, "label": int(size > 1000)}
        for n, size in enumerate(sizes)
        for node, cell in ((1, "NULL"), (2, "NULL"), (3, f"{size} ms".replace(".", ",")))
    ]
    rows[2]["Time"] = "k.A."
    path, folder = table(rows, tmp_path / "a.csv"), tmp_path / "run"
    options = {"train": path, "nodes": "thread,id,parent", "keep_fields": "Time", "epochs": 6}
    assert mt.train("classify", folder, **options)["dev"]["accuracy"] > 0.9
    run, plain = (
        mt.Run(folder),
        mt.Tree(parents=[-1, 0, 1], relations=["child"] * 3, tokens=[""] * 3),
    )
    shouted = [{key.upper(): value for key, value in row.items()} for row in rows]
    trees = [plain.replace(fields={"time": [None, None, size]}) for size in sizes]
    wanted, *others = (
        [answer["probabilities"]["1"] for answer in run.predict(given)][1:]
        for given in (path, shouted, trees)
    )
    np.testing.assert_allclose(others, [wanted] * 2, atol=1e-6)
    for tree in (plain, plain.replace(fields={"Time": ["2 s", None, None]})):
        with pytest.raises(mt.InputError, match=r"^tree 0: "):
            run.model.predict([tree])

    del options["keep_fields"]
    mt.train("classify", folder, resume=True, **options | {"epochs": 7})
    assert mt.Run(folder).reading == run.reading
    few = [tree.replace(label=n % 2) for n, tree in enumerate(trees[:8])]
    started = mt.TreeModel.from_examples(few, init_from=folder).description.reading
    assert started.fields == run.reading.fields


def test_streamed_records_settle_their_fields_too(tmp_path):
    trees = [
        mt.Tree(parents=[-1], fields={"x": [f"{n % 7},5 ms"], "row_id": [n]}, label=n % 2)
        for n in range(60)
    ]
    mt.write_records(trees, tmp_path / "records")
    corpus = corpus_of("classify", train=tmp_path / "records", stream=True)
    assert {tree.fields["x"][0] for tree in corpus.train} == {n + 0.5 for n in range(7)}
    assert corpus.reading.left_out == {"row_id"}
