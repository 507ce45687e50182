"""The terms, numbers and kinds of nodes in a tree, which training and prediction find alike."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tf_mtree.data.field_text import number_in, spaced, value_text, words_in
from tf_mtree.formats.options import CATEGORY, NUMBER, TEXT
from tf_mtree.trees.fields import NO_FIELDS, given_in
from tf_mtree.trees.tree import Tree

# The vocabularies. That of a field has the field's name after `FIELD`.
TOKEN, OPERATOR, TAG, RELATION, FIELD = "token", "operator", "tag", "relation", "field "
ANY = ""  # The type that all nodes are of, besides their own.
LARGEST = 1e100  # Greater numbers count as this one, whose square is still finite.
_MOST_FEATURES = 64  # Wider vectors are embeddings, whose single numbers tell nothing.


def term_hash(vocabulary: str, term: str) -> int:
    """A term's 32 bits, which every process agrees on. An operator is known if the token is."""
    text = f"{TOKEN if vocabulary == OPERATOR else vocabulary}\t{term}"
    return zlib.crc32(text.encode(errors="surrogatepass"))


class Traits:
    """Looks at one tree, in a time that follows its size.

    Args:
        tree: As it was read.
        kinds: The kind of each field that the model has.

    Attributes:
        values: Those of each such field, by node.
    """

    def __init__(self, tree: Tree, kinds: Mapping[str, str]) -> None:
        self.tree, self._kinds = tree, kinds
        columns = ((spaced(name), c) for name, c in (tree.fields or NO_FIELDS).columns.items())
        read = (NUMBER, CATEGORY, TEXT)
        self.values = {name: given_in(c) for name, c in columns if kinds.get(name) in read}

    def terms(self) -> dict[str, set[str]]:
        """The distinct terms of each vocabulary. An operator is the token of an inner node."""
        tree, root = self.tree, self.tree.root
        relations = {*tree.relations[:root], *tree.relations[root + 1 :]}
        relations.update(edge[2] for edge in tree.extra_edges)
        found = {
            TOKEN: set(tree.tokens),
            OPERATOR: {tree.tokens[node] for node in tree.parents if node >= 0},
            TAG: {tag for word, tag in zip(tree.tokens, tree.tags or (), strict=False) if not word},
            RELATION: {name for name in relations if not name.isdigit()},  # No siblings' places.
        }
        for name, values in self.values.items():
            if (kind := self._kinds[name]) != NUMBER:
                terms = set(map(value_text, set(values.values())))
                if kind == TEXT:  # Its constants are new all the time.
                    terms = {word for word in words_in(" ".join(terms)) if not word.isdigit()}
                found[FIELD + name] = terms
        return {name: own for name, given in found.items() if (own := given - {""})}

    def numbers(self) -> Iterator[tuple[str, dict[int, float]]]:
        """Yields each number field that has numbers, with those by node."""
        for name, values in self.values.items():
            given = values.items() if self._kinds[name] == NUMBER else ()
            if found := {node: x for node, value in given if (x := number_in(value)) is not None}:
                if max(map(abs, found.values())) > LARGEST:
                    found = {node: min(max(x, -LARGEST), LARGEST) for node, x in found.items()}
                yield name, found

    def types(self, type_field: str) -> list[str]:
        """Each node's value of a category field, or `ANY`."""
        values = self.values.get(type_field, {})
        return [value_text(values.get(node)) for node in range(len(self.tree))]

    def ranges(self, types: list[str]) -> dict[tuple[str, str], tuple[float, float]]:
        """The least and the greatest number by type and field, with `ANY` after a field's types."""
        found: dict[tuple[str, str], list[float]] = defaultdict(list)
        for name, numbers in self.numbers():
            for node, number in numbers.items():
                if types[node] != ANY:
                    found[types[node], name].append(number)
            found[ANY, name] = list(numbers.values())
        if (rows := self.tree.features) is not None and rows.shape[1] <= _MOST_FEATURES:
            found |= {(ANY, f"feature {at}"): column for at, column in enumerate(rows.T.tolist())}
        return {key: (min(numbers), max(numbers)) for key, numbers in found.items()}

    def places(self, types: list[str]) -> dict[tuple[str, str], set[int]]:
        """Groups the nodes by place, which is `"root"` or `"other"`, and by type."""
        found = defaultdict(set)
        for node, parent in enumerate(self.tree.parents):
            place = "root" if parent < 0 else "other"
            found[place, ANY].add(node)
            found[place, types[node]].add(node)
        return found

    def all_have(self, nodes: set[int], name: str) -> bool:
        """Whether each of these nodes has a field."""
        return name in self.values and self.values[name].keys() >= nodes
