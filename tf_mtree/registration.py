"""Lets Keras load this package's layers after a bare `import tf_mtree`, in either import order.

Keras finds a saved class only in its registry, and filling that means importing TensorFlow,
which readers and `mtree --help` must not do. So once Keras is there, each class gets a stand-in
that imports the real one on first use.
"""

import importlib
import importlib.util
import sys
from typing import Any

CLASSES = {
    "cells": "AdditiveCell ChildSumCell FullCell MultiplicativeCell NaryLSTMCell TreeRNNCell "
    "TreeRNTNCell",
    "layers": "Bidirectional Embedding FieldEmbedding FlattenNodes JoinPair MTreeLSTM "
    "MarkPooling Marks PadNodes Readout Recursive Rounds SplitPair TreeVectorization",
    "embedders": "Features Fields Joined Spelled Words",
    "heads.column_metric": "ByColumns",
    "parts.blend": "Blend",
    "parts.comparison": "Matching TensorComparison",
    "parts.embedders.hashed": "HashedEmbedding",
    "parts.embedders.neighbours": "MessagePassing",
    "parts.embedders.spelled": "Spelling",
    "parts.embedders.worlds": "WorldEmbedding WorldsCell",
    "parts.encoders.aligned": "Alignment Overlap",
    "parts.encoders.relations": "ParentRelations",
    "parts.encoders.rounds": "LoneNodes",
    "parts.encoders.tree": "Root",
    "parts.extrapolation": "Extrapolation",
    "model.optimizer": "FusedOptimizer",
    "parts.interval": "Interval",
    "parts.pattern_blend": "PatternBlend ScoreBlend",
    "parts.raw_code": "RefuseRawCode",
    "parts.shares.ceiling": "Ceiling",
    "parts.shares.rates": "Rates",
    "parts.shares.total": "LogSum",
    "parts.unit_vectors": "Whitening",
    "parts.wordless": "ReadTags",
    "model.tree_model": "TreeModel",
}


def _stand_in(module: str, name: str) -> type:
    """Returns a class whose `from_config` imports the real class, and makes one of that."""

    def from_config(config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(f"tf_mtree.{module}"), name).from_config(config)

    return type(name, (), {"from_config": staticmethod(from_config)})


def _register(keras: Any) -> None:
    registry = keras.saving.get_custom_objects()
    for module, names in CLASSES.items():
        for name in names.split():
            registry.setdefault(f"tf_mtree>{name}", _stand_in(module, name))


class _AfterKeras:
    """An import hook that changes nothing about Keras' import, and registers when it ends."""

    searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "keras" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                _register(module)

            spec.loader.exec_module = load_and_register
        return spec


def register_with_keras() -> None:
    """Registers now if Keras is imported, and otherwise when it is."""
    if "keras" in sys.modules:
        _register(sys.modules["keras"])
    else:
        sys.meta_path.insert(0, _AfterKeras())
