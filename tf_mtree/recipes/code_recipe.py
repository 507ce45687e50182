"""What the default recipe changes for the classes of syntax trees."""

import random
from collections.abc import Iterable
from typing import Any

from tf_mtree.heads import Classes
from tf_mtree.heads.choices import MOST_CLASSES_DETAILED
from tf_mtree.recipes.settings import BASELINES, Settings
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.abstract_code import abstract_code, is_code
from tf_mtree.trees.tree import Example, Tree, trees_of

_MOST_NODES_SEEN, _LEAST_EPOCHS, _MANY = 45_000_000, 4, 10_000
_TRIED, _CLEARLY = 6000, 1.1


def is_mostly_code(examples: list[Example]) -> bool:
    """Whether more than half are syntax trees."""
    return 2 * sum(is_code(trees_of(example)[0]) for example in examples) > len(examples)


def _names_tell(sample: list[Example]) -> bool:
    """Whether a linear model clearly loses without the code's own names. It sees no dev example."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    trees = [trees_of(e)[0] for e in random.Random(0).sample(sample, min(len(sample), _TRIED))]
    labels, cut = [str(tree.label) for tree in trees], 2 * len(trees) // 3
    if not 1 < len(set(labels[:cut])) <= MOST_CLASSES_DETAILED:
        return True

    def errors(versions: Iterable[Tree]) -> float:
        rows = TfidfVectorizer(analyzer=iter, sublinear_tf=True).fit_transform(
            t.tokens for t in versions
        )
        model = LinearSVC(random_state=0).fit(rows[:cut], labels[:cut])
        return 1 - model.score(rows[cut:], labels[cut:])

    return errors(map(abstract_code, trees)) > _CLEARLY * errors(trees)


def for_code(settings: Settings, corpus: Corpus, epochs: int) -> dict[str, Any]:
    """Changes for a corpus that is large enough to teach more than its names tell."""
    sample, count = corpus.sample, len(corpus.train)
    is_whole = isinstance(sample[0], Tree) and not (
        corpus.target.per_node or settings.supervise_nodes
    )
    if count < _MANY or settings.cell in BASELINES or not (is_whole and is_mostly_code(sample)):
        return {}
    size = sum(len(tree) for example in sample for tree in trees_of(example)) / len(sample)
    epochs = min(epochs, max(_LEAST_EPOCHS, int(_MOST_NODES_SEEN / (size * count))))
    changes: dict[str, Any] = {"units": 128, "readout": "max", "hidden": 0, "batch_size": 64}
    may_hide = isinstance(corpus.target.head, Classes) and not corpus.reading.encoder
    if may_hide and not _names_tell(sample):
        corpus.notes.append("The code's own names tell little, and are hidden. See abstract_code.")
        changes["abstract_code"] = True
    return changes | {"max_nodes": 2**18, "epochs": epochs, "decay_epochs": epochs}
