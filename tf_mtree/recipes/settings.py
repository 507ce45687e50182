"""Everything that a recipe decides about a model and its training."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.part import stored
from tf_mtree.trees.labels import label_name

MAX_ALIGNED_NODES = 1000  # In one tree, under `attention`. Memory grows with the square.
CHILD_SUM_CELLS = ("multiplicative", "child-sum", "additive", "full")
EDGE_VECTOR_CELLS = ("multiplicative", "additive")
ORDERED_CELLS = ("tree-rnn", "tree-rntn", "nary-lstm")
BASELINES = ("lstm", "bag-of-words")
OPTIMIZERS = ("adam", "adagrad", "adadelta", "sgd")

_CHOICES: dict[str, tuple[Any, ...]] = {
    "cell": CHILD_SUM_CELLS + ORDERED_CELLS + BASELINES,
    "initial_scale": ("small", "unit"),
    "state": ("h", "c"),
    "readout": ("root", "max", "mean", "root+max"),
    "comparison": ("matching", "similarity", "tensor"),
    "use_fused": ("auto", True, False),
    "optimizer": OPTIMIZERS,
    "embedding_optimizer": OPTIMIZERS,
}
# What a model must share with the one that it starts from.
BACKBONE = ["cell", "units", "relation_size", "embedding_size", "arity", "word_lstm", "top_down"]
BACKBONE += ["worlds", "read_tags", "word_tags", "pieces", "saturation"]
BACKBONE += [
    "parent_relations",
    "forget_bias",
    "embedder",
    "scale_edges",
    "abstract_code",
    "members",
]
_OPTIONS_OF = {
    "cell": ("units", "relation_size", "arity"),
    "embedder": ("embedding_size", "tune_vectors", "pieces", "word_dropout"),
}
_AT_LEAST_ONE = ["units", "relation_size", "embedding_size", "arity", "batch_size", "epochs"]
_AT_LEAST_ONE += ["members"]


@dataclass(frozen=True)
class Settings:
    """The fields are described in docs/reference.md.

    A new field needs a line in `migrations.py`, for the stored runs that lack it.
    """

    cell: Any = "multiplicative"
    units: int = 150
    relation_size: int = 100
    embedding_size: int = 300
    arity: int = 2
    initial_scale: str = "small"
    word_lstm: int = 0
    top_down: bool = False
    state: str = "h"
    readout: str = "root"
    comparison: str = "matching"
    attention: int = 0
    hidden: int = 50
    worlds: int = 0
    supervise_nodes: bool = False
    dropout: float = 0.0
    input_dropout: float = 0.0
    recurrent_dropout: float = 0.0
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    decay_epochs: int = 0
    l2: float = 0.0
    clip_norm: float = 0.0
    averaging: float = 0.0
    tune_vectors: bool = False
    embedding_optimizer: str = "adam"
    embedding_scale: float = 1.0
    batch_size: int = 25
    max_nodes: int = 65_536
    epochs: int = 10
    patience: int = 0
    xla: bool = True
    use_fused: bool | str = "auto"
    read_tags: bool = False
    word_tags: bool = False
    pieces: int = 0
    word_dropout: float = 0.0
    bag: int = 0
    calibrate: bool = False
    plateau_patience: int = 0
    overlap: bool = False
    second_pass: int = 0
    saturation: float = 0.0
    root_weight: float = 1.0
    parent_relations: bool = False
    forget_bias: float = 0.0
    embedder: Any = "auto"
    head: Any = "auto"
    scale_edges: bool = True
    metric: str = ""
    class_weight: Any = ""
    sum_nodes: bool = False
    keep_fields: str = ""
    abstract_code: bool = False
    members: int = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            allowed = _allowed(name, value, type(field.default))
            if allowed:
                raise InputError(f"{name} cannot be {value!r}. Give {allowed}.")

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """The patterns in `keep_fields`, which commas divide unless they are part of one name."""
        return (self.keep_fields, *map(str.strip, self.keep_fields.split(",")))

    def to_json(self) -> dict[str, Any]:
        """With each part that is an object as its registered name and config."""
        return {name: stored(value) for name, value in vars(self).items()}

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, whose values may be text as typed on the command line."""
        kinds = {field.name: type(field.default) for field in fields(self)} | {"use_fused": bool}
        values = {}
        for name, value in changes.items():
            name = name.replace("-", "_")
            if name not in kinds:
                close = difflib.get_close_matches(name, kinds) or kinds
                raise InputError(f"there is no setting {name!r}. Try {', '.join(close)}.")
            value = value.item() if isinstance(value, np.generic) else value
            if name == "class_weight" and isinstance(value, Mapping):  # As JSON will keep it.
                value = {label_name(label): float(weight) for label, weight in value.items()}
            values[name] = _typed(value, kinds[name]) if isinstance(value, str) else value
        if "epochs" in values:
            # Exactly that many, with any decay stretched over them.
            values = {
                "patience": 0,
                "decay_epochs": self.decay_epochs and values["epochs"],
            } | values
        return replace(self, **values)


def open_options(given: Mapping[str, Any]) -> Callable[[str], bool]:
    """Tells whether a setting has any effect, beside the parts that are given as objects."""
    objects = [part for part in _OPTIONS_OF if not isinstance(given.get(part, ""), str)]
    return lambda name: not any(name in _OPTIONS_OF[part] for part in objects)


def refuse_options_of_replaced_parts(given: Mapping[str, Any]) -> None:
    """Unless they come from a stored run, which lists every setting."""
    is_open = open_options({k: v for k, v in given.items() if not isinstance(v, Mapping)})
    if closed := [name for name in given if not is_open(name)]:
        cause = f"{closed[0]} is an option of a part that is given as an object. Give it to that."
        raise InputError(cause)


def _typed(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        return kind(text)
    except ValueError:
        return text


def _allowed(name: str, value: Any, kind: type) -> str:
    """What to give in place of `value`; empty if it will do."""
    if name in ("cell", "embedder", "head") and not isinstance(value, str):
        is_part = isinstance(value, Mapping) or hasattr(value, "get_config")
        return "" if is_part and not isinstance(value, type) else "a name, or a part as an object"
    if name == "class_weight":
        return (
            "" if value in ("", "balanced") or isinstance(value, Mapping) else "balanced or a dict"
        )
    if name in _CHOICES:
        return (
            ""
            if value in _CHOICES[name]
            else f"one of {', '.join(map(str, _CHOICES[name])).lower()}"
        )
    if kind is str:
        return "" if isinstance(value, str) else "a name"
    if kind is bool:
        return "" if isinstance(value, bool) else "true or false"
    if kind is int:
        least = int(name in _AT_LEAST_ONE)
        return "" if isinstance(value, int) and value >= least else f"a whole number from {least}"
    if name == "forget_bias":
        return "" if isinstance(value, int | float) and math.isfinite(value) else "a number"
    limit = 1 if name.endswith(("dropout", "averaging")) else math.inf
    fits = isinstance(value, int | float) and 0 <= value < limit
    return "" if fits else "a number from 0" + (" to below 1" if limit == 1 else "")
