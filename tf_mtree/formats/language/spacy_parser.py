"""Raw texts to dependency trees, through spaCy."""

import functools
import importlib.metadata
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.converters import from_spacy
from tf_mtree.trees.tree import Tree

_BATCH_TEXTS, _BATCH_CHARACTERS = 256, 200_000
_MOST_NEW_STRINGS = 500_000  # spaCy remembers each word that it sees, so a server would grow.


def model_name(given: str, language: str) -> str:
    """A package, or a folder's absolute path. By default it is the language's small model."""
    if not given:
        language = language.strip().lower()
        return f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"
    return str(Path(given).resolve()) if (Path(given) / "config.cfg").is_file() else given


class SpacyParser:
    """A spaCy pipeline that loads on first use."""

    longest = 100_000  # spaCy reckons a gigabyte for so many characters.

    def __init__(self, model: str, pretokenized: bool) -> None:
        self._model, self._pretokenized = model, pretokenized
        self._own_strings = 0

    def model(self) -> str | list[Path] | None:
        """A package's version, or a folder's weights; `None` if the name is no spaCy model's."""
        if (folder := Path(self._model)).is_absolute():
            return list(folder.glob("*/model"))
        packages = importlib.metadata.entry_points(group="spacy_models", name=self._model)
        return next((package.dist.version for package in packages if package.dist), None)

    def trees(self, texts: list[str]) -> list[Tree | None]:
        """One tree for each text, however many sentences it has."""
        known = len(self._pipeline.vocab.strings)
        self._own_strings = self._own_strings or known
        if known > self._own_strings + _MOST_NEW_STRINGS:
            del self._pipeline
        pipeline = self._pipeline
        from spacy.tokens import Doc

        size = min(_BATCH_TEXTS, _BATCH_CHARACTERS // max(map(len, texts)))
        given = (Doc(pipeline.vocab, t.split(" ")) if self._pretokenized else t for t in texts)
        return [from_spacy(document) for document in pipeline.pipe(given, batch_size=size)]

    @functools.cached_property
    def _pipeline(self) -> Any:
        try:
            import spacy
        except ImportError:
            raise InputError(
                "this is raw text, and parsing it needs spaCy. In the tf-mtree folder, run "
                f"`pip install '.[spacy]'`, and then `python -m spacy download {self._model}`."
            ) from None
        try:
            # spaCy would import any installed package, and the name may come from a stored run.
            if self.model() is None:
                raise OSError
            is_folder = Path(self._model).is_absolute()
            return spacy.load(
                Path(self._model) if is_folder else self._model, exclude=["ner", "lemmatizer"]
            )
        except (OSError, ValueError, ImportError, AttributeError, TypeError) as error:
            raise InputError(
                f"this is raw text, and spaCy cannot load {self._model!r} "
                f"({type(error).__name__}). Get it with `python -m spacy download {self._model}`, "
                "or name another with --parser spacy:MODEL."
            ) from None
