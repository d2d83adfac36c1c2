"""`solve meu` for a model with a queue: its solvers, in order."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.planner.budget import PROVED_GAP, Budget
from pdecm.runtime.planner.choice import best_answer, forecast
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver
from pdecm.runtime.planner.trace import Trace


class QueuePlan(Struct, frozen=True, eq=False):
    """The best scores that were found, and how the search ended."""

    queued: Queued
    bound: float | None
    method: str
    has_stalled: bool
    seconds_left: float
    budget: Budget

    @property
    def is_optimal(self) -> bool:
        queued = self.queued
        is_exact = queued.stderr is None
        return is_exact and self.bound is not None and self.bound - queued.value <= PROVED_GAP * abs(queued.value)


def best_queue(lowering: Lowering, budget: Budget) -> QueuePlan:
    """`budget` is that of the search."""
    solved = best_answer(SOLVERS, lowering, budget, patience=math.inf)
    if solved is None:
        raise InfeasibleError.at(None, "no plan obeys the restrictions")
    bound = solved.bound if solved.bound < math.inf else None
    return QueuePlan(solved.answer, bound, solved.method, solved.has_stalled, budget.seconds_left, budget)


def forecast_queue(lowering: Lowering, budget: Budget) -> Trace:
    return forecast(SOLVERS, lowering, budget, is_search=True, patience=math.inf)


def _index_policy(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    from pdecm.runtime.limid.queues.bandit.solver import prepare_index_policy

    return prepare_index_policy(lowering, budget)


def _doing_nothing(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    def run(budget: Budget, incumbent: Queued | None) -> Iterator[Queued]:
        if incumbent is not None and incumbent.doing_nothing is not None and incumbent.doing_nothing <= incumbent.value:
            return
        from pdecm.runtime.decisions.doing_nothing import idle_plan
        from pdecm.runtime.decisions.formulate import PlanEvaluator

        budget.report("Weighing doing nothing")
        plan = idle_plan(lowering)
        if plan is not None and (value := PlanEvaluator(lowering, None).expected_utility(plan)) is not None:
            used = np.asarray(plan.used(lowering.restrictions))
            yield Queued(lowering, {}, value, None, {}, used, doing_nothing=value)

    return Prepared(Cost(lowering.variables.declared), Guarantee.HEURISTIC, run)


SOLVERS: tuple[Solver[Lowering, Queued], ...] = (
    Solver("Lagrangian index policy", _index_policy),
    Solver("doing nothing", _doing_nothing, is_baseline=True),  # last, since the others often weigh it on their way
)
METHODS = tuple(solver.name for solver in SOLVERS)
