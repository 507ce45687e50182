"""Joins several models, such as one for each fold, into one that answers with their mean."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import keras

from tf_mtree.parts.comparison import through
from tf_mtree.parts.shares.total import LogSum
from tf_mtree.parts.top import ENCODING, Outputs, Top

Stages = Mapping[str, Any]


def averaged(members: Sequence[Stages], top: Top, inputs: Any, ids: Any) -> Outputs:
    """Returns the stages of the whole, given those of each fold's model without its blend.

    The vectors stand side by side. So do the outputs in the stages that begin with `fold_`, by
    which each model learns, and answers for the examples that it never learned from.
    """
    _rename_apart(members, inputs)

    def joined(stage: str, layer: Any = keras.layers.Concatenate, name: str | None = None) -> Any:
        return layer(dtype=members[0][stage].dtype, name=name)([each[stage] for each in members])

    stages = {
        "encoding": joined("encoding", name=ENCODING),
        "first_encoding": members[0]["encoding"],
    }
    for stage in sorted(members[0].keys() & {"head_input", "interval_input"}):
        stages[stage] = joined(stage)
    for stage in sorted(members[0].keys() & {"loss_input", "node_loss_input"}):
        stages[stage], stages[f"fold_{stage}"] = joined(stage, keras.layers.Average), joined(stage)
    stages["uncalibrated"] = x = through(top.target.head.answering_layers(), stages["loss_input"])
    stages["fold_uncalibrated"] = joined("uncalibrated")
    stages["answer"] = top.blend(x, inputs) if top.blend else x
    if "log_shares" in members[0]:
        # The mean of logarithms no longer adds up to the answer, so it is scaled until it does.
        logs = joined("log_shares", keras.layers.Average)
        gap = keras.ops.subtract(stages["loss_input"], LogSum()(logs, ids["length"]))
        stages["log_shares"] = keras.ops.add(logs, keras.ops.expand_dims(gap, 1))
    return Outputs(stages, {"blend": top.blend})


def _rename_apart(members: Sequence[Stages], inputs: Any) -> None:
    """Numbers the layers whose name an earlier one has, since a Keras model needs unique names."""
    owners: dict[str, Any] = {ENCODING: None}
    for layer in (x for stages in members for x in keras.Model(inputs, dict(stages)).layers):
        names = itertools.chain([layer.name], (f"{layer.name}_{i}" for i in itertools.count(1)))
        layer.name = next(name for name in names if owners.setdefault(name, layer) is layer)
