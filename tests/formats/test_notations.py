"""SMILES and infix formulas as trees."""

import ast
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import Descriptors

import tf_mtree as mt
from tf_mtree.formats.notations.formula import formula_tree
from tf_mtree.formats.notations.smiles import smiles_tree
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.splits.key import InputKey

MOLECULES = [
    "CC(=O)Oc1ccccc1C(=O)O",
    "C[C@H]1O[C@@H](n2cnc3c(N)ncnc32)[C@H](O)[C@@H]1O",
    "C[C@H]1CC[C@@H](O)CC1",
    "C/C=C/C=C\\C(=O)[O-].[Na+]",
    "C12C3C4C1C5C2C3C45",
    "Cl.Cl.NCCN",
    "[13CH3]C([2H])O",
    "O",
]


def nested(text):
    """A formula's tree as an S-expression."""
    tree = formula_tree(text)
    children = tree.children()

    def written(node):
        inner = " ".join(map(written, children[node]))
        return f"({tree.tokens[node]} {inner})" if inner else tree.tokens[node]

    return written(tree.root)


def test_a_molecule_is_rooted_at_its_centre_and_a_ring_is_closed_by_an_extra_edge():
    tree = smiles_tree("OCC")
    assert (tree.tokens, tree.parents) == (("CH3", "CH2", "OH"), (1, -1, 1))
    ring = smiles_tree("C1=CC=CC=C1")
    assert ring.tokens == ("cH",) * 6 and [edge[2] for edge in ring.extra_edges] == ["aromatic"]


def test_the_atoms_shares_add_up_and_each_atom_knows_the_molecules_ion_class():
    molecule, fields = Chem.MolFromSmiles("NCC(=O)O"), smiles_tree("NCC(=O)O").fields
    assert fields["polar_area"] == (26.02, 0, 0, 17.07, 20.23)
    assert sum(fields["logp"]) == pytest.approx(Descriptors.MolLogP(molecule), abs=0.003)
    assert sum(fields["refractivity"]) == pytest.approx(Descriptors.MolMR(molecule), abs=0.003)
    assert fields["ion_class"] == ("acid and base",) * 5
    assert smiles_tree("CCO").fields["ion_class"] == ("neutral",) * 3


@pytest.mark.parametrize("smiles", MOLECULES)
def test_every_smiles_of_a_molecule_gives_one_tree_with_all_its_bonds(smiles):
    molecule, tree = Chem.MolFromSmiles(smiles), smiles_tree(smiles)
    others = [*Chem.MolToRandomSmilesVect(molecule, 10, randomSeed=1)]
    others += [
        Chem.MolToSmiles(molecule, kekuleSmiles=True),
        Chem.MolToSmiles(Chem.AddHs(molecule)),
    ]
    for atom in molecule.GetAtoms():
        atom.SetAtomMapNum(atom.GetIdx() + 1)
    assert all(smiles_tree(other) == tree for other in [*others, Chem.MolToSmiles(molecule)])
    bonds = [name for name in tree.relations if name not in ("root", "part")]
    assert len(bonds) + len(tree.extra_edges) == molecule.GetNumBonds()


