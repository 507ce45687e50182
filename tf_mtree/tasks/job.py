"""All that is needed to repeat a run."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_mtree.formats.parser import STANZA, WORDS, Parser

_PATHS = ("data", "train", "dev", "test", "train_labels", "dev_labels", "test_labels", "vectors")
GLOVE = "glove"


@dataclass(frozen=True)
class Job:
    """A task and its options. They are the options of `mtree train`; see docs/training.md."""

    task: str
    data: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    train_labels: str | None = None
    dev_labels: str | None = None
    test_labels: str | None = None
    structure: str | None = None
    binarize: bool = False
    per_node: bool | None = None
    vectors: str | None = None
    keep_words: int = 0
    recipe: str | None = None
    seed: int = 0
    max_size: int = 6
    train_share: float = 1.0
    format: str | None = None
    columns: list[str] = field(default_factory=list)
    label_column: str | None = None
    encoding: str | None = None
    skip_invalid: bool = False
    language: str = "en"
    parser_dir: str | None = None
    pretokenized: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    # The option `parser`. In a run's config that key has the parser's own record.
    parser_name: str | None = None

    @classmethod
    def of(cls, task: str, **options: Any) -> "Job":
        """Takes settings, such as `cell` and `epochs`, among the options."""
        own = {f.name for f in dataclasses.fields(cls)}
        given = {name: value for name, value in options.items() if value is not None}
        if "parser" in given:
            given["parser_name"] = given.pop("parser")
        settings = given.pop("settings", {}) | {k: v for k, v in given.items() if k not in own}
        for name in given.keys() & {*_PATHS, "parser_dir"}:
            given[name] = str(given[name])
        return cls(task, **{k: v for k, v in given.items() if k in own}, settings=settings)

    def to_json(self) -> dict[str, Any]:
        """With absolute paths, so that it means the same from any folder."""
        values = dataclasses.asdict(self)
        for name in (*_PATHS, "parser_dir"):
            if values[name] not in (None, "-") and not (name == "vectors" and self._wants_glove()):
                values[name] = str(Path(values[name]).resolve())
        return values | {"columns": list(self.columns)}

    def vectors_file(self) -> Path | None:
        """The file that `vectors` names; GloVe is downloaded if it has to be."""
        if self._wants_glove():
            from tf_mtree.tasks.downloads import fetch

            return fetch(GLOVE, "a file to --vectors")
        return Path(self.vectors) if self.vectors else None

    def _wants_glove(self) -> bool:
        return self.vectors == GLOVE and not Path(GLOVE).is_file()

    def parser(self) -> Parser:
        """The parser for raw sentences."""
        structure = "constituency" if self.structure == "constituency" else "dependency"
        reads_no_parse = self.structure == "sequence" and not self.parser_dir
        name = self.parser_name or (WORDS if reads_no_parse else STANZA)
        return Parser(self.language, structure, self.parser_dir, self.pretokenized, name=name)

    def remembering(self, recorded: dict[str, Any] | None) -> "Job":
        """The job with the parser that a run `recorded`, unless it names one itself."""
        if self.parser_name or not recorded:
            return self
        return dataclasses.replace(self, parser_name=recorded.get("name", STANZA))
