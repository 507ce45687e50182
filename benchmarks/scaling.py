"""Time and memory from 1,000 to 100,000 nodes, in the kernel, the loop and a default export."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

from matplotlib.figure import Figure

import tf_mtree as mt
from benchmarks.measuring import RESULTS, peak_mib, publish, seconds, table

SIZES = (1_000, 10_000, 100_000)
UNITS = 64
SHAPES = {
    "chain": lambda node: node - 1,
    "star": lambda _: 0,
    "balanced": lambda node: (node - 1) // 2,
}
MODES = {"training in the kernel": "-", "training in the loop": ":", "export": "--"}  # And lines.


def measure(shape: str, mode: str, version: str) -> list[tuple[float, float]]:
    """Seconds and peak MiB for each size. It runs in a new process, for the memory's sake."""
    import tensorflow as tf

    exported = mode == "export"
    model = tf.saved_model.load(version) if exported else make_model("kernel" in mode)
    results = []
    for size in SIZES:
        parents = [-1, *map(SHAPES[shape], range(1, size))]
        tree = mt.Tree([str(node % 1000) for node in range(size)], parents, ["x"] * size, label=0)
        batch, label = next(iter(mt.dataset([tree], [0, 1], padded=True)))
        request = {key: value for key, value in batch.items() if key != "levels"}

        def step(batch: dict = batch, label: object = label, request: dict = request) -> None:
            model.serve(request) if exported else model.train_on_batch(batch, label)

        step()  # It may trace, or compile for this size.
        times = [seconds(step)]
        while len(times) < 4 and sum(times) < 3:
            times.append(seconds(step))
        results.append((min(times), peak_mib()))
    return results


def make_model(use_fused: bool) -> object:
    import keras

    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=list(map(str, range(1000))), relations=["x"])(
        trees
    )
    embedding = mt.layers.Embedding(1002, UNITS)
    layer = mt.layers.MTreeLSTM(
        UNITS, 2, embedding=embedding, share_subtrees=False, use_fused=use_fused
    )
    model = keras.Model(trees, keras.layers.Dense(2, "softmax")(layer(ids["tokens"], ids)))
    model.compile(keras.optimizers.SGD(1e-6), "sparse_categorical_crossentropy")
    return model


def main() -> None:
    figure, rows = Figure(figsize=(10, 4.6), layout="constrained"), []
    time_axes, memory_axes = figure.subplots(1, 2)
    with tempfile.TemporaryDirectory() as folder:
        version = str(mt.export(make_model(use_fused=False), folder, labels=[0, 1]))
        for colour, shape in enumerate(SHAPES):
            for mode, line in MODES.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    results = pool.submit(measure, shape, mode, version).result()
                times, peaks = zip(*results, strict=True)
                style = {"color": f"C{colour}", "marker": "o", "linestyle": line}
                time_axes.loglog(SIZES, times, label=f"{shape}, {mode}", **style)
                memory_axes.plot(SIZES, peaks, **style)
                per_node = (
                    f"{1e6 * time / size:.1f}" for time, size in zip(times, SIZES, strict=True)
                )
                rows.append([f"{shape}, {mode}", *per_node, f"{peaks[0]:.0f} to {peaks[-1]:.0f}"])
    time_axes.set(xlabel="nodes", ylabel="seconds for one step or request")
    memory_axes.set(xlabel="nodes", ylabel="peak memory of the process (MiB)")
    figure.legend(loc="outside upper center", ncols=3, fontsize=9)
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / "scaling.png", dpi=100)
    publish(
        "scaling",
        "Scaling with the size of one tree",
        f"Microseconds per node for an mTreeLSTM of {UNITS} units without shared subtrees, the "
        "best of 4 steps, or of as many as begin within 3 s, after one to warm up. "
        "A flat row is linear time.",
        table(["", *(f"{size:,} nodes" for size in SIZES), "Peak MiB"], *rows),
        "![Time and memory against nodes](scaling.png)",
    )


if __name__ == "__main__":
    main()
