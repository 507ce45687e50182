"""Writes `api.md` from the signatures and docstrings of the public names."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tf_mtree as mt

PAGE = Path(__file__).with_name("api.md")
MODULES = {
    "mt": mt,
    "mt.layers": mt.layers,
    "mt.cells": mt.cells,
    "mt.embedders": mt.embedders,
    "mt.heads": mt.heads,
    "mt.callbacks": mt.callbacks,
    "mt.transforms": mt.transforms,
    "mt.logic": mt.logic,
}
# Other modules of the package call these, so they have no underscore.
INTERNAL = {"assembled", "columns_of", "for_data", "held_out_outputs"}
INTRODUCTION = """# API

Every public name, after `import tf_mtree as mt`. `mt.__version__` is the version. Layers and models
also have Keras' own methods. `python docs/make_api.py` writes this page from the source."""


def parsed(thing: Any) -> Any:
    """Its syntax tree, which has the annotations as they are written, in any version of Python."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(name: str, thing: Any) -> str:
    """On one line if it fits, and else with a line for each argument."""
    is_class = inspect.isclass(thing)
    if is_class and getattr(thing.__init__, "__module__", "").startswith("keras"):
        return f"{name}(...)  # The arguments of the Keras class."  # They vary with its version.
    if is_class and thing.__init__ is object.__init__:
        return f"{name}()"
    if dataclasses.is_dataclass(thing) and thing.__init__.__code__.co_filename.startswith("<"):
        bodies = (
            parsed(kind).body for kind in thing.__mro__[::-1] if dataclasses.is_dataclass(kind)
        )
        written = {n.target.id: n for body in bodies for n in body if isinstance(n, ast.AnnAssign)}
        parts, result = (
            [ast.unparse(written[field.name]) for field in dataclasses.fields(thing)],
            "",
        )
    else:
        node = parsed(thing.__init__ if is_class else thing)
        parts = list(arguments(node.args))
        result = "" if is_class else " -> " + ast.unparse(node.returns).strip("'")
    line = f"{name}({', '.join(parts)}){result}"
    return line if len(line) <= 100 else f"{name}(\n    " + ",\n    ".join(parts) + f",\n){result}"


def arguments(node: ast.arguments) -> Iterator[str]:
    def written(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    defaults = [None] * (len(node.args) - len(node.defaults)) + node.defaults
    given = zip(node.args, defaults, strict=True)
    yield from (written(*pair) for pair in given if pair[0].arg not in ("self", "cls"))
    if node.vararg or node.kwonlyargs:
        yield "*" + (node.vararg.arg if node.vararg else "")
    yield from map(written, node.kwonlyargs, node.kw_defaults)
    if node.kwarg:
        yield f"**{node.kwarg.arg}"


def entry(heading: str, name: str, thing: Any) -> Iterator[str]:
    """A heading, the signature, the docstring's first line, and then the rest as it is written."""
    yield f"{heading} `{name}`"
    if callable(thing):
        yield f"```py\n{signature(name, thing)}\n```"
    summary, _, rest = inspect.cleandoc(thing.__doc__).partition("\n\n")
    yield summary
    if rest:
        yield f"```text\n{rest}\n```"


def members(kind: type) -> Iterator[tuple[str, Any]]:
    """Its own methods and properties. One without a docstring is as its base class describes it."""
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        is_code = inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "func")
        is_public = name == "__call__" or not (name.startswith("_") or name in INTERNAL)
        if is_code and is_public and member.__doc__:
            yield name, member


def page() -> str:
    """The whole text."""
    contents, parts = ["| Module | Names |", "|---|---|"], []
    for prefix, module in MODULES.items():
        things = {name: getattr(module, name) for name in module.__all__}
        things = {name: thing for name, thing in things.items() if callable(thing)}
        links = (f"[{name}](#{(prefix + name).replace('.', '').lower()})" for name in things)
        contents.append(f"| `{prefix}` | {', '.join(links)} |")
        parts.append(f"## `{prefix}`")
        for name, thing in things.items():
            parts += entry("###", f"{prefix}.{name}", thing)
            for own, member in members(thing) if inspect.isclass(thing) else ():
                parts += entry("####", f"{name}.{own}", member)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
