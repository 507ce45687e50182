"""SNLI (Bowman et al. 2015): inference between image captions."""

import functools
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tf_mtree.corpora.folder import SPLITS, Splits, corpus_folder, require_count
from tf_mtree.corpora.parsing import parse_corpus
from tf_mtree.errors import InputError
from tf_mtree.formats.language import conllu
from tf_mtree.formats.language.brackets import bracket_tree
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.reading import read
from tf_mtree.formats.source import read_lines
from tf_mtree.trees.tree import Example, Label, Pair, Tree

log = logging.getLogger(__name__)

LABELS: list[Label] = ["contradiction", "entailment", "neutral"]

Row = tuple[str, dict[str, Any]]


def _rows(path: Path) -> list[Row]:
    rows = []
    for number, line in read_lines(path):
        try:
            if line.strip():
                fields = json.loads(line)
                kept = {key: fields[key] for key in ("gold_label", "sentence1", "sentence2")}
                extra = ("pairID", "sentence1_binary_parse", "sentence2_binary_parse")
                rows.append((f"{path}:{number}", kept | {key: fields.get(key) for key in extra}))
        except (ValueError, KeyError, TypeError):
            cause = "this is not a line of SNLI. Is the file cut off?"
            raise InputError(cause, f"{path}:{number}") from None
    return rows


def _part(path: Path) -> str:
    """Such as `train`."""
    return path.name.split(".jsonl")[0].removeprefix("snli_1.0_")


def _trees(
    structure: str, parser: Parser, path: Path, rows: list[Row]
) -> Callable[[int, int], Tree | None]:
    """Gives the tree of a row's sentence 1 or 2."""
    part = _part(path)
    parses = path.parent / "spacy-parses" / f"{part}.conllu.gz"
    if structure == "constituency" or (structure == "sequence" and not parses.parent.is_dir()):
        parse = functools.cache(bracket_tree)
        return lambda i, side: (text := rows[i][1][f"sentence{side}_binary_parse"]) and parse(text)
    if structure == "amr":
        graphs: list[Any] = []
        for file in (path.parent / "amr" / f"{part}.{side}.amr" for side in "ab"):
            if not file.exists():
                raise InputError("SNLI has no AMR. Put a graph for each line here.", str(file))
            graphs.append(require_count(list(read(file, "amr")), len(rows), file, path))
        return lambda i, side: graphs[side - 1][i]
    texts = [row[f"sentence{side}"].strip() for _, row in rows for side in (1, 2)]
    if parses.parent.is_dir():
        blocks = conllu.blocks(read_lines(parses), str(parses))
        trees = {
            notes.get("text", ""): conllu.sentence_tree(b, notes, str(parses))
            for b, notes in blocks
        }
        if missing := next((text for text in texts if text not in trees), None):
            raise InputError(f"there is no parse of {missing!r}. Is the file cut off?", str(parses))
        if unused := trees.keys() - {*texts}:
            cause = f"it lacks {len(unused):,} sentences that {parses} has. Is the file cut off?"
            raise InputError(cause, str(path))
    else:
        placed = ((text, rows[i // 2][0]) for i, text in enumerate(texts))
        trees = parse_corpus(parser, placed, parses)
    return lambda i, side: trees[texts[2 * i + side - 1]]


def _pairs(structure: str, parser: Parser, path: Path) -> list[Example]:
    rows = _rows(path)
    tree = _trees(structure, parser, path, rows)
    pairs: list[Example] = []
    no_gold = no_parse = 0
    for i, (place, row) in enumerate(rows):
        try:
            a, b = tree(i, 1), tree(i, 2)
        except InputError as error:
            raise InputError(error.cause, place) from None
        if row["gold_label"] == "-":
            no_gold += 1
        elif a is None or b is None:
            no_parse += 1
        else:
            pairs.append(Pair(a, b, row["gold_label"], row["pairID"], place))
    for count, lack in ((no_gold, "a gold label"), (no_parse, "a constituency parse")):
        if count:
            log.info(f"{path}: dropped {count:,} pairs without {lack}.")
    return pairs


def load(data: str | None, structure: str, parser: Parser) -> Splits:
    """Reads SNLI's pairs that have a gold label."""
    folder = corpus_folder(data, "snli", "snli_1.0_{train,dev,test}.jsonl")
    splits = []
    for split in SPLITS:
        # A file that lies there both packed and unpacked counts once.
        paths = {_part(path): path for path in sorted(folder.glob(f"snli_1.0_{split}*.jsonl*"))}
        if not paths:
            cause = "the file is missing. Put it here, or leave --data out to download SNLI."
            raise InputError(cause, str(folder / f"snli_1.0_{split}.jsonl"))
        splits.append([pair for path in paths.values() for pair in _pairs(structure, parser, path)])
    return splits
