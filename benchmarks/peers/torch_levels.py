"""An mTreeLSTM in PyTorch, batched by level, with every saving that we know of for that design.

Levels are counted from the roots, so that a level's children are exactly the level below and no
state buffer is needed. Each distinct word is projected once, all leaves run in one step with no
recurrent product, the relation gate is computed once per relation, and `W_hm` is folded into `U`.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from benchmarks.peers.torch_base import TorchPeer
from benchmarks.workloads import Batch


class TorchLevels(TorchPeer):
    name = "PyTorch, by level"

    def schedule(self, batch: Batch) -> dict:
        parents, size = batch.parents, len(batch.parents)
        depth, above = np.zeros(size, int), parents.copy()
        while (above >= 0).any():
            depth += above >= 0
            above = np.where(above >= 0, parents[above], -1)
        is_inner = np.bincount(parents[parents >= 0], minlength=size) > 0
        depths = range(depth.max(), -1, -1)
        inner = [np.flatnonzero(is_inner & (depth == d)) for d in depths]
        leaves = [np.flatnonzero(~is_inner & (depth == d)) for d in depths]
        levels = [np.concatenate(pair) for pair in zip(inner, leaves, strict=True)]
        lane = np.zeros(size, int)
        for nodes in inner:
            lane[nodes] = np.arange(len(nodes))
        children = np.concatenate(levels[:-1])
        words, rows = np.unique(batch.words, return_inverse=True)
        leaf_rows, leaf_of = np.unique(rows[np.concatenate(leaves)], return_inverse=True)
        indices = {
            "words": words,
            "leaf_rows": leaf_rows,
            "leaf_of": leaf_of,
            "inner_rows": rows[np.concatenate(inner)],
            "parent_rows": rows[parents[children]],
            "relations": batch.relations[children],
            "lanes": lane[parents[children]],
            "node_order": np.argsort(np.concatenate(levels)),
            "root_order": np.argsort(levels[-1]),
        }
        return {name: self.tensor(values) for name, values in indices.items()} | {
            "leaf_counts": [len(nodes) for nodes in leaves],
            "inner_counts": [len(nodes) for nodes in inner[1:]],
            "child_counts": [len(nodes) for nodes in levels[:-1]],
        }

    def encode(self, plan: dict, every_node: bool) -> torch.Tensor:
        x_iou, x_f, send, receive, gates = self.tables(plan["words"])
        units, gates = self.units, gates.index_select(0, plan["relations"])

        leaves = self.finish(x_iou.index_select(0, plan["leaf_rows"]), None)
        leaf_h, leaf_c = (
            part.index_select(0, plan["leaf_of"]).split(plan["leaf_counts"]) for part in leaves
        )
        per_level = zip(
            x_iou.index_select(0, plan["inner_rows"]).split(plan["inner_counts"]),
            x_f.index_select(0, plan["parent_rows"]).split(plan["child_counts"]),
            gates.split(plan["child_counts"]),
            plan["lanes"].split(plan["child_counts"]),
            leaf_h[1:],
            leaf_c[1:],
            strict=True,
        )
        h, c = leaf_h[0], leaf_c[0]
        outputs = [h]
        for iou, forget, gate, lanes, more_h, more_c in per_level:
            factor, recurrent = (h @ send).split(units, 1)
            zeros = h.new_zeros(len(iou), units)
            summed = zeros.index_add(0, lanes, factor * gate)
            kept = zeros.index_add(0, lanes, torch.sigmoid(forget + recurrent) * c)
            h, c = self.finish(torch.addmm(iou, summed, receive), kept)
            if len(more_h):
                h, c = torch.cat([h, more_h]), torch.cat([c, more_c])
            outputs.append(h)
        if every_node:
            return torch.cat(outputs).index_select(0, plan["node_order"])
        return c.index_select(0, plan["root_order"])


class TorchLevelsOneThread(TorchLevels):
    """Small batches can be faster on one thread each. Like ours, it predicts several at once."""

    name = "PyTorch, by level, one thread a batch"
    threads = 1

    def predict(self, prepared: list) -> np.ndarray:
        count = os.cpu_count() or 1
        size = math.ceil(len(prepared) / count)
        shares = [prepared[start : start + size] for start in range(0, len(prepared), size)]
        with ThreadPoolExecutor(count) as pool:
            return np.concatenate(list(pool.map(super().predict, shares)))
