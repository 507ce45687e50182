"""`TextEncoder`: from sentences to their words' vectors, each sentence computed once."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from tf_mtree.cache import cache_folder
from tf_mtree.errors import InputError
from tf_mtree.formats.entries import each_tree
from tf_mtree.formats.pretrained.revisions import pinned
from tf_mtree.formats.pretrained.store import Store
from tf_mtree.formats.pretrained.transformer import Transformer
from tf_mtree.trees.tree import Example, Tree, trees_of

log = logging.getLogger(__name__)

_CHUNK_WORDS = 5000  # The cache is saved after each, so an interrupted job loses little.
_STORED = "<f2"  # Half the disk. Every path rounds to it, so a server sees what training saw.


@dataclass(frozen=True, eq=False)
class VectorTable:
    """Reads like an array with each sentence's words, then its mean. Row -1 is zeros.

    Attributes:
        store: Holds the vectors.
        keys: Each sentence's key in the store.
        starts: Each sentence's first row, and then the number of rows.
        size: The numbers in a row.
    """

    store: Store
    keys: Sequence[bytes]
    starts: np.ndarray
    size: int

    def __getitem__(self, rows: Any) -> np.ndarray:
        flat = np.ravel(rows)
        found, order = np.zeros((len(flat), self.size), "float32"), np.argsort(flat)
        owners = np.searchsorted(self.starts, flat[order], "right") - 1
        sentences, firsts = np.unique(owners, return_index=True)
        for sentence, places in zip(sentences, np.split(order, firsts[1:]), strict=False):
            if sentence >= 0:
                own = np.frombuffer(self.store[self.keys[sentence]], _STORED).reshape(-1, self.size)
                found[places] = own[flat[places] - self.starts[sentence]]
        return found.reshape(*np.shape(rows), self.size)


@functools.lru_cache(maxsize=2)
def _transformer(name: str, revision: str) -> Transformer:
    return Transformer(*pinned(name, revision))


@dataclass(frozen=True)
class TextEncoder:
    """Gives words their vectors. The model is loaded only for a sentence that the cache lacks.

    Attributes:
        name: The model's name on the hub, or its folder.
        revision: Its exact revision, as `pinned` gives it.
        prefix: What the model expects before each text, such as e5's `"query: "`.
    """

    name: str
    revision: str
    prefix: str = ""

    def table(self, sentences: Iterable[Sequence[str]], keep: bool) -> VectorTable:
        """Returns the vectors of one or more sentences. With `keep`, new ones join the cache."""
        # A revision names the content, wherever that lies. A stored one is not trusted as a path.
        file = hashlib.sha256(ascii([self.revision, self.prefix]).encode()).hexdigest()[:16]
        store = Store(cache_folder() / "vectors-2" / f"{file}.sqlite", keep)
        keys, counts, missing = [], [], {}
        for words in sentences:
            keys.append(key := hashlib.sha256(ascii(list(words)).encode()).digest()[:16])
            counts.append(len(words) + 1)
            if key not in missing and key not in store:
                missing[key] = words
        if missing:
            self._add(missing, store)
        size = len(np.frombuffer(store[keys[0]], _STORED)) // counts[0]
        return VectorTable(store, keys, np.cumsum([0, *counts]), size)

    def _add(self, missing: dict[bytes, Sequence[str]], store: Store) -> None:
        model = _transformer(self.name, self.revision)
        keys = sorted(missing, key=lambda key: len(missing[key]))
        totals = np.cumsum([len(missing[key]) + 1 for key in keys])
        bounds = [0, *np.flatnonzero(np.diff(totals // _CHUNK_WORDS)) + 1, len(keys)]
        hidden = None if log.isEnabledFor(logging.INFO) else True
        shown: Any = {"unit": "word", "leave": False, "disable": hidden, "delay": 1}
        with tqdm(desc="Encoding", total=int(totals[-1]), **shown) as progress:
            for start, end in itertools.pairwise(bounds):
                found = model.vectors([missing[key] for key in keys[start:end]], self.prefix)
                if not all((abs(vectors) <= np.finfo(_STORED).max).all() for vectors in found):
                    raise InputError("the encoder gives NaN or huge numbers. Mend it.", self.name)
                values = [vectors.astype(_STORED).tobytes() for vectors in found]
                store.add(zip(keys[start:end], values, strict=True))
                progress.update(sum(map(len, found)))

    def with_features(self, examples: Sequence[Example]) -> list[Example]:
        """The examples with each word's vector as its node's `features`, and zeros for no word."""
        table = self.table((tree.words for e in examples for tree in trees_of(e)), keep=False)
        starts = iter(table.starts)

        def featured(tree: Tree) -> Tree:
            is_word = np.array(list(map(bool, tree.tokens)))
            rows = np.where(is_word, next(starts) + np.cumsum(is_word) - 1, -1)
            return tree.replace(features=table[rows])

        return [each_tree(example, featured) for example in examples]
