"""What a model must know of its task to read examples and to answer for them."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tf_mtree import migrations
from tf_mtree.data.field_kinds import listed
from tf_mtree.data.field_text import spaced
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target
from tf_mtree.recipes.objective import Objective
from tf_mtree.recipes.settings import MAX_ALIGNED_NODES, ORDERED_CELLS, Settings
from tf_mtree.tasks.registry import TASKS, objective_of
from tf_mtree.trees import transforms
from tf_mtree.trees.abstract_code import abstract_code
from tf_mtree.trees.keys import hash_of
from tf_mtree.trees.tree import Example, Tree, place_of, require_example, trees_of

if TYPE_CHECKING:
    from tf_mtree.data.packing import Packed

log = logging.getLogger(__name__)

_MOST_NAMED = 1000  # A server's callers could fill its memory and its log with new names.


def origin_of(example: Example, position: int) -> dict[str, Any]:
    """The keys that lead from an answer back to its input."""
    named = {} if example.id is None else {"id": example.id}
    return named | {"source": place_of(example, position)}


@dataclass(frozen=True)
class Description:
    """The attributes are keys of a run's `config.json`. A model and an export carry them too."""

    task: str
    structure: str
    binarize: bool
    settings: Settings
    target: Target = field(default_factory=Target)
    layout: Layout = field(default_factory=Layout)
    parser: dict[str, Any] | None = None  # Only if one was named, or made the training trees.
    reading: Reading = field(default_factory=Reading)
    fields: Mapping[str, str] = field(default_factory=dict)  # Those of training, with their kinds.
    _named: set[str | None] = field(default_factory=set, init=False, compare=False, repr=False)

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Description":
        """Takes what it needs from a config."""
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
        )

    def to_json(self) -> dict[str, Any]:
        """The reverse of `from_json`."""
        version = {"format_version": migrations.FORMAT_VERSION}
        parts = {"layout": self.layout.to_json(), "reading": self.reading.to_json()}
        parts |= {"settings": self.settings.to_json(), "target": self.target.to_json()}
        own = {name: value for name, value in vars(self).items() if name != "_named"}
        return version | own | parts

    @property
    def objective(self) -> Objective:
        """The dev metric that picks the best epoch."""
        return objective_of(self.task, self.settings, self.target)

    def shaped(self, example: Example, place: str) -> Example:
        """An example in the structure that the model reads."""
        try:
            example = self.reading.as_input(example)  # It may be one that no `Reading` has read.
            for tree in trees_of(example):
                if self.fields or tree.fields:
                    self._name_strange_fields(tree, place)
            if isinstance(example, Tree):
                return self._shaped(example)
            a, b = self._shaped(example.a), self._shaped(example.b)
        except InputError as error:
            raise InputError(error.cause, place) from None
        return example if a is example.a and b is example.b else example.replace(a=a, b=b)

    def _name_strange_fields(self, tree: Tree, place: str) -> None:
        """Each once. A misspelt name would otherwise pass for a missing value."""
        names = set(map(spaced, tree.fields or ()))
        new = sorted(names - self.fields.keys() - self._named)
        if new and len(self._named) < _MOST_NAMED:
            log.warning(
                f"{place}: Warning: ignoring fields that the model has not learned: {listed(new)}."
            )
            self._named.update(new)
        is_blank = names.isdisjoint(self.fields) and not any(tree.tokens) and tree.features is None
        if self.fields and is_blank and None not in self._named:
            known = listed(list(self.fields))
            log.warning(f"{place}: Warning: the tree has none of the model's fields, {known}.")
            self._named.add(None)

    def _shaped(self, tree: Tree) -> Tree:
        settings = self.settings
        tree = abstract_code(tree) if settings.abstract_code else tree
        tree = TASKS[self.task].shape(tree, self.structure)
        tree = transforms.binarize(tree) if self.binarize else tree
        if settings.cell in ORDERED_CELLS:
            parents = Counter([*tree.parents, *(edge[1] for edge in tree.extra_edges)])
            if (most := max(parents.values())) > settings.arity:
                raise InputError(
                    f"a node has {most} children, and {settings.cell} takes "
                    f"{settings.arity}. Binarise the trees, by training with --binarize."
                )
        if self.reading.encoder and tree.features is not None:
            raise InputError("the tree has features, and the encoder gives those. Remove its own.")
        if settings.attention and len(tree) > MAX_ALIGNED_NODES:
            raise InputError(
                f"the tree has {len(tree):,} nodes, and attention takes {MAX_ALIGNED_NODES:,}. "
                "Split it, or train with attention=0."
            )
        return tree

    def pack(
        self, examples: Iterable[Any], labelled: bool = True, training: bool = False, start: int = 0
    ) -> "Packed":
        """Shapes and packs examples. `start` is the first one's position, for errors."""
        from tf_mtree.data.encoded import Encoded
        from tf_mtree.data.packing import Packed

        target = self.target
        at_nodes = training and self.settings.supervise_nodes and not target.per_node

        groups = []

        def ready() -> Iterator[Example]:
            for position, given in enumerate(examples, start):
                require_example(given, position)
                example = self.shaped(given, place := place_of(given, position))
                if self.layout.pair and isinstance(example, Tree) and not labelled:
                    cause = "this is one tree, but pairs are needed here."
                    raise InputError(f"{cause} `embed` and `nearest` take single trees.", place)
                if not self.layout.extra_edges and any(t.extra_edges for t in trees_of(example)):
                    cause = (
                        "the tree has extra_edges, and the run was trained without. Remove them."
                    )
                    raise InputError(cause, place)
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

    def by_example(self, packed: "Packed", outputs: np.ndarray, examples: Sequence[Any]) -> Any:
        """A per-node model's rows, cut into trees. Any other's stay as they are."""
        if not self.target.per_node:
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
    ) -> Iterator[dict[str, Any]]:
        """What `mtree predict` prints, given `by_example`."""
        head = self.target.head
        for position, (example, output) in enumerate(zip(examples, outputs, strict=True), start):
            prediction = origin_of(example, position)
            if not self.target.per_node:
                yield prediction | {head.key: head.answer(output)} | head.details(output)
                continue
            prediction["node_labels"] = list(map(head.answer, output))
            for details in map(head.details, output) if probabilities else ():
                for name, value in details.items():
                    prediction.setdefault(f"node_{name}", []).append(value)
            yield prediction


def _labelled_at_root(tree: Example) -> Example:
    """The model answers at the root, so the root has to learn the tree's label."""
    if not isinstance(tree, Tree) or tree.label is None or isinstance(tree.label, tuple):
        return tree
    labels = list(tree.node_labels or [None] * len(tree))
    if labels[tree.root] == tree.label:
        return tree
    labels[tree.root] = tree.label
    return tree.replace(node_labels=labels)
