"""The default export beside PyTorch by level, one request of SICK's pairs at a time."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish, table
from benchmarks.ours import AsTrained
from benchmarks.peers.torch_levels import TorchLevels, TorchLevelsOneThread

ROUNDS = 9
REQUESTS = {1: 200, 25: 40, 256: 8}  # By the pairs in each, how many make a round.
OURS = "The default export"


def contenders(
    pairs: workloads.Workload, weights: dict, version: Path, serve: Callable, size: int, count: int
) -> dict[str, Callable[[], list]]:
    """Each answers the same `count` requests in turn. They are checked to agree."""
    client, batches = mt.Client(version), pairs.batches(size)[:count]
    bodies = (client.rest_body(pairs.examples[i * size :][:size])["inputs"] for i in range(count))
    requests = [{key: tf.constant(values) for key, values in body.items()} for body in bodies]
    work = {OURS: lambda: [serve(**request)["probabilities"].numpy() for request in requests]}
    for kind in (TorchLevels, TorchLevelsOneThread):
        # The base class's `predict`, since one request has no use for a pool of threads.
        work[kind.name] = lambda peer=kind(pairs, weights): [  # noqa: B008
            TorchLevels.predict(peer, [peer.prepare(batch)]) for batch in batches
        ]
    ours, *others = (np.concatenate(call()) for call in work.values())
    for theirs in others:
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    return work


def main() -> None:
    pairs, columns = workloads.sick(DATA), []
    ours = AsTrained(pairs)
    with tempfile.TemporaryDirectory() as folder:
        version = mt.export(ours.model, folder)
        loaded = tf.saved_model.load(version)
        serve = loaded.signatures["serving_default"]
        for size, count in REQUESTS.items():
            times = interleaved(
                contenders(pairs, ours.weights(), version, serve, size, count), ROUNDS
            )
            medians = {name: 1000 * np.median(each) / count for name, each in times.items()}
            best = min(medians.keys() - {OURS}, key=medians.__getitem__)
            ratios = times[best] / times[OURS]
            gain = f"**{np.median(ratios):.2f}×** ({ratios.min():.2f} to {ratios.max():.2f})"
            columns.append([size, *(f"{ms:.2f}" for ms in medians.values()), gain])
    names = ["Pairs in a request", *times, "The export's speed over the faster peer's"]
    publish(
        "export",
        "The default export",
        f"Milliseconds a request, as medians of {ROUNDS} interleaved rounds. The last row is the "
        "median of the rounds' ratios, with their range.",
        table(*zip(names, *columns, strict=True)),
        "The model is the mTreeLSTM of SICK, and all give the same probabilities. The export is "
        "loaded in Python, and its `serving_default` takes strings, checks the trees and also "
        "gives labels. The peers take ids, check nothing, and make their own schedule.",
    )


if __name__ == "__main__":
    main()
