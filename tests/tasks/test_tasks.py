"""The built-in corpora, the logic generator and the metrics."""

import gzip
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

import tf_mtree as mt
from tests import corpora
from tests.samples import TINY
from tf_mtree.heads import Classes, Scores
from tf_mtree.model.prepared import Prepared
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve


def corpus_of(task, **options):
    return load_corpus(resolve(Job.of(task, **options))[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "folder", "structure", "counts"),
    [
        ("sick-entailment", "sick", "amr", (4500, 500, 4927)),
        ("sick-relatedness", "sick", "constituency", (4500, 500, 4927)),
        ("sst-binary", "sst", "dependency", (6920, 872, 1821)),
        ("snli", "snli", "dependency", (6490 + 20_337, 9842, 9824)),
    ],
)
def test_corpus_sizes(shared, task, folder, structure, counts):
    corpus = corpus_of(task, data=shared / "data" / folder, structure=structure)
    assert tuple(map(len, (corpus.train, corpus.dev, corpus.test))) == counts
    labels = {example.label for example in corpus.train}
    assert labels == set(corpus.target.labels) if corpus.target.labels else max(labels) == 5


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("train/b.rels", lambda lines: lines[:-1]),
        ("train/id.txt", lambda lines: lines[::-1]),
        ("train/a.toks", lambda lines: lines[1:] + lines[:1]),
        ("SICK_train.txt", lambda lines: lines[:-1]),
    ],
)
def test_a_cut_or_misaligned_corpus_file_is_named(shared, tmp_path, file, damage):
    data = shutil.copytree(shared / "data/sick", tmp_path / "sick", copy_function=shutil.copyfile)
    (data / file).write_text("".join(damage((data / file).read_text().splitlines(keepends=True))))
    with pytest.raises(mt.InputError, match=file):
        corpus_of("sick-entailment", data=data)


@pytest.mark.parametrize(
    ("task", "structure", "file", "keep"),
    [
        ("sst-fine", "constituency", "trees/dev.txt", -1),
        ("sst-fine", "dependency", "trees/dev.txt", -1),
        ("sst-fine", "amr", "test/sents.amr", -2),
        ("snli", "amr", "amr/dev.b.amr", -2),
        ("sick-entailment", "dependency", "SICK.txt", -1),
        ("logic", "operator", "test9", 0),
    ],
)
def test_a_file_that_ends_early_or_is_missing_is_named(tmp_path, task, structure, file, keep):
    files = getattr(corpora, task.split("-")[0])()
    files[file] = "".join(files[file].splitlines(keepends=True)[:keep])
    with pytest.raises(mt.InputError, match=file):
        corpus_of(task, data=corpora.write(tmp_path, files), structure=structure)
    (tmp_path / file).unlink()
    with pytest.raises(mt.InputError, match=file.removesuffix(".txt")):
        corpus_of(task, data=tmp_path, structure=structure)


def test_neutral_sentences_teach_their_phrases_but_are_never_scored(tmp_path):
    files = corpora.sst(parsed=False)
    for split in corpora.SIZES:
        files[f"trees/{split}.txt"] += "(2 (4 great) (1 dull))\n"
    options = {"data": corpora.write(tmp_path, files), "structure": "constituency"}
    plain, best = (corpus_of("sst-binary", recipe=r, **options) for r in ("paper", "best"))
    *rest, neutral = best.train
    assert (rest, best.dev, best.test) == (plain.train, plain.dev, plain.test)
    assert neutral.label is None
    taught = dict(zip(neutral.tokens, neutral.node_labels, strict=True))
    assert taught == {"great": "positive", "dull": "negative", "": None}


