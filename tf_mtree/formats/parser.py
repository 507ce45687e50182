"""`Parser`: raw text to trees, through the chosen library and a cache."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_mtree.cache import cache_folder
from tf_mtree.errors import InputError
from tf_mtree.formats.code.code_parser import CodeParser
from tf_mtree.formats.code.grammars import grammar_name
from tf_mtree.formats.documents.objects import to_json, tree_from_json
from tf_mtree.formats.language.spacy_parser import SpacyParser, model_name
from tf_mtree.formats.language.stanza_parser import StanzaParser
from tf_mtree.formats.language.words import WordSplitter
from tf_mtree.formats.marks import parse_marked
from tf_mtree.formats.notations.parser import NotationParser
from tf_mtree.formats.options import NOTATIONS
from tf_mtree.formats.source import PathLike
from tf_mtree.trees.tree import Tree

STANZA, WORDS, TREE_SITTER = "stanza", "words", "tree-sitter"

_GIVEN_WORD = re.compile(r"\S+(?:[\u00a0\u2007\u202f]+\S+)*")  # A no-break space may be inside.

_Library = StanzaParser | SpacyParser | WordSplitter | CodeParser | NotationParser


class Parser:
    """A parser that loads on first use, and remembers its parses on disk.

    Args:
        language: A language code, such as `"en"`. stanza also takes names, such as `"english"`.
        structure: `"dependency"` or, with stanza, `"constituency"`.
        model_dir: A folder of stanza models; by default stanza's own.
        pretokenized: Split sentences at spaces only.
        cache: Keep parses under `MTREE_CACHE`, by default `~/.cache/tf-mtree`.
        name: `"stanza"`; `"spacy"`, for the language's small model; `"spacy:MODEL"`, with a
            package or a folder; `"words"`, which needs no library and gives a chain of words;
            `"tree-sitter:LANGUAGE"`, for source code; `"smiles"`; or `"formula"`.
    """

    def __init__(
        self,
        language: str = "en",
        structure: str = "dependency",
        model_dir: PathLike | None = None,
        pretokenized: bool = False,
        cache: bool = True,
        name: str = STANZA,
    ) -> None:
        library, _, model = str(name).partition(":")
        if name not in (STANZA, WORDS, *NOTATIONS) and library not in ("spacy", TREE_SITTER):
            known = "stanza, spacy[:MODEL], words, smiles, formula or tree-sitter:LANGUAGE"
            raise InputError(f"there is no parser {name!r}. Use {known}.")
        if structure not in ("dependency", "constituency"):
            raise InputError(f"a parser gives dependency or constituency trees, not {structure}.")
        if name != STANZA and structure == "constituency":
            raise InputError(f"{library} gives no constituency trees. Use --parser stanza.")
        if name != STANZA and model_dir is not None:
            raise InputError("--parser-dir is for stanza. Give spaCy a folder as spacy:FOLDER.")
        self.language, self.structure, self.pretokenized = language, structure, pretokenized
        self.model_dir = None if model_dir is None else str(Path(model_dir).resolve())
        self.cache, self.name = cache, name
        self.used = False
        self.required_version: str | None = None  # Of the model, as a run recorded it.
        self.grammar = grammar_name(model) if library == TREE_SITTER else None
        self._library: _Library
        if self.grammar:
            self.name, self._library = f"{TREE_SITTER}:{self.grammar}", CodeParser(self.grammar)
        elif name == STANZA:
            self._library = StanzaParser(language, structure, self.model_dir, pretokenized)
        elif name in NOTATIONS:
            self._library = NotationParser(name)
        elif name == WORDS:
            self._library = WordSplitter(pretokenized)
        else:
            model = model_name(model, language)
            self.name, self._library = f"spacy:{model}", SpacyParser(model, pretokenized)

    def get_config(self) -> dict[str, Any]:
        """The arguments that decide the parses; runs and exports record them."""
        names = ["language", "structure", "model_dir", "pretokenized"]
        names += [] if self.name == STANZA else ["name"]  # A record without one means stanza.
        return {name: getattr(self, name) for name in names}

    @functools.cached_property
    def model_version(self) -> str | None:
        """The model's version, or a digest of its files; `None` if there is no model."""
        model = self._library.model()
        if not isinstance(model, list):
            return model
        digest = hashlib.sha256()
        for path in sorted(model):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:12] if model else None

    def parse(self, sentences: Sequence[str]) -> list[Tree]:
        """Returns one tree for each sentence. `<e1>` and `</e1>` in it mark its `about`."""
        trees = []
        for position, tree in enumerate(self.try_parse(sentences)):
            if isinstance(tree, InputError):
                raise InputError(tree.cause, f"sentence {position}")
            trees.append(tree)
        return trees

    def try_parse(self, sentences: Sequence[str], marks: bool = True) -> list[Tree | InputError]:
        """`parse`, with an error in place of each tree that cannot be made.

        Without `marks`, `<e1>` is text like any other.
        """
        if not marks:
            return self._as_written(sentences)
        is_prose = not isinstance(self._library, CodeParser | NotationParser)
        return parse_marked(sentences, self._as_written, is_prose)

    def _as_written(self, sentences: Sequence[str]) -> list[Tree | InputError]:
        if isinstance(library := self.library(), CodeParser | NotationParser):
            return library.trees(list(sentences))
        split = _GIVEN_WORD.findall if self.pretokenized else str.split
        texts = [" ".join(split(sentence)) for sentence in sentences]
        longest = library.longest
        found = self._trees([text for text in dict.fromkeys(texts) if 0 < len(text) <= longest])
        unfit = InputError(f"a sentence must have 1 to {longest:,} characters. Mend this one.")
        empty = InputError("the parser found no sentence here. Remove it.")
        return [found.get(text, unfit) or empty for text in texts]

    def library(self) -> _Library:
        """What does the parsing, unless its model is not the version that a run requires."""
        if self.required_version and self.model_version not in (None, self.required_version):
            raise InputError(
                f"the model was trained on parses of {self.name} {self.required_version}, and "
                f"{self.model_version} is installed. Install that version, or train again; or "
                "give trees, which `mtree parse` makes with this one."
            )
        self.used = True
        return self._library

    def _trees(self, texts: list[str]) -> dict[str, Tree | None]:
        assert not isinstance(self._library, CodeParser | NotationParser)
        if self.model_version is None or not self.cache:
            return dict(zip(texts, self._library.trees(texts), strict=True)) if texts else {}
        # Not by way of the library's import, which cached parses should not wait for.
        installed = importlib.metadata.distributions(name=self.name.partition(":")[0])
        identity = json.dumps(
            [self.get_config(), self.model_version, [d.version for d in installed]]
        )
        keys = {text: hashlib.sha256(f"{identity}{text}".encode()).digest() for text in texts}
        found: dict[str, Tree | None] = {}
        with self._store() as store:
            for text, key in keys.items():
                if row := store.execute("SELECT tree FROM parses WHERE key=?", [key]).fetchone():
                    found[text] = tree_from_json(json.loads(row[0]))
            if missing := [text for text in texts if text not in found]:
                found.update(zip(missing, self._library.trees(missing), strict=True))
            rows = [(keys[t], json.dumps(to_json(tree))) for t in missing if (tree := found[t])]
            store.executemany("INSERT OR REPLACE INTO parses VALUES (?, ?)", rows)
        return found

    @contextlib.contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        path = cache_folder() / "parses-1.sqlite"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(path, timeout=60)
            with contextlib.closing(connection), connection:
                connection.execute("CREATE TABLE IF NOT EXISTS parses (key PRIMARY KEY, tree)")
                yield connection
        except (sqlite3.Error, PermissionError) as error:
            cause = f"the cache cannot be used ({error}). Delete it, or set MTREE_CACHE."
            raise InputError(cause, str(path)) from None
