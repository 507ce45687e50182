"""An mTreeLSTM in DyNet, written per node and batched by DyNet itself."""

import dynet_config
import numpy as np

from benchmarks.workloads import EMBEDDING_RATE, RATE, Batch, Workload

dynet_config.set(mem=2048, autobatch=1, random_seed=1)
import dynet as dy  # noqa: E402


class Dynet:
    """Its Adam has no L2 term, which only saves it work."""

    name = "DyNet, autobatching"

    def __init__(self, workload: Workload, weights: dict) -> None:
        self.kind, self.tuned, self.units = (
            workload.kind,
            workload.tune_embeddings,
            len(weights["W_mh"]),
        )
        self.dense, self.sparse = dy.ParameterCollection(), dy.ParameterCollection()
        self.table = self.sparse.lookup_parameters_from_numpy(weights["table"])
        self.weights = {
            name: self.dense.parameters_from_numpy(value.T.copy())
            for name, value in weights.items()
            if name != "table"
        }
        self.trainers = [dy.AdamTrainer(self.dense, RATE)]
        self.trainers += [dy.SimpleSGDTrainer(self.sparse, EMBEDDING_RATE)] * self.tuned
        for trainer in self.trainers:
            trainer.set_clip_threshold(0)

    def prepare(self, batch: Batch) -> tuple:
        children = [np.flatnonzero(batch.parents == n).tolist() for n in range(len(batch.parents))]
        roots = np.flatnonzero(batch.parents < 0).tolist()
        return (
            batch.words.tolist(),
            batch.relations.tolist(),
            children,
            roots,
        ), batch.labels.tolist()

    def encode(self, plan: tuple, every_node: bool) -> list:
        words, relations, children, roots = plan
        dy.renew_cg()
        w, n, states = self.weights, self.units, {}
        receive, all_gates = w["recurrent_kernel"] * w["W_hm"], w["W_mr"] * w["relation_embeddings"]
        gates = {relation: dy.pick(all_gates, relation, 1) for relation in set(relations)}
        xs = {word: dy.lookup(self.table, word, self.tuned) for word in set(words)}
        x_iou = {word: dy.affine_transform([w["bias"], w["kernel"], x]) for word, x in xs.items()}
        x_f = {
            word: dy.affine_transform([w["forget_bias"], w["forget_kernel"], xs[word]])
            for word in {word for word, below in zip(words, children, strict=True) if below}
        }

        def visit(node: int) -> tuple:
            iou, kept, sent = x_iou[words[node]], [], []
            for child in children[node]:
                h, c = visit(child)
                sent.append(dy.cmult(gates[relations[child]], w["W_mh"] * h))
                kept.append(dy.cmult(dy.logistic(x_f[words[node]] + w["forget_recurrent"] * h), c))
            if sent:
                iou = iou + receive * dy.esum(sent)
            c = dy.esum([dy.cmult(dy.logistic(iou[:n]), dy.tanh(iou[2 * n :])), *kept])
            states[node] = dy.cmult(dy.logistic(iou[n : 2 * n]), dy.tanh(c)), c
            return states[node]

        ends = [visit(root)[1] for root in roots]
        return [states[node][0] for node in sorted(states)] if every_node else ends

    def logits(self, plan: tuple) -> object:
        w, vectors = self.weights, self.encode(plan, self.kind == "nodes")
        x = dy.concatenate_to_batch(vectors) if self.kind != "pairs" else None
        if self.kind == "pairs":
            half = len(vectors) // 2
            a, b = dy.concatenate_to_batch(vectors[:half]), dy.concatenate_to_batch(vectors[half:])
            x = dy.concatenate([a, b, dy.cmult(a, b), dy.abs(a - b)])
            x = dy.rectify(dy.affine_transform([w["hidden_bias"], w["hidden_kernel"], x]))
        return dy.affine_transform([w["output_bias"], w["output_kernel"], x])

    def train(self, prepared: list) -> None:
        for plan, labels in prepared:
            loss = dy.mean_batches(dy.pickneglogsoftmax_batch(self.logits(plan), labels))
            loss.forward()
            loss.backward()
            for trainer in self.trainers:
                trainer.update()

    def predict(self, prepared: list) -> np.ndarray:
        return np.vstack([dy.softmax(self.logits(plan)).npvalue().T for plan, _ in prepared])

    def states(self, prepared: tuple) -> np.ndarray:
        return dy.concatenate_cols(self.encode(prepared[0], True)).npvalue().T
