"""What `similarity` reads and holds out."""

import dataclasses
import random

import pytest

import tf_mtree as mt
from tests.samples import sentences
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

TREES = list(dict.fromkeys(t.replace(id=None) for t in sentences(400, most=12) if len(t) > 4))[:200]
CLASSES = [tree.replace(label=f"c{i % 20}") for i, tree in enumerate(TREES)]


def corpus(train, split=None, **options):
    job = resolve(Job.of("similarity", train=train, **options))[0]
    return load_corpus(dataclasses.replace(job, split=split))


def test_dev_is_whole_classes_in_any_order_and_stays_when_the_file_grows():
    first = corpus(CLASSES)
    held = {tree.label for tree in first.dev}
    assert len(held) == 3 and len(first.dev) == 30
    assert not held & {tree.label for tree in first.train}
    assert set(corpus(random.Random(0).sample(CLASSES, 200)).dev) == set(first.dev)
    grown = CLASSES + [
        t.replace(label=f"d{i % 30}") for i, t in enumerate(sentences(90, 1, most=3))
    ]
    assert corpus(grown, first.split).dev == first.dev


def test_pairs_that_share_a_tree_or_a_group_stay_on_one_side():
    pairs = [mt.Pair(TREES[i], TREES[i + 1], group=i // 10) for i in range(199) if i % 5 != 4]
    found = corpus(pairs)
    trained, held = ({t for p in s for t in (p.a, p.b)} for s in (found.train, found.dev))
    assert held and not trained & held
    assert not {p.group for p in found.train} & {p.group for p in found.dev}


def test_copies_lack_a_part_of_their_trees_and_need_no_labels():
    found = corpus([tree.replace(label=None) for tree in TREES], copies=True)
    assert len(found.dev) == 30 and len(found.train) == 170
    assert all(0.69 * len(pair.b) <= len(pair.a) < len(pair.b) for pair in found.train)


def write_functions(folder, count):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"m{number}.py").write_text(f"def f(x):\n    return {folder.name}(x, {number})")


@pytest.mark.parametrize("name", ["data/*.csv", "config_*.yaml", "*/main.py"])
def test_a_repository_is_read_whole_though_some_names_look_like_splits(tmp_path, name):
    write_functions(tmp_path / "src", 20)
    for split in ("train", "test"):
        (path := tmp_path / name.replace("*", split)).parent.mkdir(exist_ok=True)
        path.write_text("size = 3")
    found = corpus(tmp_path, functions=True, copies=True)
    assert (len(found.train) + len(found.dev), len(found.test)) == (20, 0)


def test_subfolders_that_hold_the_code_are_its_splits(tmp_path):
    write_functions(tmp_path / "train", 20)
    write_functions(tmp_path / "test", 5)
    found = corpus(tmp_path, functions=True, copies=True)
    assert (len(found.train) + len(found.dev), len(found.test)) == (20, 5)


def test_questions_that_are_marked_as_no_duplicates_are_not_taken_to_be_alike(tmp_path):
    (file := tmp_path / "pairs.csv").write_text("question1,question2,is_duplicate\nWhy?,How?,0\n")
    with pytest.raises(mt.InputError, match="the pair has the label 0"):
        corpus(file, parser="words")


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        ([t.replace(label=None) for t in TREES], {}, "no label.*--copies"),
        (TREES, {}, "too few.*--dev"),
        ([t.replace(label=i) for i, t in enumerate(TREES)], {}, "no two trees with the same"),
        (CLASSES, {"dev": CLASSES[::20]}, "dev has one label"),
        ([t.replace(label=["a", "b"]) for t in TREES], {}, "the label is a list"),
        ([mt.Pair(t, t, 0) for t in TREES], {}, "pair 0: the pair has the label 0"),
        ([mt.Pair(t, t) for t in TREES], {"copies": True}, "a pair already"),
        ([*CLASSES, mt.Pair(*TREES[:2])], {}, "pair 200: this is a pair"),
        (CLASSES, {"head": "classes"}, "vectors or matches"),
        (CLASSES, {"per_node": True}, "no use for --per-node"),
    ],
)
def test_what_could_only_be_guessed_is_refused(train, options, message):
    with pytest.raises(mt.InputError, match=message):
        corpus(train, **options)
