"""The default on SWC files whose classes differ only in where the neurons lie."""

import numpy as np
import pytest

import tf_mtree as mt


def neuron(rng, centre):
    """A random arbor round a soma that is near `centre`."""
    points = [(rng.normal(centre, 8), -1)]
    for number in range(1, 30):
        parent = number - 1 if rng.random() < 0.6 else rng.integers(number)
        points.append((points[parent][0] + rng.normal(0, 3, 3), parent + 1))
    rows = ((n, 3, *place.round(2), 1, parent) for n, (place, parent) in enumerate(points, 1))
    return "\n".join(" ".join(map(str, row)) for row in rows)


def write_neurons(folder, centres, count, rng):
    for name, centre in enumerate(centres):
        (folder / f"type{name}").mkdir(parents=True)
        for number in range(count):
            (folder / f"type{name}/{number}.swc").write_text(neuron(rng, centre))


@pytest.mark.slow
def test_the_default_learns_where_a_neuron_lies_and_takes_that_for_no_leak(tmp_path):
    centres, rng = [(x, 200, 50) for x in (100, 200, 300)], np.random.default_rng(0)
    for split, count in (("train", 40), ("test", 10)):
        write_neurons(tmp_path / split, centres, count, rng)
    splits = {split: tmp_path / split for split in ("train", "test")}
    metrics = mt.train("classify", tmp_path / "run", **splits, epochs=8)
    assert metrics["test"]["accuracy"] > 0.9
