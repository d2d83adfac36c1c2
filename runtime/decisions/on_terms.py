"""The solvers over terms, as solvers of `solve meu`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import plan_from
from pdecm.runtime.decisions.task import Found, OnTerms, PlanTask
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Prepared, Refusal, Solver

if TYPE_CHECKING:
    from pdecm.runtime.terms.lowering import Lowered
    from pdecm.runtime.terms.terms import Terms


def prepare_on_terms(solver: Solver[Terms, Solution], task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if isinstance(prepared := search_on_terms(solver, task, budget), Refusal):
        return prepared

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found | Bound]:
        for step in prepared.run(budget, incumbent.on_terms if incumbent else None):
            yield step if isinstance(step, Bound) else valued(step, task)

    return Prepared(prepared.cost, prepared.guarantee, run, prepared.share)


def valued(step: OnTerms, task: PlanTask) -> Found:
    found = found_on_terms(step.lowered, step.solution)
    by_utility, estimate = if_rounded(step)
    idle = -np.inf if task.doing_nothing is None else task.doing_nothing
    return replace(found, by_utility=by_utility, estimate=estimate, doing_nothing=idle) if by_utility else found


def if_rounded(found: OnTerms) -> tuple[dict[str, float] | None, Estimate | None]:
    """Where amounts are too fine: what each utility comes to, and how far their total may be off, if at all."""
    if not found.lowered.terms.too_fine_in_utilities():
        return None, None
    from pdecm.runtime.decisions.rounded_utilities import bracketed

    return bracketed(found)


def search_on_terms(solver: Solver[Terms, Solution], task: PlanTask, budget: Budget) -> Prepared[OnTerms] | Refusal:
    if isinstance(lowered := task.lowered, Refusal):
        return lowered
    if isinstance(prepared := solver.prepare(lowered.terms, budget), Refusal):
        return prepared

    def run(budget: Budget, known: OnTerms | None) -> Iterator[OnTerms | Bound]:
        budget.report("Searching for the best plan", best=known.value if known else None)
        start = replace(known.solution, bound=task.bound_on_terms) if known else None
        for step in prepared.run(budget, start):
            if isinstance(step, Bound):
                task.bound_on_terms = min(task.bound_on_terms, step.value)
            else:
                task.has_plan_on_terms = True
            yield step if isinstance(step, Bound) else OnTerms(lowered, step)

    return Prepared(prepared.cost, prepared.guarantee, run, prepared.share)


def found_on_terms(lowered: Lowered, solution: Solution) -> Found:
    terms = lowered.terms
    plan = plan_from(lowered, solution.counts)
    restrictions = lowered.lowering.restrictions
    slack = restrictions.limits - plan.used(restrictions)
    prices = np.full(len(slack), np.nan)
    is_stated = terms.origins >= 0
    prices[terms.origins[is_stated]] = solution.prices[is_stated]
    if restrictions.summands:
        slack[terms.origins[is_stated]] = -terms.rows.at(terms.reported_columns(solution.counts))[is_stated]
    evaluator = PlanEvaluator(lowered.lowering, None)
    return Found(plan, solution.value, slack, evaluator, prices=prices, on_terms=OnTerms(lowered, solution))
