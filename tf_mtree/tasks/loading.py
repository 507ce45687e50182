"""From a resolved job to its corpus, and to its recipe's settings for that corpus."""

import dataclasses
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target, head_for
from tf_mtree.recipes import quick
from tf_mtree.recipes.code_names import default_abstract_code
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks import dev_split, encoding
from tf_mtree.tasks.equality import input_key_for
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.registry import TASKS
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Example, require_example


def _phrases_of_dropped(job: Job, train: list[Example]) -> list[Example]:
    """The trees of a dropped class, without their own label, if their nodes can teach the model."""
    task = TASKS[job.task]
    dropped = [tree for tree in train if task.relabel(tree) is None]
    if not (dropped and job.keep_phrases) or job.structure == "sequence":
        return []
    if not _asked(job).supervise_nodes:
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
        if head.gives_classes:
            head.labels = head.labels or corpus.target.labels
        corpus.target = Target(head)
    if task.reads_formulas:
        corpus.reading = Reading(format="logic", looks_like="logic", takes_json=False)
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
    may_draw = task.own_data or bool(job.examples)
    if not corpus.train or (needs_dev and not (corpus.dev or may_draw)):
        raise InputError("the corpus has no training or no dev examples.", job.data or "")
    _find_key(job, corpus)
    if needs_dev:
        dev_split.divide(corpus, job)
    elif job.folds:
        raise InputError("`from_examples` holds nothing out. Give `folds` to `mt.train`.")
    else:
        dev_split.keep_rows(corpus, [*range(len(corpus.train))], job.train_share)
    if isinstance(corpus.train, Stream):
        sampled = len(corpus.sample)
        corpus.notes.append(f"Streaming the records. Baselines and calibration use {sampled:,}.")
    return corpus


def _find_key(job: Job, corpus: Corpus) -> None:
    """Settles what the model will see of an example, which dev has to be drawn by."""
    settings = _asked(job)
    if _adapts(job) and "abstract_code" not in job.settings:
        corpus.abstract_code = default_abstract_code(_profile(job, corpus), settings, job.copies)
    if corpus.abstract_code:
        corpus.notes.append("The code's own names are hidden. See the setting abstract_code.")
        settings = settings.changed({"abstract_code": corpus.abstract_code})
    is_text = not TASKS[job.task].reads_formulas
    corpus.key = job.split.key if job.split else input_key_for(job, settings, corpus, is_text)


def _asked(job: Job) -> Settings:
    """The recipe of a resolved job with the user's own settings, before any look at the data."""
    return TASKS[job.task].recipes[job.recipe or ""](job).changed(job.settings)


def _adapts(job: Job) -> bool:
    """Whether the job's recipe depends on what its data is like."""
    return TASKS[job.task].own_data and job.recipe == "quick"


def _profile(job: Job, corpus: Corpus) -> Profile:
    held_out, is_chain = [*corpus.dev, *corpus.test], job.structure == "sequence"
    has_encoder, has_vectors = bool(corpus.reading.encoder), bool(job.vectors)
    folds, examples = corpus.split.fold_count if corpus.split else 0, (corpus.train, corpus.sample)
    return Profile(*examples, held_out, corpus.target, is_chain, has_encoder, folds, has_vectors)


def adapt(job: Job, corpus: Corpus) -> Settings:
    """The settings of a resolved job, once its recipe has had a look at the data."""
    if not _adapts(job):
        return _asked(job)
    asked = _asked(job).changed({"abstract_code": corpus.abstract_code} | job.settings)
    changes, notes = quick.adapted(data := _profile(job, corpus), asked)
    corpus.notes += [note for note in notes if note not in corpus.notes]
    changes["abstract_code"] = corpus.abstract_code
    if data.is_pairs and not corpus.target.head.gives_vectors:
        changes |= job.origin_alignment
    return TASKS[job.task].recipes["quick"](job).changed(changes).changed(job.settings)
