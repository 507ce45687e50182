"""Copies that are planted in real repositories: `mtree nearest` beside two kinds of TF-IDF."""

import argparse
import difflib
import functools
import keyword
import random
import re
import shutil
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

import tf_mtree as mt
from benchmarks.measuring import kept, publish, table
from benchmarks.planting import Function, Planter, texts_in
from tf_mtree.retrieval.groups import SMALLEST_CODE, Link, grouped
from tf_mtree.retrieval.neighbours import DUPLICATE, SearchOptions
from tf_mtree.retrieval.nesting import Containment, Nesting

# Each has these packages of its language's standard library.
REPOSITORIES = {
    "go-dev": "net",
    "python-dev": "asyncio email xml logging unittest",
    "go-test": "cmd/go",
    "python-test": "idlelib tkinter multiprocessing http urllib importlib",
}
NOT_READ = ("*_test.go", "testdata", "test", "tests", "idle_test", "__pycache__")
# Whether a copy is renamed, its edits for each statement, and the share of the other names changed.
KINDS = {
    "Edited": (False, 1 / 3, 0),
    "Renamed": (True, 0, 0),
    "Renamed, lightly edited": (True, 1 / 6, 0),
    "Renamed, heavily edited": (True, 1 / 2, 0),
    "Renamed, adapted": (True, 0, 1 / 4),
}
PLANTS, FEWEST_STATEMENTS, FEWEST_NODES = 200, 6, 80
NEW, FALSE_ALARMS, COMMON_LINES = 0.3, 0.05, 0.7
OURS, SOURCE, ABSTRACT = "`mtree nearest`", "TF-IDF of the source", "TF-IDF of `abstract_code`"

