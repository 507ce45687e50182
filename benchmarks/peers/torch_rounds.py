"""`mt.layers.Rounds` of mTreeLSTMs in PyTorch, batched by level with the savings of `torch_levels`.

The nodes keep one order for all passes: the leaves, the inner nodes by depth, and the roots. A pass
takes its first group in one step with no recurrent product, and sends all its messages at once.
Its last group, for which nothing waits, also takes one step. Only the nodes between go by level,
with no state buffer: the few states that a DAG's edges carry past a level are handed along.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from benchmarks.peers.torch_base import TorchPeer
from benchmarks.workloads import ROUNDS, Batch

_EPSILON = 1e-3  # Of Keras' LayerNormalization.


class Step(NamedTuple):
    """Indices for some edges. `None` stands for all rows in order, which takes no op."""

    senders: Any  # Among the states that are at hand.
    lanes: Any  # The receivers, within their group.
    carried: Any = None  # Those of the states at hand that later levels need too.


class TorchRounds(TorchPeer):
    name = "PyTorch, by level"

    def schedule(self, batch: Batch) -> dict:
        size, (child, parent, relations) = len(batch.parents), batch.edges().T
        depth = np.zeros(size, int)
        while (depth[child] <= depth[parent]).any():
            np.maximum.at(depth, child, depth[parent] + 1)
        is_inner = np.bincount(parent, minlength=size) > 0
        groups = [np.flatnonzero(~is_inner)]
        groups += [np.flatnonzero(is_inner & (depth == d)) for d in range(depth.max() - 1, 0, -1)]
        groups.append(np.flatnonzero(is_inner & (depth == 0)))
        order = np.concatenate(groups)
        words, rows = np.unique(batch.words[order], return_inverse=True)
        of_node = np.cumsum(batch.parents < 0) - 1  # Right for the roots, and so for the rest.
        for nodes in np.split(np.argsort(depth), np.cumsum(np.bincount(depth)))[1:]:
            of_node[nodes] = of_node[batch.parents[nodes]]
        return {
            "words": self.tensor(words),
            "rows": self.tensor(rows),
            "tree": self.tensor(of_node[order]),
            "trees": int(batch.size),
            "up": self._pass_plan(groups, child, parent, relations, order),
            "down": self._pass_plan(groups[::-1], parent, child, relations, order),
        }

    def _pass_plan(
        self, groups: list, sender: Any, receiver: Any, relations: Any, order: Any
    ) -> dict:
        """The edges from the first group, those into each level, and those into the last group."""
        group, lane, place = (np.zeros(len(order), int) for _ in range(3))
        for number, nodes in enumerate(groups):
            group[nodes], lane[nodes] = number, np.arange(len(nodes))
        place[np.concatenate(groups)] = np.arange(len(order))
        first, last = len(groups[0]), len(groups) - 1

        def indices(values: np.ndarray, count: int) -> Any:
            return None if np.array_equal(values, np.arange(count)) else self.tensor(values)

        chosen = np.flatnonzero(group[sender] == 0)
        chosen = chosen[np.argsort(sender[chosen])]
        edges, at_hand = [chosen], groups[1][:0]
        lanes = self.tensor(place[receiver[chosen]] - first)
        steps = [Step(indices(lane[sender[chosen]], first), lanes)]
        for number in range(1, last + 1):
            chosen = np.flatnonzero((group[receiver] == number) & (group[sender] > 0))
            if number == last:
                at_hand = np.concatenate(groups[1:last] or [at_hand])
            row = np.zeros(len(order), int)
            row[at_hand] = np.arange(len(at_hand))
            is_one_each = len(chosen) == len(groups[number]) == len(set(receiver[chosen]))
            chosen = chosen[np.argsort((lane[receiver] if is_one_each else row[sender])[chosen])]
            later = sender[(group[receiver] > number) & (group[receiver] < last)]
            carried = at_hand[np.isin(at_hand, later)]
            senders = indices(row[sender[chosen]], len(at_hand))
            lanes = indices(lane[receiver[chosen]], len(groups[number]))
            steps.append(Step(senders, lanes, self.tensor(row[carried]) if len(carried) else None))
            edges.append(chosen)
            at_hand = np.concatenate([groups[number], carried])
        every = np.concatenate(edges)
        is_down = not np.array_equal(np.concatenate(groups), order)
        rank = np.argsort(order)
        return {
            "steps": steps,
            "sizes": [len(nodes) for nodes in groups],
            "edge_counts": [len(chosen) for chosen in edges],
            "relations": self.tensor(relations[every]),
            # Among the nodes that receive: all but the leaves or, on the way down, the roots.
            "receivers": self.tensor(rank[receiver[every]] - (0 if is_down else first)),
        }

    def _pass(self, number: int, x: torch.Tensor, rows: Any, plan: dict) -> torch.Tensor:
        """Each node's h. With `rows`, `x` has the distinct words, and `rows` says whose each is."""
        w = {
            name.partition("/")[2]: v for name, v in self.weights.items() if name[0] == str(number)
        }
        units, sizes, way = self.units, plan["sizes"], -1 if number % 2 else 1
        receiving = slice(None, -sizes[0] or None) if number % 2 else slice(sizes[0], None)
        send = torch.cat([w["W_mh"], w["forget_recurrent"]], 1)
        receive = w["W_hm"] @ w["recurrent_kernel"]
        gates = (w["relation_embeddings"] @ w["W_mr"]).index_select(0, plan["relations"])
        x_iou = torch.addmm(w["bias"], x, w["kernel"])
        if rows is None:
            x_f = torch.addmm(w["forget_bias"], x[receiving], w["forget_kernel"])
            x_f = x_f.index_select(0, plan["receivers"])
        else:
            x_iou = x_iou.index_select(0, rows)
            x_f = torch.addmm(w["forget_bias"], x, w["forget_kernel"])
            x_f = x_f.index_select(0, rows[receiving][plan["receivers"]])
        own = x_iou.split(sizes[::way])[::way]
        by_edge = zip(x_f.split(plan["edge_counts"]), gates.split(plan["edge_counts"]), strict=True)

        def messages(sent: torch.Tensor, c: torch.Tensor, senders: Any) -> tuple:
            if senders is not None:
                sent, c = sent.index_select(0, senders), c.index_select(0, senders)
            (factor, recurrent), (forget, gate) = sent.split(units, 1), next(by_edge)
            return factor * gate, torch.sigmoid(forget + recurrent) * c

        h, c = self.finish(own[0], None)
        step, zeros = plan["steps"][0], h.new_zeros(sum(sizes[1:]), units)
        begun = messages(h @ send, c, step.senders)
        begun = [zeros.index_add(0, step.lanes, part).split(sizes[1:]) for part in begun]
        outputs, states, at_hand = [h], [], ()
        for iou, step, summed, kept in zip(own[1:], plan["steps"][1:], *begun, strict=True):
            if is_last := step is plan["steps"][-1]:
                at_hand = [torch.cat(part) for part in zip(*states, strict=True)]
            if at_hand:
                summed, kept = (
                    so_far + part if step.lanes is None else so_far.index_add(0, step.lanes, part)
                    for so_far, part in zip(
                        (summed, kept), messages(*at_hand, step.senders), strict=True
                    )
                )
            else:
                next(by_edge)
            h, c = self.finish(torch.addmm(iou, summed, receive), kept)
            outputs.append(h)
            if not is_last:
                states.append(new := (h @ send, c))
                if step.carried is not None:
                    older = (part.index_select(0, step.carried) for part in at_hand)
                    new = tuple(map(torch.cat, zip(new, older, strict=True)))
                at_hand = new
        return torch.cat(outputs[::way])

    def encode(self, plan: dict, every_node: bool) -> torch.Tensor:
        """Each tree's maximum over its nodes, beside their sum."""
        w, rows = self.weights, plan["rows"]
        table = functional.embedding(plan["words"], self.table, sparse=True)
        x = table.index_select(0, rows)
        for number in range(ROUNDS):
            below = self._pass(2 * number, *((x, None) if number else (table, rows)), plan["up"])
            above = self._pass(2 * number + 1, torch.cat([x, below], 1), None, plan["down"])
            both = torch.cat([below, above], 1)
            x = x + functional.gelu(torch.addmm(w[f"bias_{number}"], both, w[f"kernel_{number}"]))
            x = functional.layer_norm(
                x, x.shape[1:], w[f"gamma_{number}"], w[f"beta_{number}"], _EPSILON
            )
        zeros, tree = x.new_zeros(plan["trees"], x.shape[1]), plan["tree"]
        most = zeros.scatter_reduce(0, tree[:, None].expand_as(x), x, "amax", include_self=False)
        return torch.cat([most, zeros.index_add(0, tree, x)], 1)


class TorchRoundsOneThread(TorchRounds):
    """Small batches can be faster on one thread."""

    name = "PyTorch, by level, on one thread"
    threads = 1
