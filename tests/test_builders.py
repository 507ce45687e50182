"""The `tensorflow-datasets` builders keep the trees."""

import keras
import numpy as np
import pytest
import tensorflow_datasets as tfds

import tf_mtree as mt
import tf_mtree.builders
from tests import corpora
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve


def load(name, files, folder, **options):
    data = {"data": corpora.write(folder / "data", files)}
    return tfds.load(name, data_dir=folder / "tfds", builder_kwargs=data, **options)


def as_tree(side):
    tokens, relations = ([x.decode() for x in side[key]] for key in ("tokens", "relations"))
    extra = zip(side.get("extra_edges", ()), side.get("extra_relations", ()), strict=True)
    edges = [(*ends, relation.decode()) for ends, relation in extra]
    return mt.Tree(tokens, side["parents"], relations, extra_edges=edges)


@pytest.mark.parametrize(
    ("name", "task", "files"),
    [
        ("tree_sick/dependency", "sick-relatedness", corpora.sick),
        ("tree_sst/constituency", "sst-fine", corpora.sst),
        ("tree_snli/amr", "snli", corpora.snli),
        ("tree_logic/operator", "logic", corpora.logic),
    ],
)
def test_a_builder_gives_what_training_reads(tmp_path, name, task, files):
    data, info = load(name, files(), tmp_path, split="test", with_info=True)
    job = Job.of(task, data=tmp_path / "data", structure=name.split("/")[1])
    wanted = load_corpus(resolve(job)[0]).test
    found = {example["id"].decode(): example for example in data.as_numpy_iterator()}
    assert len(found) == len(wanted)
    for position, example in enumerate(wanted):
        stored = found[str(example.id or position)]
        sides = {"tree": example} if task == "sst-fine" else {"a": example.a, "b": example.b}
        for side, tree in sides.items():
            assert as_tree(stored[side]) == tree.replace(label=None, node_labels=None, id=None)
        if task == "sick-relatedness":
            assert stored["score"] == pytest.approx(example.label)
        else:
            assert info.features["label"].int2str(stored["label"]) == str(example.label)
        if task == "sst-fine":
            assert tuple(stored["node_labels"]) == example.node_labels
        if task == "logic":
            assert stored["size"] == mt.logic.formula_size(example)


@pytest.mark.slow
def test_its_batches_train_a_model(tmp_path):
    data = load("tree_sst", corpora.sst(), tmp_path, split="train", as_supervised=True)
    data = data.ragged_batch(5)
    vectorize, trees = mt.layers.TreeVectorization(), mt.Input()
    vectorize.adapt(data)
    ids = vectorize(trees)
    x = mt.layers.Embedding(vectorize.vocabulary_size(), 8)(ids["tokens"])
    root = mt.layers.MTreeLSTM(8, vectorize.num_relations(), jit_compile=False)(x, ids)
    model = keras.Model(trees, keras.layers.Dense(5, "softmax")(root))
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    assert model.fit(data, epochs=12, verbose=0, shuffle=False).history["loss"][-1] < np.log(5) / 2


def test_a_copy_from_another_folder_is_not_passed_off(tmp_path):
    load("tree_sst", corpora.sst(), tmp_path)
    with pytest.raises(mt.InputError, match="was prepared from"):
        tfds.load("tree_sst", data_dir=tmp_path / "tfds", builder_kwargs={"data": tmp_path})
