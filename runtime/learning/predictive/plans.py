"""The best plan on average over the posterior, and the model under that plan."""

from typing import Literal

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.predictive.predictive import Predictive
from pdecm.runtime.learning.predictive.solvers import Knowledge, Rebind, over_posterior
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget


def for_plans(lowering: Lowering) -> Predictive:
    return Predictive(lowering, (*lowering.model.utilities, *lowering.model.requires))


def best_plan_on_average(lowering: Lowering, posterior: Knowledge, budget: Budget) -> Decision:
    found = over_posterior(for_plans(lowering), posterior, _Planned(), budget)
    if found.estimate is None:
        return found.answer
    error = None if found.errors is None else float(found.errors[0])
    return replace(found.answer, over_draws=replace(found.estimate, stderr=error))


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
        return abs(one.expected_utility - other.expected_utility) / max(abs(other.expected_utility), 1e-300)

    def figures(self, decision: Decision, rebind: Rebind, budget: Budget) -> Floats:
        plan = decision.plan
        plan = Plan(rebind(plan.lowering), plan.nodes, plan.values, plan.counts)
        return np.array(decision.evaluator.expected(plan, plan.lowering.model.utilities))
