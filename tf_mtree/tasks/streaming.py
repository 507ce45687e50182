"""Training examples that stay in their records, and the few of them that are held in memory."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tf_mtree.tasks.files import Skipper, read_file, record_count
from tf_mtree.trees.tree import Example, trees_of

MOST_DEV = 5_000
MOST_SAMPLED = 20_000


class Stream:
    """Stands for a list of training examples. Each iteration reads the records again.

    The examples have one random order, the same for every seed. Dev and the sample come from its
    front, and so does a share of the training data.

    Args:
        folder: The records.
        valid: The examples that may be used, with their positions in the records.
        is_labelled: Whether an example has something to score.

    Attributes:
        labelled: How many of the examples have.
        dag: The first example with extra edges, if there is one.
    """

    def __init__(
        self,
        folder: str,
        valid: Iterable[tuple[int, Example]],
        is_labelled: Callable[[Example], bool],
    ) -> None:
        self._folder, self.labelled = folder, 0
        self._ranks = np.random.default_rng(0).permutation(record_count(folder))
        self._kept = np.zeros(len(self._ranks), bool)
        self.dag: Example | None = None

        def candidates() -> Iterator[tuple[int, Example]]:
            for position, example in valid:
                self._kept[position] = True
                if self.dag is None and any(tree.extra_edges for tree in trees_of(example)):
                    self.dag = example
                if is_labelled(example):
                    self.labelled += 1
                    yield position, example

        most = MOST_DEV + MOST_SAMPLED
        self._front = heapq.nsmallest(most, candidates(), lambda item: self._ranks[item[0]])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._kept))

    def __iter__(self) -> Iterator[Example]:
        return itertools.compress(read_file(self._folder, Skipper(False)), self._kept)

    @property
    def sample(self) -> list[Example]:
        """At most `MOST_SAMPLED` of the labelled examples."""
        return [example for position, example in self._front if self._kept[position]][:MOST_SAMPLED]

    def hold_out(self, share: float) -> list[Example]:
        """Takes out a share of the labelled examples: at least one, and at most `MOST_DEV`."""
        held = dict(self._front[: min(MOST_DEV, max(1, round(share * self.labelled)))])
        self._kept[list(held)] = False
        return [held[position] for position in sorted(held)]

    def keep_share(self, share: float) -> None:
        """Each share holds all the smaller ones, and at least one labelled example."""
        first = next(position for position, _ in self._front if self._kept[position])
        last = np.sort(self._ranks[self._kept])[max(1, round(share * len(self))) - 1]
        self._kept &= self._ranks <= max(last, self._ranks[first])
