"""The tasks by name, and the defaults that depend on one another."""

import dataclasses
import random
from typing import Any

from tf_mtree.corpora import logic, sick, snli, sst
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import FIELD_FLAGS, Reading
from tf_mtree.heads import Vectors
from tf_mtree.heads.choices import Choices
from tf_mtree.heads.target import Target, head_for
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.settings import (
    BASELINES,
    ORDERED_CELLS,
    Settings,
    refuse_options_of_replaced_parts,
)
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks import dev_split, encoding, own_data, similarity
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus, Task
from tf_mtree.trees.tree import Example, Pair, require_example

TASKS: dict[str, Task] = {
    "classify": own_data.CLASSIFY,
    "regress": own_data.REGRESS,
    "similarity": similarity.SIMILARITY,
    "logic": logic.LOGIC,
    "sick-entailment": sick.ENTAILMENT,
    "sick-relatedness": sick.RELATEDNESS,
    "sst-fine": sst.FINE,
    "sst-binary": sst.BINARY,
    "snli": snli.SNLI,
}


def _one_of(what: str, value: str, choices: object) -> None:
    assert isinstance(choices, dict | tuple)
    if value not in choices:
        raise InputError(f"there is no {what} {value!r}. Use one of {', '.join(choices)}.")


def resolve(job: Job) -> tuple[Job, Settings]:
    """Checks a job and fills in its recipe, structure and settings."""
    _one_of("task", job.task, TASKS)
    task = TASKS[job.task]
    own = task.own_data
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
    _one_of("holdout", job.holdout, ("stratified", "random"))
    for name in ignored_options(job):
        if getattr(job, name) != getattr(Job(job.task), name):
            flag = {"columns": "column", "parser_name": "parser"}.get(name, name).replace("_", "-")
            raise InputError(f"this {job.task} run has no use for --{flag}. Leave it out.")
    recipe = job.recipe or task.default_recipe(job)
    _one_of(f"{job.task} recipe", recipe, task.recipes)
    settings = task.recipes[recipe](job).changed(job.settings)
    refuse_options_of_replaced_parts(job.settings)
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
    return encoding.with_revision(job, settings), settings


def adapt(job: Job, corpus: Corpus) -> Settings:
    """The settings of a resolved job, once its recipe has had a look at the data."""
    settings = TASKS[job.task].recipes[job.recipe or ""](job)
    if (adapted := TASKS[job.task].adapted) and job.recipe == "quick":
        chosen = settings.changed(job.settings)
        settings = settings.changed(adapted(chosen, corpus, job.structure))
        if isinstance(corpus.sample[0], Pair) and not isinstance(corpus.target.head, Vectors):
            settings = settings.changed(job.origin_alignment)
    return settings.changed(job.settings)


def objective_of(task: str, settings: Settings, target: Target) -> Objective:
    """The dev metric that picks the best epoch and trial."""
    return Objective.of(target.head, settings.metric, TASKS[task].objective)


def ignored_options(job: Job) -> list[str]:
    """The options that would change nothing in this job."""
    read = {*TASKS[job.task].options, *(("keep_words", "encoding") if job.vectors else ())}
    read -= {f"{s}_labels" for s in SPLITS if s in job.examples or not getattr(job, s)}
    if job.examples and not any(getattr(job, s) for s in SPLITS if s not in job.examples):
        read -= {"format", "columns", "label_column", "label_separator", *FIELD_FLAGS}
    every = {"keep_words", *(name for task in TASKS.values() for name in task.options)}
    return sorted(every - read)


def _phrases_of_dropped(job: Job, train: list[Example]) -> list[Example]:
    """The trees of a dropped class, without their own label, if their nodes can teach the model."""
    task = TASKS[job.task]
    dropped = [tree for tree in train if task.relabel(tree) is None]
    if not (dropped and job.keep_phrases) or job.structure == "sequence":
        return []
    if not task.recipes[job.recipe or ""](job).changed(job.settings).supervise_nodes:
        return []
    trees = (task.relabel(tree.replace(label=None)) for tree in dropped)
    return [tree for tree in trees if tree is not None and labels_of(tree, per_node=True)]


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
    if not task.own_data and (asked := job.settings.get("head", "auto")) != "auto":
        head = head_for(asked)
        if isinstance(head, Choices):
            head.labels = head.labels or corpus.target.labels
        corpus.target = Target(head)
    if task.reads_formulas:
        corpus.reading = Reading(format="logic", looks_like="logic")
    elif not task.own_data:
        version = job.parser().model_version if corpus.parsed else None
        reading = job.unsettled_reading(corpus.target.labels is None)
        corpus.reading = dataclasses.replace(reading, parser_version=version)
    corpus.reading = encoding.with_encoder(job, corpus)
    if not isinstance(corpus.train, Stream):
        phrases = _phrases_of_dropped(job, corpus.train)
        corpus.train, corpus.dev, corpus.test = (
            [kept for example in split if (kept := task.relabel(example)) is not None]
            for split in (corpus.train, corpus.dev, corpus.test)
        )
        corpus.train += phrases
    if needs_dev:
        dev_split.complete(corpus, job, task.own_data or bool(job.examples), task.hold_out)
    if not corpus.train or (needs_dev and not corpus.dev):
        raise InputError("the corpus has no training or no dev examples.", job.data or "")
    if isinstance(corpus.train, Stream):
        corpus.train.keep_share(job.train_share)
        sampled = len(corpus.sample)
        corpus.notes.append(f"Streaming the records. Baselines and calibration use {sampled:,}.")
    elif job.train_share < 1:
        # A prefix of one fixed order, so that each share holds all the smaller ones.
        random.Random(0).shuffle(corpus.train)
        corpus.train = corpus.train[: max(1, round(job.train_share * len(corpus.train)))]
    return corpus
