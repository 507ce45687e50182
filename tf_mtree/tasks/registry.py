"""The tasks by name, and the checks of a job's options against its task."""

import dataclasses
from collections.abc import Collection

from tf_mtree.errors import InputError
from tf_mtree.heads.target import Target
from tf_mtree.parts.catalog import BASELINES, ORDERED_CELLS
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.settings import Settings, refuse_options_of_replaced_parts
from tf_mtree.tasks import encoding, own_data, similarity
from tf_mtree.tasks.built_in import BUILT_IN
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.task import Task

TASKS: dict[str, Task] = {
    "classify": own_data.CLASSIFY,
    "regress": own_data.REGRESS,
    "similarity": similarity.SIMILARITY,
    **BUILT_IN,
}


def _one_of(what: str, value: str, choices: Collection[str]) -> None:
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
    if job.folds not in (None, 0, *range(2, 21)):
        raise InputError(f"--folds cannot be {job.folds!r}. Give 2 to 20, or 0 for none.")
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
