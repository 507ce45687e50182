"""Which tensors a batch of trees has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf_mtree.data.field_text import node_texts
from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Example, Pair, Tree, trees_of

SIDES = ("a", "b")
TEXT = ("tokens", "tags", "relations", "extra_relations")  # What `TreeVectorization` makes ids of.
# A batch's key for the tags of nodes without a word. It sorts last, where a model passes over it.
WORDLESS_TAGS = "wordless_tags"
GROUPS = "groups"  # In a training batch, a number for each example's group; -1 for none.
FOLD = "fold"  # In a training batch, each example's fold, whose model must not learn from it.


class Field(NamedTuple):
    """One tensor of a batch, shaped `[batch, nodes or edges, *inner]`."""

    dtype: str
    counted_by: str
    padding: Any
    inner: tuple[int, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The optional parts of a batch. The attributes are the arguments of `Input`."""

    pair: bool = False
    features: int | None = None
    edge_features: int | None = None
    extra_edges: bool = False
    tags: bool = False
    fields: bool = False
    about: int = 0

    @classmethod
    def of(cls, example: Example) -> "Layout":
        """The layout that holds all of one example."""
        trees = trees_of(example)
        first = trees[0]
        return cls(
            pair=isinstance(example, Pair),
            features=None if first.features is None else first.features.shape[1],
            edge_features=None if first.edge_features is None else first.edge_features.shape[1],
            extra_edges=any(tree.extra_edges for tree in trees),
            fields=any(tree.fields for tree in trees),
            about=len(first.about),
        )

    def tensors(self) -> dict[str, Field]:
        """One side's tensors, apart from the counts."""
        fields = {
            "tokens": Field("string", "length", ""),
            "parents": Field("int32", "length", -1),
            "relations": Field("string", "length", ""),
            "levels": Field("int32", "length", 0),
        }
        if self.tags:
            fields["tags"] = Field("string", "length", "")
        if self.fields:
            fields["fields"] = Field("string", "length", "")
        for name in ("features", "edge_features"):
            if size := getattr(self, name):
                fields[name] = Field("float32", "length", 0.0, (size,))
        if self.about:
            fields["about"] = Field("int32", "length", 0, (self.about,))
        if self.extra_edges:
            fields["extra_edges"] = Field("int32", "extra_length", 0, (2,))
            fields["extra_relations"] = Field("string", "extra_length", "")
        return fields

    def counts(self) -> list[str]:
        """The `[batch]` tensors that say how much of each row is real."""
        return ["length", "extra_length"] if self.extra_edges else ["length"]

    def prefixes(self) -> list[str]:
        """What goes before each side's keys where a batch has to be one flat dict."""
        return [f"{side}_" for side in SIDES] if self.pair else [""]

    def nest(self, sides: list[Any]) -> Any:
        """One side as it is, or two under `a` and `b`."""
        return dict(zip(SIDES, sides, strict=True)) if self.pair else sides[0]

    def to_json(self) -> dict[str, Any]:
        """The later parts are left out unless they are set, as in files from before them."""
        return {k: v for k, v in vars(self).items() if v or k not in ("tags", "fields", "about")}

    def check(self, example: Example, place: str) -> None:
        """Refuses an example that lacks a part of this layout, or has one that it lacks."""
        if isinstance(example, Pair) != self.pair:
            found, wanted = ("one tree", "pairs") if self.pair else ("a pair", "single trees")
            raise InputError(f"this is {found}, but {wanted} are needed here.", place)
        for tree in trees_of(example):
            for name in ("features", "edge_features"):
                vectors, size = getattr(tree, name), getattr(self, name)
                if (None if vectors is None else vectors.shape[1]) != size:
                    has = "no" if vectors is None else f"{vectors.shape[1]}-number"
                    needs = f"{size} numbers a node" if size else "none"
                    raise InputError(f"the tree has {has} {name}. Give {needs}.", place)
            if len(tree.about) != self.about:
                raise InputError(other_spans(len(tree.about), self.about), place)


def other_spans(found: int, wanted: int) -> str:
    """The cause and the fix where a tree has another number of marked spans than it must."""
    has = f"the tree has {found or 'no'} marked span{'s' * (found != 1)}"
    if not wanted:
        return f"{has}, and the model or the first example has none. Remove the marks."
    tags = " and ".join(f"<e{number}>...</e{number}>" for number in range(1, wanted + 1))
    return (
        f"{has}, and the model or the first example has {wanted}. Write {tags} in its text, "
        "name the words with --about, or give the tree's `about`."
    )


def tag_token(tag: str) -> str:
    """A tag as it stands among the words."""
    return tag and f"<{tag}>"


def tree_columns(tree: Tree, tags: bool = False, fields: bool = False) -> dict[str, Sequence[Any]]:
    """A tree's values for every field that a layout can have, each flattened."""
    columns: dict[str, Any] = {
        "tokens": tree.tokens,
        "parents": tree.parents,
        "relations": tree.relations,
        "levels": tree.levels,
        "extra_edges": [node for edge in tree.extra_edges for node in edge[:2]],
        "extra_relations": [edge[2] for edge in tree.extra_edges],
    }
    if tags:
        columns["tags"] = list(map(tag_token, tree.tags or [""] * len(tree)))
    if fields:
        columns["fields"] = node_texts(tree)
    if spans := [set(span) for span in tree.about]:
        columns["about"] = [int(node in span) for node in range(len(tree)) for span in spans]
    for name in ("features", "edge_features"):
        if (vectors := getattr(tree, name)) is not None:
            columns[name] = vectors.ravel().tolist()
    return columns
