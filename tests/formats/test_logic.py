"""Files of formulas give what `parse_formula` does."""

import random

import pytest

import tf_mtree as mt


def formula(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["a", "b", "nora"])
    if rng.random() < 0.3:
        return f"( not {formula(rng, depth - 1)} )"
    return (
        f"( {formula(rng, depth - 1)} ( {rng.choice(['and', 'or'])} {formula(rng, depth - 1)} ) )"
    )


def test_formulas_that_share_a_shape_whole_or_damaged():
    rng, texts, expected = random.Random(0), [], []
    for _ in range(2000):
        words = formula(rng, 3).split()
        if rng.random() < 0.4:
            words[rng.randrange(len(words))] = rng.choice(["(", ")", "not", "or", "a", ""])
        texts.append(" ".join(words))
        try:
            expected.append(mt.logic.parse_formula(texts[-1]))
        except mt.InputError:
            continue
    errors = []
    pairs = mt.loads(
        "".join(f"#\t{text}\ta\n" for text in texts), "logic", on_invalid=errors.append
    )
    assert [(pair.a, pair.a.levels) for pair in pairs] == [(tree, tree.levels) for tree in expected]
    assert 300 < len(errors) == len(texts) - len(expected)


@pytest.mark.parametrize("row", ["#,( not a ),b", "#;( not a );b;", '"#"\t"( not\xa0a )"\t"b"'])
def test_the_corpus_as_a_spreadsheet_saves_it(row):
    assert mt.loads(f"{row}\n" * 2) == mt.loads("#\t( not a )\tb\n" * 2)
