"""Brings what earlier releases stored up to today's format. No other module knows an older one.

A new setting or option gets a line here, with the value that does what was done without it. These
values never change, so the defaults in `Settings` and `Job` may.
"""

import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_mtree.errors import InputError

# Of a run's config and checkpoint, a model's description, an export's notes and a search's note.
FORMAT_VERSION = 3

_SETTINGS = {
    "use_fused": "auto",
    "read_tags": False,
    "word_tags": False,
    "pieces": 0,
    "word_dropout": 0.0,
    "bag": 0,
    "calibrate": False,
    "plateau_patience": 0,
    "overlap": False,
    "second_pass": 0,
    "saturation": 0.0,
    "root_weight": 1.0,
    "parent_relations": False,
    "forget_bias": 0.0,
    "embedder": "auto",
    "head": "auto",
    "scale_edges": False,
    "metric": "",
    "class_weight": "",
    "sum_nodes": False,
    "extrapolate": False,
    "keep_fields": "",
    "abstract_code": False,
    "members": 1,
    "whitening": "alike",
    "word_buckets": 0,
    "number_dropout": 0.1,
    "coverage": 0.0,
    "rounds": 0,
    "hops": 0,
    "rates": False,
    "models": 1,
    "patterns": 0,
    "ranking": 0.0,
}
# The options of reading whose default is not what was done without them.
EARLIER_READING = dict.fromkeys(
    ("number_fields", "all_functions", "typed_values", "positions", "find_marks"), False
)
_OPTIONS: dict[str, Any] = {
    "parser_name": None,
    "init_from": None,
    "stream": False,
    "holdout": "random",
    "merge_labels": False,
    "find_splits": False,
    "find_log_scores": False,
    "label_separator": None,
    "children": None,
    "nodes": [],
    "context": [],
    "about": [],
    "drop": [],
    "group": None,
    "functions": None,
    "contract_chains": None,
    "copies": False,
    "keep_phrases": False,
    "encoder": None,
    "encoder_revision": None,
    "encoder_prefix": "",
    "kinds": {},
    "edit_bodies": False,
    "folds": 0,
} | EARLIER_READING
# An export's `batching.config` with this text is not the user's own, and may be replaced.
OUTDATED_BATCHING = """\
max_batch_size { value: 64 }
batch_timeout_micros { value: 1000 }
num_batch_threads { value: 4 }
max_enqueued_batches { value: 100 }
pad_variable_length_inputs: true
"""


def _current(stored: Mapping[str, Any], what: str, place: str) -> dict[str, Any]:
    """A copy with today's version number, unless a later release wrote it."""
    version = stored.get("format_version", 1)  # A model's description began without one.
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the {what} has format version {version}, and this tf-mtree reads up to version "
            f"{FORMAT_VERSION}. Upgrade tf-mtree.",
            place,
        )
    return {**stored, "format_version": FORMAT_VERSION}


def _reading(model: Mapping[str, Any]) -> dict[str, Any]:
    """How version 1 read input for a model, as far as its description tells."""
    structure = model.get("structure")
    reading = {
        "parser": model.get("parser") or ({"name": "words"} if structure == "sequence" else None),
        "prefer_scores": "target" in model and model["target"].get("labels") is None,
        "constituency": structure == "constituency",
    }
    return reading | (
        {"format": "logic", "looks_like": "logic"} if model.get("task") == "logic" else {}
    )


