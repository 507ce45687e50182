"""`Domain`: a summary of the training inputs, which says why a new input is unfamiliar."""

import base64
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tf_mtree.data.domain.traits import ANY, FIELD, OPERATOR, TOKEN, Traits, term_hash
from tf_mtree.formats.options import TEXT
from tf_mtree.trees.tree import Example, trees_of

_LEAST_UNKNOWN = 3  # A short input is all unknown words by chance.
_MOST_REASONS, _MOST_QUOTED, _LONGEST_QUOTE = 10, 3, 40


@dataclass(frozen=True)
class Domain:
    """What a model was trained on. All its attributes are plain JSON, and of a bounded size.

    Attributes:
        most_nodes: In one tree.
        height: The greatest of a tree.
        tolerances: For each vocabulary, the share of a tree's terms that may be unknown. It is 0
            where training seems to have had them all, as with operators.
        hashes: Those of the known terms, from `packed_hashes`.
        type_field: The category field that best tells what a node is, such as a plan's operator.
        ranges: By type of node and by field, the least and the greatest number.
        required: By place and type of node, the fields that every such node had.
    """

    most_nodes: int
    height: int
    tolerances: Mapping[str, float]
    hashes: str
    type_field: str
    ranges: Mapping[str, Mapping[str, Sequence[float]]]
    required: Mapping[str, Mapping[str, Sequence[str]]]

    @functools.cached_property
    def known(self) -> frozenset[int]:
        """The `term_hash` of each known term."""
        return frozenset(np.frombuffer(base64.b64decode(self.hashes), "<u4").tolist())

    def reasons(self, example: Example, fields: Mapping[str, str]) -> list[str]:
        """Says how an example is unlike the training data. `fields` has the fields' kinds."""
        trees, found = trees_of(example), list[str]()
        for side, tree in zip(("in a, ", "in b, ") if trees[1:] else [""], trees, strict=True):
            traits = Traits(tree, fields)
            types = traits.types(self.type_field)
            every = itertools.chain(
                self._size(traits),
                self._numbers(traits, types),
                self._terms(traits, fields),
                self._gaps(traits, types),
            )
            found += (side + reason for reason in itertools.islice(every, _MOST_REASONS))
        return found

    def _size(self, traits: Traits) -> Iterator[str]:
        if (nodes := len(traits.tree)) > 2 * self.most_nodes:
            yield f"the tree has {nodes:,} nodes; training had at most {self.most_nodes:,}"
        if (levels := traits.tree.height + 1) > 2 * (most := self.height + 1):
            yield f"the tree has {levels:,} levels; training had at most {most:,}"

    def _numbers(self, traits: Traits, types: list[str]) -> Iterator[str]:
        """Names each field once for each side. A number is far out if it doubles the range.

        A type of node has its own range, since one huge join would hide scans of any size.
        """
        found: dict[tuple[str, str], tuple[float, float, str]] = {}
        for (own, name), (least, greatest) in traits.ranges(types).items():
            low, high = self.ranges.get(own, {}).get(name, (least, greatest))
            where = f" where {self.type_field} is {_quoted([own])}" * (own != ANY)
            if greatest > high + (high - low):
                found.setdefault((name, "most"), (greatest, high, where))
            # Sizes can also be far out by being nearer to 0.
            if least < low - (high - low) or (own == ANY and 0 < low > 10 * least):
                found.setdefault((name, "least"), (least, low, where))
        for (name, side), (number, end, where) in found.items():
            yield f"{name} is {_number(number)}; training had at {side} {_number(end)}{where}"

    def _terms(self, traits: Traits, fields: Mapping[str, str]) -> Iterator[str]:
        for vocabulary, terms in traits.terms().items():
            if (tolerance := self.tolerances.get(vocabulary)) is None:
                continue
            new = sorted(term for term in terms if term_hash(vocabulary, term) not in self.known)
            name = vocabulary.removeprefix(FIELD)
            if new and not tolerance:
                what = f"the {TOKEN if vocabulary == OPERATOR else name}{'s' * (len(new) > 1)}"
                what = name if vocabulary.startswith(FIELD) else what
                yield f"training never had {what} {_quoted(new)}"
            elif unknown_share(new, terms) > tolerance:
                new, count = words_among(new), len(words_among(terms))
                what = f"{'words' if fields.get(name) == TEXT else 'values'} of {name}"
                what = what if vocabulary.startswith(FIELD) else f"{name}s".replace(TOKEN, "word")
                yield f"{len(new):,} of the {count:,} {what} are unknown: {_quoted(new)}"

    def _gaps(self, traits: Traits, types: list[str]) -> Iterator[str]:
        """Names each missing field once, for the first type of node that always had it."""
        named = set[str]()
        for (place, own), nodes in traits.places(types).items() if self.required else ():
            names = (n for n in self.required.get(place, {}).get(own, ()) if n not in named)
            if lacking := [name for name in names if not traits.all_have(nodes, name)]:
                named.update(lacking)
                node = "the root" if place == "root" else "a node"
                node += f" whose {self.type_field} is {_quoted([own])}" * (own != ANY)
                yield f"{node} lacks {_quoted(lacking)}, which such a node always had in training"


def words_among(terms: Collection[str]) -> list[str]:
    """The terms that are more than punctuation, which any language has."""
    return list(filter(re.compile(r"\w").search, terms))


def unknown_share(new: Collection[str], terms: Collection[str]) -> float:
    """The share of a tree's words that are `new`, or 0 if those are few."""
    count = len(words_among(new))
    return count / len(words_among(terms)) if count >= _LEAST_UNKNOWN else 0.0


def packed_hashes(hashes: Collection[int]) -> str:
    """Hashes as one string, which takes a config a line and not thousands."""
    return base64.b64encode(np.array(sorted(hashes), "<u4").tobytes()).decode()


def _number(value: float) -> str:
    """`120,515` and `1e9`."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:,.7g}")


def _quoted(terms: Sequence[str]) -> str:
    more = f" and {len(terms) - _MOST_QUOTED:,} more" if len(terms) > _MOST_QUOTED else ""
    return ", ".join(repr(term[:_LONGEST_QUOTE]) for term in terms[:_MOST_QUOTED]) + more
