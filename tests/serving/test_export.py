"""Exports agree with their Keras models, in processes that know nothing of this package."""

import dataclasses
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

import tf_mtree as mt
from tests.samples import TINY, python, read_json, sentences, write_jsonl
from tests.serving.graphs import operations, xla_demands
from tests.serving.stand_in import assert_alike, assert_predicts_as
from tf_mtree.formats.documents.objects import to_json
from tf_mtree.serving.service import Question, Service

pytestmark = pytest.mark.slow

TREES = sentences(12, arity=2)
RNG = np.random.default_rng(0)


def paired(label):
    return [mt.Pair(a, b, label(a)) for a, b in zip(TREES, reversed(TREES), strict=True)]


def with_vectors(tree):
    vectors = {name: RNG.normal(size=(len(tree), 2)) for name in ("features", "edge_features")}
    return tree.replace(tokens=None, **vectors)


# Between them: every head, every cell, a DAG, and a model without words.
MODELS = {
    "pair": ("classify", "multiplicative", paired(lambda tree: tree.label)),
    "class": ("classify", "tree-rnn", TREES),
    "score": ("regress", "tree-rntn", [tree.replace(label=len(tree) / 7) for tree in TREES]),
    "nodes": (
        "classify",
        "nary-lstm",
        [t.replace(label=None, node_labels=t.tokens) for t in TREES],
    ),
    "node-scores": (
        "regress",
        "full",
        [t.replace(label=None, node_labels=t.levels) for t in TREES],
    ),
    "dag": ("classify", "child-sum", sentences(12, dag=True)),
    "features": ("classify", "additive", list(map(with_vectors, TREES))),
}


@dataclasses.dataclass
class Export:
    run: mt.Run
    version: Path
    examples: list

    def request(self, examples=None):
        return mt.Client(self.version).rest_body(examples or self.examples)["inputs"]

    def tensors(self, request):
        dtypes = read_json(self.version / "assets.extra/tf_mtree.json")["inputs"]
        return {key: tf.constant(values, dtypes[key][0]) for key, values in request.items()}

    def check(self, response, count=None):
        """Compares the numbers and labels of a response with the Keras model's."""
        batch = next(iter(mt.dataset(self.examples)))
        expected = tf.nest.flatten(self.run.model(batch))[0].numpy()
        key = next(k for k in ("probabilities", "score", "node_labels") if k in response)
        for i, example in enumerate(self.examples[:count]):
            found, wanted = np.array(response[key][i]), expected[i]
            if "node_labels" in response:
                found, wanted = found[: len(example)], wanted[: len(example)]
            np.testing.assert_allclose(found.ravel(), wanted.ravel(), atol=1e-5)
            if "label" in response:
                assert (
                    np.array(response["label"][i]).astype(str) == self.run.labels[wanted.argmax()]
                )


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("exports"), {}
    for name, (task, cell, examples) in MODELS.items():
        data = write_jsonl(folder / f"{name}.jsonl", examples)
        options = TINY | {"epochs": 1, "cell": cell, "xla": name == "pair"}
        mt.train(task, folder / name, train=data, dev=data, **options)
        run = mt.Run(folder / name)
        made[name] = Export(run, mt.export(run, folder / "served" / name, max_nodes=50), examples)
    return made


def with_junk_in_the_padding(request):
    junk = {"tokens": "good", "relations": "det", "parents": 77, "edges": [-5, 900]}
    junk["features"] = [float("nan"), 1e30]
    changed = dict(request)
    for key in [key for key in request if not key.endswith("length")]:
        prefix = key[:2] if key[1] == "_" else "extra_" if key.startswith("extra") else ""
        rows = zip(request[key], request[prefix + "length"], strict=True)
        changed[key] = [
            row[:n] + [junk[key.split("_")[-1]]] * (len(row) - n + 2) for row, n in rows
        ]
    return changed


