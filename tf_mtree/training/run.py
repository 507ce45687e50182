"""A trained run, loaded from its folder."""

import dataclasses
import functools
import itertools
import logging
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_mtree.data.targets import Targets
from tf_mtree.errors import InputError
from tf_mtree.formats.formulas import CONNECTIVES
from tf_mtree.formats.source import PathLike
from tf_mtree.models.settings import Settings
from tf_mtree.models.target import Target
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import TASKS, load_corpus, shaped
from tf_mtree.tasks.task import SPLITS
from tf_mtree.training import folder as files
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

if TYPE_CHECKING:
    from tf_mtree.data.packing import Packed

log = logging.getLogger(__name__)

_CHUNK = 4096


class Run:
    """What `mtree train` left in a folder. Opening it runs no code from the folder.

    Attributes:
        folder: The folder.
        config: The content of `config.json`.
        labels: The classes in the order of the model's columns; `None` for scores.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.config = config = files.read_config(self.folder)
        try:
            names = [f.name for f in dataclasses.fields(Job) if f.name != "parser_name"]
            self._job = Job(**{name: config[name] for name in names}).remembering(config["parser"])
            self._settings = Settings(**config["settings"])
            self._target = Target(**config["target"])
            self._task = TASKS[self._job.task]
        except (KeyError, TypeError, AttributeError, InputError) as error:
            cause = f"the config is damaged ({error}). Restore it."
            raise InputError(cause, str(self.folder / files.CONFIG)) from None
        self.labels = self._target.labels
        self._warned = False

    @functools.cached_property
    def model(self) -> Any:
        """The Keras model. It takes the batches of `dataset`."""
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
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
            reason = str(error).strip().splitlines()[-1][:300]
            raise InputError(f"the model is damaged or unsafe ({reason})", str(path)) from None

    def read(
        self, path: PathLike, *, skip_invalid: bool = False, **options: Any
    ) -> Iterator[Example]:
        """`tf_mtree.read` with this run's parser, encoding of labels and kind of tree."""
        job = self._job
        defaults: dict[str, Any] = {
            "parser": None if job.structure == "amr" else job.parser(),
            "prefer_scores": self.labels is None,
            "constituency": job.structure == "constituency",
        }
        if job.task == "logic":
            words = self._vectorization.get_vocabulary(include_special_tokens=False)
            defaults["variables"] = [w for w in words if w.isidentifier() and w not in CONNECTIVES]
        return read_file(path, Skipper(skip_invalid), **defaults | options)

    def examples(self, split: str) -> list[Example]:
        """The `"train"`, `"dev"` or `"test"` split of the run's own corpus, read again."""
        if split not in SPLITS:
            raise InputError(f"there is no split {split!r}. Use one of {', '.join(SPLITS)}.")
        return getattr(load_corpus(self._job), split)

    def predict(self, examples: Iterable[Example]) -> Iterator[dict[str, Any]]:
        """Yields a prediction for each tree or pair, in order."""
        remaining, start = iter(examples), 0
        while chunk := list(itertools.islice(remaining, _CHUNK)):
            packed = self._pack(chunk, None, start)
            yield from self._predictor.predictions(packed, self._predictor.outputs(packed), chunk)
            start += len(chunk)

    def evaluate(self, examples: Iterable[Example] | None = None) -> dict[str, Any]:
        """Scores labelled examples; by default the run's test split, or else its dev split."""
        if examples is None:
            corpus = load_corpus(self._job)
            kept = corpus.test or corpus.dev
        else:
            given = list(map(self._task.relabel, examples))
            kept = [example for example in given if example is not None]
            if len(kept) < len(given):
                log.info(f"Left out {len(given) - len(kept):,} examples of a dropped class.")
        packed = self._pack(kept, Targets(self._target.dataset_labels, self._target.per_node))
        return self._predictor.metrics(packed, self._predictor.outputs(packed), kept)

    def forget_gates(self, example: Example) -> list[tuple[Tree, list[float] | None]]:
        """Each tree as the model reads it, with its nodes' forget gates if the cell has them."""
        import keras

        from tf_mtree import layers

        trees = trees_of(shaped(self._job, self._settings, example, place_of(example, 0)))
        kinds = (layers.Recursive, layers.Bidirectional)
        outer = next((layer for layer in self.model.layers if isinstance(layer, kinds)), None)
        layer: Any = getattr(outer, "forward_layer", outer)
        if outer is None or len(layer.cell.state_size) != 2:
            return [(tree, None) for tree in trees]
        batch = self._pack([example], None).batch(keras.ops.zeros([1], "int32"), padded=True)
        inputs = keras.Model(self.model.input, outer.input[0])(batch)
        ids = self._vectorization(layers.JoinPair()(batch) if len(trees) == 2 else batch)
        gates = layer.forget_gates(inputs, ids).numpy().tolist()
        return [(tree, row[: len(tree)]) for tree, row in zip(trees, gates, strict=True)]

    @functools.cached_property
    def _predictor(self) -> Any:
        from tf_mtree.training.predictor import Predictor

        return Predictor(self.model, self._task, self._target)

    @functools.cached_property
    def _vectorization(self) -> Any:
        from tf_mtree.layers import TreeVectorization

        return next(layer for layer in self.model.layers if isinstance(layer, TreeVectorization))

    def _pack(self, examples: list[Example], targets: Targets | None, start: int = 0) -> "Packed":
        from tf_mtree.data.layout import Layout
        from tf_mtree.data.packing import Packed

        layout, ready = Layout(**self.config["layout"]), []
        for position, example in enumerate(examples, start):
            ready.append(shaped(self._job, self._settings, example, place_of(example, position)))
            if not layout.extra_edges and any(tree.extra_edges for tree in trees_of(ready[-1])):
                cause = "the tree has extra_edges, and the run was trained without. Remove them."
                raise InputError(cause, place_of(example, position))
        packed = Packed(ready, targets, layout)
        self._warn_of_unknown_relations(ready)
        return packed

    def _warn_of_unknown_relations(self, examples: list[Example]) -> None:
        if self._warned or self.config["layout"]["edge_features"]:
            return
        if self._settings.cell not in ("multiplicative", "additive", "full"):
            return
        known = set(self._vectorization.get_relations())
        trees = [tree for example in examples for tree in trees_of(example)]
        edges = [
            r
            for t in trees
            for r, parent in zip(t.relations, t.parents, strict=True)
            if parent >= 0
        ]
        unknown = [relation for relation in edges if relation not in known]
        # Schemes share their commonest names: UD and Stanford Dependencies differ in far fewer
        # than half of their edges.
        if len(unknown) > 0.1 * len(edges):
            self._warned = True
            log.warning(
                f"Warning: {len(unknown) / len(edges):.0%} of the relations are unknown to this "
                f"run, such as {sorted(set(unknown))[:5]}. Parse it like the training data."
            )
