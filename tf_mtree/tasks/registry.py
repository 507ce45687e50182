"""The tasks by name, and the defaults that depend on one another."""

import dataclasses
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target, head_for
from tf_mtree.parts.catalog import BASELINES, ORDERED_CELLS
from tf_mtree.recipes import quick
from tf_mtree.recipes.code_names import default_abstract_code
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings, refuse_options_of_replaced_parts
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks import dev_split, encoding, own_data, similarity
from tf_mtree.tasks.built_in import BUILT_IN
from tf_mtree.tasks.equality import input_key_for
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus, Task
from tf_mtree.trees.tree import Example, require_example

TASKS: dict[str, Task] = {
    "classify": own_data.CLASSIFY,
    "regress": own_data.REGRESS,
    "similarity": similarity.SIMILARITY,
    **BUILT_IN,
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


def _asked(job: Job) -> Settings:
    """The recipe of a resolved job with the user's own settings, before any look at the data."""
    return TASKS[job.task].recipes[job.recipe or ""](job).changed(job.settings)


def _adapts(job: Job) -> bool:
    """Whether the job's recipe depends on what its data is like."""
    return TASKS[job.task].own_data and job.recipe == "quick"


def _profile(job: Job, corpus: Corpus) -> Profile:
    held_out, is_chain = [*corpus.dev, *corpus.test], job.structure == "sequence"
    has_encoder = bool(corpus.reading.encoder)
    return Profile(corpus.train, corpus.sample, held_out, corpus.target, is_chain, has_encoder)


def adapt(job: Job, corpus: Corpus) -> Settings:
    """The settings of a resolved job, once its recipe has had a look at the data."""
    if not _adapts(job):
        return _asked(job)
    changes, notes = quick.adapted(data := _profile(job, corpus), _asked(job))
    corpus.notes += [note for note in notes if note not in corpus.notes]
    changes["abstract_code"] = corpus.abstract_code
    if data.is_pairs and not corpus.target.head.gives_vectors:
        changes |= job.origin_alignment
    return TASKS[job.task].recipes["quick"](job).changed(changes).changed(job.settings)


def objective_of(task: str, settings: Settings, target: Target) -> Objective:
    """The dev metric that picks the best epoch and trial."""
    return Objective.of(target.head, settings.metric, TASKS[task].objective)


def ignored_options(job: Job) -> list[str]:
    """The options that would change nothing in this job."""
    read = {*TASKS[job.task].options, *(("keep_words", "encoding") if job.vectors else ())}
    read -= {f"{s}_labels" for s in SPLITS if s in job.examples or not getattr(job, s)}
    if job.examples and not any(getattr(job, s) for s in SPLITS if s not in job.examples):
        for_trees = {"encoding", "functions", "contract_chains", "per_node", "skip_invalid"}
        read -= {*own_data.FILE_OPTIONS} - for_trees
    every = {"keep_words", *(name for task in TASKS.values() for name in task.options)}
    return sorted(every - read)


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
