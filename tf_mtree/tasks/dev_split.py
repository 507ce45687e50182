"""Gives a corpus its dev split, the one that its run stored or a new one, and its `Split`."""

import dataclasses
import itertools
import random
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.recipes.quick import QUICK, default_folds
from tf_mtree.splits.folds import deal
from tf_mtree.splits.holdout import Holdout, random_rows
from tf_mtree.splits.similarity import stored_classes, whole_classes
from tf_mtree.splits.split import Split
from tf_mtree.tasks import streaming
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus

_SHARE = 0.15


def divide(corpus: Corpus, job: Job) -> None:
    """Makes folds or holds out dev if the corpus came without, and hashes all examples."""
    draws, key = not corpus.dev, corpus.key
    origin = _origin(job, must_know=draws and job.holdout == "stratified")
    held, folds = np.zeros(len(corpus.train), bool), _folds(corpus, job, origin)
    if draws := draws and folds is None:
        holdout = Holdout(corpus.train, key, corpus.target)
        try:
            hashes, held = holdout.hashes, _held(corpus, job, holdout, origin)
        except InputError as error:
            file = "train" if "train" in job.examples else display_name(job.train or "train")
            raise InputError(error.cause, error.place or file) from None
        corpus.dev, corpus.has_drawn_dev = list(itertools.compress(corpus.train, held)), True
        corpus.notes.append(f"No --dev file: holding out {held.sum():,} of the training examples.")
        is_last = ~holdout.labelled & (not corpus.target.head.gives_vectors)
        rows = [*np.flatnonzero(~held & ~is_last), *np.flatnonzero(~held & is_last)]
    else:
        hashes, rows = key.of(corpus.train), [*range(len(held))]
    if job.split:
        earlier, is_complete = job.split.earlier, job.split.is_complete
    else:
        earlier = origin.trained if origin else {}
        is_complete = origin.is_complete if origin else not job.init_from
    train = hashes[keep_rows(corpus, rows, job.train_share)]
    dev = hashes[held] if draws else key.of(corpus.dev)
    test, dev_rows = key.of(corpus.test), np.flatnonzero(held)
    corpus.split = Split(key, train, dev, test, dev_rows, earlier, is_complete)
    if folds is not None:
        corpus.dev = list(corpus.train)
        corpus.split = dataclasses.replace(corpus.split, folds=folds)
        corpus.notes.append(
            f"No --dev file: training {corpus.split.fold_count} models, each without one fold of "
            "the examples. Dev is every example, answered by the model that never saw it."
        )


def _fold_count(corpus: Corpus, job: Job, origin: Split | None) -> int:
    """How many folds the job asks for, or else suit it."""
    if job.folds is not None:
        return job.folds
    if job.init_from:
        return origin.fold_count if origin else 0
    if job.recipe != "quick" or job.keep_words:  # Each model would hold all those vectors.
        return 0
    return default_folds(len(corpus.train), corpus.target, QUICK.changed(job.settings))


def _folds(corpus: Corpus, job: Job, origin: Split | None) -> np.ndarray | None:
    """Each training example's fold, or `None` if the run has no folds."""
    if job.split:
        return job.split.folds_of(corpus.train) if job.split.fold_count else None
    if not (count := _fold_count(corpus, job, origin)):
        return None
    folds, cause = None, "folds need labelled examples in memory, and no --dev or --train-share"
    is_whole = not (corpus.dev or isinstance(corpus.train, Stream)) and job.train_share == 1
    if is_whole and not corpus.target.head.gives_vectors:
        holdout = Holdout(corpus.train, corpus.key, corpus.target)
        known = origin.folds_of(corpus.train) if origin else np.full(len(corpus.train), -1)
        # A model that starts from another is blind only to what that one was blind to.
        if origin and (
            origin.fold_count != count or any(origin.was_trained_on(corpus.train) & (known < 0))
        ):
            cause = "the run to start from has other folds, or none"
        elif not (job.folds or origin) and holdout.frequent().any():
            return None  # A frequent input must be learned, and its fold's model would not.
        elif holdout.labelled.all():
            folds = deal(holdout, count, known)
            cause = f"the groups and equal inputs make no {count} even folds"
    if folds is None and job.folds:
        raise InputError(f"{cause}. Leave --folds out.")
    return folds


def keep_rows(corpus: Corpus, rows: list[Any], share: float) -> Any:
    """Cuts the training examples down to a share of these rows, and returns those that stay."""
    if isinstance(corpus.train, Stream):
        return corpus.train.keep(rows, share)
    if share < 1:
        # A prefix of one fixed order, so that each share holds all the smaller ones.
        random.Random(0).shuffle(rows)
        rows = rows[: max(1, round(share * len(rows)))]
    corpus.train = [corpus.train[row] for row in rows]
    return rows


def _origin(job: Job, must_know: bool) -> Split | None:
    """The split of the run that a new one starts from, if that is known."""
    if job.split or not job.init_from:
        return None
    origin = job.origin_split(must_know) if job.origin_split else None
    if must_know and not (origin and origin.is_complete):
        cause = "what this run was trained on is no longer known, and could end up in dev."
        raise InputError(f"{cause} Give --dev, with examples that it never saw.", job.init_from)
    return origin


def _held(corpus: Corpus, job: Job, holdout: Holdout, origin: Split | None) -> np.ndarray:
    """Whether each training example goes to dev."""
    train, head, rows = corpus.train, corpus.target.head, np.flatnonzero(holdout.labelled)
    cause = "it has changed, and has none of the examples that the run held out. Restore it."
    share = _SHARE
    if isinstance(train, Stream):
        share = min(share, streaming.MOST_DEV / len(rows))
    if head.gives_vectors:
        if not job.split:
            return whole_classes(list(train), corpus.key, head, origin)
        held = stored_classes(list(train), holdout.hashes, head, job.split)
    elif len(rows) < 2:
        raise InputError("one example is too few. Give more, or give --dev.")
    elif job.holdout == "random":
        if isinstance(train, Stream):
            return train.first(max(1, round(share * len(rows))))
        return np.isin(np.arange(len(train)), rows[random_rows(len(rows), share)])
    elif job.split:
        held = job.split.held_out(holdout.hashes)
    else:
        held = holdout.draw(share, origin)
        cause = "no example can be held out: each is the only one of its class"
        cause += ", or was trained on by the earlier run" if origin else ""
        cause += ". Give more, or give --dev."
    if not held.any():
        raise InputError(cause)
    return held
