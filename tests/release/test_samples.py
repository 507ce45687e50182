"""What each release stored still opens, and gives that release's numbers.

Only public names are used here, since the modules below them are free to move.
"""

import json
import tarfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.release.storing import serving_signatures
from tests.serving.stand_in import standing_in

pytestmark = pytest.mark.usefixtures("samples")


def expected_of(release):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        return json.load(archive.extractfile("./expected.json"))


FIRST, SECOND, THIRD = "24c1a51", "48db596", "2e324e2"
EXPECTED = {release: expected_of(release) for release in (FIRST, SECOND, THIRD)}
CLASSES = ["neg", "pos"]

each_release = pytest.mark.parametrize("release", EXPECTED)
each_run = pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in EXPECTED for name in EXPECTED[release]["runs"]],
)


def assert_holds(found, expected, tolerance=1e-5):
    """`found` may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(expected, list):
        for part, value in zip(found, expected, strict=True):
            assert_holds(part, value, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=tolerance)
    else:
        assert found == expected


def some_split(run):
    return run.examples("test") or run.examples("dev")


def some_examples(run):
    return some_split(run)[:6]


def assert_predicts(run, expected, tolerance=1e-5):
    examples = some_examples(run)
    # A resumed run names its files by their whole paths, which the samples do not hold.
    here = f"{Path.cwd()}/"
    found = [p | {"source": p["source"].removeprefix(here)} for p in run.predict(examples)]
    assert_holds(found, expected["predictions"], tolerance)
    if "embeddings" in expected:
        assert_holds(run.embed(examples).tolist(), expected["embeddings"], tolerance)
    if "file" in expected:
        assert_holds(run.embed(expected["file"])[:6].tolist(), expected["read"], tolerance)


def assert_serves(response, predictions):
    response = {key: value.numpy() for key, value in response.items()}
    for row, prediction in enumerate(predictions):
        if "label" in prediction:
            assert response["label"][row].decode() == str(prediction["label"])
            names = map(bytes.decode, response["labels"][row])
            shares = dict(zip(names, response["probabilities"][row], strict=True))
            assert_holds(shares, prediction["probabilities"])
        elif "labels" in prediction:
            assert_holds(response["probabilities"][row], [*prediction["probabilities"].values()])
        elif "score" in prediction:
            assert response["score"][row] == pytest.approx(prediction["score"], 1e-5, 1e-5)
        elif "embedding" in prediction:
            assert_holds(response["embedding"][row], prediction["embedding"])
        else:
            nodes = response["node_labels"][row][: len(prediction["node_labels"])]
            nodes = [node.decode() if isinstance(node, bytes) else node for node in nodes]
            assert_holds(nodes, prediction["node_labels"])


def tensors(body, function):
    specs = function.structured_input_signature[1]
    return {key: tf.constant(value, specs[key].dtype) for key, value in body["inputs"].items()}


@pytest.mark.slow
@each_run
def test_a_run_predicts_scores_and_exports(release, name):
    if name == "encoder":
        pytest.importorskip("transformers", reason="needs the encoder extra")
    run, expected = mt.Run(f"runs/{name}"), EXPECTED[release]["runs"][name]
    assert_predicts(run, expected)
    # A correlation of a few nearly equal scores magnifies their rounding.
    assert_holds(run.evaluate(some_split(run)), expected["test"], 1e-3)

    # The release's own export is in that folder, and its clients must fit the next version.
    version = mt.export(run, "export" if name == "quick" else f"export-{name}")
    loaded, client = tf.saved_model.load(version), mt.Client(version)
    examples, serve = some_examples(run), loaded.signatures["serving_default"]
    assert_serves(serve(**tensors(client.rest_body(examples), serve)), expected["predictions"])
    response = loaded.signatures["examples"](tf.constant(client.examples(examples)))
    assert_serves(response, expected["predictions"])
    if name == "quick":
        assert version.name == "2"
        assert_answers_the_old_clients(loaded, release)


def reproducible(metrics, settings):
    """Without what the release fitted on the rows that scored it: a temperature, and the bag."""
    flattered = {"dev"} if settings["calibrate"] else set()
    flattered |= {"dev", "test", "best_epoch"} if settings["bag"] else set()
    return {key: value for key, value in metrics.items() if key not in flattered}


def assert_ends_with_the_same_weights(checkpoint, released):
    """The model is the best epoch's, so only the checkpoint shows the last. Names are free."""
    found = [array for array in np.load(checkpoint).values() if array.dtype.kind == "f"]
    wanted = np.load(released)
    for i in range(sum(key.startswith("best_") for key in wanted)):
        weight = wanted[f"now_{i}"]
        alike = (array for array in found if array.shape == weight.shape)
        assert any(np.allclose(array, weight, rtol=1e-3, atol=1e-4) for array in alike), i


