"""What the default recipe makes of the data's shape."""

import pytest

import tf_mtree as mt
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import resolve

BARE = "( ( MAX 1 ) 2 )"


def chosen(text, count, dev=BARE, **options):
    def labelled(text, count):
        tree = mt.loads(text, "brackets")[0]
        return [tree.replace(label=i % 2) for i in range(count)]

    job = Job.of("classify", train=labelled(text, count), dev=labelled(dev, 2), **options)
    job, _ = resolve(job)
    return adapt(job, load_corpus(job))


@pytest.mark.parametrize(
    ("text", "count", "options", "cell"),
    [
        (BARE, 1000, {}, "nary-lstm"),
        (BARE, 20, {}, "multiplicative"),
        ("(MAX 1 2)", 1000, {}, "multiplicative"),
        ("( ( ( MAX 1 ) 2 ) 3 4 )", 1000, {}, "multiplicative"),
        (BARE, 1000, {"dev": "( ( ( MAX 1 ) 2 ) 3 4 )"}, "multiplicative"),
        (BARE, 1000, {"structure": "sequence"}, "multiplicative"),
        (BARE, 1000, {"cell": "child-sum"}, "child-sum"),
    ],
)
def test_only_many_bare_binary_trees_get_the_ordered_cell(text, count, options, cell):
    assert chosen(text, count, **options).cell == cell


def test_the_run_says_which_recipe_it_took():
    def said(train, task="classify"):
        job, _ = resolve(Job.of(task, train=train))
        adapt(job, corpus := load_corpus(job))
        (note,) = (note for note in corpus.notes if note.startswith("The recipe is"))
        return note.removeprefix("The recipe is the default for ")

    texts = [mt.Tree([f"w{i}"], [-1], label=i % 2) for i in range(400)]
    plans = [mt.Tree(parents=[-1], fields={"rows": [i / 3]}, label=2.0**i) for i in range(20)]
    assert said(texts) == "words."
    assert said(texts[:50]) == "rules."
    assert said([mt.Pair(tree, tree, tree.label) for tree in texts]) == "pairs."
    assert (
        said([tree.replace(label=None, node_labels=[tree.label]) for tree in texts]) == "tagging."
    )
    assert said(plans, "regress") == "costs."
    assert said([plan.replace(label=i % 2) for i, plan in enumerate(plans)]) == "fields."


ATOMS = mt.Tree(["C", "C", "O"], [-1, 0, 0], ["root", "single", "double"])
RING = ATOMS.replace(relations=None, extra_edges=[(2, 1, "single")])


@pytest.mark.parametrize(
    ("tree", "count", "options", "rounds"),
    [
        (mt.Parser(name="smiles").parse(["CCO"])[0], 20, {}, 1),
        (mt.Parser(name="formula").parse(["2*sin(x)"])[0], 20, {}, 1),
        (mt.Parser(name="formula").parse(["2*max(1, 3)"])[0], 400, {}, 0),
        (RING, 20, {}, 1),
        (RING.replace(fields={"mass": [12, 12, 16]}), 20, {}, 1),
        (ATOMS, 400, {}, 1),
        (ATOMS, 400, {"structure": "sequence"}, 1),
        (ATOMS, 400, {"cell": "nary-lstm"}, 0),
        (ATOMS, 20, {}, 0),
        (ATOMS.replace(relations=None), 400, {}, 0),
        (mt.from_json({"op": "and", "args": ["a", "b"]}), 400, {}, 0),
    ],
)
def test_molecules_algebra_rings_and_named_edges_get_a_round(tree, count, options, rounds):
    train = [tree.replace(label=i % 2) for i in range(count)]
    job, _ = resolve(Job.of("classify", train=train, dev=train[:2], **options))
    settings = adapt(job, load_corpus(job))
    assert (settings.rounds, "sum" in settings.readout) == (rounds, bool(rounds))


def test_a_users_own_settings_win():
    settings = chosen("(MAX 1 2)", 5000, units=7, learning_rate=0.5)
    assert (settings.units, settings.learning_rate, settings.dropout) == (7, 0.5, 0)


def for_pairs(words=300, largest=3, task="classify", **options):
    def chain(start, size):
        return mt.Tree([f"w{(start + i) % words}" for i in range(size)], range(-1, size - 1))

    train = [mt.Pair(chain(i, 3), chain(i + 1, 3), i % 2) for i in range(300)]
    job, _ = resolve(
        Job.of(task, train=train, dev=[train[0].replace(b=chain(0, largest))], **options)
    )
    return adapt(job, load_corpus(job))


@pytest.mark.parametrize(
    ("options", "aligns"),
    [
        ({}, True),
        ({"task": "regress"}, True),
        ({"largest": 500}, True),
        ({"largest": 501}, False),
        ({"words": 20}, False),
        ({"cell": "lstm"}, False),
        ({"attention": 0}, False),
        ({"members": 3}, False),
    ],
)
def test_pairs_of_text_are_aligned_where_their_size_allows(options, aligns):
    settings = for_pairs(**options)
    assert bool(settings.attention and settings.overlap) == aligns


@pytest.mark.parametrize("members", [1, 3])
def test_only_a_lone_member_sums_its_nodes(members):
    train = [mt.Tree(parents=[-1], fields={"rows": [i / 3]}, label=2.0**i) for i in range(20)]
    job, _ = resolve(Job.of("regress", train=train, members=members))
    settings = adapt(job, load_corpus(job))
    assert settings.sum_nodes == bool(settings.hops) == (members == 1)


@pytest.mark.parametrize(
    ("asked", "rounds", "top_down"),
    [
        ({}, 1, True),
        ({"rounds": 0}, 0, True),
        ({"state": "c"}, 0, True),
        ({"top_down": False}, 0, False),
    ],
)
def test_costs_take_a_round_unless_the_user_asks_for_single_passes(asked, rounds, top_down):
    train = [mt.Tree(parents=[-1], fields={"rows": [i / 3]}, label=1.01**i) for i in range(1300)]
    job, _ = resolve(Job.of("regress", train=train, **asked))
    settings = adapt(job, load_corpus(job))
    assert (settings.rounds, settings.top_down) == (rounds, top_down)
