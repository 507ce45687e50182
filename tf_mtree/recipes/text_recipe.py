"""What the default recipe changes for pairs of texts, and on top of a pretrained encoder."""

import itertools
from typing import Any

from tf_mtree.heads import Scores
from tf_mtree.heads.choices import Choices
from tf_mtree.recipes.settings import BASELINES, MAX_ALIGNED_NODES, Settings
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Pair, trees_of

# That leaves room for binarising, and for larger trees than training had.
_MOST_NODES = MAX_ALIGNED_NODES // 2
_LEAST_EPOCHS, _EXAMPLES_SEEN = 4, 25_000


def _for_pairs(settings: Settings, corpus: Corpus) -> dict[str, Any]:
    # Any other head may want a vector for each tree, which must not depend on the other tree.
    judges_pair = isinstance(corpus.target.head, Choices | Scores)
    can_align = settings.cell not in BASELINES and settings.members == 1
    if not (can_align and judges_pair and isinstance(corpus.sample[0], Pair)):
        return {}
    examples = itertools.chain(corpus.train, corpus.dev, corpus.test)
    if (most := max(len(tree) for e in examples for tree in trees_of(e))) > _MOST_NODES:
        corpus.notes.append(
            f"A tree has {most:,} nodes, and the default aligns pairs of up to "
            f"{_MOST_NODES}. Split the largest, which is likely to gain accuracy."
        )
        return {}
    # A cell that is given as an object cannot be made a second time.
    return {"attention": 128, "overlap": True, "second_pass": 64 * isinstance(settings.cell, str)}


def for_text(settings: Settings, corpus: Corpus) -> dict[str, Any]:
    """Changes to the recipe for trees with many words. `settings` holds the user's choices."""
    changes = _for_pairs(settings, corpus)
    if corpus.reading.encoder:
        # The words come with their meaning, so there is far less to learn.
        epochs = min(100, max(_LEAST_EPOCHS, _EXAMPLES_SEEN // len(corpus.train)))
        changes |= {"epochs": epochs, "decay_epochs": epochs, "learning_rate": 2e-3}
        changes |= {"input_dropout": 0.2 if changes.get("attention") else 0.3}
    return changes
