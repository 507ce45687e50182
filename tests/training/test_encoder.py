"""`--encoder`, from training to the export."""

import csv
import shutil

import keras
import numpy as np
import pytest
from sklearn.base import clone

import tf_mtree as mt
from tests.encoders import SIZE, saved_encoder
from tests.samples import TINY, TINY_OPTIONS, read_json, sentences, with_phrase_labels
from tf_mtree.data.spool import Spool
from tf_mtree.evaluation.baselines import Labelled, baseline_scores
from tf_mtree.formats.pretrained.revisions import pinned
from tf_mtree.model.prepared import prepare
from tf_mtree.serving.service import Question, Service

pytest.importorskip("transformers", reason="needs the encoder extra")

TEXTS = ["the good film", "bad plot", "very " * 30 + "good"]
PREFIX = "q"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return saved_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return saved_encoder(tmp_path_factory.mktemp("other"), seed=1)


@pytest.fixture(scope="module")
def run(encoder, tmp_path_factory):
    from tf_mtree.cli.main import run

    folder = tmp_path_factory.mktemp("run")
    with (folder / "rows.csv").open("w", newline="") as file:
        rows = ([" ".join(tree.words), tree.label] for tree in sentences(120))
        csv.writer(file).writerows([["text", "label"], *rows])
    command = f"train classify --train {folder}/rows.csv --out {folder}/run --parser words"
    command += f" --encoder-prefix {PREFIX}"
    assert not run([*command.split(), f"--encoder={encoder}", "--epochs=1", *TINY_OPTIONS])
    return mt.Run(folder / "run")


def own_options(run):
    return TINY | {"train": run.job.train, "out": run.folder, "parser": "words", "epochs": 1}


@pytest.mark.slow
def test_a_run_and_its_export_take_what_training_took(run, encoder, tmp_path):
    recorded = run.reading.encoder, run.reading.encoder_revision
    assert recorded == pinned(str(encoder)) and run.description.layout.features == SIZE
    metrics = read_json(run.folder / "metrics.json")
    assert sorted(metrics["baselines"]) == ["encoder", "majority", "tfidf"]
    assert run.evaluate()["loss"] == pytest.approx(metrics["dev"]["loss"], rel=1e-4)
    shares = [list(found["probabilities"].values()) for found in run.predict(TEXTS)]
    version = mt.export(run, tmp_path / "served")
    (answer,) = (service := Service(version)).answer([Question(TEXTS)])
    np.testing.assert_allclose([[*p["probabilities"].values()] for p in answer], shares, atol=1e-3)
    assert run.reading.text_encoder.prefix == PREFIX
    assert service.metadata["versions"]["encoder_revision"] == recorded[1]
    assert run.embed(TEXTS).shape == (3, 2 * TINY["units"])

    # The rest of the sentence is encoded anew, or its vectors would still tell of what is gone.
    (without,) = run.predict(["good film"])
    fall = max(shares[0]) - list(without["probabilities"].values())[np.argmax(shares[0])]
    assert run.explain(TEXTS[0])[0] == pytest.approx(fall, abs=1e-3)


@pytest.mark.slow
def test_a_run_goes_on_only_with_its_own_encoder(run, encoder, other, tmp_path):
    with pytest.raises(mt.InputError, match="the run has encoder="):
        mt.train("classify", **own_options(run), encoder=other, resume=True)
    with pytest.raises(mt.InputError, match="the run has encoder_prefix="):
        mt.train("classify", **own_options(run), encoder=encoder, resume=True)
    for wrong in (other, "some/name"):
        with pytest.raises(mt.InputError, match=run.reading.encoder_revision):
            prepare("classify", train=sentences(20), init_from=run.folder, encoder=wrong)
    for same in (None, shutil.copytree(encoder, tmp_path / "copy")):
        data = prepare("classify", train=sentences(20), init_from=run.folder, encoder=same)
        assert data.description.reading.encoder_revision == run.reading.encoder_revision
        assert data.description.reading.encoder_prefix == PREFIX
    options = {"train": run.job.train, "parser": "words", "epochs": 1, **TINY}
    again = prepare("classify", encoder=encoder, **options)
    assert again.fingerprint() == run.config["data_sha256"]
    changed = prepare("classify", encoder=other, **options)
    assert changed.fingerprint() != run.config["data_sha256"]


