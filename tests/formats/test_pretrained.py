"""A pretrained encoder's vectors, their cache, and the models that are refused."""

import http.server
import importlib.util
import json
import shutil
import threading

import numpy as np
import pytest

import tf_mtree as mt
from tests.encoders import KINDS, SIZE, saved_encoder
from tf_mtree.formats.pretrained import revisions
from tf_mtree.formats.pretrained.revisions import pinned
from tf_mtree.formats.pretrained.text_encoder import TextEncoder
from tf_mtree.formats.pretrained.transformer import Transformer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", reason="needs the encoder extra")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: saved_encoder(tmp_path_factory.mktemp(kind), kind) for kind in KINDS}


@pytest.fixture
def folder(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("MTREE_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(folders["wordpiece"], tmp_path / "encoder")


@pytest.fixture
def encoded(monkeypatch):
    """The sentences that reach the model."""
    seen, vectors = [], Transformer.vectors
    monkeypatch.setattr(Transformer, "vectors", lambda *a: seen.extend(a[1]) or vectors(*a))
    return seen


def plain_states(folder, words):
    """Each word's pieces' states, and those of all pieces, for a sentence that fits the window."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    counts = [len(tokenizer.tokenize(" ".join(words[: i + 1]))) for i in range(len(words))]
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(folder)
        states = model(**tokenizer(" ".join(words), return_tensors="pt"))[0][0].numpy()
    return [*np.split(states[1:-1], counts[:-1]), states]


@pytest.mark.parametrize("kind", KINDS)
def test_a_word_gets_the_mean_of_its_pieces(folders, kind):
    sentences = [["the", "zq", "good", "j k"], ["film"]]
    found = Transformer(*pinned(str(folders[kind]))).vectors(sentences)
    for words, vectors in zip(sentences, found, strict=True):
        pieces = plain_states(folders[kind], words)
        np.testing.assert_allclose(vectors, [states.mean(0) for states in pieces], atol=1e-4)
    assert len(plain_states(folders[kind], sentences[0])[1]) > 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_text_is_read_in_windows_to_its_end(folders, kind):
    model, words = Transformer(*pinned(str(folders[kind]))), ["good", "zq", "the"] * 40
    found, other, one = model.vectors([words, [*words[:-1], "good"], ["zq" * 40]])
    assert found.shape == (121, SIZE) and found.any(1).all() and one.any(1).all()
    np.testing.assert_allclose(found[:100], other[:100], atol=1e-4)
    assert not np.allclose(found[-3], other[-3], atol=1e-3)  # The word before the one that differs.


def test_nodes_without_a_word_and_words_without_a_piece_get_zeros(folder):
    tree = mt.Tree(["", "good", "\u200b", "", "[SEP]"], [-1, 0, 0, 0, 3])
    encoder = TextEncoder(*pinned(str(folder)))
    (pair,) = encoder.with_features([mt.Pair(mt.Tree([""], [-1]), tree)])
    assert not pair.a.features.any()
    assert pair.b.features.any(1).tolist() == [False, True, False, False, True]
    # A special token's name is read as the text that it is.
    spelt = plain_states(folder, ["good", "[ sep ]"])
    np.testing.assert_allclose(pair.b.features[[1, 4]], [s.mean(0) for s in spelt[:2]], atol=5e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_names_of_special_tokens_stay_text(folders, kind, monkeypatch):
    model, seen, states = Transformer(*pinned(str(folders[kind]))), [], Transformer._states
    monkeypatch.setattr(Transformer, "_states", lambda *a: seen.extend(a[1]) or states(*a))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[kind])
    model.vectors([[word] for name in tokenizer.all_special_tokens for word in (name, f"a{name}")])
    assert not {piece for ids in seen for piece in ids[1:-1]} & {*tokenizer.all_special_ids}


@pytest.mark.parametrize("kind", KINDS)
def test_a_prefix_begins_each_window_and_belongs_to_no_word(folders, kind, monkeypatch):
    model, seen, states = Transformer(*pinned(str(folders[kind]))), [], Transformer._states
    (plain,) = model.vectors([["q", "good", "film"]])
    for prefix in ("q ", "q"):
        np.testing.assert_allclose(model.vectors([["good", "film"]], prefix)[0], plain[1:], 1e-5)
    monkeypatch.setattr(Transformer, "_states", lambda *a: seen.extend(a[1]) or states(*a))
    assert model.vectors([["good", "the"] * 30], "q ")[0].any(1).all()
    assert len(seen) > 2 and len({ids[1] for ids in seen}) == 1
    assert max(map(len, seen)) == model.window
    with pytest.raises(mt.InputError, match="Shorten --encoder-prefix"):
        model.vectors([["good"]], "q " * 20)


def test_each_prefix_has_its_own_vectors_in_the_cache(folder):
    tables = [TextEncoder(*pinned(str(folder)), p).table([["good"]], True) for p in ("", "q ")]
    assert not np.allclose(tables[0][0], tables[1][0], atol=1e-2)


@pytest.mark.parametrize("saved", ["T5ForConditionalGeneration", "T5EncoderModel"])
def test_of_t5_the_encoder_is_read(folders, tmp_path, saved):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders["sentencepiece"])
    sizes = {"d_model": SIZE, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    model = getattr(transformers, saved)(transformers.T5Config(vocab_size=len(tokenizer), **sizes))
    for part in (model.eval(), tokenizer):
        part.save_pretrained(tmp_path)
    with torch.no_grad():
        states = model.encoder(**tokenizer("good the", return_tensors="pt"))[0][0].numpy()
    (found,) = Transformer(*pinned(str(tmp_path))).vectors([["good", "the"]])
    np.testing.assert_allclose(found, [*states[1:3], states.mean(0)], atol=1e-4)


COMMIT = "c0" * 20


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A hub that has `folder` under any name, lists its `requests`, and stalls if it `hangs`."""
    import huggingface_hub

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if server.hangs:
                done.wait()
                return
            files = [{"rfilename": path.name} for path in folder.iterdir()]
            body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": files}).encode()
            if "/resolve/" in self.path:
                body = (folder / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            headers = {"Content-Length": len(body), "ETag": len(body), "X-Repo-Commit": COMMIT}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def do_HEAD(self):
            self.do_GET()

    server, done = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler), threading.Event()
    server.requests, server.hangs, url = [], False, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    constants = huggingface_hub.constants
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
    yield server
    done.set()
    server.shutdown()
    server.server_close()


def test_a_cached_commit_never_asks_the_hub(hub, tmp_path):
    assert pinned("a/b") == ("a/b", COMMIT)
    (first,) = Transformer("a/b", COMMIT).vectors([["good"]])
    hub.requests.clear()
    np.testing.assert_array_equal(Transformer(*pinned("a/b", COMMIT)).vectors([["good"]])[0], first)
    assert not hub.requests
    next(tmp_path.glob("hub/*/snapshots/*/model.safetensors")).unlink()  # As if cut off.
    np.testing.assert_array_equal(Transformer("a/b", COMMIT).vectors([["good"]])[0], first)


def test_a_hub_that_hangs_is_given_up(hub, monkeypatch):
    pinned("a/b")
    hub.hangs = True
    monkeypatch.setattr(revisions, "_TIMEOUT", 0.1)
    assert pinned("a/b") == ("a/b", COMMIT)  # The one that it had last.
    for ask in (lambda: pinned("a/new"), lambda: Transformer("a/b", COMMIT)):
        with pytest.raises(mt.InputError, match=r"timed out.*the network"):
            ask()


def test_each_sentence_is_encoded_once_and_predictions_do_not_fill_the_cache(folder, encoded):
    a, b, c = ["good", "film"], ["bad"], ["good film"]
    first = TextEncoder(*pinned(str(folder))).table([a, b, a], keep=True)
    copy = TextEncoder(*pinned(str(shutil.copytree(folder, folder.with_name("copy")))))
    again = copy.table([b, c, a], keep=False)
    assert encoded == [b, a, c]
    np.testing.assert_array_equal(first[[[5, 6], [3, -1]]], again[[[4, 5], [0, -1]]])
    copy.table([a, c], keep=True)
    assert encoded[3:] == [c]
    TextEncoder(*pinned(str(saved_encoder(folder, seed=1)))).table([a], keep=True)
    assert encoded[4:] == [a]


def test_a_damaged_cache_is_named(folder, tmp_path):
    encoder = TextEncoder(*pinned(str(folder)))
    encoder.table([["good"]], keep=True)
    (file,) = (tmp_path / "cache").rglob("*.sqlite")
    file.write_bytes(b"no database" * 100)
    with pytest.raises(mt.InputError, match=rf"{file.name}.*delete it"):
        encoder.table([["good"]], keep=True)


def test_a_folder_that_has_changed_or_gone_is_refused(folder):
    encoder = TextEncoder(*pinned(str(folder)))
    saved_encoder(folder, seed=2)
    with pytest.raises(mt.InputError, match=f"{encoder.revision} is needed"):
        encoder.table([["good"]], keep=False)
    shutil.rmtree(folder)
    with pytest.raises(mt.InputError, match="folder is not there"):
        encoder.table([["good"]], keep=False)


def configured(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def test_a_models_own_code_is_never_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    configured(folder, model_type="own", auto_map={"AutoConfig": "own.A", "AutoModel": "own.B"})
    with pytest.raises(mt.InputError, match="code of its own"):
        Transformer(*pinned(str(folder)))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "model.safetensors").unlink(), "cannot be loaded"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot be loaded"),
        (lambda f: [p.unlink() for p in f.glob("tokenizer*")], "no tokenizer"),
        (lambda f: configured(f, num_hidden_layers=2), "lacks weights"),
        (lambda f: configured(f, is_encoder_decoder=True), "no BERT-like"),
    ],
)
def test_an_unfit_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(mt.InputError, match=message):
        Transformer(*pinned(str(folder)))


def test_a_missing_network_or_extra_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(mt.InputError, match=r"nobody/nothing: .*the name and the network"):
        pinned("nobody/nothing")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(mt.InputError, match=r"tf-mtree\[encoder\]"):
        pinned("nobody/nothing")
