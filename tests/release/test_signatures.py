"""Every call and command line that the first release took is still valid, and means the same."""

import ast
import copy
import json
from pathlib import Path

import pytest

from tests.release import public_api as api

GOLDEN = json.loads(Path(__file__).with_name("signatures.json").read_text(encoding="utf-8"))


def find(name):
    names = api.public_names()
    owner, _, member = name.rpartition(".")
    return names[name] if name in names else getattr(names[owner], member)


def test_names():
    assert set(GOLDEN["names"]) - api.public_names().keys() == set()


def test_calls():
    faults = {n: api.broken_calls(c, api.signature_of(find(n))) for n, c in GOLDEN["calls"].items()}
    assert {name: found for name, found in faults.items() if found} == {}


@pytest.mark.usefixtures("samples")
def test_attributes():
    holders = api.public_names() | api.instances()
    wanted = [(owner, name) for owner, names in GOLDEN["attributes"].items() for name in names]
    assert [(owner, name) for owner, name in wanted if not hasattr(holders[owner], name)] == []


def test_commands():
    assert api.broken_commands(GOLDEN["commands"], api.commands()) == []


@pytest.mark.parametrize(
    "name", [name for name in GOLDEN["names"] if name.startswith(("cells.", "layers."))]
)
def test_keywords_that_came_through_kwargs_arrive_with_their_defaults(name):
    """A signature cannot show this, so the objects are made."""

    def config(**keywords):
        return find(name)(*api.least_arguments(name), name="x", **keywords).get_config()

    forwarded = GOLDEN["calls"][name]["forwarded"]
    defaults = {key: ast.literal_eval(text) for key, text in forwarded.items() if text != api.ANY}
    assert config(**defaults, dtype="float32", trainable=True) == config()
    others = {"activation": "relu", "unit_forget_bias": True, "readout": "max", "dropout": 0.5}
    changes = {key: value for key, value in others.items() if key in forwarded}
    assert (changes | {"trainable": False}).items() <= config(**changes, trainable=False).items()


def test_constructors_name_all_but_the_arguments_of_every_keras_layer():
    hidden = {}
    for name in (name for name in GOLDEN["names"] if name.startswith(("cells.", "layers."))):
        named = api.signature_of(find(name))
        rest = (
            GOLDEN["calls"][name]["forwarded"].keys()
            - named["positional"]
            - named["keyword"].keys()
        )
        hidden[name] = rest - {"name", "dtype", "trainable"}
    assert {name: rest for name, rest in hidden.items() if rest} == {}


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda a, b=1, *, c=2, **kwargs: 0, None),
        (lambda a, b=1, new=0, *, c=2, d=3, newer=0: 0, None),
        (lambda a=0, b=1, c=2, d=3: 0, None),
        (lambda a, *, c=2, **kwargs: 0, "b is no longer argument 2"),
        (lambda a, new=0, b=1, *, c=2, **kwargs: 0, "b is no longer argument 2"),
        (lambda a, b=1, **kwargs: 0, "c is gone"),
        (lambda a, b=1, *, c=2: 0, "d is gone"),
        (lambda a, b=0, *, c=2, **kwargs: 0, "default of b"),
        (lambda a, b, *, c=2, **kwargs: 0, "default of b"),
        (lambda a, b=1, *, c=2, d=4: 0, "default of d"),
        (lambda a, b=1, *, c=2, new, **kwargs: 0, "new is new and required"),
    ],
)
def test_the_check_of_calls_tells_growth_from_breakage(function, fault):
    old = api.parameters(lambda a, b=1, *, c=2, **kwargs: 0) | {"forwarded": {"d": "3"}}
    found = api.broken_calls(old, api.parameters(function))
    assert fault in found[0] if fault else not found


@pytest.mark.parametrize(
    ("name", "change", "breaks"),
    [
        ("tune --method", {"choices": ["random", "bayesian", "hyperband", "new"]}, False),
        ("tune --method", {"choices": ["random"]}, True),
        ("export --max-nodes", {"default": 10}, True),
        ("export --out", {"required": True}, True),
        ("export --new", {"required": False}, False),
        ("export <2>", {"required": True}, True),
        ("export --xla", None, True),
    ],
)
def test_the_check_of_commands_tells_growth_from_breakage(name, change, breaks):
    new = copy.deepcopy(GOLDEN["commands"])
    entry = new.pop(name, {})
    new |= {name: entry | change} if change else {}
    assert bool(api.broken_commands(GOLDEN["commands"], new)) == breaks
