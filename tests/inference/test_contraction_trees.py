"""Contraction trees agree with the sum over all worlds: pruned, annealed, sliced, and in either domain."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from generate import DECISIONS, FAMILIES, INFERENCE
from properties.agreement import assert_agrees
from properties.search import try_out
from scipy.special import logsumexp

import pdecm
from pdecm.compiler.ir.graph import Factor, Graph, Nodes
from pdecm.runtime.exact import crossovers, variable_elimination
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.trees import search, tensors
from pdecm.runtime.exact.trees.contraction_tree import ContractionTree, Outline
from pdecm.runtime.exact.trees.network import ground_network
from pdecm.runtime.exact.trees.ordering import elimination_order
from pdecm.runtime.exact.trees.tree_annealing import HOT, annealed
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options


def force_trees(patch, rng):
    """However small the network. Each of the paths for large ones is taken half the time."""
    patch.setattr(crossovers, "IRREGULAR_BLOCKS", 0)
    patch.setattr(variable_elimination, "_FEW_ROWS", 1_000)
    for module, settings in (
        (crossovers, {"ANNEALED_WORK": -1}),
        (crossovers, {"GATHERED_CELLS": 4, "MATMUL_CELLS": 0}),
        (tensors, {"_CACHED_CELLS": 16}),
        (search, {"_FRESH_WORK": 4_000, "_SLICING_WORK": 0}),
    ):
        for name, value in settings.items() if rng.random() < 0.5 else ():
            patch.setattr(module, name, value)
    patch.setattr(search, "_FIRST_MOVES", 20)


def factor(kind, scope, table):
    nodes = np.array(scope, np.int64).reshape(1, -1)
    return Factor(kind, np.asarray(table)[None], nodes, np.zeros((*nodes.shape, 0), np.int64), None)


def graph_of(sizes, factors):
    count = len(sizes)
    nodes = Nodes(np.array(sizes), np.zeros(count, np.int64), np.zeros((count, 0), np.int64), np.zeros(0, np.int64))
    return Graph(nodes, tuple(factors), (), ())


def random_network(rng, strength):
    sizes = rng.choice([1, 2, 2, 3, 3, 9], rng.integers(3, 9)).tolist()
    while math.prod(sizes) > 20_000:
        sizes.pop()
    factors = [factor("potential", [node], rng.normal(size=size)) for node, size in enumerate(sizes)]
    for _ in range(rng.integers(2, 12)):
        scope = rng.permutation(len(sizes))[: rng.integers(0, 5)].tolist()
        shape = [sizes[node] for node in scope]
        drawn = [1 if rng.random() < 0.2 else size for size in shape]
        table = np.where(rng.random(drawn) < rng.choice([0, 0.3]), -np.inf, strength * rng.normal(size=drawn))
        factors.append(factor("potential", scope, np.broadcast_to(table, shape)))
    return sizes, factors


def joint(sizes, scopes, tables):
    index = np.indices(sizes, sparse=True)
    return sum(
        (table[tuple(index[node] for node in scope)] for scope, table in zip(scopes, tables, strict=True)),
        np.zeros(sizes),
    )


def joint_of(sizes, factors):
    return joint(sizes, [each.nodes[0] for each in factors], [each.table[0] for each in factors])


def probes_on(sizes, nodes):
    return [factor("probe", [node], np.zeros(sizes[node])) for node in nodes]


def seeded_networks(monkeypatch, strength):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        monkeypatch.undo()
        force_trees(monkeypatch, rng)
        yield rng, *random_network(rng, strength)


STRENGTHS = pytest.mark.parametrize("strength", [1, 100, 3_000])  # in the linear domain, at its edge, and past it


@STRENGTHS
def test_ln_z_and_even_the_least_marginals(monkeypatch, strength):
    for rng, sizes, factors in seeded_networks(monkeypatch, strength):
        pair = rng.permutation(len(sizes))[:2].tolist()
        probes = [*probes_on(sizes, range(len(sizes))), factor("probe", pair, np.zeros([sizes[n] for n in pair]))]
        plan = Elimination(graph_of(sizes, factors + probes))
        assert any("tree" in step.rule for step in plan.steps)
        outcome = plan.run()
        logs = joint_of(sizes, factors)
        assert outcome.log_z == pytest.approx(logsumexp(logs), abs=1e-9)
        for probe in probes if outcome.log_z > -np.inf else ():
            wanted = np.einsum(np.exp(logs - outcome.log_z), range(len(sizes)), probe.nodes[0].tolist())
            assert outcome.posterior(probe)[0] == pytest.approx(wanted, rel=1e-9, abs=1e-300)


@STRENGTHS
def test_the_most_probable_values_of_all_nodes_or_of_some(monkeypatch, strength):
    for rng, sizes, factors in seeded_networks(monkeypatch, strength):
        chosen = rng.random(len(sizes)) < rng.choice([0.5, 1])
        probes = probes_on(sizes, np.flatnonzero(chosen))
        outcome = Elimination(graph_of(sizes, factors + probes), maximise=chosen).run()
        logs = logsumexp(joint_of(sizes, factors), tuple(np.flatnonzero(~chosen)))
        assert outcome.log_z == pytest.approx(logs.max(), abs=1e-9)
        if outcome.log_z > -np.inf:
            assert all(outcome.posterior(probe).max() == pytest.approx(1) for probe in probes)
            world = tuple(outcome.posterior(probe).argmax() for probe in probes)
            assert logs[world] == pytest.approx(logs.max(), abs=1e-9)


@STRENGTHS
def test_weights_and_expected_utilities_on_the_nodes_that_are_kept(monkeypatch, strength):
    for rng, sizes, factors in seeded_networks(monkeypatch, strength):
        keep = rng.random(len(sizes)) < 0.3
        scopes = [rng.permutation(len(sizes))[:2].tolist() for _ in range(3)]
        utilities = [factor("utility", scope, rng.normal(size=[sizes[node] for node in scope])) for scope in scopes]
        outcome = Elimination(graph_of(sizes, factors + utilities), keep=keep).run()
        rows = [(block, row) for block in outcome.remainder for row in range(len(block.nodes))]
        left = [block.nodes[row] for block, row in rows]
        weight = outcome.log_z + joint(sizes, left, [block.log_weight[row] for block, row in rows])
        utility = outcome.utility + joint(sizes, left, [block.utility[row] for block, row in rows])
        logs = joint_of(sizes, factors)
        summed = tuple(np.flatnonzero(~keep))
        total = logsumexp(logs, summed, keepdims=True)
        np.testing.assert_allclose(weight, np.broadcast_to(total, sizes), atol=1e-9)
        with np.errstate(invalid="ignore"):
            wanted = (np.exp(logs - total) * joint_of(sizes, utilities)).sum(summed, keepdims=True)
        assert (np.abs(utility - wanted)[weight > -np.inf] < 1e-9).all()


def test_a_pruned_network_has_the_same_worlds(monkeypatch):
    for _, sizes, factors in seeded_networks(monkeypatch, 1):
        network = ground_network(graph_of(sizes, factors))
        logs = joint_of(sizes, factors)
        left = logs[np.ix_(*(network.values.get(node, range(size)) for node, size in enumerate(sizes)))]
        np.testing.assert_allclose(joint(network.sizes, network.scopes, network.tables), left)
        assert np.isfinite(left).sum() == np.isfinite(logs).sum()


@pytest.mark.parametrize("family", [*INFERENCE, *DECISIONS, "fields"])
def test_trees_agree_with_the_naive_interpreter(family):
    def check(text, random):
        with pytest.MonkeyPatch.context() as patch:
            force_trees(patch, random)
            assert_agrees(text)

    try_out(FAMILIES[family], f"trees {family}", 3, check)


def clique(count):
    rng = np.random.default_rng(0)
    return [factor("potential", pair, rng.normal(size=(2, 2))) for pair in itertools.combinations(range(count), 2)]


def test_evidence_that_fixes_a_node_takes_it_out_of_a_clique():
    """Each node's zero forces the next, so 2^60 worlds are one."""
    chain = [factor("potential", [node, node + 1], [[0, -np.inf], [0, 0]]) for node in range(59)]
    factors = [*clique(60), *chain, factor("potential", [0], [0, -np.inf])]
    wanted = sum(each.table.flat[0] for each in factors)
    assert Elimination(graph_of([2] * 60, factors)).run().log_z == pytest.approx(wanted)


