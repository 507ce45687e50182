"""The default recipe for users' own data, and what it changes after a look at that data."""

import itertools
import math
from collections import Counter
from collections.abc import Sized
from typing import Any

from tf_mtree.heads import Classes, LogScores
from tf_mtree.heads.linear import classes_kept
from tf_mtree.recipes.code_recipe import for_code
from tf_mtree.recipes.settings import BASELINES, ORDERED_CELLS, Settings
from tf_mtree.recipes.text_recipe import for_text
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Tree, trees_of

QUICK = Settings(
    units=128,
    embedding_size=64,
    relation_size=32,
    hidden=64,
    dropout=0.2,
    learning_rate=3e-3,
    l2=1e-5,
    clip_norm=5.0,
    batch_size=32,
    epochs=30,
    decay_epochs=30,
    patience=3,
    plateau_patience=12,
    read_tags=True,
    calibrate=True,
)
_FEW_WORDS = 200  # With no more, an answer lies in how they are arranged.
_MOST_BAG_WEIGHTS, _MOST_BUCKETS = 2**22, 2**19
_MOST_BATCH_NODES = 3000
_LOPSIDED = 0.9  # Beyond this share of one class, always naming it is hard to beat by accuracy.
_LEAST_STEPS, _LEAST_EPOCHS, _MOST_EXAMPLES_SEEN = 1500, 4, 1_100_000


def _power_of_two(least: float) -> int:
    return 2 ** math.ceil(math.log2(max(least, 1)))


def _most_buckets(classes: Sized) -> int:
    width = classes_kept(len(classes)) or len(classes)
    return min(_MOST_BUCKETS, _power_of_two(_MOST_BAG_WEIGHTS / width / 2))


def _is_bare(tree: Tree) -> bool:
    """Whether each inner node joins at most two children, and says nothing of its own."""
    children = Counter(parent for parent in tree.parents if parent >= 0)
    has_features = tree.features is not None or tree.edge_features is not None
    if tree.extra_edges or has_features or max(children.values(), default=0) > 2:
        return False
    return not any(tree.tokens[node] or (tree.tags and tree.tags[node]) for node in children)


def for_words(count: int) -> dict[str, Any]:
    """For so many distinct words, of which later trees will have new ones."""
    pieces = min(2**15, _power_of_two(2 * count))
    return {"pieces": pieces, "word_dropout": 0.3, "embedding_scale": 3.0}


def _for_rules(settings: Settings, corpus: Corpus, structure: str | None) -> dict[str, Any]:
    is_large = len(corpus.train) >= 5000
    changes: dict[str, Any] = {"initial_scale": "unit", "learning_rate": 4e-3}
    changes |= {"dropout": 0.0, "l2": 0.0} if is_large else {}
    if settings.worlds or settings.cell in ORDERED_CELLS:
        return changes
    examples = itertools.chain(corpus.train, corpus.dev, corpus.test)
    trees = (tree for example in examples for tree in trees_of(example))
    # A few binary trees do not show that later ones will be.
    is_free = settings.cell == QUICK.cell and structure != "sequence" and len(corpus.train) >= 1000
    if is_free and not settings.parent_relations and all(map(_is_bare, trees)):
        # An operator is then a child like its arguments, and one child has to gate the other.
        return changes | {"cell": "nary-lstm"}
    # At the higher rate, a sum over children stays on its plateau for many epochs.
    return changes | {"learning_rate": 1.5e-3, "units": 192} if is_large else changes


def _for_lopsided_classes(settings: Settings, corpus: Corpus) -> dict[str, Any]:
    if settings.metric or not isinstance(corpus.target.head, Classes):
        return {}
    labels = Counter(x for e in corpus.sample for x in labels_of(e, corpus.target.per_node))
    if (share := max(labels.values(), default=0) / max(labels.total(), 1)) <= _LOPSIDED:
        return {}
    corpus.notes.append(
        f"One class has {share:.0%} of the labels, so the epoch and the thresholds are chosen by "
        "macro F1. --metric accuracy turns that off."
    )
    return {"metric": "macro-f1"}


