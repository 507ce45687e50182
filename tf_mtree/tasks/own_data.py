"""`classify` and `regress`: the user's own files."""

import logging
from collections import Counter
from dataclasses import replace

from tf_mtree.data.labels import Target, label_key, score_of
from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.models.settings import Settings
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.quick import QUICK
from tf_mtree.tasks.task import Corpus, Task
from tf_mtree.trees.tree import Example, Label, Tree, place_of, require_example

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000


def labels_of(example: Example, per_node: bool) -> list[Label]:
    """The labels that an example teaches."""
    labels = (example.node_labels or ()) if per_node and isinstance(example, Tree) else ()
    return [label for label in (labels if per_node else [example.label]) if label is not None]


def _classes(examples: list[Example], per_node: bool, file: str) -> list[Label]:
    counts = Counter(label for example in examples for label in labels_of(example, per_node))
    by_name = {label_key(label): label for label in reversed(counts)}
    if len(by_name) < 2:
        raise InputError(f"every label is {next(iter(by_name))!r}. Give two classes or more.", file)
    fractions = sum(isinstance(label, float) and not label.is_integer() for label in counts)
    if len(by_name) > MAX_CLASSES or fractions > 10:
        cause = f"there are {len(by_name):,} different labels. For scores, use `regress`."
        raise InputError(cause, file)
    folded = Counter(name.casefold() for name in by_name)
    if alike := sorted(name for name in by_name if folded[name.casefold()] > 1):
        log.warning(f"{file}: the labels {alike} differ only in case, and are separate classes.")
    return sorted(by_name.values(), key=lambda label: (isinstance(label, str), label))


def _load(job: Job, scores: bool) -> Corpus:
    if job.train is None and "train" not in job.examples:
        raise InputError(f"{job.task} needs your data. Give --train FILE.")
    parser, per_node = job.parser(), job.per_node

    def name(split: str) -> str:
        return split if split in job.examples else display_name(getattr(job, split))

    def examples(split: str) -> list[Example]:
        nonlocal per_node
        found: list[Example] = []
        path, labels = getattr(job, split), getattr(job, f"{split}_labels")
        if ((given := job.examples.get(split)) == [] and split != "train") or (
            given is None and path is None
        ):
            return found
        skip = Skipper(job.skip_invalid)
        options = {
            key: getattr(job, key) for key in ("format", "columns", "label_column", "encoding")
        }
        options |= {"prefer_scores": scores, "constituency": job.structure == "constituency"}
        read = read_file(path, skip, labels=labels, parser=parser, **options)
        for position, example in enumerate(read if given is None else given):
            require_example(example, position)
            place = place_of(example, position)
            has_node_labels = getattr(example, "node_labels", None) is not None
            if per_node is None and (has_node_labels or example.label is not None):
                per_node = example.label is None
            try:
                if not has_node_labels if per_node else example.label is None:
                    raise InputError(
                        "there are no node_labels. Add them, with null for a node without one."
                        if per_node
                        else "there is no label. Add one, or give --label-column or --labels.",
                        place,
                    )
                for label in labels_of(example, bool(per_node)) if scores else ():
                    score_of(label, place)
                found.append(example)
            except InputError as error:
                skip(error)
        if not any(labels_of(example, bool(per_node)) for example in found):
            raise InputError("there are no labelled examples. Give some.", name(split))
        return found

    train, dev, test = map(examples, SPLITS)
    labels = None if scores else _classes(train, bool(per_node), name("train"))
    return Corpus(train, dev, test, Target(labels, bool(per_node)), parser.used)


_PAPER = replace(Settings(), state="c", l2=1e-4)
_RECIPES = {"quick": lambda _: QUICK, "paper": lambda _: _PAPER}

CLASSIFY = Task(lambda job: _load(job, scores=False), _RECIPES)
REGRESS = Task(lambda job: _load(job, scores=True), _RECIPES, objective="mse")
