"""`tune`: a Keras-Tuner search that leaves its best trial as a run folder."""

import contextlib
import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tf_mtree import atomic, migrations
from tf_mtree.errors import InputError
from tf_mtree.formats.source import PathLike
from tf_mtree.part import stored
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.settings import Settings
from tf_mtree.runs import draft
from tf_mtree.runs import folder as files
from tf_mtree.runs.origin import starting_from
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import TASKS, ignored_options, objective_of, resolve
from tf_mtree.tasks.task import Corpus
from tf_mtree.training.train import train
from tf_mtree.tuning import trials as trial_runs
from tf_mtree.tuning import workers
from tf_mtree.tuning.ranking import describe, plot_ranking, ranked
from tf_mtree.tuning.search_space import sample_settings

log = logging.getLogger(__name__)

METHODS = ("random", "bayesian", "hyperband")
# The data's fingerprint covers these. So files may move, and a parser be named or only remembered.
_NOT_COMPARED = ("parser_name", "data", "train", "dev", "test", "vectors")
_TRIALS, _RANDOM_STARTS = 20, 5
_MOST_HYPERBAND_EPOCHS = 26  # Three rounds; a fourth would triple the trials.


def tune(
    task: str,
    out: PathLike | None = None,
    *,
    trials: int | None = None,
    method: str = "random",
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Does what `mtree tune` does.

    Args:
        task: As for `train`.
        out: Becomes the best trial's run folder; by default `runs/<task>`.
        trials: The most trials to run: by default 20, or all of Hyperband's schedule.
        method: `"random"`, `"bayesian"` or `"hyperband"`.
        resume: Keep the trials that the folder already has.
        overwrite: Replace the run in the folder, once the search is over.
        **options: As for `train`. A setting that is given here is not searched.

    Returns:
        The best trial's metrics, with all trials in order under `ranking`. A worker gets `{}`.
    """
    folder = Path(out or Path("runs") / task)
    draft.settle(folder)
    job, _ = resolve(starting_from(Job.of(task, **options)))
    if job.examples and not TASKS[task].own_data:
        raise InputError(f"a search of {task} takes its corpus. Give `data`, not examples.")
    parts = (stored(job.settings.get(name)) for name in ("embedder", "cell", "head"))
    if any(isinstance(p, dict) and not p["registered_name"].startswith("tf_mtree>") for p in parts):
        raise InputError("a trial's process cannot load a part of your own. Use `HyperModel`.")
    if method not in METHODS or (trials is not None and trials < 1):
        raise InputError(f"give --trials from 1, and a --method among {', '.join(METHODS)}.")
    if "-" in (job.train, job.dev, job.test):
        raise InputError("every trial reads the data anew. Give files, not standard input.")
    if workers.role() != "worker":
        files.check_free(folder, resume, overwrite)
    place = _place_to_resume(job, method, folder) if resume else folder
    if resume and files.is_search(place):
        job = job.remembering(files.recorded_parser(place)).continuing(_noted_job(place)[0])
    corpus = load_corpus(job)
    base = adapt(job, corpus)
    # Hyperband's short trials must have the folds of its long ones.
    job = dataclasses.replace(job, folds=corpus.split.fold_count)
    if workers.role() == "worker":
        # Only when the chief answers has it made its draft, or removed a stale one.
        _search(job, base, corpus, lambda: _place_of_search(folder), method, trials)
        return {}

    from tf_mtree.model.prepared import Prepared

    fingerprint = Prepared(job, dataclasses.replace(base, read_tags=False), corpus).fingerprint()
    with files.claimed(folder, resume, overwrite):
        if overwrite and (files.is_run(folder) or files.is_search(folder)):
            place = draft.begin(folder, keeps_search=False)
        elif files.is_search(place):
            if not _fits(job, method, place) or _noted_job(place)[1]["data_sha256"] != fingerprint:
                cause = "the search has other options or data. Give the same, or --overwrite."
                raise InputError(cause, str(folder))
        elif (folder / files.CONFIG).exists():
            raise InputError("this run is not a search. Give another --out.", str(folder))
        if place == folder:
            draft.discard(folder)
        job = job.kept_in(place)
        note = {"format_version": migrations.FORMAT_VERSION, "job": job.to_json()}
        with atomic.writing(search := place / files.SEARCH):
            search.mkdir(exist_ok=True)
        files.write_json(
            search / files.SEARCH_NOTE, note | {"method": method, "data_sha256": fingerprint}
        )
        job.write_examples()
        _search(job, base, corpus, lambda: place, method, trials)
        with draft.taking_over(folder):
            run = draft.begin(folder, keeps_search=True) if place == folder else place
            return _keep_best(job, objective_of(task, base, corpus.target), search, run, folder)


def _noted_job(place: Path) -> tuple[Job, dict[str, Any]]:
    """The job of the search in a folder, and all of its note."""
    path = place / files.SEARCH / files.SEARCH_NOTE
    try:
        note = migrations.upgrade_search(files.read_json(path), str(path))
        return Job.from_json(note["job"]), note
    except (KeyError, TypeError) as error:
        raise InputError(f"the note is damaged ({error}). Restore it.", str(path)) from None


def _fits(job: Job, method: str, place: Path) -> bool:
    """Whether the search in a folder has these options."""
    before, note = _noted_job(place)
    old, new = before.to_json(), job.continuing(before).to_json()
    compared = old.keys() - {*_NOT_COMPARED, *ignored_options(job)}
    return method == note["method"] and all(old[name] == new[name] for name in compared)


def _place_of_search(folder: Path) -> Path:
    """Returns `folder`, or its draft if that has a search which is to replace the folder's run."""
    return folder / files.DRAFT if files.is_search(folder / files.DRAFT) else folder


def _place_to_resume(job: Job, method: str, folder: Path) -> Path:
    place = _place_of_search(folder)
    return place if place != folder and _fits(job, method, place) else folder


def _keep_best(
    job: Job, objective: Objective, search: Path, run: Path, folder: Path
) -> dict[str, Any]:
    """Makes a run of the best trial, in the draft of `folder`."""
    ranking = ranked(trial_runs.finished_trials(search), objective)
    if not ranking or "dev" not in ranking[0]:
        reason = ranking[0]["error"] if ranking else "none ran to its end."
        raise InputError(f"every trial failed: {reason}", str(folder))
    files.remove_run(run, with_search=False, needed=job.files())  # A kill may have left one.
    files.copy_progress(search / ranking[0]["trial"], run)
    plot_ranking(ranking, objective.name, run / files.RANKING)
    # No epoch is left to run. This saves the model and scores the test split, for the first time.
    chosen = job.to_json() | {"settings": job.settings | ranking[0]["settings"]}
    return train(**chosen, out=run, resume=True) | {"ranking": ranking}


def _search(
    job: Job,
    base: Settings,
    corpus: Corpus,
    place: Callable[[], Path],
    method: str,
    limit: int | None,
) -> None:
    """Runs the trials that Keras-Tuner asks for, in `search/` below the folder that `place` gives.

    Keras-Tuner's own files can be cut off by a kill, so they are not kept. A resumed search starts
    again from the same seed, and its finished trials answer at once.
    """
    import keras_tuner

    from tf_mtree.tuning.hypermodel import tuner_objective

    measure = objective_of(job.task, base, corpus.target)
    space, objective = keras_tuner.HyperParameters(), tuner_objective(measure)
    sample_settings(space, job, base, corpus)
    if not space.space:
        raise InputError("every searched setting is fixed. Leave one out, or use `mtree train`.")
    given = {
        "hyperparameters": space,
        "seed": job.seed + 1,
        "max_consecutive_failed_trials": None,
    }
    if method == "hyperband":
        most = min(base.epochs, _MOST_HYPERBAND_EPOCHS)
        oracle = keras_tuner.oracles.HyperbandOracle(objective, most, 3, limit or 1, **given)
        oracle.max_trials = limit
    elif method == "bayesian":
        limit = limit or _TRIALS
        starts = max(2, min(_RANDOM_STARTS, limit // 2))
        oracle = keras_tuner.oracles.BayesianOptimizationOracle(objective, limit, starts, **given)
    else:
        oracle = keras_tuner.oracles.RandomSearchOracle(objective, limit or _TRIALS, **given)

    def settings_of(hp: Any, epochs_key: str) -> dict[str, Any]:
        drawn = sample_settings(hp, job, base, corpus)
        if epochs_key in hp.values:
            drawn |= {"epochs": int(hp.values[epochs_key]), "decay_epochs": base.decay_epochs}
        return drawn

    worst = {objective.name: -math.inf if objective.direction == "max" else math.inf}

    class Tuner(keras_tuner.Tuner):
        has_failed, worker_lock = False, None

        def pre_create_trial(self) -> None:
            if workers.role() == "worker" and not self.worker_lock:
                self.oracle.get_space()  # This waits for the chief.
                self.worker_lock = workers.worker_lock(place() / files.SEARCH, self.tuner_id)
                stack.enter_context(self.worker_lock)
            time.sleep(0.05)  # A worker that is told to wait asks again at once.

        def run_trial(self, trial: Any, **_: Any) -> dict[str, float]:
            hp, parent, search = trial.hyperparameters, None, place() / files.SEARCH
            if "tuner/trial_id" in hp.values:
                parent = trial_runs.trial_folder(search, settings_of(hp, "tuner/initial_epoch"))
                if not (parent / files.METRICS).exists():  # Too few of its round were left.
                    return worst
            settings = settings_of(hp, "tuner/epochs")
            try:
                options = job.kept_in(place()).to_json()
                result = trial_runs.run_trial(search, options, settings, parent)
            except InputError as error:
                raise keras_tuner.errors.FatalError(error) from None
            score = result.get("dev", {}).get(measure.name)
            cause = result.get("error", "it gives every dev example the same score.")
            outcome = f"failed: {cause}" if score is None else f"{score:.4f}"
            log.info(f"Trial {describe(settings)}: {outcome}")
            self.has_failed = score is None
            return worst if score is None else {objective.name: score}

        def on_trial_end(self, trial: Any) -> None:
            # Hyperband waits for every trial of a round to complete, so there one comes last.
            if self.has_failed and method != "hyperband":
                trial.status = "FAILED"  # `FailedTrialError` would also print a traceback.
            super().on_trial_end(trial)

    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(None):
        tuner = Tuner(oracle, directory=stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            if workers.role() == "chief":
                workers.run_chief(tuner, place() / files.SEARCH)
            else:
                tuner.search(verbose=0)
        except keras_tuner.errors.FatalError as error:
            raise error.args[0] from None
