"""`export`: a run or a Keras model as the next version of a SavedModel."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import atomic, migrations
from tf_mtree.engine.modes import exporting
from tf_mtree.errors import InputError
from tf_mtree.exporting import compatibility, metadata, parts, remote, server_files, versions
from tf_mtree.exporting import warmup as warming
from tf_mtree.exporting.response import is_per_node
from tf_mtree.exporting.signatures import Signatures
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads import Classes, Head
from tf_mtree.parts.top import ENCODING
from tf_mtree.runs.folder import is_finished
from tf_mtree.runs.run import Run
from tf_mtree.trees.labels import label_name
from tf_mtree.trees.tree import Label


def export(
    model: Any,
    out: PathLike | None = None,
    *,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    output: str | None = None,
    inputs: Any = None,
    encoding_layer: str = ENCODING,
    parser: Parser | None = None,
    warmup: Mapping[str, Any] | None = None,
    top: int = 5,
    max_nodes: int = 100_000,
    xla: bool = False,
    force: bool = False,
    unfinished: bool = False,
) -> Any:
    """Writes the next version under `out`, and returns its folder. See docs/serving.md.

    Args:
        model: A `Run`, a run folder, a `TreeModel`, or any Keras model on `Input`. Only the
            last needs the seven arguments after `out`.
        out: For a run, by default `saved_models/<the run folder's name>`. For an address such as
            `gs://bucket/model`, the version's address is returned, as a string.
        labels: The names of the output's columns. Without them it is served as a score.
        from_logits: Whether the output still needs a softmax.
        output: Which of several outputs those two describe. By default it is a list's first, or
            a dict's first in alphabetical order. Each is also served under its own name.
        inputs: For a subclassed model, the `Input` that describes what it takes.
        encoding_layer: The name of the layer whose output `embed` returns, if there is one.
        parser: Recorded, so that `Client` can parse raw sentences the same way.
        warmup: A value by input, for the warm-up requests, where the model refuses an empty
            string or a zero.
        top: How many classes the `top` signature gives.
        max_nodes: A request with a larger tree is refused.
        xla: Compile the loop. TF Serving must then run with `--xla_cpu_compilation_enabled`.
        force: Add a version even if the last one's clients may not fit it.
        unfinished: Take a run that was cut off, with the best model that it had by then.
    """
    if not isinstance(top, int) or top < 1:
        raise InputError(f"top cannot be {top!r}. Give a whole number from 1.")
    config, scores, reading = None, None, Reading(raw_text=parser is not None)
    if not isinstance(model, keras.Model):
        run = model if isinstance(model, Run) else Run(model)
        out = out or Path("saved_models") / run.folder.resolve().name
        model, labels, scores = run.model, None, metadata.scores_of(run.folder)
        if not (unfinished or is_finished(run.folder)):
            raise InputError(
                "the run is unfinished. Finish it by repeating its command with --resume, or give "
                "--unfinished to take the model as it is.",
                str(run.folder),
            )
    head, log_shares = None if labels is None else Classes(list(labels)), None
    if network := getattr(model, "network", None) if hasattr(model, "compile_for_task") else None:
        description, model, output = model.description, network.served, None
        log_shares = network.view("log_shares") if "log_shares" in network.stages else None
        if description:
            # A client has no need of the head, which may be a class that it cannot import.
            config = {k: v for k, v in description.to_json().items() if k != "target"}
            head, reading = head or description.target.head, description.reading
    functional = isinstance(model, keras.Function)
    if out is None or (inputs is None and not functional):
        raise ValueError("A Keras model needs `out` and, if it is subclassed, `inputs`.")
    if not model.built:
        raise ValueError("The model has no weights yet. Train or call it first.")
    encoder = None
    if inputs is None and encoding_layer in [layer.name for layer in model.layers]:
        encoder = keras.Model(model.input, model.get_layer(encoding_layer).output)
    write = functools.partial(
        write_version,
        model,
        inputs=model.input if inputs is None else inputs,
        encoder=encoder,
        log_shares=log_shares,
        head=head,
        from_logits=from_logits,
        output=output,
        reading=reading.with_parser(parser) if parser else reading,
        task=config,
        scores=scores,
        warmup=warmup or {},
        top=top,
        max_nodes=max_nodes,
        xla=xla,
        force=force,
    )
    if not remote.is_remote(out):
        return write(Path(out))
    with remote.mirrored(str(out)) as local:
        try:
            return remote.upload(write(local), str(out))
        except InputError as error:
            raise InputError(error.cause, error.place.replace(str(local), str(out))) from None


def write_version(
    model: keras.Model,
    folder: Path,
    inputs: Any,
    *,
    encoder: keras.Model | None,
    log_shares: keras.Model | None = None,
    head: Head | None,
    from_logits: bool = False,
    output: str | None = None,
    reading: Reading,
    task: Mapping[str, Any] | None,
    scores: Mapping[str, Any] | None,
    warmup: Mapping[str, Any],
    top: int,
    max_nodes: int,
    xla: bool,
    force: bool,
) -> Path:
    """Adds a Keras model to a local folder as its next version. Most arguments are `export`'s.

    Args:
        head: Makes the response of the main output. Without one, that is served as it is.
        encoder: From `inputs` to what `embed` gives.
        log_shares: From `inputs` to the logarithms of what `shares` gives.
        reading: How `Client` is to make trees of what it is given.
        task: For a task's model, its description, by which `Client` shapes trees.
        scores: Those of the run, for the notes.
    """
    names = list(map(label_name, head.labels)) if head and head.labels else None
    with exporting(xla), parts.without_cudnn(model):
        signatures = Signatures(
            model,
            inputs,
            head=head,
            from_logits=from_logits,
            output=output,
            encoder=encoder,
            log_shares=log_shares,
            top=top,
            max_nodes=max_nodes,
        )
        request = signatures.requests["serve"]
        outputs = signatures.functions["serve"].get_concrete_function().structured_outputs
        notes = {
            "format_version": migrations.FORMAT_VERSION,
            "run": task,
            "reading": reading.to_json(),
            "sides": {prefix: side.to_json() for prefix, side in request.sides.items()},
            "inputs": {key: [spec.dtype.name, *spec.shape] for key, spec in request.specs.items()},
            "outputs": sorted(outputs),
            "per_node": sorted(key for key, x in outputs.items() if None in x.shape[1:2]),
            "shares": log_shares is not None,
            "labels": names,
            "classes": [_in_json(x) for x in head.labels] if head and names else None,
            "max_nodes": max_nodes,
            "scores": scores,
            "versions": metadata.versions_of(reading),
        }

        def check_compatible() -> None:
            if not force:
                compatibility.check_compatible(folder, notes)

        def prepare_folder() -> None:
            check_compatible()  # Again, since another export may have added a version meanwhile.
            server_files.write_configs(folder, any(map(is_per_node, outputs.values())))

        check_compatible()
        requests = warming.requests_for(signatures, warmup)
        warming.run(signatures, requests)
        # Serving polls the folder, and ignores names that are not numbers.
        with atomic.partial_for(versions.next_version(folder)) as partial:
            (partial / versions.NOTES).parent.mkdir(parents=True)
            try:
                _save(model, signatures, partial)
                warming.write(partial, folder.resolve().name, requests)
            # TensorFlow reports a full disk under several codes, by where the write fails.
            except (OSError, tf.errors.OpError) as error:
                reason = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
                cause = f"no version was added ({reason}). Make room, or give another --out."
                raise InputError(cause, str(folder)) from None
            (partial / versions.NOTES).write_text(json.dumps(notes, indent=2), encoding="utf-8")
            return versions.add_version(partial, prepare_folder)


def _in_json(label: Any) -> Label:
    """A class label as JSON of its own type, which a signature's strings do not keep."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else label_name(label)


def _save(model: keras.Model, signatures: Signatures, folder: Path) -> None:
    collections = {
        name: [variable.value for variable in getattr(model, name)]
        for name in ("variables", "trainable_variables", "non_trainable_variables")
    }
    # A `tf.Module` keeps those three names for itself.
    root = tf.train.Checkpoint(**collections, tables=parts.tables(model))
    for name, method in signatures.methods.items():
        setattr(root, name, method)
    tf.saved_model.save(root, str(folder), signatures.functions)
