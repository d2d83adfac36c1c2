"""Estimates of ln Z: by importance sampling, with bounds; Bethe's; and what statements with no table add.

For Bethe's: Yedidia, Freeman and Weiss 2005, "Constructing free-energy approximations and generalized
belief propagation algorithms".
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.rows import Rows
from pdecm.runtime.approximate.graphs import grounded, halved, has_zeros, model_graph
from pdecm.runtime.approximate.importance_weights import FEWEST, ImportanceWeights
from pdecm.runtime.approximate.lifted.modes import LiftedPropagation, propagation_cost
from pdecm.runtime.approximate.likelihood_weighting import METHOD, NOTHING_TO_WEIGH, LikelihoodWeighting
from pdecm.runtime.approximate.mini_buckets.networks import mini_bucket_cost
from pdecm.runtime.approximate.mini_buckets.weighted_worlds import WeightedWorlds
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.approximate.simulation import Simulated, Simulation
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import Choice
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.queries.estimated_expressions import weighed, weights_of
from pdecm.runtime.queries.posed import PosedQuery, allowance

_SHARE = 2 / 3  # of the work that a query gets, since `solve map` needs ln Z beside its search


def prepare_mini_buckets(lowering: Lowering) -> Prepared[list[LogZ]] | Refusal:
    def log_z(budget: Budget) -> list[LogZ]:
        ground = grounded(lowering)
        graph = model_graph(ground)
        work = _SHARE * limits.MINI_BUCKET_WORK
        return [WeightedWorlds(ground, graph, NO_INTS, work, budget, is_last_resort=not _is_soft(graph)).log_z()]

    cost = mini_bucket_cost(model_graph(lowering))
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.BOUNDED, log_z)


def prepare_annealing(lowering: Lowering) -> Prepared[list[LogZ]] | Refusal:
    def log_z(budget: Budget) -> list[LogZ]:
        from pdecm.runtime.approximate.annealed.log_z import annealed_log_z  # SciPy is slow to import

        return [annealed_log_z(grounded(lowering), paced(limits.ANNEALING_WORK, 1), budget)]

    if not _is_soft(graph := model_graph(lowering)):
        return Refusal.unsuited("a zero or an aggregate rules some worlds out")
    cost = mini_bucket_cost(graph)
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.BOUNDED, log_z)


def _is_soft(graph: Graph) -> bool:
    return not (graph.joins or has_zeros(graph))


def prepare_bethe(lowering: Lowering) -> Prepared[list[LogZ]]:
    def log_z(budget: Budget) -> list[LogZ]:
        budget.report("Estimating ln Z")
        halves = halved(lowering)
        propagation = LiftedPropagation(halves, halves.graph(), np.random.default_rng(budget.options.seed))
        estimate = propagation.estimate()
        report = f"Bethe's ln Z, whose error nothing measures; its messages: {estimate.report}"
        return [LogZ(propagation.log_z, replace(estimate.unconfirmed(), report=report))]

    return in_one_step(propagation_cost(model_graph(lowering)), Guarantee.HEURISTIC, log_z)


def prepare_weighted(
    simulations: Sequence[Solver[Simulation, list[Simulated]]],
    totals: Sequence[Solver[Lowering, list[LogZ]]],
    lowering: Lowering,
    budget: Budget,
) -> Prepared[list[LogZ]] | Refusal:
    """Terms that add up to ln Z: the mean weight of draws of the rest of the model, and the ln Z of that rest."""
    if not (deferred := LikelihoodWeighting(lowering)):
        return NOTHING_TO_WEIGH
    choice = Choice(simulations, Simulation(lowering, [], Rows({}, np.ones(1))), budget)

    def terms(budget: Budget) -> list[LogZ]:
        (run,) = choice.answer(budget).answer
        own = allowance(budget.aside())
        return [_mean_weight(run), *PosedQuery(totals, deferred.rest(lowering), own).answer(own)]

    return in_one_step(choice.candidate.prepared.cost if choice.candidate else Cost(0), Guarantee.HEURISTIC, terms)


def _mean_weight(run: Simulated) -> LogZ:
    estimate = weighed(run, weights_of(run))[0]
    weights = ImportanceWeights()
    weights.add(run.log_weights)
    if estimate.converged and not weights.are_worth(FEWEST):
        estimate = replace(estimate, converged=False, report=f"{estimate.report}, too uneven to judge the error by")
    return LogZ(weights.log_mean, replace(estimate, method=METHOD, stderr=weights.error))
