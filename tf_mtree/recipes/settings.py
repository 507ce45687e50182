"""The flat settings of a model and its training, each declared once with its rules."""

# ruff: noqa: RUF009 (`_setting` gives a `dataclasses.field`)

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.part import stored
from tf_mtree.parts.catalog import BASELINES, CHILD_SUM_CELLS, ORDERED_CELLS, READOUTS
from tf_mtree.trees.labels import label_name


class _Check(NamedTuple):
    """A test of a setting's value, and what to tell the user to give if it fails."""

    passes: Callable[[Any], bool]
    wanted: str


def _one_of(*choices: Any) -> _Check:
    return _Check(choices.__contains__, f"one of {', '.join(map(str, choices)).lower()}")


def _part(*names: str) -> _Check:
    """Takes a part as an object or as stored, or one of `names`; without those, any name."""

    def passes(value: Any) -> bool:
        if isinstance(value, str):
            return not names or value in names
        is_part = isinstance(value, Mapping) or hasattr(value, "get_config")
        return is_part and not isinstance(value, type)

    name = _one_of(*names).wanted if names else "a name"
    return _Check(passes, f"{name}, or a part as an object")


_FLAG = _Check(lambda x: isinstance(x, bool), "true or false")
_TEXT = _Check(lambda x: isinstance(x, str), "a name")
_COUNT = _Check(lambda x: isinstance(x, int) and x >= 0, "a whole number from 0")
_SIZE = _Check(lambda x: isinstance(x, int) and x >= 1, "a whole number from 1")
_NUMBER = _Check(lambda x: isinstance(x, int | float) and math.isfinite(x), "a number")
_AMOUNT = _Check(lambda x: _NUMBER.passes(x) and x >= 0, "a number from 0")
_RATE = _Check(lambda x: _AMOUNT.passes(x) and x < 1, "a number from 0 to below 1")
_WEIGHTS = _Check(lambda x: x in ("", "balanced") or isinstance(x, Mapping), "balanced or a dict")
_OPTIMIZER = _one_of("adam", "adagrad", "adadelta", "sgd")
_CELL = _part(*CHILD_SUM_CELLS, *ORDERED_CELLS, *BASELINES)
_READOUT = _Check(
    lambda x: isinstance(x, str) and set(x.split("+")) <= set(READOUTS),
    f"{_one_of(*READOUTS).wanted}, or several joined by +",
)


def _setting(
    default: Any,
    check: _Check,
    *,
    inherit: Literal["must", "default", "pairs", "no"] = "no",
    option_of: Literal["cell", "embedder", None] = None,
    resumable: bool = False,
) -> Any:
    """Declares a field of `Settings`.

    Args:
        default: Its type also tells how to read the text of `--set`.
        check: What values it takes.
        inherit: Whether a run that starts from another takes that run's value. It `"must"` where
            the weights would not fit otherwise. It does by `"default"` where they were only trained
            for the value, and `"pairs"` is that default between runs that both judge pairs.
        option_of: The part that the setting has no effect on, if that is given as an object.
        resumable: Whether `--resume` may change it.
    """
    rules = {"check": check, "inherit": inherit, "option_of": option_of, "resumable": resumable}
    return field(default=default, metadata=rules)


