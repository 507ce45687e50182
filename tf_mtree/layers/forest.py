"""Moved to `engine.forest`."""

from tf_mtree.engine.forest import Rows, refuse

__all__ = ["Rows", "refuse"]
