"""Exports beside PyTorch by level, one request of SICK's pairs at a time."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, interleaved, publish, table
from benchmarks.ours import AsTrained
from benchmarks.peers.torch_levels import TorchLevels, TorchLevelsOneThread
from benchmarks.runtimes import RUNTIMES
from tf_mtree.parts.comparison import Matching

ROUNDS = 15
REQUESTS = {1: 200, 25: 40, 256: 8}  # By the pairs in each, how many make a round.
DEFAULT, CONVERTED = "The default export", ("ONNX Runtime", "LiteRT")
PEERS = (TorchLevels, TorchLevelsOneThread)


class Exports:
    """One model as the default export, and its layers on ids in the other runtimes."""

    def __init__(self, pairs: workloads.Workload, folder: Path) -> None:
        ours = AsTrained(pairs)
        self.pairs, self.weights, model = pairs, ours.weights(), ours.model
        version = mt.export(model, folder / "default")
        self.client, self.loaded = mt.Client(version), tf.saved_model.load(version)
        self.vectorize = next(x for x in model.layers if isinstance(x, mt.layers.TreeVectorization))
        inputs = mt.Input(pair=True, ids=True, levels=False)
        ids = mt.layers.JoinPair()(inputs)
        x = Matching()(*mt.layers.SplitPair()(ours.layer(ids["tokens"], ids)[2]))
        on_ids = keras.Model(inputs, model.get_layer("output")(model.get_layer("hidden")(x)))
        on_ids(self._ids(pairs.examples[:1]))
        self.converted = {}
        for name in CONVERTED:
            kind, file, load = RUNTIMES[name]
            on_ids.export(folder / file, format=kind, verbose=False)
            self.converted[name] = load(folder / file)

    def _ids(self, examples: list) -> dict:
        ids = self.vectorize(
            next(iter(mt.dataset(examples, batch_size=len(examples), padded=True)))
        )
        return {s: {k: x.numpy() for k, x in ids[s].items() if k != "levels"} for s in "ab"}

    def contenders(self, size: int, count: int) -> dict[str, Callable[[], list]]:
        """Each answers the same `count` requests in turn. They are checked to agree."""
        groups = [self.pairs.examples[i * size :][:size] for i in range(count)]
        bodies = (self.client.rest_body(group)["inputs"] for group in groups)
        requests = [{key: tf.constant(values) for key, values in body.items()} for body in bodies]
        arrays = [
            {f"{side}_{key}": x for side in ids for key, x in ids[side].items()}
            for ids in map(self._ids, groups)
        ]
        serve, batches = self.loaded.signatures["serving_default"], self.pairs.batches(size)[:count]
        work = {DEFAULT: lambda: [serve(**given)["probabilities"].numpy() for given in requests]}
        for name, run in self.converted.items():
            work[name] = lambda run=run: list(map(run, arrays))
        for kind in PEERS:
            # The base class's `predict`, since one request has no use for a pool of threads.
            work[kind.name] = lambda peer=kind(self.pairs, self.weights): [  # noqa: B008
                TorchLevels.predict(peer, [peer.prepare(batch)]) for batch in batches
            ]
        ours, *others = (np.concatenate(call()) for call in work.values())
        for theirs in others:
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
        return work


def main() -> None:
    milliseconds, gains = [], []
    with tempfile.TemporaryDirectory() as folder:
        exports = Exports(workloads.sick(DATA), Path(folder))
        for size, count in REQUESTS.items():
            times = interleaved(exports.contenders(size, count), ROUNDS)
            medians = {name: 1000 * np.median(each) / count for name, each in times.items()}
            best = min((kind.name for kind in PEERS), key=medians.__getitem__)
            ratios = (times[best] / times[name] for name in (DEFAULT, *CONVERTED))
            milliseconds.append([size, *(f"{ms:.2f}" for ms in medians.values())])
            gains.append(
                [
                    size,
                    *(f"**{np.median(x):.2f}×** ({x.min():.2f} to {x.max():.2f})" for x in ratios),
                ]
            )
    first = "Pairs in a request"
    publish(
        "export",
        "Exports",
        f"Milliseconds a request, as medians of {ROUNDS} interleaved rounds.",
        table(*zip([first, *times], *milliseconds, strict=True)),
        "Speed over the faster peer's, as the median of the rounds' ratios, with their range.",
        table(*zip([first, DEFAULT, *CONVERTED], *gains, strict=True)),
        "The model is the mTreeLSTM of SICK, and all give the same probabilities. Each runtime is "
        "called from Python, with its default threads, of which LiteRT has one. The default "
        "export's `serving_default` takes strings, checks the trees and also gives labels. ONNX "
        "Runtime and LiteRT take ids without `levels`, and check them and the trees. The peers "
        "take ids, check nothing, and make their own schedule.",
    )


if __name__ == "__main__":
    main()
