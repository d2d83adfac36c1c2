"""Lifted variable elimination, as a solver of queries and of ln Z."""

import math

from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.answers import Answer, LogZ
from pdecm.runtime.exact.evidence import known_log_z, run_log_z
from pdecm.runtime.exact.marginals import Marginals
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import OVERRUN
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, in_one_step
from pdecm.runtime.queries.questions import ExactPlan, Question, cost_of, plan_for_log_z

_ABOUT_AS_MUCH = 1.1


def prepare_queries(question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
    """Where its planning, or the run of a part of it, has outlasted the time, its cost is a guess."""
    term = question.term
    if term and (derived := question.earlier.derived(question.queries[0], term)):
        return in_one_step(Cost(len(derived.distributions.rows)), Guarantee.EXACT, lambda budget: [derived])
    budget.report("Planning")
    plan = question.plan(budget)
    overrun = OVERRUN * budget.seconds * WORK_PER_SECOND
    if question.is_slow_to_plan:
        return in_one_step(Cost(overrun), Guarantee.EXACT, lambda budget: _run(question, question.planned_anew()))
    if isinstance(plan, Refusal):
        from pdecm.runtime.queries.by_components import blamed

        return blamed(question, plan, budget)
    cost = cost_of(plan)
    if term and overrun < math.inf and question.earlier.outlasts(term, cost.work * _ABOUT_AS_MUCH):
        cost = Cost(max(cost.work, overrun), cost.memory)
    return in_one_step(cost, Guarantee.EXACT, lambda budget: _run(question, plan))


def _run(question: Question, plan: ExactPlan | Refusal) -> list[Answer]:
    question.forget_plan()
    if isinstance(plan, Refusal):
        raise LimitError(plan.cause)
    if isinstance(plan, Marginals):
        return question.inverted(plan.answers())
    if not question.term:
        return question.inverted([plan.answer()])
    question.earlier.begin(question.term, cost_of(plan).work)
    answer = plan.answer()
    question.earlier.finish(question.term, answer)
    return question.inverted([answer])


def prepare_log_z(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
    if (known := known_log_z(lowering)) is not None:
        return in_one_step(Cost(0), Guarantee.EXACT, lambda budget: [LogZ(known)])
    budget.report("Planning")
    plan = plan_for_log_z(lowering, budget)
    if isinstance(plan, Refusal):
        return plan

    def total(budget: Budget) -> list[LogZ]:
        return [LogZ(run_log_z(*plan))]

    return in_one_step(plan[1].cost, Guarantee.EXACT, total)
