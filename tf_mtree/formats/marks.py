"""Finds the nodes that a question is about: by `<e1>` and `</e1>` in raw text, or by words."""

import bisect
import difflib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Span, Tree

Parse = Callable[[list[str]], list[Tree | InputError]]

_MARK = re.compile(r"<(/?)e([1-9])>", re.IGNORECASE)
_MISSPELT = re.compile(r"<\s*+[/\\]?\s*+e[1-9]\s*+/?\s*+>", re.IGNORECASE)
_CLOSING = re.compile(r"</e[1-9]>")
_OTHER_NAME = "markedName"
_LONGEST_PHRASE = 1000


class _Marked(NamedTuple):
    """A text without its marks, and where each span starts and ends in that."""

    text: str
    bounds: list[tuple[int, int]]


def has_marks(text: str, is_prose: bool = True) -> bool:
    """Whether a text is marked. In code, `<e1>` alone may be a type or two comparisons."""
    return "<" in text and bool((_MISSPELT if is_prose else _CLOSING).search(text))


def _taken_out(given: str) -> _Marked:
    """Removes a text's marks, and refuses them unless each span has one start and then one end."""
    places: dict[str, int] = {}
    removed = 0
    for mark in _MARK.finditer(given):
        if (name := mark[0].lower()) in places:
            raise InputError(f"{name} comes twice. Make an example of each question.")
        places[name] = mark.start() - removed
        removed += len(name)
    text, bounds = _MARK.sub("", given), []
    if odd := _MISSPELT.search(text):
        raise InputError(f"{odd[0][:20]} is no mark. Write marks as in <e1>these words</e1>.")
    for number in range(1, max(int(name[-2]) for name in places) + 1):
        names = opening, closing = f"<e{number}>", f"</e{number}>"
        if missing := [name for name in names if name not in places]:
            cause = f"the text has marks, but no {missing[0]}."
            raise InputError(f"{cause} Write {opening} and {closing} round span {number}.")
        if not text[places[opening] : places[closing]].strip():
            raise InputError(f"no word stands after {opening} and before {closing}. Move them.")
        bounds.append((places[opening], places[closing]))
    return _Marked(text, bounds)


def _unspaced(text: str) -> str:
    return "".join(text.split())


class _Letters:
    """A tree's words end to end without spaces, and the nodes that any stretch of them is in."""

    def __init__(self, tree: Tree) -> None:
        self._words = list(map(_unspaced, tree.tokens))
        self.text, self.ends = "".join(self._words), [*itertools.accumulate(map(len, self._words))]

    def nodes(self, start: int, end: int) -> Span:
        """The nodes whose words have a part in `text[start:end]`."""
        first, last = bisect.bisect_right(self.ends, start), bisect.bisect_left(self.ends, end)
        return tuple(node for node in range(first, last + 1) if self._words[node])


def _by_position(tree: Tree, marked: _Marked) -> list[Span]:
    """The spans in a tree whose words are the text's, in order. A word that a mark cuts is in."""
    letters, text = _Letters(tree), _unspaced(marked.text)
    bounds = [[len(_unspaced(marked.text[:at])) for at in ends] for ends in marked.bounds]
    if letters.text == text:
        return [letters.nodes(*ends) for ends in bounds]
    # The parser has rewritten a word, as stanza makes "de el" of "del".
    steps = difflib.SequenceMatcher(None, text, letters.text, autojunk=False).get_opcodes()
    spans = []
    for start, end in bounds:
        found: set[int] = set()
        for kind, low, high, new_low, new_high in steps:
            if kind == "equal":
                new_low, new_high = new_low + max(start - low, 0), new_high - max(high - end, 0)
            if low < end and start < high and new_low < new_high:
                found.update(letters.nodes(new_low, new_high))
        spans.append(tuple(found))
    return spans


def _by_renaming(tree: Tree, marked: _Marked, parse: Parse) -> list[Span]:
    """The spans in a tree of code or a formula: the nodes that change with each marked name."""
    text, spans = marked.text, []
    for start, end in marked.bounds:
        (other,) = parse([text[:start] + _OTHER_NAME + text[end:]])
        renamed = other.tokens if isinstance(other, Tree) and other.parents == tree.parents else ()
        if not (span := tuple(n for n, token in enumerate(renamed) if token != tree.tokens[n])):
            cause = f"{text[start:end][:40]!r} is not one name in the tree."
            raise InputError(f"{cause} Mark a name, or give the tree's `about`.")
        spans.append(span)
    return spans


def parse_marked(texts: Sequence[str], parse: Parse, is_prose: bool) -> list[Tree | InputError]:
    """Parses texts without their marks, and gives each tree its `about`.

    Args:
        texts: With marks or without.
        parse: Gives a tree or an error for each text.
        is_prose: Whether the words of its trees are those of the texts, in order.
    """
    found: list[_Marked | InputError] = []
    for text in texts:
        try:
            found.append(_taken_out(text) if has_marks(text, is_prose) else _Marked(text, []))
        except InputError as error:
            found.append(error)
    trees = iter(parse([each.text for each in found if isinstance(each, _Marked)]))

    def with_spans(marked: _Marked) -> Tree | InputError:
        if isinstance(tree := next(trees), InputError) or not marked.bounds:
            return tree
        try:
            spans = _by_position(tree, marked) if is_prose else _by_renaming(tree, marked, parse)
            return tree.replace(about=spans)
        except InputError as error:
            return error

    return [with_spans(each) if isinstance(each, _Marked) else each for each in found]


def _places(letters: _Letters, phrase: str, flags: int) -> list[Span]:
    """The nodes at the first two places where a phrase stands as whole words."""
    text, wanted, cuts = letters.text, _unspaced(phrase), {0, *letters.ends}

    def is_cut(at: int) -> bool:
        return at in cuts or not re.fullmatch(r"\w\w", text[at - 1 : at + 1])

    starts = (match.start() for match in re.finditer(f"(?={re.escape(wanted)})", text, flags))
    whole = (at for at in starts if is_cut(at) and is_cut(at + len(wanted)))
    return [letters.nodes(at, at + len(wanted)) for at in itertools.islice(whole, 2)]


def _only_place(letters: _Letters, phrase: str, number: int) -> Span:
    """The nodes of span `number`, whose words are `phrase`."""
    shown, marks = repr(phrase[:60]), f"<e{number}> and </e{number}>"
    if len(phrase) > _LONGEST_PHRASE:
        raise InputError(
            f"{shown} has over {_LONGEST_PHRASE:,} characters. Write {marks} round it."
        )
    places = _places(letters, phrase, 0) or _places(letters, phrase, re.IGNORECASE)
    if not places:
        raise InputError(f"{shown} is not among the input's words. Write it as it stands there.")
    if places[1:]:
        cause = f"{shown} comes twice or more in the input."
        raise InputError(f"{cause} Write {marks} round the one that is meant.")
    return places[0]


def with_phrases(tree: Tree, phrases: Sequence[str]) -> Tree:
    """Marks the one place of each phrase. If the tree is marked already, the two have to agree."""
    if not phrases:
        return tree
    if not tree.about:
        letters = _Letters(tree)
        return tree.replace(about=[_only_place(letters, p, n) for n, p in enumerate(phrases, 1)])
    own = [_unspaced("".join(tree.tokens[node] for node in span)).lower() for span in tree.about]
    both = zip(phrases, own, strict=True)
    if len(own) != len(phrases) or any(_unspaced(p).lower() not in words for p, words in both):
        raise InputError("the input's own marks are not the words of --about. Make them agree.")
    return tree
