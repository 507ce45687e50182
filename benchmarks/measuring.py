"""Interleaved timing, and the result files."""

import json
import os
import platform
import re
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

RESULTS = Path(__file__).parent / "results"
DATA = Path(os.environ.get("MTREE_SHARED", "../shared")) / "data"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, np.ndarray]:
    """Each contender's seconds in each round. They take turns, so that drift hits all alike."""
    times = [[seconds(work) for work in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, np.transpose(times), strict=True))


def kept(file: Path, compute: Callable[[], Any]) -> Any:
    """What `compute` gave the first time."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute(), default=str), encoding="utf-8")
    return json.loads(file.read_text(encoding="utf-8"))


def peak_mib() -> float:
    """This process's most resident memory so far."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage also counts the parent's memory before the fork.
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def machine() -> str:
    from threadpoolctl import threadpool_info  # Not above: `benchmarks.gpu` may run without it.

    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    kernels = sorted({x["architecture"] for x in threadpool_info() if x.get("architecture")})
    blas = f", with BLAS kernels for {' and '.join(kernels)}" if kernels else ""
    return f"{found[1] if found else platform.processor()}, {os.cpu_count()} cores{blas}"


def table(*rows: Sequence[object]) -> str:
    """A Markdown table whose first row is its header."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(name: str, title: str, *paragraphs: str, command: str = "") -> None:
    """Prints a result, and writes it to `results/<name>.md`."""
    origin = f"From `python -m benchmarks.{command or name}` on {machine()}."
    text = "\n\n".join([f"# {title}", origin, *paragraphs]) + "\n"
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
