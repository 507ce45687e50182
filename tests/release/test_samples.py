"""What the first release stored still opens, and gives that release's numbers.

Only public names are used here, since the modules below them are free to move.
"""

import json
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.release.public_api import serving_signatures

pytestmark = pytest.mark.usefixtures("samples")

with tarfile.open(Path(__file__).with_name("samples.tar.xz")) as archive:
    EXPECTED = json.load(archive.extractfile("./expected.json"))
RUNS = EXPECTED["runs"]
CLASSES = ["neg", "pos"]


def assert_holds(found, expected, tolerance=1e-5):
    """`found` may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(expected, list):
        for part, value in zip(found, expected, strict=True):
            assert_holds(part, value, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=tolerance)
    else:
        assert found == expected


def assert_predicts(run, expected, tolerance=1e-5):
    assert_holds(list(run.predict(run.examples("test")[:6])), expected["predictions"], tolerance)


def assert_serves(response, predictions):
    response = {key: value.numpy() for key, value in response.items()}
    for row, prediction in enumerate(predictions):
        if "label" in prediction:
            assert response["label"][row].decode() == str(prediction["label"])
            names = map(bytes.decode, response["labels"][row])
            shares = dict(zip(names, response["probabilities"][row], strict=True))
            assert_holds(shares, prediction["probabilities"])
        elif "score" in prediction:
            assert_holds(response["score"][row], prediction["score"])
        else:
            nodes = response["node_labels"][row][: len(prediction["node_labels"])]
            nodes = [node.decode() if isinstance(node, bytes) else node for node in nodes]
            assert_holds(nodes, prediction["node_labels"])


def tensors(body, function):
    specs = function.structured_input_signature[1]
    return {key: tf.constant(value, specs[key].dtype) for key, value in body["inputs"].items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_predicts_and_scores(name):
    run = mt.Run(f"runs/{name}")
    assert_predicts(run, RUNS[name])
    # A correlation of a few nearly equal scores magnifies their rounding.
    assert_holds(run.evaluate(), RUNS[name]["test"], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes(name):
    folder, expected = Path("runs", name), RUNS[name]["resumed"]
    before = dict(np.load(folder / "checkpoint.npz"))
    settings = mt.Run(folder).config["settings"]
    metrics = mt.train(out=folder, resume=True, epochs=3, **RUNS[name]["options"])
    after, wanted = dict(np.load(folder / "checkpoint.npz")), dict(np.load(f"resumed/{name}.npz"))
    arrays = [key for key in wanted if key != "notes"]
    assert metrics["epochs"] == 3
    assert {key: after[key].shape for key in arrays} == {key: wanted[key].shape for key in arrays}
    assert max(np.abs(after[key] - before[key]).max() for key in ("now_0", "now_1")) > 5e-4
    if settings["input_dropout"] or settings["recurrent_dropout"]:
        # Masks inside the tree layer are no part of the promise, so only the course is alike.
        assert_holds(metrics["dev"]["mse"], expected["metrics"]["dev"]["mse"], 0.1)
        return
    for key in arrays:
        np.testing.assert_allclose(after[key], wanted[key], rtol=1e-3, atol=1e-4, err_msg=key)
    assert_holds(metrics, expected["metrics"], 5e-3)
    assert_predicts(mt.Run(folder), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports(name):
    run = mt.Run(f"runs/{name}")
    # The release's own export is in that folder, and its clients must fit the next version.
    version = mt.export(run, "export" if name == "quick" else "new")
    loaded, client = tf.saved_model.load(version), mt.Client(version)
    examples, serve = run.examples("test")[:6], loaded.signatures["serving_default"]
    assert_serves(serve(**tensors(client.rest_body(examples), serve)), RUNS[name]["predictions"])
    response = loaded.signatures["examples"](tf.constant(client.examples(examples)))
    assert_serves(response, RUNS[name]["predictions"])
    if name == "quick":
        assert version.name == "2"
        assert_answers_the_first_clients(loaded)


def assert_answers_the_first_clients(loaded):
    expected, predictions = EXPECTED["export"], RUNS["quick"]["predictions"]
    assert_holds(serving_signatures(loaded), expected["signatures"])
    serve, embed = (loaded.signatures[name] for name in ("serving_default", "embed"))
    assert_serves(serve(**tensors(expected["bodies"]["serving_default"], serve)), predictions)
    protos = tf.constant(list(map(bytes.fromhex, expected["examples"])))
    assert_serves(loaded.signatures["examples"](protos), predictions)
    vectors = embed(**tensors(expected["bodies"]["embed"], embed))["embedding"]
    assert_holds(vectors.numpy(), expected["embedding"])


@pytest.mark.slow
def test_the_export_answers():
    assert_answers_the_first_clients(tf.saved_model.load("export/1"))


def test_the_client_writes_the_same_requests_for_the_export():
    client, trees = mt.Client("export"), list(mt.read("data/classes.test"))
    for signature, body in EXPECTED["export"]["bodies"].items():
        assert client.rest_body(trees, signature) == body
    assert [proto.hex() for proto in client.examples(trees)] == EXPECTED["export"]["examples"]


@pytest.mark.slow
def test_a_users_own_model_predicts_exports_and_trains_on():
    model, test = keras.saving.load_model("own.keras"), list(mt.read("data/classes.test"))
    assert_holds(model.predict(mt.dataset(test), verbose=0), EXPECTED["own"]["saved"])
    version = mt.export(model, "new", labels=CLASSES)
    loaded = tf.saved_model.load(version)
    response = loaded.examples(tf.constant(mt.Client(version).examples(test)))
    assert_holds(response["probabilities"].numpy(), EXPECTED["own"]["saved"])
    train = mt.dataset(mt.read("data/classes.train"), CLASSES, batch_size=8)
    model.fit(train, verbose=0, shuffle=False)
    assert_holds(model.predict(mt.dataset(test), verbose=0), EXPECTED["own"]["trained_on"], 1e-4)


@pytest.mark.parametrize("name", ["features", "pairs", "tagged"])
def test_records_read_back(name):
    examples = list(mt.read(f"data/{name}.test"))
    if name == "pairs":  # Records keep a pair's label and id, and not those of its trees.
        bare = {"label": None, "id": None}
        examples = [p.replace(a=p.a.replace(**bare), b=p.b.replace(**bare)) for p in examples]
    assert list(mt.Run("runs/quick").read(f"records/{name}")) == examples
    (found,) = mt.read_records(f"records/{name}", CLASSES, padded=True)
    (wanted,) = mt.dataset(examples, CLASSES, padded=True)
    tf.nest.map_structure(np.testing.assert_array_equal, found, wanted)


def test_every_setting_is_still_a_keyword_of_train():
    settings = mt.Run("runs/quick").config["settings"]
    with pytest.raises(mt.InputError, match=r"missing\.jsonl"):
        mt.train("classify", "new", train="missing.jsonl", **settings)
