"""Finds tree-sitter's grammars among the installed packages."""

import functools
import importlib
import importlib.metadata
import re
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import is_usual

_SPELLINGS = {"c++": "cpp", "c#": "c-sharp", "csharp": "c-sharp", "golang": "go"}
_SPELLINGS |= {"js": "javascript", "ts": "typescript", "py": "python"}


def grammar_name(given: str) -> str:
    """A language as its package spells it."""
    name = given.strip().lower().replace("_", "-")
    name = _SPELLINGS.get(name, name)
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        cause = f"{given!r} is no language." if given else "tree-sitter needs a language."
        raise InputError(f"{cause} Give --parser tree-sitter:LANGUAGE, such as tree-sitter:cpp.")
    return name


def _package(name: str) -> str:
    return "tree-sitter-" + ("typescript" if name == "tsx" else name)


def grammar_version(name: str) -> str | None:
    """The version of a grammar's package; `None` if that is not installed."""
    found = importlib.metadata.distributions(name=_package(name))
    return next((package.version for package in found), None)


@functools.cache
def load_grammar(name: str) -> Any:
    """The `tree_sitter.Language` of this name."""
    package = _package(name)
    try:
        import tree_sitter

        module = importlib.import_module(package.replace("-", "_"))
    except ImportError:
        extra = "In the tf-mtree folder, run `pip install '.[code]'`."
        other = f"Check the language's name, and run `pip install tree-sitter {package}`."
        advice = extra if is_usual(name) else other
        raise InputError(f"reading {name} needs the package {package}. {advice}") from None
    try:
        # A package with several grammars has a function for each.
        own = getattr(module, f"language_{name.replace('-', '_')}", None)
        return tree_sitter.Language((own or module.language)())
    except (AttributeError, TypeError, ValueError) as error:
        cause = f"tree-sitter cannot load {package} ({error})."
        raise InputError(f"{cause} Run `pip install --upgrade tree-sitter {package}`.") from None
