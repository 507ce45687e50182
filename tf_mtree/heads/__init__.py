"""What a model answers, such as a class, a score or a vector. They load without TensorFlow."""

from tf_mtree.heads.base import Head
from tf_mtree.heads.classes import Classes
from tf_mtree.heads.log_scores import LogScores
from tf_mtree.heads.matches import Matches
from tf_mtree.heads.scale import Scale
from tf_mtree.heads.scores import Scores
from tf_mtree.heads.sets import Sets
from tf_mtree.heads.vectors import Vectors

HEADS: dict[str, type[Head]] = {
    "classes": Classes,
    "sets": Sets,
    "scores": Scores,
    "log-scores": LogScores,
    "scale": Scale,
    "vectors": Vectors,
    "matches": Matches,
}

__all__ = ["Head", *(kind.__name__ for kind in HEADS.values())]
