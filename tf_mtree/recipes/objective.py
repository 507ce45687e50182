"""The dev metric that chooses an epoch or a trial, and the rule for giving up on it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads import Head
from tf_mtree.recipes.settings import Settings

# An epoch's dev loss before calibration, which would hide that the tree has begun to overfit.
TREE_LOSS = "tree_loss"
_LEAST_LOSS_GAIN = 0.002
# An epoch of a small corpus is too few steps to tell that learning has stopped.
_LEAST_PATIENT_STEPS = 150


def _loss(metrics: Mapping[str, Any]) -> float:
    return metrics.get(TREE_LOSS, metrics.get("loss", 0.0))


class Objective(NamedTuple):
    """A key of a split's metrics, and whether higher is better."""

    name: str
    higher: bool

    @classmethod
    def of(cls, head: Head, asked: str, usual: str = "") -> "Objective":
        """The metric that the user asked for, or else the task's usual one, or else the head's."""
        name = asked.replace("-", "_") or (
            usual if usual in head.measures else next(iter(head.measures))
        )
        if name not in head.measures:
            known = ", ".join(head.measures).replace("_", "-")
            raise InputError(f"there is no --metric {asked} for these labels. Use one of {known}.")
        return cls(name, head.measures[name])

    def merit(self, metrics: Mapping[str, Any]) -> tuple[float, float]:
        """A sort key, higher for better. A small dev set often ties, and then the loss decides."""
        value = metrics.get(self.name)
        gain = -np.inf if value is None else value if self.higher else -value
        return gain, -_loss(metrics)


def last_gain(objective: Objective, epochs: Sequence[dict[str, Any]]) -> int:
    """The last epoch, from 1, that raised the objective, or kept it and clearly cut the loss."""
    gain, best = 0, (-np.inf, -np.inf)
    for epoch, metrics in enumerate(epochs, 1):
        if (now := objective.merit(metrics)) > (best[0], best[1] + _LEAST_LOSS_GAIN):
            gain, best = epoch, now
    return gain


def has_stalled(
    settings: Settings, objective: Objective, history: Sequence[Any], steps: int
) -> bool:
    """Whether to stop early, given each epoch's `loss` and `dev` so far and the steps in one."""
    if not (settings.patience and history):
        return False
    idle = len(history) - last_gain(objective, [epoch["dev"] for epoch in history])
    loss, dev_loss = history[-1]["loss"], _loss(history[-1]["dev"])
    # A model that fits training no better than dev is on a plateau, and may yet come off it.
    has_learned = loss < 0.8 * dev_loss or dev_loss < 0.02
    patience = max(settings.patience, 0 if has_learned else settings.plateau_patience)
    return idle >= max(patience, _LEAST_PATIENT_STEPS // steps)