_TOKEN = re.compile(r"\w+|[-+*/%&|^<>=!]+|\S")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`""")
_GO = (
    "case chan const default defer fallthrough func go goto map range select struct switch type var"
)
_KEYWORDS = {*keyword.kwlist, *_GO.split()}


def file_of(tree: mt.Tree) -> str:
    return str(tree.id).partition("#")[0]


class Functions(NamedTuple):
    """Those of a repository, or of its planted copies of one kind."""

    trees: list[mt.Tree]
    texts: list[str]
    nodes: np.ndarray
    depths: np.ndarray

    @property
    def is_new(self) -> np.ndarray:
        """Whether each function is in a file that no method learns from, as new code is in CI."""
        return np.array([random.Random(file_of(tree)).random() < NEW for tree in self.trees])

    @classmethod
    def read(cls, folder: Path, language: str) -> "Functions":
        trees, texts = list(mt.read(folder, functions=True)), texts_in(folder, language)
        numbers = np.array([list(map(len, trees)), list(map(Nesting().depth, trees))])
        return cls(trees, [texts[tree.source].decode() for tree in trees], *numbers)


def plant(folder: Path, language: str, code: Functions) -> int:
    """Writes each copy to a file that is named by its original's row, and counts the originals."""
    planter, originals = Planter(language, [text.encode() for text in code.texts], seed=0), {}
    large = np.flatnonzero(
        (code.nodes >= FEWEST_NODES) & (code.depths == 0) & ~code.is_new
    ).tolist()
    for row in random.Random(0).sample(large, len(large)):
        function = Function(code.texts[row].encode(), planter.parser)
        if function.is_whole and len(function.statements) >= FEWEST_STATEMENTS:
            originals[row] = function
        if len(originals) == PLANTS:
            break
    for number, (is_renamed, edits, share) in enumerate(KINDS.values()):
        (plants := folder / f"plants-{number}").mkdir(exist_ok=True)
        for row, function in originals.items():
            text = planter.edited(function.text, round(edits * len(function.statements)))
            text = planter.adapted(planter.renamed(text) if is_renamed else text, share)
            (plants / f"{row}.{'go' if language == 'go' else 'py'}").write_bytes(text)
    return len(originals)


@functools.cache
def prepared(folder: Path, go: Path) -> list[Functions]:
    """A repository's functions, and then the copies of each kind."""
    language = folder.name.partition("-")[0]
    top = go / "src" if language == "go" else Path(sysconfig.get_path("stdlib"))
    for package in REPOSITORIES[folder.name].split():
        ignore = shutil.ignore_patterns(*NOT_READ)
        shutil.copytree(top / package, folder / "code" / package, ignore=ignore, dirs_exist_ok=True)
    code = Functions.read(folder / "code", language)
    kept(folder / "planted.json", lambda: plant(folder, language, code))
    return [code, *(Functions.read(folder / f"plants-{n}", language) for n in range(len(KINDS)))]


def tfidf(words: list[Any], sizes: tuple[int, int], learned: np.ndarray) -> Any:
    as_given = {"tokenizer": list, "token_pattern": None, "lowercase": False}
    counts = CountVectorizer(**as_given, ngram_range=sizes, dtype=np.float32).fit_transform(words)
    return TfidfTransformer(sublinear_tf=True).fit(counts[learned]).transform(counts)


def vectors_of(method: str, parts: list[Functions], folder: Path, seed: int) -> Any:
    """A unit vector for each function of all parts. Only the old files are learned from."""
    trees, old = [tree for part in parts for tree in part.trees], np.flatnonzero(~parts[0].is_new)
    if method == OURS:
        new = sorted({file_of(trees[row]) for row in np.flatnonzero(parts[0].is_new)})
        options = {"functions": True, "copies": True, "seed": seed, "resume": True}
        mt.train("similarity", folder / f"run-{seed}", train=folder / "code", drop=new, **options)
        return mt.Run(folder / f"run-{seed}").embed(trees)
    if method == SOURCE:
        return tfidf([_TOKEN.findall(text) for part in parts for text in part.texts], (3, 5), old)
    trees = [mt.transforms.abstract_code(tree, bodies=True) for tree in trees]
    shapes = [
        [t.tokens[n] if level else t.tags[n] for n, level in enumerate(t.levels)] for t in trees
    ]
    halves = [tfidf([tree.tokens for tree in trees], (1, 3), old), tfidf(shapes, (3, 5), old)]
    return normalize(sparse.hstack(halves, "csr"))


def links_of(vectors: Any, nodes: np.ndarray, depths: np.ndarray) -> list[Link]:
    """Each function's nearest others, as `mtree nearest` finds them, but for sparse vectors too."""
    rows = np.flatnonzero(nodes >= SMALLEST_CODE)
    scores = vectors[rows] @ vectors[rows].T
    scores = scores.toarray() if hasattr(scores, "toarray") else scores
    scores[Containment(depths)(rows[:, None], rows)] = -1
    nearest = np.argpartition(-scores, SearchOptions.top)[:, : SearchOptions.top]
    return [(float(scores[a, b]), rows[a], rows[b]) for a, bs in enumerate(nearest) for b in bs]


def clone_test(texts: list[str]) -> Callable[[int, int], bool]:
    """Whether two bodies have most lines in common, once all names and literals are made equal."""

    @functools.cache
    def lines(row: int) -> list[str]:
        text = _STRING.sub("x", texts[row])
        text = re.sub(r"\w+", lambda word: word[0] if word[0] in _KEYWORDS else "x", text)
        bare = ("".join(line.split()) for line in text.splitlines()[1:])
        return [line for line in bare if line.strip("{}()[],")]

    return lambda a, b: (
        difflib.SequenceMatcher(None, lines(a), lines(b), autojunk=False).ratio() >= COMMON_LINES
    )


def found(parts: list[Functions], vectors: Any) -> dict[str, dict[str, Any]]:
    """The shares of the copies that are found, at equal false alarms and at the default score."""
    code, ends = parts[0], np.cumsum([len(part.trees) for part in parts])
    is_clone, worst = clone_test(code.texts), {}
    for score, a, b in links_of(vectors[: ends[0]], code.nodes, code.depths):
        worst[a] = max(worst.get(a, -1), -1 if is_clone(a, b) else score)
    alarms = np.array([*worst.values()])[code.is_new[[*worst]]]
    limits = {"equal": float(np.quantile(alarms, 1 - FALSE_ALARMS)), "default": DUPLICATE}
    results: dict[str, dict[str, Any]] = {
        name: {"least": least, "alarms": np.mean(alarms >= least), "found": [], "first": []}
        for name, least in limits.items()
    }
    for copies, start, end in zip(parts[1:], ends, ends[1:], strict=False):
        nodes, depths = np.concatenate([(x.nodes, x.depths) for x in (code, copies)], axis=1)
        links = links_of(vectors[np.r_[: ends[0], start:end]], nodes, depths)
        pairs = [
            (ends[0] + row, int(Path(copies.trees[row].source.rpartition(":")[0]).stem))
            for row in np.flatnonzero(copies.depths == 0)
        ]
        for result in results.values():
            groups = grouped([x for x in links if x[0] >= result["least"]], nodes, depths)
            rank = {row: at for at, group in enumerate(groups) for row in group.scores}
            ranks = [rank[a] for a, b in pairs if a in rank and rank[a] == rank.get(b)]
            result["found"].append(len(ranks) / len(pairs))
            result["first"].append(sum(at < PLANTS for at in ranks) / len(pairs))
    return results


def measured(method: str, folder: Path, go: Path, seed: int) -> dict[str, Any]:
    parts, start = prepared(folder, go), time.process_time()
    vectors = vectors_of(method, parts, folder, seed)
    return {"cpu": time.process_time() - start, "count": len(parts[0].trees)} | found(
        parts, vectors
    )


def line_of(name: str, runs: list[dict[str, Any]], limit: str) -> list[str]:
    def mean(key: str) -> Any:
        return np.mean([run[limit][key] for run in runs], axis=0)

    shares = [mean("alarms"), *mean("found"), mean("found").mean(), mean("first").mean()]
    return [name, f"{mean('least'):.2f}", *(f"{100 * share:.1f}" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the repositories and the runs")
    parser.add_argument("go", type=Path, help="what `go env GOROOT` prints")
    parser.add_argument("--only", default="", help="start only the runs whose names fit this regex")
    arguments, sections = parser.parse_args(), []
    header = ["", "Least score", "False alarms", *KINDS, "Mean", f"In the first {PLANTS} groups"]
    for name, packages in sorted(REPOSITORIES.items(), key=lambda item: "dev" in item[0]):
        folder, lines, notes = arguments.work.absolute() / name, [], []
        for method, short in ((OURS, "ours"), (SOURCE, "source"), (ABSTRACT, "abstract")):
            runs = []
            for seed in range(3 if method == OURS else 1):
                file = folder / f"{name}-{short}-{seed}.json"
                if file.exists() or re.search(arguments.only, file.stem):
                    work = functools.partial(measured, method, folder, arguments.go, seed)
                    runs.append(kept(file, work))
            lines += [line_of(method, runs, "equal")] if runs else []
            if runs and method == OURS:
                lines.append(line_of(f"{OURS}, default score", runs, "default"))
                means = ", ".join(f"{100 * np.mean(run['equal']['found']):.1f}" for run in runs)
                notes.append(
                    f"{runs[0]['count']:,} functions of `{packages}`. Training and embedding took "
                    f"{np.median([run['cpu'] for run in runs]):.0f} CPU seconds. The mean of each "
                    f"seed, at equal false alarms: {means}."
                )
        if lines:
            sections += [
                f"## {name.replace('-', ', ').capitalize()}",
                *notes,
                table(header, *lines),
            ]
    version = (arguments.go / "VERSION").read_text().split()[0]
    versions = f"The code is that of {version} and Python {sysconfig.get_python_version()}."
    title = "Planted copies of functions"
    publish(
        "duplicates",
        title,
        f"{SUMMARY} {versions}",
        *sections,
        METHOD,
        command="duplicates WORK GOROOT",
    )


SUMMARY = "The percentage of the planted copies that come out in one group with their original."
METHOD = f"""## Method

- **Copies** are of {PLANTS} functions with at least {FEWEST_STATEMENTS} statements and \
{FEWEST_NODES} nodes. Each kind is planted by itself.
- **As in CI,** the model and the IDF learn neither from the copies nor from {NEW:.0%} of the \
repository's files, which count as new. The originals are in the other files.
- **Renamed** changes the names of the function, its receiver, its parameters and its variables. \
**Adapted** also changes a quarter of the functions, fields, types and packages that it uses.
- **An edit** inserts a statement from elsewhere, deletes one, swaps two, puts one under a new \
`if`, moves an argument to a variable, or changes a literal, an operator or a used name. Light is \
one edit for six statements, heavy one for two, and "Edited" one for three.
- **All methods share the search:** functions of {SMALLEST_CODE} nodes or more, five links for \
each, and the same grouping and ranking. None reads comments. The last column counts only the \
groups that rank first, among which the repository's own duplicates compete.
- **A false alarm** is a function in a new file with a link to one that shares under \
{COMMON_LINES:.0%} of its lines, once all names and literals are made equal. That is a strict \
test, which some real copies fail. Each method gets the least score at which \
{FALSE_ALARMS:.0%} of those functions have one.
- **TF-IDF** has sublinear counts. That of the source is on 3- to 5-grams of tokens. That of \
`abstract_code` is on the nodes that the model reads: half on their 1- to 3-grams, and half on 3- \
to 5-grams with each leaf's type for its text. Each was the best of three or more variants on dev.
- The recipe, the defaults and this method were chosen on the dev repositories."""

if __name__ == "__main__":
    main()
