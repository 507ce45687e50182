"""The default on functions by package, beside that of the first release."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import own_jobs
from benchmarks.measuring import publish
from benchmarks.own_data import HERE, SEEDS, cell, command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of 24c1a51")
    release = parser.parse_args().release.resolve()
    now, before = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = own_jobs.functions(folder)
        for seed in SEEDS:
            seeded = options | {"seed": seed}
            now.append(command(seeded, folder / f"now-{seed}", HERE, one_core=False))
            before.append(command(seeded, folder / f"before-{seed}", release, one_core=False))
    ratios = [new["seconds"] / old["seconds"] for new, old in zip(now, before, strict=True)]
    publish(
        "beside_release",
        "The default beside the first release",
        f"On [functions by package](../../docs/own-data.md), `mtree train classify` takes "
        f"{np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) of the time of commit "
        f"24c1a51, which takes {np.median([run['seconds'] for run in before]):.0f} s and has a "
        f"test accuracy of {cell(before, 'test')}. The two take turns on {len(SEEDS)} seeds.",
    )


if __name__ == "__main__":
    main()