def test_stereo_charges_isotopes_and_further_parts_tell_molecules_apart():
    texts = ["CC(N)C(=O)O", "C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "[13CH3]C(N)C(=O)O"]
    texts += ["CC([NH3+])C(=O)[O-]", "CC(N)C(=O)O.Cl", "CC(N)C(=O)O.Cl.Cl", "CC=CC", "C/C=C/C"]
    texts += ["C/C=C\\C", "C[C@H]1CC[C@@H](O)CC1", "C[C@H]1CC[C@H](O)CC1", "CC1CCC(O)CC1"]
    texts += ["N[Pt@SP1](N)(Cl)Cl", "N[Pt@SP2](N)(Cl)Cl", "[Fe+2]", "[Fe+3]", "[CH3]", "C"]
    trees = list(map(smiles_tree, texts))
    key = InputKey(fields=tuple({name for tree in trees for name in tree.fields}))
    assert len(set(key.of(trees))) == len(texts)
    assert smiles_tree("N[C@@H](C)C(=O)O").fields["stereo"][1] == "S"  # L-alanine.
    salt = smiles_tree("[Na+].[Cl-]")
    assert (sorted(salt.tokens), salt.parents) == ([".", "Cl-", "Na+"], (2, 2, -1))


@pytest.mark.parametrize(
    ("smiles", "cause"),
    [
        ("CC(C", r"parenthes.*\n +CC\(C\n {6}\^"),
        ("CCXC", r"syntax error.*\n +CCXC\n {6}\^"),
        ("C1CC", "unclosed ring"),
        ("CC(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        ("CC O", r"no spaces.*\n +CC O\n {6}\^"),
        ("CCé", "special characters"),
        ("CC=[C@]=CC", "allene"),
        ("C" * 1001, "1,000 atoms"),
        ("C" * 10_001, "10,000 characters"),
    ],
    ids=range(10),
)
def test_a_bad_smiles_is_refused_at_its_place(smiles, cause, capfd):
    text, errors = f"smiles,label\nCCO,a\n{smiles},b\nCN,c", []
    with pytest.raises(mt.InputError, match=f"^<string>:3: .*{cause}"):
        mt.loads(text)
    assert [tree.label for tree in mt.loads(text, on_invalid=errors.append)] == ["a", "c"]
    assert len(errors) == 1 and not capfd.readouterr().err


def test_a_column_named_smiles_needs_no_flag():
    ethanol, salt = smiles_tree("CCO"), smiles_tree("[Na+].[Cl-]")
    for text in (
        "name,SMILES\nx,OCC\ny,[Na+].[Cl-]",
        '{"smiles": "OCC"}\n{"smiles": "[Cl-].[Na+]"}',
    ):
        assert mt.loads(text) == mt.loads(text, parser="stanza") == [ethanol, salt]
    assert mt.loads("smiles_a,smiles_b\nOCC,[Na+].[Cl-]") == [mt.Pair(ethanol, salt)]
    assert mt.loads("drug_smiles,y\nOCC,1", columns="drug_smiles") == [ethanol]
    assert mt.loads("smiles,y\nOCC,1", parser="words")[0].tokens == ("OCC",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - c", "(- (- a b) c)"),
        ("a/b*c + 1.5e-3", "(+ (* (/ a b) c) 1.5e-3)"),
        ("-x^2", "(- (^ x 2))"),
        ("2**3**x", "(^ 2 (^ 3 x))"),
        ("2^-x*3", "(* (^ 2 (- x)) 3)"),
        ("((x))", "x"),
        ("2×x − 1 ≤ π", "(<= (- (* 2 x) 1) π)"),
        # Maple
        ("int(sin(x)/x, x = 0..1/2)", "(int (/ (sin x) x) (= x (.. 0 (/ 1 2))))"),
        ("not a <> b and c or d", "(or (and (not (!= a b)) c) d)"),
        ("x -> 2^n!*a[i, 1]", "(-> x (* (^ 2 (! n)) (index a i 1)))"),
        ("(D@@2)(f)(0)", "(call (call (@@ D 2) f) 0)"),
        ("hypergeom([1], [], diff(_C1, x$2))", "(hypergeom ([] 1) [] (diff _C1 ($ x 2)))"),
        # SymPy
        ("Piecewise((x, (x < 1) & ~p | q))", "(Piecewise (() x (| (& (< x 1) (~ p)) q)))"),
        (
            "Mul(Symbol('x', real=True), Tuple((1,)))",
            "(Mul (Symbol 'x' (= real True)) (Tuple (() 1)))",
        ),
        # Spreadsheets
        ("=-A1^2^3", "(^ (^ (- A1) 2) 3)"),
        ('=A1+5%&"a""(b"<>B$2', '(!= (& (+ A1 (% 5)) "a""(b") B$2)'),
        ("=sum('My 1'!$A$1:B2; Data!C:C)", "(SUM (: 'My 1'!$A$1 B2) (: Data!C C))"),
        ("=IF(Sales[[#All],[Net pay]],,#N/A)", "(IF Sales[[#All],[Net pay]]  #N/A)"),
        ("=STDEV.S({1,2;3,4})*PI()", "(* (STDEV.S ({} 1 2 ; 3 4)) PI)"),
        ("SUM($A$1:B2)", "(SUM (: $A$1 B2))"),
    ],
)
def test_a_formula_has_the_precedence_of_its_dialect(text, expected):
    assert nested(text) == expected


_SIGNS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "Pow": "^", "USub": "-", "Mod": "%"}
_FORMULAS = st.recursive(
    st.sampled_from(["x", "2", "0.5"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["{}+{}", "{}-{}", "{}*{}", "{}/{}", "{}**{}", "{}%{}", "-{}", "({})", "f({},{})"]
        ),
        inner,
        inner,
    ),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(_FORMULAS)
def test_a_formula_is_parsed_as_python_parses_it(text):
    def written(node):
        if isinstance(node, ast.Name | ast.Constant):
            return ast.unparse(node)
        if isinstance(node, ast.Call):
            return f"(f {' '.join(map(written, node.args))})"
        sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        return f"({_SIGNS[type(node.op).__name__]} {' '.join(map(written, sides))})"

    assert nested(text) == written(ast.parse(text, mode="eval").body)


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("2x + 1", 1, "product needs"),
        ("(a)(b)", 3, "product needs"),
        ("x² + 1", 1, "expected an operator"),
        ("1 + * 2", 4, "expected a number"),
        ("f(1,,2)", 4, "expected a number"),
        ("1 + sin(x", 7, "never closed"),
        ("(1 + 2]", 6, "closes nothing"),
        ("1 +", 3, "ends early"),
        ("1,5 * x", 1, "with a point"),
        ("=ROUND(1,5; 0)", 10, "with a point"),
        ('=A1 & "open', 6, "expected a number"),
    ],
)
def test_a_bad_formula_is_refused_at_its_place(text, column, cause):
    with pytest.raises(mt.InputError, match=f"^<string>:2: .*{cause}") as error:
        mt.loads(f"x + 1\n{text}", parser="formula")
    assert str(error.value).splitlines()[1:] == [f"    {text}", f"    {' ' * column}^"]


