"""Models of molecules and formulas, by every route."""

import json
import random

import numpy as np
import pytest
from rdkit import Chem

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json
from tf_mtree.model.prepared import prepare
from tf_mtree.serving.service import BadInstance, Question, Service

pytestmark = pytest.mark.slow

GROUPS = ["C", "CC", "O", "N", "C(=O)", "c1ccc(cc1)", "C1CCC(CC1)", "C(O)", "C(F)"]
SAME = ["OC(=O)c1ccccc1", "C1=CC=CC=C1C(O)=O"]


def molecules(count):
    """SMILES, each with its number of oxygen atoms."""
    rng = random.Random(0)
    texts = ("C" + "".join(rng.choices(GROUPS, k=rng.randint(1, 6))) for _ in range(count))
    return [(text, text.count("O")) for text in texts]


def table(path, header, rows):
    path.write_text("\n".join([header, *(f"{text},{label}" for text, label in rows)]))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    train, dev = (table(folder / name, "smiles,score", rows) for name, rows in SPLITS.items())
    mt.train("regress", folder / "run", train=train, dev=dev, epochs=20)
    return mt.Run(folder / "run")


SPLITS = {"train.csv": molecules(300)[:250], "dev.csv": molecules(300)[250:]}


def test_the_default_learns_to_count_atoms_from_a_table_with_no_flag(run):
    assert run.config["parser"]["name"] == "smiles" and run.description.settings.rounds
    metrics = read_json(run.folder / "metrics.json")
    assert metrics["dev"]["mse"] < 0.1 * metrics["dev"]["mean_mse"]


def test_every_route_gives_each_smiles_of_a_molecule_one_prediction(run, tmp_path, mtree):
    items = [*SAME, {"SMILES": SAME[1]}]
    scores = [found["score"] for found in run.predict(items)]
    for name, text in {"new.csv": "id,smiles\n1,", "new.txt": ""}.items():
        (tmp_path / name).write_text(text + SAME[1])
        scores.append(json.loads(mtree("predict", run.folder, tmp_path / name))["score"])
    scores += [*run.model.predict(mt.Parser(name="smiles").parse(SAME), verbose=0)[:, 0]]
    service = Service(mt.export(run, tmp_path / "export").parent)
    good, bad = service.answer([Question(items, False), Question(["CCO", "C1CC"], False)])
    scores += [found["score"] for found in good]
    assert len(scores) == 10 and np.ptp(scores) < 1e-4
    assert isinstance(bad, BadInstance) and bad.position == 1 and "unclosed ring" in bad.cause
    assert "OH" in mtree("explain", run.folder, tmp_path / "new.txt")
    assert "aromatic" in mtree("show", tmp_path / "new.csv", "--run", run.folder)


def test_two_smiles_of_a_molecule_stay_on_one_side_of_the_split(tmp_path):
    rows = molecules(40)
    rows += [(Chem.MolToSmiles(Chem.MolFromSmiles(text), rootedAtAtom=1), n) for text, n in rows]
    corpus = prepare("regress", train=table(tmp_path / "a.csv", "smiles,score", rows)).corpus
    assert corpus.dev and not {*corpus.dev} & {*corpus.train}


def test_a_chain_or_ready_trees_take_smiles_too(tmp_path):
    file = table(tmp_path / "a.csv", "smiles,score", molecules(20))
    for options in ({"train": file, "structure": "sequence"}, {"train": list(mt.read(file))}):
        (tree,) = prepare("regress", **options).description.reading.examples(["OCC"])
        assert tree.tokens == ("CH3", "CH2", "OH")


def test_an_acid_is_no_leak_and_a_model_of_open_chains_takes_a_ring():
    ends = {"C(=O)O": "acid", "C=O": "other"}
    texts = {"C" * size + end: label for size in range(1, 21) for end, label in ends.items()}
    parser = mt.Parser(name="smiles")
    trees = [
        t.replace(label=x) for t, x in zip(parser.parse([*texts]), texts.values(), strict=True)
    ]
    model = mt.TreeModel.from_examples(trees, members=2, **TINY)
    assert model.predict(parser.parse(["c1ccccc1"]), verbose=0).sum() == pytest.approx(1)


def test_a_run_remembers_that_its_text_is_formulas(tmp_path, mtree):
    rows = [(f"(x+{n})*{name}(x^{n})", name) for n in range(15) for name in ("sin", "ln")]
    file, out = table(tmp_path / "a.csv", "text,label", rows), tmp_path / "run"
    train = ("train", "classify", "--train", file, "--out", out, "--epochs", 1, *TINY_OPTIONS)
    assert "--parser formula" in mtree(*train, fails=True)
    mtree(*train, "--parser", "formula")
    found = list(mt.Run(out).predict(["(x+1)*ln(x^2)", {"text": "((x + 1) * ln(x**2))"}]))
    assert found[0]["probabilities"] == pytest.approx(found[1]["probabilities"])
    with pytest.raises(mt.InputError, match=r"example 1: this `.` is never closed"):
        list(mt.Run(out).predict(["x", "ln(x"]))
