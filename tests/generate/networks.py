"""Random ground networks, as UAI files: small enough to solve exactly, and of the kinds that mislead estimates."""

import itertools

import numpy as np


def belief_network(rng):
    """Many entries are zero or tiny, and the evidence is that of a world whose every value was drawn evenly."""
    sizes = rng.integers(2, 4, rng.integers(12, 20))
    world = rng.integers(sizes)
    factors = []
    for child in range(len(sizes)):
        scope = [*rng.choice(child, min(child, rng.integers(1, 4)), replace=False), child]
        table = _with_zeros(rng.gamma(0.5, size=sizes[scope]) + 1e-4, world[scope], rng)
        table[table.sum(-1) == 0] = 1
        factors.append((scope, table / table.sum(-1, keepdims=True)))
    return "BAYES", sizes, factors, {node: world[node] for node in range(len(sizes))[-4:]}


def constraints(rng):
    """Triples with zeros, which one planted world obeys."""
    sizes = rng.integers(2, 4, rng.integers(10, 15))
    world = rng.integers(sizes)
    scopes = [rng.choice(len(sizes), 3, replace=False) for _ in range(len(sizes) + 2)]
    factors = [(scope, _with_zeros(rng.lognormal(size=sizes[scope]), world[scope], rng)) for scope in scopes]
    return "MARKOV", sizes, factors, {0: world[0]}


def field(rng):
    """A grid or a dense graph, with weak or strong ties, which all attract or have either sign."""
    if rng.random() < 0.5:
        count = 25
        pairs = [(node, node + 5) for node in range(20)] + [(node, node + 1) for node in range(25) if node % 5 < 4]
    else:
        count = 11
        pairs = [pair for pair in itertools.combinations(range(count), 2) if rng.random() < 0.6]
    ties = rng.choice([0.3, 1, 2.5]) * rng.uniform(rng.choice([-1, 0]), 1, len(pairs))
    factors = [([node], np.exp(rng.normal(0, 0.3, 2))) for node in range(count)]
    factors += [(pair, np.exp(tie * (2 * np.eye(2) - 1))) for pair, tie in zip(pairs, ties, strict=True)]
    return "MARKOV", [2] * count, factors, {}


NETWORKS = {"belief network": belief_network, "constraints": constraints, "field": field}


def written(kind, seed, folder):
    """The file's path, and its evidence as statements."""
    header, sizes, factors, evidence = NETWORKS[kind](np.random.default_rng(seed))
    lists = [sizes, *(scope for scope, _ in factors), *(table.ravel() for _, table in factors)]
    lines = [" ".join(map(str, [len(each), *each])) for each in lists]
    path = folder / f"{seed}.uai"
    path.write_text("\n".join([header, lines[0], str(len(factors)), *lines[1:]]) + "\n")
    return path, [f"observe X{node} = {value}" for node, value in evidence.items()]


def _with_zeros(table, kept, rng):
    allowed = rng.random(table.shape) > 0.25
    allowed[tuple(kept)] = True
    return table * allowed
