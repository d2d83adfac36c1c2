"""Marginals by belief propagation, ground or on groups. It can settle on wrong ones, so draws have to confirm them."""

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, split_rows
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import (
    GROUNDING_BYTES,
    GROUNDING_WORK,
    grounded,
    groundings,
    halved,
    is_ungrouped,
    model_graph,
)
from pdecm.runtime.approximate.ground.factor_kinds import contradiction
from pdecm.runtime.approximate.lifted.modes import LiftedPropagation, propagation_cost
from pdecm.runtime.approximate.marginals import EstimatedMarginals, Pool, Wanted, by_monte_carlo
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import is_forced
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step

_GROUND = "ground belief propagation"
_PRECISE_DRAWS = 10_000  # groundings, up to which draws are too precise for beliefs to beat
_LEAN = 3.0
_SAME = 1e-3  # beliefs that differ by less are one mode
_SWEEP_WORK = 15  # the planner's cells, for one grounding in one sweep
_USUAL_SWEEPS = 20
_MOST_SWEEPS = 300
_MESSAGE_BYTES = 100  # for one grounding and one value
_SLIGHT = 0.002  # an error that beliefs may have, however precise the draws
_MEAN_SQUARE_SCORE = 1.8  # of beliefs against draws, in standard errors; chance alone gives a little over 1
_SCORE = 4  # standard errors, by which an estimate that has converged is hardly ever off


def by_ground_propagation(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    """For all of a large field, where the draws of any one node are few."""
    graph = wanted.graph
    size = groundings(graph)
    if graph.links or graph.gathers:
        return Refusal.unsuited("the model has an aggregate")
    if size > (limits.DRAWN_GROUNDINGS if is_ungrouped(graph) else limits.SAMPLED_GROUNDINGS):
        return Refusal.unsuited(f"the model has {size:,.0f} groundings, which are better kept in groups")
    core = wanted.core
    if not _is_insisted_on(_GROUND, budget) and (groundings(core.graph) <= _PRECISE_DRAWS or core.may_have_window):
        return Refusal.unsuited("draws are precise enough by themselves")

    def beliefs(budget: Budget) -> EstimatedMarginals:
        budget.report("Propagating beliefs")
        return _checked(wanted, _on_ground(Pool(wanted, grounded(wanted.lowering))), budget)

    memory = GROUNDING_BYTES + _MESSAGE_BYTES * float(graph.nodes.sizes.mean())
    cost = Cost(size * (GROUNDING_WORK + 2 * _USUAL_SWEEPS * _SWEEP_WORK), size * memory)
    return in_one_step(cost, Guarantee.HEURISTIC, beliefs)


def by_lifted_propagation(wanted: Wanted) -> Prepared[EstimatedMarginals]:
    def beliefs(budget: Budget) -> EstimatedMarginals:
        budget.report("Propagating beliefs")
        pool = Pool(wanted, halved(wanted.lowering))
        return _checked(wanted, _on_groups(pool, np.random.default_rng(budget.options.seed)), budget)

    return in_one_step(propagation_cost(wanted.graph), Guarantee.HEURISTIC, beliefs)


def _is_insisted_on(method: str, budget: Budget) -> bool:
    return is_forced(method, budget) and not is_forced("Monte Carlo", budget)


def _checked(wanted: Wanted, beliefs: EstimatedMarginals, budget: Budget) -> EstimatedMarginals:
    """Beliefs that the draws cannot tell from the truth are nearer to it than the draws are.

    Where the draws do not confirm them it declines, and Monte Carlo then has its answer ready.
    """
    estimate = beliefs.estimate
    drawing = by_monte_carlo(wanted)
    fits = isinstance(drawing, Prepared) and drawing.cost.seconds <= budget.seconds_left
    if not fits or isinstance(drawn := wanted.drawn(budget), Refusal):
        return replace(beliefs, estimate=estimate.unconfirmed())
    assert drawn.errors is not None
    errors = np.hypot(drawn.errors, _SLIGHT)
    gaps = np.abs(beliefs.table - drawn.table)
    scores = (gaps / errors)[beliefs.table + drawn.table > 0]
    agree = np.mean(scores**2) <= _MEAN_SQUARE_SCORE + 2 * _SCORE**2 / len(scores)
    if estimate.converged and drawn.estimate.converged and agree and gaps.max() <= _SCORE * errors.max():
        report = f"{estimate.report}; confirmed by {drawn.estimate.report}"
        stderr = float(np.max(drawn.errors + gaps / _SCORE))
        return replace(beliefs, estimate=replace(estimate, report=report, stderr=stderr))
    doubt = f"it differs by up to {gaps.max():.2g} from {drawn.estimate.report}"
    if not _is_insisted_on(estimate.method, budget):
        raise LimitError.at(None, doubt)
    return replace(beliefs, estimate=replace(estimate, converged=False, report=f"{estimate.report}; but {doubt}"))


def _on_ground(pool: Pool) -> EstimatedMarginals:
    from pdecm.runtime.approximate.ground.belief_propagation import propagate
    from pdecm.runtime.approximate.ground.propagation_graph import build_network

    graph = model_graph(pool.lowering)
    if contradiction(graph):
        raise impossible_evidence(pool.lowering)
    network = build_network(graph, pool.nodes)

    def settled(lean: float) -> tuple[Floats, bool]:
        sweeps = max(int(paced(_MOST_SWEEPS, _SWEEP_WORK * (1 + groundings(graph)))), _USUAL_SWEEPS)
        run = propagate(network, tolerance=1e-6, lean=lean, sweeps=sweeps)
        return pool.mean(run.marginals(pool.nodes[None], pool.width)[0].T).T, run.converged

    low, first = settled(-_LEAN)
    high, second = settled(_LEAN)
    if not (first and second):
        estimate = Estimate(_GROUND, False, "beliefs were still moving when the sweeps ran out")
    elif (gap := np.abs(high - low).max()) > _SAME:
        report = f"two opposite starts settled on different modes, up to {gap:.2g} apart, which are averaged"
        estimate = Estimate(_GROUND, True, report, modes=2)
    else:
        estimate = Estimate(_GROUND, True, "settled on one mode from two opposite starts")
    return EstimatedMarginals((low + high) / 2, estimate)


def _on_groups(pool: Pool, rng: np.random.Generator) -> EstimatedMarginals:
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
