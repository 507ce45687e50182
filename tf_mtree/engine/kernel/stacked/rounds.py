"""All the rounds of `layers.Rounds` at once, forwards and backwards.

A thread takes a shard through every pass while its nodes are in the cache, and waits for no other.
A shard is planned once in each direction, for all its passes and their gradients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.engine.kernel import memory
from tf_mtree.engine.kernel.arithmetic import product
from tf_mtree.engine.kernel.plan import Plan, first_equal_rows, group, make_plan, packed, unpacked
from tf_mtree.engine.kernel.rows import copy_rows, sum_groups, sum_rows
from tf_mtree.engine.kernel.stacked import mixing, shards
from tf_mtree.engine.kernel.stacked.passes import Pass


class Round(NamedTuple):
    """One round's arrays. Each pass has four blocks of columns, for its gates i, o, u and f."""

    draws: Any  # Uniform numbers for the dropout of the input, or no rows.
    kernel: Any  # On the input: for the pass up, the pass down and any skip connection.
    bias: Any
    below: Any  # On the upward states, for the pass down.
    mix: Any  # On both passes' states.
    vectors: Any  # The bias of that, and the scale and the offset of the normalization.
    up: Pass
    down: Pass

    @property
    def projects_skip(self) -> bool:
        return len(self.bias) > 2 * self.below.shape[1]


class _Tape(NamedTuple):
    """What one round leaves of one shard."""

    table: Any  # The distinct inputs come first.
    rows: Any  # Each node's among them.
    both: Any  # The two passes' states side by side.
    slopes: Any
    normal: Any
    spreads: Any
    up: list[Any]
    down: list[Any]

    @classmethod
    def of(cls, arrays: list[Any]) -> "_Tape":
        table, rows, both, slopes, normal, spreads, *rest = arrays
        up, down = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        return cls(table, rows.view(np.int32), both, slopes, normal, spreads, up, down)