def _for_fields(settings: Settings, corpus: Corpus, has_words: bool, epochs: int) -> dict[str, Any]:
    target, is_tree = corpus.target, settings.cell not in BASELINES
    changes: dict[str, Any] = {"units": 64, "relation_size": 16, "averaging": 0.99}
    changes |= {} if has_words else {"embedding_size": 128}
    nodes = sum(len(tree) for example in corpus.sample for tree in trees_of(example))
    if (size := nodes / len(corpus.sample)) * QUICK.batch_size > _MOST_BATCH_NODES:
        # A few large trees need steps as much as many small ones do, but each step costs more.
        epochs = min(epochs, QUICK.epochs)
        changes |= {"batch_size": max(8, int(_MOST_BATCH_NODES / size))}
        changes |= {"epochs": epochs, "decay_epochs": epochs}
    if not is_tree or target.per_node:
        return changes
    changes["readout"] = "root+max"
    if target.labels:
        changes["bag"] = min(2**18, _most_buckets(target.labels))
    is_whole = isinstance(corpus.sample[0], Tree) and not settings.supervise_nodes
    if isinstance(target.head, LogScores) and is_whole and settings.members == 1:
        # What a node costs depends on what is above it too, such as a loop or a limit.
        changes |= {"sum_nodes": True, "top_down": True, "dropout": 0.0, "hidden": 128}
        # Slow vectors for strings leave the numbers time to explain what they can. The last
        # epochs, at a low rate, still sharpen the scores, so none are skipped.
        changes |= {"learning_rate": 5e-3, "embedding_scale": 0.3, "patience": 0}
        if 2000 <= len(corpus.train) < 20_000:
            changes.setdefault("batch_size", 64)
    return changes


def adapted(settings: Settings, corpus: Corpus, structure: str | None) -> dict[str, Any]:
    """Changes to `QUICK` for this training data. `settings` holds the user's own choices."""
    count, target = len(corpus.train), corpus.target
    words = len({word for e in corpus.train for tree in trees_of(e) for word in tree.tokens})
    batch_size = 32 if count < 20_000 else 128
    # A small corpus needs many epochs to take enough steps.
    epochs = max(QUICK.epochs, min(100, _LEAST_STEPS * batch_size // count))
    # Rules are often found only after a long plateau; what words tell is learned early.
    has_fields = settings.embedder not in ("words", "features") and any(
        tree.fields for example in corpus.sample for tree in trees_of(example)
    )
    by_rule = words <= _FEW_WORDS and not (target.per_node or has_fields or corpus.reading.encoder)
    epochs = min(epochs, max(_LEAST_EPOCHS, _MOST_EXAMPLES_SEEN * (1 + by_rule) // count))
    changes: dict[str, Any] = {"batch_size": batch_size, "epochs": epochs, "decay_epochs": epochs}
    changes |= {"patience": QUICK.patience} | _for_lopsided_classes(settings, corpus)
    is_plain = settings.cell in BASELINES or settings.worlds
    if target.per_node:
        changes |= {"top_down": True}
    if by_rule:
        changes |= _for_rules(settings, corpus, structure)
    elif not settings.worlds and (words > 1 or not has_fields):
        changes |= for_words(words) | {"averaging": 0.99}
        if not (is_plain or target.per_node):
            changes |= {"readout": "root+max", "units": 64}
        if target.labels and not (is_plain or target.per_node):
            changes["bag"] = min(_most_buckets(target.labels), _power_of_two(16 * words))
        changes |= (
            {} if has_fields else for_code(settings, corpus, epochs) | for_text(settings, corpus)
        )
    return changes | _for_fields(settings, corpus, words > 1, epochs) if has_fields else changes
