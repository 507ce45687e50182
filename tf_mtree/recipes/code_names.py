"""Decides whether the default recipe hides the names that source code declares."""

import random
from collections.abc import Iterable, Sequence

from tf_mtree.heads.choices import MOST_CLASSES_DETAILED
from tf_mtree.parts.catalog import BASELINES
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings
from tf_mtree.trees.abstract_code import abstract_code
from tf_mtree.trees.tree import Example, Tree, trees_of

_MANY = 10_000  # Fewer programs teach little more than their names tell.
_TRIED, _CLEARLY = 6000, 1.1


def is_much_code(data: Profile, asked: Settings) -> bool:
    """Whether the data is many syntax trees with one label each, for a model that reads trees."""
    is_whole = not (data.is_pairs or data.target.per_node or asked.supervise_nodes)
    is_read = asked.cell not in BASELINES and not data.has_fields
    return data.count >= _MANY and is_whole and is_read and data.is_code


def default_abstract_code(data: Profile, asked: Settings, copies: bool) -> bool | str:
    """The default of `abstract_code`. It decides which examples are equal, so dev comes after.

    `copies` is whether a similarity is learned from each tree's edited copy.
    """
    # An encoder knows what the names mean, and a question about a name needs it.
    if data.has_encoder or data.is_marked:
        return False
    if data.target.head.gives_vectors:
        return data.is_code and ("bodies" if copies else True)
    may_hide = data.target.head.exclusive and is_much_code(data, asked)
    return may_hide and not _names_tell(data.sample)


def _names_tell(sample: Sequence[Example]) -> bool:
    """Whether a linear model clearly loses without the code's own names."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    trees = [trees_of(e)[0] for e in random.Random(0).sample(sample, min(len(sample), _TRIED))]
    labels, cut = [str(tree.label) for tree in trees], 2 * len(trees) // 3
    if not 1 < len(set(labels[:cut])) <= MOST_CLASSES_DETAILED:
        return True

    def errors(versions: Iterable[Tree]) -> float:
        vectorizer = TfidfVectorizer(analyzer=iter, sublinear_tf=True)
        rows = vectorizer.fit_transform(tree.tokens for tree in versions)
        model = LinearSVC(random_state=0).fit(rows[:cut], labels[:cut])
        return 1 - model.score(rows[cut:], labels[cut:])

    return errors(map(abstract_code, trees)) > _CLEARLY * errors(trees)
