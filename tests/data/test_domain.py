"""The reasons for which an input is unfamiliar, and the inputs that have none."""

import dataclasses
import json
import random

import numpy as np
import pytest

import tf_mtree as mt
from tf_mtree.data.domain import finding
from tf_mtree.data.domain.domain import Domain
from tf_mtree.data.domain.finding import find_domain

KINDS = {"op": "category", "rows": "number", "table": "category", "note": "text", "key": "id"}


def plan(rng):
    """A join of up to a million rows, over two scans of 10 to 1,000."""
    fields = {
        "op": ["join", "scan", "scan"],
        "rows": [rng.choice([5, 10**6]), rng.choice([10, 1000]), rng.randint(10, 1000)],
        "table": [None, *rng.sample(["orders", "parts", "people"], 2)],
        "note": [rng.choice([None, "on the left key", "on the right key"]), None, None],
    }
    return mt.Tree(parents=[-1, 0, 0], relations=["root", "outer", "inner"], fields=fields)


def sentence(rng):
    """Its words follow Zipf's law, so that most sentences have one that is new."""
    words = [f"w{int(rng.paretovariate(0.25))}" for _ in range(rng.randint(6, 15))]
    return mt.Tree(words, range(-1, len(words) - 1))


def stored(examples, kinds=KINDS, **options):
    domain = find_domain(examples, examples, kinds, **options)
    return Domain(**json.loads(json.dumps(dataclasses.asdict(domain), allow_nan=False)))


PLANS = [plan(random.Random(seed)) for seed in range(60)]
DOMAIN = stored(PLANS)


def changed(**fields):
    return PLANS[0].replace(fields={**PLANS[0].fields, **fields})


@pytest.mark.parametrize(
    ("tree", "reasons"),
    [
        (changed(rows=[1_900_000, 1900, 1]), []),
        (changed(note=[None] * 3, key=[1, 2, 3], other=[1e30] * 3), []),
        (
            changed(rows=[5, 10, 50_000]),
            ["rows is 50,000; training had at most 1,000 where op is 'scan'"],
        ),
        (changed(rows=[0.01, 10, 10]), ["rows is 0.01; training had at least 5"]),
        (
            changed(op=["merge", "scan", "scan"], rows=[1e9, 10, 10]),
            ["rows is 1e9; training had at most 1,000,000", "training never had op 'merge'"],
        ),
        (
            changed(table=[None, None, "parts"]),
            ["a node lacks 'table', which such a node always had in training"],
        ),
        (
            changed(note=["sobre la clave left", None, None]),
            ["3 of the 4 words of note are unknown: 'clave', 'la', 'sobre'"],
        ),
        (
            PLANS[0].replace(relations=["root", "outer", "init"]),
            ["training never had the relation 'init'"],
        ),
    ],
)
def test_each_reason_is_named(tree, reasons):
    assert DOMAIN.reasons(tree, KINDS) == reasons


def test_a_field_is_needed_only_by_the_type_of_node_that_always_had_it():
    def tree(op, table):
        fields = {"cached": ["no"] * 3, "op": ["top", op, "sort"], "table": [None, table, None]}
        return mt.Tree(parents=[-1, 0, 0], fields=fields)

    kinds = dict.fromkeys(("cached", "op", "table"), "category")
    domain = stored([tree("scan", "parts")] * 30, kinds)
    assert domain.reasons(tree("sort", None), kinds) == []
    (reason,) = domain.reasons(tree("scan", None), kinds)
    assert reason.startswith("a node whose op is 'scan' lacks 'table'")


def test_new_words_are_usual_in_text_and_mostly_new_ones_are_not():
    train, test = ([sentence(random.Random(s + n)) for n in range(400)] for s in (0, 1000))
    domain, known = stored(train, {}), {word for tree in train for word in tree.tokens}
    assert np.mean([not known.issuperset(tree.tokens) for tree in test]) > 0.5
    assert np.mean([bool(domain.reasons(tree, {})) for tree in test]) < 0.03
    foreign = mt.Tree(["un", "film", "très", "doux"], [1, -1, 3, 1])
    assert domain.reasons(mt.Pair(test[0], foreign), {}) == [
        "in b, 4 of the 4 words are unknown: 'doux', 'film', 'très' and 1 more"
    ]
    assert stored(train, {}, unread=["token"]).reasons(foreign, {}) == []


def test_a_new_operator_is_named_among_constants_that_are_always_new():
    train = [mt.Tree(["+*"[n % 2], str(n), "x"], [-1, 0, 0]) for n in range(50)]
    domain = stored(train, {})
    assert domain.reasons(mt.Tree(["+", "777", "x"], [-1, 0, 0]), {}) == []
    unknown = mt.Tree(["erf", "777", "x"], [-1, 0, 0])
    assert domain.reasons(unknown, {}) == ["training never had the token 'erf'"]


def test_a_far_larger_or_deeper_tree_is_named():
    domain = stored([mt.Tree(["a"] * 3, [-1, 0, 0])], {})
    assert domain.reasons(mt.Tree(["a"] * 6, [-1, 0, 1, 2, 0, 0]), {}) == []
    assert domain.reasons(mt.Tree(["a"] * 7, range(-1, 6)), {}) == [
        "the tree has 7 nodes; training had at most 3",
        "the tree has 7 levels; training had at most 2",
    ]


def test_features_have_ranges_too():
    domain = stored([mt.Tree(parents=[-1, 0], features=[[0, 1], [1, 2]])], {})
    far = mt.Tree(parents=[-1], features=[[0, 50]])
    assert domain.reasons(far, {}) == ["feature 1 is 50; training had at most 2"]


def test_a_run_that_starts_from_another_knows_the_data_of_both():
    new = changed(op=["merge", "scan", "scan"], rows=[5, 10, 50_000])
    domain = stored([new] * 30, earlier=DOMAIN)
    assert not any(domain.reasons(tree, KINDS) for tree in [new, *PLANS])


def test_what_is_stored_and_what_is_said_are_bounded(monkeypatch):
    monkeypatch.setattr(finding, "MOST_TERMS", 100)
    assert len(stored([sentence(random.Random(n)) for n in range(400)], {}).known) == 100
    kinds = {f"f{n}": "category" for n in range(30)}
    usual, odd = (
        mt.Tree(parents=[-1], fields=dict.fromkeys(kinds, (value,))) for value in ("a", "b" * 9999)
    )
    reasons = stored([usual] * 20, kinds).reasons(odd, kinds)
    assert len(reasons) == 10 and max(map(len, reasons)) < 100
