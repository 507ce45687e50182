"""Settles on the training examples how each field is spelt, and which kind it is."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tf_mtree.data.field_kinds import ID_NAME, find_kinds, listed, samples_of
from tf_mtree.data.field_text import node_texts, spaced
from tf_mtree.errors import InputError
from tf_mtree.formats.options import ID, NUMBER, fits
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.formats.values.keyed_words import is_json, keyed_words
from tf_mtree.formats.values.settling import FieldValues, usual_mark
from tf_mtree.formats.values.spelling import Spelling, Spellings
from tf_mtree.trees.fields import NO_FIELDS, given_in
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

_SURELY_NUMBERS = 0.9  # The share of the words under a key that makes the key a field.
_MOST_COPIES = 4  # Where examples usually come more often, that is how the data is.
_LEAST_DISTINCT = 20


def settle_fields(
    reading: Reading,
    examples: Sequence[Example],
    keep: tuple[str, ...] = (),
    known: Mapping[str, Spelling] | None = None,
) -> tuple[Reading, list[Example]]:
    """Returns the reading with its `fields`, and the examples as it reads them.

    Args:
        reading: With the user's `kinds`, and the transforms that the examples are yet to have.
        examples: Those of training, with their values as they were written.
        keep: Patterns of the fields that are never ids.
        known: The fields of an earlier run, whose weights fit no other fields and kinds.
    """
    found = _spellings(reading, examples, known)
    for pattern in reading.kinds if known is None else ():
        if not any(fits(name, pattern) for name in found):
            names = f"The fields are {listed(list(found))}." if found else "There are none."
            raise InputError(f"--kind {pattern!r} fits no field. {names}")
    fields = {name: spelling for name, spelling in found.items() if spelling}
    takes_json = any(is_json(tree) for example in examples for tree in trees_of(example))
    reading = replace(reading, fields=fields, takes_json=takes_json)
    read = [reading.accepted(example, position) for position, example in enumerate(examples)]
    if fields and known is None:
        kinds = _kinds(reading, read, keep)
        fields = {n: replace(own, kind=kinds.get(spaced(n), own.kind)) for n, own in fields.items()}
        reading = replace(reading, fields=fields)
        read = list(map(reading.as_input, read)) if reading.left_out else read
    trees = (tree for example in read for tree in trees_of(example))
    always = not any(reading.node_fields.isdisjoint(tree.fields or ()) for tree in trees)
    return replace(reading, needs_fields=always), read


def _usual_names(trees: Sequence[Tree]) -> dict[str, str]:
    """Maps names that differ only in case to their commonest, unless a node has two of them."""
    counts = Counter(name for tree in trees for name in tree.fields or ())
    alike = defaultdict(list)
    for name, _ in counts.most_common():
        alike[name.casefold()].append(name)

    def meet(names: list[str], tree: Tree) -> bool:
        columns = (tree.fields or NO_FIELDS).columns
        nodes = [node for name in names if name in columns for node in given_in(columns[name])]
        return len(nodes) > len(set(nodes))

    twins = (names for names in alike.values() if names[1:])
    return {n: names[0] for names in twins if not any(meet(names, t) for t in trees) for n in names}


def _values(
    reading: Reading, examples: Sequence[Example], known: Mapping[str, Spelling] | None
) -> tuple[dict[str, FieldValues], dict[str, FieldValues]]:
    """Collects each field's values, and for each JSON or XML key its words and values."""
    placed = [(t, place_of(e, at)) for at, e in enumerate(examples) for t in trees_of(e)]
    usual, earlier = _usual_names([tree for tree, _ in placed]), Spellings(known or {})
    fields: dict[str, FieldValues] = {}
    keyed: dict[str, FieldValues] = {}

    def of(name: str, among: dict[str, FieldValues]) -> FieldValues:
        name = earlier.name_of(name) if known else usual.get(name, name)
        return among.get(name) or among.setdefault(name, FieldValues(name))

    for tree, place in placed:
        for name, column in (tree.fields or NO_FIELDS).columns.items():
            of(name, fields).add(given_in(column).values(), place)
        for node, key, _ in keyed_words(tree) if reading.number_fields else ():
            if tree.tokens[node] != "#":
                of(key, keyed).add([tree.tokens[node]], place)
    for name in keyed.keys() & fields.keys():
        keyed[name].counts += fields[name].counts
    return fields, keyed


