"""Trials that fail, and the process that runs one."""

import subprocess
import sys

import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import sentences, write_jsonl
from tf_mtree.runs import folder as files
from tf_mtree.tuning import trials, tune

OUT_OF_MEMORY = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")


@pytest.mark.parametrize(
    ("error", "again"),
    [
        (trials._cause(OUT_OF_MEMORY), True),
        (trials._cause(MemoryError()), True),
        (repr(OUT_OF_MEMORY), True),
        ("it cannot be written (No space left on device).", True),
        ("its process ended with status -9.", True),
        (trials._cause(mt.InputError("training diverged in epoch 1")), False),
    ],
)
def test_resuming_tries_again_what_the_machine_failed(tmp_path, monkeypatch, error, again):
    folder, real = trials.trial_folder(tmp_path, {}), subprocess.Popen
    folder.mkdir()
    files.write_json(folder / files.METRICS, {"dev": {"accuracy": 1.0}})
    (tmp_path / "data.json").write_text("Not a trial.")
    for code in (f"print({error!r}); exit(1)", "pass"):
        command = [sys.executable, "-c", code]
        monkeypatch.setattr(subprocess, "Popen", lambda _, c=command, **k: real(c, **k))
        note = trials.run_trial(tmp_path, {"settings": {}}, {}, None)
    assert ("dev" in note) == again and trials.finished_trials(tmp_path) == [note]


def test_a_trial_ends_with_its_search():
    code = (
        "import time; from tf_mtree.tuning import trials; "
        "trials.train = lambda **_: time.sleep(300); trials._main()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdin.write(b"{}")
        process.stdin.close()
        assert process.stdout.read(2) == b"  " and process.poll() is None
        process.stdout.close()
        assert process.wait(60) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("task", "sign"), [("classify", 1), ("regress", -1)])
def test_hyperband_finishes_its_bracket_without_the_failed_trials(
    tmp_path, monkeypatch, task, sign
):
    trees = [tree.replace(label=len(tree)) for tree in sentences(20)]
    job, base = tune.resolve(tune.Job.of(task, train=write_jsonl(tmp_path / "t", trees), epochs=9))
    corpus = tune.load_corpus(job)

    def epochs_run(failing):
        search, epochs = tmp_path / str(len(failing)), []

        def run_trial(search, job, settings, parent):
            assert parent is None or (parent / files.METRICS).exists()
            epochs.append(settings["epochs"])
            if len(epochs) in failing:
                return {"error": "it diverged"}
            trials.trial_folder(search, settings).mkdir(parents=True, exist_ok=True)
            (trials.trial_folder(search, settings) / files.METRICS).touch()
            return {"dev": dict.fromkeys(("accuracy", "mse"), 100 + sign * len(epochs))}

        monkeypatch.setattr(trials, "run_trial", run_trial)
        tune._search(job, base, corpus, lambda: search, "hyperband", None)
        return epochs

    whole = epochs_run(())
    assert epochs_run({2, 3}) == whole
    first_round = whole.count(1)
    assert epochs_run(range(2, first_round + 1))[first_round : first_round + 2] == [3, 9]
