"""Trees and files for the tests."""

import gc
import json
import os
import random
import socket
import subprocess
import sys
import time

import numpy as np
import tensorflow as tf

import tf_mtree as mt
from tests.strategies import random_parents
from tf_mtree.formats.documents.objects import to_json

WORDS = ["good", "bad", "film", "plot", "the", "very"]
RELATIONS = ["amod", "det", "nsubj"]


def sentences(count, seed=0, arity=None, dag=False, most=7):
    """Random trees that are `pos` exactly if they hold the word `good`."""
    rng = random.Random(seed)
    trees = []
    for i in range(count):
        parents = random_parents(rng, rng.randint(1, most), arity)
        tokens = rng.choices(WORDS, k=len(parents))
        tree = mt.Tree(tokens, parents, rng.choices(RELATIONS, k=len(parents)), id=f"s{i}")
        extra = []
        if dag and tree.height > 1:
            extra = [(tree.levels.index(0), tree.root, rng.choice(RELATIONS))]
        trees.append(tree.replace(label="pos" if "good" in tokens else "neg", extra_edges=extra))
    return trees


def with_phrase_labels(tree):
    """Each node is `pos` exactly if `good` is at it or below it."""
    labels = ["neg"] * len(tree)
    for node in (node for node, word in enumerate(tree.tokens) if word == "good"):
        while node >= 0:
            labels[node], node = "pos", tree.parents[node]
    return tree.replace(node_labels=labels)


def write_jsonl(path, examples):
    path.write_text("".join(json.dumps(to_json(e)) + "\n" for e in examples), encoding="utf-8")
    return path


def as_ids(trees, padded=False, levels=True):
    """The trees' tensors as a layer takes them."""
    vectorize = mt.layers.TreeVectorization(
        vocabulary=WORDS, relations=RELATIONS, ragged=not padded
    )
    ids = vectorize(next(iter(mt.dataset(trees, batch_size=len(trees), padded=padded))))
    return ids if levels else {key: value for key, value in ids.items() if key != "levels"}


def as_ragged(arrays, dtype="float32"):
    values = np.concatenate(arrays).astype(dtype)
    return tf.RaggedTensor.from_row_lengths(values, [len(array) for array in arrays])


def python(code, *arguments, **options):
    """Runs code in a new process, and returns what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


# Small and uncompiled, for tests that are about something else than the loop.
TINY = {"units": 8, "embedding_size": 8, "relation_size": 4, "hidden": 8, "xla": False}
TINY_OPTIONS = [f"--set={name}={value}" for name, value in TINY.items()]


def start(*arguments, **environment):
    """Starts `mtree` in a new process."""
    command = [sys.executable, "-m", "tf_mtree", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def finish(*processes):
    """Waits for processes that must succeed, and returns what each printed."""
    try:
        printed = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), printed
    return [out for out, _ in printed]


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    gc.disable()  # Among the graphs of earlier tests, one collection can outlast the process.
    try:
        while process.poll() is None and not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)
    finally:
        gc.enable()
    assert condition(), process.communicate()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def served(version, examples, signature="serving_default"):
    """What an export answers to the request that `Client` builds."""
    body = mt.Client(version).rest_body(examples, signature)["inputs"]
    loaded = tf.saved_model.load(version)
    answers = loaded.signatures[signature](**{k: tf.constant(v) for k, v in body.items()})
    return {key: value.numpy() for key, value in answers.items()}
