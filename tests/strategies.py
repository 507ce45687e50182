"""Random trees, for Hypothesis and for plain seeded tests."""

from hypothesis import strategies as st

import tf_mtree as mt


def random_parents(rng, size, arity=None):
    """Any shape, in any node order."""
    order = rng.sample(range(size), size)
    parents = [-1] * size
    for i in range(1, size):
        free = [node for node in order[:i] if arity is None or parents.count(node) < arity]
        parents[order[i]] = rng.choice(free)
    return parents


AWKWARD = [
    "null",
    "NA",
    "#",
    '"',
    "_",
    "1",
    "é",
    "日本",
    "a,b",
    "x;y",
    "'",
    "=1+1",
    "<b>",
    "8\xa01",
]
words = st.sampled_from(AWKWARD) | st.text("abcXYZ", min_size=1, max_size=4)


@st.composite
def trees(draw, words=words, most=9):
    size = draw(st.integers(1, most))
    parents = random_parents(draw(st.randoms(use_true_random=False)), size)
    each = {"min_size": size, "max_size": size}
    relations = draw(st.lists(st.sampled_from(["det", "obl", "ARG0"]), **each))
    return mt.Tree(draw(st.lists(words, **each)), parents, relations)
