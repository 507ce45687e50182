"""The kernel's threads, memory and cache, and what it leaves behind in the process."""

import gc
import os
import shutil
import threading
import tracemalloc
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from threadpoolctl import threadpool_limits

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, python, sentences
from tf_mtree.engine.kernel import memory, threads


def surroundings():
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    keeps_denormals = bool(np.float32(1e-38) * np.float32(0.01))
    return [blas.get_num_threads() for blas in threads._BLAS], cores, keeps_denormals


def test_parts_run_at_once_and_an_error_leaves_the_process_as_it_was():
    everyone = threading.Barrier(3, timeout=60)

    def work(part):
        everyone.wait()
        assert set(surroundings()[0]) <= {1}
        if part == 0:
            raise KeyError(part)

    with threadpool_limits(2, "blas"):
        before = surroundings()
        with pytest.raises(KeyError), threads.working(3):
            threads.spread(work, 3)
        assert surroundings() == before


def test_it_runs_where_threads_may_not_choose_their_cores(monkeypatch):
    def forbidden(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setaffinity", forbidden, raising=False)
    done = []
    with threads.working(2):
        threads.spread(done.append, 2)
    assert sorted(done) == [0, 1]


def test_memory_is_reused_but_not_while_a_view_of_it_lives():
    (array,) = memory.empty((300, 7))
    address, view = array.ctypes.data, array[5:].T
    del array
    (other,) = memory.empty((300, 7))
    assert not np.shares_memory(other, view)
    del view
    assert memory.empty((300, 7))[0].ctypes.data == address and address % 64 == 0


def test_the_same_seed_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr("tf_mtree.engine.kernel.fusing.cores", lambda: 3)
    ids = as_ids(sentences(300), padded=True)

    def step():
        keras.utils.set_random_seed(0)
        options = {"dropout": 0.2, "recurrent_dropout": 0.2, "use_fused": True}
        layer = mt.layers.MTreeLSTM(48, 4, embedding=mt.layers.Embedding(8, 48), **options)
        with tf.GradientTape() as tape:
            roots = layer(ids["tokens"], ids, training=True)
        gradients = tape.gradient(roots, layer.trainable_weights)
        return [tf.convert_to_tensor(x).numpy().tobytes() for x in (roots, *gradients)]

    assert step() == step() == step()


@pytest.mark.slow
def test_memory_stays_flat_over_epochs():
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    layer = mt.layers.MTreeLSTM(32, 4, embedding=mt.layers.Embedding(8, 8), dropout=0.1)
    model = keras.Model(trees, layer(ids["tokens"], ids))
    model.compile("sgd", "sparse_categorical_crossentropy")
    data, held = mt.dataset(sentences(800), ["neg", "pos"], batch_size=80), []
    model.fit(data, verbose=0, shuffle=False)
    tracemalloc.start()
    try:
        for _ in range(2):
            model.fit(data, epochs=4, verbose=0, shuffle=False)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 2e6  # 40 steps' tapes would be 16 MB.


@pytest.mark.slow
def test_it_says_when_it_compiles_and_needs_no_folder_to_write_to(tmp_path):
    """A file in a folder's place stops even root, whom permissions do not."""
    ignored = shutil.ignore_patterns("__pycache__")
    install = shutil.copytree(Path(mt.__file__).parent, tmp_path / "tf_mtree", ignore=ignored)
    (install / "engine" / "kernel" / "__pycache__").touch()
    (tmp_path / "file").touch()
    code = """
import logging, sys
import numpy as np
logging.basicConfig(stream=sys.stdout, format="%(message)s")
from tf_mtree.engine.kernel.arithmetic import product
out = np.empty((1, 1), np.float32)
product(np.float32([[2, 3]]), np.float32([[4], [5]]), out, False, False, False)
print(out.item())
"""

    def lines(home, first=""):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
        return python(
            first + code, cwd=tmp_path, env=kept | {"HOME": str(tmp_path / home)}
        ).splitlines()

    for home, promise in (("file", "NUMBA_CACHE_DIR"), ("home", "once on this machine")):
        notice, result = lines(home)
        assert notice.startswith("Compiling") and promise in notice and result == "23.0"
    assert lines("home") == ["23.0"]

    (index,) = (tmp_path / "home").rglob("*product*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    full_disk = "import os\nos.replace = lambda *_: open('/dev/full', 'wb', 0).write(b'x')\n"
    assert lines("home", full_disk)[-1] == lines("home")[-1] == "23.0"
    assert lines("home") == ["23.0"]


def test_without_numbas_compiler_the_loop_takes_over(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.delattr("tf_mtree.engine.kernel.fusing.run_fused")
    ids, options = as_ids(sentences(2)), {"embedding": mt.layers.Embedding(8, 2)}
    assert mt.layers.MTreeLSTM(3, 4, jit_compile=False, **options)(ids["tokens"], ids).shape == (
        2,
        3,
    )
    with pytest.raises(ValueError, match="NUMBA_DISABLE_JIT"):
        mt.layers.MTreeLSTM(3, 4, use_fused=True)
