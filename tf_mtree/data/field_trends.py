"""Finds how the training scores rise or fall with each number field, to go on past its range."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.data.domain.domain import Domain
from tf_mtree.data.domain.node_types import group_key
from tf_mtree.data.domain.traits import ANY, Traits
from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.heads.target import Target
from tf_mtree.trees.labels import score_of

# What a score is a line in. `POWER` is `LOG` for a logarithmic score, which has no other.
MEAN, SUM, LOG, POWER = "mean", "sum", "log", "power"
_LEAST_GROUPS = 20
_LEAST_Z = 3.0  # By chance, one field in 370 has such a correlation.


class _Row(NamedTuple):
    """One score, and one field's numbers in the tree or at the node that has it."""

    total: float
    numbers: int
    nodes: int
    score: float


def log_unit(field: FieldKind) -> float:
    """The unit in which `asinh` of a number is its logarithm, over all of the field's range."""
    return low / 10 if (low := field.bounds[ANY][0]) > 0 else field.unit


def _line(x: np.ndarray, y: np.ndarray, nodes: np.ndarray, groups: int) -> tuple[float, float]:
    """The share of `y`'s variance that a line in `x` explains, and its slope; 0 if it is in doubt.

    Both are among trees of one size, since any sum, even of noise, grows with the size.
    """
    from scipy import stats

    given = np.stack([x - x[0], y - y[0]], 1)
    sizes = np.stack([np.ones(len(x)), nodes, np.log(nodes)], 1)
    left = given - sizes @ np.linalg.lstsq(sizes, given, rcond=None)[0]
    if not (left.std(0) > 1e-6 * given.std(0)).all():
        return 0.0, 0.0
    fit = stats.linregress(*left.T)
    # The ranks have to show it too, which no outlier can bring about.
    z = stats.spearmanr(*left.T).statistic * np.sqrt(groups - 1) * np.sign(fit.slope)
    return (float(fit.rvalue**2), float(fit.slope)) if z > _LEAST_Z else (0.0, 0.0)


def _fitted(field: FieldKind, rows: list[_Row], groups: int, forms: Sequence[str]) -> FieldKind:
    """The field with the one of these forms that fits the scores best."""
    totals, numbers, nodes, scores = np.array(rows).T
    if POWER in forms:
        scores = np.log(np.maximum(scores, scores[scores > 0].min(initial=1e300)))
    logs = np.arcsinh(totals / numbers / log_unit(field))
    read = {MEAN: totals / numbers, SUM: totals, LOG: logs, POWER: logs}
    lines = {form: _line(read[form], scores, nodes, groups) for form in forms}
    _, slope = lines[form := max(forms, key=lambda form: lines[form][0])]
    return replace(field, trend=form if slope else "", slope=slope)


def with_trends(
    fields: Sequence[FieldKind], trees: Iterable[Any], target: Target, domain: Domain
) -> list[FieldKind]:
    """Gives each number field the domain's ranges as its `bounds`, and its trend in these trees.

    A field of an earlier run keeps its trend if the trees are too few to find one.
    """
    kinds = {field.name: field.kind for field in fields}
    rows: dict[str, list[_Row]] = defaultdict(list)
    groups: dict[str, set[Any]] = defaultdict(set)
    for position, tree in enumerate(trees):
        for name, numbers in Traits(tree, kinds).numbers():
            groups[name].add(group_key(tree, position))
            if target.per_node:
                labels = tree.node_labels or [None] * len(tree)
                both = ((x, labels[node]) for node, x in numbers.items())
                rows[name] += (_Row(x, 1, 1, score_of(y, "")) for x, y in both if y is not None)
            elif tree.label is not None:
                score = score_of(tree.label, "")
                rows[name].append(_Row(sum(numbers.values()), len(numbers), len(tree), score))
    forms = [POWER] if target.head.logarithmic else [MEAN, SUM, LOG]

    def completed(field: FieldKind) -> FieldKind:
        ranges = ((own, by_field.get(field.name)) for own, by_field in domain.ranges.items())
        bounds = {own and f"{domain.type_field}\t{own}": ends for own, ends in ranges if ends}
        field, own = replace(field, bounds=bounds), rows[field.name]
        if (count := min(len(groups[field.name]), len(own))) >= _LEAST_GROUPS:
            return _fitted(field, own, count, forms)
        return field if field.trend in forms else replace(field, trend="", slope=0.0)

    return list(map(completed, fields))


def without_trends(fields: Sequence[FieldKind]) -> list[FieldKind]:
    """The fields without their bounds and trends."""
    return [replace(field, bounds={}, trend="", slope=0.0) for field in fields]
