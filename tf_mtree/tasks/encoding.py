"""Gives a job and its reading the pretrained encoder that `encoder` names."""

from dataclasses import replace

from tf_mtree.errors import InputError
from tf_mtree.formats.pretrained.revisions import pinned
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.parts.catalog import BASELINES
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import trees_of


def with_revision(job: Job, settings: Settings) -> Job:
    """The job with an exact revision, which all its trials and later runs then keep."""
    if job.encoder is None:
        for flag, value in {"revision": job.encoder_revision, "prefix": job.encoder_prefix}.items():
            if value:
                raise InputError(f"--encoder-{flag} needs --encoder. Give both, or neither.")
        return job
    if not job.encoder.strip():
        raise InputError("--encoder is empty. Give a model's name or folder.")
    if settings.cell in BASELINES:
        cause = f"{settings.cell} cannot read an encoder's vectors."
        raise InputError(f"{cause} For a chain, give --structure sequence --cell child-sum.")
    if settings.embedder in ("words", "fields"):
        raise InputError(f"embedder={settings.embedder} would ignore --encoder. Leave one out.")
    name, revision = pinned(job.encoder, job.encoder_revision)
    return replace(job, encoder=name, encoder_revision=revision)


def with_encoder(job: Job, corpus: Corpus) -> Reading:
    """The corpus's reading, with the encoder of a resolved job."""
    if not job.encoder:
        return corpus.reading
    if corpus.sample and not any(tree.words for e in corpus.sample for tree in trees_of(e)):
        raise InputError("the trees have no words for the encoder to read. Leave --encoder out.")
    # A resumed job has its run's revision, which a folder may no longer have.
    name, revision = pinned(job.encoder, job.encoder_revision)
    return replace(
        corpus.reading, encoder=name, encoder_revision=revision, encoder_prefix=job.encoder_prefix
    )
