"""Moved to `engine.loop.cell_loop`."""

from tf_mtree.engine.loop.cell_loop import CellEquations
from tf_mtree.engine.modes import has_gpu

__all__ = ["CellEquations", "has_gpu"]
