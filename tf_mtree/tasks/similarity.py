"""`similarity`: vectors under which the user's alike trees are near one another."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.evaluation.tfidf_search import tfidf_search
from tf_mtree.heads import Matches, Vectors
from tf_mtree.heads.target import Target, head_for
from tf_mtree.recipes import quick
from tf_mtree.recipes.code_recipe import is_mostly_code
from tf_mtree.recipes.settings import BASELINES, Settings
from tf_mtree.splits.similar_split import held_apart
from tf_mtree.tasks import own_data
from tf_mtree.tasks.copies import paired_with_copies
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Pair, place_of, trees_of

_QUICK = replace(
    quick.QUICK,
    units=128,
    hidden=0,
    readout="max",
    l2=0.0,
    batch_size=64,
    max_nodes=2**18,  # A tree that had to leave its batch would have none to be compared with.
    calibrate=False,
    plateau_patience=0,
)
_LEAST_STEPS, _MOST_NODES_SEEN = 600, 40_000_000


def _load(job: Job) -> Corpus:
    # The first example will tell which of the two heads it is.
    reads = replace(job, stream=False, settings=job.settings | {"head": "vectors"})
    corpus = own_data.load(reads, scores=False, needs_labels=False)
    splits: Any = [getattr(corpus, split) for split in SPLITS]
    if job.copies:
        corpus.train, corpus.dev, corpus.test = splits = list(map(paired_with_copies, splits))
        corpus.notes.append(
            "Each tree is paired with a copy that lacks a part. Labels are not read."
        )
    usual = Matches() if isinstance(splits[0][0], Pair) else Vectors()
    asked = job.settings.get("head", "auto")
    head = usual if asked == "auto" else head_for(asked)
    if not isinstance(head, Vectors):
        raise InputError("similarity takes the head vectors or matches. Leave head out.")
    corpus.target = Target(head)
    for split, examples in zip(SPLITS, splits, strict=True):
        for position, example in enumerate(examples):
            if head.label_of(example, place := place_of(example, position)) is None:
                raise InputError(
                    "there is no label. Give alike trees the same one, with --label-column if need "
                    "be, or give --column twice for pairs. To learn from the trees alone, give "
                    "--copies.",
                    place,
                )
        sizes = Counter(map(head.group_of, examples))
        if sizes and None not in sizes and not 1 < len(sizes) < len(examples):
            cause = "has one label" if len(sizes) == 1 else "has no two trees with the same label"
            raise InputError(
                f"{split} {cause}. Give it some that are alike, and some that are not."
            )
    return corpus


def _adapted(settings: Settings, corpus: Corpus, structure: str | None) -> dict[str, Any]:
    trees = [tree for example in corpus.sample for tree in trees_of(example)]
    steps = -(-len(corpus.train) // settings.batch_size)
    epochs = min(max(10, _LEAST_STEPS // steps), 100, _MOST_NODES_SEEN // sum(map(len, trees)))
    changes: dict[str, Any] = {"epochs": max(epochs, 2), "patience": _QUICK.patience}
    if len(words := set(itertools.chain.from_iterable(tree.tokens for tree in trees))) > 1:
        changes |= quick.for_words(len(words))
    if is_mostly_code(corpus.sample) and not corpus.reading.encoder:  # It knows what names mean.
        changes["abstract_code"] = True
    is_plain = isinstance(settings.cell, str) and settings.cell not in BASELINES
    if is_plain and not (settings.top_down or isinstance(corpus.target.head, Matches)):
        # What a model makes of classes that it never saw depends much on its start.
        changes["members"] = 3
    return changes | ({"readout": "root"} if settings.cell in BASELINES else {})


SIMILARITY = replace(
    own_data.CLASSIFY,
    load=_load,
    recipes={"quick": lambda _: _QUICK},
    adapted=_adapted,
    hold_out=held_apart,
    baselines=tfidf_search,
    options=(*{*own_data.CLASSIFY.options} - {"per_node", "label_separator"}, "copies"),
)
