"""A trained run, loaded from its folder."""

import dataclasses
import functools
import itertools
import logging
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.evaluation.mistakes import mistakes
from tf_mtree.evaluation.repeats import scored
from tf_mtree.formats.language.formulas import CONNECTIVES
from tf_mtree.formats.source import PathLike, Paths
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.part import UnknownPart
from tf_mtree.retrieval.changes import require_earlier
from tf_mtree.retrieval.groups import SMALLEST_CODE
from tf_mtree.retrieval.library import is_library
from tf_mtree.retrieval.neighbours import SearchOptions
from tf_mtree.retrieval.paths import searched_trees
from tf_mtree.retrieval.searcher import Searcher, fingerprint
from tf_mtree.runs import draft
from tf_mtree.runs import folder as files
from tf_mtree.runs.held_out import examples_of_side, gives_stored_scores
from tf_mtree.splits.split import Split
from tf_mtree.tasks.copies import paired_with_copies
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.files import Skipper, decided, read_file, taken
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import TASKS
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

log = logging.getLogger(__name__)

_CHUNK = 4096


class Run:
    """What `mtree train` left in a folder. Opening it runs no code from the folder.

    Attributes:
        folder: The folder.
        config: The content of `config.json`.
        labels: The classes in the order of the model's columns; `None` for scores.
        split: The hashes of its examples' inputs, if it stores them.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        draft.settle(self.folder)
        self.config = config = files.read_config(self.folder)
        try:
            job, self.description = Job.from_json(config), Description.from_json(config)
            self.labels = self.description.target.labels
        except UnknownPart as error:
            raise InputError(error.cause, str(self.folder)) from None
        except (KeyError, TypeError, AttributeError, InputError) as error:
            cause = f"the config is damaged ({error}). Restore it."
            raise InputError(cause, str(self.folder / files.CONFIG)) from None
        path = self.folder / files.SPLIT
        self.split = Split.load(path) if path.exists() else None
        self.job = dataclasses.replace(job, split=self.split, reading=self.description.reading)
        self._warned = False

    @functools.cached_property
    def model(self) -> Any:
        """The `TreeModel`, compiled with a fresh optimizer."""
        path = self.folder / files.MODEL
        if not path.is_file():
            raise InputError("the run has no model yet. Finish it with --resume.", str(self.folder))
        try:
            zipfile.ZipFile(path).close()  # Keras says of such a file that it is not found.
        except zipfile.BadZipFile:
            raise InputError(
                "the model is damaged or cut off. Restore it, or have it written anew from the "
                "checkpoint, by repeating the run's command with --resume.",
                str(path),
            ) from None
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror}).", str(path)) from None
        import keras

        try:
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
        except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
            reason = str(error).strip().splitlines()[-1][:300]
            raise InputError(f"the model is damaged or unsafe ({reason})", str(path)) from None
        if not hasattr(model, "compile_for_task"):
            raise InputError("this is not the model of a run. Restore it.", str(path))
        model.description = self.description
        model.compile_for_task()
        return model

    @functools.cached_property
    def reading(self) -> Reading:
        """How the training file was read, which holds for all that the run is given."""
        reading = self.description.reading
        if not TASKS[self.job.task].reads_formulas:
            return reading
        words = self._vectorization.get_vocabulary(include_special_tokens=False)
        variables = tuple(w for w in words if w.isidentifier() and w not in CONNECTIVES)
        return dataclasses.replace(reading, variables=variables)

    def read(
        self, path: PathLike, *, skip_invalid: bool = False, **options: Any
    ) -> Iterator[Example]:
        """`tf_mtree.read` as the training file was read, unless `options` say otherwise."""
        return read_file(self.reading, path, Skipper(skip_invalid), **options)

    def examples(self, split: str) -> list[Example]:
        """The `"train"`, `"dev"` or `"test"` split of the run's own corpus, read again.

        Of a file that has changed, it takes only what the run itself had on that side, but for
        new rows of a dev or test file that were not trained on.
        """
        if split not in SPLITS:
            raise InputError(f"there is no split {split!r}. Use one of {', '.join(SPLITS)}.")
        return self._examples(load_corpus(self.job), split)

    def _examples(self, corpus: Corpus, split: str) -> list[Example]:
        if split != "test" and corpus.has_drawn_dev and not self._has_same_sides(corpus):
            raise InputError(
                "the run does not name the rows that it held out, and the training data may have "
                "changed since. Give a file to score, which the run was not trained on.",
                str(self.folder),
            )
        if not self.split:
            return list(getattr(corpus, split))
        return examples_of_side(corpus, self.split, split)

    def _has_same_sides(self, corpus: Corpus) -> bool:
        """Whether dev, as it was drawn just now, holds none but the rows that the run held out."""
        if self.split:
            is_by_hash = self.job.holdout == "stratified"
            return is_by_hash or np.array_equal(self.split.dev, corpus.split.dev)

        def score(dev: list[Example]) -> dict[str, Any]:
            packed = self.description.pack(dev, scoring=True)
            return self.description.metrics(packed, self.model.outputs_of(packed), dev)

        return gives_stored_scores(self.folder, corpus, score)

    def recovered_split(self) -> Split | None:
        """`split`, or else that of the run's files, if they are still as they were."""
        if self.split:
            return self.split
        try:
            corpus = load_corpus(self.job)
        except InputError:
            return None
        return corpus.split if self._has_same_sides(corpus) else None

    def predict(
        self, examples: Iterable[Any] | PathLike, *, probabilities: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Yields a prediction for each example, in order.

        `examples` is a path, or holds trees, pairs, strings, tuples of two, or dicts like the
        training file's rows. So it is for `embed` and `evaluate`.

        With `probabilities`, a per-node classifier adds `node_probabilities`.
        """
        description = self.description
        for start, chunk in in_chunks(taken(self.reading, examples)):
            packed = self._checked(description.pack(chunk, labelled=False, start=start))
            rows = self.model.outputs_and_intervals(packed)
            outputs, intervals = (description.by_example(packed, x, chunk) for x in rows)
            yield from description.predictions(outputs, chunk, probabilities, start, intervals)

    def embed(self, examples: Iterable[Any] | PathLike) -> np.ndarray:
        """Returns the vector that the head reads for each tree; for pairs, `[pairs, 2, size]`."""
        return self.model.embed(list(taken(self.reading, examples)))

    def nearest(
        self,
        queries: Iterable[Any] | PathLike,
        among: Iterable[Any] | PathLike | None = None,
        *,
        top: int = 5,
        min_score: float | None = None,
        min_nodes: int = 1,
        approximate: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Yields each query with its `neighbours` or, without `among`, the near-duplicate pairs.

        A pair has `a`, `b` and `score`, and the best comes first. A tree is given by its `source`,
        `id` and `nodes`, and a score is the cosine of two vectors.

        Args:
            queries: What `embed` takes, or a file that `save_vectors` wrote.
            among: The trees to search in, likewise.
            top: The most neighbours to find for each tree.
            min_score: Leave out what scores less. For near-duplicates it is 0.8 by default.
            min_nodes: Leave smaller trees out of those that are searched in.
            approximate: Use an index, which is faster for many queries and may miss a few.
        """
        wanted = SearchOptions(top, min_score, min_nodes, approximate)
        return self._searcher().nearest(queries, among, wanted)

    def duplicates(
        self,
        paths: Paths,
        among: PathLike | None = None,
        *,
        only_new: bool = False,
        top: int = 5,
        min_score: float | None = None,
        min_nodes: int | None = None,
        approximate: bool = False,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """Returns the groups of near-duplicates in some files, with those that repeat most first.

        A group has `repeated`, about how many nodes would go if one copy were kept, and `members`.
        Each of those has `source`, `id`, `nodes`, and its best `score` with another member.

        Args:
            paths: Files and folders, or one file that `save_vectors` wrote.
            among: Such a file or a folder, from before `paths` changed. What it has of them, or of
                files that are gone, is left out. Each group then holds a tree from `paths`, and a
                member is `new` if it has no earlier version.
            only_new: Keep only the groups with a new member.
            top: The most near-duplicates to link each tree to.
            min_score: The least cosine of two near-duplicates, 0.8 by default.
            min_nodes: Leave out smaller trees. The default is 60 for code, and else 1.
            approximate: As for `nearest`.
            **options: As for `read`.
        """
        if min_nodes is None:
            min_nodes = SMALLEST_CODE if self.reading.grammars else 1
        wanted = SearchOptions(top, min_score, min_nodes, approximate, only_new)
        names = [str(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if only_new:
            require_earlier(among, names)
        given = searched_trees(self.reading, names, among is not None, **options)
        earlier = among if among is None or is_library(among) else self.read(among, **options)
        return self._searcher().groups(given, earlier, names, wanted)

    def save_vectors(self, examples: Iterable[Any] | PathLike, path: PathLike) -> int:
        """Keeps the trees' vectors and places in a file for `nearest`, and returns their number."""
        return self._searcher().save(examples, Path(path))

    def _searcher(self) -> Searcher:
        return Searcher(
            lambda given: in_chunks(taken(self.reading, given)),
            self.embed,
            lambda: fingerprint(self.model.get_weights(), self.description),
        )

    def explain(self, example: Any, label: Any = None) -> Any:
        """`TreeModel.explain`, for one item of those that `predict` takes."""
        (read,) = taken(self.reading, [example])
        return self.model.explain(read, label)

    def shares(self, example: Any) -> np.ndarray:
        """`TreeModel.shares`, for one item of those that `predict` takes."""
        (read,) = taken(self.reading, [example])
        return self.model.shares(read)

    def evaluate(
        self, examples: Iterable[Any] | PathLike | None = None, *, errors: int = 0
    ) -> dict[str, Any]:
        """Scores labelled examples; by default the run's test split, or else its dev split.

        `errors` adds that many of the worst mistakes, each with its place in the file. If
        some inputs were trained on, `repeated` counts them and `unseen` scores the rest.
        """
        is_dev = False
        if examples is None:
            corpus = load_corpus(self.job)
            is_dev = not corpus.test
            kept = self._examples(corpus, "dev" if is_dev else "test")
        else:
            read = list(taken(self.reading, examples))
            if self.job.copies and all(isinstance(example, Tree) for example in read):
                read = paired_with_copies(read, self.job.edit_bodies)
            given = list(map(TASKS[self.job.task].relabel, decided(read)))
            kept = [example for example in given if example is not None]
            if len(kept) < len(given):
                log.info(f"Left out {len(given) - len(kept):,} examples of a dropped class.")
        self.description.target.require_known_class(kept)
        packed = self._checked(self.description.pack(kept, scoring=True))
        if is_dev and self.split and self.split.fold_count:
            packed.folds = self.split.folds_of(kept)
        # The calibration was fitted on dev, whichever way that is named.
        if self.split and len(kept) == len(self.split.dev):
            is_dev |= np.array_equal(self.split.key.of(kept), self.split.dev)
        if is_dev:
            outputs, intervals = self.model.held_out_outputs(packed), None
        else:
            outputs, intervals = self.model.outputs_and_intervals(packed)
        metrics = scored(self.description, packed, outputs, kept, self.split, intervals)
        return metrics | {"errors": mistakes(packed, outputs, kept, errors)} if errors else metrics

    def forget_gates(self, example: Example) -> list[tuple[Tree, list[float] | None]]:
        """Each tree as the model reads it, with its nodes' forget gates if the cell has them."""
        import keras

        from tf_mtree.layers import JoinPair

        trees = trees_of(self.description.shaped(example, place_of(example, 0)))
        network = self.model.network
        if network.passes is None or len(network.tree_layer.cell.state_size) != 2:
            return [(tree, None) for tree in trees]
        batch = self.description.pack([example], labelled=False).trees(np.zeros(1, "int32"))
        inputs, ids = network.passes.input[0], network.passes.input[1:]
        sides = JoinPair()(batch) if len(trees) == 2 else batch
        read = keras.Model(network.graph.input, ids)(batch)
        ids = dict(zip(sorted(sides), read, strict=True))
        is_text = inputs.dtype == "string"
        inputs = sides["tokens"] if is_text else keras.Model(network.graph.input, inputs)(batch)
        gates = network.tree_layer.forget_gates(inputs, ids).numpy()
        rows = np.split(gates, [len(trees[0])])[: len(trees)] if gates.ndim == 1 else gates
        return [(tree, row[: len(tree)].tolist()) for tree, row in zip(trees, rows, strict=True)]

    @property
    def _vectorization(self) -> Any:
        return self.model.network.vectorization

    def _checked(self, packed: Any) -> Any:
        """Warns once if the trees seem to come from another parser."""
        settings = self.description.settings
        replaced = packed.layout.edge_features or settings.parent_relations
        if self._warned or replaced or settings.cell not in ("multiplicative", "additive", "full"):
            return packed
        edges = packed.columns["relations"][packed.columns["parents"] >= 0]
        known = set(self._vectorization.get_relations())
        unknown = edges[np.array([name not in known for name in packed.strings])[edges]]
        # Schemes share their commonest names: UD and Stanford Dependencies differ in far fewer
        # than half of their edges.
        if len(unknown) > 0.1 * len(edges):
            self._warned, names = True, sorted({packed.strings[i] for i in np.unique(unknown)})
            log.warning(
                f"Warning: {len(unknown) / len(edges):.0%} of the relations are unknown to this "
                f"run, such as {names[:5]}. Parse it like the training data."
            )
        return packed


def in_chunks(examples: Iterable[Example]) -> Iterator[tuple[int, list[Example]]]:
    """A few thousand at a time, each lot with its first one's position."""
    remaining, start = iter(examples), 0
    while chunk := list(itertools.islice(remaining, _CHUNK)):
        yield start, chunk
        start += len(chunk)
