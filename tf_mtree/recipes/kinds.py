"""The default recipe for each kind of data, as its changes to `quick.QUICK`.

Each function takes the data's profile, and the settings with the user's own choices in them.
"""

import math
from typing import Any

from tf_mtree.heads.linear import classes_kept
from tf_mtree.parts.catalog import BASELINES, ORDERED_CELLS
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings

Changes = dict[str, Any]

_MOST_BAG_WEIGHTS, _MOST_BATCH_NODES = 2**22, 3000
_MOST_PATTERN_CLASSES = 32  # Each has a regression of its own.
_ROUND = {"rounds": 1, "top_down": True}  # A user who turns the round off still has both passes.


def rules(data: Profile, asked: Settings) -> Changes:
    """Few distinct words, as in formulas, where the answer lies in how they are arranged."""
    is_large, is_summed = data.count >= 5000, not (asked.worlds or asked.cell in ORDERED_CELLS)
    # Rules are often found only after a long plateau.
    changes = {**_schedule(data, 2_200_000), "initial_scale": "unit", "learning_rate": 4e-3}
    changes |= {"dropout": 0.0, "l2": 0.0} if is_large else {}
    is_open = asked.cell == "multiplicative" and not (data.is_chain or asked.parent_relations)
    # A few binary trees would not show that later ones are binary.
    if is_summed and is_open and data.count >= 1000 and data.is_bare_binary:
        # An operator is then a child like its arguments, and one child has to gate the other.
        return changes | {"cell": "nary-lstm"}
    # At the higher rate, a sum over children stays on its plateau for many epochs.
    return changes | {"learning_rate": 1.5e-3, "units": 192} if is_summed and is_large else changes


def sequences(data: Profile, asked: Settings) -> Changes:
    """Many distinct words, for a baseline that reads no tree."""
    return {**_schedule(data), **_open_vocabulary(data), "averaging": 0.99}


def tagging(data: Profile, asked: Settings) -> Changes:
    """A label on each node, which depends on what is above the node too."""
    return {**sequences(data, asked), "top_down": True}


def words(data: Profile, asked: Settings) -> Changes:
    """Many distinct words, as in text, where a bag of them already says much."""
    return {
        **sequences(data, asked),
        "units": 64,
        "readout": "root+max",
        "bag": _bag(data, min(2**19, _power_of_two(16 * data.words))),
    }


def pairs(data: Profile, asked: Settings) -> Changes:
    """Pairs of texts, whose nodes are aligned with each other."""
    return {
        **words(data, asked),
        "attention": 128,
        "overlap": True,
        # A cell that is given as an object cannot be made a second time.
        "second_pass": 64 if isinstance(asked.cell, str) else 0,
    }


def code(data: Profile, asked: Settings) -> Changes:
    """Many syntax trees, which are large and teach more than their words tell."""
    most = max(4, int(45_000_000 / (data.mean_nodes * data.count)))
    return {
        **words(data, asked),
        **_epochs(min(_schedule(data)["epochs"], most)),
        "units": 128,
        "readout": "max",
        "hidden": 0,
        "batch_size": 64,
        "max_nodes": 2**18,
    }


def fields(data: Profile, asked: Settings) -> Changes:
    """Nodes with named values, such as posts or the points of a neuron."""
    is_pooled = not (data.target.per_node or asked.cell in BASELINES)
    return {
        **_schedule_by_nodes(data),
        **(_open_vocabulary(data) if data.words > 1 else {"embedding_size": 128}),
        "units": 64,
        "relation_size": 16,
        "averaging": 0.99,
        "top_down": data.target.per_node,
        "extrapolate": data.target.head.extrapolates and not data.is_pairs,
        "readout": "root+max" if is_pooled else "root",
        "bag": _bag(data, 2**18) if is_pooled else 0,
    }


