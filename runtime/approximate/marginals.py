"""Estimates of the marginals of single PRVs: by Monte Carlo, and by belief propagation, ground or on groups."""

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, run_starts, split_rows
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.approximate.graphs import (
    GROUNDING_BYTES,
    GROUNDING_WORK,
    Core,
    grounded,
    groundings,
    halved,
    model_graph,
)
from pdecm.runtime.approximate.ground.factor_kinds import contradiction
from pdecm.runtime.approximate.lifted.modes import LiftedPropagation, propagation_cost
from pdecm.runtime.approximate.mini_buckets.networks import query_cost
from pdecm.runtime.approximate.mini_buckets.weighted_worlds import WeightedWorlds
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.approximate.worlds import Worlds, drawing_cost
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import spelling
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step
from pdecm.runtime.structure.graph_structure import Structure

_GROUND = "ground belief propagation"
_PRECISE = 0.004  # a standard error that belief propagation is not asked to beat
_MEAN_SQUARE_SCORE = 2  # of beliefs against draws, in standard errors; chance alone gives 1
_LARGEST_SCORE = 5.5
_KERNEL_SECONDS = 2.0  # to load belief propagation, and run it
_LEAN = 3.0
_SAME = 1e-3  # beliefs that differ by less are one mode
_LITTLE_LIFTED = 2  # groundings for each row of the graph, so that groups save next to nothing
_SWEEP_WORK = 15  # the planner's cells, for one grounding in one sweep
_USUAL_SWEEPS = 20
_MOST_SWEEPS = 300
_MESSAGE_BYTES = 100  # for one grounding and one value


class Wanted(Struct, frozen=True, eq=False):
    lowering: Lowering
    nodes: Ints  # ascending


class EstimatedMarginals(Struct, frozen=True, eq=False):
    table: Floats  # [wanted node, value], padded with zeros
    estimate: Estimate


def by_monte_carlo(wanted: Wanted) -> Prepared[EstimatedMarginals] | Refusal:
    core = Core(model_graph(wanted.lowering), wanted.nodes)
    cost = drawing_cost(core, limits.DRAWN_GROUNDINGS, limits.SAMPLED_GROUNDINGS)
    if isinstance(cost, Refusal):
        return cost
    return in_one_step(cost, Guarantee.HEURISTIC, lambda budget: _sampled(wanted.lowering, wanted.nodes, budget))


def by_mini_buckets(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    def shares(budget: Budget) -> EstimatedMarginals:
        pool = _Pool(wanted.lowering, wanted.nodes, grounded(wanted.lowering))
        worlds = WeightedWorlds.for_queries(pool.lowering, model_graph(pool.lowering), pool.nodes, budget)
        return EstimatedMarginals(*worlds.shares(pool.mean(worlds.tallies(pool.width))))

    cost = query_cost(model_graph(wanted.lowering), budget)
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.HEURISTIC, shares)


def by_ground_propagation(wanted: Wanted) -> Prepared[EstimatedMarginals] | Refusal:
    graph = model_graph(wanted.lowering)
    size = groundings(graph)
    rows = sum(len(factor.nodes) for factor in graph.factors)
    if graph.links or graph.gathers:
        return Refusal.unsuited("the model has an aggregate")
    if size > max(limits.SAMPLED_GROUNDINGS, min(_LITTLE_LIFTED * rows, limits.DRAWN_GROUNDINGS)):
        return Refusal.unsuited(f"the model has {size:,.0f} groundings, which are better kept in groups")

    def beliefs(budget: Budget) -> EstimatedMarginals:
        budget.report("Propagating beliefs")
        return _propagated_on_ground(_Pool(wanted.lowering, wanted.nodes, grounded(wanted.lowering)))

    memory = GROUNDING_BYTES + _MESSAGE_BYTES * float(graph.nodes.sizes.mean())
    cost = Cost(size * (GROUNDING_WORK + 2 * _USUAL_SWEEPS * _SWEEP_WORK), size * memory)
    return in_one_step(cost, Guarantee.HEURISTIC, beliefs)


def by_lifted_propagation(wanted: Wanted) -> Prepared[EstimatedMarginals]:
    def beliefs(budget: Budget) -> EstimatedMarginals:
        budget.report("Propagating beliefs")
        pool = _Pool(wanted.lowering, wanted.nodes, halved(wanted.lowering))
        return _propagated_on_groups(pool, np.random.default_rng(budget.options.seed))

    return in_one_step(propagation_cost(model_graph(wanted.lowering)), Guarantee.HEURISTIC, beliefs)


