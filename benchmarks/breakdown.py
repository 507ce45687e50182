"""Where a fused training step's time goes on SICK, beside the loop and the fastest peer."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import workloads
from benchmarks.measuring import DATA, publish, seconds, table
from benchmarks.ours import AsTrained
from benchmarks.peers.torch_levels import TorchLevels
from tf_mtree.engine.kernel import kernel

PAIRS, ROUNDS, SIZES = 2560, 7, (25, 256)
PEER = "The peer's whole step"
spent: Counter[str] = Counter()


def clock(owner: object, name: str) -> None:
    """Has each call of this function add its seconds to `spent`."""
    function = getattr(owner, name)

    def clocked(*arguments: Any, **options: Any) -> Any:
        start, result = time.perf_counter(), function(*arguments, **options)
        spent[name] += time.perf_counter() - start
        return result

    setattr(owner, name, clocked)


def optimizer_alone(ours: AsTrained, steps: int) -> Callable[[], object]:
    """That many updates in one graph, with no Python in between."""
    weights = ours.model.trainable_weights
    gradients = [tf.random.normal(weight.shape, stddev=1e-3) for weight in weights]

    def step(done: tf.Tensor) -> list[tf.Tensor]:
        ours.model.optimizer.apply(gradients, weights)
        return [done + 1]

    @tf.function(autograph=False)
    def run() -> Any:
        return tf.while_loop(lambda done: done < steps, step, [0], parallel_iterations=1)

    return run


def shares(workload: workloads.Workload, size: int) -> dict[str, float]:
    """Each part's median time over the peer's. Everything takes turns, an epoch at a time."""
    fused, loop = AsTrained(workload, use_fused=True), AsTrained(workload, use_fused=False)
    peer, batches = TorchLevels(workload, fused.weights()), workload.batches(size)
    epochs = [
        *(functools.partial(x.model.fit, x.data(size), verbose=0) for x in (fused, loop)),
        optimizer_alone(AsTrained(workload), len(batches)),
        functools.partial(peer.train, list(map(peer.prepare, batches))),
    ]

    def one_round() -> dict[str, float]:
        spent.clear()
        whole, looped, optimizer, peers = map(seconds, epochs)
        assert spent["plan"] and spent["backward"], "The kernel did not run."
        parts = {
            "The kernel's planning and sharing": spent["plan"],
            "The kernel, forwards": spent["forward"],
            "The kernel, backwards": spent["backward"] + spent["input_gradient"],
            "The optimizer": optimizer,
        }
        parts["The rest"] = whole - sum(parts.values())
        return {
            "The whole fused step": whole,
            **parts,
            "The loop's whole step": looped,
            PEER: peers,
        }

    rounds = [one_round() for _ in range(ROUNDS + 1)][1:]
    return {name: np.median([each[name] / each[PEER] for each in rounds]) for name in rounds[0]}


def main() -> None:
    for method in ("plan", "forward", "backward", "input_gradient"):
        clock(kernel.Kernel, method)
    workload = workloads.sick(DATA)
    del workload.examples[PAIRS:]
    columns = [shares(workload, size) for size in SIZES]
    rows = ([name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0])
    publish(
        "breakdown",
        "The parts of a training step",
        f"Times on SICK, in units of one step of PyTorch by level: medians of {ROUNDS} rounds. "
        "The kernel's parts are timed inside `fit`, and the optimizer alone. The rest is what "
        "that leaves: batching, lookup, checks, the head, and TensorFlow's and Keras' own costs.",
        table(["", *(f"Batch {size}" for size in SIZES)], *rows),
    )


if __name__ == "__main__":
    main()
