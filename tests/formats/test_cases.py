"""Small files with known results, and the corpora's counts."""

import json
import re
from pathlib import Path

import pytest

import tf_mtree as mt

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, mtree):
    expected, command = EXPECTED[name], ["convert", CASES / name, *EXPECTED[name].get("flags", [])]
    if lines := expected.get("error_lines"):
        message = mtree(*command, fails=True)
        assert re.search(rf"{re.escape(name)}:({'|'.join(map(str, lines))}): ", message)
        assert expected.get("error_has", "") in message.replace(name, "")
        return
    if vectors := expected.get("vectors"):
        read = mt.read_vectors(CASES / name, vectors).vectors
        assert {word: pytest.approx(row.tolist()) for word, row in read.items()} == vectors
        return
    examples = mt.loads(mtree(*command), "jsonl")
    if labels := expected.get("pair_labels"):
        assert all(isinstance(pair, mt.Pair) for pair in examples)
        assert [None if pair.label is None else str(pair.label) for pair in examples] == labels
    elif parents := expected.get("parents"):
        assert [list(tree.parents) for tree in examples] == [parents]
    elif functions := expected.get("functions"):
        assert [tree.id for tree in examples] == functions
    else:
        found = [
            {"words": tree.words, "nodes": len(tree), "height": tree.height}
            | ({"extra_edges": len(tree.extra_edges)} if tree.extra_edges else {})
            for tree in examples
        ]
        assert found == expected["trees"]


@pytest.mark.parametrize(
    ("path", "trees", "nodes"),
    [
        ("sst/trees/train.txt", 8544, 318_582),
        ("sst/trees/dev.txt", 1101, 41_447),
        ("sst/trees/test.txt", 2210, 82_600),
        ("sst/train", 8544, 163_563),
        ("sst/dev/dparents.txt", 1101, 21_274),
        ("sst/test/parents.txt", 2210, 82_600),
        ("sick/train", 4500, None),
        ("sick/test/b.cparents", 4927, None),
        ("sick/dev/a.amr", 500, None),
        ("snli/snli_1.0_test.jsonl.gz", 10_000, None),
        ("snli/spacy-parses/dev.conllu.gz", 13_134, None),
        ("logic/train0", 30, None),
        ("logic/test12", 853, None),
        ("logic/longer2/test3", 3800, None),
        ("amr/amr-bank-struct-v3.0.txt", 1562, None),
        ("amr/amr-release-dev-bio.txt", 500, None),
        ("ud/en_ewt-ud-dev.conllu", 2001, 25_147),
        ("ud/vi_vtb-ud-test.conllu", 800, 11_692),
        ("ud/ta_ttb-ud-dev.conllu", 80, 1263),
        ("ptb/110CYL067.mrg", 46, None),
        ("ptb/Article247_327.mrg", 33, None),
        ("ptb/RindnerBonnie.mrg", 36, None),
    ],
)
@pytest.mark.slow
def test_corpus_counts(shared, path, trees, nodes):
    examples = list(mt.read(shared / "data" / path))
    assert len(examples) == trees
    assert nodes is None or sum(map(len, examples)) == nodes


def test_the_valid_ud_files(shared):
    assert sum(len(list(mt.read(p))) for p in (shared / "data/ud/valid").glob("*.conllu")) == 10


def test_alignments_change_no_graph(shared):
    def graphs(name):
        trees = mt.read(shared / f"data/amr/{name}-release-dev-bio.txt")
        return [(sorted(tree.tokens), len(tree.extra_edges)) for tree in trees]

    aligned = graphs("alignment")
    assert len(aligned) == 500
    assert not any("~e." in token for tokens, _ in aligned for token in tokens)
    assert sum(a == b for a, b in zip(aligned, graphs("amr"), strict=True)) > 450


def test_both_forms_of_sst_are_the_same_trees(shared):
    def shape(tree):
        children = tree.children()
        rising = sorted(range(len(tree)), key=tree.levels.__getitem__)
        texts = dict(enumerate(tree.tokens))
        for node in rising:
            texts[node] = f"({texts[node]}{' '.join(texts[child] for child in children[node])})"
        return texts[tree.root]

    bracketed = mt.read(shared / "data/sst/trees/dev.txt")
    parallel = mt.read(shared / "data/sst/dev", constituency=True)
    assert list(map(shape, bracketed)) == list(map(shape, parallel))
