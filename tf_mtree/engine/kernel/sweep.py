"""One shard's pass over its tiles, forwards and backwards, for any of the cells."""

from typing import Any, NamedTuple

from tf_mtree.engine.kernel import equations
from tf_mtree.engine.kernel.arithmetic import clear, multiply, product
from tf_mtree.engine.kernel.compiling import compiled
from tf_mtree.engine.kernel.plan import TILE, Plan
from tf_mtree.engine.kernel.pooling import pool, pool_back
from tf_mtree.engine.kernel.rows import add_group


class Recurrence(NamedTuple):
    """What the sweep multiplies by. A matrix that the cell or the batch lacks has no rows."""

    edge_table: Any  # W_mr e, by edge row
    forget: Any  # U_f, on each child's h
    factor: Any  # W_mh, on each child's h
    mix: Any  # W_hm, on the sum of the messages, unless it has been folded into U
    receive: Any  # U
    mask: Any  # Recurrent dropout, by given node


class Values(NamedTuple):
    """What the forward sweep computes, or the gradients of that. Rows are nodes by default."""

    x: Any  # W x + b for i, o and u, by used row. Its gradient is that of `gates`.
    x_forget: Any  # W_f x + b_f, by used row. Its gradient is by node.
    h: Any
    c: Any
    seen: Any  # h as parents see it; without dropout, the same array.
    forget_term: Any
    factor: Any
    # Outside training these four hold only each shard's current tile or edge.
    total: Any
    mixed: Any
    gates: Any
    edges: Any  # f_jk, by edge. Among the gradients, that of the edge's row of `edge_table`.


@compiled()
def forward(
    cell: int, plan: Plan, w: Recurrence, t: Values, peaks: Any, shard: int, training: bool
) -> None:
    """Fills in `t` and the `Peaks` of h and c for the shard, given `t.x` and `t.x_forget`."""
    for tile in range(len(plan.tiles)):
        if plan.tiles[tile, 0] != shard:
            continue
        start, senders, end = plan.tiles[tile, 1], plan.tiles[tile, 2], plan.tiles[tile, 3]
        kept = slice(start, end) if training else slice(shard * TILE, shard * TILE + end - start)
        total, mixed, gates = t.total[kept], t.mixed[kept], t.gates[kept]
        is_leaf = start < plan.counts[1]
        if not is_leaf:
            for j in range(start, end):
                clear(total[j - start])
                for e in range(plan.first_edge[j], plan.first_edge[j + 1]):
                    k, relation = plan.child[e], plan.edge_rows[e]
                    equations.message(cell, total[j - start], t, k, relation, w.edge_table)
            if len(w.mix):
                product(total, w.mix, mixed, False, False, False)
            product(mixed if len(w.mix) else total, w.receive, gates, False, False, False)
        for j in range(start, end):
            own, row = gates[j - start], plan.rows[j]
            if is_leaf:
                clear(own)
            equations.open_gates(own, t.x[row], t.c[j])
            for e in range(plan.first_edge[j], plan.first_edge[j + 1]):
                k, f = plan.child[e], t.edges[e if training else shard * TILE]
                term = equations.forget_term(cell, t, own, k, plan.edge_rows[e])
                equations.keep(f, t.x_forget[row], term, t.c[k], t.c[j])
            equations.emit(own, t.c[j], t.h[j])
            pool(plan, j, t.h[j], peaks[0])
            pool(plan, j, t.c[j], peaks[1])
            if len(w.mask):
                multiply(t.seen[j], t.h[j], w.mask[plan.origins[j]])
        seen = t.seen[start:senders]
        if len(w.forget):
            product(seen, w.forget, t.forget_term[start:senders], False, False, False)
        if len(w.factor):
            product(seen, w.factor, t.factor[start:senders], False, False, False)


