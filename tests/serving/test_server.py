"""`mtree serve` and `Client.predict`, over real connections on loopback."""

import contextlib
import csv
import http.client
import json
import math
import re
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import pytest
import requests
import uvicorn

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences, start
from tests.serving.stand_in import ask, assert_alike, standing_in
from tf_mtree.exporting import versions
from tf_mtree.formats.language import spacy_parser
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.serving import app, server
from tf_mtree.serving.service import BadInstance, Question, Service, TooLarge

pytestmark = pytest.mark.slow

TEXTS = ["a good film", "the plot", "very very bad film"]
MAX_BODY = 100_000


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    rows = ([" ".join(tree.tokens), len(tree) % 3] for tree in sentences(30))
    with (folder / "reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["review", "label"], *rows])
    options = TINY | {"epochs": 1, "cell": "bag-of-words", "parser": "words", "columns": ["review"]}
    mt.train("classify", folder / "reviews", train=file.name, **options)
    return mt.Run(folder / "reviews")


@pytest.fixture(scope="module")
def version(run, tmp_path_factory):
    return mt.export(run, tmp_path_factory.mktemp("exports") / "reviews", max_nodes=20_000)


@pytest.fixture(scope="module")
def service(version):
    return Service(version.parent)


@contextlib.contextmanager
def running(service):
    """The socket listens already, so a request waits for the server."""
    web = uvicorn.Server(uvicorn.Config(app.build_app(service, MAX_BODY), log_config=None))
    with server.listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=web.run, args=[[listener]])).start()
        try:
            yield address
        finally:
            web.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def url(service):
    with running(service) as address:
        yield address


@pytest.fixture(scope="module")
def shared_stand_in(version):
    with standing_in(version) as stand_in:
        yield stand_in


@pytest.fixture
def backend(shared_stand_in):
    shared_stand_in.received, shared_stand_in.reply = [], None
    return shared_stand_in


def wanted(run, items):
    return [p | {"source": f"instance {i}"} for i, p in enumerate(run.predict(items))]


def test_rows_texts_and_trees_get_the_runs_predictions(run, url):
    tree = {"tokens": ["good", "film"], "parents": [1, -1]}
    instances = [{"review": TEXTS[0], "id": "r\x9b7"}, TEXTS[2], tree]
    status, answer = ask(url, *instances)
    assert status == 200 and type(answer["predictions"][0]["label"]) is int
    assert_alike(answer, {"predictions": wanted(run, instances)})
    assert ask(url) == (200, {"predictions": []})


def test_a_model_that_is_no_sum_refuses_to_give_shares(url):
    status, answer = ask(url, TEXTS[0], shares=True)
    assert status == 422 and "no shares. Train with sum_nodes=true" in answer["error"]


