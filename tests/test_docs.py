"""The docs' examples run, their links lead somewhere, and the public names stay."""

import dataclasses
import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import tf_mtree as mt
from tf_mtree.cli import commands as cli
from tf_mtree.recipes.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [m.name for m in pkgutil.walk_packages(mt.__path__, "tf_mtree.") if "__" not in m.name]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch, mtree):
    """`python`, `sh` and `json` blocks run in order. `py` and `console` blocks are sketches."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            (tmp_path / "block.py").write_text(block, encoding="utf-8")
            exec(compile(block, tmp_path / "block.py", "exec"), names)
        for line in block.splitlines() if language == "sh" else ():
            command, *arguments = shlex.split(line, comments=True)
            assert command == "mtree"
            if "spacy" in arguments:
                pytest.importorskip("en_core_web_sm")
            if "--encoder" in arguments:
                pytest.importorskip("transformers")
            mtree(*arguments)
        if language == "json":
            (tmp_path / "block.jsonl").write_text(block, encoding="utf-8")
            assert len(list(mt.read("block.jsonl"))) == block.count("\n")
    links = re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```", "", text))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_docstring_examples():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 15
    assert not any(result.failed for result in results)


@pytest.mark.slow
def test_the_syntax_tree_example_learns():
    accuracy, majority = runpy.run_path(str(ROOT / "examples/python_syntax.py"))["main"]()
    assert accuracy > 0.93 > majority


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [f.name for f in dataclasses.fields(Settings) if f"`{f.name}`" not in page] == []


def test_the_reference_names_every_command_and_callback():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    commands = {
        name for name, x in vars(cli).items() if getattr(x, "__module__", "") == cli.__name__
    }
    commands = {name for name in commands if not name.startswith("_")}
    assert len(commands) == 12 and commands <= set(re.findall(r"^\| `(\w+)` \|", page, re.M))
    callbacks = {*mt.callbacks.__all__} - {"Periodic", "RecipeCallback"}
    assert [name for name in callbacks if f"`{name}`" not in page] == []


def test_the_api_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    stored = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert page.splitlines() == stored.splitlines(), "Run `python docs/make_api.py`."


def test_the_architecture_page_names_every_folder_and_only_files_that_exist():
    page, package = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), ROOT / "tf_mtree"
    folders = {f"{file.parent.name}/" for file in package.glob("*/__init__.py")}
    assert set(re.findall(r"^\| `(\w+/)`", page, re.M)) == folders
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", page)
    assert [p for p in paths if not ((package / p).exists() or (ROOT / p).exists())] == []


def test_the_public_names():
    public = {
        mt: "Client DistributedFit HyperModel Input InputError Pair Parser Run Tree TreeClassifier "
        "TreeModel TreeRegressor "
        "__version__ callbacks cells dataset embedders export "
        "from_ast from_json from_networkx from_nltk from_objects from_penman from_rows "
        "from_spacy from_stanza from_tree_sitter from_xml "
        "heads layers loads logic read read_records read_vectors "
        "train transforms tune write write_records",
        mt.layers: "Bidirectional Embedding FieldEmbedding FlattenNodes JoinPair MTreeLSTM "
        "MarkPooling Marks PadNodes Readout Recursive Rounds SplitPair "
        "TreeVectorization",
        mt.cells: "AdditiveCell Cell ChildSumCell FullCell MultiplicativeCell NaryLSTMCell "
        "TreeRNNCell TreeRNTNCell",
        mt.embedders: "Embedder Features Fields Joined Spelled WordEmbedder Words",
        mt.callbacks: "Averaging Calibrate CalibrateIntervals Decay FitBag Periodic "
        "RecipeCallback Whiten",
        mt.heads: "Head Classes Sets Scores LogScores Scale Vectors Matches",
        mt.transforms: "abstract_code binarize chain collapse_unary contract_chains "
        "drop_extra_edges map_tokens numbers_as_fields tags_as_relations",
        importlib.import_module("tf_mtree.builders"): "TreeLogic TreeSick TreeSnli TreeSst",
        mt.logic: "formula_size generate parse_formula relation",
    }
    for module, names in public.items():
        assert module.__all__ == names.split()
        assert all(getattr(module, name) for name in module.__all__)
