"""What a model must know of its task to read examples and to answer for them."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tf_mtree import migrations
from tf_mtree.data.domain.domain import Domain
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.entries import each_tree
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.registry import TASKS, objective_of
from tf_mtree.tasks.shaping import LearnedFields, Shaping, require_fit
from tf_mtree.trees.keys import hash_of
from tf_mtree.trees.tree import Example, Tree, place_of, require_example, trees_of

if TYPE_CHECKING:
    from tf_mtree.data.packing import Packed


def origin_of(example: Example, position: int) -> dict[str, Any]:
    """The keys that lead from an answer back to its input."""
    named = {} if example.id is None else {"id": example.id}
    return named | {"source": place_of(example, position)}


@dataclass(frozen=True)
class Description:
    """A model's task, settings, inputs and head. Runs, models and exports all store it."""

    task: str
    structure: str
    binarize: bool
    settings: Settings
    target: Target = field(default_factory=Target)
    layout: Layout = field(default_factory=Layout)
    parser: dict[str, Any] | None = None  # Only if one was named, or made the training trees.
    reading: Reading = field(default_factory=Reading)
    fields: Mapping[str, str] = field(default_factory=dict)  # Those of training, with their kinds.
    domain: Domain | None = None  # What the training inputs were like, if that was stored.

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Description":
        """Builds a description from the keys that it has in a config."""
        config = migrations.upgrade_description(config)
        if config["task"] not in TASKS:
            raise InputError(f"there is no task {config['task']!r}.")
        return cls(
            config["task"],
            config["structure"],
            config["binarize"],
            settings=Settings(**config["settings"]),
            target=Target.from_json(config["target"]) if "target" in config else Target(),
            layout=Layout(**config.get("layout", {})),
            parser=config.get("parser"),
            reading=Reading.from_json(config["reading"]),
            fields=config.get("fields", {}),
            domain=Domain(**config["domain"]) if config.get("domain") else None,
        )

    def to_json(self) -> dict[str, Any]:
        """The reverse of `from_json`."""
        version = {"format_version": migrations.FORMAT_VERSION}
        parts = {"layout": self.layout.to_json(), "reading": self.reading.to_json()}
        parts |= {"settings": self.settings.to_json(), "target": self.target.to_json()}
        parts |= {"domain": dataclasses.asdict(self.domain)} if self.domain else {}
        own = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return version | own | parts

    @property
    def objective(self) -> Objective:
        """The dev metric that picks the best epoch."""
        return objective_of(self.task, self.settings, self.target)

    @functools.cached_property
    def shaping(self) -> Shaping:
        """What is done to each tree after it has been read."""
        own = (self.settings.abstract_code, self.settings.read_tags)
        return Shaping(self.task, self.structure, self.binarize, *own)

    @functools.cached_property
    def _learned_fields(self) -> LearnedFields:
        return LearnedFields(self.fields, self.reading)

    def shaped(self, example: Example, place: str, is_whole: bool = False) -> Example:
        """Any example in the structure that the model reads. `is_whole` is as for `as_input`."""

        def shape(tree: Tree) -> Tree:
            if is_whole:
                self._learned_fields.require_some(tree)
            tree = self.shaping(self._learned_fields.only(tree, place))
            require_fit(tree, self.settings, bool(self.reading.encoder))
            return tree

        try:
            return each_tree(self.reading.as_input(example, is_whole), shape)
        except InputError as error:
            raise InputError(error.cause, place) from None

    def unfamiliar(self, example: Example) -> dict[str, list[str]]:
        """A prediction's key `unfamiliar`, if the example, as it was read, is unlike training."""
        reasons = self.domain.reasons(example, self.fields) if self.domain else None
        return {"unfamiliar": reasons} if reasons else {}

    def _require_layout(self, example: Example, place: str, labelled: bool) -> None:
        if self.layout.pair and isinstance(example, Tree) and not labelled:
            cause = "this is one tree, but pairs are needed here."
            raise InputError(f"{cause} `embed` and `nearest` take single trees.", place)
        if not self.layout.extra_edges and any(tree.extra_edges for tree in trees_of(example)):
            cause = "the tree has extra_edges, and the run was trained without. Remove them."
            raise InputError(cause, place)

    def pack(
        self,
        examples: Iterable[Any],
        labelled: bool = True,
        training: bool = False,
        start: int = 0,
        edited: bool = False,
        scoring: bool = False,
    ) -> "Packed":
        """Shapes examples, and packs them into arrays.

        Args:
            examples: Trees or pairs.
            labelled: Whether to pack their labels too.
            training: Whether they are for training, which may need their groups and node labels.
            start: The first one's position, for errors.
            edited: Whether they lack parts on purpose, and so may be left without any field.
            scoring: Whether a class that the head lacks is packed as a mistake, and is no error.
        """
        from tf_mtree.data.encoded import Encoded
        from tf_mtree.data.packing import Packed

        target = dataclasses.replace(self.target, scoring=scoring)
        at_nodes = training and self.settings.supervise_nodes and not target.per_node
        groups, is_whole = [], not (labelled or edited)

        def ready() -> Iterator[Example]:
            for position, given in enumerate(examples, start):
                require_example(given, position)
                example = self.shaped(given, place := place_of(given, position), is_whole)
                self._require_layout(example, place, labelled)
                group = target.head.group_of(given) if training else None
                groups.append(-1 if group is None else hash_of(group) >> 1)
                yield _labelled_at_root(example) if at_nodes else example

        target = dataclasses.replace(target, per_node=True) if at_nodes else target
        encoder = self.reading.text_encoder
        parts = (ready(), target if labelled else None, self.layout)
        packed = Encoded(*parts, encoder) if encoder else Packed(*parts)
        if not target.per_node and max(groups) >= 0:
            packed.groups = np.array(groups, "int64")
        return packed.reading_tags() if self.settings.read_tags else packed

    def metrics(self, packed: "Packed", outputs: np.ndarray, examples: Sequence[Example]) -> Any:
        """Scores a model's outputs against the labels in `packed`."""
        truth, given = packed.truth()
        if not given.any():
            raise InputError("no node has a label, so there is nothing to score.")
        head, truth, outputs = self.target.head, truth[given], outputs[given]
        metrics = head.metrics(truth, outputs)
        if not self.target.per_node:
            metrics |= head.group_metrics(truth, outputs, [example.group for example in examples])
        if group := TASKS[self.task].group:
            bins, right = (
                np.array(list(map(group, examples))),
                np.isnan(head.faults(truth, outputs)),
            )
            metrics["by_size"] = {str(b): float(right[bins == b].mean()) for b in np.unique(bins)}
        return metrics

    def by_example(
        self, packed: "Packed", outputs: np.ndarray | None, examples: Sequence[Any]
    ) -> Any:
        """A per-node model's rows, cut into trees. Any other's stay as they are."""
        if outputs is None or not self.target.per_node:
            return outputs
        # Binarising puts its new nodes after those that the user gave.
        parts = np.split(outputs, np.cumsum(packed.longest)[:-1])
        return [part[: len(tree)] for part, tree in zip(parts, examples, strict=True)]

    def predictions(
        self,
        outputs: Iterable[np.ndarray],
        examples: Sequence[Example],
        probabilities: bool = False,
        start: int = 0,
        intervals: Sequence[np.ndarray] | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Yields the line that `mtree predict` prints for each output of `by_example`."""
        head = self.target.head
        for position, (example, output) in enumerate(zip(examples, outputs, strict=True), start):
            prediction, unfamiliar = origin_of(example, position), self.unfamiliar(example)
            ends = None if intervals is None else intervals[position - start]
            interval = {} if ends is None else {"interval": _listed(ends)}
            if not self.target.per_node:
                answer = {head.key: head.answer(output)} | interval | head.details(output)
                yield prediction | answer | unfamiliar
                continue
            prediction |= {"node_labels": list(map(head.answer, output))} | interval
            for details in map(head.details, output) if probabilities else ():
                for name, value in details.items():
                    prediction.setdefault(f"node_{name}", []).append(value)
            yield prediction | unfamiliar


def _listed(values: np.ndarray) -> list[Any]:
    """An array as nested lists. By way of text, each number gets its shortest decimal."""
    return values.astype(str).astype(float).tolist()


def _labelled_at_root(tree: Example) -> Example:
    """The model answers at the root, so the root has to learn the tree's label."""
    if not isinstance(tree, Tree) or tree.label is None or isinstance(tree.label, tuple):
        return tree
    labels = list(tree.node_labels or [None] * len(tree))
    if labels[tree.root] == tree.label:
        return tree
    labels[tree.root] = tree.label
    return tree.replace(node_labels=labels)
