"""The choice of how to draw whole worlds of a ground graph. Queries, decisions and surveys all make it here."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Ints, joined
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.graphs import groundings
from pdecm.runtime.approximate.ground.forward_sampling import ForwardSampler
from pdecm.runtime.exact.backward_sampling import Drawer
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import Solved, first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.structure.graph_structure import Structure

EDGE_WORK = 4  # the planner's cells, for one edge that a chain visits

_SWEEPS_TO_START = 240  # of all chains together, before they are first compared
_WORK_A_GROUNDING = 10  # in one sweep
_LONG_TOTAL = 200  # values
_PINNED = 0.99  # the share of them that is ruled out
CHAIN_BYTES = 8_000  # for each node: the flat graph, and the worlds by which the chains are compared


class DrawRequest(Struct, frozen=True, eq=False):
    """In each draw the `wanted` nodes have their joint distribution. Others may be left at value 0."""

    graph: Graph
    wanted: Ints
    rng: np.random.Generator  # for warming chains up
    work: float = limits.DRAWING_WORK  # the cells that elimination may visit, for exact draws
    mixing_work: float = limits.MIXING_WORK
    is_last_resort: bool = True  # so that chains are run even where they can hardly move


class WorldSource(Struct, frozen=True, eq=False):
    draw: Callable[[np.random.Generator, int], Ints]  # so many worlds, [world, node]
    mixed: bool = True
    gap: int = 1  # sweeps from one draw to the next
    correlation: float | None = None  # that is left between successive draws, if they come from chains
    is_impossible: bool = False  # proved to have no world, so that its draws mean nothing
    is_stuck: bool = False  # whether chains could not move under some hard constraint


def mixing_report(mixed: bool, is_stuck: bool) -> str:
    if is_stuck:
        return "chains that could not move under a hard constraint, so other worlds may have been missed"
    outcome = "came to agree" if mixed else "did not mix, so there may be several modes"
    return f"chains that started far apart and {outcome}"


def world_source(drawing: DrawRequest, budget: Budget) -> Solved[WorldSource]:
    return first_answer(SOLVERS, drawing, budget)


def _backward(drawing: DrawRequest, budget: Budget) -> Prepared[WorldSource]:
    drawer = Drawer(drawing.graph, drawing.work)

    def source(budget: Budget) -> WorldSource:
        return WorldSource(drawer, is_impossible=drawer.eliminate() == -np.inf)

    return in_one_step(drawer.cost, Guarantee.EXACT, source)


def _forward(drawing: DrawRequest, budget: Budget) -> Prepared[WorldSource] | Refusal:
    if is_weighted(drawing.graph):
        return Refusal.unsuited("evidence or a parfactor weighs the worlds")
    graph = Structure(drawing.graph).pruned(drawing.wanted)

    def source(budget: Budget) -> WorldSource:
        sampler = ForwardSampler(graph)
        count = len(graph.nodes.sizes)
        return WorldSource(lambda rng, worlds: sampler.completed(np.zeros((worlds, count), np.int64), rng))

    return in_one_step(Cost(groundings(graph)), Guarantee.EXACT, source)


def _gibbs(drawing: DrawRequest, budget: Budget) -> Prepared[WorldSource] | Refusal:
    if not drawing.is_last_resort and _pins_a_long_total(drawing.graph):
        return Refusal.unsuited("a long total is observed, so a chain cannot change one term at a time")
    work = _SWEEPS_TO_START * _WORK_A_GROUNDING * groundings(drawing.graph)
    cost = Cost(work, CHAIN_BYTES * len(drawing.graph.nodes.sizes))
    return in_one_step(cost, Guarantee.HEURISTIC, lambda budget: _from_chains(drawing))


def _pins_a_long_total(graph: Graph) -> bool:
    totals = joined(link.nodes[:, -1] for link in graph.links if len(link.merge.values) > _LONG_TOTAL)
    weighing = (each for each in graph.factors if each.kind == "potential" and np.isin(each.nodes, totals).any())
    return any(np.isinf(each.table).mean() > _PINNED for each in weighing)


def is_weighted(graph: Graph) -> bool:
    return any(factor.kind == "potential" and factor.nodes.size for factor in graph.factors)


def _from_chains(drawing: DrawRequest) -> WorldSource:
    from pdecm.runtime.approximate.ground.mcmc import Chains

    chains = Chains(drawing.graph, drawing.rng, drawing.wanted, drawing.mixing_work)
    correlation = chains.correlation if is_weighted(drawing.graph) else None
    return WorldSource(chains.draw, chains.mixed, chains.gap, correlation, is_stuck=chains.is_stuck)


BACKWARD = Solver("backward sampling", _backward)
FORWARD = Solver("forward sampling", _forward)
GIBBS = Solver("Gibbs sampling", _gibbs)
SOLVERS: tuple[Solver[DrawRequest, WorldSource], ...] = (BACKWARD, FORWARD, GIBBS)
METHODS = tuple(solver.name for solver in SOLVERS)
