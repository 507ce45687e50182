"""`tune`: a Keras-Tuner search that leaves its best trial as a run folder."""

import contextlib
import dataclasses
import logging
import math
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.source import PathLike
from tf_mtree.models.settings import Settings
from tf_mtree.runs import folder as files
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import (
    OWN_DATA,
    TASKS,
    adapt,
    load_corpus,
    resolve,
    warn_of_ignored_options,
)
from tf_mtree.tasks.search_space import sample_settings
from tf_mtree.tasks.task import Corpus
from tf_mtree.training import trials as trial_runs
from tf_mtree.training.origin import starting_from
from tf_mtree.training.ranking import describe, plot_ranking, ranked
from tf_mtree.training.train import train

log = logging.getLogger(__name__)

METHODS = ("random", "bayesian", "hyperband")
_NOT_COMPARED = ("parser_name", "data", "train", "dev", "test")  # The fingerprint covers them.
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
        overwrite: Replace the run in the folder.
        **options: As for `train`. A setting that is given here is not searched.

    Returns:
        The best trial's metrics, with all trials in order under `ranking`. A worker gets `{}`.
    """
    folder = Path(out or Path("runs") / task)
    job, _ = resolve(starting_from(Job.of(task, **options)).kept_in(folder))
    warn_of_ignored_options(job)
    if job.examples and task not in OWN_DATA:
        raise InputError(f"a search of {task} takes its corpus. Give `data`, not examples.")
    if method not in METHODS or (trials is not None and trials < 1):
        raise InputError(f"give --trials from 1, and a --method among {', '.join(METHODS)}.")
    if "-" in (job.train, job.dev, job.test):
        raise InputError("every trial reads the data anew. Give files, not standard input.")
    job = job.remembering(files.recorded_parser(folder) if resume else None)
    search, objective = folder / files.SEARCH, TASKS[task].objective
    is_worker = "KERASTUNER_ORACLE_IP" in os.environ and "chief" not in os.environ.get(
        "KERASTUNER_TUNER_ID", ""
    )
    if not is_worker:
        files.check_free(folder, resume, overwrite)
    if resume and (search / files.SEARCH_NOTE).exists():
        earlier = files.read_json(search / files.SEARCH_NOTE).get("job", {})
        job = dataclasses.replace(job, stream=earlier.get("stream", False))
    corpus = load_corpus(job)
    base = adapt(job, corpus)
    if is_worker:
        _search(job, base, corpus, search, method, trials)
        return {}

    from tf_mtree.training.prepared import Prepared

    # Another parser shows in the data, and the same one may be named or only remembered.
    asked = job.to_json()
    for name in _NOT_COMPARED:
        del asked[name]
    for name in ("init_from", "stream"):  # A search from before these options has to match too.
        if not asked[name]:
            del asked[name]
    note = {"format_version": files.FORMAT_VERSION, "job": asked, "method": method}
    note["data_sha256"] = Prepared(
        job, dataclasses.replace(base, read_tags=False), corpus
    ).fingerprint()
    with files.claimed(folder, resume, overwrite):
        if (search / files.SEARCH_NOTE).exists():
            before = files.read_json(search / files.SEARCH_NOTE)
            before["job"] = {k: v for k, v in before["job"].items() if k not in _NOT_COMPARED}
            if before != note:
                cause = "the search has other options or data. Give the same, or --overwrite."
                raise InputError(cause, str(folder))
        elif (folder / files.CONFIG).exists():
            raise InputError("this run is not a search. Give another --out.", str(folder))
        search.mkdir(exist_ok=True)
        files.write_json(search / files.SEARCH_NOTE, note)
        job.write_examples()
        _search(job, base, corpus, search, method, trials)
        ranking = ranked(trial_runs.finished_trials(search), objective)
        if not ranking or "dev" not in ranking[0]:
            reason = ranking[0]["error"] if ranking else "none ran to its end."
            raise InputError(f"every trial failed: {reason}", str(folder))
        plot_ranking(ranking, objective, folder / files.RANKING)
        best = search / ranking[0]["trial"]
        trial_runs.copy_progress(best, folder)
        shutil.copytree(best / files.LOGS, folder / files.LOGS, dirs_exist_ok=True)
    # No epoch is left to run. This saves the model and scores the test split, for the first time.
    chosen = job.to_json() | {"settings": job.settings | ranking[0]["settings"]}
    return train(**chosen, out=folder, resume=True) | {"ranking": ranking}


def _search(
    job: Job, base: Settings, corpus: Corpus, search: Path, method: str, limit: int | None
) -> None:
    """Keras-Tuner's own files can be cut off by a kill, so they are not kept.

    A resumed search starts again from the same seed, and its finished trials answer at once.
    """
    import keras_tuner

    from tf_mtree.training.hypermodel import tuner_objective

    space, objective = keras_tuner.HyperParameters(), tuner_objective(job.task)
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
        has_failed = False

        def pre_create_trial(self) -> None:
            time.sleep(0.05)  # A worker that is told to wait asks again at once.

        def run_trial(self, trial: Any, **_: Any) -> dict[str, float]:
            hp, parent = trial.hyperparameters, None
            if "tuner/trial_id" in hp.values:
                parent = trial_runs.trial_folder(search, settings_of(hp, "tuner/initial_epoch"))
                if not (parent / files.METRICS).exists():  # Too few of its round were left.
                    return worst
            settings = settings_of(hp, "tuner/epochs")
            try:
                result = trial_runs.run_trial(search, job.to_json(), settings, parent)
            except InputError as error:
                raise keras_tuner.errors.FatalError(error) from None
            score = result.get("dev", {}).get(TASKS[job.task].objective)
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

    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
        try:
            Tuner(oracle, directory=scratch).search(verbose=0)
        except keras_tuner.errors.FatalError as error:
            raise error.args[0] from None
