"""The tasks by name, and the defaults that depend on one another."""

import dataclasses
import logging
import random
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.models.settings import BASELINES, ORDERED_CELLS, Settings
from tf_mtree.tasks import logic, own_data, quick, sick, snli, sst
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus, Task, hold_out
from tf_mtree.trees.tree import require_example

log = logging.getLogger(__name__)

TASKS: dict[str, Task] = {
    "classify": own_data.CLASSIFY,
    "regress": own_data.REGRESS,
    "logic": logic.LOGIC,
    "sick-entailment": sick.ENTAILMENT,
    "sick-relatedness": sick.RELATEDNESS,
    "sst-fine": sst.FINE,
    "sst-binary": sst.BINARY,
    "snli": snli.SNLI,
}
OWN_DATA = ("classify", "regress")
_FILE_OPTIONS = ("per_node", "format", "columns", "label_column", "skip_invalid")
_DEV_SHARE = 0.15
_HELD_OUT = "No --dev file: holding out {:,} of the training examples."


def _one_of(what: str, value: str, choices: object) -> None:
    assert isinstance(choices, dict | tuple)
    if value not in choices:
        raise InputError(f"there is no {what} {value!r}. Use one of {', '.join(choices)}.")


def resolve(job: Job) -> tuple[Job, Settings]:
    """Checks a job and fills in its recipe, structure and settings."""
    _one_of("task", job.task, TASKS)
    task, own = TASKS[job.task], job.task in OWN_DATA
    files = [getattr(job, split) for split in SPLITS if split not in job.examples]
    if job.data if own or job.examples else any(files):
        wanted = (
            "--train, --dev and --test, not --data"
            if own or job.examples
            else "--data, not your own files"
        )
        raise InputError(f"{job.task} takes {wanted}.")
    if not (0 < job.train_share <= 1 and 0 <= job.seed < 2**31 and job.keep_words >= 0):
        raise InputError("give --train-share above 0 up to 1, and --seed and --keep-words from 0.")
    recipe = job.recipe or ("quick" if own or (job.task == "logic" and not job.data) else "paper")
    _one_of(f"{job.task} recipe", recipe, task.recipes)
    settings = task.recipes[recipe](job).changed(job.settings)
    cell = settings.cell

    structure = job.structure or task.structures[0]
    if job.structure is None and cell in ORDERED_CELLS and not own:
        structure = "constituency"
    if cell in BASELINES:
        if job.structure not in (None, "sequence"):
            raise InputError(f"{cell} reads sequences. Leave --structure out.")
        structure = "sequence"
    _one_of(f"{job.task} structure", structure, task.structures)
    job = dataclasses.replace(job, recipe=recipe, structure=structure)
    job.parser()  # Refuses options that no parser takes, before any data is read.
    return job, settings


def adapt(job: Job, corpus: Corpus) -> Settings:
    """The settings of a resolved job, once its recipe has had a look at the data."""
    settings = TASKS[job.task].recipes[job.recipe or ""](job)
    if job.task in OWN_DATA and job.recipe == "quick":
        chosen = settings.changed(job.settings)
        settings = settings.changed(quick.adapted(chosen, corpus, job.structure))
    return settings.changed(job.settings)


def warn_of_ignored_options(job: Job) -> None:
    """Only a warning, because a script that passes them has to keep working."""
    unread: list[str] = [] if job.task == "logic" else ["max_size"]
    unread += [] if job.vectors else ["keep_words"]
    if job.task not in OWN_DATA:
        unread += [*_FILE_OPTIONS, *(f"{split}_labels" for split in SPLITS)]
        unread += [] if job.vectors else ["encoding"]
    if job.task == "logic":
        unread += ["parser_name", "language", "parser_dir", "pretokenized"]
    plain = Job(job.task)
    for name in unread:
        if getattr(job, name) != getattr(plain, name):
            flag = {"columns": "column", "parser_name": "parser"}.get(name, name).replace("_", "-")
            log.warning(f"Warning: this {job.task} run ignores --{flag}. Leave it out.")


def load_corpus(job: Job, needs_dev: bool = True) -> Corpus:
    """The corpus of a resolved job, with the task's labels, before it is shaped."""
    task = TASKS[job.task]
    if job.examples and task.target:
        given: Any = [job.examples.get(split, []) for split in SPLITS]
        for position, example in (item for split in given for item in enumerate(split)):
            require_example(example, position)
        corpus = Corpus(given[0], given[1], given[2], task.target)
    else:
        corpus = task.load(job)
    if isinstance(corpus.train, Stream):
        return _streamed(job, corpus, corpus.train)
    train, dev, test = (
        [kept for example in split if (kept := task.relabel(example)) is not None]
        for split in (corpus.train, corpus.dev, corpus.test)
    )
    if needs_dev and not dev and (job.examples or job.task in OWN_DATA):
        # Dev has to have something to score.
        has_label = [bool(own_data.labels_of(e, corpus.target.per_node)) for e in train]
        _require_two(sum(has_label), job)
        blank = [e for e, labelled in zip(train, has_label, strict=True) if not labelled]
        labelled = [e for e, labelled in zip(train, has_label, strict=True) if labelled]
        train, dev = hold_out(labelled, _DEV_SHARE)
        train += blank
        corpus.notes.append(_HELD_OUT.format(len(dev)))
    if not train or (needs_dev and not dev):
        raise InputError("the corpus has no training or no dev examples.", job.data or "")
    if job.train_share < 1:
        # A prefix of one fixed order, so that each share holds all the smaller ones.
        random.Random(0).shuffle(train)
        train = train[: max(1, round(job.train_share * len(train)))]
    return dataclasses.replace(corpus, train=train, dev=dev, test=test)


def _require_two(labelled: int, job: Job) -> None:
    if labelled < 2:
        cause = "one example is too few. Give more, or give --dev."
        raise InputError(cause, display_name(job.train or "train"))


def _streamed(job: Job, corpus: Corpus, stream: Stream) -> Corpus:
    """Holds out dev and takes the job's share, as `load_corpus` does with a list."""
    if not corpus.dev:
        _require_two(stream.labelled, job)
        corpus.dev = stream.hold_out(_DEV_SHARE)
        corpus.notes.append(_HELD_OUT.format(len(corpus.dev)))
    stream.keep_share(job.train_share)
    sampled = len(stream.sample)
    corpus.notes.append(f"Streaming the records. Baselines and calibration use {sampled:,}.")
    return corpus
