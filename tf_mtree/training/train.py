"""`train`: from a task's name to a finished run folder."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from tf_mtree.formats.source import PathLike
from tf_mtree.runs import draft
from tf_mtree.runs import folder as files
from tf_mtree.runs.origin import (
    require_same_data,
    resumed_settings,
    run_to_resume,
    starting_from,
)
from tf_mtree.runs.run import Run
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import resolve
from tf_mtree.version import __version__

log = logging.getLogger(__name__)


def train(
    task: str,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    distribute: str | None = None,
    score_test: bool = True,
    callbacks: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Does what `mtree train` does, and returns the run's metrics.

    Args:
        task: Such as `"classify"` or `"sick-entailment"`.
        out: The run folder; by default `runs/<task>`.
        resume: Go on from the folder's checkpoint, if it has one.
        overwrite: Replace the run in the folder, once the new one is whole.
        distribute: `"mirrored"` or `"multi-worker"`. Only the chief writes and gets metrics.
        score_test: Whether to score the test split. Leave it alone while choosing settings.
        callbacks: Keras callbacks. Their logs have each dev score, as `val_accuracy` and the like.
        **options: The command's options and any setting, such as `data=`, `cell=` and `epochs=`.
            `train`, `dev` and `test` are paths, or examples, which the run folder then keeps.
    """
    folder = Path(out or Path("runs") / task)
    draft.settle(folder)
    job = starting_from(Job.of(task, **options))
    job, _ = resolve(job.remembering(files.recorded_parser(folder) if resume else None))
    strategy, writes = None, True
    if distribute:
        from tf_mtree.training.distributed import is_chief, make_strategy

        strategy = make_strategy(distribute)
        writes = is_chief(strategy)
    if writes:
        files.check_free(folder, resume, overwrite)
    source = run_to_resume(job, folder) if resume else None
    own = resumed_settings(job, source) if source else None
    job = job.continuing(Run(source).job) if source else job
    job = dataclasses.replace(job, settings={"head": own.head} | job.settings) if own else job
    # What is there stays as it is until the new is whole, unless it is itself unfinished.
    is_new = not (files.is_run(folder) or files.is_search(folder))
    in_place = is_new or (resume and source in (None, folder))
    in_place &= not (folder / files.METRICS).exists()
    place = folder if in_place else folder / files.DRAFT
    job = job.kept_in(place)
    corpus = load_corpus(job)

    # TensorFlow takes seconds to import, and a mistake in the options should not wait for it.
    from tf_mtree.model.pacing import callback_list
    from tf_mtree.model.prepared import Prepared
    from tf_mtree.training.recording import WriteRun
    from tf_mtree.training.trainer import Trainer

    sizes = f"{len(corpus.train):,} training, {len(corpus.dev):,} dev, {len(corpus.test):,} test"
    if corpus.folds is not None:
        sizes = f"{len(corpus.train):,} training, {len(corpus.test):,} test"
    data = Prepared(job, own or adapt(job, corpus), corpus, Run(source) if source else None)
    config = {"tf_mtree": __version__, **job.to_json(), **data.description.to_json()}
    config["data_sha256"] = data.fingerprint()
    trainer, callbacks = Trainer(data, strategy), callback_list(callbacks)
    log.info("\n".join([f"{sizes}; {trainer.path()}.", *corpus.notes, *data.training_data.notes]))
    with contextlib.ExitStack() as stack:
        if writes:
            stack.enter_context(files.claimed(folder, resume, overwrite))
        if source:
            require_same_data(source, config["data_sha256"])
            trainer.restore(source / files.CHECKPOINT)
        if not writes:
            trainer.fit(callbacks)
            return {}
        if in_place:
            draft.discard(folder)
        else:
            stack.enter_context(draft.taking_over(folder))
            log.info(f"The run in {folder} stays until the new one in {place} is whole.")
            if source != place:
                draft.begin(folder, keeps_search=resume)
            if source == folder:
                files.copy_progress(folder, place)
        files.write_json(place / files.CONFIG, config)
        with files.replacing(place / files.SPLIT) as partial:
            corpus.split.save(partial)
        job.write_examples()
        writer = WriteRun(place, trainer.scores)
        try:
            trainer.fit([*callbacks, writer], str(place))
        except KeyboardInterrupt:
            if trainer.scores.has_begun and (best := trainer.scores.progress.best_epoch):
                trainer.scores.keep_best()
                writer.write_model()
                log.warning(f"Kept the model of epoch {best} in {place}.")
            raise
        writer.write_model()
        metrics, predictions = trainer.results(score_test)
        writer.write_results(metrics, predictions)
        return metrics
