"""The compiled training step on an accelerator, beside the PyTorch peer.

`python -m benchmarks.gpu` uses TensorFlow's GPU if it has one. Otherwise it writes the step as
StableHLO and runs that through JAX. For a machine that has JAX and PyTorch but no TensorFlow, run
`--write DIR` where TensorFlow is and `--run DIR` there.

A step is the encoder's: projection, the sweeps and all gradients, for one batch whose schedule is
ready. There is one pass over SICK's pairs, and two rounds over molecules. The peer does the same
work on the same batch.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, table

# Each model's step in `gpu_steps`, and its data.
MODELS = {"one_pass": workloads.sick, "two_rounds": workloads.molecules}


def write(folder: Path, workload: workloads.Workload, size: int) -> Callable[[], list]:
    """Writes the folder's step, its arguments, the CPU's results and what the peer needs."""
    import tensorflow as tf

    from benchmarks import gpu_steps

    step, arguments, weights = getattr(gpu_steps, folder.name)(workload, size)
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
    from benchmarks.peers.torch_rounds import TorchRounds

    expected = list(np.load(folder / "results.npz").values())
    for found, wanted in zip(step(), expected, strict=True):
        # A GPU's products may round their operands to TF32's ten bits.
        np.testing.assert_allclose(found, wanted, atol=5e-3 * np.abs(wanted).max())
    torch.backends.cuda.matmul.allow_tf32 = True
    frozen = types.SimpleNamespace(kind="pairs", tune_embeddings=False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    kind = TorchRounds if folder.name == "two_rounds" else TorchLevels
    peer = kind(frozen, dict(np.load(folder / "weights.npz")), device)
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


def measured(folder: Path, size: int, writes: bool, runs: bool) -> list[str]:
    """Writes the step that the folder is named after, runs it, or both. Returns its table's row."""
    step = None
    if writes:
        import tensorflow as tf

        native = write(folder, MODELS[folder.name](DATA), size)
        if gpus := tf.config.list_physical_devices("GPU"):
            details = tf.config.experimental.get_device_details(gpus[0])
            step, route = native, f"TensorFlow on {details.get('device_name', 'a GPU')}"
    if not runs:
        return []
    if step is None:
        step, route = through_jax(folder)
    (_, ours), (peer, peers) = compare(folder, step, rounds=30).items()
    return [folder.name, route, f"{ours:.2f}", peer, f"{peers:.2f}", f"{peers / ours:.2f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--write", type=Path, metavar="DIR")
    parser.add_argument("--run", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.write or options.run or Path(scratch)
        asked = (options.batch_size, not options.run, not options.write)
        rows = [measured(folder / name, *asked) for name in MODELS]
    if not options.write:
        print(table(["Step", "tf-mtree", "ms", "The peer", "ms", "Our speed over it"], *rows))


if __name__ == "__main__":
    main()