@dataclass(frozen=True)
class Settings:
    """The fields are described in docs/reference.md, and `Recipe` turns them into a model's parts.

    A new field needs a line in `migrations.py`, for the stored runs that lack it.
    """

    # The embedder.
    embedder: Any = _setting("auto", _part(), inherit="must")
    embedding_size: int = _setting(300, _SIZE, inherit="must", option_of="embedder")
    tune_vectors: bool = _setting(False, _FLAG, option_of="embedder")
    word_buckets: int = _setting(0, _COUNT, inherit="must", option_of="embedder")
    pieces: int = _setting(0, _COUNT, inherit="must", option_of="embedder")
    word_dropout: float = _setting(0.0, _RATE, inherit="default", option_of="embedder")
    number_dropout: float = _setting(0.1, _RATE, option_of="embedder")
    word_lstm: int = _setting(0, _COUNT, inherit="must")
    word_tags: bool = _setting(False, _FLAG, inherit="must")
    read_tags: bool = _setting(False, _FLAG, inherit="must")
    keep_fields: str = _setting("", _TEXT, inherit="default")
    abstract_code: bool | str = _setting(False, _one_of(True, False, "bodies"), inherit="must")

    # The cell.
    cell: Any = _setting("multiplicative", _CELL, inherit="must")
    units: int = _setting(150, _SIZE, inherit="must", option_of="cell")
    relation_size: int = _setting(100, _SIZE, inherit="must", option_of="cell")
    arity: int = _setting(2, _SIZE, inherit="must", option_of="cell")
    initial_scale: str = _setting("small", _one_of("small", "unit"))
    saturation: float = _setting(0.0, _AMOUNT, inherit="must")
    forget_bias: float = _setting(0.0, _NUMBER, inherit="must")
    parent_relations: bool = _setting(False, _FLAG, inherit="must")
    worlds: int = _setting(0, _COUNT, inherit="must")

    # The encoder, which runs the cell over the trees.
    hops: int = _setting(0, _COUNT, inherit="must")
    rounds: int = _setting(0, _COUNT, inherit="must")
    top_down: bool = _setting(False, _FLAG, inherit="must")
    state: str = _setting("h", _one_of("h", "c"), inherit="default")
    readout: str = _setting("root", _READOUT, inherit="default")
    scale_edges: bool = _setting(True, _FLAG, inherit="must")
    members: int = _setting(1, _SIZE, inherit="must")
    attention: int = _setting(0, _COUNT, inherit="pairs")
    overlap: bool = _setting(False, _FLAG, inherit="pairs")
    second_pass: int = _setting(0, _COUNT, inherit="pairs")
    input_dropout: float = _setting(0.0, _RATE)
    recurrent_dropout: float = _setting(0.0, _RATE)
    xla: bool = _setting(True, _FLAG)
    use_fused: bool | str = _setting("auto", _one_of("auto", True, False), resumable=True)

    # The head, and the layers round it.
    head: Any = _setting("auto", _part())
    comparison: str = _setting("matching", _one_of("matching", "similarity", "tensor"))
    hidden: int = _setting(50, _COUNT)
    dropout: float = _setting(0.0, _RATE)
    supervise_nodes: bool = _setting(False, _FLAG)
    sum_nodes: bool = _setting(False, _FLAG)
    rates: bool = _setting(False, _FLAG, inherit="default")
    models: int = _setting(1, _SIZE, inherit="must")
    extrapolate: bool = _setting(False, _FLAG)
    bag: int = _setting(0, _COUNT)
    patterns: int = _setting(0, _COUNT)
    calibrate: bool = _setting(False, _FLAG)
    whitening: str = _setting("alike", _one_of("alike", "all"))
    coverage: float = _setting(0.9, _RATE, resumable=True)

    # The optimizer.
    optimizer: str = _setting("adam", _OPTIMIZER)
    learning_rate: float = _setting(1e-3, _AMOUNT)
    embedding_optimizer: str = _setting("adam", _OPTIMIZER)
    embedding_scale: float = _setting(1.0, _AMOUNT)
    decay_epochs: int = _setting(0, _COUNT, resumable=True)
    l2: float = _setting(0.0, _AMOUNT)
    clip_norm: float = _setting(0.0, _AMOUNT)
    averaging: float = _setting(0.0, _RATE)

    # The batches and the epochs.
    batch_size: int = _setting(25, _SIZE)
    max_nodes: int = _setting(65_536, _COUNT)
    class_weight: Any = _setting("", _WEIGHTS)
    root_weight: float = _setting(1.0, _AMOUNT)
    ranking: float = _setting(0.0, _AMOUNT)
    metric: str = _setting("", _TEXT)
    epochs: int = _setting(10, _SIZE, resumable=True)
    patience: int = _setting(0, _COUNT, resumable=True)
    plateau_patience: int = _setting(0, _COUNT, resumable=True)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, check = getattr(self, setting.name), setting.metadata["check"]
            if not check.passes(value):
                raise InputError(f"{setting.name} cannot be {value!r}. Give {check.wanted}.")

    @classmethod
    def names(cls, **rules: Any) -> list[str]:
        """The settings that are declared with these rules, such as `inherit="must"`."""
        return [each.name for each in fields(cls) if rules.items() <= each.metadata.items()]

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """The patterns in `keep_fields`, which commas divide unless they are part of one name."""
        return (self.keep_fields, *map(str.strip, self.keep_fields.split(",")))

    def to_json(self) -> dict[str, Any]:
        """With each part that is an object as its registered name and config."""
        return {name: stored(value) for name, value in vars(self).items()}

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, whose values may be text as typed on the command line."""
        kinds = {each.name: type(each.default) for each in fields(self)} | {"use_fused": bool}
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
        if values.get("top_down") is False or values.get("state") == "c":
            values = {"rounds": 0} | values  # Neither can be had with a recipe's rounds.
        if "epochs" in values:
            # Exactly that many, with any decay stretched over them.
            values = {
                "patience": 0,
                "decay_epochs": self.decay_epochs and values["epochs"],
            } | values
        return replace(self, **values)


def replaced_options(given: Mapping[str, Any]) -> list[str]:
    """The settings that have no effect, because `given` has their part as an object."""
    objects = [part for part in ("cell", "embedder") if not isinstance(given.get(part, ""), str)]
    return [name for part in objects for name in Settings.names(option_of=part)]


def refuse_options_of_replaced_parts(given: Mapping[str, Any]) -> None:
    """Raises an error if `given` has a part as an object, and one of that part's settings too."""
    # A part that is a mapping comes from a stored run, which lists every setting.
    replaced = replaced_options({k: v for k, v in given.items() if not isinstance(v, Mapping)})
    if names := [name for name in given if name in replaced]:
        cause = f"{names[0]} is an option of a part that is given as an object. Give it to that."
        raise InputError(cause)


def _typed(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        return kind(text)
    except ValueError:
        return text
