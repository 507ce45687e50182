"""Finds the `Domain` of the training examples.

How often ordinary input will have an unknown term is estimated by leaving each group of examples
out in turn. So a new operator is reported, and a new name in a sentence is not.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tf_mtree.data.domain.domain import Domain, packed_hashes, unknown_share
from tf_mtree.data.domain.node_types import NodeTypes, find_type_field, group_key
from tf_mtree.data.domain.traits import FIELD, OPERATOR, TOKEN, Traits, term_hash
from tf_mtree.formats.options import TEXT
from tf_mtree.trees.tree import Example, trees_of

MOST_TERMS = 2**15
_MOST_CLOSED = 2000  # The terms of a vocabulary that may count as complete.
_MOST_SAMPLED = 2000
_FALSE_ALARMS = 0.03  # The share of the groups that complete vocabularies may report in all.
_MOST_NEW = 0.08  # The share of the groups with such terms that one of them may report.
_USUAL = 0.99  # The share of the trees that any other vocabulary has to pass.


def _tolerances(
    sample: Sequence[Example],
    fields: Mapping[str, str],
    shared: set[int],
    closable: set[str],
    main: str,
) -> dict[str, float]:
    """Finds the `Domain`'s attribute.

    Args:
        sample: Of the training examples.
        fields: The kind of each field.
        shared: The terms that would be known without any one group.
        closable: The vocabularies that may count as complete.
        main: That of the nodes' types, which comes first.
    """
    shares: dict[str, list[float]] = defaultdict(list)
    alarms: dict[str, set[Any]] = defaultdict(set)
    holders: dict[str, set[Any]] = defaultdict(set)
    for position, example in enumerate(sample):
        group = group_key(example, position)
        for tree in trees_of(example):
            for name, terms in Traits(tree, fields).terms().items():
                new = [term for term in terms if term_hash(name, term) not in shared]
                shares[name].append(unknown_share(new, terms))
                alarms[name].update([group] * bool(new))
                holders[name].add(group)
    found = {n: max(0.5, float(np.quantile(own, _USUAL))) for n, own in shares.items()}
    reported, groups = set[Any](), len(set().union(*holders.values()))
    # Half an alarm more, since a field that few groups have may have had none by chance.
    rates = {n: (len(alarms[n]) + 0.5) / len(holders[n]) for n in closable & found.keys()}
    for name in sorted(rates, key=lambda name: (name != main, rates[name], name)):
        room = max(len(reported), _FALSE_ALARMS * groups)
        if rates[name] <= _MOST_NEW and (name == main or len(reported | alarms[name]) <= room):
            reported |= alarms[name]
            found[name] = 0.0
    if found.get(OPERATOR) or not found.get(TOKEN):  # The tokens' check covers them.
        found.pop(OPERATOR, None)
    return found


def find_domain(
    examples: Iterable[Example],
    sample: Sequence[Example],
    fields: Mapping[str, str],
    unread: Collection[str] = (),
    earlier: Domain | None = None,
) -> Domain:
    """Summarises the training examples in one pass.

    Args:
        examples: All of them, as they were read.
        sample: Those that memory holds.
        fields: The kind of each field that the model has.
        unread: The vocabularies that the model does not look at.
        earlier: That of the run which the model starts from, and which it has learned too.
    """
    sample = sample[:: -(-len(sample) // _MOST_SAMPLED)]
    types = NodeTypes(earlier.type_field if earlier else find_type_field(sample, fields))
    most_nodes, height = (earlier.most_nodes, earlier.height) if earlier else (0, 0)
    counts: dict[str, Counter[str]] = defaultdict(Counter)  # Of the groups beyond the first.
    first_groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for position, example in enumerate(examples):
        group = group_key(example, position)
        for tree in trees_of(example):
            traits = Traits(tree, fields)
            most_nodes, height = max(most_nodes, len(tree)), max(height, tree.height)
            for name, terms in traits.terms().items():
                first = first_groups[name].setdefault
                counts[name].update([term for term in terms if first(term, group) != group])
            if fields or tree.features is not None:
                types.add(traits, group)
    names = sorted(first_groups.keys() - {*unread}, key=lambda n: (len(first_groups[n]), n))
    room = np.cumsum([len(first_groups[name]) for name in names])
    small = {name for name, total in zip(names, room, strict=True) if total <= _MOST_CLOSED}
    ranked = sorted(
        (name not in small, -counts[name][term], term_hash(name, term))
        for name in names
        for term in first_groups[name]
    )
    before = earlier.known if earlier else frozenset()
    known = {*list(dict.fromkeys([*(row[2] for row in ranked), *sorted(before)]))[:MOST_TERMS]}
    shared = known & (before | {term for _, count, term in ranked if count})
    closable = small - {FIELD + name for name, kind in fields.items() if kind == TEXT}
    tolerances = _tolerances(sample, fields, shared, closable, FIELD + types.field)
    return Domain(
        most_nodes,
        height,
        {name: tolerances[name] for name in sorted(tolerances.keys() - {*unread})},
        packed_hashes(known),
        types.field,
        types.ranges(earlier.ranges if earlier else {}),
        types.still_required(earlier.required) if earlier else types.required(),
    )
