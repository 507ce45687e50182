"""What a job takes over from an earlier run: the one that it resumes, or starts from."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.options import ReadingOptions, option_names
from tf_mtree.part import stored
from tf_mtree.recipes.settings import Settings
from tf_mtree.runs import folder as files
from tf_mtree.runs.run import Run
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.registry import TASKS

_ADVICE = "Resume with the run's own options, or give --overwrite."


def starting_from(job: Job) -> Job:
    """The job with the backbone, structure and parser of its `init_from` run."""
    if not job.init_from:
        return job
    run = Run(job.init_from)
    earlier = run.description
    asked, kept = earlier.settings.changed(job.settings), {}
    for name in Settings.names(inherit="must"):
        kept[name] = getattr(earlier.settings, name)
        if stored(getattr(asked, name)) != kept[name]:
            cause = f"the run has {name}={kept[name]}, and a model that starts from it must too."
            raise InputError(f"{cause} Leave {name} out.", job.init_from)
    # These have no weights, but the backbone was trained for them.
    kept |= {name: getattr(earlier.settings, name) for name in Settings.names(inherit="default")}
    if job.task == "regress" and earlier.target.head.logarithmic:
        kept["head"] = earlier.target.head  # A few new scores need not span as much as the old.
    structure = job.structure or (earlier.structure if earlier.structure != "operator" else None)
    if job.task in TASKS and not (TASKS[job.task].reads_formulas or job.parser_name):
        plain, names = Job(job.task), ("language", "parser_dir", "pretokenized")
        unset: Any = {n: getattr(run.job, n) for n in names if getattr(job, n) == getattr(plain, n)}
        by_extension: Any = earlier.reading.parser if earlier.reading.grammars else None
        job = dataclasses.replace(job, **unset).remembering(earlier.parser or by_extension)
    if job.contract_chains is None and job.task in TASKS and TASKS[job.task].own_data:
        job = dataclasses.replace(job, contract_chains=run.job.contract_chains)
    judges_pairs = earlier.layout.pair and not earlier.target.head.gives_vectors
    aligning = Settings.names(inherit="pairs") if judges_pairs else ()
    switches = option_names(ReadingOptions, help=False)  # What the run had off stays off.
    return dataclasses.replace(
        _with_encoder_of(run, job),
        settings=kept | job.settings,
        origin_alignment={name: getattr(earlier.settings, name) for name in aligning},
        structure=structure,
        binarize=job.binarize or earlier.binarize,
        **{name: getattr(job, name) and getattr(earlier.reading, name) for name in switches},
        known_fields=earlier.reading.fields,
        origin_split=lambda recover: run.recovered_split() if recover else run.split,
    )


def _with_encoder_of(run: Run, job: Job) -> Job:
    """Gives a job the run's encoder, or a copy of its folder. The weights fit no other."""
    name, revision = run.job.encoder, run.job.encoder_revision
    is_same = job.encoder in (None, name) or (name and Path(job.encoder or "").is_dir())
    if not is_same or job.encoder_revision not in (None, revision):
        own = f"the encoder {name} at {revision}" if name else "no encoder"
        cause = f"the run has {own}, and a model that starts from it must too."
        raise InputError(f"{cause} Leave --encoder out.", str(run.folder))
    if job.encoder_prefix not in ("", prefix := run.job.encoder_prefix):
        cause = f"the run has the prefix {prefix!r}, and a model that starts from it must too."
        raise InputError(f"{cause} Leave --encoder-prefix out.", str(run.folder))
    name = job.encoder or name
    return dataclasses.replace(job, encoder=name, encoder_revision=revision, encoder_prefix=prefix)


def run_to_resume(job: Job, folder: Path) -> Path | None:
    """The folder's unfinished replacement or extension if the job fits that, or else its run."""
    draft = folder / files.DRAFT
    if (draft / files.CHECKPOINT).exists():
        with contextlib.suppress(InputError):
            resumed_settings(job, draft)
            old, new = Run(draft).job.to_json(), job.to_json()
            if all(old[name] == new[name] for name in ("data", *SPLITS - job.examples.keys())):
                return draft
    return folder if (folder / files.CONFIG).exists() else None


def resumed_settings(job: Job, folder: Path) -> Settings:
    """The run's own settings, whatever its recipe has since become, unless the job contradicts."""
    run = Run(folder)
    before = run.description.settings
    settings = before.changed(job.settings)
    differences = [
        (name, getattr(old, name), getattr(new, name))
        for old, new, names in (
            (run.job, job, ("task", "structure", "seed", "recipe", "encoder", "encoder_prefix")),
            (
                before,
                settings,
                [name for name in vars(before) if name not in Settings.names(resumable=True)],
            ),
        )
        for name in names
    ]
    for name, old, new in differences:
        if old != json.loads(json.dumps(stored(new))):
            raise InputError(f"the run has {name}={old}, not {new}. {_ADVICE}", str(folder))
    return settings


def require_same_data(folder: Path, fingerprint: str) -> None:
    """Refuses to resume a run on other data. Its files may have moved, though."""
    if Run(folder).config.get("data_sha256") != fingerprint:
        raise InputError(f"the data or the vectors have changed. {_ADVICE}", str(folder))
