"""The few numbers that are fitted on dev: a temperature, the bag's weight, and thresholds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

FLOOR = 1e-12
_FOLDS = 5
_PRIOR = np.array([1.0, 0.1, 0.1])  # The pull towards the tree as it is. A small dev set needs one.
_MOST_CELLS = 500_000  # Rows times classes. Three numbers need no more.
_LEAST_FOR_OWN_THRESHOLD = 20  # Examples of a class in dev. Fewer share a threshold.


def to_probabilities(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    """Turns logits into probabilities, by a softmax or by a sigmoid for each class."""
    from scipy import special

    return special.softmax(logits, axis=-1) if exclusive else special.expit(logits)


class DevOutputs(NamedTuple):
    """The outputs and the labels on dev that a `Calibration` is fitted to, a row for each label."""

    probabilities: np.ndarray  # The tree's own. For a head of scores, its scores.
    scores: np.ndarray  # The bag's; one column of zeros where there is none.
    truth: np.ndarray  # Columns, scores, or rows of 0 and 1 for sets.
    weights: np.ndarray
    # The bag's weight stays the nearer to this, the fewer labels there are.
    usual_weight: float = 0.0

    def rows(self, chosen: np.ndarray) -> "DevOutputs":
        """Returns the rows that `chosen` indexes."""
        arrays: Any = {name: getattr(self, name)[chosen] for name in self._fields[:-1]}
        return self._replace(**arrays)

    @property
    def exclusive(self) -> bool:
        """Whether each label is one class."""
        return self.truth.ndim == 1

    def logits(self) -> np.ndarray:
        """Returns the logits of `probabilities`."""
        shares = self.probabilities.astype("float64")
        return np.log(shares + FLOOR) - (0 if self.exclusive else np.log(1 - shares + FLOOR))


@dataclass(frozen=True)
class Calibration:
    """The logits become `exp(sharpness) * tree's + weight * bag's + offsets`."""

    sharpness: float = 0.0
    weight: float = 0.0
    offsets: Any = 0.0

    @classmethod
    def fitted(cls, dev: DevOutputs, thresholds: bool) -> "Calibration":
        """Fits the mix to dev by maximum likelihood and, with `thresholds`, offsets by macro F1."""
        # A class that the head lacks, as `encode_for_scoring` marks it, says nothing of the others.
        dev = dev.rows((dev.weights > 0) & (dev.truth >= 0 if dev.exclusive else True))
        dev = dev if dev.exclusive else dev._replace(truth=dev.truth.clip(0, 1))
        if not len(dev.truth):
            return cls()
        most = max(_MOST_CELLS // dev.probabilities.shape[1], 100)
        mixed = _fit_mix(dev.rows(np.random.default_rng(0).permutation(len(dev.truth))[:most]))
        if not thresholds:
            return mixed
        offsets = _class_offsets if dev.exclusive else _set_offsets
        return replace(mixed, offsets=mixed.offsets + offsets(mixed.logits(dev), dev.truth))

    def logits(self, dev: DevOutputs) -> np.ndarray:
        """Returns dev's calibrated logits."""
        return np.exp(self.sharpness) * dev.logits() + self.weight * dev.scores + self.offsets


def held_out_rows(count: int, folds: int = _FOLDS) -> list[np.ndarray]:
    """Deals `count` rows into folds at random, and returns a mask for each that has any."""
    dealt = np.random.default_rng(0).permutation(count) % folds
    return [dealt == fold for fold in np.unique(dealt)]


def out_of_fold(dev: DevOutputs, thresholds: bool) -> np.ndarray:
    """Returns each row's probabilities under a calibration that was fitted without it."""
    outputs = np.empty_like(dev.probabilities)
    for held in held_out_rows(len(dev.truth)):
        fitted = Calibration.fitted(dev.rows(~held), thresholds)
        outputs[held] = to_probabilities(fitted.logits(dev.rows(held)), dev.exclusive)
    return outputs


def _log_class_weights(dev: DevOutputs) -> np.ndarray:
    """The logarithm of how much each class is weighted. It is 0 where they all weigh alike."""
    width = dev.probabilities.shape[1]
    if not dev.exclusive:
        return np.zeros(width)
    counts, sums = (
        np.bincount(dev.truth, w, width) for w in (None, dev.weights / dev.weights.mean())
    )
    return np.log(np.divide(sums, counts, out=np.ones(width), where=counts > 0))


def _fit_mix(dev: DevOutputs) -> Calibration:
    """Fits the temperature and the bag's weight by maximum likelihood.

    Under class weights it also fits how far to favour the heavy classes, as the bag hardly does.
    """
    from scipy import optimize

    logs, weights, favour = dev.logits(), dev.weights / dev.weights.mean(), _log_class_weights(dev)
    usual = np.array([0, dev.usual_weight, 0])
    wanted = dev.truth[:, None] == np.arange(logs.shape[1]) if dev.exclusive else dev.truth
    # The logits are linear in these, so a step is two products and one exponential.
    terms = np.stack(np.broadcast_arrays(logs, dev.scores, favour)).reshape(3, -1)
    at_truth = terms @ (weights[:, None] * wanted).ravel()

    def loss_and_slope(mix: np.ndarray) -> tuple[float, np.ndarray]:
        factors = np.array([np.exp(mix[0]), *mix[1:]])
        logits = (factors @ terms).reshape(logs.shape)
        if dev.exclusive:
            shares = np.exp(logits - (top := logits.max(1, keepdims=True)))
            sums = shares.sum(1, keepdims=True)
            totals, shares = top + np.log(sums), shares * (weights[:, None] / sums)
        else:
            totals = np.logaddexp(0, logits)
            shares = np.exp(logits - totals) * weights[:, None]
        loss = weights @ totals.sum(1) - factors @ at_truth + _PRIOR @ (mix - usual) ** 2
        slope = (terms @ shares.ravel() - at_truth) * [factors[0], 1, 1]
        return loss, slope + 2 * _PRIOR * (mix - usual)

    bounds = [(-5, 5), (0, 50), (0, 5)]
    sharpness, weight, lean = optimize.minimize(loss_and_slope, usual, jac=True, bounds=bounds).x
    return Calibration(sharpness, weight, lean * favour)


def _f1(right: np.ndarray, chosen: np.ndarray, true: np.ndarray) -> np.ndarray:
    return 2 * right / np.maximum(chosen + true, 1)


def _class_offsets(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns offsets for the logits that raise macro F1, in proportion to each class's rarity.

    Favouring a common class would undo class weights. Only one factor is chosen, since a dev set
    has too few of a rare class to choose more.
    """
    width = logits.shape[1]
    true = np.bincount(truth, minlength=width)
    rarity = np.log((true.max() + 1) / (true + 1)) * (true > 0)

    def macro_f1(amount: float) -> float:
        chosen = (logits + amount * rarity).argmax(1)
        right = np.bincount(truth[chosen == truth], minlength=width)
        return _f1(right, np.bincount(chosen, minlength=width), true).sum()

    return max(np.linspace(0, 2, 41), key=macro_f1) * rarity


def _set_offsets(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns the offset for each class's logit that gives its best F1. Rare classes share one."""
    amounts, is_true = np.array(sorted(np.linspace(-5, 5, 41), key=abs)), truth > 0.5
    true, choices = is_true.sum(0), (logits + amount > 0 for amount in amounts)
    f1 = np.array([_f1((chosen & is_true).sum(0), chosen.sum(0), true) for chosen in choices])
    return amounts[np.where(true >= _LEAST_FOR_OWN_THRESHOLD, f1.argmax(0), f1.sum(1).argmax())]
