"""Raw sentences to trees, through stanza."""

import functools
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.converters import phrase_tree
from tf_mtree.trees.tree import Tree

_PROCESSORS = {
    "dependency": "tokenize,pos,lemma,depparse",
    "constituency": "tokenize,pos,constituency",
}


def _phrase(node: Any) -> tuple[str, str | list[Any]]:
    # Not by way of its brackets, which would split a word that holds a space.
    if node.is_preterminal():
        return node.label, node.children[0].label
    return ("", node.label) if node.is_leaf() else (node.label, list(node.children))


def _sentence_tree(sentence: Any, structure: str) -> Tree:
    words = sentence.words
    if structure == "constituency" and sentence.constituency is not None:
        return phrase_tree(sentence.constituency, _phrase)
    if structure == "dependency" and all(word.head is not None for word in words):
        tags = [word.upos or "" for word in words]
        parents, relations = [word.head - 1 for word in words], [word.deprel for word in words]
        return Tree([word.text for word in words], parents, relations, tags=tags)
    raise InputError(f"the document has no {structure} parse. Add that processor.")


def from_stanza(document: Any, structure: str = "dependency") -> list[Tree]:
    """Returns a `"dependency"` or `"constituency"` tree for each sentence of a stanza document."""
    return [_sentence_tree(sentence, structure) for sentence in document.sentences]


class StanzaParser:
    """A stanza pipeline that loads on first use. See `Parser` for the arguments."""

    longest = 5000  # Its memory grows with the square of the length.

    def __init__(
        self, language: str, structure: str, model_dir: str | None, pretokenized: bool
    ) -> None:
        self._language, self._structure = language, structure
        self._model_dir, self._pretokenized = model_dir, pretokenized

    def model(self) -> list[Path]:
        """The files that decide the parses."""
        folder, names = self._folder / self._code, _PROCESSORS[self._structure].split(",")
        return [file for name in names for file in folder.glob(f"{name}/*.pt")]

    def trees(self, texts: list[str]) -> list[Tree | None]:
        """The tree of each text, or `None` where stanza finds no sentence."""
        if self._pretokenized:  # As lists, since stanza would also split at no-break spaces.
            document = self._pipeline([text.split(" ") for text in texts])
            return list(from_stanza(document, self._structure))
        found = (from_stanza(d, self._structure) for d in self._pipeline.bulk_process(texts))
        return [trees[0] if len(trees) == 1 else None for trees in found]

    @functools.cached_property
    def _folder(self) -> Path:
        try:
            from stanza.resources.common import DEFAULT_MODEL_DIR
        except ImportError:
            raise InputError(
                "this is raw text, and parsing it needs stanza. In the tf-mtree folder, run "
                "`pip install '.[parse]'`; or use --parser spacy; or give trees, and name their "
                "format with --format."
            ) from None
        return Path(self._model_dir or DEFAULT_MODEL_DIR)

    @functools.cached_property
    def _code(self) -> str:
        """The name of the language's folder: `en` for `English`, and `zh-hans` for `zh`."""
        from stanza.models.common.constant import langlower2lcode, three_to_two_letters
        from stanza.resources.common import load_resources_json

        try:
            resources = load_resources_json(str(self._folder))
        except (OSError, ValueError):  # `_pipeline` reports it.
            resources = {}
        code = self._language.strip().lower()
        if code not in resources:
            code = langlower2lcode.get(code) or three_to_two_letters.get(code, code)
        return resources.get(code, {}).get("alias", code)

    @functools.cached_property
    def _pipeline(self) -> Any:
        import stanza
        from stanza.pipeline.core import PipelineRequirementsException

        try:
            return stanza.Pipeline(
                self._code,
                dir=str(self._folder),
                processors=_PROCESSORS[self._structure],
                tokenize_pretokenized=self._pretokenized,
                tokenize_no_ssplit=True,
                download_method=None,
                logging_level="ERROR",
            )
        except (FileNotFoundError, ValueError, KeyError, PipelineRequirementsException) as error:
            raise InputError(
                f"this is raw text, and stanza has no {self._structure} model for "
                f"{self._language!r} ({type(error).__name__}). {self._remedy()}"
            ) from None

    def _remedy(self) -> str:
        from stanza.resources.default_packages import default_constituency

        published = {*default_constituency, "zh"}
        if self._structure == "constituency" and self._code not in published:
            codes = ", ".join(sorted(default_constituency))
            return f"It has them only for {codes}. Use --structure dependency."
        where = f", model_dir={self._model_dir!r}" if self._model_dir else ""
        return f'Get it with: python -c "import stanza; stanza.download({self._code!r}{where})"'
