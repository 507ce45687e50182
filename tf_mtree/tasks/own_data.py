"""`classify` and `regress`: the user's own files."""

import functools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.code.repository import holds_the_code
from tf_mtree.formats.folders import splits_of
from tf_mtree.formats.reading import Paths
from tf_mtree.formats.stored_reading import FIELD_FLAGS, Reading
from tf_mtree.heads import Classes, LogScores, Scores, Sets
from tf_mtree.heads.choices import Choices
from tf_mtree.heads.log_scores import spans_magnitudes
from tf_mtree.heads.target import Target, head_for
from tf_mtree.recipes.quick import QUICK, adapted
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks.files import Skipper, decided, is_records, names_of, read_file, record_count
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import PARSER_OPTIONS, Corpus, Task
from tf_mtree.trees.labels import class_key, label_key, score_of
from tf_mtree.trees.transforms import numbers_as_fields
from tf_mtree.trees.tree import Example, Label, place_of, require_example, trees_of

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_READING_FLAGS: tuple[str, ...] = (
    "format",
    "columns",
    "label_column",
    "label_separator",
    "encoding",
)
_READING_FLAGS += ("functions", *FIELD_FLAGS)
FILE_OPTIONS = (
    *_READING_FLAGS,
    *("contract_chains", "per_node", "skip_invalid", "train_labels", "dev_labels", "test_labels"),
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


def _files(job: Job) -> dict[str, Paths]:
    """Each split's files. A folder of splits gives those that no option of their own names."""
    files: dict[str, Paths] = {}
    for split in (s for s in SPLITS if getattr(job, s) and s not in job.examples):
        found = splits_of(path := getattr(job, split)) or {}
        if found and (job.functions or job.format == "code") and not holds_the_code(found, path):
            found = {}
        if not job.find_splits and found:
            files[split] = sorted(file for part in found.values() for file in part)
        elif split == "train":
            files |= {split: path} | found
        else:
            files[split] = found.get(split, path)
    return {split: paths for split, paths in files.items() if split not in job.examples}


def _settled(job: Job, scores: bool, train: Paths | None) -> Reading:
    flags = {name: getattr(job, name) for name in _READING_FLAGS}
    reading = replace(job.unsettled_reading(scores), **flags)
    if train is None or is_records(train):
        reading = replace(reading, format=None)  # It is that of dev or test.
    else:
        reading = reading.settled(train, labels=job.train_labels)
    contracts = reading.format == "swc" if job.contract_chains is None else job.contract_chains
    return replace(reading, transforms=reading.transforms + ("contract_chains",) * contracts)


def _wants_logarithms(job: Job, train: list[Example] | Stream, per_node: bool) -> bool:
    if not job.find_log_scores:
        return False
    if job.settings.get("metric", "").replace("-", "_") in ("log_error", "q_error"):
        return True
    examples = train.sample if isinstance(train, Stream) else train
    scores = [score_of(label, "") for example in examples for label in labels_of(example, per_node)]
    # Whoever asks for the least squared error wants the mean, which logarithms do not give.
    return job.settings.get("metric") != "mse" and spans_magnitudes(np.array(scores))


def load(job: Job, scores: bool, needs_labels: bool = True) -> Corpus:
    """Without `needs_labels`, the job has to name the head, and no label is looked at."""
    if job.train is None and "train" not in job.examples:
        raise InputError(f"{job.task} needs your data. Give --train FILE.")
    files, per_node, notes = _files(job), job.per_node, []
    asked = job.settings.get("head", "auto")
    head = head_for(asked) if asked != "auto" else Scores() if scores else None
    scores, has_classes = isinstance(head, Scores), head is None or isinstance(head, Choices)
    reading = job.reading or _settled(job, scores, files.get("train"))
    flags = {name: getattr(job, name) or None for name in _READING_FLAGS}
    counts: Counter[Label] = Counter()  # Of the training classes.

    def name(split: str) -> str:
        return split if split in job.examples else names_of(files[split])

    def valid(split: str) -> Iterator[tuple[int, Example]]:
        nonlocal per_node, head
        path, labels = files.get(split), getattr(job, f"{split}_labels")
        if ((given := job.examples.get(split)) == [] and split != "train") or (
            given is None and path is None
        ):
            return
        skip, any_label = Skipper(job.skip_invalid), False
        read: Iterable[Example] = given or ()
        if given is None and path is not None:
            read = read_file(
                reading, path, skip, labels=labels, **flags if getattr(job, split) else {}
            )
            if split == "test" and not job.test and needs_labels:
                read = list(read)  # Published corpora often keep their test labels back.
                if not any(labels_of(example, bool(per_node)) for example in read):
                    notes.append(f"Left out {name(split)}, which has no labels.")
                    return
            read = read if job.copies else decided(read)
        for position, example in enumerate(read):
            require_example(example, position)
            example = reading.transformed(example) if given else example
            if not needs_labels:
                any_label = True
                yield position, example
                continue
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
                if scores and isinstance(example.label, tuple):
                    raise InputError("the label is a list. Give one score, or use classify.", place)
                for label in taught if scores else ():
                    score_of(label, place)
            except InputError as error:
                skip(error)
                continue
            any_label = any_label or bool(taught)
            if split == "train" and has_classes:
                counts.update(taught)
                head = head or (Sets() if isinstance(example.label, tuple) else None)
            yield position, example
        if not any_label:
            raise InputError("there are no labelled examples. Give some.", name(split))

    train: list[Example] | Stream
    if job.stream and job.train and record_count(job.train):
        train = Stream(job.train, reading, valid("train"), lambda: bool(per_node))
    else:
        train = [example for _, example in valid("train")]
        if any(numbers_as_fields(tree) is not tree for e in train for tree in trees_of(e)):
            reading = replace(reading, number_fields=False)  # The model learns them as words.
    dev, test = ([example for _, example in valid(split)] for split in ("dev", "test"))
    if scores and asked == "auto" and _wants_logarithms(job, train, bool(per_node)):
        head = LogScores()
        notes.append(
            "The scores are learned by their logarithms. --set head=scores turns that off."
        )
    head = head or Classes()
    if isinstance(head, Choices):
        head.labels = head.labels or _classes(counts, job, bool(per_node), name("train"))
    if per_node and isinstance(head, Sets):
        raise InputError("a node has one label, and no set of them. Leave head out.")
    parser = reading.text_parser
    parsed = parser is not None and parser.used
    reading = reading.with_parser(parser) if parser and parsed else reading
    notes += [
        f"The {s} split is {name(s)}."
        for s, found in (("dev", dev), ("test", test))
        if found and s in files and not getattr(job, s)
    ]
    if "contract_chains" in reading.transforms and job.contract_chains is None:
        notes.append("Each unbranched chain is one node. --no-contract-chains keeps every point.")
    return Corpus(train, dev, test, Target(head, bool(per_node)), parsed, notes, reading)


_PAPER = replace(Settings(), state="c", l2=1e-4)
_RECIPES = {"quick": lambda _: QUICK, "paper": lambda _: _PAPER}

_task = functools.partial(
    Task,
    recipes=_RECIPES,
    own_data=True,
    adapted=adapted,
    options=(*FILE_OPTIONS, *PARSER_OPTIONS),
    default_recipe=lambda _: "quick",
)

CLASSIFY = _task(lambda job: load(job, scores=False))
REGRESS = _task(lambda job: load(job, scores=True))
