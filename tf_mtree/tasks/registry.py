"""The tasks by name, and the defaults that depend on one another."""

import dataclasses
import random

from tf_mtree.errors import InputError
from tf_mtree.models.settings import BASELINES, ORDERED_CELLS, Settings
from tf_mtree.tasks import logic, own_data, sick, snli, sst
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus, Task
from tf_mtree.trees import transforms
from tf_mtree.trees.tree import Example, Pair, Tree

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


def _one_of(what: str, value: str, choices: object) -> None:
    assert isinstance(choices, dict | tuple)
    if value not in choices:
        raise InputError(f"there is no {what} {value!r}. Use one of {', '.join(choices)}.")


def resolve(job: Job) -> tuple[Job, Settings]:
    """Checks a job and fills in its recipe, structure and settings."""
    _one_of("task", job.task, TASKS)
    task, own = TASKS[job.task], job.task in OWN_DATA
    if job.data if own else job.train or job.dev or job.test:
        wanted = "--train, --dev and --test, not --data" if own else "--data, not your own files"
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


def shaped(job: Job, settings: Settings, example: Example, place: str) -> Example:
    """An example as the model of a resolved job reads it."""

    def shape(tree: Tree) -> Tree:
        tree = TASKS[job.task].shape(tree, job.structure or "")
        tree = transforms.binarize(tree) if job.binarize else tree
        if settings.cell in ORDERED_CELLS:
            counts = [0] * (len(tree) + 1)
            for parent in (*tree.parents, *(edge[1] for edge in tree.extra_edges)):
                counts[parent] += 1
            if max(counts) > settings.arity:
                raise InputError(
                    f"a node has {max(counts)} children, and {settings.cell} takes "
                    f"{settings.arity}. Binarise the trees, by training with --binarize."
                )
        return tree

    try:
        if isinstance(example, Tree):
            return shape(example)
        a, b = shape(example.a), shape(example.b)
    except InputError as error:
        raise InputError(error.cause, place) from None
    return Pair(a, b, example.label, example.id, example.source)


def load_corpus(job: Job) -> Corpus:
    """The corpus of a resolved job, with the task's labels, before `shaped`."""
    task = TASKS[job.task]
    corpus = task.load(job)
    train, dev, test = (
        [kept for example in split if (kept := task.relabel(example)) is not None]
        for split in (corpus.train, corpus.dev, corpus.test)
    )
    if not train or not dev:
        raise InputError("the corpus has no training or no dev examples.", job.data or "")
    if job.train_share < 1:
        # A prefix of one fixed order, so that each share holds all the smaller ones.
        random.Random(0).shuffle(train)
        train = train[: max(1, round(job.train_share * len(train)))]
    return dataclasses.replace(corpus, train=train, dev=dev, test=test)
