"""The CoNLL dialects, columns as node labels, and parallel files."""

import pytest

import tf_mtree as mt

WORDS = [("(", "P", 3, "punct"), ("#", "S", 3, "dep"), ("text", "N", 0, "root")]
TREE = mt.Tree(["(", "#", "text"], [2, 2, -1], ["punct", "dep", "root"], tags=["P", "S", "N"])
CONLLU = "{i} {w} l{i} {t} x{i} _ {h} {r} _ _"


def written(line, separator="\t"):
    rows = (line.format(i=i, w=w, t=t, h=h, r=r) for i, (w, t, h, r) in enumerate(WORDS, 1))
    return "".join(row.replace(" ", separator) + "\n" for row in rows) + "\n"


@pytest.mark.parametrize("separator", ["\t", "  "])
@pytest.mark.parametrize(
    ("columns", "line"),
    [
        ("", CONLLU),
        ("", CONLLU + " A0 _"),
        ("", "{i} {w} l l {t} X _ _ {h} 1 {r} Y _ _"),
        ("", "{i} {w} l l _ {t} _ _ _ {h} _ {r} Y p.01 A0 A1"),
        ("", "{i} _ _ _ _ {w} l {t} {h} {r} _"),
        ("", "{i} {w} l {t} X {w} l X {h} {r} p.01 A0 _ _"),
        ("", "{i} {w} l {t} O {h} {r}"),
        ("", "{w} {t} {h} {r}"),
        ("ID FORM UPOS HEAD DEPREL PARSEME:MWE", "{i} {w} {t} {h} {r} 1"),
        ("FORM DEPREL HEAD UPOS", "{w} {r} {h} {t}"),
    ],
)
def test_every_dialect_gives_the_same_tree(columns, line, separator):
    header = f"# global.columns = {columns}\n" if columns else ""
    assert mt.loads(header + written(line, separator) * 2) == [TREE, TREE]


def test_numbered_words_are_not_taken_for_malt():
    assert mt.loads(written("{i} {w} {h} {r}")) == [TREE.replace(tags=None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# global.columns = ID FORM NER\n1\ta\tO\n", ":1: global.columns has no HEAD"),
        (written("{i} {w} l {t} O {h} {r}") + "1\ta\t0\n", ":5: the line has 3 columns. Give 7"),
        (written("{i} {w} _ _ _ _ _ _ _ _"), ":1: the head is '_'"),
        ("I have 2 dogs\nWe saw 3 cats\n", ":1: this is raw text"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(mt.InputError, match=message):
        mt.loads(text)


def test_several_roots_go_under_a_wordless_one(tmp_path):
    expected = mt.Tree(["a", "b", ""], [2, 2, -1], ["ROOT", "P", "root"])
    text = "a\tN\t0\tROOT\nb\tV\t0\tP\n"
    assert mt.loads(text) == [expected.replace(tags=["N", "V", ""])]
    assert mt.loads(text, label_column="pos") == [expected.replace(node_labels=["N", "V", None])]
    for name, content in {"t.toks": "a b", "t.parents": "0 0", "t.rels": "ROOT P"}.items():
        (tmp_path / name).write_text(content)
    assert list(mt.read(tmp_path)) == [expected]


@pytest.mark.parametrize(
    ("column", "changes"),
    [
        ("UPOS", {"node_labels": TREE.tags, "tags": None}),
        ("xpos", {"node_labels": ["x1", "x2", "x3"]}),
        ("lemma", {"node_labels": ["l1", "l2", "l3"]}),
        ("feats", {"node_labels": ["_"] * 3}),
        ("deprel", {"node_labels": TREE.relations, "relations": None}),
    ],
)
def test_a_column_gives_node_labels_and_is_no_input(column, changes):
    text = "# label = pos\n" + written(CONLLU)
    assert mt.loads(text, label_column=column) == [TREE.replace(**changes)]


@pytest.mark.parametrize(("column", "cell"), [("upos", "{t}"), ("deprel", "{r}")])
def test_a_file_to_predict_gives_the_same_inputs(column, cell):
    (gold,) = mt.loads(written(CONLLU), label_column=column)
    blank = mt.loads(written(CONLLU.replace(cell, "_")), label_column=column)
    assert blank == [gold.replace(node_labels=[None] * 3)]


def test_a_label_column_that_is_no_tag():
    assert mt.loads("# mood = 4\n" + written(CONLLU), label_column="mood")[0].label == 4
    with pytest.raises(mt.InputError, match=r"no 'upso' here.*lemma, misc, upos"):
        mt.loads(written(CONLLU), label_column="upso")
    with pytest.raises(mt.InputError, match="made of HEAD"):
        mt.loads(written(CONLLU), label_column="head")


@pytest.mark.parametrize("tokens", ["sents.txt", "sentences.toks", "sentences.txt"])
@pytest.mark.parametrize(("parents", "line"), [("parents.txt", "3 3 0"), ("dparents.txt", "2 0")])
def test_token_files_by_other_names(tmp_path, tokens, parents, line):
    (tmp_path / tokens).write_text("Paint dries\n")
    (tmp_path / parents).write_text(line)
    for path in (tmp_path, tmp_path / tokens, tmp_path / parents):
        (tree,) = mt.read(path)
        assert (tree.words, len(tree)) == (["Paint", "dries"], len(line.split()))
