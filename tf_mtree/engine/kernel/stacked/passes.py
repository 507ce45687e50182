"""One pass of a round over one shard: the sweep, from inputs that are projected already."""

from typing import Any, NamedTuple

import numpy as np

from tf_mtree.engine.kernel import memory, sweep
from tf_mtree.engine.kernel.plan import TILE, Plan, group
from tf_mtree.engine.kernel.pooling import Peaks
from tf_mtree.engine.kernel.rows import copy_rows, sum_groups

NOTHING = np.empty((0, 0), np.float32)
_NO_PEAKS = Peaks(NOTHING, NOTHING)


class Pass(NamedTuple):
    """A cell's recurrent weights. Those that it lacks have no rows."""

    cell: int  # One of the constants of `equations`.
    edge_table: Any
    forget: Any
    factor: Any
    receive: Any

    def transposed(self) -> "Pass":
        """Returns the weights as `backward` takes them."""
        return Pass(*self[:2], *(np.ascontiguousarray(matrix.T) for matrix in self[2:]))

    def tape_shapes(self, nodes: int, edges: int, keep: bool) -> list[Any]:
        """Returns the shapes of what `forward` fills in, which is less if it need not `keep` it."""
        n, kept = len(self.forget), nodes if keep else TILE
        by_node = [(nodes, n), (nodes, n), (nodes, len(self.factor))]
        return [*by_node, (kept, n), (kept, 0), (kept, 3 * n), (edges if keep else 1, n)]

    def forward(self, plan: Plan, rows: Any, inputs: Any, tape: list[Any], keep: bool) -> Any:
        """Returns h in the plan's order.

        Args:
            plan: The shard's.
            rows: Each node's row of `inputs`.
            inputs: W x + b for i, o, u and f, and any further columns. It has a spare last row.
            tape: Arrays of the `tape_shapes`.
            keep: Whether `backward` will follow.
        """
        n, (count, width) = len(self.forget), inputs.shape
        of_forget = inputs.ravel()[3 * n :][: (count - 1) * width].reshape(-1, width)
        t = _values(tape, inputs, of_forget, *memory.empty((len(rows), n)))
        plan, peaks = plan._replace(rows=rows[plan.origins]), (_NO_PEAKS, _NO_PEAKS)
        sweep.forward(self.cell, plan, self._recurrence(), t, peaks, 0, keep)
        return t.h

    def backward(self, plan: Plan, tape: list[Any], d_h: Any, out: Any, start: int) -> list[Any]:
        """Returns the gradients of the weights, given their `transposed` and each node's `d_h`.

        Those of each node's projected inputs go into `out`, from the column `start`.
        """
        t, (size, n) = _values(tape, NOTHING, NOTHING, NOTHING), d_h.shape
        of_edges = (len(t.edges), len(self.factor))
        d_forget, *rest = memory.empty(
            *[(size, n)] * 4, t.factor.shape, (TILE, n), t.mixed.shape, t.gates.shape, of_edges
        )
        d = sweep.Values(NOTHING, d_forget, NOTHING, *rest)
        of_h = (d_h, plan.origins, np.arange(size + 1, dtype=np.int32), _NO_PEAKS)
        of_c = (d_h, plan.origins, np.zeros(size + 1, np.int32), _NO_PEAKS)
        sweep.backward(self.cell, plan, self._recurrence(), t, d, 0, of_h, of_c)
        shapes = (self.edge_table.shape, *(matrix.T.shape for matrix in self[2:]))
        d_w = Pass(self.cell, *memory.empty(*shapes))
        sweep.weight_gradients(plan, t, d, d_w._recurrence(), 0)
        if count := len(self.edge_table):
            sum_groups(d.edges, *group(plan.edge_rows, count), d_w.edge_table, 0, n)
        copy_rows(d.gates, plan.places, 0, out, start, 3 * n)
        copy_rows(d.x_forget, plan.places, 0, out, start + 3 * n, n)
        return list(d_w[1:])

    def _recurrence(self) -> sweep.Recurrence:
        return sweep.Recurrence(*self[1:4], NOTHING, self.receive, NOTHING)


def _values(tape: list[Any], x: Any, x_forget: Any, forget_term: Any) -> sweep.Values:
    h, c, *rest = tape
    return sweep.Values(x, x_forget, h, c, h, forget_term, *rest)
