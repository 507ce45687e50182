"""The logic paper's TreeLSTM beside its sequence LSTM, on the same pairs and batch sizes."""

import functools
import random
from collections.abc import Callable

import numpy as np

import tf_mtree as mt
from benchmarks.measuring import DATA, interleaved, publish, table

PAIRS, ROUNDS, SIZES = 4096, 5, (32, 128)
KERAS = "Sequence: `keras.layers.LSTM`"
MODELS = {
    "TreeLSTM": {"cell": "nary-lstm"},
    KERAS: {"cell": "lstm"},
    "Sequence: the same LSTM as a chain in tf-mtree": {
        "cell": "child-sum",
        "structure": "sequence",
    },
}


def epoch(pairs: list[mt.Pair], options: dict, size: int) -> Callable[[], object]:
    """One epoch of the `paper` recipe."""
    model = mt.TreeModel.from_examples(pairs, "logic", recipe="paper", **options)
    return functools.partial(model.fit, model.dataset(pairs, batch_size=size), verbose=0)


def main() -> None:
    corpus = [pair for size in range(7) for pair in mt.read(DATA / f"logic/train{size}")]
    pairs, rows = random.Random(0).sample(corpus, PAIRS), {name: [name] for name in MODELS}
    for size in SIZES:
        times = interleaved({name: epoch(pairs, o, size) for name, o in MODELS.items()}, ROUNDS + 1)
        for name, seconds in times.items():
            ratio = np.median((times[KERAS] / seconds)[1:])
            rows[name].append(f"{PAIRS / np.median(seconds[1:]):,.0f}; {ratio:.2f}×")
    publish(
        "logic",
        "Trees beside sequences, on logic",
        f"Training on {PAIRS:,} pairs of up to 6 connectives. Each cell has pairs a second, then "
        f"the ratio to Keras' LSTM: medians of {ROUNDS} rounds.",
        table(["", *(f"Batch {size}" for size in SIZES)], *rows.values()),
    )


if __name__ == "__main__":
    main()
