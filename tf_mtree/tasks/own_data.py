"""`classify` and `regress`: the user's own files."""

import logging
from collections import Counter
from dataclasses import replace

from tf_mtree.data.targets import label_name, score_of
from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.models.settings import Settings
from tf_mtree.models.target import Target
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus, Task, hold_out
from tf_mtree.trees.tree import Example, Label, Tree

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_DEV_SHARE = 0.15


def labels_of(example: Example, per_node: bool) -> list[Label]:
    """The labels that an example teaches."""
    labels = (example.node_labels or ()) if per_node and isinstance(example, Tree) else ()
    return [label for label in (labels if per_node else [example.label]) if label is not None]


def _classes(examples: list[Example], per_node: bool, file: str) -> list[Label]:
    counts = Counter(label for example in examples for label in labels_of(example, per_node))
    by_name = {label_name(label): label for label in reversed(counts)}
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
    if job.train is None:
        raise InputError(f"{job.task} needs your data. Give --train FILE.")
    parser, per_node = job.parser(), job.per_node

    def examples(path: str | None, labels: str | None) -> list[Example]:
        nonlocal per_node
        found: list[Example] = []
        if path is None:
            return found
        skip = Skipper(job.skip_invalid)
        options = {
            name: getattr(job, name) for name in ("format", "columns", "label_column", "encoding")
        }
        options |= {"prefer_scores": scores, "constituency": job.structure == "constituency"}
        for example in read_file(path, skip, labels=labels, parser=parser, **options):
            has_node_labels = getattr(example, "node_labels", None) is not None
            if per_node is None and (has_node_labels or example.label is not None):
                per_node = example.label is None
            try:
                if not has_node_labels if per_node else example.label is None:
                    raise InputError(
                        "there are no node_labels. Add them, with null for a node without one."
                        if per_node
                        else "there is no label. Add one, or give --label-column or --labels.",
                        example.source,
                    )
                for label in labels_of(example, bool(per_node)) if scores else ():
                    score_of(label, example.source)
                found.append(example)
            except InputError as error:
                skip(error)
        if not any(labels_of(example, bool(per_node)) for example in found):
            raise InputError("there are no labelled examples. Give some.", display_name(path))
        return found

    train = examples(job.train, job.train_labels)
    dev, test = examples(job.dev, job.dev_labels), examples(job.test, job.test_labels)
    name = display_name(job.train)
    target = Target(None if scores else _classes(train, bool(per_node), name), bool(per_node))
    if not dev:
        # Dev has to have something to score.
        blank = [example for example in train if not labels_of(example, target.per_node)]
        labelled = [example for example in train if labels_of(example, target.per_node)]
        if len(labelled) < 2:
            raise InputError("one example is too few. Give more, or give --dev.", name)
        train, dev = hold_out(labelled, _DEV_SHARE)
        train += blank
        log.info(f"No --dev file: holding out {len(dev):,} of the training examples.")
    return Corpus(train, dev, test, target, parser.used)


_QUICK = Settings(
    units=128,
    embedding_size=100,
    relation_size=32,
    hidden=64,
    dropout=0.2,
    learning_rate=2e-3,
    l2=1e-5,
    clip_norm=5.0,
    batch_size=32,
    epochs=100,
    patience=5,
)
_PAPER = replace(Settings(), state="c", l2=1e-4)
_RECIPES = {"quick": lambda _: _QUICK, "paper": lambda _: _PAPER}

CLASSIFY = Task(lambda job: _load(job, scores=False), _RECIPES)
REGRESS = Task(lambda job: _load(job, scores=True), _RECIPES, objective="mse")
