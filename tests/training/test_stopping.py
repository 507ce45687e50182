"""When a run gives up on dev."""

import logging

import pytest

import tf_mtree as mt
from tests.samples import TINY, sentences
from tf_mtree.recipes.objective import Objective, has_stalled, last_gain
from tf_mtree.recipes.settings import Settings

ACCURACY = Objective("accuracy", higher=True)


def test_a_tie_is_a_gain_only_if_the_loss_falls_clearly():
    devs = [{"accuracy": a, "loss": loss} for a, loss in [(0.8, 0.5), (0.8, 0.4), (0.8, 0.3999)]]
    assert last_gain(ACCURACY, devs) == 2
    assert last_gain(ACCURACY, [*devs, {"accuracy": 0.9, "loss": 0.6}]) == 4


@pytest.mark.parametrize(
    ("training_loss", "steps", "waited"),
    [(0.1, 1000, 3), (0.5, 1000, 12), (0.1, 10, 15)],
    ids=["overfitting", "on a plateau", "short epochs"],
)
def test_how_many_idle_epochs_are_waited(training_loss, steps, waited):
    settings = Settings(patience=3, plateau_patience=12)
    epoch = {"loss": training_loss, "dev": {"accuracy": 0.7, "loss": 0.5}}
    assert not has_stalled(settings, ACCURACY, [epoch] * waited, steps)
    assert has_stalled(settings, ACCURACY, [epoch] * (waited + 1), steps)


@pytest.mark.slow
def test_a_run_names_its_last_clear_gain_and_not_its_best_epoch(tmp_path, caplog):
    options = TINY | {"epochs": 60, "patience": 5, "plateau_patience": 0, "batch_size": 3}
    with caplog.at_level(logging.INFO, "tf_mtree"):
        metrics = mt.train("classify", tmp_path, train=sentences(90), dev=sentences(20), **options)
    gain = metrics["epochs"] - 5
    assert gain < metrics["best_epoch"]
    assert f"hardly improved since epoch {gain}." in caplog.text