@compiled()
def backward(
    cell: int, plan: Plan, w: Recurrence, t: Values, d: Values, shard: int, of_h: Any, of_c: Any
) -> None:
    """Fills in `d`, given the transposes of the four matrices in `w`.

    `of_h` and `of_c` each hold an output's gradient, its `group` by node, and its `Peaks`.
    """
    for tile in range(len(plan.tiles)):
        if plan.tiles[tile, 0] == shard:
            for j in range(plan.tiles[tile, 1], plan.tiles[tile, 3]):
                for gradient in (d.seen, d.c, d.forget_term, d.factor):
                    clear(gradient[j])
    for tile in range(len(plan.tiles) - 1, -1, -1):
        if plan.tiles[tile, 0] != shard:
            continue
        start, senders, end = plan.tiles[tile, 1], plan.tiles[tile, 2], plan.tiles[tile, 3]
        is_leaf, d_seen = start < plan.counts[1], d.seen[start:senders]
        if len(w.forget):
            product(d.forget_term[start:senders], w.forget, d_seen, False, False, True)
        if len(w.factor):
            product(d.factor[start:senders], w.factor, d_seen, False, False, True)
        for j in range(start, end):
            d_h, d_c, d_gates = d.seen[j], d.c[j], d.gates[j]
            if len(w.mask):
                mask = w.mask[plan.origins[j]]
                for a in range(len(d_h)):
                    d_h[a] *= mask[a]
            add_group(d_h, of_h[0], of_h[1], of_h[2], j, 0)
            add_group(d_c, of_c[0], of_c[1], of_c[2], j, 0)
            pool_back(plan, j, t.h[j], of_h[3], d_h)
            pool_back(plan, j, t.c[j], of_c[3], d_c)
            equations.emit_back(t.gates[j], t.c[j], d_h, d_gates, d_c)
            equations.open_gates_back(t.gates[j], d_gates, d_c)
            clear(d_gates[3 * len(d_c) :])
            clear(d.x_forget[j])
            for e in range(plan.first_edge[j], plan.first_edge[j + 1]):
                k = plan.child[e]
                d_term = equations.forget_term(cell, d, d_gates, k, plan.edge_rows[e])
                equations.keep_back(t.edges[e], t.c[k], d_c, d.x_forget[j], d_term, d.c[k])
        if is_leaf:
            continue
        d_total, d_mixed = d.total[shard * TILE :][: end - start], d.mixed[start:end]
        product(
            d.gates[start:end], w.receive, d_mixed if len(w.mix) else d_total, False, False, False
        )
        if len(w.mix):
            product(d_mixed, w.mix, d_total, False, False, False)
        for j in range(start, end):
            for e in range(plan.first_edge[j], plan.first_edge[j + 1]):
                k, relation = plan.child[e], plan.edge_rows[e]
                equations.message_back(cell, d_total[j - start], t, d, k, relation, w.edge_table, e)


@compiled()
def weight_gradients(plan: Plan, t: Values, d: Values, of_w: Recurrence, shard: int) -> None:
    """The shard's part of the four matrices' gradients, while its rows are in this core's cache."""
    for is_inner in (False, True):
        first, senders, count = 0, 0, 0
        for tile in range(len(plan.tiles)):
            owner, start = plan.tiles[tile, 0], plan.tiles[tile, 1]
            if owner == shard and (start >= plan.counts[1]) == is_inner:
                first = first if count else start
                senders += plan.tiles[tile, 2] - start
                count += plan.tiles[tile, 3] - start
        rows = slice(first, first + senders)
        product(t.seen[rows], d.forget_term[rows], of_w.forget, True, False, is_inner)
        product(t.seen[rows], d.factor[rows], of_w.factor, True, False, is_inner)
    rows = slice(first, first + count)
    received = t.mixed if len(of_w.mix) else t.total
    product(received[rows], d.gates[rows], of_w.receive, True, False, False)
    product(t.total[rows], d.mixed[rows], of_w.mix, True, False, False)