def costs(data: Profile, asked: Settings) -> Changes:
    """Fields, and a score that is a sum over the nodes, such as a query plan's time."""
    changes = {
        **fields(data, asked),
        "sum_nodes": True,
        "rates": True,
        # What a node costs depends on the rest, such as a limit above it or an empty sibling.
        **_ROUND,
        "dropout": 0.0,
        "hidden": 128,
        "learning_rate": 5e-3,
        "embedding_scale": 0.3,  # This leaves the numbers time to explain what they can.
        "patience": 0,  # The last epochs, at a low rate, still sharpen the scores.
    }
    if data.count <= 1000:
        # So few would be learned by heart, from their exact numbers or from the whole of a tree.
        # A small model that looks mostly at each node's neighbours carries over better.
        changes |= {"hops": 2, "rounds": 0, "top_down": False}
        changes |= {"units": 16, "embedding_size": 64, "hidden": 64}
        changes |= {"number_dropout": 0.4, "dropout": 0.2, "embedding_scale": 0.15}
    if data.count >= 2000:  # There are steps enough for a gentler rate, and groups to rank.
        changes |= {"learning_rate": 2.5e-3, "embedding_scale": 0.6, "clip_norm": 1.0}
        changes["ranking"] = 1.0
    has_room = 2000 <= data.count < 20_000 and not _has_large_trees(data)
    return changes | {"batch_size": 64, "models": 2} if has_room else changes


