"""Gives a corpus its dev split: the one that its run stored, or a new one."""

import itertools
from collections.abc import Callable

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.splits.holdout import Census
from tf_mtree.splits.split import Split
from tf_mtree.tasks import streaming
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus, hold_out

_SHARE = 0.15


def complete(
    corpus: Corpus, job: Job, may_draw: bool, own_way: Callable[..., np.ndarray] | None
) -> None:
    """Notes what earlier runs trained on, and holds out dev if the corpus came without."""
    draws, origin = may_draw and not corpus.dev and bool(corpus.train), None
    if job.split:
        corpus.earlier, corpus.is_complete = job.split.earlier, job.split.is_complete
    elif job.init_from:
        must_know = draws and job.holdout == "stratified"
        origin = job.origin_split(must_know) if job.origin_split else None
        corpus.earlier = origin.trained if origin else corpus.earlier
        corpus.is_complete = bool(origin and origin.is_complete)
        if must_know and not corpus.is_complete:
            cause = "what this run was trained on is no longer known, and could end up in dev."
            raise InputError(f"{cause} Give --dev, with examples that it never saw.", job.init_from)
    if not draws:
        return
    if own_way:
        held = own_way(corpus.train, corpus.target.head, job.split, origin, _name(job))
        corpus.dev, corpus.train = (
            list(itertools.compress(corpus.train, x)) for x in (held, ~held)
        )
    else:
        _draw(corpus, job, origin)
    corpus.has_drawn_dev = True
    corpus.notes.append(f"No --dev file: holding out {len(corpus.dev):,} of the training examples.")


def _name(job: Job) -> str:
    return "train" if "train" in job.examples else display_name(job.train or "train")


def _draw(corpus: Corpus, job: Job, origin: Split | None) -> None:
    train = corpus.train
    census = train.census if isinstance(train, Stream) else Census()
    for example in () if isinstance(train, Stream) else train:
        census.add(example, corpus.target.per_node)
    held = _held(corpus, job, census, origin)
    if isinstance(train, Stream):
        corpus.dev = train.hold_out(held)
    else:
        corpus.dev = list(itertools.compress(train, held))
        kept = (np.flatnonzero(~held & part) for part in (census.labelled, ~census.labelled))
        corpus.train = [train[row] for rows in kept for row in rows]


def _held(corpus: Corpus, job: Job, census: Census, origin: Split | None) -> np.ndarray:
    file, rows, train = _name(job), np.flatnonzero(census.labelled), corpus.train
    if len(rows) < 2:
        raise InputError("one example is too few. Give more, or give --dev.", file)
    share = min(_SHARE, streaming.MOST_DEV / len(rows)) if isinstance(train, Stream) else _SHARE
    if job.holdout == "random":
        if isinstance(train, Stream):
            return train.first(max(1, round(share * len(rows))))
        return np.isin(np.arange(len(train)), hold_out(rows.tolist(), share)[1])
    if job.split:
        held = np.isin(census.keys, job.split.dev)
        cause = "it has changed, and has none of the examples that the run held out. Restore it."
        if np.isin(job.split.dev, job.split.train).any():
            held &= census.draw(corpus.target, share, copies=True)
    else:
        held = census.draw(corpus.target, share, origin)
        if not held.any() and origin is None:
            # The classes have no second input to test on. The scores then say that dev repeats.
            held = census.draw(corpus.target, share, copies=True)
        cause = "no example can be held out: each is the only one of its class"
        cause += ", or was trained on by the earlier run" if origin else ""
        cause += ". Give more, or give --dev."
    if not held.any():
        raise InputError(cause, file)
    return held
