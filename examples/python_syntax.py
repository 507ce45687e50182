"""Learns from Python's syntax trees whether a function returns from inside a loop.

A bag of nodes cannot tell, because it is the nesting that counts. The model also takes a table
with two numbers per function, to show a tree layer beside other inputs.
"""

import ast
import copy
import random
import sysconfig
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_mtree as mt


def returns_from_a_loop(function: ast.AST) -> bool:
    loops = (node for node in ast.walk(function) if isinstance(node, ast.For | ast.While))
    return any(isinstance(node, ast.Return) for loop in loops for node in ast.walk(loop))


class Statements(ast.NodeTransformer):
    """Drops the expressions, which cannot hold a `return`."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        return None if isinstance(node, ast.expr) else self.generic_visit(node)


def as_tree(function: ast.AST) -> mt.Tree:
    """With the nodes' types as its tokens, since names say nothing here."""
    statements = Statements().visit(copy.deepcopy(function))
    tree = mt.from_ast(statements, label=str(returns_from_a_loop(function)))
    return tree.replace(tokens=tree.tags)


def batches(functions: list[ast.FunctionDef]) -> tf.data.Dataset:
    table = np.log1p([[len(f.args.args), f.end_lineno - f.lineno] for f in functions])
    trees, labels = map(as_tree, functions), ["False", "True"]
    return mt.dataset(trees, labels, inputs={"table": table}, shuffle=True, seed=0, padded=True)


def main() -> tuple[float, float]:
    """Returns the accuracy on unseen functions, and that of always giving the commoner answer."""
    keras.utils.set_random_seed(0)
    functions = [
        node
        for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        for node in ast.walk(ast.parse(file.read_bytes()))
        # Each has a loop and a return, so that their presence gives nothing away.
        if isinstance(node, ast.FunctionDef)
        and {ast.For, ast.Return} <= set(map(type, ast.walk(node)))
    ]
    random.shuffle(functions)
    test, train = functions[:150], functions[150:]

    vectorize = mt.layers.TreeVectorization()
    vectorize.adapt(map(as_tree, train))
    trees, table = mt.Input(), keras.Input((2,), name="table")
    ids = vectorize(trees)
    embedding = mt.layers.Embedding(vectorize.vocabulary_size(), 16, "he_normal")
    encode = mt.layers.Recursive(mt.cells.ChildSumCell(32), embedding=embedding, readout="max")
    x = keras.layers.Concatenate()([encode(ids["tokens"], ids), table])
    model = keras.Model({"trees": trees, "table": table}, keras.layers.Dense(2, "softmax")(x))
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(batches(train), epochs=15, shuffle=False, verbose=0)

    accuracy = model.evaluate(batches(test), verbose=0)[1]
    share = np.mean([returns_from_a_loop(function) for function in test])
    return accuracy, max(share, 1 - share)


if __name__ == "__main__":
    print("Accuracy {:.3f}; majority baseline {:.3f}".format(*main()))
