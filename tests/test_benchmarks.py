"""The benchmarks compare like with like. Nothing here asserts a time."""

import importlib.util

import pytest

from tests.samples import python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ["torch", "dgl", "dynet", "jax"])),
        reason="needs the bench extra",
    ),
]

PAIRS = """
import pathlib, sys
import tf_mtree as mt
from benchmarks import workloads
from tests.samples import sentences
trees = sentences(12)
examples = [mt.Pair(a, b, a.label) for a, b in zip(trees, trees[::-1])]
pairs = workloads.Workload("pairs", examples, ["neg", "pos"])
graphs = [*sentences(11, most=12, dag=True), mt.Tree(["good"], [-1], ["det"], label="pos")]
dags = workloads.Workload("trees", graphs, ["neg", "pos"], True, workloads.STACKED_INPUT_SIZE)
"""


def test_every_peer_gives_our_states_and_predictions_and_takes_our_step(request):
    python(
        PAIRS
        + """
import numpy as np
from benchmarks import speed
from benchmarks.ours import AsTrained
ours = AsTrained(pairs)
found = speed.entries(pairs, {speed.OURS: ours}, 12, predict=True)
before = {name: work() for name, (work, _) in found["Predict"].items()}
for work, _ in found["Train"].values():
    work()
for name, (work, _) in found["Predict"].items():
    np.testing.assert_allclose(before[name], before[speed.OURS], atol=1e-5, err_msg=name)
    after = ours.model.predict(ours.data(12), verbose=0)
    assert np.abs(work() - after).max() < 0.2 * np.abs(after - before[name]).max(), name
""",
        cwd=request.config.rootpath,
    )


def test_the_peer_with_rounds_gives_our_predictions_and_takes_our_step(request):
    code = """
import numpy as np
from benchmarks.ours import Stacked
from benchmarks.peers.torch_rounds import TorchRounds
ours = Stacked(dags)
peer, data = TorchRounds(dags, ours.weights()), ours.data(12)
batches, before = [peer.prepare(*dags.batches(12))], ours.model.predict(data)
np.testing.assert_allclose(peer.predict(batches), before, atol=1e-4)
peer.train(batches)
ours.model.fit(data, verbose=0)
after = ours.model.predict(data)
assert np.abs(peer.predict(batches) - after).max() < 0.2 * np.abs(after - before).max()
"""
    python(PAIRS + code, cwd=request.config.rootpath)


@pytest.mark.parametrize(("step", "data"), [("one_pass", "pairs"), ("two_rounds", "dags")])
def test_the_stablehlo_step_gives_tensorflows_results_under_jax(request, tmp_path, step, data):
    code = f"""
from benchmarks import gpu
folder = pathlib.Path(sys.argv[1])
gpu.write(folder, {data}, 12)
gpu.compare(folder, gpu.through_jax(folder)[0], rounds=1)
"""
    python(PAIRS + code, tmp_path / step, cwd=request.config.rootpath)
    program = (tmp_path / step / "step.mlir").read_text()
    assert "stablehlo.while" in program
    assert not any(sign in program for sign in ("tensor<?", "stablehlo.send", "custom_call"))


def test_every_benchmark_imports(request):
    code = """
import importlib, pkgutil, benchmarks
for module in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."):
    importlib.import_module(module.name)
"""
    python(code, cwd=request.config.rootpath)
