"""Looks into a SavedModel's graph and all its functions."""

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


def _contents(version):
    (meta,) = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    functions = meta.graph_def.library.function
    return functions, [*meta.graph_def.node, *(n for f in functions for n in f.node_def)]


def operations(version):
    return {node.op for node in _contents(version)[1]}


def xla_demands(version):
    """The kinds of thing in an export that a server without XLA cannot run."""
    functions, nodes = _contents(version)
    found = {"op" for node in nodes if node.op.lstrip("_").startswith("Xla")}
    for kind, holders in (("function", functions), ("call", nodes)):
        marks = (h.attr["_XlaMustCompile"].b for h in holders if "_XlaMustCompile" in h.attr)
        found |= {kind} if any(marks) else set()
    return found
