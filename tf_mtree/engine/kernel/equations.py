"""The cells' equations on one node j and its child k, each followed by its derivative.

The products with U, U_f, W_mh and W_hm are left to the sweep, which does a tile's at once.
`t` holds the forward values and `d` their gradients, under the same names.
"""

from typing import Any

import numba

from tf_mtree.engine.kernel.arithmetic import F, add, add_product, multiply, sigmoid, tanh
from tf_mtree.engine.kernel.compiling import inlined

CHILD_SUM, MULTIPLICATIVE, NARY = range(3)  # The additive cell is child-sum on a longer input.


@inlined
def message(cell: int, total: Any, t: Any, k: int, relation: int, edge_table: Any) -> None:
    """Adds what child k sends to its parent's `total`. An N-ary relation is a position."""
    h = t.seen[k]
    if cell == CHILD_SUM:  # Σ_k h_k
        add(total, h)
    elif cell == MULTIPLICATIVE:  # Σ_k (W_mr e_jk) ⊙ (W_mh h_k)
        add_product(total, edge_table[relation], t.factor[k])
    else:  # [h_1; ...; h_N]
        add(total[relation * len(h) :][: len(h)], h)


@inlined
def message_back(
    cell: int, d_total: Any, t: Any, d: Any, k: int, relation: int, edge_table: Any, edge: int
) -> None:
    d_h = d.seen[k]
    if cell == CHILD_SUM:
        add(d_h, d_total)
    elif cell == MULTIPLICATIVE:
        add_product(d.factor[k], d_total, edge_table[relation])
        multiply(d.edges[edge], d_total, t.factor[k])
    else:
        add(d_h, d_total[relation * len(d_h) :])


@numba.njit(inline="always")  # `inlined` cannot return a slice.
def forget_term(cell: int, t: Any, gates: Any, k: int, relation: int) -> Any:
    """Where the recurrent term of f_jk is kept: U_f h_k, or for the N-ary cell U_fk H."""
    n = t.c.shape[1]
    return gates[(3 + relation) * n :][:n] if cell == NARY else t.forget_term[k]


@inlined
def open_gates(gates: Any, x: Any, c: Any) -> None:
    """i, o = σ(W x + U h̃ + b); u = tanh(W x + U h̃ + b); c = i ⊙ u. `gates` comes as U h̃."""
    n = len(c)
    u, x_u = gates[2 * n :], x[2 * n :]
    for a in range(2 * n):
        gates[a] = sigmoid(gates[a] + x[a])
    for a in range(n):
        u[a] = tanh(u[a] + x_u[a])
    multiply(c, gates, u)


@inlined
def open_gates_back(gates: Any, d_gates: Any, d_c: Any) -> None:
    n = len(d_c)
    i, u, d_u = gates, gates[2 * n :], d_gates[2 * n :]
    for a in range(n):
        d_gates[a] = d_c[a] * u[a] * i[a] * (F(1) - i[a])
    for a in range(n):
        d_u[a] = d_c[a] * i[a] * (F(1) - u[a] * u[a])


@inlined
def keep(f: Any, x_f: Any, term: Any, child_c: Any, c: Any) -> None:
    """f_jk = σ(W_f x_j + term + b_f); c_j += f_jk ⊙ c_k"""
    for a in range(len(c)):
        f[a] = sigmoid(x_f[a] + term[a])
    add_product(c, f, child_c)


@inlined
def keep_back(f: Any, child_c: Any, d_c: Any, d_x_f: Any, d_term: Any, d_child_c: Any) -> None:
    for a in range(len(d_c)):
        slope = d_c[a] * child_c[a] * f[a] * (F(1) - f[a])
        d_x_f[a] += slope
        d_term[a] += slope
    add_product(d_child_c, d_c, f)


@inlined
def emit(gates: Any, c: Any, h: Any) -> None:
    """h_j = o_j ⊙ tanh(c_j)"""
    o = gates[len(c) :]
    for a in range(len(c)):
        h[a] = o[a] * tanh(c[a])


@inlined
def emit_back(gates: Any, c: Any, d_h: Any, d_gates: Any, d_c: Any) -> None:
    o, d_o = gates[len(c) :], d_gates[len(c) :]
    for a in range(len(c)):
        squashed = tanh(c[a])
        d_c[a] += d_h[a] * o[a] * (F(1) - squashed * squashed)
        d_o[a] = d_h[a] * squashed * o[a] * (F(1) - o[a])
