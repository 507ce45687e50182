"""From a tree as it was read to the tree that a model takes."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tf_mtree.data.field_kinds import listed
from tf_mtree.data.field_text import spaced
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading, without_known_fields
from tf_mtree.parts.catalog import MAX_ALIGNED_NODES, ORDERED_CELLS
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.registry import TASKS
from tf_mtree.trees import transforms
from tf_mtree.trees.abstract_code import abstract_code
from tf_mtree.trees.tree import Tree

log = logging.getLogger(__name__)

_MOST_NAMED = 1000  # A server's callers could fill its memory and its log with new names.


@dataclass(frozen=True)
class Shaping:
    """All besides the `Reading` that decides which tensors a tree becomes."""

    task: str
    structure: str
    binarize: bool
    abstract_code: bool | str
    read_tags: bool  # Batches apply this one.

    def __call__(self, tree: Tree) -> Tree:
        if self.abstract_code:
            tree = abstract_code(tree, bodies=self.abstract_code == "bodies")
        tree = TASKS[self.task].shape(tree, self.structure)
        return transforms.binarize(tree) if self.binarize else tree


def require_fit(tree: Tree, settings: Settings, has_encoder: bool) -> None:
    """Refuses a shaped tree that the model's parts cannot take."""
    if settings.cell in ORDERED_CELLS:
        parents = Counter([*tree.parents, *(edge[1] for edge in tree.extra_edges)])
        if (most := max(parents.values())) > settings.arity:
            raise InputError(
                f"a node has {most} children, and {settings.cell} takes "
                f"{settings.arity}. Binarise the trees, by training with --binarize."
            )
    if has_encoder and tree.features is not None:
        raise InputError("the tree has features, and the encoder gives those. Remove its own.")
    if settings.attention and len(tree) > MAX_ALIGNED_NODES:
        raise InputError(
            f"the tree has {len(tree):,} nodes, and attention takes {MAX_ALIGNED_NODES:,}. "
            "Split it, or train with attention=0."
        )


class LearnedFields:
    """Deals with the fields of a tree that a model has not learned.

    Args:
        names: Those that it has.
        reading: The model's.
    """

    def __init__(self, names: Collection[str], reading: Reading) -> None:
        self._names, self._reading = names, reading
        self._reported: set[str] = set()

    def require_some(self, tree: Tree) -> None:
        """Refuses a tree whose nodes hold nothing, where the reading cannot tell that itself."""
        reading = self._reading
        if reading.fields is not None or any(tree.tokens) or tree.features is not None:
            return
        own = [name for name in self._names if not reading.is_context(name)]
        if own and all(map(reading.is_context, tree.fields or ())):
            raise without_known_fields(tree, own)

    def only(self, tree: Tree, place: str) -> Tree:
        """A tree without the others, each of which is named once, since it may be misspelt.

        A tree is refused if they are all that its nodes have.
        """
        reading, fields = self._reading, tree.fields
        if not fields or not (others := {n for n in fields if spaced(n) not in self._names}):
            return tree
        own = {name for name in fields if not reading.is_context(name)}
        has_nothing_else = not any(tree.tokens) and tree.features is None
        is_foreign = own and own <= others and own.isdisjoint(reading.fields or ())
        if has_nothing_else and is_foreign and (self._names or reading.raw_text):
            raise without_known_fields(tree, list(self._names) or ["tokens"])
        if len(self._reported) < _MOST_NAMED and (new := sorted(others - self._reported)):
            cause = f"ignoring fields that the model has not learned: {listed(new)}."
            log.warning(f"{place}: Warning: {cause}")
            self._reported.update(new)
        if reading.fields is None:  # Its bag of words may have been fitted with them.
            return tree
        return tree.replace(fields=fields.only(lambda name: name not in others))
