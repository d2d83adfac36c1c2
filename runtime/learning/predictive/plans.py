"""The best plan on average over the posterior, and the model under that plan."""

from functools import partial
from typing import Literal

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require
from pdecm.grammar.diagnostics import Diagnostic, InfeasibleError, LimitError
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.relia import Walk, relia
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.posteriors.posterior import GAUSS_RULE, LazyPosterior
from pdecm.runtime.learning.predictive.independent_field import FieldChances
from pdecm.runtime.learning.predictive.margins import Margins, shortfalls, tightened
from pdecm.runtime.learning.predictive.readers import for_plans
from pdecm.runtime.learning.predictive.solvers import (
    Averaged,
    Rebind,
    on_chances,
    over_posterior,
    relative_difference,
)
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import Solved
from pdecm.runtime.planner.solver import Refusal

_TRIES = 5
_OVERSHOOT = 1.2  # a stricter limit also changes the plan, so a margin that only just suffices often does not
_UNCHECKED = Diagnostic("its limits could not be checked on a finer rule")


def best_plan_on_average(
    lowering: Lowering, posterior: LazyPosterior, budget: Budget, with_error: bool = True
) -> Decision:
    """Finding the Monte Carlo error of its expected utility takes about as long again."""
    predictive = for_plans(lowering)
    limits = predictive.limits
    seconds = budget.options.time_limit
    own = budget.with_time_limit(seconds / 2) if limits and seconds else budget
    found = over_posterior(predictive, posterior, _Planned(), own, with_error)
    if limits and found.checks:
        return _within_limits(lowering, limits, found, posterior, own)
    return replace(found.answer, over_draws=found.first_figure())


def best_plan_on_chances(chances: FieldChances, budget: Budget) -> Decision:
    found = on_chances(chances, _Planned(), budget)
    return replace(found.answer, over_draws=found.first_figure())


def _within_limits(
    lowering: Lowering, limits: list[Require], first: Averaged[Decision], posterior: LazyPosterior, budget: Budget
) -> Decision:
    """Search again with stricter limits, until the plan meets the stated ones on the `checks`."""
    found = first
    margins: Margins = {}
    for turn in range(1, _TRIES + 1):
        budget.report("Checking the plan's limits")
        missed = attempt(partial(shortfalls, found.answer, limits, margins, found.checks)) if found.checks else {}
        if isinstance(missed, Refusal) or (missed and budget.interrupted):
            drawn = found.first_figure() or Estimate(GAUSS_RULE, False, "a Gauss rule", cause=_UNCHECKED)
            report = f"{drawn.report}; its limits may hold only on those"
            return replace(found.answer, over_draws=replace(drawn, converged=False, report=report))
        if not missed:
            break
        if turn == _TRIES:
            raise _no_sure_plan(limits[0])
        margins |= {span: margins.get(span, 0) + _OVERSHOOT * turn * short for span, short in missed.items()}
        seconds = budget.options.time_limit
        budget = budget.with_time_limit(seconds / 2) if seconds else budget
        try:
            found = over_posterior(for_plans(tightened(lowering, margins)), posterior, _Planned(), budget)
        except InfeasibleError:
            raise _no_sure_plan(limits[0]) from None
    estimate = found.first_figure()
    if estimate and estimate.converged and len(found.checks) > 1:
        report = f"{estimate.report}; each limit on a chance, mean or tail holds by {STANDARD_ERRORS} standard errors"
        estimate = replace(estimate, report=report)
    decision = replace(found.answer, over_draws=estimate)
    return replace(decision, is_optimal=False, bound=first.answer.bound, margins=margins) if margins else decision


def _no_sure_plan(limit: Require) -> LimitError:
    message = f"no plan was found that meets this by {STANDARD_ERRORS} standard errors of the params' draws"
    return LimitError.at(limit.span, message, "loosen it a little")


def relia_on_average(
    lowering: Lowering, posterior: LazyPosterior, budget: Budget
) -> tuple[Solved[Walk], Estimate | None]:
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
