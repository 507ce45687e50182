"""Training on records that stay on disk."""

import errno
import gc
import tempfile

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences
from tf_mtree.callbacks.shuffling import Reshuffle
from tf_mtree.data.batching import EpochBatches
from tf_mtree.data.spool import Spool
from tf_mtree.model.prepared import Prepared
from tf_mtree.runs import run
from tf_mtree.tasks import job as jobs
from tf_mtree.tasks import streaming
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import resolve


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(jobs, "MOST_RECORDS_LOADED", 30)
    monkeypatch.setattr(streaming, "MOST_SAMPLED", 20)
    monkeypatch.setattr(streaming, "MOST_DEV", 10)
    monkeypatch.setattr(run, "_CHUNK", 16)


def records(folder, examples):
    mt.write_records(examples, folder, shards=3)
    return folder


def prepared(folder, task="classify", **options):
    job, _ = resolve(jobs.Job.of(task, train=folder, **options))
    corpus = load_corpus(job)
    return Prepared(job, adapt(job, corpus), corpus)


def ids(examples):
    return {example.id for example in examples}


def with_nodes(tree, i):
    labels = [None if (i + node) % 3 else token for node, token in enumerate(tree.tokens)]
    return tree.replace(label=None, node_labels=labels)


KINDS = {
    "binarised": (lambda t, i: t.replace(tags=["T"] * len(t)), {"binarize": True}),
    "tags": (lambda t, i: t.replace(tags=["T"] * len(t)), {"word_tags": True}),
    "pairs": (lambda t, i: mt.Pair(t, sentences(1, i)[0], t.label), {}),
    "nodes": (with_nodes, {}),
    "scores": (
        lambda t, i: t.replace(label=i / 7, features=np.full((len(t), 2), i / 3)),
        {"task": "regress"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_spooled_batches_equal_packed_ones(kind, tmp_path):
    change, options = KINDS[kind]
    examples = [change(t, i) for i, t in enumerate(sentences(60, dag=kind == "pairs"))]
    data = prepared(records(tmp_path / "records", examples), **options)
    packed = data.description.pack(data.corpus.train, training=True)
    assert isinstance(data.train, Spool) and data.train.size == packed.size > data.sample.size
    assert data.train.counted("tokens", "tags") == packed.counted("tokens", "tags")
    np.testing.assert_array_equal(data.train.longest, packed.longest)
    indices = tf.constant(np.random.default_rng(0).permutation(packed.size), tf.int32)
    tf.nest.map_structure(
        lambda a, b: np.testing.assert_array_equal(a, b, strict=True),
        data.train.batch(indices),
        packed.batch(indices),
    )


@pytest.mark.slow
def test_memory_holds_dev_and_a_sample_while_an_epoch_shuffles_all_the_rest(tmp_path):
    def trees_alive():
        gc.collect()
        return sum(type(thing) is mt.Tree for thing in gc.get_objects())

    words = [f"w{i}" for i in range(400)]
    by_label = (mt.Tree([w], [-1], label=i // 200, id=w) for i, w in enumerate(words))
    folder, before = records(tmp_path / "records", by_label), trees_alive()
    data = prepared(folder)
    assert trees_alive() - before == 30
    trained = sorted(set(words) - ids(data.corpus.dev))
    assert len(trained) == 390 and sorted(data.training_data.words) == trained

    epochs, orders = EpochBatches(data.train, 32), []
    (shuffling := Reshuffle(epochs)).set_model(model := mt.TreeModel.for_data(data, seed=0))
    for epoch in (0, 1, 0):
        model.optimizer.iterations.assign(epoch * epochs.steps)
        shuffling.on_epoch_begin(epoch)
        batches = list(epochs.dataset.as_numpy_iterator())
        orders.append([word.decode() for x, _ in batches for word in x["tokens"][:, 0]])
        assert sorted(orders[-1]) == trained and set(batches[0][1]) == {0, 1}
    assert orders[0] == orders[2] != orders[1]


def test_what_one_example_outside_the_sample_has_still_counts(tmp_path):
    trees = sentences(100)
    data = prepared(records(tmp_path / "plain", trees))
    held = ids([*data.corpus.sample, *data.corpus.dev])
    at = next(i for i, tree in enumerate(trees) if tree.id not in held)
    fingerprints = {data.fingerprint(), prepared(tmp_path / "plain").fingerprint()}
    trees[at] = trees[at].replace(label="neg" if trees[at].label == "pos" else "pos")
    fingerprints.add(prepared(records(tmp_path / "flipped", trees)).fingerprint())
    assert len(fingerprints) == 2

    trees[at] = mt.Tree(["a", "b", "c"], [1, 2, -1], extra_edges=[(0, 2, "rare")], label="odd")
    data = prepared(records(tmp_path / "rare", trees))
    assert data.description.layout.extra_edges and "odd" in data.description.target.labels
    assert "rare" in data.training_data.relations


def test_shares_nest_and_invalid_examples_are_named_or_skipped(tmp_path):
    trees = sentences(111)
    trees[4] = trees[4].replace(label=None)
    folder = records(tmp_path / "records", trees)
    with pytest.raises(mt.InputError, match="records:5: there is no label"):
        prepared(folder)
    small, half, whole = (
        prepared(folder, skip_invalid=True, train_share=share).corpus for share in (0.1, 0.5, 1)
    )
    assert [len(corpus.train) for corpus in (small, half, whole)] == [10, 50, 100]
    assert ids(small.sample) == ids(small.train) < ids(half.train) < ids(whole.train)
    assert ids(trees) - ids(whole.train) - ids(whole.dev) == {"s4"}
    assert len(prepared(folder, skip_invalid=True, dev=sentences(3)).corpus.train) == 110


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = records(tmp_path / "records", sentences(40))
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(mt.InputError, match=r"No space left.*set TMPDIR"):
        prepared(folder)


@pytest.mark.slow
def test_a_streamed_run_learns_and_resumes_to_the_numbers_of_an_unbroken_one(tmp_path):
    options = {"train": records(tmp_path / "records", sentences(400)), "decay_epochs": 6, **TINY}
    options |= {"learning_rate": 0.03, "batch_size": 16}
    unbroken = mt.train("classify", tmp_path / "unbroken", epochs=6, **options)
    assert unbroken["train_count"] == 390 and set(unbroken["baselines"]) == {"majority", "tfidf"}
    assert mt.Run(tmp_path / "unbroken").evaluate(sentences(100, seed=1))["accuracy"] > 0.9
    assert mt.Run(tmp_path / "unbroken").evaluate()["loss"] == pytest.approx(
        unbroken["dev"]["loss"]
    )
    mt.train("classify", tmp_path / "run", epochs=2, **options)
    assert mt.train("classify", tmp_path / "run", epochs=6, resume=True, **options) == unbroken


@pytest.mark.slow
def test_a_run_that_loaded_its_records_resumes_that_way(tmp_path):
    options = {"train": records(tmp_path / "records", sentences(100)), **TINY}
    mt.train("classify", tmp_path / "run", epochs=1, stream=False, **options)
    metrics = mt.train("classify", tmp_path / "run", epochs=2, resume=True, **options)
    assert (metrics["train_count"], metrics["epochs"]) == (85, 2)
    assert read_json(tmp_path / "run/config.json")["stream"] is False
