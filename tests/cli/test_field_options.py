import json
from xml.etree import ElementTree

import tf_mtree as mt
from tests.formats.test_fields import NODES, POSTS, ROW, SWC, written
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

PLANS = ["--column=plan.Plan", "--children=Plans", "--label-column=plan.Execution Time"]


def corpus_of(task, needs_dev=False, **options):
    job, _ = resolve(Job.of(task, **options))
    return load_corpus(Job.from_json(json.loads(json.dumps(job.to_json()))), needs_dev)


def test_convert_takes_the_options(mtree, tmp_path):
    plans = written([ROW], tmp_path / "plans.jsonl")
    tree = json.loads(mtree("convert", plans, *PLANS, "--group=query", "--context=kb", "--drop=T*"))
    assert (tree["label"], tree["group"]) == (2.5, 7)
    assert tree["fields"] == {"Node Type": ["Sort", "Scan"], "Rows": [None, 3], "kb": [64, 64]}
    posts = mtree("convert", written(POSTS, tmp_path / "posts.csv"), "--nodes", NODES)
    assert [tree.parents for tree in mt.loads(posts)] == [(1, -1), (-1,)]


def test_show_gives_fields_briefly_and_as_text(mtree, tmp_path):
    fields = {"kb": [64, 64], "op": ["<b>&\x1b[2J", "x" * 99], "cost": [1 / 3, None]}
    fields |= {name: [None, 1] for name in "abcdefg"}
    mt.write(mt.Tree(parents=[-1, 0], fields=fields), path := tmp_path / "a.jsonl")
    assert mtree("show", path).splitlines()[1:] == [
        "• op=<b>&\\x1b[2J, cost=0.333333, kb=64",
        f"└─ 0 ─ • op={'x' * 39}…, a=1, b=1, c=1, d=1, 3 more",
    ]
    mtree("show", path, "--out", tmp_path / "a.svg")
    assert "op=<b>&\\x1b[2J" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()


def test_a_job_keeps_each_group_on_one_side(tmp_path):
    rows = [{"q": n // 4, "ms": n, "plan": {"Plan": {"n": n * n}}} for n in range(80)]
    flags = {"columns": "plan.Plan", "children": "Plans", "label_column": "ms", "group": "q"}
    corpus = corpus_of("regress", True, train=written(rows, tmp_path / "a.jsonl"), **flags)
    assert corpus.dev
    assert {tree.group for tree in corpus.dev}.isdisjoint(tree.group for tree in corpus.train)
    assert corpus.reading.examples({"Plan": {"n": 5}})[0].fields == {"n": (5,)}


def test_training_contracts_neurons_unless_told_not_to(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.swc").write_text(SWC, encoding="utf-8")
    whole = next(mt.read(tmp_path))
    corpus = corpus_of("classify", train=tmp_path)
    assert corpus.train[0] == corpus.reading.examples(whole)[0]
    assert corpus.train[0] == mt.transforms.contract_chains(whole) != whole
    assert corpus_of("classify", train=tmp_path, contract_chains=False).train[0] == whole


def test_a_model_of_numbers_as_words_is_given_words(tmp_path):
    values = [{"tree": {"n": n}, "label": n} for n in (1, 2)]
    trees = [mt.from_json(value["tree"], label=value["label"]) for value in values]
    path = written(values, tmp_path / "a.jsonl")
    assert corpus_of("regress", train=path).train[0].fields == {"n": (None, 1)}
    assert corpus_of("regress", train=path, number_fields=False).train == trees
    mt.write(trees, ready := tmp_path / "ready.jsonl")
    assert corpus_of("regress", train=ready, dev=path).dev == trees
