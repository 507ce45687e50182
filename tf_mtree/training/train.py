"""`train`: from a task's name to a finished run folder."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.source import PathLike
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import load_corpus, resolve
from tf_mtree.training import folder as files
from tf_mtree.version import __version__

log = logging.getLogger(__name__)

STRATEGIES = ("mirrored", "multi-worker")
_MAY_CHANGE_ON_RESUME = {"epochs", "decay_epochs", "patience"}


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
    """
    job, settings = resolve(Job.of(task, **options))
    folder = Path(out or Path("runs") / task)
    job = job.remembering(files.recorded_parser(folder) if resume else None)
    strategy, writes = None, True
    if distribute:
        from tf_mtree.training.distributed import is_chief, make_strategy

        strategy = make_strategy(distribute)
        writes = is_chief(strategy)
    if writes:
        files.check_free(folder, resume, overwrite)
    corpus = load_corpus(job)
    log.info(f"{len(corpus.train):,} training, {len(corpus.dev):,} dev, {len(corpus.test):,} test.")

    # TensorFlow takes seconds to import, and a mistake in the options should not wait for it.
    from tf_mtree.training.prepared import Prepared
    from tf_mtree.training.trainer import Trainer

    data = Prepared(job, settings, corpus)
    trainer = Trainer(data, settings, folder, strategy, writes)
    config = {
        "format_version": files.FORMAT_VERSION,
        "tf_mtree": __version__,
        **job.to_json(),
        "settings": dataclasses.asdict(settings),
        "target": dataclasses.asdict(data.target),
        "layout": dataclasses.asdict(data.sources.layout),
        "parser": job.parser().get_config() if corpus.parsed or job.parser_name else None,
        "data_sha256": data.fingerprint(),
    }
    with files.claimed(folder, resume, overwrite) if writes else contextlib.nullcontext():
        if resume and (folder / files.CONFIG).exists():
            _check_same(files.read_config(folder), config, folder)
            trainer.restore()
            if len(trainer.progress.history) > settings.epochs:
                cause = f"it already has {len(trainer.progress.history)} epochs. Ask for more."
                raise InputError(cause, str(folder))
        if not writes:
            trainer.fit()
            return {}
        for stale in (files.METRICS, files.PREDICTIONS):
            (folder / stale).unlink(missing_ok=True)
        files.write_json(folder / files.CONFIG, config)
        try:
            trainer.fit()
        except KeyboardInterrupt:
            if trainer.progress.best_epoch:
                trainer.save_best_model()
                log.warning(f"Kept the model of epoch {trainer.progress.best_epoch} in {folder}.")
            raise
        return trainer.finish(score_test)


def _check_same(old: dict[str, Any], new: dict[str, Any], folder: Path) -> None:
    """Files may have moved: it is their content that has to be the same."""

    def deciding(config: dict[str, Any]) -> dict[str, Any]:
        settings = {k: v for k, v in config["settings"].items() if k not in _MAY_CHANGE_ON_RESUME}
        return {key: config[key] for key in ("task", "structure", "seed")} | settings

    try:
        before, data = deciding(old), old["data_sha256"]
    except (KeyError, AttributeError) as error:
        cause = f"the config is damaged ({error}). Restore it."
        raise InputError(cause, str(folder / files.CONFIG)) from None
    now = deciding(new)
    advice = "Resume with the run's own options, or give --overwrite."
    for name, value in before.items():
        if now.get(name) != value:
            cause = f"the run has {name}={value}, not {now.get(name)}. {advice}"
            raise InputError(cause, str(folder))
    if data != new["data_sha256"]:
        raise InputError(f"the data or the vectors have changed. {advice}", str(folder))
