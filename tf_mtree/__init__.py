"""Tree-structured neural networks for TensorFlow and Keras.

Names are imported on first use, so that reading and converting trees never loads TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tf_mtree import transforms
from tf_mtree.errors import InputError
from tf_mtree.registration import register_with_keras
from tf_mtree.trees.converters import (
    from_ast,
    from_json,
    from_networkx,
    from_nltk,
    from_spacy,
    from_tree_sitter,
    from_xml,
)
from tf_mtree.trees.nested_records import from_objects
from tf_mtree.trees.node_rows import from_rows
from tf_mtree.trees.tree import Pair, Tree
from tf_mtree.version import __version__

if TYPE_CHECKING:
    from tf_mtree import callbacks, cells, embedders, heads, layers, logic
    from tf_mtree.data.inputs import Input
    from tf_mtree.data.pipeline import dataset
    from tf_mtree.data.records import read_records, write_records
    from tf_mtree.exporting.export import export
    from tf_mtree.formats.language.amr import from_penman
    from tf_mtree.formats.language.stanza_parser import from_stanza
    from tf_mtree.formats.parser import Parser
    from tf_mtree.formats.reading import loads, read
    from tf_mtree.formats.vectors import read_vectors
    from tf_mtree.formats.writing import write
    from tf_mtree.model.tree_model import TreeModel
    from tf_mtree.runs.run import Run
    from tf_mtree.serving.client import Client
    from tf_mtree.training.distributed import DistributedFit
    from tf_mtree.training.estimators import TreeClassifier, TreeRegressor
    from tf_mtree.training.train import train
    from tf_mtree.tuning.hypermodel import HyperModel
    from tf_mtree.tuning.tune import tune

_MODULES = ("callbacks", "cells", "embedders", "heads", "layers", "logic")
_HOMES = {
    "Client": "serving.client",
    "DistributedFit": "training.distributed",
    "HyperModel": "tuning.hypermodel",
    "Input": "data.inputs",
    "Parser": "formats.parser",
    "Run": "runs.run",
    "TreeClassifier": "training.estimators",
    "TreeModel": "model.tree_model",
    "TreeRegressor": "training.estimators",
    "dataset": "data.pipeline",
    "export": "exporting.export",
    "from_penman": "formats.language.amr",
    "from_stanza": "formats.language.stanza_parser",
    "loads": "formats.reading",
    "read": "formats.reading",
    "read_records": "data.records",
    "read_vectors": "formats.vectors",
    "train": "training.train",
    "tune": "tuning.tune",
    "write": "formats.writing",
    "write_records": "data.records",
}

__all__ = [
    "Client",
    "DistributedFit",
    "HyperModel",
    "Input",
    "InputError",
    "Pair",
    "Parser",
    "Run",
    "Tree",
    "TreeClassifier",
    "TreeModel",
    "TreeRegressor",
    "__version__",
    "callbacks",
    "cells",
    "dataset",
    "embedders",
    "export",
    "from_ast",
    "from_json",
    "from_networkx",
    "from_nltk",
    "from_objects",
    "from_penman",
    "from_rows",
    "from_spacy",
    "from_stanza",
    "from_tree_sitter",
    "from_xml",
    "heads",
    "layers",
    "loads",
    "logic",
    "read",
    "read_records",
    "read_vectors",
    "train",
    "transforms",
    "tune",
    "write",
    "write_records",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


register_with_keras()
