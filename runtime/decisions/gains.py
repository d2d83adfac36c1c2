"""What each member's action gains over the idle value, if all else stays as it is. No restriction is heeded."""

from __future__ import annotations

from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.decisions.doing_nothing import idle_positions
from pdecm.runtime.decisions.plan import Plan, holdings
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.decisions.runners_up import switched_options
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.decisions.task import OnTerms
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

_MOST_INFERRED = 40  # stretches, for each of which a whole plan is weighed
_MOST_SLOW_MOVES = 500  # each of which works out a tail afresh
_INFERRING_SECONDS = 5.0
_TIE = 1e-13  # of the figures of a difference: less is their rounding error


def gains_over_idle(decision: Decision) -> Floats:
    """For each stretch of the plan. NaN where there is no idle value, or the gain is not quick to tell."""
    plan = decision.plan
    idle = idle_positions(plan.lowering)[plan.nodes]
    if (problem := decision.evaluator.problem) is not None and decision.solution is not None:
        gains = _on_tables(problem, decision.solution.counts, idle)
    elif (on_terms := decision.on_terms) and on_terms.lowered.lowering is plan.lowering:
        gains = _on_terms(on_terms, plan, idle)
    else:
        gains = _by_inference(decision, idle)
    return np.where(plan.values == idle, 0.0, np.where(np.isfinite(gains) & (idle >= 0), gains, np.nan))


def _on_tables(problem: Problem, counts: Ints, idle: Ints) -> Floats:
    nodes, joints, _ = holdings(problem.choices, counts)
    before, after = switched_options(problem.choices, counts, nodes, joints, idle.clip(min=0))
    worth = problem.around(counts)[0]
    gains = worth[before] - worth[after]
    return np.where(np.abs(gains) > _TIE * np.abs(worth[before]), gains, 0)


def _on_terms(found: OnTerms, plan: Plan, idle: Ints) -> Floats:
    from pdecm.runtime.search.changes import Position, in_batches
    from pdecm.runtime.search.moves import Moves
    from pdecm.runtime.search.wiring import Wiring, is_quick_to_follow

    units = found.lowered.units
    counts = found.solution.counts
    nodes, values, sources, targets, places = units.switches(counts)
    stretches = np.searchsorted(plan.nodes, nodes) + places
    way = (idle - plan.values)[stretches]
    is_amount = np.isin(nodes, units.actions.nodes[units.is_amount[units.actions.owners]])  # it moves a step at a time
    chosen = np.where(is_amount, (values - plan.values[stretches]) * way > 0, values == idle[stretches])
    moves = Moves.between(sources[chosen], targets[chosen], np.where(is_amount, np.abs(way), 1)[chosen])
    stretches = stretches[chosen]
    gains = np.full(len(plan.nodes), np.nan)
    if moves.count > _MOST_SLOW_MOVES and not is_quick_to_follow(found.lowered.terms):
        return gains
    for batch, changes in in_batches(Position(Wiring(found.lowered.terms), counts), moves):
        gains[stretches[batch]] = np.where(np.abs(changes.gains) > _TIE * abs(found.value), -changes.gains, 0)
    return gains


def _by_inference(decision: Decision, idle: Ints) -> Floats:
    plan = decision.plan
    gains = np.full(len(plan.nodes), np.nan)
    active = np.flatnonzero((plan.values != idle) & (idle >= 0))
    if decision.estimate or len(active) > _MOST_INFERRED:
        return gains
    with decision.budget.aside().renewed(_INFERRING_SECONDS).enforced().in_force():
        for stretch in active.tolist():
            other = _with_one_changed(plan, stretch, int(idle[stretch]))
            found = attempt(partial(decision.evaluator.expected, other, plan.lowering.model.utilities))
            if isinstance(found, Refusal):
                return np.full(len(plan.nodes), np.nan)
            gains[stretch] = decision.expected_utility - found[0]
    return np.where(np.abs(gains) <= _TIE * abs(decision.expected_utility), 0, gains)


def _with_one_changed(plan: Plan, stretch: int, value: int) -> Plan:
    counts = np.insert(plan.counts, stretch, 1)
    counts[stretch + 1] -= 1
    nodes = np.insert(plan.nodes, stretch, plan.nodes[stretch])
    return Plan(
        plan.lowering, nodes[counts > 0], np.insert(plan.values, stretch, value)[counts > 0], counts[counts > 0]
    )