def graphs(data: Profile, asked: Settings) -> Changes:
    """Molecules, formulas and the like, where what a node adds depends on all that is round it."""
    most = max(10, int(3_100_000 / (data.mean_nodes * data.count)))
    schedule = _schedule_by_nodes(data)
    batch_size = schedule["batch_size"] * (2 if 5000 <= data.count < 20_000 else 1)
    epochs, patterns = min(schedule["epochs"] * 2, most, 100), _patterns(data, asked)
    changes = {
        **(_open_vocabulary(data) if not data.has_few_words else {}),
        # Beside the patterns, later epochs teach the network only to know its examples by heart.
        **_epochs(max(10, 3 * epochs // 5) if patterns else epochs),
        # Each fold's model has fewer epochs, and needs the steps.
        "batch_size": min(batch_size, 16) if data.folds else batch_size,
        # Dev is noisy while the rate is high, and much of the gain comes as that falls.
        "patience": 0,
        "rounds": 1,
        "units": 64,
        # Where edges close rings, the root is just one node among others.
        "readout": "attention+sum" if data.is_dag else "root+max+sum",
        "hidden": 128,
        "input_dropout": 0.1,
        "dropout": 0.1,
        "learning_rate": 4e-3,
        "clip_norm": 1.0,
        "averaging": 0.99,
    }
    beside = {"patterns": patterns, "learning_rate": 3e-3, "number_dropout": 0.0}
    return changes | beside if patterns else changes


def marks(data: Profile, asked: Settings) -> Changes:
    """Questions about marked words, which a model would soon learn by heart."""
    changes = {
        **words(data, asked),
        **_epochs(min(_schedule(data)["epochs"], max(4, 42_000 // data.count))),
        "embedding_size": 96,
        "relation_size": 16,
        "readout": "root",
        "hidden": 128,
        "input_dropout": 0.3,
        "dropout": 0.4,
    }
    has_room = 4000 <= data.count < 20_000
    # So few steps would leave a moving average behind.
    faster = {"batch_size": 64, "learning_rate": 5e-3, "averaging": 0.0}
    return changes | faster if has_room else changes


def similarity(data: Profile, asked: Settings) -> Changes:
    """Vectors under which alike trees are near one another."""
    steps, nodes = math.ceil(data.count / asked.batch_size), round(data.mean_nodes * data.count)
    is_named_tree = isinstance(asked.cell, str) and asked.cell not in BASELINES
    has_members = is_named_tree and not (
        data.is_marked or asked.top_down or data.target.head.matches_pairs
    )
    return {
        **_epochs(max(2, min(max(10, 600 // steps), 100, 40_000_000 // nodes))),
        **(_open_vocabulary(data) if data.words > 1 else {}),
        # What a model makes of classes that it never saw depends much on its start.
        "members": 3 if has_members else 1,
        "readout": "root" if asked.cell in BASELINES else "max",
    }


def copies(data: Profile, asked: Settings) -> Changes:
    """Functions beside their edited copies. Few steps teach that, and a wide vector holds more."""
    return {
        **_epochs(max(1, min(10, 6000 // data.count))),
        "units": 384,
        "embedding_size": 128,
        "batch_size": 128,
        "readout": "root" if asked.cell in BASELINES else "max",
        # New code has new names, and they tell a copy from a function of the same shape.
        "word_buckets": 0 if data.has_vectors or asked.pieces or asked.word_dropout else 2**15,
        "whitening": "all",
    }


def on_encoder(data: Profile, is_aligned: bool) -> Changes:
    """Further changes where a pretrained encoder gives the words a meaning: less is to learn."""
    return {
        **_epochs(min(100, max(4, 25_000 // data.count))),
        "learning_rate": 2e-3,
        "input_dropout": 0.2 if is_aligned else 0.3,
    }


def with_marks() -> Changes:
    """Further changes for any marked trees: a marked node has to hear from all the others."""
    return dict(_ROUND)


def in_folds(data: Profile, epochs: int) -> Changes:
    """Further changes where each fold has a model: together they get twice one model's epochs."""
    epochs = max(min(epochs, 10), 2 * epochs // data.folds)
    return {"epochs": epochs, "decay_epochs": epochs}


def _epochs(count: int) -> Changes:
    return {"epochs": count, "decay_epochs": count, "patience": 3}


def _schedule(data: Profile, most_examples_seen: int = 1_100_000) -> Changes:
    """A small corpus gets enough epochs for 1,500 steps, and a large one gets few."""
    batch_size = 32 if data.count < 20_000 else 128
    epochs = max(30, min(100, 1500 * batch_size // data.count))
    epochs = min(epochs, max(4, most_examples_seen // data.count))
    return {"batch_size": batch_size, **_epochs(epochs)}


def _has_large_trees(data: Profile) -> bool:
    return 32 * data.mean_nodes > _MOST_BATCH_NODES


def _schedule_by_nodes(data: Profile) -> Changes:
    """A few large trees need steps as much as many small ones do, but each step costs more."""
    if not _has_large_trees(data):
        return _schedule(data)
    batch_size = max(8, int(_MOST_BATCH_NODES / data.mean_nodes))
    return {"batch_size": batch_size, **_epochs(min(_schedule(data)["epochs"], 30))}


def _open_vocabulary(data: Profile) -> Changes:
    """Later trees will have words that training lacked."""
    pieces = min(2**15, _power_of_two(2 * data.words))
    return {"pieces": pieces, "word_dropout": 0.3, "embedding_scale": 3.0}


def _bag(data: Profile, most: int) -> int:
    """The number of the bag's buckets, each of which has a weight for each class."""
    if not (classes := len(data.target.labels or ())):
        return 0
    return min(most, _power_of_two(_MOST_BAG_WEIGHTS / (classes_kept(classes) or classes) / 2))


def _patterns(data: Profile, asked: Settings) -> int:
    """The buckets for subtree patterns, where parts may add up. A formula's seldom do."""
    head, classes = data.target.head, len(data.target.labels or ())
    has_answer = head.extrapolates or 0 < classes <= _MOST_PATTERN_CLASSES
    is_plain = not (data.is_pairs or data.is_marked or asked.bag or asked.sum_nodes)
    return 2**17 if has_answer and is_plain and (data.is_dag or data.has_fields) else 0


def _power_of_two(least: float) -> int:
    return 2 ** math.ceil(math.log2(max(least, 1)))
