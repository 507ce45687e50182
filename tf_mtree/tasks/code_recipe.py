"""What the default recipe changes for the classes of syntax trees."""

from typing import Any

from tf_mtree.models.settings import BASELINES, Settings
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.abstract_code import is_code
from tf_mtree.trees.tree import Example, Tree, trees_of

_MOST_NODES_SEEN, _LEAST_EPOCHS, _MANY = 45_000_000, 4, 10_000


def is_mostly_code(examples: list[Example]) -> bool:
    """Whether more than half are syntax trees."""
    return 2 * sum(is_code(trees_of(example)[0]) for example in examples) > len(examples)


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
    return changes | {"max_nodes": 2**18, "epochs": epochs, "decay_epochs": epochs}
