"""All the rounds of `layers.Rounds` at once, forwards and backwards.

A thread takes a shard through every pass while its nodes are in the cache, and waits for no other.
A shard is planned once in each direction, for all its passes and their gradients.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.engine.kernel import memory, mixing, shards
from tf_mtree.engine.kernel.arithmetic import product
from tf_mtree.engine.kernel.kernel import Kernel
from tf_mtree.engine.kernel.plan import Plan, packed, unpacked

_NOTHING, _NO_NODES = np.empty((0, 0), np.float32), np.empty(0, np.int32)


class Round(NamedTuple):
    """One round's arrays. Those that it lacks have no rows."""

    draws: Any  # Uniform numbers for the dropout of its input.
    projection: Any  # Of the skip connection.
    kernel: Any  # Of the dense layer.
    vectors: Any  # Its bias, and the scale and the offset of the normalization.
    up: Any  # The two cells' `fused_weights`.
    down: Any


class _Tape(NamedTuple):
    """What one round leaves of one shard."""

    up: Any
    down: Any
    both: Any  # The two passes' outputs side by side.
    slopes: Any
    normal: Any
    spreads: Any


class _Shard(NamedTuple):
    nodes: slice
    kernel: Kernel
    up: Plan
    down: Plan

    @property
    def wanted(self) -> list[Any]:
        """Every node's h, and no c."""
        return [np.arange(len(self.up.places), dtype=np.int32), _NO_NODES]


