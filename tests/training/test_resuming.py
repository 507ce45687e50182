"""Training that loses nothing."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json, sentences, write_jsonl
from tf_mtree.model.loss import HeadLoss

pytestmark = pytest.mark.slow

NOISY = {"input_dropout": 0.1, "recurrent_dropout": 0.1, "decay_epochs": 25, "seed": 3}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "train.jsonl", sentences(100))


def signalled(name, epoch, *arguments):
    script = Path(__file__).parents[1] / "signalled.py"
    command = [sys.executable, *map(str, [script, name, epoch, *arguments])]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_killed_and_an_interrupted_run_resume_to_the_numbers_of_an_unbroken_one(data, tmp_path):
    options = {"train": data, "test": data, "epochs": 25, **TINY, **NOISY}
    unbroken = mt.train("classify", tmp_path / "unbroken", **options)
    run = tmp_path / "run"
    command = ["train", "classify", "--train", data, "--test", data, "--epochs=25", "--out", run]
    command += [*TINY_OPTIONS, *(f"--set={k}={v}" for k, v in NOISY.items() if k != "seed")]

    assert signalled("SIGKILL", 3, *command, "--seed=3").returncode == -signal.SIGKILL
    process = signalled("SIGINT", 5, *command, "--seed=3", "--resume")
    assert process.returncode == 130 and "Traceback" not in process.stderr
    assert "Resuming after epoch 2" in process.stderr and "Kept the model" in process.stderr
    assert len(list(mt.Run(run).predict(sentences(2)))) == 2

    assert mt.train("classify", run, resume=True, **options) == unbroken
    predictions = (folder / "predictions.jsonl" for folder in (run, tmp_path / "unbroken"))
    assert len({file.read_text() for file in predictions}) == 1


def whole_run(folder):
    paths = (*folder.glob("[a-z]*.*"), *folder.glob("logs/*"))
    return {path: path.read_bytes() for path in paths}


def test_a_full_disk_and_a_nan_leave_the_finished_run_whole(data, tmp_path, monkeypatch):
    options = {"train": data, "resume": True, **TINY}
    mt.train("classify", tmp_path, epochs=1, **options)
    good = whole_run(tmp_path)

    def fill_the_disk(file, **_):
        if isinstance(file, Path):  # The split is written before the checkpoint.
            return file.touch()
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(mt.InputError, match="No space left"):
        patch.setattr(np, "savez", fill_the_disk)
        mt.train("classify", tmp_path, epochs=2, **options)
    with monkeypatch.context() as patch, pytest.raises(mt.InputError, match="diverged in epoch 2"):
        patch.setattr(HeadLoss, "call", lambda _, y, output: output[:, 0] * np.nan)
        mt.train("classify", tmp_path, epochs=2, **options)
    replacing = options | {"resume": False, "overwrite": True, "units": 4, "epochs": 1}
    with monkeypatch.context() as patch, pytest.raises(mt.InputError, match="diverged in epoch 1"):
        patch.setattr(HeadLoss, "call", lambda _, y, output: output[:, 0] * np.nan)
        mt.train("classify", tmp_path, **replacing)
    assert whole_run(tmp_path) == good and not list(tmp_path.rglob(".partial*"))
    mt.train("classify", tmp_path, epochs=2, **options)
    assert read_json(tmp_path / "metrics.json")["epochs"] == 2


def test_an_overwrite_that_is_cut_off_leaves_the_old_run_and_resumes(data, tmp_path, monkeypatch):
    options = TINY | {"epochs": 1, "cell": "bag-of-words"}
    mt.train("classify", tmp_path, train=sentences(20), test=sentences(3), **options)
    old, options = whole_run(tmp_path), options | {"train": sentences(30), "hidden": 4}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(mt.TreeModel, "save", lambda *_: sys.exit())
        mt.train("classify", tmp_path, overwrite=True, **options)
    assert whole_run(tmp_path) == old
    metrics = mt.train("classify", tmp_path, resume=True, **options)
    assert mt.Run(tmp_path).evaluate()["count"] + metrics["train_count"] == 30
    left = {"examples-test.jsonl", "predictions.jsonl", ".next"}
    assert not left & {path.name for path in tmp_path.iterdir()}
    assert len(list(tmp_path.glob("logs/*"))) == 1
