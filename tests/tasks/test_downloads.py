"""The official route, against a loopback server with small archives of the real layouts."""

import dataclasses
import hashlib
import http.server
import io
import threading
import zipfile

import pytest

import tf_mtree as mt
from tests import corpora
from tests.samples import TINY, free_port, read_json
from tf_mtree.corpora import downloads
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

CONTENTS = {
    "sst": corpora.sst(parsed=False),
    "sick": corpora.sick(parsed=False),
    "snli": {f"snli_1.0/{name}": text for name, text in corpora.snli(amr=False).items()}
    | {"__MACOSX/snli_1.0/._README.txt": "", "snli_1.0/Icon\r": ""},
    "glove": {"glove.840B.300d.txt": corpora.vectors()},
}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.agent = self.headers["User-Agent"]
        body = self.server.bodies[self.path[1:]]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(self.server.damage(body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("MTREE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = {name: zipped(files) for name, files in CONTENTS.items()}
        server.requests, server.damage = [], bytes
        for name, body in server.bodies.items():
            real = downloads.ARCHIVES[name]
            changes = {"url": f"http://127.0.0.1:{server.server_port}/{name}"}
            changes |= {"sha256": hashlib.sha256(body).hexdigest()}
            monkeypatch.setitem(downloads.ARCHIVES, name, dataclasses.replace(real, **changes))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def corpus_of(task, **options):
    return load_corpus(resolve(Job.of(task, **options))[0])


@pytest.mark.slow
def test_a_run_fetches_its_corpus_and_vectors_once(server, tmp_path):
    options = {"structure": "constituency", "vectors": "glove", "epochs": 1, **TINY}
    assert mt.train("snli", tmp_path / "run", **options)["train_count"] == 19
    assert read_json(tmp_path / "run/config.json")["vectors"] == "glove"
    run = mt.Run(tmp_path / "run")
    assert run.model.get_layer("tree").embedding.output_dim == 2
    assert run.evaluate()["count"] == 7
    assert server.requests == ["/snli", "/glove"]


@pytest.mark.parametrize(
    ("task", "counts"),
    [("sick-relatedness", [20, 6, 8]), ("sst-fine", [20, 6, 8]), ("snli", [19, 5, 7])],
)
def test_stanza_parses_what_has_no_parse(server, stanza_models, task, counts):
    corpus = corpus_of(task, parser_dir=stanza_models, pretokenized=True)
    assert corpus.parsed
    assert [len(split) for split in (corpus.train, corpus.dev, corpus.test)] == counts
    first = corpus.train[0]
    tree = getattr(first, "b", first)
    assert mt.Parser(model_dir=stanza_models, pretokenized=True).parse([" ".join(tree.words)]) == [
        tree.replace(label=None, node_labels=None)
    ]
    rank = corpora.ADJECTIVES.index(tree.words[-1])
    if task == "sst-fine":
        assert (tree.label, tree.node_labels[tree.root], tree.node_labels[0]) == (rank, rank, 2)
    if task == "sick-relatedness":
        assert first.label == pytest.approx(1 + 0.9 * rank)


def test_a_builder_downloads_too(server, tmp_path):
    from tf_mtree.builders import TreeSst

    builder = TreeSst(config="constituency", data_dir=tmp_path / "tfds")
    builder.download_and_prepare()
    assert (builder.info.splits["train"].num_examples, server.requests) == (20, ["/sst"])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("sst", lambda body: body[:100], "IncompleteRead"),
        ("glove", lambda body: body[:-1], "IncompleteRead"),
        ("sst", lambda body: body.replace(b"film", b"flim"), "SHA256 hash"),
        ("glove", lambda body: body.replace(b"glove", b"gloev"), "SHA256 hash"),
        ("glove", lambda body: b"<" * len(body), "SHA256 hash"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, name, damage, cause):
    server.damage = damage
    with pytest.raises(mt.InputError, match=cause):
        downloads.fetch(name, "--data")
    assert [path.suffix for path in tmp_path.glob("cache/*/*") if path.suffix != ".lock"] == []
    server.damage = bytes
    assert downloads.fetch(name, "--data").read_bytes() == server.bodies[name]
    assert server.agent == f"tf-mtree/{mt.__version__}"


def test_with_no_network_it_says_what_to_fetch_and_where_to_put_it(
    server, tmp_path, mtree, monkeypatch
):
    url, place = f"http://127.0.0.1:{free_port()}/sst.zip", tmp_path / "cache/downloads"
    archive = dataclasses.replace(downloads.ARCHIVES["sst"], url=url)
    monkeypatch.setitem(downloads.ARCHIVES, "sst", archive)
    message = mtree("train", "sst-fine", "--out", tmp_path / "run", fails=True)
    assert all(part in message for part in (url, str(place / archive.name), "--data"))
    (place / archive.name).write_bytes(server.bodies["sick"])
    with pytest.raises(mt.InputError, match="put it at this path"):
        corpus_of("sst-fine", cell="lstm")
    (place / archive.name).write_bytes(server.bodies["sst"])
    assert len(corpus_of("sst-fine", cell="lstm").test) == 8


@pytest.mark.parametrize(
    ("task", "structure", "file"),
    [
        ("sick-entailment", "amr", "train/a.amr"),
        ("sst-fine", "amr", "train/sents.amr"),
        ("snli", "amr", "amr/train.a.amr"),
        ("sst-fine", "dependency", "train/dparents.txt"),
    ],
)
def test_trees_that_cannot_be_made_are_asked_for_by_name(server, tmp_path, task, structure, file):
    with pytest.raises(mt.InputError, match=f"{file}: .*Put"):
        corpus_of(task, structure=structure, parser_dir=tmp_path)
