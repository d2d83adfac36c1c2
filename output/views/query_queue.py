"""`query` for a model with a queue."""

import math

from msgspec.structs import replace

from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.context import Context
from pdecm.output.views.meu import queue_plan
from pdecm.output.views.query import QueryResult
from pdecm.runtime.exact.answers import Answer, combined
from pdecm.runtime.limid.queues.queries import LISTING, UnderQueue
from pdecm.runtime.limid.queues.scores import ground_size
from pdecm.runtime.limid.queues.solvers import QueuePlan

_QUICK_GROUNDINGS = 20_000


class QueueQuery(QueryResult):
    def __init__(self, under: UnderQueue, query: Query, plan: QueuePlan) -> None:
        found = _on_average(under.answer(query), plan)
        super().__init__(under.lowering, found)
        self._is_planned = True
        self.method = found.estimate.method if found.estimate else LISTING


def answer(task: Query, context: Context) -> QueryResult:
    return QueueQuery(context.once(_under_queue), task, queue_plan(context))


def risk(plan: QueuePlan) -> QueryResult | None:
    """`query utility`, for a report whose model did not ask for it. Nobody should wait long for that."""
    lowering = plan.queued.lowering
    if ground_size(lowering) > _QUICK_GROUNDINGS:
        return None
    try:
        under = UnderQueue(plan.queued, plan.budget.aside().with_time_limit(None))
        return QueueQuery(under, Query(lowering.model.utilities[0].span, (), None, ()), plan)
    except LimitError:
        return None


def _under_queue(context: Context) -> UnderQueue:
    return UnderQueue(queue_plan(context).queued, context.budget)


def _on_average(found: Answer, plan: QueuePlan) -> Answer:
    """With the error of the values that stand for the uncertain params."""
    if not (averaging := plan.averaging):
        return found
    own = found.estimate or replace(averaging, method=LISTING)
    is_drawn = plan.draws < math.inf
    averaging = replace(averaging, method=own.method, stderr=0.5 / math.sqrt(plan.draws) if is_drawn else None)
    found = replace(found, estimate=combined([own, averaging]))
    if not is_drawn:
        return found
    return replace(found, exact_means=None, draws=1 / (1 / (found.draws or math.inf) + 1 / plan.draws))
