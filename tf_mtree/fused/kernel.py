"""A whole batch, forwards and backwards: the products round the sweeps, and the threads.

Nothing is kept between calls. What `backward` needs comes out of `forward` as arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.fused import memory, sweep
from tf_mtree.fused.arithmetic import product
from tf_mtree.fused.equations import MULTIPLICATIVE, NARY
from tf_mtree.fused.plan import TILE, Plan, first_equal_rows, group, make_plan
from tf_mtree.fused.threads import spread, working

_NOTHING = np.empty((0, 0), np.float32)
_WORK_PER_THREAD = 2_000_000  # Multiplications; fewer are done before a thread has woken.


class Weights(NamedTuple):
    """A cell's weights, or their gradients. Those that it lacks have no rows."""

    kernel: Any
    bias: Any
    forget_kernel: Any
    forget_bias: Any
    recurrent_kernel: Any
    forget_recurrent: Any = _NOTHING
    edges: Any = _NOTHING  # e, by edge row
    relation_kernel: Any = _NOTHING
    child_kernel: Any = _NOTHING
    message_kernel: Any = _NOTHING


def _check(name: str, array: Any, shape: tuple[int, int]) -> None:
    """Compiled code would read past an array of another shape without a word."""
    if array.shape != shape:
        raise ValueError(f"The {name} have the shape {array.shape}, but the cell needs {shape}.")