@dataclass(frozen=True)
class RoundsKernel:
    """Rounds of one cell at one size, for `ops.differentiable`.

    The fixed arrays are each node's tree; the edges' children, parents and rows; and each round's
    draws. The floats are the nodes' vectors, and then the rest of each `Round`.

    Attributes:
        cell: One of the constants of `equations`.
        units: The size of h and c.
        count: How many rounds there are.
        rate: The share of each round's input to drop.
        epsilon: That of the normalization.
        cores: The most threads to use.
    """

    cell: int
    units: int
    count: int
    rate: float
    epsilon: float
    cores: int

    def forward(self, fixed: Sequence[Any], floats: Sequence[Any], keep: bool) -> list[Any]:
        """Returns the nodes' new vectors and, if it is to `keep` them, the tape and the plans."""
        x, rounds = floats[0], self._rounds(fixed, floats)
        if x.shape != (shape := (len(fixed[0]), len(rounds[0].up[0]))):
            raise ValueError(f"The inputs have the shape {x.shape}, but the rounds need {shape}.")
        parts, (out,) = self._planned(fixed, rounds[0]), memory.empty((len(x), 2 * self.units))
        shapes = [self._tape_shapes(shard, w, keep) for shard in parts for w in rounds]
        room = memory.allocate([shape for own in shapes for shape in own] if keep else [])
        tapes = self._opened(room, shapes) if keep else []

        def run(number: int) -> list[Any]:
            shard = parts[number]
            given, result = x[shard.nodes], out[shard.nodes]
            for at, w in enumerate(rounds, number * self.count):
                tape = tapes[at] if keep else _Tape(*memory.empty(*shapes[at]))
                self._round(shard, w, given, tape, result, keep)
                given = result  # A round has read a row by the time that it writes it.
            return []

        shards.each(run, len(parts), self.cores)
        plans = packed([plan for shard in parts for plan in (shard.up, shard.down)])
        return [out, room, plans] if keep else [out]

    def backward(
        self, fixed: Sequence[Any], floats: Sequence[Any], kept: Sequence[Any], d_out: Any
    ) -> list[Any]:
        """Returns the gradients of `floats`."""
        x, rounds, plans = floats[0], self._rounds(fixed, floats), unpacked(kept[1])
        if d_out.shape != (shape := (len(x), 2 * self.units)):
            raise ValueError(f"The gradient has the shape {d_out.shape}, and not {shape}.")
        cuts = shards.cut(fixed[0], self.cores)
        kernel = itertools.repeat(self._kernel(cuts))
        parts = list(map(_Shard, cuts, kernel, plans[::2], plans[1::2]))
        shapes = [self._tape_shapes(shard, w, True) for shard in parts for w in rounds]
        tapes, (d_x,) = self._opened(kept[0], shapes), memory.empty(x.shape)

        def run(number: int) -> list[Any]:
            shard, found = parts[number], list[Any]()
            gradient = d_out[shard.nodes]
            for at, w in reversed(list(enumerate(rounds, number * self.count))):
                gradient, *of_w = self._round_back(shard, w, x[shard.nodes], tapes[at], gradient)
                found[:0] = of_w
            d_x[shard.nodes] = gradient
            return found

        of_weights = shards.each(run, len(parts), self.cores)
        return [d_x, *(of_weights or map(np.zeros_like, floats[1:]))]

    def _round(self, shard: _Shard, w: Round, x: Any, t: _Tape, out: Any, keep: bool) -> None:
        run, wanted, size = shard.kernel.run, shard.wanted, x.shape[1]
        seen = self._dropped(x, w, shard)
        below, _ = run(shard.up, t.up, wanted, seen, _NOTHING, w.up, keep)
        joined, projected = memory.empty((len(x), size + self.units), out.shape)
        np.concatenate([seen, below], 1, out=joined)
        above, _ = run(shard.down, t.down, wanted, joined, _NOTHING, w.down, keep)
        np.concatenate([below, above], 1, out=t.both)
        product(t.both, w.kernel, t.slopes, False, False, False)
        if len(w.projection):
            product(seen, w.projection, x := projected, False, False, False)
        mixing.normalize(x, w.vectors, self.epsilon, t.slopes, t.normal, t.spreads, out)

    def _round_back(self, shard: _Shard, w: Round, first: Any, t: _Tape, d_out: Any) -> list[Any]:
        """Returns the gradients of a round's input and weights. `first` is the layer's input."""
        n, size, wanted = self.units, len(w.up[0]), shard.wanted
        d_w = memory.empty(*(array.shape for array in (w.projection, w.kernel, *w.vectors)))
        d_mixed, d_skip, d_below, d_above = memory.empty(*[d_out.shape] * 2, *[(len(d_out), n)] * 2)
        of_vectors = (w.vectors[1], t.slopes, t.normal, t.spreads, tuple(d_w[2:]))
        mixing.normalize_back(d_out, *of_vectors, d_mixed, d_skip)
        product(t.both, d_mixed, d_w[1], True, False, False)
        product(d_mixed, w.kernel[:n], d_below, False, True, False)
        product(d_mixed, w.kernel[n:], d_above, False, True, False)

        def through(plan: Plan, tape: Any, weights: Any, d_h: Any) -> tuple[Any, list[Any]]:
            given = (wanted, [d_h, d_h[:0]], _NOTHING, weights)
            d_x, d_forget, *found = shard.kernel.backward([tape, *plan], *given)
            return shard.kernel.input_gradient(d_x, d_forget, plan.used, len(d_h), weights), found

        d_joined, of_down = through(shard.down, t.down, w.down, d_above)
        d_below += d_joined[:, size:]
        d_seen, of_up = through(shard.up, t.up, w.up, d_below)
        d_seen += d_joined[:, :size]
        if len(w.projection):
            product(self._dropped(first, w, shard), d_skip, d_w[0], True, False, False)
            product(d_skip, w.projection, d_seen, False, True, True)
        d_x = self._dropped(d_seen, w, shard)
        if not len(w.projection):
            d_x += d_skip
        return [d_x, *d_w, *of_up, *of_down]

    def _dropped(self, x: Any, w: Round, shard: _Shard) -> Any:
        if not len(w.draws):
            return x
        (out,) = memory.empty(x.shape)
        mixing.drop(x, w.draws[shard.nodes], self.rate, out)
        return out

    def _rounds(self, fixed: Sequence[Any], floats: Sequence[Any]) -> list[Round]:
        each, rounds = (len(floats) - 1) // self.count, []
        for number, draws in enumerate(fixed[4:]):
            projection, kernel, bias, scale, offset, *cells = floats[1 + number * each :][:each]
            up, down = cells[: len(cells) // 2], cells[len(cells) // 2 :]
            rounds.append(Round(draws, projection, kernel, (bias, scale, offset), up, down))
        return rounds

    def _kernel(self, cuts: Sequence[slice]) -> Kernel:
        """The kernel of each pass. A lone shard has all the cores for its products."""
        return Kernel(self.cell, self.units, self.cores if len(cuts) == 1 else 1)

    def _planned(self, fixed: Sequence[Any], w: Round) -> list[_Shard]:
        tree, child, parent, edge_rows = fixed[:4]
        kernel, parts = self._kernel(cuts := shards.cut(tree, self.cores)), []
        order = np.argsort(child, kind="stable")  # Extra edges come after those of all trees.
        child, parent, edge_rows = child[order], parent[order], edge_rows[order]
        for nodes in cuts:
            edges = slice(*np.searchsorted(child, [nodes.start, nodes.stop]))
            own = [tree[nodes] - tree[nodes.start], np.arange(nodes.stop - nodes.start, dtype="i")]
            ends = [child[edges] - nodes.start, parent[edges] - nodes.start]
            up, down = (
                kernel.plan([*own, *way, edge_rows[edges]], len(own[0]), w.up, False)
                for way in (ends, ends[::-1])
            )
            parts.append(_Shard(nodes, kernel, up, down))
        return parts

    def _tape_shapes(self, shard: _Shard, w: Round, keep: bool) -> list[Any]:
        size, wanted = len(shard.up.places), shard.wanted
        of_passes = (
            memory.starts(shard.kernel.tape_shapes(plan, wanted, _NOTHING, weights, keep))[-1:]
            for plan, weights in ((shard.up, w.up), (shard.down, w.down))
        )
        return [*of_passes, *[(size, 2 * self.units)] * 3, (size,)]

    def _opened(self, room: Any, shapes: list[Any]) -> list[_Tape]:
        arrays = iter(memory.carve(room, [shape for own in shapes for shape in own]))
        return [_Tape(*itertools.islice(arrays, len(own))) for own in shapes]
