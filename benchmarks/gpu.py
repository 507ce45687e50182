"""The compiled training step on an accelerator, beside the PyTorch peer.

`python -m benchmarks.gpu` uses TensorFlow's GPU if it has one. Otherwise it writes the step as
StableHLO and runs that through JAX. For a machine that has JAX and PyTorch but no TensorFlow, run
`--write DIR` where TensorFlow is and `--run DIR` there.

The step is the encoder's: projection, both sweeps and all gradients, for one batch of SICK whose
schedule is ready. The peer does the same work on the same batch.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, table


def compiled_step(workload: workloads.Workload, size: int) -> tuple[Callable, list, dict]:
    """The step as one XLA function, its arguments, and the weights."""
    import keras
    import tensorflow as tf

    from benchmarks.ours import AsTrained
    from tf_mtree.engine.graph import Graph, take
    from tf_mtree.engine.loop.cell_loop import CellEquations
    from tf_mtree.engine.loop.runner import Runner
    from tf_mtree.engine.loop.schedule import Plan, schedule
    from tf_mtree.engine.loop.sharing import share_subtrees
    from tf_mtree.engine.loop.sweep import Operands

    ours, batch = AsTrained(workload), workload.batches(size)[0]
    cell, child = ours.layer.cell, np.flatnonzero(batch.parents >= 0)
    runner = Runner(CellEquations(cell, projections=2), xla=True)
    words, rows = np.unique(batch.words, return_inverse=True)
    levels = np.concatenate([tree.levels for tree in workload.trees(workload.examples[:size])])
    columns = (rows, levels, child, batch.parents[child], batch.relations[child])
    with tf.device("CPU"):
        graph, merged = share_subtrees(Graph(*(tf.constant(c, tf.int32) for c in columns)))
        plan, places = schedule(graph, tf.constant(2 * size), on_gpu=True)
        roots = take(places, take(merged, np.flatnonzero(batch.parents < 0)))

    # The two counts bound the kernels' gradients, which in one whole program makes them shapes.
    arrays, counts = plan[:-2], (int(plan.leaves), int(plan.size))

    @tf.function(jit_compile=True, autograph=False)
    def step(x: tf.Tensor, roots: tf.Tensor, *rest: tf.Tensor) -> list[tf.Tensor]:
        plan = Plan(*rest[: len(arrays)], *map(tf.constant, counts))
        weights = list(rest[len(arrays) :])
        with tf.GradientTape() as tape:
            tape.watch(weights)
            with keras.StatelessScope(zip(cell.weights, weights, strict=True)):
                tables = (list(cell.project(x)), [cell.edge_table(None)])
                kernels = ([cell.send_kernel()], [cell.receive_kernel()])
                own = [tf.identity(variable) for variable in runner.equations.variables]
            c = runner(Operands(*tables, own, *kernels, []), plan, True)[1]
            loss = tf.reduce_sum(tf.square(take(c, roots)))
        return [loss, *tape.gradient(loss, weights)]

    arguments = [
        tf.constant(workload.table[words]),
        roots,
        *arrays,
        *map(tf.identity, cell.weights),
    ]
    return step, arguments, ours.weights()


def write(folder: Path, workload: workloads.Workload, size: int) -> Callable[[], list]:
    """Writes the program, its arguments, the CPU's results and what the peer needs."""
    import tensorflow as tf

    step, arguments, weights = compiled_step(workload, size)
    with tf.device("CPU"):
        results = step(*arguments)
        program = step.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "step.mlir").write_text(program)
    np.savez(folder / "arguments.npz", *arguments)
    np.savez(folder / "results.npz", *results)
    np.savez(folder / "weights.npz", **weights)
    np.savez(folder / "batch.npz", **vars(workload.batches(size)[0]))
    return lambda: step(*arguments)


def through_jax(folder: Path) -> tuple[Callable[[], list], str]:
    """The written step on JAX's first device, and that device's name."""
    import jax
    import jax.extend

    device = jax.devices()[0]
    backend = jax.extend.backend.get_backend()
    program = backend.compile_and_load((folder / "step.mlir").read_text(), [device])
    arguments = [jax.device_put(array) for array in np.load(folder / "arguments.npz").values()]
    return lambda: jax.block_until_ready(program.execute(arguments)), f"JAX on {device.device_kind}"


def compare(folder: Path, step: Callable[[], list], rounds: int) -> dict[str, float]:
    """Checks the step and the peer against the CPU's results; returns median milliseconds."""
    import types

    import torch

    from benchmarks.peers.torch_levels import TorchLevels

    expected = list(np.load(folder / "results.npz").values())
    for found, wanted in zip(step(), expected, strict=True):
        # A GPU's products may round their operands to TF32's ten bits.
        np.testing.assert_allclose(found, wanted, atol=5e-3 * np.abs(wanted).max())
    torch.backends.cuda.matmul.allow_tf32 = True
    frozen = types.SimpleNamespace(kind="pairs", tune_embeddings=False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    peer = TorchLevels(frozen, dict(np.load(folder / "weights.npz")), device)
    plan = peer.schedule(workloads.Batch(**np.load(folder / "batch.npz")))

    def peers_step() -> float:
        loss = peer.encode(plan, every_node=False).square().sum()
        loss.backward()
        return loss.item()  # Also waits for the device.

    np.testing.assert_allclose(peers_step(), expected[0], rtol=5e-3)
    times = interleaved(
        {"tf-mtree": lambda: float(step()[0]), f"PyTorch on {device}": peers_step}, rounds
    )
    return {name: 1000 * float(np.median(values)) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--write", type=Path, metavar="DIR")
    parser.add_argument("--run", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, step = options.write or options.run or Path(scratch), None
        if not options.run:
            import tensorflow as tf

            native = write(folder, workloads.sick(DATA), options.batch_size)
            if options.write:
                return
            if gpus := tf.config.list_physical_devices("GPU"):
                details = tf.config.experimental.get_device_details(gpus[0])
                step, route = native, f"TensorFlow on {details.get('device_name', 'a GPU')}"
        if step is None:
            step, route = through_jax(folder)
        times = compare(folder, step, rounds=30)
    print(
        table([route, "Milliseconds a step"], *([name, f"{ms:.2f}"] for name, ms in times.items()))
    )


if __name__ == "__main__":
    main()
