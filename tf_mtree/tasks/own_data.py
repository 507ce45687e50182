"""`classify` and `regress`: the user's own files."""

import functools
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tf_mtree.data.labels import Target, class_key, label_key, score_of
from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.models.settings import Settings
from tf_mtree.tasks.files import Skipper, decided, read_file, record_count
from tf_mtree.tasks.holdout import labels_of
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.quick import QUICK
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import PARSER_OPTIONS, Corpus, Task
from tf_mtree.trees.tree import Example, Label, place_of, require_example

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
FILE_OPTIONS = (
    *("per_node", "format", "columns", "label_column", "skip_invalid", "encoding"),
    *("train_labels", "dev_labels", "test_labels"),
)


def _tidied(label: Label) -> Label:
    return " ".join(label.split()) or label if isinstance(label, str) else label


def _classes(counts: Counter[Label], job: Job, per_node: bool, file: str) -> list[Label]:
    by_name = {label_key(label): label for label in reversed(counts)}
    if job.merge_labels:
        # A class goes by its commonest spelling.
        spellings = sorted(by_name.values(), key=counts.__getitem__)
        by_name = {class_key(label, per_node): _tidied(label) for label in spellings}
        if merged := len(spellings) - len(by_name):
            log.info(f"{file}: {merged:,} of the labels are others in another case or spacing.")
    if len(by_name) < 2:
        raise InputError(f"every label is {next(iter(by_name))!r}. Give two classes or more.", file)
    fractions = sum(isinstance(label, float) and not label.is_integer() for label in counts)
    if len(by_name) > MAX_CLASSES or fractions > 10:
        cause = f"there are {len(by_name):,} different labels. For scores, use `regress`."
        raise InputError(cause, file)
    return sorted(by_name.values(), key=lambda label: (isinstance(label, str), label))


def _load(job: Job, scores: bool) -> Corpus:
    if job.train is None and "train" not in job.examples:
        raise InputError(f"{job.task} needs your data. Give --train FILE.")
    parser, per_node = job.parser(), job.per_node
    counts: Counter[Label] = Counter()  # Of the training classes.

    def name(split: str) -> str:
        return split if split in job.examples else display_name(getattr(job, split))

    def valid(split: str) -> Iterator[tuple[int, Example]]:
        nonlocal per_node
        path, labels = getattr(job, split), getattr(job, f"{split}_labels")
        if ((given := job.examples.get(split)) == [] and split != "train") or (
            given is None and path is None
        ):
            return
        skip, any_label = Skipper(job.skip_invalid), False
        options = {
            key: getattr(job, key) for key in ("format", "columns", "label_column", "encoding")
        }
        options |= {"prefer_scores": scores, "constituency": job.structure == "constituency"}
        read = read_file(path, skip, labels=labels, parser=parser, **options)
        for position, example in enumerate(decided(read) if given is None else given):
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
                taught = labels_of(example, bool(per_node))
                for label in taught if scores else ():
                    score_of(label, place)
            except InputError as error:
                skip(error)
                continue
            any_label = any_label or bool(taught)
            if split == "train" and not scores:
                counts.update(taught)
            yield position, example
        if not any_label:
            raise InputError("there are no labelled examples. Give some.", name(split))

    train: list[Example] | Stream
    if job.stream and job.train and record_count(job.train):
        train = Stream(job.train, valid("train"), lambda: bool(per_node))
    else:
        train = [example for _, example in valid("train")]
    dev, test = ([example for _, example in valid(split)] for split in ("dev", "test"))
    labels = None if scores else _classes(counts, job, bool(per_node), name("train"))
    return Corpus(train, dev, test, Target(labels, bool(per_node)), parser.used)


_PAPER = replace(Settings(), state="c", l2=1e-4)
_RECIPES = {"quick": lambda _: QUICK, "paper": lambda _: _PAPER}

_task = functools.partial(
    Task,
    recipes=_RECIPES,
    own_data=True,
    options=(*FILE_OPTIONS, *PARSER_OPTIONS),
    default_recipe=lambda _: "quick",
)

CLASSIFY = _task(lambda job: _load(job, scores=False))
REGRESS = _task(lambda job: _load(job, scores=True), objective="mse")
