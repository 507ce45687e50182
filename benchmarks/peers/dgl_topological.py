"""An mTreeLSTM in DGL, on its topological propagation and built-in sums."""

import os

import numpy as np
import torch

from benchmarks.peers.torch_base import TorchPeer
from benchmarks.workloads import Batch

os.environ.setdefault("DGLBACKEND", "pytorch")
import dgl


class Dgl(TorchPeer):
    name = "DGL"

    def schedule(self, batch: Batch) -> dict:
        child = np.flatnonzero(batch.parents >= 0)
        graph = dgl.graph((child, batch.parents[child]), num_nodes=len(batch.parents))
        words, rows = np.unique(batch.words, return_inverse=True)
        indices = {"words": words, "rows": rows, "relations": batch.relations[child]}
        indices["roots"] = np.flatnonzero(batch.parents < 0)
        plan = {name: self.tensor(values) for name, values in indices.items()}
        return plan | {"graph": graph, "fronts": dgl.topological_nodes_generator(graph)[1:]}

    def encode(self, plan: dict, every_node: bool) -> torch.Tensor:
        x_iou, x_f, send, receive, gates = self.tables(plan["words"])
        graph, rows = plan["graph"].local_var(), plan["rows"]
        h, c = self.finish(x_iou, None)  # Right for the leaves; the rest are overwritten.
        graph.ndata.update(iou=x_iou[rows], f=x_f[rows], h=h[rows], c=c[rows])
        graph.edata["gate"] = gates[plan["relations"]]

        def message(edges: object) -> dict:
            factor, forget = (edges.src["h"] @ send).split(self.units, 1)
            kept = torch.sigmoid(edges.dst["f"] + forget) * edges.src["c"]
            return {"sent": torch.cat([factor * edges.data["gate"], kept], 1)}

        def update(nodes: object) -> dict:
            summed, kept = nodes.data["received"].split(self.units, 1)
            h, c = self.finish(torch.addmm(nodes.data["iou"], summed, receive), kept)
            return {"h": h, "c": c}

        dgl.prop_nodes(graph, plan["fronts"], message, dgl.function.sum("sent", "received"), update)
        return graph.ndata["h"] if every_node else graph.ndata["c"][plan["roots"]]
