"""What the default recipe changes for pairs of texts, and on top of a pretrained encoder."""

import itertools
from typing import Any

from tf_mtree.heads import Scores
from tf_mtree.heads.choices import Choices
from tf_mtree.models.settings import BASELINES, MAX_ALIGNED_NODES, Settings
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Pair, trees_of

# That leaves room for binarising, and for larger trees than training had.
MOST_NODES_ALIGNED = MAX_ALIGNED_NODES // 2


def _for_pairs(settings: Settings, corpus: Corpus) -> dict[str, Any]:
    # Any other head may want a vector for each tree, which must not depend on the other tree.
    judges_pair = isinstance(corpus.target.head, Choices | Scores)
    if settings.cell in BASELINES or not (judges_pair and isinstance(corpus.sample[0], Pair)):
        return {}
    examples = itertools.chain(corpus.train, corpus.dev, corpus.test)
    if (most := max(len(tree) for e in examples for tree in trees_of(e))) > MOST_NODES_ALIGNED:
        corpus.notes.append(
            f"A tree has {most:,} nodes, and the default aligns pairs of up to "
            f"{MOST_NODES_ALIGNED}. Split the largest, which is likely to gain accuracy."
        )
        return {}
    return {"attention": 128, "overlap": True}


def for_text(settings: Settings, corpus: Corpus) -> dict[str, Any]:
    """Changes to the recipe for trees with many words. `settings` holds the user's choices."""
    changes = _for_pairs(settings, corpus)
    if corpus.reading.encoder:
        changes |= {"learning_rate": 1.5e-3, "input_dropout": 0.3}
    return changes
