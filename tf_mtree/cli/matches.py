"""What a search found, as text."""

from collections.abc import Mapping
from typing import Any

from tf_mtree.trees.drawing import printable

_MOST_MEMBERS = 10  # Generated code has groups of hundreds.


def _place(tree: Mapping[str, Any]) -> str:
    """The source comes first and stands alone, so that a terminal can make a link of it."""
    name = str(tree.get("id", ""))
    file, _, function = name.partition("#")
    path = tree["source"].rpartition(":")[0]
    if file and (path.endswith(f"/{file}") or path == file):
        name = function  # In a folder, an id begins with the file.
    name = name and f"{name}, "
    return printable(f"{tree['source']} ({name}{tree['nodes']:,} node{'s' * (tree['nodes'] > 1)})")


def _group_report(group: Mapping[str, Any]) -> str:
    """The new members come first, since they are the ones to act on."""
    members = sorted(group["members"], key=lambda member: not member.get("new"))
    lines = [
        f"{member['score']:8.4f}  {_place(member)}{'  new' * member.get('new', False)}"
        for member in members[:_MOST_MEMBERS]
    ]
    if more := len(members) - len(lines):
        lines.append(f"  And {more:,} more, which --json lists.")
    return "\n".join([f"{len(members):,} copies repeat about {group['repeated']:,} nodes:", *lines])


def match_report(match: Mapping[str, Any]) -> str:
    """A pair on one line, a group above its members, or a query above its neighbours."""
    if "members" in match:
        return _group_report(match)
    if "neighbours" not in match:
        return f"{match['score']:.4f}  {_place(match['a'])}  {_place(match['b'])}"
    lines = [f"{near['score']:8.4f}  {_place(near)}" for near in match["neighbours"]]
    return "\n".join([_place(match), *(lines or ["  Nothing is near enough."])])