@pytest.mark.slow
@each_run
def test_a_run_resumes(release, name):
    if name == "encoder":
        pytest.importorskip("transformers", reason="needs the encoder extra")
    folder, stored = Path("runs", name), EXPECTED[release]["runs"][name]
    options, expected = stored["options"], stored["resumed"]
    if name == "listed":
        options = options | {s: list(mt.read(options[s])) for s in ("train", "dev", "test")}
    settings = mt.Run(folder).config["settings"]
    metrics = mt.train(out=folder, resume=True, epochs=3, **options)
    assert metrics["epochs"] == 3
    if settings["input_dropout"] or settings["recurrent_dropout"]:
        # Masks inside the tree layer are no part of the promise, so only the course is alike.
        assert_holds(metrics["dev"]["mse"], expected["metrics"]["dev"]["mse"], 0.1)
        return
    assert_ends_with_the_same_weights(folder / "checkpoint.npz", f"resumed/{name}.npz")
    if release == THIRD:
        assert_holds(metrics, expected["metrics"], 5e-3)
    assert_holds(metrics, reproducible(expected["metrics"], settings), 5e-3)
    if release == THIRD or not settings["bag"]:
        assert_predicts(mt.Run(folder), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_a_search_opens_and_resumes_with_its_finished_trials(release):
    expected, trials = EXPECTED[release]["search"], sorted(Path("runs/search/search").glob("*/"))
    assert_predicts(mt.Run("runs/search"), expected)
    metrics = mt.tune(out="runs/search", resume=True, **expected["options"])
    assert_holds(
        metrics, reproducible(expected["metrics"], mt.Run("runs/search").config["settings"])
    )
    assert sorted(Path("runs/search/search").glob("*/")) == trials


@pytest.mark.slow
@pytest.mark.parametrize("release", [SECOND])
def test_a_tree_model_keeps_its_bag_and_its_optimizer(release, monkeypatch):
    model, expected = keras.saving.load_model("model.keras"), EXPECTED[release]["model"]
    test = list(mt.read("data/words.test"))
    assert model.labels == CLASSES
    assert_holds(model.predict(test), expected["saved"])
    assert_holds(model.embed(test), expected["embeddings"])
    # The release went on with the first call's average, where a second `fit` now begins its own.
    monkeypatch.setattr(type(model.optimizer), "restart_averages", lambda *_: None)
    model.fit(list(mt.read("data/words.train")), shuffle=False, verbose=0)
    # The release kept its first bag, and a second `fit` now fits another.
    stored = keras.saving.load_model("model.keras").get_layer("blend").get_weights()
    model.get_layer("blend").set_weights(stored)
    assert_holds(model.predict(test), expected["trained_on"], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("release", [THIRD])
def test_a_model_of_fields_predicts_and_trains_on(release):
    model, expected = keras.saving.load_model("model.keras"), EXPECTED[release]["model"]
    plans = list(mt.Run("runs/plans").read("data/plans.jsonl"))
    np.testing.assert_allclose(model.predict(plans[:6]), expected["saved"], rtol=1e-5)
    model.fit(plans, shuffle=False, verbose=0)
    np.testing.assert_allclose(model.predict(plans[:6]), expected["trained_on"], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("release", [THIRD])
@pytest.mark.parametrize("name", EXPECTED[THIRD]["libraries"])
def test_a_library_of_vectors_is_searched_by_its_run(release, name):
    expected = EXPECTED[release]["libraries"][name]
    found = mt.Run(f"runs/{name}").nearest(expected["file"], f"{name}.vectors", top=1)
    for query, stored in zip(found, expected["found"], strict=False):
        assert query["source"] == stored["source"]
        # Each query is in the library. Which of several equal trees comes first is not fixed.
        assert_holds(query["neighbours"][0]["score"], stored["neighbours"][0]["score"])
    assert query["source"] == expected["found"][-1]["source"]


@pytest.mark.parametrize("release", [THIRD])
@pytest.mark.parametrize("name", EXPECTED[THIRD]["exports"])
def test_the_client_reads_a_file_as_the_export_was_trained(release, name):
    expected = EXPECTED[release]["exports"][name]
    body = mt.Client(f"export-{name}").rest_body(expected["file"], expected["signature"])
    assert body == expected["body"]


@pytest.mark.parametrize("release", [THIRD])
@pytest.mark.parametrize("plan", [{}, {"error": "timeout"}])
def test_a_stored_model_of_plans_refuses_what_it_cannot_see(plan):
    row = {"work_mem_kb": 256, "plan": [{"Plan": plan}]}
    with pytest.raises(mt.InputError, match="none of the model's fields"):
        next(mt.Run("runs/plans").predict([row]))
    with pytest.raises(mt.InputError, match="none of the model's fields"):
        mt.Client("export-plans").rest_body([row])


def assert_answers_the_old_clients(loaded, release):
    expected = EXPECTED[release]["export"]
    predictions = EXPECTED[release]["runs"]["quick"]["predictions"]
    assert_holds(serving_signatures(loaded), expected["signatures"])
    serve, embed = (loaded.signatures[name] for name in ("serving_default", "embed"))
    assert_serves(serve(**tensors(expected["bodies"]["serving_default"], serve)), predictions)
    protos = tf.constant(list(map(bytes.fromhex, expected["examples"])))
    assert_serves(loaded.signatures["examples"](protos), predictions)
    vectors = embed(**tensors(expected["bodies"]["embed"], embed))["embedding"]
    assert_holds(vectors.numpy(), expected["embedding"])


@pytest.mark.slow
@each_release
def test_the_export_answers(release):
    trees = list(mt.read("data/classes.test" if release == FIRST else "data/words.test"))
    with standing_in(Path("export/1")) as server:
        assert_answers_the_old_clients(server.loaded, release)
        found = mt.Client("export").predict(trees, server.url)
    assert_holds(found, EXPECTED[release]["runs"]["quick"]["predictions"])


@each_release
def test_the_client_writes_the_same_requests_for_the_export(release):
    client, expected = mt.Client("export"), EXPECTED[release]["export"]
    trees = list(mt.read("data/classes.test" if release == FIRST else "data/words.test"))
    for signature, body in expected["bodies"].items():
        assert client.rest_body(trees, signature) == body
    assert [proto.hex() for proto in client.examples(trees)] == expected["examples"]
    if "texts" in expected:
        assert mt.Client("export-columns").rest_body(expected["texts"]) == expected["body"]


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST])
def test_a_users_own_model_predicts_exports_and_trains_on(release):
    model, test = keras.saving.load_model("own.keras"), list(mt.read("data/classes.test"))
    assert_holds(model.predict(mt.dataset(test), verbose=0), EXPECTED[release]["own"]["saved"])
    version = mt.export(model, "new", labels=CLASSES)
    loaded = tf.saved_model.load(version)
    response = loaded.examples(tf.constant(mt.Client(version).examples(test)))
    assert_holds(response["probabilities"].numpy(), EXPECTED[release]["own"]["saved"])
    train = mt.dataset(mt.read("data/classes.train"), CLASSES, batch_size=8)
    model.fit(train, verbose=0, shuffle=False)
    assert_holds(
        model.predict(mt.dataset(test), verbose=0), EXPECTED[release]["own"]["trained_on"], 1e-4
    )


@each_release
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


@each_release
def test_every_setting_is_still_a_keyword_of_train():
    settings = mt.Run("runs/quick").config["settings"]
    with pytest.raises(mt.InputError, match=r"missing\.jsonl"):
        mt.train("classify", "new", train="missing.jsonl", **settings)


@pytest.mark.slow
@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize("change", [lambda rows: rows[1:], lambda rows: rows[::-1]])
def test_a_run_without_a_stored_split_refuses_a_changed_file(change):
    file, options = Path("data/titles.csv"), EXPECTED[SECOND]["runs"]["columns"]["options"]
    run, starting = mt.Run("runs/columns"), options | {"init_from": "runs/columns"}
    mt.HyperModel(**starting)
    header, *rows = file.read_text().splitlines(keepends=True)
    file.write_text("".join([header, *change(rows)]))
    with pytest.raises(mt.InputError, match="may have changed"):
        run.evaluate()
    with pytest.raises(mt.InputError, match=r"no longer known.*--dev"):
        mt.train(out="new", **starting)


@pytest.mark.parametrize("release", [SECOND])
def test_what_a_later_release_stored_is_refused():
    later = {"format_version": 99}
    for name in ("export/1/assets.extra/tf_mtree.json", "runs/search/search/search.json"):
        Path(name).write_text(json.dumps(json.loads(Path(name).read_text()) | later))
    with zipfile.ZipFile("model.keras") as old, zipfile.ZipFile("later.keras", "w") as new:
        for name in old.namelist():
            stamped = b'"description": {"format_version": 99, '
            new.writestr(name, old.read(name).replace(b'"description": {', stamped))
    for opening in (
        lambda: mt.Client("export"),
        lambda: keras.saving.load_model("later.keras"),
        lambda: mt.tune(out="runs/search", resume=True, **EXPECTED[SECOND]["search"]["options"]),
    ):
        with pytest.raises(mt.InputError, match=r"format version 99.*Upgrade tf-mtree"):
            opening()


@pytest.mark.parametrize("release", [FIRST])
def test_a_stored_run_owes_nothing_to_todays_defaults():
    run = mt.Run("runs/quick")
    assert run.config["settings"].keys() == vars(run.description.settings).keys()
    assert run.config.keys() >= run.job.to_json().keys()
