"""`export`: a run or a Keras model as the next version of a SavedModel."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import SIDES, Layout
from tf_mtree.data.protos import serialize
from tf_mtree.data.targets import label_name
from tf_mtree.errors import InputError
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike
from tf_mtree.layers.tracing import tracing_with_xla
from tf_mtree.models.network import ENCODING
from tf_mtree.models.settings import BASELINES
from tf_mtree.serving import server_files, versions
from tf_mtree.serving.signatures import Request, answers
from tf_mtree.training.run import Run
from tf_mtree.trees.tree import Label


def export(
    model: Any,
    out: PathLike | None = None,
    *,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    inputs: Any = None,
    encoding_layer: str = ENCODING,
    parser: Parser | None = None,
    max_nodes: int = 100_000,
    xla: bool = False,
    force: bool = False,
) -> Path:
    """Writes the next version under `out`, and returns its folder. See docs/serving.md.

    Args:
        model: A `Run`, a run folder, or a Keras model on `Input`. For a run, the five arguments
            after `out` come from the run.
        out: For a run, by default `saved_models/<the run folder's name>`.
        labels: The names of the output's columns. Without them it is served as a score.
        from_logits: Whether the output still needs a softmax.
        inputs: For a subclassed model, the `Input` that describes what it takes.
        encoding_layer: The name of the layer whose output `embed` returns, if there is one.
        parser: Recorded, so that `Client` can parse raw sentences the same way.
        max_nodes: A request with a larger tree is refused.
        xla: Compile the loop. TF Serving must then run with `--xla_cpu_compilation_enabled`.
        force: Add a version even if its inputs or labels differ from the last one's.
    """
    notes: dict[str, Any] = {"format_version": versions.FORMAT_VERSION, "run": None}
    notes["parser"] = parser and parser.get_config()
    checked_by_model = True
    if not isinstance(model, keras.Model):
        run = model if isinstance(model, Run) else Run(model)
        out = out or Path("saved_models") / run.folder.resolve().name
        model, labels, config = run.model, run.labels, run.config
        notes["parser"] = config["parser"]
        notes["run"] = {key: config[key] for key in ("task", "structure", "binarize", "settings")}
        checked_by_model = config["settings"]["cell"] not in BASELINES
    if out is None or (inputs is None and not isinstance(model, keras.Function)):
        raise ValueError("A Keras model needs `out` and, if it is subclassed, `inputs`.")
    names = None if labels is None else [label_name(label) for label in labels]
    request = Request(model.input if inputs is None else inputs, max_nodes, checked_by_model)

    def output(batch: Any) -> tf.Tensor:
        first = tf.nest.flatten(model(batch, training=False))[0]
        return tf.nn.softmax(tf.cast(first, tf.float32)) if from_logits else first

    def serve(tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        prefix = next(iter(request.sides))
        lengths, width = tensors[prefix + "length"], tf.shape(tensors[prefix + "parents"])[1]
        return answers(output(request.batch(tensors)), lengths, width, names)

    folder = Path(out)
    with tracing_with_xla(xla):
        if not model.built:
            raise ValueError("The model has no weights yet. Train or call it first.")
        request.drop_unread_tokens(output)
        endpoints = {
            "serve": (serve, request.specs),
            "examples": (
                lambda examples: serve(request.parse(examples)),
                tf.TensorSpec([None], tf.string, "examples"),
            ),
        }
        if encoding_layer in [layer.name for layer in model.layers] and inputs is None:
            endpoints["embed"] = _embed(model, encoding_layer, request)
        archive, functions = keras.export.ExportArchive(), {}
        archive.track(model)
        for name, (function, spec) in endpoints.items():
            functions[name] = tf.function(function, input_signature=[spec], autograph=False)
            functions[name].get_concrete_function()
            archive.add_endpoint(name, functions[name])
        notes |= {
            "sides": {
                prefix: dataclasses.asdict(layout) for prefix, layout in request.sides.items()
            },
            "inputs": {key: [s.dtype.name, *s.shape] for key, s in request.specs.items()},
            "outputs": sorted(functions["serve"].get_concrete_function().structured_outputs),
            "labels": names,
        }
        if not force:
            versions.check_compatible(folder, notes)
        return _publish(archive, folder, notes, _warmup(request, endpoints))


def _embed(model: keras.Model, layer: str, request: Request) -> tuple[Callable[..., Any], Any]:
    """Takes single trees, also where the model takes pairs."""
    encoder = keras.Model(model.input, model.get_layer(layer).output)
    prefixes = Layout(pair=True).prefixes()
    pair = list(request.sides) == prefixes and all(key[0] in SIDES for key in request.specs)
    keys = {key: key[2:] if pair else key for key in request.specs}
    specs = {keys[k]: tf.TensorSpec(s.shape, s.dtype, keys[k]) for k, s in request.specs.items()}

    def embed(tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        vectors = encoder(request.batch({key: tensors[keys[key]] for key in keys}), training=False)
        count = tf.shape(next(iter(tensors.values())))[0]
        return {"embedding": tf.cast(vectors[:count], tf.float32)}

    return embed, specs


def _warmup(request: Request, endpoints: dict[str, Any]) -> dict[str, dict[str, tf.Tensor]]:
    """One request for each signature, on a tree of two nodes."""
    prefixes = {*request.sides, ""}
    special = {p + k: v for p in prefixes for k, v in (("parents", [[1, -1]]), ("length", [2]))}

    def filled(specs: dict[str, tf.TensorSpec]) -> dict[str, tf.Tensor]:
        return {
            key: tf.constant(special[key])
            if key in special
            else tf.zeros(
                [1, *(2 if size is None else size for size in spec.shape[1:])], spec.dtype
            )
            for key, spec in specs.items()
        }

    requests = {"serving_default": filled(request.specs)}
    columns = {
        k: tf.reshape(v, [-1]).numpy().tolist() for k, v in requests["serving_default"].items()
    }
    columns = {
        k: [x.decode() if isinstance(x, bytes) else x for x in v] for k, v in columns.items()
    }
    requests["examples"] = {"examples": tf.constant([serialize(columns)])}
    if "embed" in endpoints:
        requests["embed"] = filled(endpoints["embed"][1])
    return requests


def _publish(archive: Any, folder: Path, notes: dict[str, Any], warmup: Any) -> Path:
    # Serving polls the folder, and ignores names that are not numbers.
    partial = folder / f".partial-{os.getpid()}"
    try:
        partial.mkdir(parents=True)
        archive.write_out(str(partial), verbose=False)
        (partial / versions.NOTES).parent.mkdir()
        (partial / versions.NOTES).write_text(json.dumps(notes, indent=2), encoding="utf-8")
        server_files.write_warmup(partial, folder.resolve().name, warmup)
        server_files.write_configs(folder)
        last = versions.latest_version(folder)
        return partial.rename(folder / str(int(last.name) + 1 if last else 1))
    except (OSError, tf.errors.ResourceExhaustedError, tf.errors.PermissionDeniedError) as error:
        cause = f"no version was added ({error}). Make room, or give another --out."
        raise InputError(cause, str(folder)) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