def test_slices_keep_to_the_memory_limit():
    probes = probes_on([2] * 21, range(21))
    graph = graph_of([2] * 21, clique(21) + probes)
    whole = Elimination(graph)
    wanted = whole.run()
    limit = whole.cost.memory / 4
    with Budget(Options(memory_limit=limit / 1e9)).in_force():
        plan = Elimination(graph)
    tracemalloc.start()
    try:
        found = plan.run()
        assert tracemalloc.get_traced_memory()[1] <= plan.cost.memory <= limit
    finally:
        tracemalloc.stop()
    assert found.log_z == pytest.approx(wanted.log_z, abs=1e-10)
    assert found.gap(wanted) < 1e-12


def test_annealing_halves_the_work_of_the_best_order_on_a_grid():
    cells = np.arange(400).reshape(20, 20)
    scopes = [pair for own in (cells, cells.T) for pair in zip(own[1:].flat, own[:-1].flat, strict=True)]
    outline = Outline(tuple(scopes), (2,) * 400, frozenset(), "sum")
    tree = ContractionTree.of_order(outline, elimination_order(scopes, outline.sizes, range(400)))
    assert annealed(tree, 1_000_000, 0, HOT).work < tree.work / 2


ROWS, COLUMNS = 14, 30
STRIP = f"logvar R in 1..{ROWS}\nlogvar C in 1..{COLUMNS}\nprv S(R, C): bool\n"
CELLS = list(itertools.product(range(1, ROWS + 1), range(1, COLUMNS + 1)))
PHRASINGS = {
    "by logvars": STRIP
    + "parfactor own = exp((R * C % 5 - 2) / 4 * S(R, C))\n"
    + "parfactor down = exp(0.7 * (S(R, C) == S(R + 1, C)))\nparfactor right = exp(-0.4 * (S(R, C) == S(R, C + 1)))\n",
    "in one statement for each direction": STRIP
    + "parfactor own = exp((R * C % 5 - 2) / 4) ^ S(R, C)\n"
    + f"parfactor down = exp(0.7 * count(S(R, C) == S(R + 1, C) for R, C where R < {ROWS}))\n"
    + f"parfactor right = exp(-0.4 * count(S(R, C) == S(R, C + 1) for R, C where C < {COLUMNS}))\n",
    "cell by cell": "".join(f"prv S{r}_{c}: bool\n" for r, c in CELLS)
    + "".join(
        f"parfactor own{r}_{c} = exp({(r * c % 5 - 2) / 4} * S{r}_{c})\n"
        + f"parfactor down{r}_{c} = exp(0.7 * (S{r}_{c} == S{r + 1}_{c}))\n" * (r < ROWS)
        + f"parfactor right{r}_{c} = exp(-0.4 * (S{r}_{c} == S{r}_{c + 1}))\n" * (c < COLUMNS)
        for r, c in CELLS
    ),
}


@pytest.mark.parametrize("name", PHRASINGS)
def test_a_wide_strip_agrees_with_its_transfer_matrices(name):
    states = np.indices([2] * ROWS)
    down = 0.7 * (states[1:] == states[:-1]).sum(0)
    weights = np.ones([2] * ROWS)
    for c in range(1, COLUMNS + 1):
        for axis in range(ROWS if c > 1 else 0):
            weights = np.exp(-0.4) * weights + np.flip(weights, axis)
        weights = weights * np.exp(down + np.tensordot((np.arange(1, ROWS + 1) * c % 5 - 2) / 4, states, 1))
    (result,) = pdecm.load(PHRASINGS[name] + "solve logz\n").run(exact=True).results
    assert result.log_z == pytest.approx(np.log(weights.sum()), abs=1e-9)