class _Pool:
    """The nodes of finer groups that make up each wanted node. They have one marginal, so their estimates average."""

    def __init__(self, lowering: Lowering, wanted: Ints, finer: Lowering) -> None:
        places = np.full(len(lowering.known), -1)
        places[wanted] = np.arange(len(wanted))
        places = Assignment(lowering.variables, places).on(finer.variables)
        table = finer.variables.nodes
        self.lowering = finer
        self.width = int(lowering.variables.nodes.sizes[wanted].max())
        self.nodes = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        self._starts = run_starts(places[self.nodes])
        self._sizes = ways(table.plates[self.nodes], table.group_sizes)

    def mean(self, values: Floats) -> Floats:
        """Along the last axis."""
        totals = np.add.reduceat(self._sizes, self._starts)
        if len(totals) == len(self.nodes):
            return values
        return np.asarray(np.add.reduceat(values * self._sizes, self._starts, axis=-1) / totals)


def _sampled(lowering: Lowering, nodes: Ints, budget: Budget) -> EstimatedMarginals:
    """Beliefs that the draws cannot tell from the truth, at any node, are nearer to it than the draws are."""
    watched = Structure(model_graph(lowering)).needed(nodes)[: len(lowering.known)] & (lowering.known < 0)
    pool = _Pool(lowering, np.flatnonzero(watched), grounded(lowering))
    asked = np.cumsum(watched)[nodes] - 1
    graph = model_graph(pool.lowering)
    worlds = Worlds(pool.lowering, graph, pool.nodes, np.random.default_rng(budget.options.seed))
    count = 0
    moments = np.zeros(())
    for chunk in worlds.chunks(worlds.affordable(len(pool.nodes) * pool.width)):
        count += len(chunk)
        shares = (pool.mean((chunk == value).astype(np.float64)) for value in range(pool.width))
        moments = moments + np.array([(share.sum(0), np.square(share).sum(0)) for share in shares])
    moments = moments / count
    table = moments[:, 0].T
    errors = np.sqrt((moments[:, 1].T - table**2).clip(min=0) / count + 1 / count**2)
    stderr = float(errors[asked].max())
    if worlds.converged and stderr > _PRECISE and not graph.links and _may_propagate(budget):
        beliefs, converged = _beliefs(pool, 0)
        scores = np.abs(beliefs - table) / errors
        if (
            converged
            and np.mean(scores[beliefs > 0] ** 2) < _MEAN_SQUARE_SCORE
            and scores[asked].max() < _LARGEST_SCORE
        ):
            report = f"converged, and agrees with {count:,} draws within their standard error of {stderr:.2g}"
            return EstimatedMarginals(beliefs[asked], Estimate(_GROUND, True, report))
    return EstimatedMarginals(table[asked], worlds.estimate(count, stderr))


def _may_propagate(budget: Budget) -> bool:
    forced = set(map(spelling, budget.options.methods))
    return budget.seconds_left > _KERNEL_SECONDS and (not forced or spelling(_GROUND) in forced)


def _propagated_on_ground(pool: _Pool) -> EstimatedMarginals:
    if contradiction(model_graph(pool.lowering)):
        raise impossible_evidence(pool.lowering)
    low, first = _beliefs(pool, -_LEAN)
    high, second = _beliefs(pool, _LEAN)
    if not (first and second):
        estimate = Estimate(_GROUND, False, "beliefs were still moving when the sweeps ran out")
    elif (gap := np.abs(high - low).max()) > _SAME:
        report = f"two opposite starts settled on different modes, up to {gap:.2g} apart, which are averaged"
        estimate = Estimate(_GROUND, True, report, modes=2)
    else:
        estimate = Estimate(_GROUND, True, "converged, on one mode from two opposite starts")
    return EstimatedMarginals((low + high) / 2, estimate)


def _beliefs(pool: _Pool, lean: float) -> tuple[Floats, bool]:
    from pdecm.runtime.approximate.ground.belief_propagation import propagate
    from pdecm.runtime.approximate.ground.propagation_graph import build_network

    graph = model_graph(pool.lowering)
    sweeps = max(int(paced(_MOST_SWEEPS, _SWEEP_WORK * (1 + groundings(graph)))), _USUAL_SWEEPS)
    run = propagate(build_network(graph, pool.nodes), tolerance=1e-6, lean=lean, sweeps=sweeps)
    return pool.mean(run.marginals(pool.nodes[None], pool.width)[0].T).T, run.converged


def _propagated_on_groups(pool: _Pool, rng: np.random.Generator) -> EstimatedMarginals:
    lowering = pool.lowering
    table = np.zeros((len(pool.nodes), pool.width))
    variables = lowering.variables
    firsts = [family.first for family in lowering.variables.families.values()]
    places = split_rows([np.searchsorted(firsts, pool.nodes, side="right")], len(pool.nodes))
    probes = [lowering.marginals(variables.variable_of(int(pool.nodes[own[0]])), pool.nodes[own]) for own in places]
    propagation = LiftedPropagation(lowering, lowering.graph(probes), rng)
    for own, posterior in zip(places, propagation.posteriors(probes), strict=True):
        table[own, : posterior.shape[-1]] = np.tensordot(propagation.scenarios.weights, posterior, 1)
    return EstimatedMarginals(pool.mean(table.T).T, propagation.estimate())
