"""Trees as terminal text and as SVG."""

import functools
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

from tf_mtree.trees.fields import Value
from tf_mtree.trees.tree import Tree

_MOST_INDENTS = 40
_CHARACTER, _GAP, _ROW, _MARGIN = 8.2, 22, 78, 24
_MOST_FIELDS, _LINE = 5, 13
_LEGENDS = {
    "gates": "Edges show the forget gate: thick blue is kept, thin orange is forgotten.",
    "falls": "Edges show the answer's fall without the subtree: blue is for it, orange against.",
}
_BIDI_CONTROLS = {*map(chr, range(0x202A, 0x202F)), *map(chr, range(0x2066, 0x206A))}


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, or that XML cannot hold."""
    if text.isprintable():
        return text
    unsafe = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(
        c.encode("unicode_escape").decode()
        if unicodedata.category(c) in unsafe or c in _BIDI_CONTROLS
        else c
        for c in text
    )


def _brief(value: str | float, width: int) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= width else f"{text[: width - 1]}…"


@dataclass(frozen=True)
class Picture:
    """A tree, and what a model made of it.

    Attributes:
        gates: For each node, from 0 to 1, how much of its memory its parent keeps.
        falls: For each node, how far a model's answer falls without its subtree.
        notes: A text for each node; by default its label.
    """

    tree: Tree
    title: str = ""
    gates: Sequence[float] | None = None
    notes: Sequence[object] | None = None
    falls: Sequence[float] | None = None

    def name(self, node: int) -> str:
        """A node's word, or else its tag, and the mark of each span that it is in."""
        tree = self.tree
        name = printable(tree.tokens[node] or (tree.tags[node] if tree.tags else "") or "•")
        return name + self._marks.get(node, "")

    @functools.cached_property
    def _marks(self) -> dict[int, str]:
        marks: dict[int, str] = {}
        for number, span in enumerate(self.tree.about, 1):
            marks |= {node: f"{marks.get(node, '')} <e{number}>" for node in span}
        return marks

    @functools.cached_property
    def _fields(self) -> list[tuple[str, Sequence[Value], bool]]:
        """The fields, each with whether all nodes share its value. Those that vary come first."""
        fields = (self.tree.fields or {}).items()
        return sorted(((k, v, len(set(v)) == 1) for k, v in fields), key=lambda field: field[2])

    def details(self, node: int, width: int = 40) -> list[str]:
        """A node's first few fields. One that is the same everywhere is shown at the root only."""
        shown = [
            f"{_brief(name, width)}={_brief(value, width)}"
            for name, values, is_same in self._fields
            if (value := values[node]) is not None
            and not (is_same and self.tree.parents[node] >= 0)
        ]
        more = len(shown) - _MOST_FIELDS
        return [*shown[:_MOST_FIELDS], f"{more} more"] if more > 1 else shown

    def edge(self, node: int) -> str:
        """The relation of a node's edge to its parent, and its gate or its fall."""
        mark = "" if self.gates is None else f" {self.gates[node]:.2f}"
        if self.falls is not None:
            mark = f" {self._signed(self.falls[node])}"
        return printable(self.tree.relations[node]) + mark

    def _signed(self, fall: float) -> str:
        # As many decimals as the largest fall needs. Adding 0 turns -0 into 0.
        decimals = max(2, 1 - math.floor(math.log10(self._largest)))
        return f"{round(fall, decimals) + 0:+.{decimals}f}"

    @functools.cached_property
    def _largest(self) -> float:
        return max(map(abs, self.falls or ()), default=0) or 1

    def stroke(self, node: int) -> tuple[tuple[int, ...], float] | None:
        """The colour and the width of a node's edge, if it shows a number."""
        if self.falls is not None:
            share = self.falls[node] / self._largest
            return _colour(0.5 + share / 4), 1.5 + 4 * abs(share)
        return None if self.gates is None else (_colour(self.gates[node]), 1 + 4 * self.gates[node])

    def note(self, node: int) -> str:
        """A node's prediction or label. A marked tree's root has a fall, and no edge to show it."""
        if self.falls is not None and self.tree.about and self.tree.parents[node] < 0:
            return self._signed(self.falls[node])
        notes = self.notes or self.tree.node_labels
        note = notes[node] if notes else None
        return (
            ""
            if note is None
            else printable(f"{note:.3g}" if isinstance(note, float) else str(note))
        )


def _colour(gate: float) -> tuple[int, ...]:
    """From orange, for forgotten, through grey to blue, for kept."""
    end, middle = (0, 90, 200) if gate > 0.5 else (235, 110, 0), 175
    share = min(1.0, abs(gate - 0.5) * 4)
    return tuple(round(middle + (channel - middle) * share) for channel in end)


def _preorder(tree: Tree) -> list[tuple[int, int, bool]]:
    """Each node with its depth, and whether it is the last of its siblings."""
    children, pending, order = tree.children(), [(tree.root, 0, True)], []
    while pending:
        order.append(pending.pop())
        node, depth, _ = order[-1]
        pending += [(c, depth + 1, c == children[node][-1]) for c in reversed(children[node])]
    return order


