"""A probable joint value, where the most probable is out of reach.

Simulated annealing runs Markov chains on ever higher powers of the weights (Kirkpatrick, Gelatt and Vecchi 1983,
"Optimization by simulated annealing"). The search on groups looks among the worlds in which each group takes one value.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, joined, split_rows
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.graph import DERIVED, Factor, Gather, Graph
from pdecm.compiler.ir.supports import is_sum, nearest, repeat
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.approximate.graphs import (
    GROUNDING_BYTES,
    GROUNDING_WORK,
    grounded,
    groundings,
    halved,
    instances,
    model_graph,
)
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Solver, in_one_step

_STAGES = np.array([0.5, 0.7, 1, 1.4, 2, 3, 4.5, 7, 12, 25, 100, 1000])  # by which annealing multiplies log weights
_RESTARTS = 4
_SWEEPS_A_RESTART = 30  # of one stage, at least
_MOST_SWEEPS = 500
_VISIT_WORK = 10  # the planner's cells, for one grounding in one sweep


def on_groups(lowering: Lowering, budget: Budget) -> Iterator[tuple[Assignment, str]]:
    """Values for all PRVs, each with a report: on the model's groups, and then on their halves."""
    for coarse in dict.fromkeys([lowering, halved(lowering)]):
        problem = _collapsed(model_graph(coarse)), lowering.model.variables[0].span
        solved = first_answer(_ON_GROUPS, problem, budget.aside())
        which = "the most probable world" if solved.method == _ON_GROUPS[0].name else "a probable world"
        yield _assigned(coarse, solved.answer), f"{which} of those in which whole groups take one value"


def on_individuals(lowering: Lowering, budget: Budget) -> Iterator[tuple[Assignment, str]]:
    singles = grounded(lowering)
    values = _annealed(model_graph(singles), budget)
    yield _assigned(singles, values), "the best world that Gibbs sampling met as it cooled"


def annealing_cost(size: float) -> Cost:
    """Of so many groundings. Each stage builds the chains' graph anew."""
    visited = paced(min(limits.DRAWING_WORK, size * len(_STAGES) * _RESTARTS * _MOST_SWEEPS), _VISIT_WORK)
    return Cost(len(_STAGES) * GROUNDING_WORK * size + _VISIT_WORK * visited, 2 * GROUNDING_BYTES * size)


def _assigned(lowering: Lowering, values: Ints) -> Assignment:
    return Assignment(lowering.variables, np.where(lowering.known < 0, values[: len(lowering.known)], -1))


def _by_elimination(problem: tuple[Graph, Span], budget: Budget) -> Prepared[Ints]:
    graph, span = problem
    sizes = graph.nodes.sizes
    declared = np.flatnonzero(graph.nodes.kinds != DERIVED)
    alike = [declared[rows, None] for rows in split_rows([sizes[declared]], len(declared))]
    probes = [
        Factor("probe", np.zeros((1, sizes[n[0, 0]])), n, np.zeros((len(n), 1, 0), np.int64), span) for n in alike
    ]
    probed = replace(graph, factors=(*graph.factors, *probes))
    plan = Elimination(probed, maximise=graph.nodes.kinds != DERIVED, work=limits.DRAWING_WORK)

    def best(budget: Budget) -> Ints:
        outcome = plan.run()
        values = np.zeros(len(sizes), np.int64)
        for probe in probes:
            values[probe.nodes[:, 0]] = outcome.posterior(probe).argmax(1)
        return values

    return in_one_step(plan.cost, Guarantee.EXACT, best)


def _by_annealing(problem: tuple[Graph, Span], budget: Budget) -> Prepared[Ints]:
    return in_one_step(annealing_cost(groundings(problem[0])), Guarantee.HEURISTIC, partial(_annealed, problem[0]))


_ON_GROUPS = (Solver("variable elimination", _by_elimination), Solver("simulated annealing", _by_annealing))


def _collapsed(graph: Graph) -> Graph:
    """The ground graph of the worlds in which all the instances of a node have one value."""
    factors = [each for factor in graph.factors if factor.nodes.size for each in _diagonals(graph, factor)]
    factors += map(_uniform_gather, graph.gathers)
    return Graph(replace(graph.nodes, plates=graph.nodes.plates[:, :0]), tuple(factors), graph.links, ())


def _diagonals(graph: Graph, factor: Factor) -> Iterator[Factor]:
    tables = (factor.table.T * instances(graph, factor)).T
    firsts = (factor.nodes[:, :, None] == factor.nodes[:, None]).argmax(2)
    kind = factor.kind if graph.nodes.kinds[factor.nodes[0, -1]] == DERIVED else "potential"
    for rows in split_rows(list(firsts.T), len(firsts)):
        axes = list(dict.fromkeys(pattern := firsts[rows[0]].tolist()))
        grid = np.indices([tables.shape[1 + axis] for axis in axes])
        table = tables[rows][(slice(None), *(grid[axes.index(first)] for first in pattern))]
        yield Factor(kind, table, factor.nodes[rows][:, axes], factor.ranks[rows][:, axes, :0], factor.span)


def _uniform_gather(gather: Gather) -> Factor:
    totals = repeat(gather.op, gather.values, gather.copies, gather.span)
    wanted = gather.values * (gather.copies if is_sum(gather.op) else 1)
    table = np.full((1, len(wanted), len(totals)), -np.inf)
    table[0, np.arange(len(wanted)), nearest(totals, wanted)] = 0
    nodes = gather.nodes
    return Factor("prob", table, nodes, np.zeros((*nodes.shape, 0), np.int64), gather.span)


def _annealed(graph: Graph, budget: Budget) -> Ints:
    """The best of a few chains that cool down, and of two that start cold from all first and all last values."""
    from pdecm.runtime.approximate.ground.mcmc import run_chain
    from pdecm.runtime.approximate.ground.mcmc_graph import build_mcmc_graph

    rng = np.random.default_rng(budget.options.seed)
    sizes = graph.nodes.sizes
    factors = [factor for factor in graph.factors if factor.nodes.size]
    drawn = np.zeros(len(sizes), bool)
    drawn[joined([factor.nodes for factor in factors] + [link.nodes for link in graph.links])] = True
    # Scaled so that the coldest stage stays well above the penalty that stands for a zero.
    scale = 1 / max([1.0, *(np.abs(f.table[np.isfinite(f.table)]).max(initial=0) / 20 for f in factors)])
    sweeps = paced(limits.DRAWING_WORK, _VISIT_WORK) / (1 + groundings(graph)) / len(_STAGES)
    worlds = list(rng.integers(sizes, size=(int(np.clip(sweeps / _SWEEPS_A_RESTART, 1, _RESTARTS)), len(sizes))))
    gap = int(np.clip(sweeps / len(worlds), 2, _MOST_SWEEPS))
    energies = [0.0]
    for power in _STAGES:
        tempered = tuple(replace(factor, table=factor.table * (power * scale)) for factor in factors)
        network = build_mcmc_graph(replace(graph, factors=tempered), drawn)
        worlds += [np.zeros_like(sizes), sizes - 1] if power == _STAGES[-2] else []
        runs = [run_chain(network, world, rng, 1, gap) for world in worlds]
        worlds = [ends[0] for ends, _ in runs]
        energies = [own[0] for _, own in runs]
    return np.asarray(worlds[int(np.argmax(energies))])
