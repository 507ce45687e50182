"""Each tree's maximum over its nodes, so that no node's state has to leave the kernel."""

from typing import Any, NamedTuple

from tf_mtree.engine.kernel.arithmetic import F
from tf_mtree.engine.kernel.compiling import inlined
from tf_mtree.engine.kernel.plan import Plan


class Peaks(NamedTuple):
    """Of one part of the state, by tree. They have no rows if that part is not pooled."""

    values: Any  # They start at minus infinity.
    # How many nodes reach the value. On the way back it holds each one's share of the gradient,
    # which ties divide evenly, as they do in `unsorted_segment_max`.
    ties: Any


@inlined
def pool(plan: Plan, place: int, state: Any, peaks: Peaks) -> None:
    """Counts this state in, once for each node that has it."""
    if not len(peaks.values):
        return
    for at in range(plan.first_copy[place], plan.first_copy[place + 1]):
        values, ties = peaks.values[plan.copy_trees[at]], peaks.ties[plan.copy_trees[at]]
        for a in range(len(state)):
            new, old = state[a], values[a]
            is_higher = (new > old) | (new != new)  # A NaN must stay.
            ties[a] = F(1) if is_higher else ties[a] + F(new == old)
            values[a] = new if is_higher else old


@inlined
def pool_back(plan: Plan, place: int, state: Any, peaks: Peaks, d_state: Any) -> None:
    if not len(peaks.values):
        return
    for at in range(plan.first_copy[place], plan.first_copy[place + 1]):
        values, shares = peaks.values[plan.copy_trees[at]], peaks.ties[plan.copy_trees[at]]
        for a in range(len(state)):
            d_state[a] += shares[a] * F(state[a] == values[a])
