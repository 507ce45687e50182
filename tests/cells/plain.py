"""Every cell in plain NumPy, one node at a time, as the papers write it."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def child_sum_family(name, w, x, relation, children):
    """`children` holds `(state, relation id)`."""
    if name == "additive":
        x = np.concatenate([x, w["relation_embeddings"][relation]])
    total = np.zeros(len(w["forget_bias"]))
    kept = np.zeros_like(total)
    for (h, c), r in children:
        if name == "multiplicative":
            total += ((w["relation_embeddings"][r] @ w["W_mr"]) * (h @ w["W_mh"])) @ w["W_hm"]
        else:
            total += h @ np.hsplit(w["W_hh"], 4)[r] if name == "full" else h
        kept += c * sigmoid(x @ w["forget_kernel"] + h @ w["forget_recurrent"] + w["forget_bias"])
    i, o, u = np.split(x @ w["kernel"] + total @ w["recurrent_kernel"] + w["bias"], 3)
    c = sigmoid(i) * np.tanh(u) + kept
    return sigmoid(o) * np.tanh(c), c


def ordered(name, w, x, relation, children):
    units = len(w["bias"]) // (4 if name == "nary-lstm" else 1)
    arity = len(w["recurrent_kernel"]) // units
    states = [state for state, _ in children] + [np.zeros((2, units))] * (arity - len(children))
    own = x @ w["kernel"] + w["bias"]
    below = np.concatenate([state[0] for state in states]) @ w["recurrent_kernel"]
    if name == "tree-rnn":
        return (np.tanh(own + below),)
    if name == "tree-rntn":
        tensor = w["tensor"].reshape(units, units, units)
        product = np.einsum("i,ijk,j->k", states[0][0], tensor, states[1][0])
        return (np.tanh(own + below) + np.tanh(product),)
    own, below = np.split(own, 4), np.split(below, 3 + arity)
    c = sigmoid(own[0] + below[0]) * np.tanh(own[2] + below[2])
    c = c + sum(sigmoid(own[3] + f) * state[1] for f, state in zip(below[3:], states, strict=True))
    return sigmoid(own[1] + below[1]) * np.tanh(c), c


def users(name, w, x, relation, children):
    mean = sum(np.tanh(state[0] @ w["u"]) for state, _ in children) / max(len(children), 1)
    return (np.tanh(x @ w["w"] + mean),)


def step_of(name):
    if name == "users":
        return users
    return ordered if name.startswith(("tree", "nary")) else child_sum_family


def outputs(name, weights, tree, x, relation_ids, top_down=False):
    """Every node's h."""
    step = step_of(name)
    lowest = list(range(len(tree)))
    rising = sorted(range(len(tree)), key=tree.levels.__getitem__)
    for node in rising[:-1]:
        lowest[tree.parents[node]] = min(lowest[tree.parents[node]], lowest[node])
    edges = [(n, p, tree.relations[n]) for n, p in enumerate(tree.parents) if p >= 0]
    incoming = [[] for _ in rising]
    for child, parent, relation in sorted([*edges, *tree.extra_edges], key=lambda e: lowest[e[0]]):
        source, target = (parent, child) if top_down else (child, parent)
        incoming[target].append((source, relation_ids[relation]))
    states = {}
    for node in reversed(rising) if top_down else rising:
        children = [(states[source], relation) for source, relation in incoming[node]]
        states[node] = step(name, weights, x[node], relation_ids[tree.relations[node]], children)
    return np.array([states[node][0] for node in range(len(tree))])
