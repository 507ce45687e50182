"""Training and prediction on SICK beside the peers, all in one process, taking turns."""

import argparse
import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish, seconds, table
from benchmarks.ours import AsTrained, OwnModel
from benchmarks.peers.dgl_topological import Dgl
from benchmarks.peers.dynet_autobatch import Dynet
from benchmarks.peers.torch_levels import TorchLevels, TorchLevelsOneThread
from benchmarks.peers.torch_recursion import TorchRecursion

# How many examples a peer runs in a round; the slow ones would take minutes for them all.
PEERS = {TorchLevels: 10**6, TorchLevelsOneThread: 2048, Dgl: 256, Dynet: 256, TorchRecursion: 25}
OURS = "tf-mtree, as `mtree train` builds it"
LISTED = "tf-mtree, on a list of pairs"
OWN = "tf-mtree, in a model of your own"
UNCOMPILED = "the same, without `steps_per_execution`"

Entry = tuple[Callable[[], object], int]  # The work, and how many examples it covers.


def entries(workload: workloads.Workload, ours: dict, size: int, predict: bool) -> dict[str, dict]:
    """For each action, each contender's entry. Checks that the peers give our states."""
    found: dict[str, dict[str, Entry]] = {"Train": {}, "Predict": {}}
    count = len(workload.examples)
    for name, entry in ours.items():
        data = entry.data(size)
        found["Train"][name] = (
            functools.partial(entry.model.fit, data, verbose=0, shuffle=False),
            count,
        )
        found["Predict"][name] = entry.predicting(size), count
    main = ours[OURS]
    found["Predict"][LISTED] = functools.partial(main.model.predict, workload.examples), count
    if own := ours.get(OWN):
        plain = keras.Model(own.model.input, own.model.output).predict
        found["Predict"][UNCOMPILED] = functools.partial(plain, own.data(size), verbose=0), count
    batches, states = workload.batches(size), main.states(size)
    for kind, most in PEERS.items():
        peer, chosen = kind(workload, main.weights()), batches[: max(1, most // size)]
        if kind is TorchRecursion and size > most:
            continue  # It gains nothing from a batch, and one of these takes it seconds.
        prepared, covered = list(map(peer.prepare, chosen)), sum(batch.size for batch in chosen)
        np.testing.assert_allclose(peer.states(prepared[0]), states, atol=2e-4, err_msg=peer.name)
        found["Train"][peer.name] = functools.partial(peer.train, prepared), covered
        found["Predict"][peer.name] = functools.partial(peer.predict, prepared), covered
    return found if predict else {"Train": found["Train"]}


def race(
    workload: workloads.Workload, ours: dict, sizes: list[int], predict: bool, rounds: int
) -> tuple:
    """Returns the table, each column's rates, and the seconds that our first passes took extra."""
    columns, extra = {}, []
    for size in sizes:
        for action, field in entries(workload, ours, size, predict).items():
            first = {name: seconds(work) for name, (work, _) in field.items()}
            times = interleaved({name: work for name, (work, _) in field.items()}, rounds)
            columns[f"{action}, batch {size}"] = {n: field[n][1] / t for n, t in times.items()}
            once = [first[name] - np.median(times[name]) for name in (OURS, OWN) if name in first]
            extra.append("; ".join(f"{max(0, spent):.1f} s" for spent in once))
            print(action, size, {n: round(field[n][1] / np.median(t)) for n, t in times.items()})

    def cell(name: str, rates: dict[str, np.ndarray]) -> str:
        if name not in rates:
            return ""
        fastest = max((rates[peer.name] for peer in PEERS if peer.name in rates), key=np.median)
        ratios = rates[name] / fastest
        spread = f" ({ratios.min():.2f} to {ratios.max():.2f})" if name in (OURS, OWN) else ""
        return f"{np.median(rates[name]):,.0f}; {np.median(ratios):.2f}×{spread}"

    names = [*ours, *[UNCOMPILED, LISTED] * predict, *(peer.name for peer in PEERS)]
    rows = [[name, *(cell(name, rates) for rates in columns.values())] for name in names]
    tracing = "Tracing and compiling, once" + ": the first row; your own model" * (OWN in ours)
    return table(["", *columns], *rows, [tracing, *extra]), columns


def distinct_subtrees(batch: workloads.Batch) -> set[tuple]:
    """Each is a word followed by its (relation, child) pairs."""

    @functools.cache
    def subtree(node: int) -> tuple:
        children = np.flatnonzero(batch.parents == node)
        return batch.words[node], *sorted((batch.relations[c], subtree(c)) for c in children)

    return set(map(subtree, range(len(batch.parents))))


def share_of_peak(workload: workloads.Workload, columns: dict) -> str:
    """Counts only the products that the batch's distinct words and subtrees need."""
    matrix = tf.random.normal([2048, 2048])
    peak = 2 * 2048**3 / min(seconds(lambda: (matrix @ matrix).numpy()) for _ in range(10))
    units, shares = workloads.UNITS, []
    for size in (25, 256):
        operations = 0
        for batch in workload.batches(size):
            distinct = distinct_subtrees(batch)
            products = 2 * len(set(batch.words)) * workloads.INPUT_SIZE * 4 * units
            products += 3 * sum(2 + 3 * (len(node) > 1) for node in distinct) * units**2
            operations += 2 * (products + 3 * 3 * units**3)
        rate = np.median(columns[f"Train, batch {size}"][OURS])
        shares.append(f"{operations / len(workload.examples) * rate / peak:.0%} at batch {size}")
    return (
        f"A product of two 2048 × 2048 matrices reaches {peak / 1e9:.0f} GFLOP/s here. "
        f"The products that a SICK training step needs reach {' and '.join(shares)}."
    )


def legend(rounds: int) -> str:
    return (
        f"Each cell has examples a second, then the ratio to the fastest peer: medians of {rounds} "
        "rounds, some with their range. [The method](../../docs/performance.md)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    sick = workloads.sick(DATA)
    ours = {OURS: AsTrained(sick), "tf-mtree, no shared subtrees": AsTrained(sick, share=False)}
    ours["tf-mtree, the XLA loop"] = AsTrained(sick, use_fused=False)
    ours[OWN] = OwnModel(sick)
    rates, columns = race(sick, ours, [25, 256], True, rounds)
    title = "Speed beside the peers, on SICK's pairs with frozen vectors"
    publish("speed", title, legend(rounds), rates, share_of_peak(sick, columns))


if __name__ == "__main__":
    main()
