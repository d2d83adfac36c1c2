"""A queue's best scores on average over the posterior, with the params' values as a shared cause that no one sees."""

import math
from itertools import islice

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.posteriors.posterior import LazyPosterior
from pdecm.runtime.learning.predictive.readers import for_plans, is_about_params
from pdecm.runtime.learning.predictive.solvers import agree, finer_rules, unsettled
from pdecm.runtime.learning.predictive.stand_ins import Wanted, stand_ins
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.limid.queues.queries import UnderQueue
from pdecm.runtime.limid.queues.scores import is_mostly_alike
from pdecm.runtime.limid.queues.solvers import QueuePlan, best_queue
from pdecm.runtime.planner.budget import Budget

_SIGNALS = 200  # values of the params, for the index policy, whose work grows with their square


def best_queue_on_average(lowering: Lowering, posterior: LazyPosterior, budget: Budget) -> QueuePlan:
    model = lowering.model
    span = model.priors[0].span
    total = Query(span, (), None, ())
    queries = [each for each in model.tasks if isinstance(each, Query) and each.targets and not is_about_params(each)]
    # Queries and the risk of the utility are later read off the same model, so nothing in it may be averaged.
    predictive = Predictive(lowering, (*model.utilities, *model.requires, *queries), total)
    if not predictive.names:
        return best_queue(predictive.plain(), budget.for_search())
    is_counted = is_mostly_alike(lowering)
    is_tabulated = is_counted or predictive.has_evidence
    most = min(predictive.most_shared, _SIGNALS if is_counted else math.inf) if is_tabulated else math.inf
    rules = list(islice(finer_rules(predictive, posterior()), 2)) if for_plans(lowering).is_smooth else []
    is_ruled = len(rules) == 2 and (not is_counted or len(rules[1].weights) <= _SIGNALS)
    tried = list(stand_ins(Wanted(posterior(), iter(rules if is_ruled else ()), most, span), budget))
    models = [predictive.over(each.values, budget, is_tabulated) for each in tried]
    *coarser, plan = (best_queue(each, budget.for_search().child(1 / len(models))) for each in models)
    if coarser:
        return _beside_coarser(plan, coarser[0], tried[-1].estimate)
    # What the params add to the spread of the utility is at most all of it.
    if (deviation := plan.queued.deviation) is None:
        deviation = float(UnderQueue(plan, budget).answer(total).distributions.deviation()[0])
    error = deviation / math.sqrt(tried[0].effective)
    plan = replace(plan, draws=tried[0].effective)
    return _with_error(plan, math.hypot(plan.queued.stderr or 0.0, error), tried[0].estimate)


def _beside_coarser(fine: QueuePlan, coarse: QueuePlan, estimate: Estimate) -> QueuePlan:
    """The finer Gauss rule gives the answer, and its difference from the coarser is the least error."""
    queued = fine.queued
    if queued.stderr is None and agree(coarse.queued.value, queued.value):
        return replace(fine, averaging=estimate)
    if fine.budget.options.exact:
        raise unsettled()
    bound = None if fine.bound is None or coarse.bound is None else fine.bound + abs(fine.bound - coarse.bound)
    stderr = max(queued.stderr or 0.0, abs(queued.value - coarse.queued.value))
    return _with_error(replace(fine, bound=bound), stderr, estimate)


def _with_error(plan: QueuePlan, stderr: float, estimate: Estimate) -> QueuePlan:
    queued = replace(plan.queued, stderr=stderr, converged=plan.queued.converged and estimate.converged)
    return replace(plan, queued=queued, averaging=estimate)
