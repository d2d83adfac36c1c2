"""`query` for a model with a queue."""

from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.context import Context
from pdecm.output.views.meu import queue_plan
from pdecm.output.views.query import QueryResult
from pdecm.runtime.limid.queues.queries import LISTING, UnderQueue
from pdecm.runtime.limid.queues.scores import ground_size
from pdecm.runtime.limid.queues.solvers import QueuePlan

_QUICK_GROUNDINGS = 20_000


class QueueQuery(QueryResult):
    def __init__(self, under: UnderQueue, query: Query) -> None:
        found = under.answer(query)
        super().__init__(under.plan.queued.lowering, found)
        self._is_planned = True
        self.method = found.estimate.method if found.estimate else LISTING


def answer(task: Query, context: Context) -> QueryResult:
    return QueueQuery(context.once(_under_queue), task)


def risk(plan: QueuePlan) -> QueryResult | None:
    """`query utility`, for a report whose model did not ask for it. Nobody should wait long for that."""
    lowering = plan.queued.lowering
    if ground_size(lowering) > _QUICK_GROUNDINGS:
        return None
    try:
        under = UnderQueue(plan, plan.budget.aside().with_time_limit(None))
        return QueueQuery(under, Query(lowering.model.utilities[0].span, (), None, ()))
    except LimitError:
        return None


def _under_queue(context: Context) -> UnderQueue:
    return UnderQueue(queue_plan(context), context.budget)
