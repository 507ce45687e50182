"""A run and its export read what they are given as the run read its training file."""

import json

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences, served
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

OPTIONS = TINY | {"epochs": 8, "learning_rate": 0.05}


def table(path, trees, topic=lambda tree: tree.label):
    rows = [f"{' '.join(t.tokens)},all alike,{i % 2},{topic(t)}\n" for i, t in enumerate(trees)]
    path.write_text("title,text,label,topic\n" + "".join(rows))
    return path


@pytest.mark.slow
def test_every_route_takes_the_columns_and_the_parser_of_training(tmp_path, mtree):
    data, folder = table(tmp_path / "data.csv", sentences(150)), tmp_path / "run"
    flags = {"columns": ["title"], "label_column": "topic", "parser": "words"}
    dev = table(tmp_path / "dev.csv", sentences(100, 1))  # A drawn one is too small to choose by.
    mt.train("classify", folder, train=data, dev=dev, cell="bag-of-words", **flags, **OPTIONS)
    run = mt.Run(folder)
    scores = json.loads(mtree("evaluate", folder, data, "--json"))
    assert scores["accuracy"] > 0.9 and scores == run.evaluate(data)
    assert run.evaluate(run.read(data, columns=["text"]))["accuracy"] < 0.7

    lines = list(map(json.loads, mtree("predict", folder, data).splitlines()))
    assert [line["source"] for line in lines] == [f"{data}:{n}" for n in range(2, 152)]
    assert lines == list(run.predict(str(data)))
    assert json.loads(mtree("embed", folder, data).splitlines()[1])["source"] == f"{data}:3"
    assert "alike" not in mtree("show", data, "--run", folder)

    items = ["very good", {"title": "bad plot", "text": "good"}]
    found = [(p["source"], p["label"]) for p in run.predict(iter(items))]
    assert found == [("example 0", "pos"), ("example 1", "neg")]
    np.testing.assert_allclose(run.embed("very good"), run.embed(items)[:1], atol=1e-6)
    assert served(mt.export(run, tmp_path / "out"), items)["label"].tolist() == [b"pos", b"neg"]
    with pytest.raises(mt.InputError, match=r"missing\.csv"):
        next(run.predict("missing.csv"))


@pytest.mark.slow
def test_a_tagger_of_relations_is_never_sent_them(tmp_path):
    def lines(tree):
        for i, row in enumerate(zip(tree.tokens, tree.parents, tree.relations, strict=True), 1):
            yield f"{i}\t{row[0]}\t_\tX\t_\t_\t{row[1] + 1}\t{row[2]}\t_\t_\n"

    data = tmp_path / "data.conllu"
    data.write_text("\n".join("".join(lines(tree)) for tree in sentences(30)))
    options = {"label_column": "deprel", "per_node": True, **TINY, "epochs": 1}
    mt.train("classify", tmp_path / "run", train=data, **options)
    run, gold = mt.Run(tmp_path / "run"), list(mt.read(data))
    wanted = list(run.predict(data, probabilities=True))
    assert list(run.predict(gold, probabilities=True)) == wanted
    np.testing.assert_array_equal(run.model.embed(gold), run.embed(data))
    client = mt.Client(mt.export(run, tmp_path / "out"))
    assert client.rest_body(gold) == client.rest_body(run.read(data))
    assert "amod" not in json.dumps(client.rest_body(gold))
    assert read_json(tmp_path / "run/config.json")["reading"]["label_column"] == "deprel"


def test_a_folder_of_splits_is_taken_as_those_splits(tmp_path):
    def sizes(**options):
        job = Job.of("classify", train=tmp_path, label_column="topic", parser="words", **options)
        corpus = load_corpus(resolve(job)[0])
        return [len(split) for split in (corpus.train, corpus.dev, corpus.test)]

    for seed, (name, count) in enumerate({"train-0": 20, "train-1": 9, "validation-0": 5}.items()):
        table(tmp_path / f"{name}-of-2.csv", sentences(count, seed))
    table(tmp_path / "test-0-of-2.csv", sentences(3))
    assert sizes() == [29, 5, 3]
    assert sizes(dev=tmp_path / "train-1-of-2.csv", test=tmp_path) == [29, 9, 3]
    assert sum(sizes(find_splits=False)) == 37
    table(tmp_path / "test-0-of-2.csv", sentences(3), lambda _: "")
    assert sizes() == [29, 5, 0]
