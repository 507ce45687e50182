"""What a search by TF-IDF scores on a split, so that users see whether the tree pays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.data.field_text import value_text, words_in
from tf_mtree.trees.tree import Example, Tree, trees_of


def _terms(tree: Tree) -> list[str]:
    """Its tokens as they were read, and the words of its fields."""
    fields = (tree.fields or {}).items()
    texts = ((name, value_text(v)) for name, values in fields for v in values if v is not None)
    return [*tree.words, *(f"{name}\t{word}" for name, text in texts for word in words_in(text))]


def tfidf_search(dev: Sequence[Example], truth: np.ndarray, head: Any) -> dict[str, Any]:
    """The head's metrics, by the name of the simple model."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms = [_terms(tree) for example in dev for tree in trees_of(example)]
    if not any(terms):
        return {}
    rows = TfidfVectorizer(analyzer=iter, sublinear_tf=True, dtype=np.float32).fit_transform(terms)
    return {"tfidf": head.metrics(truth, rows.reshape((len(dev), -1)).tocsr())}
