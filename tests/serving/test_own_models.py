"""Exports of the models that users build themselves."""

import os
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import python, sentences
from tests.serving.graphs import operations, xla_demands
from tf_mtree.formats.documents.objects import to_json
from tf_mtree.serving.service import Question, Service
from tf_mtree.tasks.registry import TASKS

ROOT = Path(__file__).parents[2]
TREES = sentences(12, arity=2)
BATCH = next(iter(mt.dataset(TREES)))
ROWS = np.random.default_rng(0).normal(size=(12, 2)).astype("float32")


def vectorization():
    vectorize = mt.layers.TreeVectorization()
    vectorize.adapt(TREES)
    return vectorize


def word_vectors(size=4):
    trees = mt.Input()
    ids = vectorization()(trees)
    return trees, ids, keras.layers.Embedding(8, size)(ids["tokens"])


def request(version, **inputs):
    body = mt.Client(version).rest_body(TREES, inputs=inputs)
    return {key: tf.constant(values) for key, values in body["inputs"].items()}


def served(version):
    loaded = tf.saved_model.load(version)
    return loaded.signatures["serving_default"](**request(version))


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_a_users_own_model_exports_and_can_be_fine_tuned(tmp_path, xla):
    (trees, ids, words), table = word_vectors(), keras.Input((2,), name="table")
    root = mt.layers.MTreeLSTM(4, 4)(words, ids)
    logits = keras.layers.Dense(2)(keras.layers.Concatenate()([root, table]))
    model = keras.Model({"trees": trees, "table": table}, logits)
    version = mt.export(model, tmp_path, labels=["neg", "pos"], from_logits=True, xla=xla)
    assert xla_demands(version) >= {"function", "call"} if xla else not xla_demands(version)
    loaded, inputs = tf.saved_model.load(version), request(version, table=ROWS)

    def gradients(probabilities, variables):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.math.log(probabilities()[:, 0]))
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

    batch = {"trees": BATCH, "table": tf.constant(ROWS)}
    expected = gradients(lambda: tf.nn.softmax(model(batch)), model.trainable_weights)
    tuned = (lambda: loaded.serve(inputs)["probabilities"], list(loaded.trainable_variables))
    for found in (gradients(*tuned), tf.function(lambda: gradients(*tuned))()):
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)


class Subclassed(keras.Model):
    """It keeps its tables in a list and in a dict, and takes two further inputs."""

    def __init__(self):
        super().__init__()
        self.steps = [vectorization(), keras.layers.Embedding(8, 4)]
        self.lookups = {"genre": keras.layers.StringLookup(vocabulary=["news", "poem"])}
        self.tree = mt.layers.MTreeLSTM(
            4, 4, return_sequences=True, return_state=True, jit_compile=False
        )
        self.head = keras.layers.Dense(2)

    def call(self, inputs):
        ids = self.steps[0](inputs["trees"])
        nodes, root, _ = self.tree(self.steps[1](ids["tokens"]), ids)
        genre = self.lookups["genre"](inputs["genre"])
        return {"mood": self.head(root) + inputs["table"], "nodes": nodes, "genre_id": genre}


@pytest.fixture(scope="module")
def subclassed(tmp_path_factory):
    model, others = Subclassed(), {"table": ROWS, "genre": ["poem", "news", "other"] * 4}
    outputs = model({"trees": BATCH} | {k: tf.constant(v) for k, v in others.items()})
    inputs = {"trees": mt.Input(), "table": keras.Input((2,), name="table")}
    inputs["genre"] = keras.Input((), dtype="string", name="genre")
    options = {"labels": ["neg", "pos"], "from_logits": True, "output": "mood", "inputs": inputs}
    return mt.export(model, tmp_path_factory.mktemp("own"), **options), others, outputs


@pytest.mark.slow
def test_a_subclassed_model_serves_each_output_under_its_name(subclassed):
    version, others, outputs = subclassed
    loaded, protos = tf.saved_model.load(version), mt.Client(version).examples(TREES, inputs=others)
    for response in (loaded.serve(request(version, **others)), loaded.examples(protos)):
        assert response.keys() == {*outputs, "label", "labels", "probabilities"}
        np.testing.assert_allclose(response["probabilities"], tf.nn.softmax(outputs["mood"]), 1e-4)
        for name, output in outputs.items():
            np.testing.assert_allclose(response[name], output, atol=1e-5)


@pytest.mark.slow
def test_the_client_names_other_inputs_that_are_missing_or_wrong(subclassed):
    client, others = mt.Client(subclassed[0]), subclassed[1]
    for build in (client.rest_body, client.examples):
        with pytest.warns(UserWarning, match=r"lacks the export's inputs \['genre', 'table'\]"):
            build(TREES)
        for change, cause in [
            ({"tabel": ROWS}, "tabel: the export has no such input"),
            ({"table": ROWS[:3]}, r"table: the shape is \(3, 2\)"),
            ({"table": [["a", "b"]] * 12}, "table: these are not rows of float32"),
        ]:
            with pytest.raises(mt.InputError, match=cause):
                build(TREES, inputs=others | change)