def phrases(count):
    """Each word under a node without one."""
    for tree in sentences(count):
        size = len(tree)
        parents = [*tree.parents, *range(size)]
        yield mt.Tree([""] * size + tree.words, parents, label=tree.label)


def pairs(count):
    both = zip(sentences(count), sentences(count, seed=1), strict=True)
    return [mt.Pair(a, b, b.label) for a, b in both]


JOBS = {
    "phrases": lambda: list(phrases(200)),
    "pairs": lambda: pairs(200),
    "sets": lambda: [t.replace(label=list({"good", "bad"} & {*t.words})) for t in sentences(200)],
    "scores": lambda: [t.replace(label=t.words.count("good") / len(t)) for t in sentences(200)],
    "tags": lambda: [t.replace(label=None, node_labels=t.words) for t in sentences(200)],
}


@pytest.mark.parametrize("job", JOBS)
def test_batches_have_each_words_vector_and_the_baseline_learns_from_them(job, encoder):
    task = "regress" if job == "scores" else "classify"
    data = prepare(task, train=JOBS[job](), encoder=encoder)
    chosen, about = np.array([7, 0, 7, 3], "int32"), data.description
    examples = about.reading.text_encoder.with_features([data.corpus.train[i] for i in chosen])
    expected = next(iter(mt.dataset(examples, batch_size=4, padded=True)))
    spooled = Spool([data.train]).batch(chosen)[0]
    for batch in (data.train.trees(chosen), spooled):
        found, wanted = (x["b"] if job == "pairs" else x for x in (batch, expected))
        np.testing.assert_array_equal(found["features"], wanted["features"])
    assert data.train.columns["features"].ndim == 1  # Memory holds no vectors.
    splits = {"train": Labelled([], data.train), "dev": Labelled([], data.dev)}
    simple = baseline_scores(about, splits, ())["dev"]
    if job == "scores":
        assert simple["encoder"] < 0.8 * simple["mean"]
    else:
        assert simple["encoder"] > simple["majority"]


def test_a_search_by_the_mean_finds_each_sentence_under_another_tree(encoder):
    words = {tuple(tree.words): tree for tree in sentences(40)}.values()
    alike = [mt.Pair(tree, mt.transforms.chain(tree)) for tree in words]
    data = prepare("similarity", train=alike, dev=alike[:10], encoder=encoder, **TINY)
    assert not data.description.settings.attention
    dev = Labelled(data.corpus.dev, data.dev)
    assert baseline_scores(data.description, {"dev": dev}, ())["dev"]["encoder"] == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.replace(features=np.ones((len(t), 2))), {}, "the tree has features"),
        (lambda t: t.replace(tokens=[""] * len(t)), {}, "no words"),
        (with_phrase_labels, {"cell": "lstm"}, "--cell child-sum"),
        (with_phrase_labels, {"embedder": "words"}, "would ignore --encoder"),
        (with_phrase_labels, {"encoder_revision": "abc"}, "abc is needed"),
        (with_phrase_labels, {"encoder": None, "encoder_prefix": "q: "}, "prefix needs --encoder"),
        (with_phrase_labels, {"encoder": None, "encoder_revision": "abc"}, "needs --encoder"),
    ],
)
def test_what_would_be_ignored_is_refused(change, options, message, encoder):
    with pytest.raises(mt.InputError, match=message):
        prepare("classify", train=map(change, sentences(20)), **{"encoder": encoder} | options)


@pytest.mark.slow
def test_the_real_minilm_tells_the_sentiment_of_words_that_training_never_saw(tmp_path):
    def said(words):
        return [
            mt.Tree(["the", noun, "was", word], [1, 3, 3, -1])
            for word in words.split()
            for noun in ("film", "plot", "book", "meal")
        ]

    good = "good great lovely superb brilliant delightful fine amazing enjoyable beautiful"
    bad = "bad awful dull poor dreadful boring lousy disappointing ugly unpleasant"
    model = clone(mt.TreeClassifier(epochs=8, batch_size=8, learning_rate=5e-3, bag=0, **TINY))
    model.set_params(encoder=MINILM).fit(said(f"{good} {bad}"), [1] * 40 + [0] * 40)
    new = said("wonderful excellent fantastic terrible horrible tedious")
    assert model.score(new, [1] * 12 + [0] * 12) > 0.9

    model.model_.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    reading = loaded.description.reading
    assert reading.encoder == MINILM and len(reading.encoder_revision) == 40
    np.testing.assert_allclose(loaded.predict(new), model.predict_proba(new), atol=1e-4)
