"""`read` and `loads`: any supported file or text as a stream of trees or pairs."""

from collections.abc import Callable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.dispatch import entries_in, examples_of
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike, Paths
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.trees.fields import listed_names
from tf_mtree.trees.tree import Example


def read(
    path: Paths,
    format: str | None = None,
    *,
    labels: PathLike | None = None,
    column: str | None = None,
    parser: Parser | str | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
    **options: Any,
) -> Iterator[Example]:
    """Yields the `Tree`s or `Pair`s of a file, in order, holding only a few at a time.

    Args:
        path: A file, plain or gzipped; a folder of parallel files, of source code, or with a
            subfolder for each class; `-` for standard input; or a list of these, which are read
            in turn.
        format: `conllu`, `brackets`, `amr`, `jsonl`, `nested`, `table`, `parquet`, `python`,
            `code`, `xml`, `swc`, `logic`, `text` or `layout`. By default the name or the content
            tells.
        labels: A file with one label a line, for the examples in order.
        column: The table column or JSON key with the tree or sentence. `columns` takes a pair's.
        parser: Makes trees of raw sentences or code. Its name will do, such as `"tree-sitter:c"`.
        on_invalid: Called with the error of each invalid example, which is then skipped.
        **options: The options for reading that docs/formats.md lists, such as `label_column`,
            `children`, `nodes` and `drop`.

    Raises:
        InputError: At the first invalid example, with its `FILE:LINE`.
    """
    options["columns"] = listed_names(column) + listed_names(options.get("columns"))
    yield from Reading().read(
        path, labels=labels, on_invalid=on_invalid, format=format, parser=_named(parser), **options
    )


def loads(
    text: str,
    format: str | None = None,
    *,
    parser: Parser | str | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
    **options: Any,
) -> list[Example]:
    """Returns the examples in a string, as `read` would find them in a file.

    >>> [tree.words for tree in loads("(S (NP Dogs) (VP bark))")]
    [['Dogs', 'bark']]
    """
    if not isinstance(text, str):
        raise InputError(f"loads takes text, not {type(text).__name__}. For a file, use `read`.")
    parser = _named(parser)
    asked = Reading().options(parser, format=format, **options)
    return list(examples_of(entries_in(text, asked), asked, parser, on_invalid))


def _named(parser: Parser | str | None) -> Parser | None:
    return Parser(name=parser) if isinstance(parser, str) else parser
