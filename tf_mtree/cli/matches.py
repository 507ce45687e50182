"""What a search found, as text."""

from collections.abc import Mapping
from typing import Any

from tf_mtree.trees.drawing import printable


def _place(tree: Mapping[str, Any]) -> str:
    """The source comes first and stands alone, so that a terminal can make a link of it."""
    name = str(tree.get("id", ""))
    file, _, function = name.partition("#")
    if file and tree["source"].rpartition(":")[0].endswith(f"/{file}"):
        name = function  # In a folder, an id begins with the file.
    name = name and f"{name}, "
    return printable(f"{tree['source']} ({name}{tree['nodes']:,} node{'s' * (tree['nodes'] > 1)})")


def match_report(match: Mapping[str, Any]) -> str:
    """A pair on one line, or a query above its neighbours."""
    if "neighbours" not in match:
        return f"{match['score']:.4f}  {_place(match['a'])}  {_place(match['b'])}"
    lines = [f"{near['score']:8.4f}  {_place(near)}" for near in match["neighbours"]]
    return "\n".join([_place(match), *(lines or ["  Nothing is near enough."])])
