"""An epoch over as many pairs as SNLI has, made by repeating the sample that is at hand.

Each copy is read anew, so its trees take their own memory.
"""

import math
import tempfile
from pathlib import Path

from benchmarks.measuring import DATA, publish, table
from benchmarks.timed_command import timed_training

FULL, SAMPLE = 550_000, 26_827
VECTORS = DATA / "vectors/glove.840B.300d.casefolded.subset.txt.gz"


def repeated(folder: Path, copies: int) -> Path:
    """A corpus folder of links, in which each training file stands `copies` times."""
    source = (DATA / "snli").resolve()
    (folder / "spacy-parses").mkdir(parents=True)
    for path in source.rglob("*.gz"):
        name = str(path.relative_to(source))
        for copy in range(copies if "train" in name else 1):
            (folder / name.replace("train", f"train{copy}")).symlink_to(path)
    return folder


def main() -> None:
    rows = []
    for copies, epochs in ((1, 4), (math.ceil(FULL / SAMPLE), 1)):
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--data", repeated(Path(scratch, "data"), copies), "--vectors", VECTORS]
            run = timed_training(Path(scratch, "run"), "snli", *options, f"--epochs={epochs}")
        rate = run.metrics["train_count"] / run.epoch
        numbers = (run.metrics["train_count"], run.first_steps, rate, run.peak_mib)
        rows.append([f"{number:,.0f}" for number in numbers])
    publish(
        "snli_scale",
        "SNLI at full size",
        table(["Training pairs", "Start-up (s)", "Pairs a second", "Peak MiB"], *rows),
        "`mtree train snli` on the sample, and on the sample repeated. The rate is from the median "
        "time of 32 steps. The two runs follow one another, so the machine's drift is in it.",
    )


if __name__ == "__main__":
    main()
