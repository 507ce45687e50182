"""`train`: from a task's name to a finished run folder."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from tf_mtree.formats.source import PathLike
from tf_mtree.runs import folder as files
from tf_mtree.runs.run import Run
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import adapt, load_corpus, resolve, warn_of_ignored_options
from tf_mtree.training.origin import require_same_data, resumed_settings, starting_from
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
    **options: Any,
) -> dict[str, Any]:
    """Does what `mtree train` does, and returns the run's metrics.

    Args:
        task: Such as `"classify"` or `"sick-entailment"`.
        out: The run folder; by default `runs/<task>`.
        resume: Go on from the folder's checkpoint, if it has one.
        overwrite: Replace the run in the folder.
        distribute: `"mirrored"` or `"multi-worker"`. Only the chief writes and gets metrics.
        score_test: Whether to score the test split. Leave it alone while choosing settings.
        **options: The command's options and any setting, such as `data=`, `cell=` and `epochs=`.
            `train`, `dev` and `test` are paths, or examples, which the run folder then keeps.
    """
    folder = Path(out or Path("runs") / task)
    job = starting_from(Job.of(task, **options)).kept_in(folder)
    job, _ = resolve(job.remembering(files.recorded_parser(folder) if resume else None))
    warn_of_ignored_options(job)
    strategy, writes = None, True
    if distribute:
        from tf_mtree.training.distributed import is_chief, make_strategy

        strategy = make_strategy(distribute)
        writes = is_chief(strategy)
    if writes:
        files.check_free(folder, resume, overwrite)
    resumes = resume and (folder / files.CONFIG).exists()
    own = resumed_settings(job, folder) if resumes else None
    job = dataclasses.replace(job, stream=Run(folder).job.stream) if resumes else job
    corpus = load_corpus(job)

    # TensorFlow takes seconds to import, and a mistake in the options should not wait for it.
    from tf_mtree.training.prepared import Prepared
    from tf_mtree.training.trainer import Trainer

    sizes = f"{len(corpus.train):,} training, {len(corpus.dev):,} dev, {len(corpus.test):,} test"
    data = Prepared(job, own or adapt(job, corpus), corpus)
    trainer = Trainer(data, folder, strategy)
    log.info("\n".join([f"{sizes}; {trainer.path()}.", *corpus.notes, *data.vocabulary.notes]))
    config: dict[str, Any] = {
        "format_version": files.FORMAT_VERSION,
        "tf_mtree": __version__,
        **job.to_json(),
    }
    config |= data.description.to_json() | {"data_sha256": data.fingerprint()}
    with files.claimed(folder, resume, overwrite) if writes else contextlib.nullcontext():
        if resumes:
            require_same_data(folder, config["data_sha256"])
            trainer.restore()
        if not writes:
            trainer.fit(writes)
            return {}
        for stale in (files.METRICS, files.PREDICTIONS):
            (folder / stale).unlink(missing_ok=True)
        files.write_json(folder / files.CONFIG, config)
        job.write_examples()
        try:
            trainer.fit(writes)
        except KeyboardInterrupt:
            if best := trainer.scores.progress.best_epoch:
                trainer.save_best_model()
                log.warning(f"Kept the model of epoch {best} in {folder}.")
            raise
        return trainer.finish(score_test)
