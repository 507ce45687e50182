"""Where a SICK training step's time goes, beside the whole step of the fastest peer."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish, table
from benchmarks.ours import AsTrained
from benchmarks.peers.torch_levels import TorchLevels
from tf_mtree.layers.forest import Forest

PAIRS, ROUNDS = 2560, 7
PEER = "The peer's whole step"


def over(data: tf.data.Dataset, work: Callable[[Any], Any]) -> Callable[[], object]:
    """Does `work` on each element in one graph, with no Python in between."""
    elements = data.cache()
    list(elements)

    def step(total: tf.Tensor, element: Any) -> tf.Tensor:
        """Depends on every result, or the work would be pruned."""
        results = [tf.convert_to_tensor(x) for x in tf.nest.flatten(work(element)) if x is not None]
        return total + tf.add_n([tf.cast(tf.reshape(x, [-1])[0], tf.float32) for x in results])

    @tf.function(autograph=False)
    def run(iterator: Any) -> tf.Tensor:
        def body(done: tf.Tensor, total: tf.Tensor) -> tuple:
            return done + 1, step(total, next(iterator))

        return tf.while_loop(lambda done, _: done < count, body, (0, 0.0), parallel_iterations=1)

    count = len(data)
    return lambda: run(iter(elements))


def parts(workload: workloads.Workload, ours: AsTrained, size: int) -> dict[str, Callable]:
    """Each does one epoch's worth of its part."""
    layer, encoder, data = ours.layer, ours.layer._encoder, ours.data(size)
    vectorize = mt.layers.TreeVectorization(vocabulary=workload.words, relations=workload.relations)
    join, trees = mt.layers.JoinPair(), data.map(lambda x, _: x)

    def prepare(batch: Any) -> tuple:
        ids = vectorize(join(batch))
        forest = Forest(ids)
        vectors, rows = layer._table(forest, ids["tokens"], training=False)
        return vectors, *encoder.prepare(forest, vectors, rows, share=True)

    def sweeps(prepared: tuple) -> Any:
        _, operands, plan, _ = tf.nest.pack_sequence_as(structure, prepared)
        with tf.GradientTape() as tape:
            tape.watch(operands)
            c = encoder.runner(operands, plan, training=True)[1]
        return tape.gradient(c, operands)

    def projection(prepared: tuple) -> Any:
        with tf.GradientTape() as tape:
            results = [*layer.cell.project(prepared[0]), layer.cell.receive_kernel()]
        return results, tape.gradient(results, layer.cell.trainable_weights)

    structure, peer = prepare(next(iter(trees))), TorchLevels(workload, ours.weights())
    ready = trees.map(lambda batch: tuple(tf.nest.flatten(prepare(batch))))
    return {
        "Our whole step": functools.partial(ours.model.fit, data, verbose=0, shuffle=False),
        "Lookup, checks, sharing and schedule": over(trees, lambda batch: prepare(batch)[2:]),
        "Projection and `W_hm·U`, with gradients": over(ready, projection),
        "The two XLA loops, with the recurrent gradients": over(ready, sweeps),
        PEER: functools.partial(peer.train, list(map(peer.prepare, workload.batches(size)))),
    }


def main() -> None:
    workload = workloads.sick(DATA)
    del workload.examples[PAIRS:]
    ours, columns = AsTrained(workload), {}
    for size in (25, 256):
        times = interleaved(parts(workload, ours, size), ROUNDS + 1)
        columns[f"Batch {size}"] = {
            name: f"{np.median((seconds / times[PEER])[1:]):.2f}" for name, seconds in times.items()
        }
    rows = ([name, *(column[name] for column in columns.values())] for name in times)
    publish(
        "breakdown",
        "The parts of a training step",
        f"Each part is run alone on SICK. Times are in units of one step of PyTorch by level: "
        f"medians of {ROUNDS} rounds. The head and the optimizer are the rest of our step.",
        table(["", *columns], *rows),
    )


if __name__ == "__main__":
    main()