def _run_reading(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's flags tell more. Its format is left out, since it never held for other files."""
    reading, structure = _reading(config), config["structure"]
    if config["task"] in ("classify", "regress"):
        reading |= {name: config[name] for name in ("columns", "label_column", "encoding")}
    if config["task"] == "logic" or (structure == "amr" and not config["parser"]):
        return reading | {"parser": None}
    parser = {
        "language": config["language"],
        "structure": "constituency" if structure == "constituency" else "dependency",
        "model_dir": config["parser_dir"],
        "pretokenized": config["pretokenized"],
    }
    parser |= {"name": "words"} if structure == "sequence" and not config["parser_dir"] else {}
    return reading | {"parser": config["parser"] or parser}


def _head(target: Mapping[str, Any]) -> dict[str, Any]:
    if target["labels"] is not None:
        name, config = "Classes", {"labels": target["labels"]}
    elif target.get("scale"):
        name, config = "Scale", dict(zip(("low", "high"), target["scale"], strict=True))
    else:
        name, config = "Scores", {"double": False}  # `recover_moments` finds the rest.
    return {"registered_name": f"tf_mtree>{name}", "config": config}


def upgrade_description(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """What a `.keras` file says of its task. A run's config and an export's notes hold one too."""
    model = _current(stored, "model", place)
    reading = EARLIER_READING | (model.get("reading") or _reading(model))
    settings = _SETTINGS | model["settings"]
    if "head" not in model["settings"] and settings["cell"] in ("lstm", "bag-of-words"):
        settings |= {
            "top_down": False,
            "readout": "root",
        }  # They were ignored, and are now refused.
    if "labels" in model.get("target", ()):
        head = _head(model["target"])
        model["target"] = {"head": head, "per_node": model["target"]["per_node"]}
        settings["head"] = head if "double" in head["config"] else "auto"
    return model | {"settings": settings, "reading": reading}


def upgrade(config: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """A run's `config.json`."""
    config = _OPTIONS | _current(config, "run", place)
    return upgrade_description(config | {"reading": config.get("reading") or _run_reading(config)})


def upgrade_search(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """A search's `search.json`. Its settings are only those that the user fixed."""
    note = _current(stored, "search", place)
    return note | {"job": _OPTIONS | note["job"]}


def upgrade_export(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """An export's `tf_mtree.json`."""
    notes: dict[str, Any] = {"max_nodes": None, "scores": None, "versions": {}, "shares": False}
    notes |= _current(stored, "export", place)
    if "reading" not in notes:
        reading = _reading({**(notes["run"] or {}), "parser": notes["parser"]})
        notes["reading"] = reading | {"raw_text": bool(reading["parser"])}
    notes["reading"] = EARLIER_READING | (notes["reading"] or {})
    outputs = set(notes.get("outputs") or ())
    at_nodes = outputs - {"labels"} if "node_labels" in outputs else ()
    notes = {"classes": notes.get("labels"), "per_node": sorted(at_nodes)} | notes
    return notes | {"run": notes["run"] and upgrade_description(notes["run"], place)}


def upgrade_split(arrays: dict[str, Any]) -> dict[str, Any]:
    """A run's `split.npz`. Version 2 hashed each input whole, just as it was read."""
    arrays = {"folds": np.zeros(0, "int32")} | arrays
    if "keys" in arrays:
        return arrays
    keys = json.dumps([{"verbatim": True}] * 2)
    return arrays | {"keys": keys, "earlier_0": arrays["earlier"], "dev_rows": np.zeros(0, int)}


def upgrade_checkpoint(
    arrays: dict[str, Any], state: Mapping[str, Any], place: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint's notes, and its arrays under the names of the variables in `state`."""
    notes = _current({"swapped": False} | json.loads(str(arrays.pop("notes"))), "checkpoint", place)
    if "now_0" not in arrays:
        return notes, arrays
    # The arrays were numbered in the order of `state`, without the rate if that decayed.
    rate, count = "optimizer/learning_rate", sum(name.startswith("now_") for name in arrays)
    names = [name for name in state if name != rate or count == len(state)]
    named = {rate: state[rate].numpy()} | {n: arrays[f"now_{i}"] for i, n in enumerate(names)}
    for i in range(len(arrays) - count):
        named[names[i].replace("model/", "best/", 1)] = arrays[f"best_{i}"]
    for dev in (epoch["dev"] for epoch in notes["history"] if "mse" in epoch["dev"]):
        dev["loss"] = dev["mse"] / (dev["mean_mse"] or 1)
    return notes, named


def optimizer_arrays(arrays: dict[str, Any], state: Mapping[str, Any]) -> dict[str, Any]:
    """What a `.keras` file holds of a `FusedOptimizer`, by the names in its `state`."""
    if "0" not in arrays:
        return arrays
    if len(arrays) != len(state):
        warnings.warn(
            "The optimizer starts anew: it was saved after a layer was frozen.", stacklevel=2
        )
        return {}
    return {name: arrays[str(i)] for i, name in enumerate(state) if name != "decay"}


def blend_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """A `Blend`'s weights by position. It had no offsets, and stored even an empty bag."""
    if len(arrays) != 4:
        return arrays
    kept = [arrays[str(i)] for i in range(4 if arrays["1"].size else 1)]
    return {str(i): array for i, array in enumerate([*kept, 0 * arrays["3"]])}


def upgrade_vectorization(config: Mapping[str, Any]) -> dict[str, Any]:
    """Before version 3 the layer added no keys, and a stored graph finds its outputs by place."""
    return {"complete": False, **config}


def upgrade_compile(config: dict[str, Any]) -> dict[str, Any]:
    """A `TreeModel`'s arguments to `compile`. The head's own loss is no longer among them."""
    is_own = isinstance(loss := config.get("loss"), dict) and loss["class_name"] == "TaskLoss"
    return config | {"loss": None} if is_own else config


def recover_moments(head: Any, graph: Any) -> None:
    """Gives a `Scores` head the mean and the deviation that only the graph held."""
    for layer in graph.layers if vars(head).get("deviation", 1) is None else ():
        if type(layer).__name__ == "Rescaling":
            head.mean, head.deviation = layer.offset, layer.scale


_STAGES = {
    "plain": "uncalibrated",
    "read": "head_input",
    "taught": "loss_input",
    "taught_at_nodes": "node_loss_input",
}


def staged_graph(config: Mapping[str, Any]) -> Any:
    """The graph in a `TreeModel`'s config, with the outputs that `Network` describes."""
    import keras

    if "graph" in config:
        outputs = config["graph"]["output_layers"]
        stages = {_STAGES.get(name, name): x for name, x in outputs.items()}
        return keras.Model.from_config({**config["graph"], "output_layers": stages})
    # The model itself was the graph, and its stages were found by their layers' names.
    old = keras.Model.from_config({k: v for k, v in config.items() if k != "description"})
    layers, answer = {layer.name: layer for layer in old.layers}, old.outputs[0]

    def takes(layer: Any, x: Any) -> bool:
        return any(given is x for given in keras.tree.flatten(layer.input))

    def before(name: str, otherwise: Any) -> Any:
        return keras.tree.flatten(layers[name].input)[0] if name in layers else otherwise

    encoding = read = layers["encoding"].output
    passes = (x for x in old.layers if type(x).__module__.startswith("tf_mtree.layers."))
    trees = [x for x in passes if type(x).__name__ in ("Recursive", "Bidirectional")]
    nodes = trees[0].output[0] if trees else None
    read = nodes if len(old.outputs) > 1 else read
    for layer in old.layers:
        if isinstance(layer, keras.layers.Concatenate) and takes(layer, encoding):
            read = layer.output
    plain = before("blend", answer)
    stages = {"answer": answer, "encoding": encoding, "plain": plain, "read": read}
    stages["taught"] = before("expectation", plain)
    if len(old.outputs) == 1 and nodes is not None and len(nodes.shape) == 3 and read is encoding:
        x, at_nodes = encoding, nodes
        while x is not stages["taught"]:
            layer = next(layer for layer in old.layers if takes(layer, x))
            x, at_nodes = layer.output, layer(at_nodes)
        stages["taught_at_nodes"] = at_nodes
    return keras.Model(old.input, {_STAGES.get(n, n): x for n, x in stages.items()}, name="graph")


def network_parts(graph: Any, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The `parts` of a `Network`'s config. Layers were found by their types, and tables by name."""
    from keras import tree

    roles = {
        "TreeVectorization": "vectorization",
        "JoinPair": "join",
        "Recursive": "passes",
        "Bidirectional": "passes",
        "Blend": "blend",
        "Whitening": "whitening",
    }
    parts: dict[str, Any] = {}
    for layer in graph.layers:
        if type(layer).__module__.startswith("tf_mtree.") and type(layer).__name__ in roles:
            parts.setdefault(roles[type(layer).__name__], layer.name)
    # In the order of its keys, a batch ends with its `tokens`.
    batches = [tree.flatten(x.output) for x in graph.layers if tree.is_nested(x.output)]
    ends = [graph.input.get("tokens"), *(x[-1] for x in batches if "float" not in x[-1].dtype)]
    tokens = set(map(id, ends))
    parts["word_layers"] = [x.name for x in graph.layers if x.weights and id(x.input) in tokens]
    parts["tables"] = [n for n, v in variables.items() if v.name == "embeddings" and v.ndim == 2]
    return parts
