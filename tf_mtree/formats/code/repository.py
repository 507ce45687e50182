"""Reads the source files of a folder, and leaves out whatever else a repository keeps."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tf_mtree.errors import InputError, LeftOut
from tf_mtree.formats import source
from tf_mtree.formats.code.files import File, check_grammars, code_of, parsed_files
from tf_mtree.formats.code.languages import AST, grammar_for, grammars_for, is_source
from tf_mtree.formats.code.listing import Listing, list_folder
from tf_mtree.formats.code.worker import Code
from tf_mtree.formats.detection import named_format
from tf_mtree.formats.entries import Entry
from tf_mtree.formats.folders import is_split, splits_of
from tf_mtree.formats.labels import label_of
from tf_mtree.formats.options import FileOptions
from tf_mtree.trees.fields import is_dropped

_PLAIN = (".txt", ".toks")


def _is_data(path: Path) -> bool:
    is_named = named_format(path.name, b"") or source.suffix_of(path.name) in _PLAIN
    return bool(is_named) and not is_source(path.name)


def _chosen(files: list[Path], options: FileOptions) -> dict[Path, str]:
    """The files to read, each with its grammar."""
    allowed = list(options.grammars) or grammars_for(path.name for path in files)
    if options.format == "python" and "python" not in allowed:
        allowed = [AST]
    chosen = {path: grammar for path in files if (grammar := grammar_for(path.name, allowed))}
    if len(options.grammars) != 1 or allowed == [AST]:
        return chosen
    if options.format == "code" and not chosen:
        return dict.fromkeys(files, allowed[0])
    # Corpora of programs often come as `.txt` files.
    texts = [path for path in files if source.suffix_of(path.name) == ".txt"]
    return chosen or dict.fromkeys(texts if 2 * len(texts) > len(files) else (), allowed[0])


def source_listing(top: Path, options: FileOptions) -> Listing | None:
    """A folder's files, if it is to be read as code and not as files of any format."""
    is_asked = options.functions or options.format == "code"
    if not is_asked and (options.format or options.names_columns):
        return None
    listing = list_folder(top)
    if is_asked or (options.grammars and _chosen(listing.files, options)):
        return listing
    sources = [path for path in listing.files if is_source(path.name)]
    data = list(filter(_is_data, listing.files + listing.ignored))
    if not sources or not data:
        return listing if sources else None
    if all(p.parent == top for p in sources) and any(p.parent != top for p in data):
        return None  # A corpus beside the scripts that made it.
    if (top / ".git").exists() or (top / ".gitignore").exists():
        return listing
    # Python files may be mixed with trees of other formats.
    is_mixed = all(named_format(p.name, b"") == "python" for p in sources)
    is_mixed = is_mixed and all(is_source(p.name) or _is_data(p) for p in listing.files)
    return listing if len(sources) > len(data) and not is_mixed else None


def holds_the_code(splits: dict[str, list[Path]], top: source.PathLike) -> bool:
    """Whether most source files lie in these splits. A repository's `data/train.csv` is none."""
    parts = [part for paths in splits.values() for part in paths]
    sources = [path for path in list_folder(Path(top)).files if is_source(path.name)]
    return 2 * sum(any(map(path.is_relative_to, parts)) for path in sources) >= len(sources)


def _report(top: Path, left_out: dict[str, list[Path]], options: FileOptions) -> None:
    if counts := [f"{len(paths):,} {what}" for what, paths in left_out.items() if paths]:
        options.warn(f"{top}: Left out, of its files and folders: {', '.join(counts)}.")


def read_repository(top: Path, listing: Listing, options: FileOptions) -> Iterator[Entry]:
    """Yields the trees in the order of their files' names. A subfolder's name is the label."""
    for failure in listing.failures:
        raise failure
    ids = {path: path.relative_to(top).as_posix() for path in listing.files}
    drop = options.asked("drop")
    kept = [path for path in listing.files if not is_dropped(ids[path], drop)]
    chosen = _chosen([path for path in kept if path.is_file()], options)
    binary: list[Path] = []
    left_out = {
        "that git ignores": listing.ignored,
        "that --drop names": sorted({*listing.files} - {*kept}),
        "in other languages": [p for p in kept if p not in chosen and is_source(p.name)],
        "of other types": [p for p in kept if p not in chosen and not is_source(p.name)],
        "linked twice": listing.links,
        "binary": binary,
    }
    if not chosen:
        _report(top, left_out, options)
        wanted = " or ".join("Python" if name == AST else name for name in options.grammars)
        raise InputError(f"the folder has no {wanted or 'source'} files. Name another.", str(top))
    classes = {ids[path].partition("/")[0] for path in chosen}
    if len(classes) > 1 and all(map(is_split, classes)) and splits_of(top):
        cause = "the folder holds splits, not classes. Name one of its subfolders."
        raise InputError(cause, str(top))
    check_grammars(sorted({*chosen.values()}), options)

    def files() -> Iterable[tuple[File, list[Code]]]:
        for path, grammar in chosen.items():
            folder, below, _ = ids[path].partition("/")
            file = File(str(path), ids[path], label_of(folder, options) if below else None)
            try:
                with source.opened(path) as stream:
                    code = code_of(stream, file.name, grammar, options)
            except InputError as error:
                yield file._replace(error=error), []
                continue
            if code:
                yield file, [code]
            else:
                binary.append(path)

    # One generated or broken file should not cost the user all the others.
    for entry in parsed_files(files(), len(chosen), options):
        yield LeftOut(entry.cause, entry.place) if isinstance(entry, InputError) else entry
    _report(top, left_out, options)