def _part(size: int, part: int, parts: int) -> slice:
    return slice(size * part // parts, size * (part + 1) // parts)


def _used_rows(used: int, of_inner: int, part: int, parts: int) -> slice:
    """An even share of the projection, in which a leaf's row has three gates and not four."""
    work = _part(3 * used + of_inner, part, parts)
    return slice(*(max(done // 4, (done - of_inner) // 3) for done in (work.start, work.stop)))


def _transposed(w: sweep.Recurrence) -> sweep.Recurrence:
    """One copy for the whole backward sweep spares each level a slower kind of product."""
    names = ("forget", "factor", "mix", "receive")
    copies = memory.empty(*(getattr(w, name).T.shape for name in names))
    for name, copy in zip(names, copies, strict=True):
        copy[:] = getattr(w, name).T
    return w._replace(**dict(zip(names, copies, strict=True)))


@dataclass(frozen=True)
class Kernel:
    """One cell at one size.

    Attributes:
        cell: One of the constants of `equations`.
        units: The size of h and c.
        cores: The most threads to use.
    """

    cell: int
    units: int
    cores: int

    def forward(
        self,
        graph: Sequence[Any],
        wanted: Sequence[Any],
        table: Any,
        mask: Any,
        weights: Sequence[Any],
        share: bool,
        compare: bool,
        training: bool,
    ) -> list[Any]:
        """Returns h and c of the wanted nodes and, in training, the tape and the plan's arrays.

        Args:
            graph: The first five arguments of `make_plan`.
            wanted: The nodes whose h is returned, and those whose c is.
            table: The input vectors.
            mask: Recurrent dropout's factors for each node, or no rows.
            weights: In the order of `Weights`; the N-ary cell has `kernel`, `bias` and U.
            share: Whether identical subtrees are computed once.
            compare: Whether equal rows of `table` count as one. The first of them then gets
                the gradient of all.
            training: Whether to keep what `backward` needs.
        """
        w, n, nodes = self._named(weights), self.units, len(graph[0])
        _check("inputs", table, (len(table), len(w.kernel)))
        _check("edge features", w.edges, (len(w.edges), len(w.relation_kernel)))
        _check("dropout masks", mask, (nodes, n) if len(mask) else mask.shape)
        threads = self._threads(nodes, w)
        relations = {MULTIPLICATIVE: len(w.edges), NARY: len(w.recurrent_kernel) // n}
        sizes = (len(table), relations.get(self.cell, 1))
        tree, rows, child, parent, edge_rows = graph
        rows = first_equal_rows(table.view(np.int32))[rows] if compare else rows
        plan = make_plan(tree, rows, child, parent, edge_rows, sizes, share, threads)
        shapes = self._tape_shapes(plan, w, mask, training)
        tape = memory.allocate(shapes)
        x, folded, gates, t = self._opened(tape, shapes)

        def project(part: int) -> None:
            rows = _used_rows(len(x), len(t.x_forget), part, threads)
            own, forget = x[rows], t.x_forget[rows]
            np.take(table, plan.used[rows], 0, own, "clip")
            t.x[rows], forget[:] = w.bias, w.forget_bias
            product(own, w.kernel, t.x[rows], False, False, True)
            product(own[: len(forget)], w.forget_kernel, forget, False, False, True)
            rows = _part(len(gates), part, threads)
            product(w.edges[rows], w.relation_kernel, gates[rows], False, False, False)
            if len(folded):
                rows = _part(n, part, threads)
                product(w.message_kernel[rows], w.recurrent_kernel, folded[rows], *[False] * 3)

        recurrence = self._recurrence(w, folded, gates, mask)
        with working(threads):
            spread(project, threads)
            spread(
                lambda shard: sweep.forward(self.cell, plan, recurrence, t, shard, training),
                plan.counts[0],
            )
        states = memory.empty(*((len(nodes), n) for nodes in wanted))
        for part, chosen, out in zip((t.h, t.c), wanted, states, strict=True):
            np.take(part, plan.places[chosen], 0, out, "clip")
        return [*states, tape, *plan] if training else states

    def backward(
        self,
        kept: Sequence[Any],
        wanted: Sequence[Any],
        of_states: Sequence[Any],
        mask: Any,
        weights: Sequence[Any],
    ) -> list[Any]:
        """Returns the gradients of the two projections by used row, and those of the weights."""
        w, n, plan = self._named(weights), self.units, Plan(*kept[1:])
        for gradient, nodes in zip(of_states, wanted, strict=True):
            _check("output gradients", gradient, (len(nodes), n))
        x, folded, gates, t = self._opened(kept[0], self._tape_shapes(plan, w, mask, True))
        size, (shards, leaves, of_inner) = len(t.h), plan.counts.tolist()
        threads = self._threads(len(plan.places), w)
        d_folded, d_gates, *parts = memory.empty(
            folded.shape,
            gates.shape,
            *[(size, n)] * 3,
            t.forget_term.shape,
            t.factor.shape,
            (shards * TILE, t.total.shape[1]),
            t.mixed.shape,
            t.gates.shape,
            (len(t.edges), t.factor.shape[1]),
        )
        d = sweep.Values(_NOTHING, parts[0], _NOTHING, *parts[1:])
        results = memory.empty(t.x.shape, t.x_forget.shape, *(array.shape for array in weights))
        (d_x, d_x_forget), d_w = results[:2], self._named(results[2:])
        of_h, of_c = (
            (gradient, *group(plan.places[nodes], size))
            for gradient, nodes in zip(of_states, wanted, strict=True)
        )
        by_row, inner = group(plan.rows, len(x)), slice(leaves, size)
        sums = [(d.gates, by_row, d_x), (d.x_forget, by_row, d_x_forget)]
        if len(gates):
            sums.append((d.edges, group(plan.edge_rows, len(gates)), d_gates))
        # Each of these is `left.T @ right`, over all the batch's rows at once.
        mixes = t.mixed.shape[1] > 0
        received = t.mixed if mixes else t.total
        recurrent = [
            (received[inner], d.gates[inner], d_folded if len(folded) else d_w.recurrent_kernel),
            (t.total[inner], d.mixed[inner], d_w.message_kernel if mixes else _NOTHING),
            (t.seen, d.forget_term, d_w.forget_recurrent),
            (t.seen, d.factor, d_w.child_kernel),
        ]
        projections = [(x, d_x, d_w.kernel), (x[:of_inner], d_x_forget, d_w.forget_kernel)]
        projections.append((w.edges, d_gates, d_w.relation_kernel))

        def multiply_out(pairs: list[Any], part: int) -> None:
            for left, right, out in pairs:
                if len(out):
                    rows = _part(len(out), part, threads)
                    product(left[:, rows], right, out[rows], True, False, False)

        def after_sweep(part: int) -> None:
            for values, groups, out in sums:
                rows = _part(len(out), part, threads)
                sweep.sum_groups(values, *groups, out, rows.start, rows.stop)
            multiply_out(recurrent, part)

        def finish(part: int) -> None:
            multiply_out(projections, part)
            rows = _part(len(gates), part, threads)
            product(d_gates[rows], w.relation_kernel, d_w.edges[rows], False, True, False)
            for values, out in ((d_x, d_w.bias), (d_x_forget, d_w.forget_bias)):
                columns = _part(len(out), part, threads)
                np.add.reduce(values[:, columns], 0, out=out[columns])
            if len(folded):
                rows = _part(n, part, threads)
                out = d_w.message_kernel[rows]
                product(d_folded[rows], w.recurrent_kernel, out, False, True, False)
                multiply_out([(w.message_kernel, d_folded, d_w.recurrent_kernel)], part)

        recurrence = _transposed(self._recurrence(w, folded, gates, mask))
        with working(threads):
            spread(
                lambda s: sweep.backward(self.cell, plan, recurrence, t, d, s, of_h, of_c), shards
            )
            spread(after_sweep, threads)
            spread(finish, threads)
        return results

    def input_gradient(
        self, d_x: Any, d_x_forget: Any, used: Any, table_rows: int, weights: Sequence[Any]
    ) -> Any:
        """The gradient of the input table. It is apart so that frozen inputs cost nothing."""
        w = self._named(weights)
        threads, size = self._threads(len(used), w), len(w.kernel)
        by_use, of_table = memory.empty((len(used), size), (int(table_rows), size))
        if len(used) < table_rows:
            of_table.fill(0)

        def pull_back(part: int) -> None:
            rows = _used_rows(len(used), len(d_x_forget), part, threads)
            product(d_x[rows], w.kernel, by_use[rows], False, True, False)
            inner = d_x_forget[rows]
            product(inner, w.forget_kernel, by_use[rows][: len(inner)], False, True, True)
            of_table[used[rows]] = by_use[rows]

        with working(threads):
            spread(pull_back, threads)
        return of_table

    def _named(self, weights: Sequence[Any]) -> Weights:
        if self.cell != NARY:
            return Weights(*weights)
        (kernel, bias, recurrent), cut = weights, 3 * self.units
        return Weights(kernel[:, :cut], bias[:cut], kernel[:, cut:], bias[cut:], recurrent)

    def _threads(self, nodes: int, w: Weights) -> int:
        work = nodes * (w.kernel.size + w.recurrent_kernel.size)
        return max(1, min(self.cores, work // _WORK_PER_THREAD))

    def _tape_shapes(self, plan: Plan, w: Weights, mask: Any, training: bool) -> list[Any]:
        n, size, (shards, leaves, of_inner) = self.units, len(plan.rows), plan.counts.tolist()
        # W_hm U costs as much as 3n nodes' products with W_hm.
        folds = len(w.message_kernel) and size - leaves > 3 * n
        kept = size if training else shards * TILE
        return [
            (len(plan.used), len(w.kernel)),
            (n if folds else 0, 3 * n),
            (len(w.edges), n),
            (len(plan.used), 3 * n),
            (of_inner, n),
            (size, n),
            (size, n),
            (size if len(mask) else 0, n),
            (size, len(w.forget_recurrent)),
            (size, len(w.child_kernel)),
            (kept, len(w.recurrent_kernel)),
            (kept, 0 if folds else len(w.message_kernel)),
            (kept, w.recurrent_kernel.shape[1]),
            (len(plan.child) if training else kept, n),
        ]

    def _opened(self, tape: Any, shapes: list[Any]) -> tuple[Any, Any, Any, sweep.Values]:
        """The used input rows, W_hm U if it is folded, W_mr e, and the sweep's values."""
        x, folded, gates, *parts = memory.carve(tape, shapes)
        t = sweep.Values(*parts)
        return x, folded, gates, t if len(t.seen) else t._replace(seen=t.h)

    def _recurrence(self, w: Weights, folded: Any, gates: Any, mask: Any) -> sweep.Recurrence:
        mix, receive = (_NOTHING, folded) if len(folded) else (w.message_kernel, w.recurrent_kernel)
        return sweep.Recurrence(gates, w.forget_recurrent, w.child_kernel, mix, receive, mask)