@dataclass(frozen=True)
class RoundsKernel:
    """Rounds of one kind of cell, for `ops.differentiable`.

    The fixed arrays are each node's tree; the edges' children, parents and rows; and each round's
    draws. The floats are the nodes' vectors, and then the rest of each `Round`.

    Attributes:
        cell: One of the constants of `equations`.
        rate: The share of each round's input to drop.
        epsilon: That of the normalization.
        cores: The most threads to use.
    """

    cell: int
    rate: float
    epsilon: float
    cores: int

    def forward(self, fixed: Sequence[Any], floats: Sequence[Any], keep: bool) -> list[Any]:
        """Returns the nodes' new vectors and, if it is to `keep` them, the tape and the plans."""
        x, rounds, cuts = floats[0], self._rounds(fixed, floats), shards.cut(fixed[0], self.cores)
        if x.shape != (shape := (len(fixed[0]), len(rounds[0].kernel))):
            raise ValueError(f"The inputs have the shape {x.shape}, but the rounds need {shape}.")
        edges = [np.flatnonzero((at.start <= fixed[1]) & (fixed[1] < at.stop)) for at in cuts]
        sizes = [(at.stop - at.start, len(own)) for at, own in zip(cuts, edges, strict=True)]
        room = memory.allocate(shapes := _room_shapes(rounds, sizes) if keep else [])
        rooms, (out,) = memory.carve(room, shapes), memory.empty((len(x), len(rounds[0].mix)))
        plans: list[Any] = [()] * len(cuts)

        def run(shard: int) -> list[Any]:
            nodes, relations = cuts[shard], max(1, len(rounds[0].up.edge_table))
            plans[shard] = _planned(fixed, nodes, edges[shard], relations)
            for number, w in enumerate(rounds):
                own = _tape_shapes(w, *sizes[shard], keep)
                its = rooms[shard * len(rounds) + number] if keep else memory.allocate(own)
                # A round has read a row by the time that it writes it, so `out` serves as both.
                given, t = (out if number else x)[nodes], _Tape.of(memory.carve(its, own))
                self._round(
                    w._replace(draws=w.draws[nodes]), plans[shard], given, t, out[nodes], keep
                )
            return []

        shards.each(run, len(cuts), self.cores)
        return [out, room, packed([plan for both in plans for plan in both])] if keep else [out]

    def backward(
        self, fixed: Sequence[Any], floats: Sequence[Any], kept: Sequence[Any], d_out: Any
    ) -> list[Any]:
        """Returns the gradients of `floats`."""
        x, rounds, cuts = floats[0], self._rounds(fixed, floats), shards.cut(fixed[0], self.cores)
        if d_out.shape != (shape := (len(x), len(rounds[0].mix))):
            raise ValueError(f"The gradient has the shape {d_out.shape}, and not {shape}.")
        plans, (d_x,) = unpacked(kept[1]), memory.empty(x.shape)
        sizes = [(len(plan.places), len(plan.child)) for plan in plans[::2]]
        rooms = memory.carve(kept[0], _room_shapes(rounds, sizes))
        turned = [w._replace(up=w.up.transposed(), down=w.down.transposed()) for w in rounds]

        def run(shard: int) -> list[Any]:
            nodes, found = cuts[shard], list[Any]()
            gradient, both = d_out[nodes], plans[2 * shard :][:2]
            for number, w in reversed(list(enumerate(turned))):
                shapes = _tape_shapes(w, *sizes[shard], True)
                t = _Tape.of(memory.carve(rooms[shard * len(rounds) + number], shapes))
                out = memory.empty(t.table.shape)[0] if number else d_x[nodes]
                found[:0] = self._round_back(
                    w._replace(draws=w.draws[nodes]), both, t, gradient, out
                )
                gradient = out
            return found

        return [d_x, *(shards.each(run, len(cuts), self.cores) or map(np.zeros_like, floats[1:]))]

    def _round(self, w: Round, plans: Any, x: Any, t: _Tape, out: Any, keep: bool) -> None:
        (up, down), (n, gates), every = plans, w.below.shape, np.arange(len(x), dtype=np.int32)
        if len(w.draws):
            mixing.drop(x, w.draws, self.rate, table := t.table)
            t.rows[:] = every
        else:  # Equal inputs, as from an embedding, are projected once.
            first = first_equal_rows(x.view(np.int32))
            t.rows[:] = (np.cumsum(is_first := first == every) - 1)[first]
            table = t.table[: t.rows.max() + 1]
            copy_rows(x, every[is_first], 0, table, 0, x.shape[1])
        of_x, of_both, skip = memory.empty(
            (len(table) + 1, len(w.bias)), (len(x) + 1, gates), out.shape
        )
        of_x[:] = w.bias
        product(table, w.kernel, of_x[:-1], False, False, True)
        copy_rows(w.up.forward(up, t.rows, of_x, t.up, keep), up.places, 0, t.both, 0, n)
        copy_rows(of_x, t.rows, gates, of_both, 0, gates)
        product(t.both[:, :n], w.below, of_both[:-1], False, False, True)
        above = w.down.forward(down, every, of_both, t.down, keep)
        copy_rows(above, down.places, 0, t.both, n, n)
        product(t.both, w.mix, t.slopes, False, False, False)
        if w.projects_skip:
            copy_rows(of_x, t.rows, 2 * gates, x := skip, 0, 2 * n)
        mixing.normalize(x, w.vectors, self.epsilon, t.slopes, t.normal, t.spreads, out)

    def _round_back(self, w: Round, plans: Any, t: _Tape, d_out: Any, d_x: Any) -> list[Any]:
        """Sets `d_x`, and returns the gradients of the round's weights."""
        (up, down), (n, gates), size = plans, w.below.shape, len(d_out)
        table = t.table[: t.rows.max() + 1]
        d_w = memory.empty(*(x.shape for x in (w.kernel, w.bias, w.below, w.mix, *w.vectors)))
        d_kernel, d_bias, d_below_kernel, d_mix, *d_vectors = d_w
        d_mixed, d_skip, d_below, d_above, d_of_x = memory.empty(
            *[d_out.shape] * 2, *[(size, n)] * 2, (size, len(w.bias))
        )
        of_norm = (w.vectors[1], t.slopes, t.normal, t.spreads, tuple(d_vectors))
        mixing.normalize_back(d_out, *of_norm, d_mixed, d_skip)
        product(t.both, d_mixed, d_mix, True, False, False)
        product(d_mixed, w.mix[:n], d_below, False, True, False)
        product(d_mixed, w.mix[n:], d_above, False, True, False)
        of_down = w.down.backward(down, t.down, d_above, d_of_x, gates)
        product(t.both[:, :n], d_of_x[:, gates : 2 * gates], d_below_kernel, True, False, False)
        product(d_of_x[:, gates : 2 * gates], w.below, d_below, False, True, True)
        of_up = w.up.backward(up, t.up, d_below, d_of_x, 0)
        if w.projects_skip:
            d_of_x[:, 2 * gates :] = d_skip
        product(d_of_x, w.kernel, d_x, False, True, False)
        if len(w.draws):
            mixing.drop(d_x, w.draws, self.rate, d_x)
        if not w.projects_skip:
            d_x += d_skip
        if len(table) < size:
            by_node, (d_of_x,) = d_of_x, memory.empty((len(table), len(w.bias)))
            sum_groups(by_node, *group(t.rows, len(table)), d_of_x, 0, len(d_bias))
        product(table, d_of_x, d_kernel, True, False, False)
        sum_rows(d_of_x, d_bias, 0, len(d_bias))
        return [*d_w, *of_up, *of_down]

    def _rounds(self, fixed: Sequence[Any], floats: Sequence[Any]) -> list[Round]:
        rounds, each = [], (len(floats) - 1) // len(fixed[4:])
        for number, draws in enumerate(fixed[4:]):
            kernel, bias, below, mix, *rest = floats[1 + number * each :][:each]
            up, down = Pass(self.cell, *rest[3:7]), Pass(self.cell, *rest[7:])
            rounds.append(Round(draws, kernel, bias, below, mix, tuple(rest[:3]), up, down))
        return rounds


def _planned(fixed: Sequence[Any], nodes: slice, edges: Any, relations: int) -> list[Plan]:
    """The plans of one shard's passes up and down."""
    tree, size = fixed[0][nodes] - fixed[0][nodes.start], nodes.stop - nodes.start
    child, parent, rows = fixed[1][edges] - nodes.start, fixed[2][edges] - nodes.start, fixed[3]
    every = np.arange(size, dtype=np.int32)
    return [
        make_plan(tree, every, senders, receivers, rows[edges], (size, relations), False, 1)
        for senders, receivers in ((child, parent), (parent, child))
    ]


def _tape_shapes(w: Round, nodes: int, edges: int, keep: bool) -> list[Any]:
    own = [(nodes, len(w.kernel)), (nodes,), *[(nodes, len(w.mix))] * 3, (nodes,)]
    return own + 2 * w.up.tape_shapes(nodes, edges, keep)


def _room_shapes(rounds: list[Round], sizes: list[tuple[int, int]]) -> list[Any]:
    """A vector for the tape of each shard's each round."""
    return [(memory.starts(_tape_shapes(w, *own, True))[-1],) for own in sizes for w in rounds]
