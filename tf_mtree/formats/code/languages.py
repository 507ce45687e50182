"""Which grammar reads a file, going by its extension."""

from collections.abc import Collection, Iterable

from tf_mtree.formats.source import suffix_of

AST = "ast"  # Stands in for a grammar where Python's own parser reads a file.

# Where two have an extension, the first is the default.
_USUAL = {
    AST: ".py .pyi .pyw",
    "python": ".py .pyi .pyw",
    "c": ".c",
    "cpp": ".cpp .cc .cxx .c++ .hpp .hh .hxx .h++ .inl .ipp .tpp .h .c",
    "c-sharp": ".cs",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .mjs .cjs .jsx",
    "rust": ".rs",
    "sql": ".sql",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx .ts .mts .cts",
}
# In a folder, these are read only if the parser is theirs, or if it has none of the usual ones.
_OTHERS = {
    "bash": ".sh .bash",
    "c": ".h",
    "elixir": ".ex .exs",
    "haskell": ".hs",
    "kotlin": ".kt .kts",
    "lua": ".lua",
    "php": ".php",
    "ruby": ".rb",
    "scala": ".scala",
    "swift": ".swift",
    "zig": ".zig",
}
_BY_SUFFIX: dict[str, list[str]] = {}
for _name, _suffixes in (*_USUAL.items(), *_OTHERS.items()):
    for _suffix in _suffixes.split():
        _BY_SUFFIX.setdefault(_suffix, []).append(_name)


def is_usual(grammar: str) -> bool:
    """Whether the extra `code` installs this grammar."""
    return grammar in _USUAL


def is_source(name: str) -> bool:
    """Whether a file's extension is that of a programming language."""
    return suffix_of(name) in _BY_SUFFIX


def grammar_for(name: str, allowed: Collection[str]) -> str | None:
    """The grammar in `allowed` that reads a file. An unknown extension stands for its own name."""
    suffix = suffix_of(name)
    if suffix == ".tsx" and "typescript" in allowed:
        return "tsx"  # One package has both.
    return next((g for g in _BY_SUFFIX.get(suffix, [suffix[1:]]) if g in allowed), None)


def grammars_for(names: Iterable[str]) -> list[str]:
    """The default grammars for these files. Beside C++, its grammar reads C, so trees compare."""
    suffixes = set(map(suffix_of, names)) & _BY_SUFFIX.keys()
    found = {_BY_SUFFIX[s][0] for s in (suffixes - {".h"} if ".c" in suffixes else suffixes)}
    found -= {"c"} if "cpp" in found else set()
    found -= {"tsx"} if "typescript" in found else set()
    return sorted(filter(is_usual, found)) or sorted(found)
