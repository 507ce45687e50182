"""Training on trees of other shapes than SICK's, by the method of `speed`."""

import argparse
import functools

import keras
import numpy as np

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish
from benchmarks.ours import AsTrained
from benchmarks.speed import OURS, legend, race
from tf_mtree.model.pacing import STEPS_PER_EXECUTION


def chains(rounds: int) -> str:
    """mTreeLSTM on chains beside Keras' LSTM, both on stock Adam."""
    count, length = 1000, 40
    x = np.random.default_rng(0).normal(0, 0.3, (count, length, workloads.INPUT_SIZE))
    parents, labels = [*range(1, length), -1], (x[:, -1, 0] > 0).tolist()
    trees = [
        mt.Tree(None, parents, features=f, label=int(y)) for f, y in zip(x, labels, strict=True)
    ]
    inputs = mt.Input(features=workloads.INPUT_SIZE)
    ids = mt.layers.TreeVectorization(relations=["0"])(inputs)
    roots = {
        "mTreeLSTM": mt.layers.MTreeLSTM(workloads.UNITS, 2)(ids["features"], ids),
        "LSTM": keras.layers.LSTM(workloads.UNITS)(ids["features"]),
    }
    models = {
        name: keras.Model(inputs, keras.layers.Dense(2, "softmax")(r)) for name, r in roots.items()
    }
    for model in models.values():
        model.compile(
            "adam", "sparse_categorical_crossentropy", steps_per_execution=STEPS_PER_EXECUTION
        )
    ratios = []
    for size in (25, 250):
        data = mt.dataset(trees, [0, 1], batch_size=size, padded=True)
        fits = {
            n: functools.partial(m.fit, data, verbose=0, shuffle=False) for n, m in models.items()
        }
        times = interleaved(fits, rounds + 1)
        ratios.append(f"{np.median((times['mTreeLSTM'] / times['LSTM'])[1:]):.2f}× at batch {size}")
    times = " and ".join(ratios)
    return f"On chains of {length} nodes, training takes {times} the time of Keras' LSTM."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    sst, syntax, dense = workloads.sst(DATA), workloads.syntax(), workloads.dense()
    sizes = [len(tree) for tree in syntax.examples]
    ours = {OURS: AsTrained(sst)}
    ours["tf-mtree, 200,000 more words"] = AsTrained(sst, spare_words=200_000)
    publish(
        "shapes",
        "Training speed on other trees",
        legend(rounds),
        f"## SST constituency trees, {len(sst.words):,} tuned words, a loss on every node",
        race(sst, ours, [25], False, rounds)[0],
        f"## Syntax trees of {min(sizes)} to {max(sizes):,} nodes, with tuned words",
        race(syntax, {OURS: AsTrained(syntax)}, [25], False, rounds)[0],
        "## Random trees with dense features",
        race(dense, {OURS: AsTrained(dense)}, [25, 256], False, rounds)[0],
        "## Chains",
        chains(rounds),
    )


if __name__ == "__main__":
    main()