@pytest.mark.slow
@pytest.mark.parametrize("form", [dict, list])
def test_a_functional_models_outputs_join_the_usual_keys(tmp_path, form):
    trees, _, words = word_vectors()
    heads = {n: keras.layers.Dense(size, name=n)(words[:, 0]) for n, size in (("a", 1), ("b", 3))}
    model = keras.Model(trees, heads if form is dict else list(heads.values()))
    version = mt.export(model, tmp_path)
    response, (a, b) = served(version), tf.nest.flatten(model(BATCH))
    assert response.keys() == {"score", "a", "b"}
    for name, wanted in {"score": a[:, 0], "a": a, "b": b}.items():
        np.testing.assert_allclose(response[name], wanted, atol=1e-6)
    with pytest.raises(ValueError, match=r"no output 'c'. Its named outputs are \['a', 'b'\]"):
        mt.export(model, tmp_path, output="c")


def test_keras_own_export_of_a_subclassed_model_says_what_to_call(tmp_path):
    class Words(keras.Model):
        def __init__(self):
            super().__init__()
            self.vectorize = vectorization()

        def call(self, trees):
            return self.vectorize(trees)["tokens"]

    model, advice = Words(), r"mt\.export\(model, folder, inputs=mt\.Input\(\)\)"
    model(BATCH)
    specs = {key: tf.TensorSpec(x.shape, x.dtype) for key, x in mt.Input().items()}
    # Keras 3.13 raises nothing if it is given the signature.
    for signature in [None] if keras.__version__.startswith("3.13.") else [None, [specs]]:
        with pytest.raises((TypeError, AssertionError), match=advice):
            model.export(tmp_path, input_signature=signature, verbose=False)


@pytest.mark.slow
@pytest.mark.parametrize("reads_words", [False, True])
def test_a_model_of_features_takes_tokens_only_if_it_reads_them(reads_words, tmp_path):
    trees = mt.Input(features=2)
    ids = vectorization()(trees)
    x = ids["features"] + (keras.layers.Embedding(8, 2)(ids["tokens"]) if reads_words else 1)
    version = mt.export(keras.Model(trees, keras.ops.max(x, axis=1)), tmp_path)
    serve = tf.saved_model.load(version).signatures["serving_default"]
    assert ("tokens" in serve.structured_input_signature[1]) == reads_words


@pytest.mark.slow
def test_a_dag_with_a_cycle_is_refused_by_its_row_in_a_request_of_several_groups(tmp_path):
    trees = mt.Input(extra_edges=True)
    ids = vectorization()(trees)
    layer = mt.layers.MTreeLSTM(2, 4, 2, embedding=mt.layers.Embedding(8, 2))
    version = mt.export(model := keras.Model(trees, layer(ids["tokens"], ids)), tmp_path)
    dags = [*sentences(40, dag=True), mt.Tree(["good"] * 300, [-1] + [0] * 299, ["det"] * 300)]
    row = next(i for i, tree in enumerate(dags) if tree.extra_edges and i)
    body, loaded = mt.Client(version).rest_body(dags)["inputs"], tf.saved_model.load(version)

    def answer():
        request = {key: tf.constant(values) for key, values in body.items()}
        return loaded.signatures["serving_default"](**request)["outputs"]

    expected = model(next(iter(mt.dataset(dags, batch_size=len(dags)))))
    np.testing.assert_allclose(answer(), expected, atol=1e-5)
    body["extra_edges"][row][0] = body["extra_edges"][row][0][::-1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"cycle.*\[{row}\]"):
        answer()


@pytest.mark.slow
def test_an_export_made_beside_a_gpu_holds_no_cudnn_op(tmp_path, monkeypatch):
    trees, _, words = word_vectors()
    both_ways = keras.layers.Bidirectional(keras.layers.LSTM(2, return_sequences=True))
    last = keras.layers.GRU(2, name="encoding")
    model = keras.Model(trees, last(keras.Sequential([both_ways])(words)))
    expected, devices = model(BATCH), tf.config.list_logical_devices
    with monkeypatch.context() as patch:
        gpu = [tf.config.LogicalDevice("/device:GPU:0", "GPU")]
        patch.setattr(
            tf.config, "list_logical_devices", lambda k=None: gpu if k == "GPU" else devices(k)
        )
        version = mt.export(model, tmp_path)
        # The model itself goes on using cuDNN.
        graph = tf.function(model, autograph=False).get_concrete_function(BATCH).graph
        assert sum(op.type.startswith("Cudnn") for op in graph.get_operations()) >= 2
    assert [op for op in operations(version) if "cudnn" in op.lower()] == []
    response = served(version)
    np.testing.assert_allclose(response["outputs"], expected, atol=1e-5)


