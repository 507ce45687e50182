"""Time and memory for one large tree in each runtime that Keras' `model.export` writes for."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measuring import peak_mib, publish, seconds, table

SIZES = (2_500, 10_000, 40_000)
UNITS, WORDS, REPEATS = 64, 1000, 2
SHAPES = {"chain": lambda nodes: nodes - 1, "star": lambda nodes: np.minimum(nodes, 1) - 1}
OUTPUTS = {"root": False, "all nodes": True}


def in_tensorflow(path: Path) -> Callable[[dict], np.ndarray]:
    import tensorflow as tf

    loaded = tf.saved_model.load(path)
    return lambda arrays: loaded.serve(arrays).numpy()


def in_onnx(path: Path) -> Callable[[dict], np.ndarray]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return lambda arrays: session.run(None, arrays)[0]


def in_litert(path: Path) -> Callable[[dict], np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(str(path)).get_signature_runner()
    return lambda arrays: run(**arrays)["output_0"]


# Keras' name for the format, a name for the file, and how to load that.
RUNTIMES = {
    "TensorFlow": ("tf_saved_model", "saved", in_tensorflow),
    "ONNX Runtime": ("onnx", "model.onnx", in_onnx),
    "LiteRT": ("litert", "model.tflite", in_litert),
}


def request(shape: str, size: int) -> dict[str, np.ndarray]:
    nodes = np.arange(size, dtype="int32")[None]
    arrays = {"tokens": nodes % WORDS, "parents": SHAPES[shape](nodes), "relations": nodes % 2}
    return arrays | {"length": np.array([size], "int32")}


def measure(runtime: str, path: Path, shape: str) -> list[tuple[float, float]]:
    """Seconds and added peak MiB for each size. It runs in a new process, for the memory's sake."""
    run = RUNTIMES[runtime][2](path)
    run(request(shape, 10))
    before, results = peak_mib(), []
    for size in SIZES:
        arrays = request(shape, size)
        best = min(seconds(lambda arrays=arrays: run(arrays)) for _ in range(REPEATS))
        results.append((best, peak_mib() - before))
    return results


def make_model(per_node: bool) -> object:
    import keras

    import tf_mtree as mt

    trees, embedding = mt.Input(ids=True, levels=False), mt.layers.Embedding(WORDS, UNITS)
    layer = mt.layers.MTreeLSTM(UNITS, 2, embedding=embedding, return_sequences=per_node)
    model = keras.Model(trees, layer(trees["tokens"], trees))
    model(request("chain", 2))
    return model


def main() -> None:
    rows = []
    for output, per_node in OUTPUTS.items():
        model = make_model(per_node)
        for runtime, (kind, file, _) in RUNTIMES.items():
            with tempfile.TemporaryDirectory() as folder:
                model.export(path := Path(folder) / file, format=kind, verbose=False)
                for shape in SHAPES:
                    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                        results = pool.submit(measure, runtime, path, shape).result()
                    both = zip(results, SIZES, strict=True)
                    cells = [
                        f"{1e6 * time / size:.1f} µs, {mib:.0f} MiB" for (time, mib), size in both
                    ]
                    rows.append([runtime, shape, output, *cells])
    publish(
        "runtimes",
        "One large tree in each runtime",
        f"An mTreeLSTM of {UNITS} units on ids, from Keras' `model.export`. Each cell has the time "
        f"per node, as the best of {REPEATS} requests, and how far the process's peak memory has "
        "risen since a request of 10 nodes. A flat time per node is linear time.",
        table(["Runtime", "Tree", "Output", *(f"{size:,} nodes" for size in SIZES)], *sorted(rows)),
    )


if __name__ == "__main__":
    main()
