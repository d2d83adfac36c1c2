"""The plan in which no action is taken: what every other plan is compared with, and must not fall short of."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION
from pdecm.compiler.ir.queues import idle_position
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.on_terms import valued
from pdecm.runtime.decisions.plan import Plan, counts_of
from pdecm.runtime.decisions.task import Found, OnTerms, PlanTask
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal

if TYPE_CHECKING:
    from pdecm.runtime.terms.lowering import Lowered

_UNWEIGHED = -sys.float_info.max  # so that it stands only if no estimate of any plan is ready in time
_WORK_PER_OPTION = 20


def idle_positions(lowering: Lowering) -> Ints:
    """For each declared node, the position of its action's idle value; -1 if it has none, or is no action's."""
    positions = np.full(lowering.variables.declared, -1)
    for variable, family in lowering.variables.families.items():
        if variable.kind == "action":
            positions[family.nodes] = idle_position(lowering.model, variable)
    return positions


def idle_plan(lowering: Lowering) -> Plan | None:
    """None if some action has no such value, or if all are fixed."""
    values = idle_positions(lowering)
    counts = np.zeros(len(values), np.int64)
    for variable, family in lowering.variables.families.items():
        if variable.kind == "action":
            counts[family.nodes] = family.rows.counts
    nodes = np.flatnonzero((counts > 0) & (lowering.variables.nodes.kinds[: len(counts)] == ACTION))
    values = np.where(lowering.known[nodes] < 0, values[nodes], lowering.known[nodes])
    if np.any(values < 0) or np.all(lowering.known[nodes] >= 0):
        return None
    return Plan(lowering, nodes, values, counts[nodes])


def prepare_doing_nothing(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if task.doing_nothing is not None:
        return Refusal.unsuited("another method has weighed it")
    has_no_tables = task.is_for_terms or not isinstance(task.posed, PlanEvaluator)
    if has_no_tables and not isinstance(lowered := task.lowered, Refusal):
        cost = Cost(_WORK_PER_OPTION * lowered.terms.width)
        return Prepared(cost, Guarantee.HEURISTIC, lambda *_: _on_terms(task, lowered))
    posed = task.posed
    if (plan := idle_plan(posed.lowering if isinstance(posed, PlanEvaluator) else task.rules[0])) is None:
        return Refusal.unsuited("no plan stands for doing nothing")
    if isinstance(posed, PlanEvaluator):
        cost = Cost(_WORK_PER_OPTION * len(plan.nodes))
        return Prepared(cost, Guarantee.HEURISTIC, lambda *_: _looked_up(task, posed, plan))
    if task.is_valued_by_simulation and not (budget.options.methods or budget.options.exact):
        return Refusal.unsuited("it is simulated beside the best plan")
    cost = task.one_plan if isinstance(task.one_plan, Cost) else Cost(0)
    return Prepared(cost, Guarantee.HEURISTIC, lambda *_: _inferred(task, plan))


def idle_value(lowered: Lowered) -> float | None:
    """None if doing nothing is no plan, or is not feasible."""
    found = idle_solution(lowered)
    return None if found is None else found.value


def idle_counts(lowered: Lowered) -> Ints | None:
    if (plan := idle_plan(lowered.lowering)) is None:
        return None
    positions = np.zeros(plan.lowering.variables.declared, np.int64)
    positions[plan.nodes] = plan.values
    return lowered.units.counts(positions)


def idle_solution(lowered: Lowered) -> Solution | None:
    """As for any other plan, amounts that are too fine are rounded against it."""
    terms = lowered.terms
    if terms.sums:
        from pdecm.runtime.search.tails.rounding import rounded

        terms = rounded(terms, is_against=True) or terms
    if (counts := idle_counts(lowered)) is None or terms.excess(columns := terms.columns(counts)).any():
        return None
    return terms.solution(counts, terms.value(columns))


def _on_terms(task: PlanTask, lowered: Lowered) -> Iterator[Found]:
    if (found := idle_solution(lowered)) is not None:
        task.doing_nothing = found.value
        yield valued(OnTerms(lowered, found), task)


def _looked_up(task: PlanTask, evaluator: PlanEvaluator, plan: Plan) -> Iterator[Found]:
    problem = evaluator.problem
    assert problem is not None
    counts = counts_of(plan, problem.choices)
    value, slack = problem.at(counts)
    if value > -np.inf and problem.allows(counts):
        task.doing_nothing = value
        yield Found(plan, value, slack, evaluator, Solution(counts, value, np.inf, np.full(len(slack), np.nan)))


def _inferred(task: PlanTask, plan: Plan) -> Iterator[Found]:
    lowering, rules = task.rules
    slack = rules.at(counts_of(plan, rules.choices))[1]
    if isinstance(task.one_plan, Cost):
        evaluator = PlanEvaluator(lowering, None)
        task.doing_nothing = evaluator.expected_utility(plan)
        if task.doing_nothing is not None:
            yield Found(plan, task.doing_nothing, slack, evaluator)
    elif (evaluator := PlanEvaluator(lowering, None, task.estimator)).allows(plan):
        yield Found(plan, _UNWEIGHED, slack, evaluator)
