"""The weights, heads and optimizers that the PyTorch peers share."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.workloads import EMBEDDING_RATE, L2, RATE, Batch, Workload

# The L2 term drives unused weights towards zero, where denormals would slow the products.
torch.set_flush_denormal(True)


class TorchPeer:
    """A subclass gives `schedule(batch)` and `encode(plan, every_node)`."""

    name = ""
    threads = torch.get_num_threads()

    def __init__(self, workload: Workload, weights: dict, device: str = "cpu") -> None:
        self.kind, self.device = workload.kind, device
        self.weights = {k: self.tensor(v.copy()).requires_grad_() for k, v in weights.items()}
        self.table = self.weights.pop("table").requires_grad_(workload.tune_embeddings)
        self.units = next(len(v) for name, v in self.weights.items() if name.endswith("W_mh"))
        dense = list(self.weights.values())
        self.optimizers = [torch.optim.Adam(dense, RATE, weight_decay=L2, fused=True)]
        if workload.tune_embeddings:
            self.optimizers.append(torch.optim.SGD([self.table], EMBEDDING_RATE))

    def schedule(self, batch: Batch) -> Any:
        raise NotImplementedError

    def encode(self, plan: Any, every_node: bool) -> torch.Tensor:
        """Every node's h, or else each root's c."""
        raise NotImplementedError

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)

    def tables(self, words: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The words' two projections, the two recurrent kernels, and each relation's gate."""
        w, x = self.weights, functional.embedding(words, self.table, sparse=True)
        return (
            torch.addmm(w["bias"], x, w["kernel"]),
            torch.addmm(w["forget_bias"], x, w["forget_kernel"]),
            torch.cat([w["W_mh"], w["forget_recurrent"]], 1),
            w["W_hm"] @ w["recurrent_kernel"],
            w["relation_embeddings"] @ w["W_mr"],
        )

    def finish(self, iou: torch.Tensor, kept: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        # tanh and sigmoid are several times slower on a strided view than on a copy of it.
        gates, u = iou.split([2 * self.units, self.units], -1)
        i, o = torch.sigmoid(gates.contiguous()).split(self.units, -1)
        u = torch.tanh(u.contiguous())
        c = i * u if kept is None else torch.addcmul(kept, i, u)
        return o * torch.tanh(c), c

    def prepare(self, batch: Batch) -> tuple:
        return self.schedule(batch), self.tensor(batch.labels)

    def logits(self, plan: Any) -> torch.Tensor:
        w, x = self.weights, self.encode(plan, self.kind == "nodes")
        if self.kind == "pairs":
            a, b = x.chunk(2)
            x = torch.cat([a, b, a * b, (a - b).abs()], 1)
            x = torch.relu(torch.addmm(w["hidden_bias"], x, w["hidden_kernel"]))
        return torch.addmm(w["output_bias"], x, w["output_kernel"])

    def train(self, prepared: list) -> None:
        torch.set_num_threads(self.threads)
        for plan, labels in prepared:
            functional.cross_entropy(self.logits(plan), labels).backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()

    def predict(self, prepared: list) -> np.ndarray:
        torch.set_num_threads(self.threads)
        with torch.inference_mode():
            return torch.cat([self.logits(plan).softmax(1) for plan, _ in prepared]).cpu().numpy()

    def states(self, prepared: tuple) -> np.ndarray:
        with torch.inference_mode():
            return self.encode(prepared[0], True).cpu().numpy()
