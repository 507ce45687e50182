"""That a search's memory stays flat over its trials."""

import argparse
import logging
import resource
import tempfile
from pathlib import Path

import tf_mtree as mt
from benchmarks.measuring import DATA, peak_mib, publish, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    trials, rows = parser.parse_args().trials, []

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
        mt.tune("classify", Path(name) / "run", train=trees, trials=trials, epochs=1)
    header = ["After trial", "Peak MiB of the search", "Peak MiB of the largest trial so far"]
    shown = (row for row in rows if row[0] in (1, len(rows)) or row[0] % 5 == 0)
    publish("search_memory", "Memory over a search", table(header, *shown))


if __name__ == "__main__":
    main()