BARE = """
import json, sys
sys.modules["tf_mtree"] = None
import tensorflow as tf
responses = []
for version, requests, examples in json.load(sys.stdin):
    loaded = tf.saved_model.load(version)
    serve = loaded.signatures["serving_default"]
    specs = serve.structured_input_signature[1]
    found = [serve(**{k: tf.constant(v, specs[k].dtype) for k, v in r.items()}) for r in requests]
    found.append(loaded.signatures["examples"](tf.constant(list(map(bytes.fromhex, examples)))))
    responses.append([{k: v.numpy().tolist() for k, v in r.items()} for r in found])
print(json.dumps(responses, default=bytes.decode))
"""


def test_in_a_bare_process_alone_in_a_batch_and_with_any_padding(exports):
    jobs = [
        (
            str(export.version),
            [
                export.request(export.examples[:1]),
                export.request(),
                with_junk_in_the_padding(export.request()),
            ],
            [proto.hex() for proto in mt.Client(export.version).examples(export.examples)],
        )
        for export in exports.values()
    ]
    responses = json.loads(python(BARE, input=json.dumps(jobs)))
    for export, (alone, *batches) in zip(exports.values(), responses, strict=True):
        export.check(alone, count=1)
        for response in batches:
            export.check(response)
            assert {len(rows) for rows in response.values()} == {len(export.examples)}
    assert "tokens" not in exports["features"].request()
    assert sum(exports["dag"].request()["extra_length"]) > 0


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_through_the_cpp_loader(exports, tmp_path):
    root, program = tf.sysconfig.get_lib(), tmp_path / "load"
    flags = ["-std=c++17", "-w", "-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64", f"-I{root}/include"]
    links = [
        f"-L{root}",
        "-Wl,--no-as-needed",  # Sessions register themselves; no symbol refers to them.
        "-l:libtensorflow_cc.so.2",
        "-l:libtensorflow_framework.so.2",
        f"-Wl,-rpath,{root}",
    ]
    source = Path(__file__).with_name("load_saved_model.cc")
    subprocess.run(["g++", *flags, source, *links, "-o", program], check=True)
    arguments = []
    for name, export in exports.items():
        request = tf.train.Example()
        for key, tensor in export.tensors(with_junk_in_the_padding(export.request())).items():
            request.features.feature[key].bytes_list.value.append(
                tf.io.serialize_tensor(tensor).numpy()
            )
        (tmp_path / name).write_bytes(request.SerializeToString())
        arguments += [export.version, tmp_path / name, tmp_path / f"{name}.out"]
    subprocess.run([program, *arguments], check=True)
    for name, export in exports.items():
        response = tf.train.Example.FromString(
            (tmp_path / f"{name}.out").read_bytes()
        ).features.feature
        protos = {
            key: TensorProto.FromString(response[key].bytes_list.value[0]) for key in response
        }
        export.check({key: tf.make_ndarray(proto) for key, proto in protos.items()})


SAVED_MODEL_CLI = """
import json, sys
from tensorflow.python.tools import saved_model_cli
for sys.argv[1:] in json.load(sys.stdin):
    try:
        saved_model_cli.main()
    except SystemExit as end:
        assert not end.code
"""


def test_through_saved_model_cli(exports, tmp_path):
    commands = []
    for name, export in exports.items():
        inputs = ";".join(f"{key}={values!r}" for key, values in export.request().items())
        commands.append(
            ["run", "--dir", str(export.version), "--tag_set=serve", "--input_exprs", inputs]
        )
        commands[-1] += ["--signature_def=serving_default", "--outdir", str(tmp_path / name)]
    python(SAVED_MODEL_CLI, input=json.dumps(commands))
    for name, export in exports.items():
        export.check(
            {file.stem: np.load(file, allow_pickle=True) for file in (tmp_path / name).iterdir()}
        )