@pytest.mark.slow
def test_a_run_from_before_the_phrases_of_neutral_sentences_resumes_without_them(tmp_path):
    files = corpora.sst(parsed=False)
    files["trees/train.txt"] += "(2 (4 great) (1 dull))\n"
    options = {"data": corpora.write(tmp_path, files), "recipe": "best"} | TINY | {"epochs": 1}
    first = mt.train("sst-binary", tmp_path / "run", keep_phrases=False, **options)
    config = json.loads((path := tmp_path / "run/config.json").read_text())
    del config["keep_phrases"]
    path.write_text(json.dumps(config))
    again = mt.train("sst-binary", tmp_path / "run", resume=True, **options | {"epochs": 2})
    assert (again["epochs"], again["train_count"]) == (2, first["train_count"])
    assert len(corpus_of("sst-binary", **options).train) == first["train_count"] + 1


def test_snli_counts_what_it_drops_and_sees_a_cut_between_lines(shared, tmp_path, caplog):
    data = corpora.write(tmp_path, corpora.snli())
    with caplog.at_level("INFO", "tf_mtree"):
        assert len(corpus_of("snli", data=data, structure="constituency").dev) == 5
    assert "snli_1.0_dev.jsonl: dropped 1 pairs without a gold label" in caplog.text
    (data / "spacy-parses").mkdir()
    shutil.copyfile(
        shared / "data/snli/spacy-parses/dev.conllu.gz", data / "spacy-parses/train.conllu.gz"
    )
    with gzip.open(shared / "data/snli/snli_1.0_dev.jsonl.gz") as whole:
        (data / "snli_1.0_train.jsonl").write_bytes(b"".join(whole.readlines()[:-5]))
    with pytest.raises(mt.InputError, match=r"snli_1\.0_train\.jsonl: it lacks"):
        corpus_of("snli", data=data)


def test_the_labeller_agrees_with_the_authors(shared):
    for size in range(13):
        pairs = list(mt.read(shared / f"data/logic/test{size}"))[:400]
        assert [mt.logic.relation(p.a, p.b) for p in pairs] == [p.label for p in pairs]
        assert {min(mt.logic.formula_size(pair), 12) for pair in pairs} == {size}


def test_the_generator_is_seeded_and_keeps_its_splits_apart():
    train = list(mt.logic.generate(1000, max_size=1, seed=1))
    assert train == list(mt.logic.generate(1000, max_size=1, seed=1))
    assert len(set(train)) == 1000
    assert not set(train) & set(mt.logic.generate(200, "test", max_size=1, seed=2))
    with pytest.raises(mt.InputError, match="only"):
        list(mt.logic.generate(100, size=0))
    large = list(mt.logic.generate(30, size=50, variables=30, per_pair=8))
    assert {mt.logic.formula_size(pair) for pair in large} == {50}
    assert all(pair.label == mt.logic.relation(pair.a, pair.b) for pair in large)
    assert len(Counter(pair.label for pair in train)) == 7


def test_logic_structures():
    tree = mt.logic.parse_formula("not a or b")

    def shape(example, cell):
        job, settings = resolve(Job.of("logic", cell=cell))
        return Description(job.task, job.structure, job.binarize, settings).shaped(example, "")

    assert " ".join(shape(tree, "lstm").tokens) == "( ( not a ) ( or b ) )"
    assert shape(tree, "tree-rnn").parents == (4, 4, 5, 5, 6, 6, -1)
    assert shape(shape(tree, "tree-rnn"), "multiplicative") == tree


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("a and b or c", 8, "ambiguous"),
        ("a and (b or c", 6, "never closed"),
        ("a b", 2, "expected `and` or `or`"),
        ("a and", 5, "ends early"),
        ("a)", 1, "closes nothing"),
        ("not & a", 4, "expected a variable"),
        ("a or z", 5, "unknown"),
    ],
)
def test_a_bad_formula_gets_a_caret(text, column, cause):
    with pytest.raises(mt.InputError, match=cause) as caught:
        mt.logic.parse_formula(text, "abc")
    assert str(caught.value).split("\n")[1:] == [f"    {text}", " " * (4 + column) + "^"]