def test_an_instance_is_never_a_path(run, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("good\nbad\nfilm\n")
    for text in (str(tmp_path / "notes.txt"), "notes.txt", "missing.csv", ".", "-"):
        assert_alike(ask(url, text)[1]["predictions"], wanted(run, [{"review": text}]))
    assert requests.post(f"{url}/predict", json={"instances": "notes.txt"}).status_code == 400


@pytest.mark.parametrize(
    ("instance", "cause"),
    [
        ("", "empty"),
        (None, "empty"),
        (7, "not int"),
        ({"title": "good"}, "hold no review"),
        (["a", "good", "film"], "not trained on nested JSON"),
        ({"review": {"text": {"en": "good"}}}, "not trained on nested JSON"),
        ({"tokens": ["a", "b"], "parents": [1, 0]}, "cycle|root"),
        ({side: {"tokens": ["a"], "parents": [-1]} for side in "ab"}, "one tree"),
        ("half \ud800", "half of a character"),
        ("a " * 20_001, "20,001 nodes"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_instance_is_named(url, instance, cause):
    status, answer = ask(url, *TEXTS[:2], instance, TEXTS[2])
    assert (status, answer["instance"]) == (422, 2)
    assert re.match(f"instance 2: .*({cause})", answer["error"])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not valid JSON"),
        (b'{"instances": ["\xff"]}', 400, "not valid JSON"),
        (b"[" * 50_000, 400, "not valid JSON"),
        (b'["good"]', 400, "no object"),
        (b'{"text": "good"}', 400, "instances: Field required"),
        (b'{"instances": [], "top": 1}', 400, "top"),
        (json.dumps({"instances": ["a"] * 10_001}), 413, "over 10,000 instances"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused(url, body, status, cause):
    response = requests.post(f"{url}/predict", data=body)
    assert response.status_code == status and cause in response.json()["error"]


def test_the_limit_holds_before_a_body_has_ended_be_it_chunked_or_not(url):
    whole = json.dumps({"instances": TEXTS}).ljust(MAX_BODY).encode()
    for body in (whole, iter([whole[:9], whole[9:]])):
        assert requests.post(f"{url}/predict", data=body).status_code == 200
    chunks = b"%x\r\n%s\r\n1\r\n \r\n" % (MAX_BODY, whole)
    for header, begun in (
        (("Transfer-Encoding", "chunked"), chunks),
        (
            ("Content-Length", str(MAX_BODY + 1)),
            b"",
        ),
    ):
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as link:
            link.putrequest("POST", "/predict")
            link.putheader(*header)
            link.endheaders(begun)
            response = link.getresponse()
            assert response.status == 413 and "--max-body" in json.load(response)["error"]


def test_health_metadata_and_the_openapi_page(run, url):
    assert requests.get(f"{url}/health").json() == {"status": "ok"}
    assert "/openapi.json" in requests.get(f"{url}/docs").text
    predict = requests.get(f"{url}/openapi.json").json()["paths"]["/predict"]["post"]
    example = predict["requestBody"]["content"]["application/json"]["example"]
    assert [*example["instances"][0]] == ["review"] and ask(url, *example["instances"])[0] == 200
    metadata, metrics = requests.get(f"{url}/metadata").json(), run.folder / "metrics.json"
    assert metadata["scores"]["dev"]["accuracy"] == read_json(metrics)["dev"]["accuracy"]
    assert "confusion" not in metadata["scores"]["dev"] and metadata["labels"] == ["0", "1", "2"]
    assert metadata["versions"].items() >= {"tf_mtree": mt.__version__, "parser": "words"}.items()


def test_concurrent_requests_get_their_own_answers_beside_bad_ones(run, url):
    expected = {text: wanted(run, [text]) for text in TEXTS}
    texts = [*TEXTS, ""] * 16
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda text: ask(url, text), texts))
    for text, (status, answer) in zip(texts, answers, strict=True):
        assert status == (200 if text else 422)
        assert_alike(answer.get("predictions"), expected.get(text))


def test_a_batch_is_one_call_and_a_fault_costs_one_request(run, version, backend):
    service, lists = Service(version, backend.url), [TEXTS[:1], [], TEXTS, TEXTS[1:]]
    assert_alike(service.answer(list(map(Question, lists))), [wanted(run, x) for x in lists])
    assert [len(body["inputs"]["length"]) for body in backend.received] == [6]

    def reply(path, body):
        status, answer = backend.answer(path, body)
        for row, tokens in enumerate(body["inputs"]["tokens"]):
            if "strict" in tokens:
                return 400, {"error": "assertion failed: [no such word]\n\t [[{{node check}}]]"}
            if "huge" in tokens:
                answer["outputs"]["probabilities"][row][0] = float("inf")
        return status, answer

    backend.reply = reply
    lists = [TEXTS, [*TEXTS, "strict", "good"], ["good", ""], TEXTS, [*TEXTS[:2], "huge"]]
    first, strict, empty, fourth, huge = service.answer(list(map(Question, lists)))
    assert_alike([first, fourth], [wanted(run, TEXTS)] * 2)
    assert [error.position for error in (strict, empty, huge)] == [3, 1, 2]
    assert "(assertion failed: [no such word])" in str(strict) and "not a finite" in str(huge)


def reading_as(version, folder, **options):
    """The notes of the same model, as if it had been trained on a file of another kind."""
    notes = read_json(version / versions.NOTES) | {"run": None}
    (path := folder / "reviews/1" / versions.NOTES).parent.mkdir(parents=True)
    path.write_text(json.dumps(notes | {"reading": Reading(**options).to_json()}))
    return folder / "reviews"


def test_the_node_rows_of_two_requests_stay_apart(version, backend, tmp_path):
    service = Service(reading_as(version, tmp_path, nodes="thread,id,parent"), backend.url)
    rows = [{"thread": t, "id": i, "parent": p, "x": 1} for t, i, p in [(1, 1, None), (1, 2, 1)]]
    other = [rows[0] | {"thread": 2}]
    two, one, bad = service.answer([Question(x) for x in (rows + other, rows, [*rows, "text"])])
    assert [[p["source"] for p in x] for x in (two, one)] == [
        ["instance 0", "instance 2"],
        ["instance 0"],
    ]
    assert isinstance(bad, BadInstance) and bad.position == 2


@pytest.mark.parametrize(
    ("options", "instance"),
    [
        ({"columns": ["plan"], "children": "Plans"}, {"plan": {"op": "a", "Plans": [{"op": "b"}]}}),
        ({"parser": {"name": "tree-sitter:c"}, "raw_text": True}, "int main() { return 0; }"),
        ({"format": "python"}, "setup.py"),
        ({"format": "brackets"}, "(S (NP Dogs) (VP bark))"),
    ],
)
def test_instances_go_through_the_stored_reading(version, backend, tmp_path, options, instance):
    folder = reading_as(version, tmp_path, **options)
    ((prediction,),) = Service(folder, backend.url).answer([Question([instance])])
    (tree,), (body,) = Reading(**options).examples([instance]), backend.received
    assert body["inputs"]["parents"] == [list(tree.parents)] and len(tree) > 1
    assert prediction["source"] == "instance 0"


def test_a_key_that_many_nodes_repeat_is_refused_before_it_is_copied(version, backend, tmp_path):
    service = Service(reading_as(version, tmp_path, columns=["doc"], takes_json=True), backend.url)
    large, small = ([{"doc": {"k" * 1000: [1] * count}}] for count in (40_000, 4))
    refused, (answer,) = service.answer([Question(large), Question(small)])
    assert isinstance(refused, TooLarge) and "label" in answer and len(backend.received) == 1


def test_a_plan_model_refuses_what_it_cannot_see_or_hold(tmp_path):
    rows = (
        {"plan": {"op": "ab"[n % 2], "rows": n}, "sql": "ab"[n % 3 == 0], "ms": n}
        for n in range(30)
    )
    (data := tmp_path / "plans.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"columns": ["plan"], "children": "Plans", "context": ["sql"], "label_column": "ms"}
    mt.train("regress", tmp_path / "run", train=data, epochs=1, **options, **TINY)
    good = {"plan": {"op": "a", "rows": 3}, "sql": "a"}
    wide = {"plan": good["plan"] | {"Plans": [{}] * 1000}, "sql": "a" * 15_000}
    with running(server.service_for(str(tmp_path / "run"), None, 30)) as url:
        assert ask(url, good)[0] == 200
        for plan in ({}, {"error": "timeout"}, {"kind": "a", "Plans": [{"size": 3}]}):
            status, answer = ask(url, good, good | {"plan": plan})
            assert (status, answer["instance"]) == (422, 1) and "none of the model's" in answer[
                "error"
            ]
        for instances in ([wide | {"sql": "a" * 50_000}], [wide] * 3):
            status, answer = ask(url, *instances)
            assert status == 422 and "characters" in answer["error"]


def test_callers_texts_pile_up_neither_on_disk_nor_in_spacy(
    version, backend, tmp_path, monkeypatch
):
    pytest.importorskip("en_core_web_sm")
    monkeypatch.setenv("MTREE_CACHE", str(tmp_path / "cache"))
    folder = reading_as(version, tmp_path, parser={"name": "spacy"}, raw_text=True)
    monkeypatch.setattr(spacy_parser, "_MOST_NEW_STRINGS", 0)
    service = Service(folder, backend.url)
    service.answer([Question(["The zyxqv barks."])])
    service.answer([Question(["The dog barks."])])
    assert "zyxqv" not in service._reading.text_parser._library._pipeline.vocab.strings
    assert backend.received[1]["inputs"]["relations"] == [["det", "nsubj", "ROOT", "punct"]]
    assert not (tmp_path / "cache").exists()


def test_a_backend_that_is_down_gives_503_until_it_is_back(run, version, backend):
    with running(Service(version, backend.url)) as url:
        backend.reply = lambda *_: (503, {"error": "The batch scheduling queue is full"})
        status, answer = ask(url, *TEXTS)
        assert status == 503 and "queue is full" in answer["error"] and len(backend.received) == 1
        backend.reply = lambda *_: (200, {"model_version_status": [{"state": "LOADING"}]})
        assert requests.get(f"{url}/health").status_code == 503
        backend.reply = None
        assert requests.get(f"{url}/health").status_code == 200
        assert_alike(ask(url, *TEXTS)[1]["predictions"], wanted(run, TEXTS))


def test_the_client_finds_the_model_by_its_folder_or_its_address(run, version, backend, tmp_path):
    renamed, own = shutil.copytree(version.parent, tmp_path / "copy"), "/v1/models/reviews"
    expected = list(run.predict(TEXTS))
    for export, path in ((version, "/"), (renamed, own), (renamed, f"{own}/versions/1:predict")):
        assert_alike(mt.Client(export).predict(TEXTS, backend.url + path), expected)
    with pytest.raises(mt.InputError, match=r"404 \(Servable not found.*/v1/models/NAME"):
        mt.Client(renamed).predict(TEXTS, backend.url)
    assert mt.Client(version).predict([], backend.url) == []


def test_the_client_sends_requests_of_like_size_and_keeps_the_order(run, version, backend):
    texts = [*TEXTS * 400, "good " * 9000, *TEXTS]
    assert_alike(mt.Client(version).predict(texts, backend.url), list(run.predict(texts)))
    assert [len(body["inputs"]["length"]) for body in backend.received] == [1, 1024, 179]


def test_the_client_makes_a_servers_failures_clear(version, backend):
    def fails(cause, url=backend.url, **options):
        with pytest.raises(mt.InputError, match=cause):
            mt.Client(version).predict(TEXTS, url, **options)

    fails("Write it as http://HOST:8501", backend.url.removeprefix("http://"))
    with socket.socket() as closed:  # It is bound, so that nothing else can listen there.
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        fails(f"^http://{address}/v1/.*cannot be reached", f"http://user:word@{address}")
    other = {"label": ["a"] * 3, "labels": [["a", "b"]] * 3, "probabilities": [[1.0, 0.0]] * 3}
    for reply, cause in [
        ((200, "<html>"), "is not TF Serving's"),
        ((400, {"error": "Task size is larger than maximum"}), r"refused the request \(Task size"),
        ((200, {"outputs": other}), "other outputs or labels"),
        ((200, {"outputs": [0.5] * 3}), "other outputs or labels"),
    ]:
        backend.reply = lambda *_, reply=reply: reply
        fails(cause)
    given_up = threading.Event()
    backend.reply = lambda *_: given_up.wait() and (200, "")
    try:
        fails("did not answer in 0.05 seconds", timeout=0.05)
    finally:
        given_up.set()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_listens_on_loopback_and_with_a_backend_needs_no_tensorflow(
    run, version, backend, tmp_path
):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    search = f"{tmp_path}:{mt.__path__[0]}/.."
    with start(
        "serve", version, "--port=0", "--backend", backend.url, PYTHONPATH=search
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", line := process.stderr.readline())
            assert url, line
            assert_alike(ask(url[0], *TEXTS)[1]["predictions"], wanted(run, TEXTS))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=600) == ("", "") and process.returncode == 0
        finally:
            process.kill()


def test_a_run_is_served_as_its_export_would_be(run):
    service = server.service_for(str(run.folder), None, 30)
    assert_alike(service.answer([Question(TEXTS)]), [wanted(run, TEXTS)])


def test_an_unfinished_run_is_served_and_exported_only_on_request(run, tmp_path, mtree):
    cut_off = shutil.copytree(run.folder, tmp_path / "run")
    (cut_off / "metrics.json").unlink()
    for command in (["serve", cut_off, "--port=0"], ["export", cut_off, "--out", tmp_path / "out"]):
        assert re.search("unfinished.*--resume.*--unfinished", mtree(*command, fails=True))
    assert not (tmp_path / "out").exists()
    service = server.service_for(str(cut_off), None, 30, unfinished=True)
    assert_alike(service.answer([Question(TEXTS)]), [wanted(run, TEXTS)])
    assert service.metadata["scores"] is None


def test_a_value_that_is_not_finite_fails_only_its_own_request(tmp_path):
    trees, year = mt.Input(), keras.Input((1,), name="year")
    genre = keras.Input((), name="genre", dtype="string")
    words = mt.layers.TreeVectorization(vocabulary=["good"], relations=["det"])(trees)["tokens"]
    mean = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(8, 2)(words))
    kind = keras.layers.Embedding(4, 2)(keras.layers.Hashing(4)(genre))
    score = keras.layers.Dense(1)(keras.layers.Concatenate()([mean, year, kind]))
    model = keras.Model({"trees": trees, "year": year, "genre": genre}, score)
    version = mt.export(model, tmp_path / "own")
    good = {"tokens": ["good"], "parents": [-1], "year": [1.0], "genre": "news"}
    bad = [{"year": [x]} for x in (math.nan, -math.inf, 1e39, None)]
    bad += [{"genre": x} for x in (math.nan, None, {})]
    questions = [Question([good]), *(Question([good, good | change]) for change in bad)]
    with standing_in(version) as backend:
        for address in (backend.url, None):
            (answer,), *errors = Service(version, address).answer(questions)
            assert math.isfinite(answer["score"])
            for error, (key,) in zip(errors, bad, strict=True):
                assert isinstance(error, BadInstance) and error.position == 1 and key in str(error)
        inputs = {"year": [[1.0], [math.nan]], "genre": ["a", "b"]}
        with pytest.raises(mt.InputError, match="tree 1: 'year' is missing, NaN"):
            mt.Client(version).predict([mt.Tree(["a"], [-1])] * 2, backend.url, inputs=inputs)


def test_what_stops_the_command_is_named(version, url, tmp_path, mtree, monkeypatch):
    port = url.rpartition(":")[2]
    assert "another --port" in mtree("serve", version, "--port", port, fails=True)
    assert "--host is empty" in mtree("serve", version, "--host=", fails=True)
    assert "no run or export" in mtree("serve", tmp_path, "--port=0", fails=True)
    folder = reading_as(version, tmp_path, parser={"name": "spacy:absent"}, raw_text=True)
    assert "absent" in mtree("serve", folder, "--port=0", fails=True)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "'.[serve]'" in mtree("serve", version, "--port=0", fails=True)
