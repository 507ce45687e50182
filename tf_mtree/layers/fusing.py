"""Moved to `engine.kernel.fusing`."""

from tf_mtree.engine.kernel.fusing import cores, is_chosen

__all__ = ["cores", "is_chosen"]
