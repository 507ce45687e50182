"""`unfamiliar` by every route, and `shares` from an export and its servers."""

import json
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.serving.stand_in import ask, assert_alike, standing_in
from tests.serving.test_server import running
from tf_mtree.serving.service import Question, Service

pytestmark = pytest.mark.slow

MAKER = Path(__file__).parents[2] / "examples/make_plans.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path(str(MAKER), run_name="__main__")
    options = {"columns": ["plan.Plan"], "children": "Plans", "label_column": "ms", "epochs": 2}
    mt.train("regress", folder / "run", train=folder / "plans.jsonl", units=8, **options)
    return mt.Run(folder / "run")


@pytest.fixture(scope="module")
def version(run):
    return mt.export(run, run.folder.parent / "plans")


def row(rows, sort=False):
    scan = {"Node Type": "Seq Scan", "Relation Name": "parts", "Plan Rows": rows, "Total Cost": 20}
    plan = {"Node Type": "Hash Join", "Plan Rows": 500, "Total Cost": 50, "Plans": [scan, scan]}
    plan = (
        {"Node Type": "Sort", "Plan Rows": 5, "Total Cost": 60, "Plans": [plan]} if sort else plan
    )
    return {"plan": [{"Plan": plan}]}


ROWS = [row(1000), row(1e9, sort=True)]


def test_the_run_the_command_and_the_saved_model_name_the_reason(run, tmp_path, mtree):
    usual, odd = run.predict(ROWS)
    (reason,) = odd["unfamiliar"]
    assert "unfamiliar" not in usual and reason.startswith("Plan Rows is 1e9; training had at most")
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    lines = map(json.loads, mtree("predict", run.folder, tmp_path / "new.jsonl").splitlines())
    assert [line.get("unfamiliar") for line in lines] == [None, [reason]]
    saved = keras.saving.load_model(run.folder / "model.keras", compile=False)
    assert saved.description.domain == run.description.domain


def test_a_client_gives_the_reasons_and_the_shares(run, version):
    with standing_in(version) as backend:
        found = mt.Client(version).predict(ROWS, backend.url, shares=True)
    both = zip(run.predict(ROWS), ROWS, strict=True)
    assert_alike(found, [own | {"shares": run.shares(item).tolist()} for own, item in both])


def test_the_server_gives_shares_only_to_who_asks(run, version, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    service = Service(version)
    plain, asked = service.answer([Question(ROWS), Question(ROWS[::-1], shares=True)])
    assert [len(own.get("shares", ())) for own in plain + asked] == [0, 0, 4, 3]
    with running(service) as url:
        status, answer = ask(url, *ROWS, shares=True)
    assert status == 200 and "unfamiliar" in answer["predictions"][1]
    for own, item in zip(answer["predictions"], ROWS, strict=True):
        np.testing.assert_allclose(own["shares"], run.shares(item), rtol=1e-4)
        assert sum(own["shares"]) == pytest.approx(own["score"], rel=1e-4)


def test_the_signature_pads_the_shares_with_zeros(version):
    inputs = mt.Client(version).rest_body(ROWS, "shares")["inputs"]
    loaded = tf.saved_model.load(str(version))
    shares = loaded.signatures["shares"](**{k: tf.constant(x) for k, x in inputs.items()})["shares"]
    assert (shares.numpy() > 0).tolist() == [[True, True, True, False], [True] * 4]