@pytest.fixture(scope="module")
def loaded(exports):
    return tf.saved_model.load(exports["pair"].version)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"b_parents": [[1, 0, -1]]}, "cycle"),
        ({"a_parents": [[1, -1, 7]]}, "out of range"),
        ({"a_parents": [[-1, -1, 1]]}, "several roots"),
        ({"a_length": [4]}, "Bad `length`"),
        ({"a_length": [0]}, "Bad `length`"),
        ({"b_tokens": [["a"]]}, "Bad `length`"),
        ({"a_length": [51]}, "Too many nodes"),
        ({"a_length": [3, 3]}, "same first dimension"),
    ],
)
def test_a_bad_request_is_refused_and_the_next_is_answered(exports, loaded, change, cause):
    export, tree = exports["pair"], mt.Tree(["a", "b", "c"], [1, -1, 1])
    serve = loaded.signatures["serving_default"]
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        serve(**export.tensors(export.request([(tree, tree)]) | change))
    assert len(serve(**export.tensors(export.request()))["label"]) == 12


def test_eight_threads_get_their_own_answers(exports, loaded):
    export, serve = exports["pair"], loaded.signatures["serving_default"]
    expected = serve(**export.tensors(export.request()))["probabilities"]
    requests = [export.tensors(export.request([example])) for example in export.examples] * 10
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda request: serve(**request)["probabilities"][0], requests))
    np.testing.assert_allclose(found, np.tile(expected, [10, 1]), atol=1e-5)


def test_embed_gives_the_root_vectors_of_single_trees(exports, loaded):
    export = exports["pair"]
    body = mt.Client(export.version).rest_body(TREES, "embed")["inputs"]
    found = loaded.signatures["embed"](**{k: tf.constant(v) for k, v in body.items()})["embedding"]
    encoder = keras.Model(export.run.model.input, export.run.model.get_layer("encoding").output)
    np.testing.assert_allclose(
        found, encoder(next(iter(mt.dataset(export.examples))))[:12], atol=1e-5
    )


def test_the_default_export_of_a_compiled_model_holds_no_xla(exports):
    assert exports["pair"].run.config["settings"]["xla"]
    for export in exports.values():
        assert xla_demands(export.version) == set()
        assert [op for op in operations(export.version) if "PyFunc" in op] == []


def test_servings_own_protos_read_the_warm_up_records_and_the_config(exports, loaded):
    pytest.importorskip("tensorflow_serving", reason="needs tensorflow-serving-api; see .ci/run")
    from google.protobuf import text_format
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    version = exports["pair"].version
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(x.numpy()).predict_log.request for x in records]
    assert sorted(x.model_spec.signature_name for x in requests) == sorted(
        {*loaded.signatures} - {"serve"}
    )
    for request in requests:
        inputs = {key: tf.constant(tf.make_ndarray(x)) for key, x in request.inputs.items()}
        outputs = loaded.signatures[request.model_spec.signature_name](**inputs)
        assert request.model_spec.name == "pair" and {*map(len, outputs.values())} == {1}
    for folder, name in (
        (version.parent, "pair"),
        (Path(__file__).parents[2] / "saved_models", "logic"),
    ):
        config = text_format.Parse((folder / "models.config").read_bytes(), ModelServerConfig())
        found = {(x.name, x.base_path, x.model_platform) for x in config.model_config_list.config}
        assert (name, f"/models/{name}", "tensorflow") in found


@pytest.mark.parametrize("name", ["score", "node-scores", "dag", "features"])
def test_the_client_predicts_over_rest_what_the_run_does(exports, name):
    export = exports[name]
    assert_predicts_as(export.run, export.version, export.examples)


@pytest.mark.parametrize("name", ["pair", "nodes"])
def test_the_server_predicts_what_the_run_does_and_gives_details_to_those_who_ask(exports, name):
    export = exports[name]
    rows = [to_json(example) for example in export.examples]
    rows = [[row["a"], row["b"]] for row in rows] if name == "pair" else rows
    found = Service(export.version).answer([Question(rows, details) for details in (False, True)])
    for answer, details in zip(found, (False, True), strict=True):
        wanted = export.run.predict(export.examples, probabilities=details)
        assert_alike(answer, [p | {"source": f"instance {i}"} for i, p in enumerate(wanted)])


