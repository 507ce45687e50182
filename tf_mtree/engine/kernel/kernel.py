"""A whole batch, forwards and backwards: the products round the sweeps, and the threads.

Nothing is kept between calls. What `backward` needs comes out of `forward` as arrays.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.engine.kernel import memory, sweep
from tf_mtree.engine.kernel.arithmetic import product
from tf_mtree.engine.kernel.equations import MULTIPLICATIVE, NARY
from tf_mtree.engine.kernel.plan import TILE, Plan, first_equal_rows, group, make_plan
from tf_mtree.engine.kernel.pooling import Peaks
from tf_mtree.engine.kernel.rows import sum_groups, sum_rows, transpose
from tf_mtree.engine.kernel.threads import spread, working

_NOTHING = np.empty((0, 0), np.float32)
_MATRICES = ("forget", "factor", "mix", "receive")  # Of a `Recurrence`.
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


def _matrices(w: sweep.Recurrence) -> list[Any]:
    return [getattr(w, name) for name in _MATRICES]


def _with_matrices(w: sweep.Recurrence, matrices: Sequence[Any]) -> sweep.Recurrence:
    return w._replace(**dict(zip(_MATRICES, matrices, strict=True)))


def _shares(peaks: Peaks, gradient: Any) -> Peaks:
    """A part that the model does not read has no gradient, and then costs nothing."""
    if not gradient.any():
        return Peaks(_NOTHING, _NOTHING)
    return Peaks(peaks.values, gradient / peaks.ties)


class _Tape(NamedTuple):
    """What the forward pass leaves in its one array."""

    x: Any  # The used input rows.
    folded: Any  # W_hm U, if it is folded.
    gates: Any  # W_mr e
    peaks: tuple[Peaks, ...]
    # For the backward sweep. One copy of each matrix spares every level a slower kind of product.
    transposes: list[Any]
    t: sweep.Values


@dataclass(frozen=True)
class Kernel:
    """One cell at one size.

    Attributes:
        cell: One of the constants of `equations`.
        units: The size of h and c.
        cores: The most threads to use.
        pools: Whether a tree's maximum follows each wanted state, in the same row. The wanted
            nodes are then one of each tree, or none.
    """

    cell: int
    units: int
    cores: int
    pools: bool = False

    def plan(
        self, graph: Sequence[Any], weights: Sequence[Any], table: Any, share: bool, compare: bool
    ) -> Plan:
        """Returns the order of work for `forward`.

        Args:
            graph: The first five arguments of `make_plan`.
            weights: As for `forward`.
            table: The input vectors. Without `compare`, only their number counts.
            share: Whether identical subtrees are computed once.
            compare: Whether equal rows of `table` count as one. The first of them then gets
                the gradient of all.
        """
        w, (tree, rows, child, parent, edge_rows) = self._named(weights), graph
        relations = {MULTIPLICATIVE: len(w.edges), NARY: len(w.recurrent_kernel) // self.units}
        sizes, threads = (len(table), relations.get(self.cell, 1)), self._threads(len(tree), w)
        rows = first_equal_rows(table.view(np.int32))[rows] if compare else rows
        return make_plan(tree, rows, child, parent, edge_rows, sizes, share, threads, self.pools)

    def forward(
        self,
        planned: Sequence[Any],
        wanted: Sequence[Any],
        table: Any,
        mask: Any,
        weights: Sequence[Any],
        training: bool,
    ) -> list[Any]:
        """Returns h and c of the wanted nodes and, in training, the tape and the plan's arrays.

        Args:
            planned: The arrays of a `Plan`.
            wanted: The nodes whose h is returned, and those whose c is.
            table: The input vectors.
            mask: Recurrent dropout's factors for each node, or no rows.
            weights: In the order of `Weights`; the N-ary cell has `kernel`, `bias` and U.
            training: Whether to keep what `backward` needs.
        """
        w, n, plan = self._named(weights), self.units, Plan(*planned)
        _check("inputs", table, (len(table), len(w.kernel)))
        _check("edge features", w.edges, (len(w.edges), len(w.relation_kernel)))
        _check("dropout masks", mask, (len(plan.places), n) if len(mask) else mask.shape)
        threads = self._threads(len(plan.places), w)
        shapes = self._tape_shapes(plan, w, wanted, mask, training)
        tape = memory.allocate(shapes)
        x, folded, gates, peaks, transposes, t = self._opened(tape, shapes)
        recurrence = self._recurrence(w, folded, gates, mask)
        for values, ties in peaks:
            values[:], ties[:] = -np.inf, 0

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
            for matrix, copy in zip(_matrices(recurrence), transposes, strict=True):
                if copy.size:  # These are the rows that this part has just folded.
                    rows = _part(len(matrix), part, threads)
                    transpose(matrix, copy, rows.start, rows.stop)

        with working(threads):
            spread(project, threads)
            spread(
                lambda shard: sweep.forward(self.cell, plan, recurrence, t, peaks, shard, training),
                plan.counts[0],
            )
        states = memory.empty(*((len(nodes), n) for nodes in wanted))
        for part, chosen, out in zip((t.h, t.c), wanted, states, strict=True):
            np.take(part, plan.places[chosen], 0, out, "clip")
        if self.pools:
            states = [np.hstack([s, p.values]) for s, p in zip(states, peaks, strict=True)]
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
            _check("output gradients", gradient, (len(nodes), n * (1 + self.pools)))
        shapes = self._tape_shapes(plan, w, wanted, mask, True)
        x, folded, gates, peaks, transposes, t = self._opened(kept[0], shapes)
        size, shards = len(t.h), int(plan.counts[0])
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
            (gradient, *group(plan.places[nodes], size), _shares(own, gradient[:, n:]))
            for gradient, nodes, own in zip(of_states, wanted, peaks, strict=True)
        )
        by_row = group(plan.rows, len(x))
        recurrence = self._recurrence(w, folded, gates, mask)
        # The first shard writes the matrices' gradients in place, and the others' are added.
        of_w = [self._recurrence(d_w, d_folded, gates, mask)]
        more = memory.empty(*[matrix.shape for matrix in _matrices(recurrence)] * (shards - 1))
        of_w += [_with_matrices(recurrence, more[i : i + 4]) for i in range(0, len(more), 4)]
        recurrence = _with_matrices(recurrence, transposes)

        def sweep_back(shard: int) -> None:
            sweep.backward(self.cell, plan, recurrence, t, d, shard, of_h, of_c)
            sweep.weight_gradients(plan, t, d, of_w[shard], shard)

        def of_inputs(part: int) -> None:
            """Some columns of the gradients of W and b."""
            for by_node, summed, d_kernel, d_bias in (
                (d.gates, d_x, d_w.kernel, d_w.bias),
                (d.x_forget, d_x_forget, d_w.forget_kernel, d_w.forget_bias),
            ):
                own = _part(len(d_bias), part, threads)
                sum_groups(by_node, *by_row, summed, own.start, own.stop)
                sum_rows(summed, d_bias, own.start, own.stop)
                product(x[: len(summed)], summed[:, own], d_kernel[:, own], True, False, False)

        def of_shards() -> None:
            """The sum of the shards' gradients, and those of the two factors of W_hm U."""
            for total, *others in zip(*map(_matrices, of_w), strict=True):
                for other in others:
                    total += other
            if len(folded):
                product(d_folded, w.recurrent_kernel, d_w.message_kernel, False, True, False)
                product(w.message_kernel, d_folded, d_w.recurrent_kernel, True, False, False)

        def of_relations() -> None:
            """The gradients of e and W_mr."""
            if len(w.relation_kernel):
                sum_groups(d.edges, *group(plan.edge_rows, len(gates)), d_gates, 0, n)
                product(w.edges, d_gates, d_w.relation_kernel, True, False, False)
                product(d_gates, w.relation_kernel, d_w.edges, False, True, False)

        # They are taken from the end, so the small ones fill in.
        tasks: list[Callable[[], None]] = [of_relations, of_shards]
        tasks += [functools.partial(of_inputs, part) for part in range(threads)]
        with working(threads):
            spread(sweep_back, shards)
            spread(lambda task: tasks[task](), len(tasks), threads)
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

    def _tape_shapes(
        self, plan: Plan, w: Weights, wanted: Sequence[Any], mask: Any, training: bool
    ) -> list[Any]:
        n, size = self.units, len(plan.rows)
        shards, leaves, of_inner, trees = plan.counts.tolist()
        # W_hm U costs as much as 3n nodes' products with W_hm.
        folds = len(w.message_kernel) and size - leaves > 3 * n
        kept = size if training else shards * TILE
        mix = _NOTHING if folds else w.message_kernel
        matrices = (w.forget_recurrent, w.child_kernel, mix, w.recurrent_kernel)
        return [
            (len(plan.used), len(w.kernel)),
            (n if folds else 0, 3 * n),
            (len(w.edges), n),
            *((trees if self.pools and len(nodes) else 0, n) for nodes in wanted for _ in range(2)),
            *(matrix.T.shape if training else (0, 0) for matrix in matrices),
            (len(plan.used), 3 * n),
            (of_inner, n),
            (size, n),
            (size, n),
            (size if len(mask) else 0, n),
            (size, len(w.forget_recurrent)),
            (size, len(w.child_kernel)),
            (kept, len(w.recurrent_kernel)),
            (kept, len(mix)),
            (kept, w.recurrent_kernel.shape[1]),
            (len(plan.child) if training else kept, n),
        ]

    def _opened(self, tape: Any, shapes: list[Any]) -> _Tape:
        x, folded, gates, *parts = memory.carve(tape, shapes)
        peaks, t = (Peaks(*parts[:2]), Peaks(*parts[2:4])), sweep.Values(*parts[8:])
        return _Tape(
            x, folded, gates, peaks, parts[4:8], t if len(t.seen) else t._replace(seen=t.h)
        )

    def _recurrence(self, w: Weights, folded: Any, gates: Any, mask: Any) -> sweep.Recurrence:
        mix, receive = (_NOTHING, folded) if len(folded) else (w.message_kernel, w.recurrent_kernel)
        return sweep.Recurrence(gates, w.forget_recurrent, w.child_kernel, mix, receive, mask)
