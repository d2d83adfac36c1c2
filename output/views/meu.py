"""`solve meu`: find the best plan, once for a run, and choose its view."""

from typing import TYPE_CHECKING

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Solve
from pdecm.compiler.ir.queues import has_queue
from pdecm.output.context import Context
from pdecm.output.result import Result
from pdecm.output.views.best_plan import BestPlan
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget

if TYPE_CHECKING:
    from pdecm.runtime.learning.posteriors.posterior import LazyPosterior
    from pdecm.runtime.limid.queues.solvers import QueuePlan


def answer(task: Solve, context: Context) -> Result:
    if has_queue(context.model):
        from pdecm.output.views.queue import BestQueue

        return BestQueue(queue_plan(context))
    return view_of(decision(context), may_offer_queue=not context.model.priors)


def view_of(found: Decision, may_offer_queue: bool = False) -> BestPlan:
    if type(found) is Decision:
        return BestPlan(found)
    from pdecm.output.views.policy import best_policy

    return best_policy(found, may_offer_queue)


def decision(context: Context) -> Decision:
    """The run's best plan, which its other tasks are answered under."""
    return context.once(_solve)


def queue_plan(context: Context) -> "QueuePlan":
    """The same, for a model with a queue."""
    return context.once(_solve_queue)


def is_decided(context: Context) -> bool:
    return context.has_done(_solve) or context.has_done(_solve_queue)


def solved(
    lowering: Lowering, budget: Budget, posterior: "LazyPosterior", evaluator: PlanEvaluator | None = None
) -> Decision:
    """On average over the posterior, if the model has uncertain params."""
    if lowering.model.priors:
        from pdecm.runtime.learning.predictive.plans import best_plan_on_average

        return best_plan_on_average(lowering, posterior, budget)
    return best_plan(lowering, budget, evaluator)


def solved_queue(lowering: Lowering, budget: Budget, posterior: "LazyPosterior") -> "QueuePlan":
    if lowering.model.priors:
        from pdecm.runtime.learning.predictive.queues import best_queue_on_average

        return best_queue_on_average(lowering, posterior, budget)
    from pdecm.runtime.limid.queues.solvers import best_queue

    return best_queue(lowering, budget.for_search())


def _solve(context: Context) -> Decision:
    return solved(context.lowering, context.budget, context.posterior, context.evaluator)


def _solve_queue(context: Context) -> "QueuePlan":
    return solved_queue(context.lowering, context.budget, context.posterior)
