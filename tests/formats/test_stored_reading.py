"""A reading is settled on the training file, and then takes other files and Python's values."""

import json
import sys

import pyarrow
import pyarrow.parquet
import pytest

import tf_mtree as mt
from tests.samples import python
from tf_mtree.formats.stored_reading import Reading

WORDS = {"name": "words"}
TITLES = "title,text,topic,label\nSo good,Long story,film,pos\n"
CONLLU = "1\tDogs\t_\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n2\tbark\t_\tVERB\tVBP\t_\t0\troot\t_\t_\n"


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def settled(file):
    def settle(name, text, **flags):
        reading = Reading(parser=WORDS, **flags).settled(file(name, text))
        assert Reading.from_json(json.loads(json.dumps(reading.to_json()))) == reading
        return reading

    return settle


def seen(examples):
    return [(" ".join(tree.words), tree.label) for tree in examples]


def test_it_finds_the_format_and_the_columns(settled):
    reading = settled("a.txt", "ID;Sentence;Class\n1;So good;pos\n")
    assert (reading.format, reading.columns) == ("table", ("Sentence",))
    assert reading.label_column == "Class"


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("b.csv", "text,label,title,topic\nNo,neg,Too dull,book\n", "book"),
        ("b.csv", "text,label,title\nNo,neg,Too dull\n", None),
        ("b.tsv", "Title\nToo dull\n", None),
        ("b.jsonl", '{"text": "No", "title": "Too dull", "topic": "book", "label": 1}', "book"),
        ("b.txt", "Too dull\n", None),
        ("b.txt", "# label = book\n(S (A Too) (B dull))\n", "book"),
        ("b.csv", "tree,topic\n( Too dull ),book\n", "book"),
        ("b.jsonl", '{"tokens": ["Too", "dull"], "parents": [1, -1], "label": "book"}', "book"),
    ],
)
def test_another_kind_of_file_overrides_only_what_it_must(settled, file, name, text, label):
    reading = settled("a.csv", TITLES, columns=("title",), label_column="topic")
    assert seen(reading.read(file(name, text))) == [("Too dull", label)]


def test_parquet_and_flags(settled, tmp_path):
    reading, path = settled("a.csv", TITLES, columns=("title",)), tmp_path / "b.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": ["No"], "title": ["Dull"]}), path)
    assert seen(reading.read([path, path], columns=[], format=None)) == [("Dull", None)] * 2
    assert seen(reading.read(path, columns=["text"])) == [("No", None)]


@pytest.mark.parametrize(("name", "text"), [("b.csv", "text\nNo\n"), ("b.json", '{"text": "No"}')])
def test_no_other_text_column_stands_in_for_a_chosen_one(settled, file, name, text):
    with pytest.raises(mt.InputError, match=r":1: .*trained on 'title'.*--column text"):
        list(settled("a.csv", TITLES, columns=("title",)).read(file(name, text)))
    usual = settled("a.csv", "sentence,label\nYes,pos\n")
    assert seen(usual.read(file(name, text))) == [("No", None)]


def test_a_forced_format_holds_for_files_of_the_same_kind(settled, file):
    reading = settled("a.csv", "one, two\n", format="text")
    assert seen(reading.read(file("b.csv", "text,label\n"))) == [("text , label", None)]
    assert seen(reading.read(file("b.mrg", "(1 a)"))) == [("a", 1)]


def test_the_encoding_is_not_forced_on_json(file, tmp_path):
    (tmp_path / "a.csv").write_bytes("text\ncafé\n".encode("cp1252"))
    reading = Reading(encoding="cp1252", parser=WORDS).settled(tmp_path / "a.csv")
    for path in (tmp_path / "a.csv", file("b.jsonl", '{"text": "café"}')):
        assert seen(reading.read(path)) == [("café", None)]


@pytest.mark.parametrize(("column", "blank"), [("deprel", "relations"), ("UPOS", "tags")])
def test_a_tagger_never_gets_its_answer(settled, file, column, blank):
    reading, (gold,) = settled("a.conllu", CONLLU, label_column=column), mt.loads(CONLLU)
    mt.write([gold], ready := file("b.jsonl", ""))
    for known in (reading, Reading(label_column=column)):
        given = [
            *known.examples([gold, CONLLU]),
            *known.read(ready),
            *known.read(file("c", CONLLU)),
        ]
        assert {t.replace(node_labels=None) for t in given} == {gold.replace(**{blank: None})}


def test_strings_are_read_as_the_training_cells_were(settled):
    text = settled("a.csv", TITLES, columns=("title",))
    items = ["( sigh )", {"title": "Dull", "text": "No"}]
    assert seen(text.examples(items)) == [("( sigh )", None), ("Dull", None)]
    trees = settled("a.mrg", "(1 (1 a) (1 b))")
    assert seen(trees.examples(["(2 (1 c) (1 d))", "So good"])) == [("c d", 2), ("So good", None)]
    (pair,) = settled("a", "#\ta\t( not b )\n").examples([("a", "( not b )")])
    assert pair.b == mt.logic.parse_formula("( not b )")
    code = settled("a.py", "x = 1")
    assert code.examples(["y"]) == mt.loads("y", "python")
    with pytest.raises(mt.InputError, match="example 1: the input is empty"):
        text.examples(["a", " "])


def test_nested_values_are_read_as_in_training(settled, file):
    reading = settled("a.jsonl", '{"text": "a", "replies": [{"text": "b"}], "label": 1}')
    value, tree = {"text": "c"}, mt.from_json({"text": "c"})
    assert reading.examples([value, json.dumps(value), [value], tree]) == [tree] * 4
    assert list(reading.read(file("b.jsonl", json.dumps(value)))) == [tree]
    mt.write([tree], ready := file("c.jsonl", ""))
    assert list(reading.read(ready)) == [tree]


def test_transforms_are_applied_to_all_that_is_read(file):
    reading, (tree,) = Reading(transforms=("chain",)), mt.loads("( a b c )")
    assert list(reading.read(file("a", "( a b c )"))) == [mt.transforms.chain(tree)]
    assert reading.examples([mt.Pair(tree, tree, 1)])[0].b == mt.transforms.chain(tree)
    for config in ({"transforms": ["np"]}, {"newer": 1}):
        with pytest.raises(mt.InputError):
            Reading.from_json(config)


def test_another_version_of_the_parser_s_model_is_refused(file, tmp_path):
    (tmp_path / "model/parser").mkdir(parents=True)
    file("model/parser/model", "old weights")
    parser = {"name": f"spacy:{tmp_path / 'model'}"}
    stored = Reading(parser=parser).settled(file("a.csv", TITLES)).to_json()
    file("model/parser/model", "new weights")
    assert len(Reading.from_json(stored).examples(mt.loads("(1 a)"))) == 1
    with pytest.raises(mt.InputError, match=f"trained on parses of .* {stored['parser_version']}"):
        Reading.from_json(stored).examples(["So good"])


@pytest.mark.slow
def test_a_stored_name_gets_no_module_imported():
    pytest.importorskip("spacy")
    with pytest.raises(mt.InputError, match="cannot load 'tree_sitter_python'"):
        sys.modules.pop("tree_sitter_python", None)
        Reading(parser={"name": "spacy:tree_sitter_python"}).examples(["So good"])
    assert "tree_sitter_python" not in sys.modules


def test_it_imports_no_tensorflow():
    code = "import sys, tf_mtree.formats.stored_reading; print('tensorflow' in sys.modules)"
    assert python(code) == "False\n"
