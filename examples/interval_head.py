"""A new head in one file: a score with an interval that holds the truth 8 times in 10."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

import tf_mtree as mt

QUANTILES = np.array([0.1, 0.5, 0.9], "float32")


@keras.saving.register_keras_serializable("examples")
@dataclass
class Interval(mt.heads.Head):
    """Predicts three quantiles of a score. Its fields are what is stored of it."""

    mean: float = 0.0
    deviation: float = 1.0

    key = "score"

    def adapt(self, data: Iterable[float]) -> None:
        self.mean, self.deviation = float(np.mean(data)), float(np.std(data))

    def layers(self) -> list[keras.Layer]:
        return [keras.layers.Dense(3), keras.layers.Rescaling(self.deviation, self.mean)]

    def loss(self, y: Any, output: Any) -> Any:
        errors = (keras.ops.reshape(y, (-1, 1)) - output) / self.deviation
        return keras.ops.sum(keras.ops.maximum(QUANTILES * errors, (QUANTILES - 1) * errors), -1)

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        inside = (outputs[:, 0] <= truth) & (truth <= outputs[:, 2])
        return super().metrics(truth, outputs) | {"coverage": float(inside.mean())}

    def answer(self, output: np.ndarray) -> float:
        return float(output[1])

    def details(self, output: np.ndarray) -> dict[str, float]:
        return {"low": float(output[0]), "high": float(output[2])}

    def served(self, outputs: Any) -> dict[str, Any]:
        return {"low": outputs[..., 0], "score": outputs[..., 1], "high": outputs[..., 2]}


def journeys(count: int, seed: int) -> list[mt.Tree]:
    """Each leg takes about 10 minutes, give or take 1 by train and 8 by bus."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        legs = rng.choices(["train", "bus"], k=rng.randint(1, 3))
        minutes = sum(rng.gauss(10, 1 if leg == "train" else 8) for leg in legs)
        trees.append(mt.Tree(["journey", *legs], [-1] + [0] * len(legs), label=minutes))
    return trees


def main(out: str = "runs/interval") -> mt.Run:
    """Trains it as any other head, and prints two predictions."""
    data = {"train": journeys(2000, 0), "dev": journeys(300, 1), "test": journeys(500, 2)}
    metrics = mt.train("regress", out, overwrite=True, head=Interval(), units=16, epochs=8, **data)
    print(f"The intervals hold {metrics['test']['coverage']:.0%} of the test scores.")
    run = mt.Run(out)
    print(*run.predict([mt.Tree(["journey", leg], [-1, 0]) for leg in ("train", "bus")]), sep="\n")
    return run


if __name__ == "__main__":
    main()
