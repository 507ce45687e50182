"""A job's data, read and packed, with what it says about the model."""

import dataclasses
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tf_mtree.data.layout import Layout
from tf_mtree.data.packing import Packed
from tf_mtree.data.targets import Targets, score_of
from tf_mtree.errors import InputError
from tf_mtree.formats.vectors import read_vectors
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.models.encoders import Sources
from tf_mtree.models.network import Network, build_network
from tf_mtree.models.settings import Settings
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.own_data import labels_of
from tf_mtree.tasks.registry import shaped
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

log = logging.getLogger(__name__)


def _trees(*splits: list[Example]) -> Iterator[Tree]:
    return (tree for split in splits for example in split for tree in trees_of(example))


class Prepared:
    """Does all that can fail on bad data, before anything is written."""

    def __init__(self, job: Job, settings: Settings, corpus: Corpus) -> None:
        self.job, self.corpus, self.target = job, corpus, corpus.target
        if self.target.per_node and job.structure == "sequence":
            raise InputError("a sequence has other nodes than the labelled tree. Drop --structure.")
        train, dev, test = (
            [
                shaped(job, settings, example, place_of(example, i))
                for i, example in enumerate(split)
            ]
            for split in (corpus.train, corpus.dev, corpus.test)
        )
        is_dag = any(tree.extra_edges for tree in _trees(train, dev, test))
        layout = dataclasses.replace(Layout.of(train[0]), extra_edges=is_dag)
        labels, per_node = self.target.dataset_labels, self.target.per_node
        self.train = Packed(train, Targets(labels, per_node or settings.supervise_nodes), layout)
        self.dev = Packed(dev, Targets(labels, per_node), layout)
        self.test = Packed(test, Targets(labels, per_node), layout) if test else None
        self.sources = self._sources(layout, train, dev + test)
        self.score_moments = (0.0, 1.0)
        if self.target.labels is None:
            scores = [score_of(s, e.source) for e in train for s in labels_of(e, per_node)]
            self.score_moments = (float(np.mean(scores)), float(np.std(scores)) or 1.0)

    def network(self, settings: Settings) -> Network:
        """A new model for this data."""
        return build_network(settings, self.sources, self.target, self.score_moments)

    def fingerprint(self) -> str:
        """Changes if the training data, the dev data or the vectors do."""
        digest = hashlib.sha256()
        for array in (*self.train.arrays(), *self.dev.arrays(), self.sources.vectors):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _sources(self, layout: Layout, train: list[Example], others: list[Example]) -> Sources:
        counts: Counter[str] = Counter()
        relations: set[str] = set()
        for tree in _trees(train):
            counts.update(tree.tokens)
            relations.update(tree.relations, (edge[2] for edge in tree.extra_edges))
        words = sorted(counts, key=lambda word: (-counts[word], word))
        moments = None
        if layout.features:
            rows = np.concatenate([t.features for t in _trees(train) if t.features is not None])
            mean, variance = rows.mean(0, dtype=np.float64), rows.var(0, dtype=np.float64)
            moments = (mean, np.where(variance > 0, variance, 1.0))
            words = words if any(words) else []
        matrix = None
        if words and (vectors := self.job.vectors_file()):
            # Words of dev and test that have a vector can be known without being trained on.
            unseen = sorted({word for t in _trees(others) for word in t.tokens} - counts.keys())
            found = read_vectors(vectors, words + unseen, keep_first=self.job.keep_words)
            types, tokens = filter(None, words), filter(None, counts.elements())
            if not (share := found.coverage(tokens)):
                cause = "no training word has a vector here. Give vectors for the same language."
                raise InputError(cause, str(vectors))
            log.info(
                f"Vectors cover {share:.1%} of tokens and {found.coverage(types):.1%} of words."
            )
            words += [word for word in found.vectors if word not in counts]
            matrix = np.pad(found.matrix(words, self.job.seed), [(FIRST_WORD_ID, 0), (0, 0)])
        elif words:
            log.info("No --vectors: the embeddings start random.")
        return Sources(layout, words, sorted(relations), matrix, moments)
