"""The best plan on average over the posterior, and the model under that plan."""

from typing import Literal

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.relia import Walk, relia
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.predictive.readers import for_plans
from pdecm.runtime.learning.predictive.solvers import Knowledge, Rebind, over_posterior, relative_difference
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import Solved


def best_plan_on_average(lowering: Lowering, posterior: Knowledge, budget: Budget) -> Decision:
    found = over_posterior(for_plans(lowering), posterior, _Planned(), budget)
    return replace(found.answer, over_draws=found.first_figure())


def relia_on_average(lowering: Lowering, posterior: Knowledge, budget: Budget) -> tuple[Solved[Walk], Estimate | None]:
    found = over_posterior(for_plans(lowering), posterior, _Walked(), budget)
    return found.answer, found.first_figure()


def with_records(planned: Lowering, whole: Lowering) -> Lowering:
    """The whole model, with the actions as they are in one that `for_plans` made of it: set, or following rules."""
    model = whole.model
    rules = tuple(each for each in planned.model.variables if each.kind == "action" and each not in model.variables)
    return planned.with_model(
        replace(
            model,
            variables=model.variables + rules,
            probs=model.probs + tuple(each for each in planned.model.probs if each.child.variable.kind == "action"),
            pins=model.pins + tuple(each for each in planned.model.pins if each.target.variable in rules),
        )
    )


class _Planned:
    def solve(self, lowering: Lowering, budget: Budget) -> Decision:
        return best_plan(lowering, budget)

    def standing(self, decision: Decision) -> Literal["proved", "valued", "estimated"]:
        return "estimated" if decision.estimate else "proved" if decision.is_optimal else "valued"

    def difference(self, one: Decision, other: Decision) -> float:
        return relative_difference(one.expected_utility, other.expected_utility)

    def figures(self, decision: Decision, rebind: Rebind, budget: Budget) -> Floats:
        return _worth(decision.plan, decision.evaluator, rebind)


class _Walked:
    def solve(self, lowering: Lowering, budget: Budget) -> Solved[Walk]:
        return relia(lowering, budget)

    def standing(self, walk: Solved[Walk]) -> Literal["proved", "valued"]:
        return "valued" if walk.answer.unweighed else "proved"

    def difference(self, one: Solved[Walk], other: Solved[Walk]) -> float:
        pairs = zip(one.answer.candidates, other.answer.candidates, strict=False)
        return max(relative_difference(mine.expected_utility, theirs.expected_utility) for mine, theirs in pairs)

    def figures(self, walk: Solved[Walk], rebind: Rebind, budget: Budget) -> Floats:
        plan = walk.answer.candidates[0].plan
        return _worth(plan, PlanEvaluator(plan.lowering, None), rebind)


def _worth(plan: Plan, evaluator: PlanEvaluator, rebind: Rebind) -> Floats:
    plan = Plan(rebind(plan.lowering), plan.nodes, plan.values, plan.counts)
    return np.array(evaluator.expected(plan, plan.lowering.model.utilities))
