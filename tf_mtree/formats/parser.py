"""Raw sentences to trees, through stanza."""

import contextlib
import hashlib
import importlib.metadata
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_mtree.cache import cache_folder
from tf_mtree.errors import InputError
from tf_mtree.formats.brackets import bracket_tree
from tf_mtree.formats.jsonl import to_json, tree_from_json
from tf_mtree.formats.source import PathLike
from tf_mtree.trees.tree import Tree

MAX_SENTENCE = 5000  # A parser's memory grows with the square of the length.

_PROCESSORS = {
    "dependency": "tokenize,pos,lemma,depparse",
    "constituency": "tokenize,pos,constituency",
}


def from_stanza(document: Any, structure: str = "dependency") -> list[Tree]:
    """Returns a `"dependency"` or `"constituency"` tree for each sentence of a stanza document."""
    trees = []
    for sentence in document.sentences:
        words = sentence.words
        if structure == "constituency" and sentence.constituency is not None:
            trees.append(bracket_tree(str(sentence.constituency)))
        elif structure == "dependency" and all(word.head is not None for word in words):
            tags = [word.upos or "" for word in words]
            parents, relations = [word.head - 1 for word in words], [word.deprel for word in words]
            trees.append(Tree([word.text for word in words], parents, relations, tags=tags))
        else:
            raise InputError(f"the document has no {structure} parse. Add that processor.")
    return trees


class Parser:
    """A stanza pipeline that loads on first use, and remembers its parses on disk.

    Args:
        language: A stanza language code.
        structure: `"dependency"` or `"constituency"`.
        model_dir: A folder of stanza models; by default stanza's own.
        pretokenized: Split sentences at spaces only.
        cache: Keep parses under `MTREE_CACHE`, by default `~/.cache/tf-mtree`.
    """

    def __init__(
        self,
        language: str = "en",
        structure: str = "dependency",
        model_dir: PathLike | None = None,
        pretokenized: bool = False,
        cache: bool = True,
    ) -> None:
        if structure not in _PROCESSORS:
            raise InputError(f"stanza gives dependency or constituency trees, not {structure}.")
        self.language, self.structure, self.pretokenized = language, structure, pretokenized
        self.model_dir = None if model_dir is None else str(Path(model_dir).resolve())
        self.cache = cache
        self.used = False
        self._pipeline: Any = None

    def get_config(self) -> dict[str, Any]:
        """The arguments that decide the parses; runs and exports record them."""
        names = ("language", "structure", "model_dir", "pretokenized")
        return {name: getattr(self, name) for name in names}

    def parse(self, sentences: Sequence[str]) -> list[Tree]:
        """Returns one tree for each sentence."""
        trees = []
        for position, tree in enumerate(self.try_parse(sentences)):
            if isinstance(tree, InputError):
                raise InputError(tree.cause, f"sentence {position}")
            trees.append(tree)
        return trees

    def try_parse(self, sentences: Sequence[str]) -> list[Tree | InputError]:
        """`parse`, with an error in place of each tree that cannot be made."""
        self.used = True
        texts = [" ".join(sentence.split()) for sentence in sentences]
        unfit = InputError(f"a sentence must have 1 to {MAX_SENTENCE:,} characters. Mend this one.")
        found: dict[str, Tree | InputError] = {}
        identity = self._identity()
        with self._store() as store:
            keys = {text: hashlib.sha256(f"{identity}{text}".encode()).digest() for text in texts}
            for text, key in keys.items():
                if not 0 < len(text) <= MAX_SENTENCE:
                    found[text] = unfit
                elif row := store.execute("SELECT tree FROM parses WHERE key=?", [key]).fetchone():
                    found[text] = tree_from_json(json.loads(row[0]))
            missing = [text for text in keys if text not in found]
            documents = self._load().bulk_process(missing) if missing else []
            for text, document in zip(missing, documents, strict=True):
                trees = from_stanza(document, self.structure)
                if len(trees) != 1:
                    found[text] = InputError("the parser found no sentence here. Remove it.")
                    continue
                found[text] = trees[0]
                row = [keys[text], json.dumps(to_json(trees[0]))]
                store.execute("INSERT OR REPLACE INTO parses VALUES (?, ?)", row)
        return [found[text] for text in texts]

    def _identity(self) -> str:
        """Changes whenever the parses might: with the settings, stanza or a model file."""
        folder = self._folder() / self.language
        files = sorted((str(file), file.stat().st_mtime_ns) for file in folder.glob("*/*.pt"))
        return json.dumps([self.get_config(), importlib.metadata.version("stanza"), files])

    def _folder(self) -> Path:
        try:
            from stanza.resources.common import DEFAULT_MODEL_DIR
        except ImportError:
            raise InputError(
                "this is raw text, and parsing it needs stanza. In the tf-mtree folder, run "
                "`pip install '.[parse]'`; or give trees, and name their format with --format."
            ) from None
        return Path(self.model_dir or DEFAULT_MODEL_DIR)

    @contextlib.contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        path = cache_folder() / "parses-1.sqlite"
        try:
            if self.cache:
                path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(path if self.cache else ":memory:", timeout=60)
            with contextlib.closing(connection), connection:
                connection.execute("CREATE TABLE IF NOT EXISTS parses (key PRIMARY KEY, tree)")
                yield connection
        except (sqlite3.Error, PermissionError) as error:
            cause = f"the cache cannot be used ({error}). Delete it, or set MTREE_CACHE."
            raise InputError(cause, str(path)) from None

    def _load(self) -> Any:
        if self._pipeline is None:
            import stanza

            try:
                self._pipeline = stanza.Pipeline(
                    self.language,
                    dir=str(self._folder()),
                    processors=_PROCESSORS[self.structure],
                    tokenize_pretokenized=self.pretokenized,
                    tokenize_no_ssplit=True,
                    download_method=None,
                    logging_level="ERROR",
                )
            except (FileNotFoundError, ValueError, KeyError) as error:
                where = f", model_dir={self.model_dir!r}" if self.model_dir else ""
                raise InputError(
                    f"this is raw text, and stanza has no {self.structure} model for "
                    f"{self.language!r} ({type(error).__name__}). Get it with: python -c "
                    f'"import stanza; stanza.download({self.language!r}{where})"'
                ) from None
        return self._pipeline
