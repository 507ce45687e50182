"""Runs all the tests in several pytest processes: `python -m tests [PYTEST OPTIONS]`.

TensorFlow never frees what XLA has compiled, nor the gradients of a SavedModel that it has loaded,
so one process for all the tests would grow by many gigabytes.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STORED = "tests/release/test_samples.py"
FILES_IN_A_PROCESS = 7
PROCESSES_AT_ONCE = 2


def main(options):
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/**/test_*.py"))
    files.remove(STORED)
    shares = -(-len(files) // FILES_IN_A_PROCESS)
    # Dealt out in turn, so that the heavy files of one folder land in different groups.
    groups = [files[share::shares] for share in range(shares)]
    # The stored samples load dozens of exports, so each release's have a process of their own.
    releases = sorted(path.name.partition(".")[0] for path in ROOT.glob("tests/release/*.tar.xz"))
    groups[:0] = [[f"-k={release}", STORED] for release in releases]
    count = len(groups)

    def run(group):
        command = [sys.executable, "-m", "pytest", f"--basetemp={scratch}/{group}"]
        done = subprocess.run(
            [*command, *groups[group], *options],
            cwd=ROOT,
            env=os.environ | {"MTREE_TEST_GROUP": f"{group + 1} of {count}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        print(done.stdout.decode(errors="replace"), flush=True)
        return done.returncode

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(PROCESSES_AT_ONCE) as pool:
        statuses = list(pool.map(run, range(count)))
    fine = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if failed := {group + 1: s for group, s in enumerate(statuses) if s not in fine}:
        sys.exit(f"Some groups of tests failed. Their exit statuses by group: {failed}.")
    if pytest.ExitCode.OK not in statuses:
        sys.exit("No test was selected.")


if __name__ == "__main__":
    main(sys.argv[1:])
