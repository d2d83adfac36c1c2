"""Answer a sampling task: the value of each policy asked for, and its first batch."""

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.performance import Appraisal, proved
from pdecm.runtime.surveys.solvers import DEFAULT, Planning
from pdecm.runtime.surveys.survey import Survey


def appraise(lowering: Lowering, task: Sampling, budget: Budget) -> tuple[Survey, list[Appraisal]]:
    """Also the survey that numbers their sites."""
    planning = Planning(lowering, task, budget)
    solved = planning.solve()
    strategy = solved.answer
    optimal = proved(strategy.optimum, strategy.survey.rules, solved.method) if strategy.optimum else None
    if optimal and len(planning.policies) <= 1:
        return strategy.survey, [optimal]
    from pdecm.runtime.surveys.comparison import compare  # most small surveys need none of this

    with planning.budget.in_force():
        return strategy.survey, compare(planning.trainer, planning.policies or (DEFAULT,), optimal)


def proved_value(lowering: Lowering, task: Sampling, budget: Budget) -> float | None:
    """Of the best policy, if an exact method is within the limits."""
    solved = attempt(Planning(lowering, task, budget).solve)
    return None if isinstance(solved, Refusal) or not solved.answer.optimum else solved.answer.optimum.tree(1).value
