"""A job's data, packed and counted, from which its model is built."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf_mtree.data.domain import traits
from tf_mtree.data.domain.domain import Domain
from tf_mtree.data.domain.finding import find_domain
from tf_mtree.data.field_kinds import FieldKind, described, find_kinds, samples_of
from tf_mtree.data.field_text import spaced
from tf_mtree.data.field_trends import with_trends
from tf_mtree.data.layout import Layout
from tf_mtree.data.spool import Spool
from tf_mtree.errors import InputError
from tf_mtree.formats.options import ID
from tf_mtree.formats.vectors import read_vectors
from tf_mtree.heads.target import Target
from tf_mtree.model.transfer import training_data_of, word_table
from tf_mtree.part import fresh, misplaced
from tf_mtree.parts.training_data import TrainingData, summarize
from tf_mtree.recipes.settings import Settings
from tf_mtree.runs.origin import starting_from
from tf_mtree.runs.run import Run, in_chunks
from tf_mtree.splits.holdout import labels_of
from tf_mtree.splits.leaks import refuse_leaks
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import objective_of, resolve
from tf_mtree.tasks.streaming import Stream
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import trees_of


class Prepared:
    """A job's data, ready for a model. Bad data fails here, before anything is written.

    A run that is `resumed` on the same data has its domain already, which spares a pass over that.

    Attributes:
        job: The options, resolved.
        description: For the model.
        corpus: The examples as they were read.
        train: The examples packed, or spooled. `dev` and `test` are `None` if they are empty.
        sample: `train`, or the part of a stream that memory holds.
        training_data: The words, relations and fields that the parts adapt to.
        origin: The run that the model starts from, if any.
    """

    def __init__(
        self, job: Job, settings: Settings, corpus: Corpus, resumed: Run | None = None
    ) -> None:
        if corpus.target.per_node and job.structure == "sequence":
            raise InputError("a sequence has other nodes than the labelled tree. Drop --structure.")
        target = _adapted(corpus)
        objective_of(job.task, settings, target)  # Refuses a metric that the head lacks.
        self.job, self.corpus, self.seed = job, corpus, job.seed
        self.origin = Run(job.init_from) if job.init_from else None
        known = training_data_of(self.origin.model.network) if self.origin else None
        fields = _fields(corpus, settings, known)
        parser = corpus.reading.parser or job.parser().get_config()
        description = Description(
            job.task,
            job.structure or "",
            job.binarize,
            settings,
            target,
            parser=dict(parser) if corpus.parsed or job.parser_name else None,
            reading=corpus.reading,
            fields={field.name: field.kind for field in fields},
        )
        description = dataclasses.replace(description, layout=_layout(description, corpus))
        self.sample = description.pack(corpus.sample, training=True)
        # Only now is it known how wide an encoder's vectors are.
        self.description = description = dataclasses.replace(description, layout=self.sample.layout)
        stream = corpus.train if isinstance(corpus.train, Stream) else None
        parts = (description.pack(chunk, training=True) for _, chunk in in_chunks(stream or ()))
        self.train = Spool(parts) if stream else self.sample
        for split in (corpus.dev, corpus.test):
            target.require_known_class(split)
        self.dev: Any = description.pack(corpus.dev, scoring=True) if corpus.dev else None
        self.test: Any = description.pack(corpus.test, scoring=True) if corpus.test else None
        if self.dev:
            self.sample.folds = self.dev.folds = corpus.folds
        self.training_data = found = self._summarize(job, known)
        is_same = resumed and resumed.config.get("data_sha256") == self.fingerprint()
        domain = (resumed.description.domain if resumed and is_same else None) or self._domain(
            found
        )
        self.description = dataclasses.replace(description, domain=domain)
        if (
            fields
            and settings.extrapolate
            and target.head.extrapolates
            and not description.layout.pair
        ):
            fields = with_trends(fields, corpus.sample, target, domain)
        notes = [*described(fields), *found.notes]
        folds = _model_count(corpus, settings, known)
        self.training_data = dataclasses.replace(
            found, examples=corpus.sample, fields=fields, notes=notes, folds=folds
        )

    def _summarize(self, job: Job, known: TrainingData | None) -> TrainingData:
        path, source = job.vectors_file(), self.origin and self.origin.model.network

        def look_up(words: list[str]) -> Any:
            assert path
            return read_vectors(path, words, keep_first=job.keep_words, encoding=job.encoding)

        others = [packed for packed in (self.dev, self.test) if packed]
        try:
            vectors_of = look_up if path else None
            found = summarize(self.sample, others, vectors_of, job.seed, known, self.train)
        except InputError as error:
            raise InputError(error.cause, error.place or str(path)) from None
        table = word_table(source) if source else None
        if self.origin and table is not None and self.origin.config["vectors"] and not path:
            # The vectors come with the run. New words start as those without a vector do.
            shape = (found.num_tokens, table.shape[1])
            vectors = np.random.default_rng(job.seed).uniform(-0.05, 0.05, shape).astype("float32")
            return dataclasses.replace(found, vectors=vectors)
        return found

    def _domain(self, data: TrainingData) -> Domain:
        """What the training inputs are like, in all that the model reads of them."""
        settings, corpus = self.description.settings, self.corpus
        reads_words = data.words and settings.embedder not in ("features", "fields")
        reads = {
            traits.TOKEN: reads_words and not settings.abstract_code,
            traits.OPERATOR: reads_words,
            traits.TAG: reads_words and (settings.read_tags or settings.word_tags),
            traits.RELATION: self.job.structure != "sequence",
        }
        unread = [name for name, is_read in reads.items() if not is_read]
        earlier = self.origin.description.domain if self.origin else None
        return find_domain(corpus.train, corpus.sample, self.description.fields, unread, earlier)

    def weigh(self, weights: Mapping[str, float]) -> None:
        """Gives each training and dev example the weight under its `source`."""
        for packed, examples in ((self.sample, self.corpus.sample), (self.dev, self.corpus.dev)):
            packed.sample_weight = np.array([weights[e.source] for e in examples], "float32")

    def labelled_train(self) -> Any:
        """The sample with the labels that are predicted, which it may lack."""
        same = self.sample.target == self.description.target
        return self.sample if same else self.description.pack(self.corpus.sample)

    def fingerprint(self) -> str:
        """A hash that changes if the training data, the dev data or the vectors do."""
        digest = hashlib.sha256()
        for array in (*self.train.arrays(), *self.dev.arrays(), self.training_data.vectors):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _model_count(corpus: Corpus, settings: Settings, known: TrainingData | None) -> int:
    """How many models stand side by side; 0 for a single one."""
    gives_vectors = corpus.target.head.gives_vectors
    if known:  # The weights to start from decide, but a search needs only one model's vectors.
        return 0 if gives_vectors else known.folds
    if corpus.folds is not None:
        return corpus.split.fold_count
    if settings.models > 1 and gives_vectors:
        raise misplaced("models", "classes or scores, since vectors cannot be averaged", 1)
    return settings.models if settings.models > 1 else 0


def _layout(description: Description, corpus: Corpus) -> Layout:
    """The tensors of a batch: those of the first example, and extra edges if a tree has some."""
    streamed = [corpus.train.dag] if isinstance(corpus.train, Stream) and corpus.train.dag else []
    examples = (*corpus.sample, *streamed, *corpus.dev, *corpus.test)
    dags = (e for e in examples if any(tree.extra_edges for tree in trees_of(e)))
    dag = next(dags, examples[0])
    has_edges = Layout.of(description.shaped(dag, dag.source or "an example")).extra_edges
    # Even if no molecule so far has a ring, a later one may.
    has_edges |= corpus.reading.reads_molecules and description.structure != "sequence"
    return dataclasses.replace(
        Layout.of(examples[0]),
        extra_edges=has_edges,
        tags=description.settings.word_tags,
        fields=bool(description.fields),
    )


def _fields(corpus: Corpus, settings: Settings, known: TrainingData | None) -> Sequence[FieldKind]:
    """How the model reads each field. The weights of an earlier run fit only its own."""
    if settings.embedder in ("words", "features"):
        return ()
    kept = settings.kept_fields
    if known:
        fields = known.fields
    else:
        ids = [FieldKind(spaced(name), ID) for name in corpus.reading.left_out]
        found = find_kinds(samples_of(corpus.sample), kept, corpus.reading.field_kinds)
        fields = sorted([*found, *ids], key=lambda field: field.name)
    kept += corpus.reading.derived_fields
    refuse_leaks(corpus.sample, corpus.target, corpus.key, fields, kept)
    return fields


def _adapted(corpus: Corpus) -> Target:
    """The corpus's target, with a head that has seen the training labels."""
    head, per_node = fresh(corpus.target.head), corpus.target.per_node
    rows = (labels_of(example, True) if per_node else [example.label] for example in corpus.sample)
    head.adapt([label for row in rows for label in row if label is not None])
    return Target(head, per_node)


def prepare(task: str, needs_dev: bool = True, **options: Any) -> Prepared:
    """From the options of `train` to the data, with the recipe's settings for it."""
    job, _ = resolve(starting_from(Job.of(task, **options)))
    corpus = load_corpus(job, needs_dev)
    return Prepared(job, adapt(job, corpus), corpus)
