"""`similarity`: vectors under which the user's alike trees are near one another."""

from collections import Counter
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.heads import Matches, Vectors
from tf_mtree.heads.target import Target, head_for
from tf_mtree.recipes.quick import QUICK_SIMILARITY
from tf_mtree.tasks import own_data
from tf_mtree.tasks.copies import paired_with_copies
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Pair, place_of


def _load(job: Job) -> Corpus:
    # The first example will tell which of the two heads it is.
    reads = replace(job, stream=False, settings=job.settings | {"head": "vectors"})
    corpus = own_data.load(reads, scores=False, needs_labels=False)
    splits: Any = [getattr(corpus, split) for split in SPLITS]
    if job.copies:
        splits = [paired_with_copies(split, job.edit_bodies) for split in splits]
        corpus.train, corpus.dev, corpus.test = splits
        corpus.notes.append(
            "Each tree is paired with a copy that lacks a part. Labels are not read."
        )
    usual = Matches() if isinstance(splits[0][0], Pair) else Vectors()
    asked = job.settings.get("head", "auto")
    head = usual if asked == "auto" else head_for(asked)
    if not head.gives_vectors:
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


SIMILARITY = replace(
    own_data.CLASSIFY,
    load=_load,
    recipes={"quick": lambda _: QUICK_SIMILARITY},
    options=(*{*own_data.CLASSIFY.options} - {"per_node", "label_separator"}, "copies"),
)
