"""The nodes' tags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tf_mtree.parts.embedders.base import Embedder, WordEmbedder


@dataclass
class Tags(Embedder):
    """Looks each tag up among the words, as `<TAG>`."""

    words: WordEmbedder

    by_node = True

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return self.words.layer(self.words.read(trees, ids)["tags"])
