"""What is decided before a model of fields is built: leaks, the head, groups and the recipe."""

import random

import numpy as np
import pytest

import tf_mtree as mt
from tf_mtree.data.sizes import runs_of
from tf_mtree.heads.log_scores import spans_magnitudes
from tf_mtree.model.prepared import prepare


def trees(count, label, given, seed=0):
    rng = random.Random(seed)
    labels = [label(rng) for _ in range(count)]
    fields = ({"x": given(y, rng), "size": [rng.random(), rng.random()]} for y in labels)
    return [
        mt.Tree(parents=[-1, 0], fields=f, label=y) for f, y in zip(fields, labels, strict=True)
    ]


def time(rng):
    return rng.lognormvariate(0, 2)


def kind(rng):
    return rng.choice("abc")


@pytest.mark.parametrize(
    ("task", "label", "given"),
    [
        ("regress", time, lambda y, rng: [1000 * y * rng.uniform(0.9, 1.1), rng.random()]),
        ("classify", kind, lambda y, rng: [None, f"class {y}"]),
        ("classify", kind, lambda y, rng: [ord(y) + rng.random()] * 2),
    ],
)
def test_a_field_that_gives_the_label_stops_the_run(task, label, given):
    examples = trees(150, label, given)
    with pytest.raises(mt.InputError, match=r"field 'x' alone.*--drop 'x'.*--keep-fields 'x'"):
        prepare(task, train=examples)
    assert "x" in prepare(task, train=examples, keep_fields="y, x*").description.fields


@pytest.mark.parametrize(
    ("task", "count", "label", "given"),
    [
        ("classify", 14, kind, lambda y, rng: [y, y]),
        ("classify", 60, kind, lambda y, rng: [f"word {rng.randrange(200)}", None]),
        ("classify", 300, lambda rng: int(rng.random() < 0.01), lambda y, rng: ["a", "b"]),
        ("regress", 150, time, lambda y, rng: [y * rng.lognormvariate(0, 0.7), None]),
        ("regress", 150, time, lambda y, rng: [part := rng.uniform(0, 50), y - part]),
    ],
)
def test_few_examples_a_good_hint_or_a_sum_are_no_leak(task, count, label, given):
    assert "x" in prepare(task, train=trees(count, label, given)).description.fields


def test_only_positive_scores_with_a_long_tail_get_logarithms():
    rng = np.random.default_rng(0)
    times = rng.lognormal(0, 2, 300)
    assert spans_magnitudes(times) and spans_magnitudes(np.append(times, 0))
    assert not any(map(spans_magnitudes, (times - 1, rng.random(300), rng.integers(1, 6, 300))))
    examples = trees(60, time, lambda y, rng: ["a", "b"])
    narrow = [
        tree.replace(label=1 + tree.fields["size"][0] + tree.fields["size"][1]) for tree in examples
    ]
    for given, options, head in (
        (examples, {}, "LogScores"),
        (examples, {"find_log_scores": False}, "Scores"),
        (narrow, {}, "Scores"),
        (narrow, {"metric": "log-error"}, "LogScores"),
    ):
        assert (
            type(prepare("regress", train=given, **options).description.target.head).__name__
            == head
        )
    with pytest.raises(mt.InputError, match="needs positive scores"):
        prepare("regress", train=[t.replace(label=-t.label) for t in narrow], metric="log-error")


def test_the_errors_and_the_picks():
    head, truth = mt.heads.LogScores(0.0, 0.5), np.array([1.0, 4, 10, 30, 0])
    outputs = np.array([[2.0], [1], [10], [10], [0.5]])
    metrics = head.metrics(truth, outputs)
    assert (metrics["q_error"], metrics["mae"]) == pytest.approx((2, 4.9))
    assert metrics["log_error"] == pytest.approx(np.log(2 * 4 * 3) / 5)
    picks = head.group_metrics(truth, outputs, ["a", "a", 7, 7, None])
    assert picks == {"picked_over_best": pytest.approx((4 + 20) / (1 + 10))}
    assert head.group_metrics(truth, outputs, [None] * 5) == {}
    together = np.array([[0.0, 1], [1, 0]])
    alike, swapped = (
        head.group_loss(truth[:2], np.log(guess)[:, None], together) for guess in ([5, 20], [4, 1])
    )
    assert np.allclose(alike, 0) and np.all(swapped > 2)


def test_an_epoch_keeps_each_group_together():
    groups = np.random.default_rng(0).permutation([*range(10)] * 4 + [-1] * 10)
    order = np.concatenate(runs_of(np.arange(50), groups, most=8, batch_size=32))
    assert sorted(order) == [*range(50)]
    assert all(np.ptp(np.flatnonzero(groups[order] == group)) == 3 for group in range(10))


def test_the_bag_reads_the_words_of_a_text_field():
    examples = trees(90, kind, lambda y, rng: [f"on {rng.random()}", f"it is {y} {rng.random()}"])
    model = mt.TreeModel.from_examples(examples)
    blend, (batch, truth) = model.network.blend, next(iter(model.dataset(examples, batch_size=90)))
    first = {name: values[:60] for name, values in batch.items()}
    blend.fit_bag([blend.count(first)], truth[:60].numpy(), np.ones(60))
    assert np.mean(blend.scores(batch)[60:].numpy().argmax(1) == truth[60:]) > 0.8
