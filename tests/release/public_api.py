"""Describes the public API as plain data, and finds what a later description breaks."""

import argparse
import importlib
import inspect
import json
from pathlib import Path
from unittest import mock

import keras

import tf_mtree as mt
from tf_mtree.cli.main import run

ANY = "?"  # The default of a keyword that is optional, and whose value is decided further on.
_LAYER = dict.fromkeys(("name", "dtype", "trainable"), ANY)
_RESULTS = {"format_version", "tf_mtree", "task", "target", "layout", "parser", "data_sha256"}


def public_names():
    """Everything that a module lists in `__all__`, by its dotted name."""
    modules = {name: getattr(mt, name) for name in ("layers", "cells", "transforms", "logic")}
    modules["builders"] = importlib.import_module("tf_mtree.builders")
    found = {name: getattr(mt, name) for name in mt.__all__}
    for prefix, module in modules.items():
        found |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return found


def parameters(function):
    """The arguments that can be given by position and by keyword only, with their defaults."""
    found = {"positional": {}, "keyword": {}, "rest": ""}
    for name, p in inspect.signature(function).parameters.items():
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            found["rest"] += "*" if p.kind == p.VAR_POSITIONAL else "**"
        elif name != "self":
            kind = "keyword" if p.kind == p.KEYWORD_ONLY else "positional"
            found[kind][name] = None if p.default is p.empty else repr(p.default)
    return found


def signature_of(value):
    """A class is called through `__init__`: Keras' `__new__` would hide its arguments."""
    return parameters(value.__init__ if inspect.isclass(value) else value)


def broken_calls(old, new):
    """How a call that fitted the parameters `old` could fail, or change, under `new`."""
    faults, order = [], list(new["positional"])
    named = new["positional"] | new["keyword"]
    takes_keywords, takes_positions = len(new["rest"]) >= 2, len(new["rest"]) % 2
    for place, name in enumerate(old["positional"]):
        if not (order[place] == name if place < len(order) else takes_positions):
            faults.append(f"{name} is no longer argument {place + 1}")
    if len(old["rest"]) % 2 and not takes_positions:
        faults.append("*args is gone")
    forwarded = old.get("forwarded", {})
    before = forwarded | old["positional"] | old["keyword"]
    for name, default in before.items():
        if name not in named:
            # A keyword may move into **kwargs only where it always came through there.
            if not (takes_keywords and (name in forwarded or takes_positions)):
                faults.append(f"{name} is gone")
        elif default is not None and (named[name] is None or default not in (ANY, named[name])):
            faults.append(f"the default of {name} was {default}, and is {named[name]}")
    required = [name for name, default in named.items() if default is None]
    return faults + [f"{name} is new and required" for name in required if name not in before]


def commands():
    """The arguments of each command, from the parser that the entry point uses."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = LookupError
        try:
            run([])
        except LookupError:
            top = parse.call_args.args[0]
    (choice,) = (action for action in top._actions if action.nargs == argparse.PARSER)
    found = {}
    for command, parser in {"": top, **choice.choices}.items():
        for place, action in enumerate(a for a in parser._actions if not a.option_strings):
            found[f"{command} <{place + 1}>".strip()] = _argument(action)
        for action in parser._actions:
            found |= {f"{command} {f}".strip(): _argument(action) for f in action.option_strings}
    return found


def _argument(action):
    return {
        "flags": action.option_strings,
        "choices": action.choices and list(action.choices),
        "required": action.required,
        "values": action.nargs,
        "repeats": "Append" in type(action).__name__,
        "const": action.const,
        "default": action.default,
    }


def broken_commands(old, new):
    """How a command line that fitted `old` could fail, or change, under `new`."""
    faults = [f"{name} is gone" for name in old if name not in new]
    known = {name.split()[0] for name in old}
    for name, now in new.items():
        if (was := old.get(name)) is None:
            if now["required"] and name.split()[0] in known:
                faults.append(f"{name} is new and required")
            continue
        kept = {key: was[key] == now[key] for key in ("values", "repeats", "const", "default")}
        kept["required"] = was["required"] or not now["required"]
        kept["values"] |= (was["values"], now["values"]) == (None, "?") and was["required"]
        kept["flags"] = set(was["flags"]) <= set(now["flags"])
        kept["choices"] = not now["choices"] or set(was["choices"] or [None]) <= set(now["choices"])
        faults += [f"{name}: {k} was {was[k]}, and is {now[k]}" for k in kept if not kept[k]]
    return faults


def serving_signatures(loaded):
    """The keys, types and shapes that a loaded export takes and gives."""
    return {
        name: [
            {key: [spec.dtype.name, *spec.shape] for key, spec in specs.items()}
            for specs in (function.structured_input_signature[1], function.structured_outputs)
        ]
        for name, function in loaded.signatures.items()
    }


def least_arguments(name):
    """What a cell or layer cannot be made without."""
    recursive = mt.layers.Recursive
    return {
        "layers.Bidirectional": lambda: [recursive(mt.cells.ChildSumCell(2, name="c"), name="r")],
        "layers.Embedding": lambda: [5, 2],
        "layers.MTreeLSTM": lambda: [2, 3],
        "layers.Recursive": lambda: [mt.cells.ChildSumCell(2, name="c")],
        "cells.AdditiveCell": lambda: [2, 3],
        "cells.FullCell": lambda: [2, 3],
        "cells.MultiplicativeCell": lambda: [2, 3],
    }.get(name, lambda: [2] if name.startswith("cells.") else [])()


def instances():
    """An object of each class that has attributes of its own. It reads the samples' folder."""
    tree = mt.Tree(["a"], [-1])
    found = {"Tree": tree, "Pair": mt.Pair(tree, tree), "InputError": mt.InputError("cause")}
    found |= {"Parser": mt.Parser(), "Run": mt.Run("runs/quick")}
    found["HyperModel"] = mt.HyperModel("classify", train="data/classes.train")
    for prefix in ("cells", "layers"):
        for name in getattr(mt, prefix).__all__:
            made = getattr(getattr(mt, prefix), name)(*least_arguments(f"{prefix}.{name}"))
            if prefix == "cells" and name != "Cell":
                made.build((None, 3))
            found[f"{prefix}.{name}"] = made
    return found


