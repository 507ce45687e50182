"""The readouts of `layers.Readout`, forwards and backwards, in one pass over a shard's nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.engine.kernel import memory
from tf_mtree.engine.kernel.arithmetic import F, add, add_product, clear, decay, product
from tf_mtree.engine.kernel.compiling import compiled, inlined
from tf_mtree.engine.kernel.stacked import shards

_NAMES = ("root", "max", "mean", "sum", "attention")
_ROOT, _MAX, _MEAN, _SUM, _ATTENTION = range(len(_NAMES))


@inlined
def _maximum(nodes: Any, out: Any) -> None:
    for a in range(len(out)):
        out[a] = -np.inf
    for j in range(len(nodes)):
        own = nodes[j]
        for a in range(len(out)):
            is_higher = (own[a] > out[a]) | (own[a] != own[a])  # A NaN must stay.
            out[a] = own[a] if is_higher else out[a]


@inlined
def _softmax(scores: Any, spare: Any) -> None:
    """Turns each column of scores into weights that sum to 1."""
    _maximum(scores, spare)
    for j in range(len(scores)):
        own = scores[j]
        for a in range(len(own)):
            own[a] = decay(own[a] - spare[a])
    clear(spare)
    for j in range(len(scores)):
        add(spare, scores[j])
    for j in range(len(scores)):
        own = scores[j]
        for a in range(len(own)):
            own[a] /= spare[a]


@compiled()
def _pool(kind: int, part: int, starts: Any, roots: Any, nodes: Any, scores: Any, out: Any) -> None:
    """Fills one `part` of each tree's row of `out`. Attention leaves its weights in `scores`."""
    size = nodes.shape[1]
    for tree in range(len(out)):
        first, end, result = starts[tree], starts[tree + 1], out[tree][part * size :][:size]
        if kind == _MAX:
            _maximum(nodes[first:end], result)
            continue
        if kind == _ATTENTION:
            _softmax(scores[first:end], result)
        clear(result)
        for j in range(first, end):
            if kind == _ATTENTION:
                add_product(result, scores[j], nodes[j])
            elif kind != _ROOT or j == roots[tree]:
                add(result, nodes[j])
        for a in range(size if kind == _MEAN else 0):
            result[a] /= F(end - first)


@compiled()
def _pool_back(
    kind: int, part: int, starts: Any, roots: Any, values: Any, gradients: Any, share: Any
) -> None:
    """Adds to the gradients of the nodes, and sets those of the scores. `share` is a spare row."""
    (nodes, weights, out), (d_nodes, d_scores, d_out) = values, gradients
    size = len(share)
    for tree in range(len(out)):
        first, end = starts[tree], starts[tree + 1]
        result, given = out[tree][part * size :], d_out[tree][part * size :]
        for a in range(size):
            share[a] = F(end - first) if kind == _MEAN else F(kind != _MAX)
        for j in range(first, end if kind == _MAX else first):  # Ties share the gradient evenly.
            own = nodes[j]
            for a in range(size):
                share[a] += F(own[a] == result[a])
        for a in range(size):
            share[a] = given[a] / share[a]
        for j in range(first, end):
            own, d_own = nodes[j], d_nodes[j]
            if kind == _MAX:
                for a in range(size):
                    d_own[a] += share[a] * F(own[a] == result[a])
            elif kind == _ATTENTION:
                weight, d_score = weights[j], d_scores[j]
                add_product(d_own, share, weight)
                for a in range(size):
                    d_score[a] = share[a] * weight[a] * (own[a] - result[a])
            elif kind != _ROOT or j == roots[tree]:
                add(d_own, share)


@dataclass(frozen=True)
class ReadoutKernel:
    """Some readouts side by side, for `ops.differentiable`.

    The fixed arrays are each node's tree and each tree's root. The floats are the nodes' vectors
    and the kernel of the attention's scores, which has no rows if there is no attention.

    Attributes:
        names: The readouts, each once.
        cores: The most threads to use.
    """

    names: tuple[str, ...]
    cores: int

    def forward(self, fixed: Sequence[Any], floats: Sequence[Any], keep: bool) -> list[Any]:
        """Returns each tree's row and, if it is to `keep` them, the tape and the trees' starts."""
        (tree, roots), (nodes, kernel) = fixed, floats
        if len(nodes) != len(tree) or len(kernel) not in (0, nodes.shape[1]):
            raise ValueError(f"The inputs have the shape {nodes.shape}, which does not fit.")
        starts, cuts = np.searchsorted(tree, np.arange(len(roots) + 1)), self._cuts(tree)
        room = memory.allocate(shapes := self._tape_shapes(roots, nodes, kernel))
        out, scores = memory.carve(room, shapes)

        def run(shard: int) -> list[Any]:
            own = cuts[shard]
            first, end = tree[own.start], tree[own.stop - 1] + 1
            product(nodes[own], kernel, scores[own], False, False, False)
            for part, name in enumerate(self.names):
                trees = (starts[first:], roots[first:])
                _pool(_NAMES.index(name), part, *trees, nodes, scores, out[first:end])
            return []

        shards.each(run, len(cuts), self.cores)
        # A copy, since TensorFlow may write over a tensor that has no other reader.
        return [out.copy(), room, starts.astype(np.int32)] if keep else [out]

    def backward(
        self, fixed: Sequence[Any], floats: Sequence[Any], kept: Sequence[Any], d_out: Any
    ) -> list[Any]:
        """Returns the gradients of `floats`."""
        (tree, roots), (nodes, kernel), (room, starts) = fixed, floats, kept
        out, weights = memory.carve(room, self._tape_shapes(roots, nodes, kernel))
        if d_out.shape != out.shape:
            raise ValueError(f"The gradient has the shape {d_out.shape}, and not {out.shape}.")
        cuts, (d_nodes,), (d_scores,) = (
            self._cuts(tree),
            *map(memory.empty, (nodes.shape, weights.shape)),
        )

        def run(shard: int) -> list[Any]:
            own = cuts[shard]
            first, end = tree[own.start], tree[own.stop - 1] + 1
            d_kernel, spare = memory.empty(kernel.shape, nodes.shape[1:])
            d_nodes[own] = 0
            for part, name in enumerate(self.names):
                trees = (starts[first:], roots[first:])
                values, gradients = (
                    (nodes, weights, out[first:end]),
                    (d_nodes, d_scores, d_out[first:]),
                )
                _pool_back(_NAMES.index(name), part, *trees, values, gradients, spare)
            if len(kernel):
                product(nodes[own], d_scores[own], d_kernel, True, False, False)
                product(d_scores[own], kernel, d_nodes[own], False, True, True)
            return [d_kernel]

        return [d_nodes, *(shards.each(run, len(cuts), self.cores) or [np.zeros_like(kernel)])]

    def _cuts(self, tree: Any) -> list[slice]:
        """Only the attention's products repay waking a thread."""
        is_heavy = "attention" in self.names or not len(tree)
        return shards.cut(tree, self.cores) if is_heavy else [slice(0, len(tree))]

    def _tape_shapes(self, roots: Any, nodes: Any, kernel: Any) -> list[Any]:
        return [(len(roots), len(self.names) * nodes.shape[1]), (len(nodes), len(kernel))]
