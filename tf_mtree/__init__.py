"""Tree-structured neural networks for TensorFlow and Keras.

Names are imported on first use, so that reading and converting trees never loads TensorFlow.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Pair, Tree
from tf_mtree.version import __version__

if TYPE_CHECKING:
    from tf_mtree import cells, layers
    from tf_mtree.data.layout import Input
    from tf_mtree.data.pipeline import dataset

_MODULES = {"cells": "cells", "layers": "layers"}
_NAMES = {"Input": "data.layout", "dataset": "data.pipeline"}

__all__ = ["Input", "InputError", "Pair", "Tree", "__version__", "cells", "dataset", "layers"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(importlib.import_module(f"{__name__}.{_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
