"""That a search's memory stays flat over 30 trials."""

import logging
import resource
import tempfile
from pathlib import Path

import tf_mtree as mt
from benchmarks.measuring import DATA, peak_mib, publish, table


def main() -> None:
    rows = []

    class AfterEachTrial(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage().startswith("Trial"):
                largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**10
                rows.append([len(rows) + 1, f"{peak_mib():,.0f}", f"{largest:,.0f}"])

    logging.getLogger("tf_mtree").addHandler(AfterEachTrial())
    logging.getLogger("tf_mtree").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as name:
        lines = (DATA / "sst/trees/dev.txt").read_text(encoding="utf-8").splitlines(keepends=True)
        (trees := Path(name) / "trees.txt").write_text("".join(lines[:100]), encoding="utf-8")
        mt.tune("classify", Path(name) / "run", train=trees, trials=30, epochs=1)
    header = ["After trial", "Peak MiB of the search", "Peak MiB of the largest trial so far"]
    publish("search_memory", "Memory over a search", table(header, rows[0], *rows[9::10]))


if __name__ == "__main__":
    main()
