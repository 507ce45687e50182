"""Training that loses nothing."""

import errno
import signal

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json, sentences, start, wait_for, write_jsonl
from tf_mtree.models.heads import TaskLoss

pytestmark = pytest.mark.slow

NOISY = {"input_dropout": 0.1, "recurrent_dropout": 0.1, "decay_epochs": 25, "seed": 3}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "train.jsonl", sentences(100))


def epochs_saved(folder):
    if not (folder / "checkpoint.npz").exists():
        return 0
    with np.load(folder / "checkpoint.npz") as arrays:
        return str(arrays["notes"]).count('"dev"')


def test_a_killed_and_an_interrupted_run_resume_to_the_numbers_of_an_unbroken_one(data, tmp_path):
    options = {"train": data, "test": data, "epochs": 25, **TINY, **NOISY}
    unbroken = mt.train("classify", tmp_path / "unbroken", **options)
    run = tmp_path / "run"
    command = ["train", "classify", "--train", data, "--test", data, "--epochs=25", "--out", run]
    command += [*TINY_OPTIONS, *(f"--set={k}={v}" for k, v in NOISY.items() if k != "seed")]

    process = start(*command, "--seed=3")
    wait_for(lambda: epochs_saved(run) >= 2, process)
    process.kill()
    process.communicate()
    killed_at = epochs_saved(run)
    assert killed_at < 25

    # A shell's background jobs ignore SIGINT, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start(*command, "--seed=3", "--resume")
    wait_for(lambda: epochs_saved(run) > killed_at, process)
    process.send_signal(signal.SIGINT)
    messages = process.communicate()[1]
    assert (
        process.returncode == 130 and "Kept the model" in messages and "Traceback" not in messages
    )
    assert len(list(mt.Run(run).predict(sentences(2)))) == 2

    assert mt.train("classify", run, resume=True, **options) == unbroken
    predictions = (folder / "predictions.jsonl" for folder in (run, tmp_path / "unbroken"))
    assert len({file.read_text() for file in predictions}) == 1


def test_a_full_disk_and_a_nan_leave_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    options = {"train": data, "resume": True, **TINY}
    mt.train("classify", tmp_path, epochs=1, **options)
    good = (tmp_path / "checkpoint.npz").read_bytes()

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(mt.InputError, match="No space left"):
        patch.setattr(np, "savez", fill_the_disk)
        mt.train("classify", tmp_path, epochs=2, **options)
    with monkeypatch.context() as patch, pytest.raises(mt.InputError, match="diverged in epoch 2"):
        patch.setattr(TaskLoss, "call", lambda _, y, output: output[:, 0] * np.nan)
        mt.train("classify", tmp_path, epochs=2, **options)
    assert (tmp_path / "checkpoint.npz").read_bytes() == good
    assert not list(tmp_path.glob(".partial*"))
    mt.train("classify", tmp_path, epochs=2, **options)
    assert read_json(tmp_path / "metrics.json")["epochs"] == 2
