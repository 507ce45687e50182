"""`tensorflow-datasets` builders that keep the trees. Importing this module registers them.

They are `tree_sst`, `tree_sick`, `tree_snli` and `tree_logic`, with a config for each structure.
See docs/corpora.md.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from tf_mtree.corpora import logic, sick, snli, sst
from tf_mtree.data.layout import Layout, tree_columns
from tf_mtree.errors import InputError
from tf_mtree.formats.source import PathLike
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import TASKS, resolve
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.labels import label_name
from tf_mtree.trees.tree import Example, Label, Tree, trees_of

__all__ = ["TreeLogic", "TreeSick", "TreeSnli", "TreeSst"]

_NO_LABEL = -1


def _configs(task: str) -> list[tfds.core.BuilderConfig]:
    return [tfds.core.BuilderConfig(name=name) for name in TASKS[task].structures]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """These corpora are not on Google Cloud, so it is not asked."""


class _TreeBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Stores the corpus that `mtree train` reads for `TASK`."""

    VERSION = tfds.core.Version("1.0.0")
    TASK: ClassVar[str]
    LABELS: ClassVar[list[Label]]
    SIDES: ClassVar[tuple[str, ...]] = ("a", "b")

    def __init__(
        self,
        *,
        data: PathLike | None = None,
        parser_dir: PathLike | None = None,
        pretokenized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options = {"data": data, "parser_dir": parser_dir, "pretokenized": pretokenized}
        job = Job.of(self.TASK, structure=self.builder_config.name, **options, **self._options())
        self._job, settings = resolve(job)
        self._description = Description(job.task, self._job.structure or "", job.binarize, settings)
        self._source = self._job.to_json()["data"]
        if data is not None and self.info.metadata.get("data", self._source) != self._source:
            other = self.info.metadata["data"] or "the default source"
            cause = f"this was prepared from {other}. Delete it, or give another data_dir."
            raise InputError(cause, self.data_dir)

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        config = download_config or tfds.download.DownloadConfig()
        config = dataclasses.replace(config, try_download_gcs=False)
        super().download_and_prepare(download_config=config, **kwargs)

    def _options(self) -> dict[str, Any]:
        """More options for the job."""
        return {}

    def _more_features(self) -> dict[str, Any]:
        """The features that only this corpus has."""
        return {}

    def _more_values(self, example: Example) -> dict[str, Any]:
        return {}

    @property
    def _layout(self) -> Layout:
        return Layout(extra_edges=self.builder_config.name == "amr")

    def _info(self) -> tfds.core.DatasetInfo:
        tree: dict[str, Any] = dict.fromkeys(self._layout.counts(), np.int32)
        for name, field in self._layout.tensors().items():
            dtype = np.str_ if field.dtype == "string" else np.int32
            tree[name] = tfds.features.Tensor(shape=(None, *field.inner), dtype=dtype)
        features = dict.fromkeys(self.SIDES, tree) | self._more_features()
        features |= {"id": np.str_, "label": self._label_feature()}
        inputs = {side: side for side in self.SIDES} if len(self.SIDES) > 1 else self.SIDES[0]
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=(inputs, "label"),
            metadata=tfds.core.MetadataDict(),
        )

    def _label_feature(self) -> tfds.features.ClassLabel:
        return tfds.features.ClassLabel(names=list(map(label_name, self.LABELS)))

    def _corpus(self) -> Corpus:
        return load_corpus(self._job)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        corpus = self._corpus()
        self.info.metadata["data"] = self._source
        splits = {"train": corpus.train, "validation": corpus.dev, "test": corpus.test}
        return {name: self._generate_examples(examples) for name, examples in splits.items()}

    def _generate_examples(self, examples: Iterable[Example]) -> Iterator[tuple[int, Any]]:
        for position, given in enumerate(examples):
            example = self._description.shaped(given, given.source)
            if example.label not in self.LABELS:
                cause = f"the label {example.label!r} is unknown. Use one of {self.LABELS}."
                raise InputError(cause, given.source)
            values = dict(zip(self.SIDES, map(self._tensors, trees_of(example)), strict=True))
            id = str(position if example.id is None else example.id)
            own = {"id": id, "label": self.LABELS.index(example.label)}
            yield position, values | own | self._more_values(example)

    def _tensors(self, tree: Tree) -> dict[str, Any]:
        columns, counts = tree_columns(tree), (len(tree), len(tree.extra_edges))
        tensors: dict[str, Any] = dict(zip(self._layout.counts(), counts, strict=False))
        for name, field in self._layout.tensors().items():
            dtype = object if field.dtype == "string" else np.int32
            tensors[name] = np.array(columns[name], dtype).reshape(-1, *field.inner)
        return tensors


class TreeSst(_TreeBuilder):
    """The Stanford Sentiment Treebank (Socher et al. 2013). Unlabelled nodes have -1."""

    TASK, LABELS, SIDES = "sst-fine", sst.LABELS, ("tree",)
    BUILDER_CONFIGS = _configs(TASK)

    def _more_features(self) -> dict[str, Any]:
        return {"node_labels": tfds.features.Sequence(self._label_feature())}

    def _more_values(self, example: Example) -> dict[str, Any]:
        (tree,) = trees_of(example)
        labels = tree.node_labels or [None] * len(tree)
        return {"node_labels": [_NO_LABEL if label is None else label for label in labels]}


class TreeSick(_TreeBuilder):
    """SICK (Marelli et al. 2014), with each pair's entailment label and relatedness score."""

    TASK, LABELS = "sick-entailment", sick.LABELS
    BUILDER_CONFIGS = _configs(TASK)

    def _corpus(self) -> Corpus:
        scored = load_corpus(dataclasses.replace(self._job, task="sick-relatedness"))
        self._scores = {p.source: p.label for p in (*scored.train, *scored.dev, *scored.test)}
        return super()._corpus()

    def _more_features(self) -> dict[str, Any]:
        return {"score": np.float32}

    def _more_values(self, example: Example) -> dict[str, Any]:
        return {"score": self._scores[example.source]}


class TreeSnli(_TreeBuilder):
    """SNLI (Bowman et al. 2015), without the pairs that have no gold label."""

    TASK, LABELS = "snli", snli.LABELS
    BUILDER_CONFIGS = _configs(TASK)


class TreeLogic(_TreeBuilder):
    """Pairs of formulas (Bowman, Manning and Potts 2015). `size` is the bin, from 0 to 12."""

    TASK, LABELS = "logic", logic.LABELS
    BUILDER_CONFIGS = _configs(TASK)

    def _options(self) -> dict[str, Any]:
        return {"max_size": logic.LAST_BIN}

    def _more_features(self) -> dict[str, Any]:
        return {"size": np.int32}

    def _more_values(self, example: Example) -> dict[str, Any]:
        return {"size": logic.size_bin(example)}
