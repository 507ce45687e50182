"""Stops a run in which one field gives the label away, as a measured time or a class name does."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf_mtree.data.field_kinds import ID, NUMBER, FieldKind, listed
from tf_mtree.data.field_text import number_in, spaced, value_text
from tf_mtree.errors import InputError
from tf_mtree.heads.target import Target
from tf_mtree.splits.key import InputKey
from tf_mtree.trees.fields import Value, is_dropped
from tf_mtree.trees.labels import score_of
from tf_mtree.trees.tree import Example, trees_of

_LEAST_CORRELATION, _MOST_ERRORS, _LEAST_COVERAGE = 0.99, 0.03, 0.9
# How many labels must differ from the commonest, so that a perfect fit is no chance. A measure
# may also divide a few examples into their classes by its nature, so there it takes more.
_LEAST_EVIDENCE, _LEAST_FOR_THRESHOLDS = 15, 60
_MOST_ROWS = 20_000


def _rows(example: Example, per_node: bool) -> Iterator[tuple[Any, dict[tuple[str, int], Value]]]:
    """Each label, with the one value that stands for it of each field on each side.

    For a tree that is the root's, or else the only one. What takes several nodes to work out,
    such as a sum, is a task and no leak.
    """
    trees = trees_of(example)
    columns = {(spaced(k), i): v for i, t in enumerate(trees) for k, v in (t.fields or {}).items()}
    if per_node:
        for node, label in enumerate(trees[0].node_labels or ()):
            yield label, {key: values[node] for key, values in columns.items()}
        return
    roots, found = [tree.root for tree in trees], {}
    for key, values in columns.items():
        found[key] = values[roots[key[1]]]
        if found[key] is None and len(given := set(values) - {None}) == 1:
            (found[key],) = given
    yield example.label, found


def _follows(numbers: Sequence[float], scores: Sequence[float]) -> bool:
    from scipy import stats

    if np.ptp(numbers) == 0 or np.ptp(scores) == 0:
        return False
    return bool(abs(stats.spearmanr(numbers, scores).statistic) >= _LEAST_CORRELATION)


def _errors_by_value(values: Sequence[Value], labels: Sequence[Any], groups: Sequence[Any]) -> int:
    """Counts the errors of guessing each label from the other groups with the same value."""
    seen: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
    for value, label, group in zip(values, labels, groups, strict=True):
        seen[value_text(value)].append((label, group))
    right = 0
    for rows in seen.values():
        ((usual, count),) = Counter(label for label, _ in rows).most_common(1)
        right += count * (len({group for label, group in rows if label == usual}) > 1)
    return len(labels) - right


def _errors_by_order(numbers: Sequence[float], labels: Sequence[Any]) -> int:
    """How much more often than it must the label changes, from the least number to the greatest."""
    # Equal numbers come in a random order, since a file is often sorted by its labels.
    order = np.lexsort((np.random.default_rng(0).random(len(numbers)), np.array(numbers)))
    changes = sum(labels[a] != labels[b] for a, b in itertools.pairwise(order))
    return changes - len(set(labels)) + 1


def _gives_away(field: FieldKind, rows: Sequence[tuple[Value, Any, Any]], scores: bool) -> bool:
    values, labels, groups = zip(*rows, strict=True)
    usual: Any
    usual, count = Counter(labels).most_common(1)[0]
    evidence = len({g for label, g in zip(labels, groups, strict=True) if label != usual})
    if evidence < _LEAST_EVIDENCE:
        return False
    allowed = _MOST_ERRORS * (len(labels) - count)
    if _errors_by_value(values, labels, groups) <= allowed:
        return True
    pairs = [(x, y) for x, y in zip(map(number_in, values), labels, strict=True) if x is not None]
    if field.kind != NUMBER or len(pairs) < _LEAST_COVERAGE * len(rows):
        return False
    numbers, labels = zip(*pairs, strict=True)
    if scores:
        return _follows(numbers, [score_of(label, "") for label in labels])
    has_enough = evidence >= max(_LEAST_FOR_THRESHOLDS, 5 * len(set(labels)))
    return has_enough and _errors_by_order(numbers, labels) <= allowed


def refuse_leaks(
    examples: Sequence[Example],
    target: Target,
    key: InputKey,
    fields: Sequence[FieldKind],
    keep: tuple[str, ...],
) -> None:
    """Checks the fields that a model would read, but for those that fit a pattern in `keep`."""
    fields = [field for field in fields if field.kind != ID and not is_dropped(field.name, keep)]
    if not fields:
        return
    rows, seen = [], set()
    for position in np.random.default_rng(0).permutation(len(examples)):
        example = examples[position]
        if (own := key(example)) in seen:  # A copy would seem to confirm its own label.
            continue
        seen.add(own)
        group = (position,) if example.group is None else example.group
        for label, values in _rows(example, target.per_node):
            if label is not None:
                rows.append(
                    (values, frozenset(label) if isinstance(label, tuple) else label, group)
                )
        if len(rows) >= _MOST_ROWS:
            break
    if len({group for *_, group in rows}) < 2 * _LEAST_EVIDENCE:  # Such as one for each database.
        rows = [(values, label, row) for row, (values, label, _) in enumerate(rows)]
    scores = target.head.gives_score
    leaks = [
        field.name
        for field in fields
        if rows
        and any(
            _gives_away(field, [(row[0].get((field.name, side)), *row[1:]) for row in rows], scores)
            for side in range(len(trees_of(examples[0])))
        )
    ]
    if leaks:
        drop = " ".join(f"--drop {name!r}" for name in leaks)
        subject = "fields {} each give" if leaks[1:] else "field {} alone gives"
        raise InputError(
            f"the {subject.format(listed(leaks))} the label almost exactly, so a model would learn "
            f"nothing else. If new data will lack that, give {drop}, or in Python `drop=` where "
            f"the trees are read. Otherwise give --keep-fields {','.join(leaks)!r}.",
            examples[0].source.rpartition(":")[0],
        )
