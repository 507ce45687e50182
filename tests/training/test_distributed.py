"""Two devices and two workers take the steps of one device."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, finish, free_port, read_json, sentences, start
from tests.training.one_step import make_models, steps

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "records"
    mt.write_records(sentences(39), folder, shards=3)
    return folder


@pytest.fixture(scope="module")
def one_device(records):
    def step(model, data):
        return model.fit(data, verbose=0, shuffle=False).history["loss"][0]

    found = np.array(steps(make_models(), records, step))
    is_loss = found[0] > 100
    assert is_loss.sum() == 2 and np.abs(np.diff(found[:, ~is_loss], axis=0)).max(1).min() > 1e-3
    return found


def two_workers():
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    tasks = ({"type": "worker", "index": index} for index in range(2))
    return [{"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})} for task in tasks]


@pytest.mark.parametrize("strategy", ["mirrored", "multi-worker"])
def test_steps_equal_those_of_one_device(records, one_device, tmp_path, strategy):
    environments = [{}] if strategy == "mirrored" else two_workers()
    command = [sys.executable, "-m", "tests.training.one_step", strategy, records]
    options = {
        "cwd": Path(__file__).parents[2],
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    outs = [tmp_path / f"{i}.npy" for i in range(len(environments))]
    workers = zip(outs, environments, strict=True)
    finish(
        *(subprocess.Popen([*command, out], env=os.environ | e, **options) for out, e in workers)
    )
    for out in outs:
        np.testing.assert_allclose(np.load(out), one_device, rtol=1e-6, atol=1e-5)


def test_an_own_loop_masks_and_summed_losses_equal_one_device_too():
    command = [sys.executable, "-m", "tests.training.two_devices"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    one, two = map(json.loads, printed.splitlines())
    np.testing.assert_allclose(two, one, rtol=1e-4, atol=1e-6)


def test_the_command_matches_one_device_and_only_the_chief_writes(records, tmp_path):
    alone = mt.train("classify", tmp_path / "alone", train=records, epochs=2, dropout=0.0, **TINY)
    command = [
        "train",
        "classify",
        "--train",
        records,
        "--epochs=2",
        "--set=dropout=0",
        *TINY_OPTIONS,
    ]
    command += ["--distribute=multi-worker", "--out"]
    finish(*(start(*command, tmp_path / str(i), **e) for i, e in enumerate(two_workers())))
    together = read_json(tmp_path / "0/metrics.json")
    assert together["dev"]["loss"] == pytest.approx(alone["dev"]["loss"], abs=1e-5)
    assert not (tmp_path / "1").exists()