def _spellings(
    reading: Reading, examples: Sequence[Example], known: Mapping[str, Spelling] | None
) -> dict[str, Spelling | None]:
    """Finds each field's spelling. A JSON or XML key that makes no field has `None`."""
    fields, keyed = _values(reading, examples, known)
    mark = usual_mark(both := fields | keyed)
    if known is not None:
        return {
            name: _extended(reading, name, own, fields if own.beside_words else both, mark)
            for name, own in known.items()
        }
    nodes = sum(len(tree) for example in examples for tree in trees_of(example))
    found: dict[str, Spelling | None] = dict.fromkeys(sorted(both))
    for name in found:
        kind = reading.kind_of(name)
        if name in keyed and (kind == NUMBER or keyed[name].are_numbers(_SURELY_NUMBERS)):
            spelling = keyed[name].spelling(kind, mark, True)
            if spelling.kind == NUMBER:
                found[name] = spelling
                continue
        if values := fields.get(name):
            spelling = values.spelling(kind, mark, values.counts.total() < nodes)
            found[name] = replace(spelling, beside_words=name in keyed)
    return found


def _extended(
    reading: Reading,
    name: str,
    earlier: Spelling,
    values: Mapping[str, FieldValues],
    mark: str | None,
) -> Spelling:
    """An earlier run's spelling, with the decimal mark and the further strings of the new data."""
    if reading.kind_of(name) not in (None, earlier.kind):
        cause = f"the earlier run reads {name!r} as {earlier.kind}, and this one must too."
        raise InputError(f"{cause} Leave --kind out.")
    if earlier.kind != NUMBER or name not in values:
        return earlier
    new = values[name].spelling(NUMBER, mark or earlier.decimal, True)
    is_open = new.strings is None or earlier.strings is None
    strings = None if is_open else tuple(sorted({*(earlier.strings or ()), *(new.strings or ())}))
    return replace(earlier, decimal=new.decimal, strings=strings)


def _copies(examples: Sequence[Example], without: Collection[str]) -> list[list[Example]]:
    """Groups the examples that differ only in these fields, or in the order of their nodes."""

    def key(tree: Tree) -> int:
        read = tree.replace(
            fields=tree.fields and tree.fields.only(lambda n: spaced(n) not in without)
        )
        return hash(tuple(sorted(zip(read.tokens, read.levels, node_texts(read), strict=True))))

    groups = defaultdict(list)
    for example in examples:
        groups[tuple(map(key, trees_of(example)))].append(example)
    return list(groups.values())


def _kinds(reading: Reading, examples: Sequence[Example], keep: tuple[str, ...]) -> dict[str, str]:
    """Each field's kind, by its `spaced` name. Copies of examples hide no id."""
    fields = reading.fields or {}
    sure = {n: own.kind for n, own in fields.items() if own.unit or reading.kind_of(n)}
    strings = {spaced(name) for name, own in fields.items() if own.kind != NUMBER}

    def find(among: Sequence[Example]) -> dict[str, str]:
        found = find_kinds(samples_of(among), keep, sure, strings)
        # A number field stays one even if its other strings are the majority once copies are out.
        return {f.name: f.kind if f.name in strings or f.kind == ID else NUMBER for f in found}

    def varies(name: str) -> bool:
        columns = (c for e in examples for t in trees_of(e) for c in (t.fields or {}).items())
        return any(len({*values} - {None}) > 1 for own, values in columns if spaced(own) == name)

    kinds, count = find(examples), len(examples)
    while True:
        ids = {name for name, kind in kinds.items() if kind == ID}
        groups = _copies(examples, ids)
        is_rare = statistics.median(map(len, groups)) <= _MOST_COPIES
        if not (is_rare and _LEAST_DISTINCT <= len(groups) < count):
            return kinds
        count = len(groups)
        for name, kind in find([group[0] for group in groups]).items():
            # A tree's code that alone tells the examples apart is all that there is to learn.
            if (
                kind == ID
                and name not in ids
                and (
                    ID_NAME.search(name)
                    or varies(name)
                    or len(_copies(examples, {*ids, name})) > 0.9 * count
                )
            ):
                kinds[name] = ID
