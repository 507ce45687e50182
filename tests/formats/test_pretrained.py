"""A pretrained encoder's vectors, their cache, and the models that are refused."""

import importlib.util
import json
import shutil

import numpy as np
import pytest

import tf_mtree as mt
from tests.encoders import KINDS, SIZE, saved_encoder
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