def test_a_version_with_other_inputs_needs_force(exports, tmp_path, mtree):
    served = shutil.copytree(exports["dag"].version.parent, tmp_path / "served")
    command = ["export", exports["class"].run.folder, "--out", served]
    assert "--force" in mtree(*command, fails=True)
    assert mtree(*command, "--force") == f"{served / '2'}\n"
    assert sorted(p.name for p in served.iterdir()) == [
        "1",
        "2",
        "batching.config",
        "models.config",
    ]


def chain(size):
    return mt.Tree(RNG.choice(["good", "bad", "the"], size).tolist(), [*range(1, size), -1])


@pytest.mark.parametrize("name", ["pair", "nodes", "dag"])
def test_a_request_of_several_groups_is_answered_in_order(exports, name):
    export = exports[name]
    large = mt.Pair(TREES[0], chain(50)) if name == "pair" else chain(50)
    few = dataclasses.replace(export, examples=[*export.examples[:5], large, *export.examples[5:]])
    picks = [*RNG.choice([0, 1, 2, 3, 4, 6, 7, 8], 1500), *range(13)]
    many, loaded = [few.examples[i] for i in picks], tf.saved_model.load(export.version)
    alone = loaded.serve(export.tensors(few.request()))
    few.check({key: value.numpy() for key, value in alone.items()})
    protos = tf.constant(mt.Client(export.version).examples(many))
    serve = loaded.signatures["serving_default"]
    for response in (serve(**export.tensors(few.request(many))), loaded.examples(protos)):
        for key, values in response.items():
            assert_same(values, tf.gather(alone[key], picks))


def assert_same(found, wanted):
    if wanted.dtype == tf.string:
        np.testing.assert_array_equal(found, wanted)
    else:
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_an_error_names_the_row_of_the_request_and_not_of_a_group(exports, loaded):
    export = exports["pair"]
    request = export.request([(chain(3), chain(2))] * 1000 + [(chain(50), chain(50))])
    request["b_parents"][700][0] = 9
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"out of range.*\[700\]"):
        loaded.signatures["serving_default"](**export.tensors(request))


@pytest.mark.parametrize("name", ["nodes", "dag"])
def test_requests_that_the_server_joins_get_their_own_answers(exports, name):
    """Serving pads each tensor with its first element, and cannot pad an empty one."""
    export = exports[name]
    plain = [example for example in export.examples if not example.extra_edges]
    requests = [export.tensors(export.request(part)) for part in (plain[:1], export.examples)]
    joined = {}
    for key in requests[0]:
        arrays = [request[key].numpy() for request in requests]
        shape = np.max([array.shape for array in arrays], 0)
        padded = [np.full([len(a), *shape[1:]], a.flat[0], a.dtype) for a in arrays]
        for array, room in zip(arrays, padded, strict=True):
            room[tuple(map(slice, array.shape))] = array
        joined[key] = tf.constant(np.concatenate(padded))
    loaded = tf.saved_model.load(export.version)
    response = loaded.signatures["serving_default"](**joined)
    assert {len(rows) for rows in response.values()} == {1 + len(export.examples)}
    both = dataclasses.replace(export, examples=[plain[0], *export.examples])
    both.check({key: value.numpy() for key, value in response.items()})


def test_the_batching_config_takes_large_requests_and_splits_only_what_can_be_joined(exports):
    def config(name):
        text = (exports[name].version.parent / "batching.config").read_text(encoding="utf-8")
        return {k: json.loads(v) for k, v in re.findall(r"(\w+)(?: { value)?: (\w+)", text)}

    whole = config("class")
    queue = whole["max_execution_batch_size"] * whole["max_enqueued_batches"]
    assert whole["enable_large_batch_splitting"] and queue >= whole["max_batch_size"] > 10_000
    for name in ("nodes", "node-scores"):
        assert "enable_large_batch_splitting" not in config(name)
        assert config(name)["max_batch_size"] > 1000 and config(name)["pad_variable_length_inputs"]


def test_the_client_refuses_what_the_server_would(exports):
    with pytest.raises(mt.InputError, match="51 nodes, and the export takes 50"):
        exports["class"].request([chain(50), chain(51)])