def as_text(picture: Picture, colour: bool = False) -> str:
    """One line per node. Past 40 levels the depth is given as a number."""
    tree = picture.tree
    lines, rails = [printable(picture.title)] if picture.title else [], list[str]()
    for node, depth, last in _preorder(tree):
        del rails[max(depth - 1, 0) :]
        edge = ""
        if depth:
            edge = f"{'└─' if last else '├─'} {picture.edge(node)}"
            if colour and (stroke := picture.stroke(node)):
                edge = "\x1b[38;2;{};{};{}m{}\x1b[0m".format(*stroke[0], edge)
            indent = "".join(rails[:_MOST_INDENTS]) + (
                f"({depth}) " if depth > _MOST_INDENTS else ""
            )
            edge = f"{indent}{edge} ─ "
            rails.append("   " if last else "│  ")
        note, name = picture.note(node), f"{picture.name(node)} {', '.join(picture.details(node))}"
        lines.append(edge + name.removesuffix(" ") + (f"  [{note}]" if note else ""))
    for child, parent, relation in tree.extra_edges:
        lines.append(
            f"also: {picture.name(parent)} ─ {printable(relation)} ─ {picture.name(child)}"
        )
    return "\n".join(lines)


def _positions(picture: Picture) -> tuple[list[float], list[int], float]:
    """Each node's x and depth, and the width. A sentence's words keep their order."""
    tree, order = picture.tree, _preorder(picture.tree)
    children, depths = tree.children(), [0] * len(tree)
    for node, depth, _ in order:
        depths[node] = depth
    in_order = all(tree.tokens) and not any(r.isdigit() or r[:1] == ":" for r in tree.relations)
    columns = range(len(tree)) if in_order else [n for n, _, _ in order if not children[n]]
    widths = [
        max(map(len, [picture.name(n), picture.note(n), picture.edge(n), *picture.details(n, 20)]))
        for n in range(len(tree))
    ]
    for node, _, _ in order:
        if not in_order and len(children[node]) == 1:  # An only child stands right under it.
            widths[children[node][0]] = max(widths[node], widths[children[node][0]])
    xs, edge = [0.0] * len(tree), float(_MARGIN)
    for node in columns:
        width = widths[node] * _CHARACTER + _GAP
        xs[node], edge = edge + width / 2, edge + width
    for node, _, _ in reversed(order):
        if not in_order and children[node]:
            xs[node] = (xs[children[node][0]] + xs[children[node][-1]]) / 2
    return xs, depths, edge + _MARGIN


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _svg_parts(picture: Picture, top: float) -> tuple[list[str], float, float]:
    tree = picture.tree
    xs, depths, width = _positions(picture)
    details = [picture.details(node, 20) for node in range(len(tree))]
    extra = _LINE * max(map(len, details))
    ys = [top + 58 + depth * (_ROW + extra) for depth in depths]
    halo = 'stroke="white" stroke-width="4" paint-order="stroke" text-anchor="middle"'
    lines, texts = [], [_text(_MARGIN, top + 22, printable(picture.title), 'font-weight="bold"')]
    small, bottom = f'font-size="11" fill="#444" {halo}', max(ys) + 30 + extra

    def under(node: int) -> tuple[float, float]:
        return xs[node], ys[node] + (22 if picture.note(node) else 8) + _LINE * len(details[node])

    for child, parent in ((n, p) for n, p in enumerate(tree.parents) if p >= 0):
        stroke = 'stroke="#999" stroke-width="1.5"'
        if shown := picture.stroke(child):
            stroke = 'stroke="rgb({},{},{})" stroke-width="{:.1f}"'.format(*shown[0], shown[1])
        (x1, y1), x2, y2 = under(parent), xs[child], ys[child] - 31
        lines.append(f'<line x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}" {stroke}/>')
        texts.append(_text(x2, y2 + 13, picture.edge(child), small))
    for child, parent, relation in tree.extra_edges:
        (x1, y1), (x2, y2) = under(parent), under(child)
        low = max(y1, y2) + 30
        curve = f"M {x1:.0f} {y1:.0f} C {x1:.0f} {low:.0f} {x2:.0f} {low:.0f} {x2:.0f} {y2:.0f}"
        lines.append(f'<path d="{curve}" fill="none" stroke="#999" stroke-dasharray="5 4"/>')
        texts.append(_text((x1 + x2) / 2, (y1 + y2 + 6 * low) / 8 + 4, printable(relation), small))
        bottom = max(bottom, low + 10)
    for node in range(len(tree)):
        texts.append(_text(xs[node], ys[node], picture.name(node), halo))
        first = ys[node] + (28 if picture.note(node) else 14)
        texts += [_text(xs[node], first + _LINE * n, t, small) for n, t in enumerate(details[node])]
        if note := picture.note(node):
            texts.append(
                _text(xs[node], ys[node] + 15, note, f'font-size="11" fill="#b00060" {halo}')
            )
    return lines + texts, max(width, len(picture.title) * _CHARACTER + 2 * _MARGIN), bottom


def as_svg(pictures: Sequence[Picture]) -> str:
    """The pictures one under another."""
    parts, width, height = list[str](), 480.0, 0.0
    for picture in pictures:
        more, needed, height = _svg_parts(picture, height)
        parts, width = parts + more, max(width, needed)
    for legend in (
        text for name, text in _LEGENDS.items() if any(getattr(p, name) for p in pictures)
    ):
        parts.append(_text(_MARGIN, height + 4, legend, 'font-size="12" fill="#444"'))
        height += 20
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="sans-serif" font-size="15">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
