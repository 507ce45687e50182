"""An mTreeLSTM in PyTorch that visits one node at a time, as most Tree-LSTM code does."""

import numpy as np
import torch

from benchmarks.peers.torch_base import TorchPeer
from benchmarks.workloads import Batch


class TorchRecursion(TorchPeer):
    name = "PyTorch, per-node recursion"
    threads = 1

    def schedule(self, batch: Batch) -> dict:
        children = [np.flatnonzero(batch.parents == node) for node in range(len(batch.parents))]
        return {
            "words": self.tensor(batch.words),
            "children": [below.tolist() for below in children],
            "relations": [self.tensor(batch.relations[below]) for below in children],
            "roots": np.flatnonzero(batch.parents < 0).tolist(),
        }

    def encode(self, plan: dict, every_node: bool) -> torch.Tensor:
        x_iou, x_f, send, receive, gates = self.tables(plan["words"])
        x_iou, x_f, states = x_iou.unbind(), x_f.unbind(), {}

        def visit(node: int) -> tuple[torch.Tensor, ...]:
            iou, kept = x_iou[node], None
            if below := plan["children"][node]:
                h, c = map(torch.stack, zip(*map(visit, below), strict=True))
                factor, forget = (h @ send).split(self.units, 1)
                iou = iou + (factor * gates[plan["relations"][node]]).sum(0) @ receive
                kept = (torch.sigmoid(x_f[node] + forget) * c).sum(0)
            states[node] = self.finish(iou, kept)
            return states[node]

        roots = torch.stack([visit(root)[1] for root in plan["roots"]])
        return torch.stack([states[node][0] for node in sorted(states)]) if every_node else roots
