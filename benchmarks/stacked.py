"""Training with two rounds on molecules and on query plans, beside PyTorch with the same rounds."""

import argparse
import functools

import numpy as np

from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish, table
from benchmarks.ours import Stacked
from benchmarks.peers.torch_rounds import TorchRounds, TorchRoundsOneThread

PEERS, SIZES = (TorchRounds, TorchRoundsOneThread), (32, 256)
OURS, ON_FIELDS = "tf-mtree", "tf-mtree, reading all fields from their text"


def race(workload: workloads.Workload, rounds: int) -> list[dict[str, np.ndarray]]:
    """For each batch size, each contender's examples a second in each round."""
    ours, columns = {OURS: Stacked(workload), ON_FIELDS: Stacked(workload, "fields")}, []
    for size in SIZES:
        work = {
            name: functools.partial(entry.model.fit, entry.data(size), verbose=0, shuffle=False)
            for name, entry in ours.items()
        }
        expected = ours[OURS].model.predict(ours[OURS].data(size).take(1))
        for kind in PEERS:
            peer = kind(workload, ours[OURS].weights())
            prepared = list(map(peer.prepare, workload.batches(size)))
            np.testing.assert_allclose(peer.predict(prepared[:1]), expected, atol=2e-4)
            work[peer.name] = functools.partial(peer.train, prepared)
        times = interleaved(work, 1 + rounds)  # The first round traces and compiles.
        columns.append({name: len(workload.examples) / t[1:] for name, t in times.items()})
    return columns


def cell(name: str, rates: dict[str, np.ndarray]) -> str:
    ratios = rates[name] / max((rates[peer.name] for peer in PEERS), key=np.median)
    spread = f" ({ratios.min():.2f} to {ratios.max():.2f})" if name in (OURS, ON_FIELDS) else ""
    return f"{np.median(rates[name]):,.0f}; {np.median(ratios):.2f}×{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, columns = parser.parse_args().rounds, {}
    for name, load in (("Molecules", workloads.molecules), ("Plans", workloads.plans)):
        found = zip(SIZES, race(load(DATA), rounds), strict=True)
        columns |= {f"{name}, batch {size}": rates for size, rates in found}
    names = next(iter(columns.values()))
    publish(
        "stacked",
        "Training with two rounds",
        "Each cell has examples a second, then the ratio to the faster peer: medians of "
        f"{rounds} interleaved rounds, with our ranges. [The method](../../docs/performance.md).",
        table(["", *columns], *([n, *(cell(n, x) for x in columns.values())] for n in names)),
    )


if __name__ == "__main__":
    main()
