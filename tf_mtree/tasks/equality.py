"""Finds which parts of an example a job's model reads, and so which examples are equal to it."""

from tf_mtree.data.field_kinds import ID, find_kinds, samples_of
from tf_mtree.parts.catalog import CHILD_SUM_CELLS
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.key import InputKey
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus


def input_key_for(job: Job, settings: Settings, corpus: Corpus, is_text: bool) -> InputKey:
    """The key of a new run. A part of the user's own is taken to read all that it is given.

    Args:
        job: The run's options.
        settings: The recipe's, with the user's choices.
        corpus: The examples, before dev is drawn.
        is_text: Whether the structure `sequence` is the trees' own words, in their order.
    """
    embedder, is_chain = settings.embedder, is_text and job.structure == "sequence"
    is_own = not (isinstance(embedder, str) and isinstance(settings.cell, str))
    follows_order = settings.cell not in (*CHILD_SUM_CELLS, "bag-of-words") or any(
        (is_own, job.binarize, job.encoder, settings.word_lstm, settings.abstract_code)
    )
    samples = () if embedder in ("words", "features") else samples_of(corpus.sample)
    kinds = find_kinds(samples, settings.kept_fields, corpus.reading.field_kinds)
    return InputKey(
        words=embedder not in ("features", "fields") or bool(job.encoder),
        word_order=follows_order or (is_chain and settings.cell != "bag-of-words"),
        tags=settings.word_tags,
        branching=not is_chain,
        relations=settings.cell != "child-sum",
        features=embedder not in ("words", "fields"),
        fields=tuple(field.name for field in kinds if field.kind != ID),
        abstract_code=settings.abstract_code,
    )