def _optional(*functions):
    every = [p for f in map(signature_of, functions) for p in (f["positional"], f["keyword"])]
    return {name: default for part in every for name, default in part.items() if default}


def _forwarded(name, value):
    """The keywords that the release took through `**kwargs`."""
    if name in ("train", "tune", "HyperModel"):
        config = json.loads(Path("runs/quick/config.json").read_text(encoding="utf-8"))
        return dict.fromkeys(sorted((config.keys() | config["settings"].keys()) - _RESULTS), ANY)
    if name == "layers.MTreeLSTM":
        return _LAYER | _optional(mt.cells.Cell, mt.layers.Recursive)
    if name.startswith(("cells.", "layers.")) and inspect.isclass(value):
        return _LAYER | (_optional(mt.cells.Cell) if name.startswith("cells.") else {})
    if name.startswith("builders.") and inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("tf_mtree")]
        return dict.fromkeys(("data_dir", "config", "version"), ANY) | _optional(*own)
    source = {"Run.read": mt.read, "Tree.replace": mt.Tree, "Pair.replace": mt.Pair}.get(name)
    if source is None:
        return {}
    taken = signature_of(source)
    return dict.fromkeys((n for n in taken["positional"] | taken["keyword"] if n != "path"), ANY)


def _own_members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("tf_mtree")]
    special = ("__call__", "__len__", "__iter__", "__getitem__")
    return sorted({n for base in own for n in vars(base) if n[0] != "_" or n in special})


def golden_text():
    """The content of `signatures.json`, an entry a line."""
    names, made = public_names(), instances()
    calls, attributes = {n: v for n, v in names.items() if callable(v)}, {}
    inherited = {*vars(keras.layers.Layer()), "activity_regularizer"}
    for name, cls in filter(lambda item: inspect.isclass(item[1]), names.items()):
        members = {member: getattr(cls, member) for member in _own_members(cls)}
        calls |= {
            f"{name}.{m}": value
            for m, value in members.items()
            if inspect.isroutine(value) and callable(value)
        }
        held = getattr(made.get(name), "__dict__", {}).keys() - inherited
        held |= {member for member in members if f"{name}.{member}" not in calls}
        attributes[name] = sorted(attribute for attribute in held if attribute[0] != "_")
    described = {name: signature_of(value) for name, value in calls.items()}
    for name, entry in described.items():
        if len(entry["rest"]) >= 2:
            entry["forwarded"] = _forwarded(name, calls[name])
    parts = {"calls": described, "attributes": attributes, "commands": commands()}
    blocks = [f'"names": {json.dumps(sorted(names))}']
    for part, entries in parts.items():
        lines = ",\n".join(f" {json.dumps(k)}: {json.dumps(entries[k])}" for k in sorted(entries))
        blocks.append(f'"{part}": {{\n{lines}\n}}')
    return "{\n" + ",\n".join(blocks) + "\n}\n"
