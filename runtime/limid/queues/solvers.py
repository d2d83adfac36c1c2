"""`solve meu` for a model with a queue: its solvers, in order."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.limid.queues.scores import Queued, ground_size, require_few_groundings
from pdecm.runtime.planner.budget import PROVED_GAP, Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import best_answer, forecast
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal, Solver, mapped
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.terms.sights import sight

_WORK_A_GROUNDING = 1_500  # of one round of simulation
_BYTES_A_GROUNDING = 400
_BYTES_A_SCORE = 200


class QueuePlan(Struct, frozen=True, eq=False):
    """The best scores that were found, and how the search ended."""

    queued: Queued
    bound: float | None
    method: str
    has_stalled: bool
    seconds_left: float
    budget: Budget
    is_simulated: bool
    averaging: Estimate | None = None  # over uncertain params
    draws: float = math.inf  # effective ones, of those

    @property
    def is_optimal(self) -> bool:
        queued = self.queued
        is_exact = queued.stderr is None
        return is_exact and self.bound is not None and self.bound - queued.value <= PROVED_GAP * abs(queued.value)


def best_queue(lowering: Lowering, budget: Budget) -> QueuePlan:
    """`budget` is that of the search."""
    solved = best_answer(SOLVERS, lowering, budget.inexact(), patience=math.inf)
    if solved is None:
        raise InfeasibleError.at(None, "no plan obeys the restrictions")
    bound = solved.bound if solved.bound < math.inf else None
    queued = solved.answer
    is_simulated = queued.stderr is not None
    plan = QueuePlan(queued, bound, solved.method, solved.has_stalled, budget.seconds_left, budget, is_simulated)
    if budget.options.exact and not plan.is_optimal:
        message = "the scores of this queue are not proved optimal, and --exact asks for a proof"
        raise LimitError.at(None, message, "drop --exact: a queue seldom has one, but its result may give a bound")
    return plan


def best_index_policy(lowering: Lowering, budget: Budget) -> Queued | None:
    """By the quick method alone. Raises LimitError if that declines."""
    solved = best_answer(SOLVERS[:1], lowering, budget, patience=math.inf)
    return None if solved is None else solved.answer


def forecast_queue(lowering: Lowering, budget: Budget) -> Trace:
    return forecast(SOLVERS, lowering, budget.inexact(), is_search=True, patience=math.inf)


def _index_policy(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    from pdecm.runtime.limid.queues.bandit.solver import prepare_index_policy

    return mapped(prepare_index_policy(lowering, budget), _exactly_if_cheap)


def _exactly_if_cheap(queued: Queued, budget: Budget) -> Queued:
    if queued.stderr is None or ground_size(queued.lowering) > limits.QUEUE_LISTED_GROUNDINGS:
        return queued
    from pdecm.runtime.limid.queues.valuation import exactly

    found = attempt(lambda: exactly(queued))
    return queued if isinstance(found, Refusal) else found


def _policy_iteration(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    size = require_few_groundings(lowering)
    scores = sum(
        float(family.rows.counts.sum()) * math.prod(sight(action)) * action.range.size
        for action, family in lowering.variables.families.items()
        if action.kind == "action"
    )

    def run(budget: Budget, incumbent: Queued | None) -> Iterator[Queued | Bound]:
        if incumbent is None or not incumbent.scores or _may_beat_indices(lowering):
            from pdecm.runtime.limid.queues.policy_iteration import PolicyIteration

            yield (search := PolicyIteration(lowering, budget)).best()
            yield Bound(search.bound())

    cost = Cost(_WORK_A_GROUNDING * size, _BYTES_A_GROUNDING * size + _BYTES_A_SCORE * scores)
    return Prepared(cost, Guarantee.HEURISTIC, run, share=1.0)


def _may_beat_indices(lowering: Lowering) -> bool:
    """They come from exact tables, but in a small model one price is a poor guide to a budget for all stages."""
    if ground_size(lowering) > limits.QUEUE_LISTED_GROUNDINGS:
        return False
    has_stages = any(each.queue and each.queue.over for each in lowering.model.variables)
    return has_stages and any(not block.groundings.positions for block in lowering.restrictions.blocks)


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
    Solver("simulated policy iteration", _policy_iteration),
    Solver("doing nothing", _doing_nothing, is_baseline=True),  # last, since the others often weigh it on their way
)
METHODS = tuple(solver.name for solver in SOLVERS)