def test_any_text_gives_a_tree_or_an_input_error():
    rng, parts = random.Random(0), [*"()[]{},;+-*^!%=<:$.'\"#x1 ", "f(", "not ", "A1"]
    texts = ["".join(rng.choices(parts, k=rng.randint(0, 7))) for _ in range(3000)]
    found = mt.Parser(name="formula").try_parse(texts + [f"={text}" for text in texts])
    assert {type(each) for each in found} == {mt.Tree, mt.InputError}


def test_deep_and_long_formulas_are_read_and_nothing_is_evaluated():
    count = 5000
    assert formula_tree("f(" * count + "-" * count + "x" + ")" * count).height == 2 * count
    assert len(formula_tree("9^" * count + "9" * count)) == 2 * count + 1
    assert nested("__import__('os')") == "(__import__ 'os')"
    with pytest.raises(mt.InputError, match="1,000,000 characters"):
        formula_tree("1+" * 500_000 + "1")


@pytest.mark.parametrize(
    ("parser", "column", "texts"),
    [
        ("formula", "formula", ["(x + 1)", "(f(a, b) - 2)", "[1, 2]", "{x, y}", "g(x)"]),
        ("formula", "expression", ["[[1, 2], [3, 4]]", "sin(x)", "f(g(x), y)"]),
        ("smiles", "smiles", ["[Na+].[Cl-]", "[13CH4]", "N#N"]),
    ],
)
def test_a_notation_is_taken_for_no_other_format(parser, column, texts):
    trees, rows = mt.Parser(name=parser).parse(texts), [{column: text} for text in texts]
    files = [
        "\n".join(texts),
        "\n".join([column, *texts]),
        "\n".join([f"{column},note", *(f'"{text}",1' for text in texts)]),
        "\n".join(json.dumps(row | {"more": {"a": 1}}) for row in rows),
        json.dumps(rows, indent=1),
        "\n".join(json.dumps({"tokens": t.tokens, "parents": t.parents}) for t in trees),
    ]
    for text in files:
        assert [t.tokens for t in mt.loads(text, parser=parser)] == [t.tokens for t in trees]
    reading = Reading(parser={"name": parser})
    assert reading.examples(texts) == reading.examples(rows) == trees


@pytest.mark.parametrize("parser", [None, "stanza", "spacy"])
@pytest.mark.parametrize(
    ("texts", "flag"),
    [
        (MOLECULES, "smiles"),
        (["CCO"], "smiles"),
        (["x^2 + 1", "2*sin(x)", "x"], "formula"),
        (["=SUM(A1:A9)*2"], "formula"),
        (["price * qty", "net + tax", "a - b", "rate*days", "total = net + 1"], "formula"),
    ],
)
def test_a_notation_is_not_sent_to_a_parser_of_sentences(texts, flag, parser):
    for text, line in (
        ("\n".join(texts), 1),
        ("\n".join(["text,y", *(f"{t},1" for t in texts)]), 2),
    ):
        with pytest.raises(mt.InputError, match=f"^<string>:{line}: .*--parser {flag}"):
            mt.loads(text, parser=parser)
    with pytest.raises(mt.InputError, match=f"^example 0: .*--parser {flag}"):
        Reading().examples(texts)
    assert len(mt.loads("\n".join(texts), parser="words")) == len(texts)


@pytest.mark.parametrize(
    "text",
    [
        *("NO", "CO2", "B2B", "ICON", "CNBC", "SOS", "cocoon", "well-made", "10/10", "A+", "f**k"),
        *("good and cheap", "not bad!", "Great (5/5)", "2024-01-05", "cheap + good"),
        *("I think x^2 is fine", "<3", "love = pain", "C++", "C#", "5*", "100", "(555) 123-4567"),
    ],
)
def test_short_sentences_are_taken_for_no_notation(text):
    with pytest.raises(mt.InputError, match="this is raw text"):
        Reading().examples([text])
