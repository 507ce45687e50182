"""Training examples that stay in their records, and the few of them that are held in memory."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tf_mtree.formats.stored_reading import Reading
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks.files import Skipper, read_file, record_count
from tf_mtree.trees.tree import Example, trees_of

MOST_DEV = 5_000
MOST_SAMPLED = 20_000


class Stream:
    """Stands for a list of training examples. Each iteration reads the records again.

    The examples have one random order, the same for every seed. The sample comes from its
    front, and so does a share of the training data.

    Args:
        folder: The records.
        reading: How they are read.
        valid: The examples that may be used, with their positions in the records.
        per_node: Says whether the labels are on nodes, which the first example tells.

    Attributes:
        dag: The first example with extra edges, if there is one.
    """

    def __init__(
        self,
        folder: str,
        reading: Reading,
        valid: Iterable[tuple[int, Example]],
        per_node: Callable[[], bool],
    ) -> None:
        self._folder, self._reading = folder, reading
        self._ranks = np.random.default_rng(0).permutation(record_count(folder))
        self._kept = np.zeros(len(self._ranks), bool)
        self.dag: Example | None = None

        def candidates() -> Iterator[tuple[int, Example]]:
            for position, example in valid:
                self._kept[position] = True
                if self.dag is None and any(tree.extra_edges for tree in trees_of(example)):
                    self.dag = example
                if labels_of(example, per_node()):
                    yield position, example

        most = MOST_DEV + MOST_SAMPLED
        self._front = heapq.nsmallest(most, candidates(), lambda item: self._ranks[item[0]])
        self._valid = np.flatnonzero(self._kept)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._kept))

    def __iter__(self) -> Iterator[Example]:
        return itertools.compress(
            read_file(self._reading, self._folder, Skipper(False)), self._kept
        )

    @property
    def sample(self) -> list[Example]:
        """At most `MOST_SAMPLED` of the labelled examples."""
        return [example for position, example in self._front if self._kept[position]][:MOST_SAMPLED]

    def first(self, count: int) -> np.ndarray:
        """Whether each example is among so many at the front of the random order."""
        return np.isin(self._valid, [position for position, _ in self._front[:count]])

    def keep(self, rows: Sequence[int], share: float) -> np.ndarray:
        """Keeps a share of these examples, and returns their rows.

        Each share holds all the smaller ones, and at least one labelled example.
        """
        self._kept[:] = False
        self._kept[self._valid[rows]] = True
        self._front = [item for item in self._front if self._kept[item[0]]][:MOST_SAMPLED]
        last = np.sort(self._ranks[self._kept])[max(1, round(share * len(self))) - 1]
        self._kept &= self._ranks <= max(last, self._ranks[self._front[0][0]])
        return np.flatnonzero(self._kept[self._valid])
