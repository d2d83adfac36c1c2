"""Belief propagation in lanes, against sums over every world."""

import itertools

import numpy as np
import pytest

from pdecm.compiler.ir.graph import Factor, Graph, Nodes
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.approximate.ground.bethe import Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring

PLACES = 12


def graph_of(sizes, tables):
    nodes = Nodes(np.array(sizes), np.zeros(len(sizes), int), np.zeros((len(sizes), 0), int), np.zeros(0, int))
    factors = [Factor("potential", logs, on, np.zeros((*on.shape, 0), int), Span(1, 1, 1, 1)) for on, logs in tables]
    return Graph(nodes, tuple(factors), (), ())


def random_tree(rng):
    """With factors on one to three nodes, some twice on one pair, some with zeros, and about half of which vary."""
    sizes = rng.choice([2, 2, 2, 3], 7)
    scopes = [[node] for node in rng.choice(7, 4)]
    joined = 1
    while joined < 7:
        fresh = list(range(joined, min(joined + rng.choice([1, 1, 2]), 7)))
        scope = rng.permutation([rng.integers(joined), *fresh])
        scopes += [scope, scope[::-1]][: 1 + (len(scope) == 2 and rng.random() < 0.4)]
        joined += len(fresh)
    tables = [(np.array([scope]), rng.normal(size=(1, *sizes[scope]))) for scope in scopes]
    for _, logs in tables:
        logs[rng.random(logs.shape) < 0.04] = -np.inf
    graph = graph_of(sizes, tables)
    return graph, {f: rng.integers(PLACES, size=f.table.shape) for f in graph.factors if rng.random() < 0.5}


def summed(graph, cells, logs, seen):
    """ln Z, each node's chances, and how often each place counts."""
    worlds = np.array(list(itertools.product(*map(range, graph.nodes.sizes))))
    worlds = worlds[np.all(worlds[:, list(seen)] == list(seen.values()), axis=1)]
    total = np.zeros(len(worlds))
    counts = np.zeros((len(worlds), len(logs)))
    for factor in graph.factors:
        for nodes in factor.nodes:
            at = (0, *worlds[:, nodes].T)
            total += logs[cells[factor][at]] if factor in cells else factor.table[at]
            if factor in cells:
                counts[np.arange(len(worlds)), cells[factor][at]] += 1
    log_z = np.logaddexp.reduce(total)
    chances = np.exp(total - max(log_z, -1e300))
    return log_z, np.einsum("w,wnv->nv", chances, worlds[..., None] == np.arange(3)), chances @ counts


@pytest.mark.parametrize("seed", range(30))
def test_it_is_exact_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    graph, cells = random_tree(rng)
    logs = rng.normal(size=(3, PLACES)) * 2
    lanes = Lanes(Wiring(graph, cells, np.arange(7)), logs, tolerance=1e-12)
    seen = {}
    for node in rng.permutation(7)[:3].tolist():
        for lane, own in enumerate(logs):
            log_z, chances, counts = summed(graph, cells, own, seen)
            if log_z == -np.inf:
                assert lanes.log_z[lane] < -30
                continue
            assert lanes.log_z[lane] == pytest.approx(log_z, abs=1e-8)
            assert lanes.marginals(np.arange(7), 3)[lane] == pytest.approx(chances, abs=1e-8)
            assert lanes.counts()[lane] == pytest.approx(counts, abs=1e-8)
        seen[node] = rng.integers(graph.nodes.sizes[node])
        lanes.observe(np.array([node]), np.array([seen[node]]))


def test_both_phases_of_a_strongly_coupled_field_count():
    at = np.arange(16).reshape(4, 4)
    pairs = np.concatenate([np.stack([at, np.roll(at, 1, axis)], -1).reshape(-1, 2) for axis in (0, 1)])
    graph = graph_of([2] * 16, [(pairs, np.zeros((1, 2, 2))), (at.reshape(-1, 1), np.zeros((1, 2)))])
    cells = dict(zip(graph.factors, [np.array([[[1, 0], [0, 1]]]), np.array([[0, 2]])], strict=True))
    logs = np.array([[0, 0.3, 0.05], [0, 2.0, 0.05], [0, 2.0, -0.1], [0, np.nan, 0]])
    lanes = Lanes(Wiring(graph, cells, at.ravel()), logs)
    assert np.isnan(lanes.log_z[3])
    for lane, own in enumerate(logs[:3]):
        log_z, chances, _ = summed(graph, cells, own, {})
        assert lanes.log_z[lane] == pytest.approx(log_z, abs=0.03)
        assert lanes.marginals(at.ravel(), 3)[lane] == pytest.approx(chances, abs=0.01)