PEAK_MEMORY = """
import re, sys, tensorflow as tf

def peak():
    with open("/proc/self/status") as status:
        return int(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1]) // 1024

def star(size):
    example = tf.train.Example()
    example.features.feature["parents"].int64_list.value.extend([-1] + [0] * (size - 1))
    for key in ("tokens", "relations"):
        example.features.feature[key].bytes_list.value.extend([b"a"] * size)
    return example.SerializeToString()

loaded = [tf.saved_model.load(version) for version in sys.argv[1:]]
whole, per_node = (export.examples for export in loaded)
whole([star(2)]), per_node([star(2)])
before = peak()
for serve, size in ((whole, 100_000), (whole, 200_000), (per_node, 100_000)):
    try:
        print(len(serve([star(2)] * 400 + [star(size)])["score"]))
    except tf.errors.InvalidArgumentError as error:
        print(re.search("Too m[a-z ]+", error.message)[0])
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
def test_memory_follows_the_real_nodes_and_limits_come_first(tmp_path):
    """Padded together, the word vectors of these 401 trees alone would take 1.3 GB."""
    trees, ids, words = word_vectors(8)
    layer = mt.layers.MTreeLSTM(4, 4, 2, return_sequences=True, return_state=True)
    versions = [
        mt.export(keras.Model(trees, keras.layers.Dense(1)(x)), tmp_path / name)
        for name, x in zip(("nodes", "whole"), layer(words, ids), strict=False)
    ]
    *answers, mebibytes = python(PEAK_MEMORY, *versions[::-1]).splitlines()
    assert answers == ["401", "Too many nodes", "Too much padding"]
    assert int(mebibytes) < 300


def small_model():
    trees, _, words = word_vectors()
    return keras.Model(trees, words[:, 0])


@pytest.mark.slow
def test_a_model_that_fails_its_warm_up_is_not_published(tmp_path):
    (trees, _, words), genre = word_vectors(2), keras.Input((), dtype="string", name="genre")
    ids = keras.layers.StringLookup(vocabulary=["news", "poem"], num_oov_indices=0)(genre)
    scores = words[:, 0] + keras.layers.Embedding(2, 2)(ids)
    model, options = keras.Model([trees, genre], scores), tf.config.optimizer
    for warmup, cause in [
        (None, r"fails a warm-up request .*in vocabulary.*warmup=\{"),
        ({"genus": "news"}, "no input 'genus'"),
        ({"genre": 3}, "one string value"),
    ]:
        with pytest.raises(mt.InputError, match=cause):
            mt.export(model, tmp_path, warmup=warmup)
    assert not list(tmp_path.iterdir())
    assert not options.get_experimental_options()["disable_meta_optimizer"]

    version = mt.export(model, tmp_path, warmup={"genre": "news"})
    assert b"news" in (version / "assets.extra/tf_serving_warmup_requests").read_bytes()
    tree = {"tokens": ["good"], "parents": [-1]}
    lists = [[tree | {"genre": genre} for genre in x] for x in (["poem"], ["news", "other"], [[]])]
    answer, *errors = Service(version).answer([Question(x) for x in (*lists, [tree])])
    assert len(answer[0]["outputs"]) == 2 and [error.position for error in errors] == [1, 0, 0]
    assert "in vocabulary" in str(errors[0]) and all("'genre'" in str(e) for e in errors[1:])


FULL_DISK = """
import resource, sys
import tf_mtree as mt
from tests.serving.test_own_models import small_model

for room in (10, 20_000):  # No file may grow past this, which stops the weights or the graph.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        mt.export(small_model(), sys.argv[1])
    except mt.InputError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_adds_no_version_and_leaves_nothing(tmp_path):
    # Under the limit, Python's own cache files would be cut off too.
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}
    errors = python(FULL_DISK, tmp_path, **options).splitlines()
    assert [error.startswith(f"{tmp_path}: no version was added") for error in errors] == [True] * 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_an_outdated_batching_config_is_replaced_and_a_users_own_is_kept(tmp_path):
    config = tmp_path / "batching.config"
    outdated = (
        "max_batch_size { value: 64 }\nbatch_timeout_micros { value: 1000 }\n"
        "num_batch_threads { value: 4 }\nmax_enqueued_batches { value: 100 }\n"
        "pad_variable_length_inputs: true\n"
    )
    for text in (outdated, outdated.replace("64", "32")):
        config.write_text(text, encoding="utf-8")
        mt.export(small_model(), tmp_path)
        assert (config.read_text(encoding="utf-8") == text) == (text != outdated)


def test_the_shared_models_config_lists_every_task():
    text = (ROOT / "saved_models/models.config").read_text(encoding="utf-8")
    entries = [f'name: "{task}"\n    base_path: "/models/{task}"' for task in TASKS]
    assert [entry for entry in entries if entry not in text] == []


@pytest.mark.slow
def test_a_head_with_classes_and_outputs_of_its_own_is_served_by_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(mt.heads.Classes, "served", lambda _, outputs: {"votes": outputs})
    version = mt.export(model := small_model(), tmp_path, labels=list("abcd"))
    ((prediction,),) = Service(version).answer([Question([to_json(TREES[0])])])
    assert prediction.keys() == {"id", "source", "votes"}
    np.testing.assert_allclose(prediction["votes"], model(BATCH)[0], atol=1e-6)