def test_metrics():
    rng = np.random.default_rng(0)
    truth, probabilities = rng.integers(3, size=50), rng.dirichlet([1, 1, 1, 1], 50)
    found, predicted = Classes(list("abcd")).metrics(truth, probabilities), probabilities.argmax(1)
    assert found["macro_f1"] == pytest.approx(
        sklearn_metrics.f1_score(truth, predicted, average="macro")
    )
    matrix = [list(row.values()) for row in found["confusion"].values()]
    assert matrix == sklearn_metrics.confusion_matrix(truth, predicted).tolist()
    scores = Scores().metrics(np.array([1, 2, 3]), np.array([[1], [4], [9]]))
    assert (scores["spearman"], scores["mse"]) == pytest.approx((1, 40 / 3))
    assert Scores().metrics(np.array([1, 2]), np.array([[3], [3]]))["pearson"] is None


def inference_table(path, labels):
    rows = (f"{label}\t( a b )\t( c d )\n" for label in labels)
    path.write_text("".join(["gold_label\ttree1\ttree2\n", *rows]))
    return path


def test_inference_pairs_without_a_gold_label_are_left_out_and_counted(tmp_path, caplog):
    path = inference_table(tmp_path / "pairs.tsv", ["-", "neutral", "-", "entailment"])
    corpus = corpus_of("classify", train=path, dev=path)
    assert [pair.label for pair in corpus.train] == ["neutral", "entailment"]
    assert f"Left out 2 of the pairs for want of a gold label, first at {path}:2." in caplog.text


@pytest.mark.parametrize(("labels", "line"), [(["", "a", "b"], 2), (["a", "", "b"], 3), ([""], 2)])
def test_any_other_pair_without_a_label_is_refused(tmp_path, labels, line):
    with pytest.raises(mt.InputError, match=f"pairs.tsv:{line}: there is no label"):
        corpus_of("classify", train=inference_table(tmp_path / "pairs.tsv", labels))


@pytest.mark.parametrize(
    "option", ["--max-size=3", "--per-node", "--format=csv", "--keep-words=1", "--dev-labels=x"]
)
def test_an_option_that_the_task_ignores_is_refused(tmp_path, mtree, option):
    command = ["train", "sick-entailment", "--data=missing", "--out", tmp_path / "run"]
    assert "no use" not in mtree(*command, fails=True)
    assert f"no use for {option.partition('=')[0]}." in mtree(*command, option, fails=True)


def prepared(task, **options):
    job, settings = resolve(Job.of(task, **options))
    return Prepared(job, settings, load_corpus(job))


def test_the_encoding_reaches_the_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_bytes("café 1 2\nthé 3 4\n".encode("cp1252"))
    trees = [mt.Tree([word], [-1], label=word) for word in ("café", "thé")]
    options = {"train": trees, "dev": trees, "vectors": tmp_path / "vectors.txt"}
    found = prepared("classify", encoding="cp1252", **options).training_data
    assert (found.words, found.vectors[-2:].tolist()) == (["café", "thé"], [[1, 2], [3, 4]])


@pytest.mark.parametrize("parsed", [False, True])
def test_supervised_nodes_teach_a_sequence_its_sentences_label(tmp_path, parsed):
    folder = corpora.write(tmp_path, corpora.sst(parsed))
    data = prepared("sst-fine", data=folder, recipe="best", structure="sequence")
    trees, labels, weights = data.train.batch(np.arange(20, dtype="int32"))
    roots = (np.arange(20), np.argmax(trees["parents"].numpy() == -1, axis=1))
    assert labels.numpy()[roots].tolist() == [tree.label for tree in data.corpus.train]
    assert weights.numpy()[roots].all()


@pytest.mark.parametrize(
    ("options", "searched"),
    [
        ({"max_size": 3}, True),
        ({"max_size": 2, "cell": "multiplicative"}, True),
        ({"max_size": 3, "cell": "tree-rnn"}, False),
        ({"max_size": 4}, False),
        ({}, False),
    ],
)
def test_logics_searched_settings_are_only_for_its_own_cell_on_short_formulas(options, searched):
    _, found = resolve(Job.of("logic", recipe="best", **options))
    on = [found.saturation, found.forget_bias, found.parent_relations, found.learning_rate > 0.01]
    assert list(map(bool, on)) == [searched] * 4
