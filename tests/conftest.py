import gc
import os
import random
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The test processes share the cores, and idle threads of PyTorch and BLAS would spin on them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Traced graphs are millions of long-lived objects, which frequent collections walk in vain.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `reference/`."""
    folder = Path(os.environ.get("MTREE_SHARED", Path(__file__).parents[2] / "shared")).resolve()
    if not folder.is_dir():
        pytest.skip(f"needs the corpora and reference files: set MTREE_SHARED (tried {folder})")
    return folder


@pytest.fixture
def mtree(capsys):
    """Runs a command in this process. Returns its output, or its messages if it must fail."""
    from tf_mtree.cli.main import run

    def mtree(*arguments, fails=False):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, mtree.messages = capsys.readouterr()
        assert status == int(fails), mtree.messages
        return mtree.messages if fails else out

    return mtree


@pytest.fixture(scope="session")
def held_bytes():
    """The process's memory after each full collection."""
    return [2**30]


@pytest.fixture(scope="module", autouse=True)
def bounded_garbage(held_bytes):
    """Dead graphs are cycles, which the rare collections above would let grow to many gigabytes."""
    if psutil.Process().memory_info().rss > held_bytes[-1] + 2**29:
        gc.collect()
        held_bytes.append(psutil.Process().memory_info().rss)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MTREE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def stanza_models(tmp_path_factory):
    """A folder of tiny stanza models, trained once for all test processes."""
    pytest.importorskip("stanza", reason="needs the parse extra")
    from tests.stanza_models import train_models

    base = tmp_path_factory.getbasetemp()
    is_one_of_several = os.environ.keys() & {"PYTEST_XDIST_WORKER", "MTREE_TEST_GROUP"}
    folder = (base.parent if is_one_of_several else base) / "stanza"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "resources.json").exists():
            folder.mkdir(exist_ok=True)
            train_models(folder)
    return folder


def pytest_terminal_summary(terminalreporter):
    """Under `python -m tests`, shows whether a process is given too many files."""
    if group := os.environ.get("MTREE_TEST_GROUP"):
        held = psutil.Process().memory_info().rss / 1e9
        terminalreporter.write_line(f"Group {group} ends with {held:.1f} GB in memory.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Keras draws the seeds that it is not given from `random`, so each test starts alike."""
    random.seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whichever test comes first waits for stanza's training."""
    for item in items:
        if "stanza_models" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
