"""A search for near-duplicates after `--copies`, under the default recipe."""

import pytest
import tensorflow as tf

import tf_mtree as mt

BODY = "{ r.count += n; return r.file.Close() }"


@pytest.mark.slow
def test_methods_with_equal_bodies_score_1(tmp_path):
    methods = [f"func (r *T{n}) F{n}(n int) int {{ return r.v{n}(n) * {n} }}" for n in range(30)]
    methods += [f"func (r *Reader) Close(n int) error {BODY}", f"func (r W) Shut(n N) E {BODY}"]
    (code := tmp_path / "a.go").write_text("\n".join(["package p", *methods]))
    mt.train("similarity", tmp_path / "run", train=code, functions=True, copies=True, epochs=1)
    run = mt.Run(tmp_path / "run")
    (pair,) = run.nearest(code, min_score=0.9999)
    assert (pair["a"]["id"], pair["b"]["id"]) == ("Close", "Shut")
    (group,) = run.duplicates(code, min_nodes=1, min_score=0.9999)
    assert [member["id"] for member in group["members"]] == ["Close", "Shut"]
    # Names that training never met still differ.
    unseen = run.embed([f"func f() {{ {name}(1) }}" for name in ("alpha", "omega")])
    assert unseen[0] @ unseen[1] < 0.99
    a, b = map(mt.transforms.abstract_code, list(run.read(code))[:2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="bodies=True"):
        run.model.predict(mt.dataset([mt.Pair(a, b)]))
