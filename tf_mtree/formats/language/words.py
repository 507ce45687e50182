"""Raw texts to chains of words, for models that read no parse."""

import functools
import re
import unicodedata

from tf_mtree.trees.structure import MAX_NODES
from tf_mtree.trees.tree import Tree

# Kana and Chinese characters, which stand without spaces. Each is taken for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"


@functools.cache
def _word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, such as the vowel signs of Indian scripts.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"(?:[^\W{_UNSPACED}]|[{marks}])"
    patterns = (
        rf"{letter}+?(?=n['’]t\b)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b",  # As GloVe has them.
        rf"{letter}+(?:(?:-|(?<=\d)[.,:](?=\d)){letter}+)*",
        r"\.+|-+|\S",
    )
    return re.compile("|".join(patterns), re.IGNORECASE)


def split_words(text: str) -> list[str]:
    """Parts words from punctuation.

    >>> split_words("It's well-made, but isn't 3.5 stars...")
    ['It', "'s", 'well-made', ',', 'but', 'is', "n't", '3.5', 'stars', '...']
    """
    return _word().findall(text)


class WordSplitter:
    """Stands in for a parser: each word is the child of the next."""

    longest = MAX_NODES

    def __init__(self, pretokenized: bool) -> None:
        self._pretokenized = pretokenized

    def model(self) -> None:
        """None, since there is none. Nor is there a cache, since splitting is quicker."""

    def trees(self, texts: list[str]) -> list[Tree | None]:
        """One chain for each text."""
        split = (text.split(" ") if self._pretokenized else split_words(text) for text in texts)
        return [Tree(words, [*range(1, len(words)), -1]) for words in split]
