"""The Stanford Sentiment Treebank (Socher et al. 2013)."""

from collections.abc import Callable
from pathlib import Path

from tf_mtree.corpora.folder import SPLITS, Splits, corpus_folder, require_count
from tf_mtree.corpora.parsing import parse_corpus
from tf_mtree.errors import InputError
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.reading import read
from tf_mtree.formats.source import read_lines
from tf_mtree.trees.tree import Example, Label, Tree, trees_of

LABELS: list[Label] = [0, 1, 2, 3, 4]

_POLARITY: dict[Label | None, Label | None] = {0: "negative", 1: "negative", 2: None}
_POLARITY |= {3: "positive", 4: "positive"}


def _relabelled(tree: Example, change: Callable[[Label | None], Label | None]) -> Tree:
    assert isinstance(tree, Tree) and not isinstance(tree.label, tuple)
    nodes = tree.node_labels and [change(label) for label in tree.node_labels]
    return tree.replace(label=change(tree.label), node_labels=nodes)


def binary(example: Example) -> Example | None:
    """An example with the classes of binary SST; `None` for a neutral one."""
    if example.label == 2 or not isinstance(example, Tree):
        return None if example.label == 2 else example
    return _relabelled(example, lambda label: _POLARITY.get(label, label))


def _parsed(parser: Parser, trees: list[Example], missing: Path) -> list[Example]:
    """Dependency trees in which a node has the label of the same phrase in the treebank's tree."""
    given = [tree for example in trees for tree in trees_of(example)]
    found = parse_corpus(parser, ((" ".join(t.words), t.source) for t in given), missing)
    parsed: list[Example] = []
    for tree in given:
        parse = found[" ".join(tree.words)]
        known = dict(zip(_phrases(tree), tree.node_labels or (), strict=False))
        labels = [known.get(phrase) for phrase in _phrases(parse)]
        assert not isinstance(tree.label, tuple)
        labels[parse.root] = tree.label
        parsed.append(parse.replace(label=tree.label, node_labels=labels, source=tree.source))
    return parsed


def _phrases(tree: Tree) -> list[str]:
    """The words below each node, without spaces, since a parser may split them differently."""
    below = [[node] for node in range(len(tree))]
    for node in sorted(range(len(tree)), key=tree.levels.__getitem__)[:-1]:
        below[tree.parents[node]] += below[node]
    return ["".join(" ".join(tree.tokens[n] for n in sorted(nodes)).split()) for nodes in below]


def _split(folder: Path, split: str, structure: str, parser: Parser) -> list[Example]:
    bracketed, sentences = folder / "trees" / f"{split}.txt", folder / split / "sents.toks"
    trees = list(read(bracketed, "brackets"))
    has_parses = any((folder / name / "dparents.txt").exists() for name in SPLITS)
    if structure == "constituency" or (structure == "sequence" and not has_parses):
        if sentences.exists():
            count = sum(bool(line.strip()) for _, line in read_lines(sentences))
            require_count(trees, count, bracketed, sentences)
        return trees
    if structure == "amr":
        path = folder / split / "sents.amr"
        if not path.exists():
            raise InputError("SST has no AMR. Put a graph for each sentence here.", str(path))
        parsed = list(read(path, "amr"))
    elif not has_parses:
        return _parsed(parser, trees, folder / split / "dparents.txt")
    else:
        path = folder / split / "dparents.txt"
        # These files count sentiment from -2, and the treebank from 0.
        parsed = [_relabelled(t, lambda n: n + 2 if isinstance(n, int) else n) for t in read(path)]
    require_count(parsed, len(trees), path, bracketed)
    for tree, parse in zip(trees, parsed, strict=True):
        if parse.label not in (None, tree.label):
            raise InputError(f"the label differs from that at {tree.source}.", parse.source)
    return [parse.replace(label=tree.label) for tree, parse in zip(trees, parsed, strict=True)]


def load(data: str | None, structure: str, parser: Parser) -> Splits:
    """Reads SST's trees with their five classes."""
    folder = corpus_folder(data, "sst", "trees/{train,dev,test}.txt")
    return [_split(folder, split, structure, parser) for split in SPLITS]
