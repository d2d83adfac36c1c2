"""A queue's best scores on average over the posterior, with the params' values as a shared cause that no one sees."""

from itertools import islice

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.learning.posteriors.posterior import LazyPosterior
from pdecm.runtime.learning.predictive.readers import for_plans, is_about_params
from pdecm.runtime.learning.predictive.solvers import finer_rules
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.limid.queues.solvers import QueuePlan, best_queue
from pdecm.runtime.planner.budget import Budget


def best_queue_on_average(lowering: Lowering, posterior: LazyPosterior, budget: Budget) -> QueuePlan:
    """It is solved on two Gauss rules. The finer gives the answer, and their difference its least error."""
    model = lowering.model
    span = model.priors[0].span
    queries = [each for each in model.tasks if isinstance(each, Query) and each.targets and not is_about_params(each)]
    # Queries and the risk of the utility are later read off the same model, so nothing in it may be averaged.
    predictive = Predictive(lowering, (*model.utilities, *model.requires, *queries), Query(span, (), None, ()))
    if not predictive.names:
        return best_queue(predictive.plain(), budget.for_search())
    rules = list(islice(finer_rules(predictive, posterior()), 2)) if for_plans(lowering).is_smooth else []
    if len(rules) < 2 or budget.options.exact:
        message = "a queue is averaged over uncertain params only by quadrature, which proves nothing"
        if len(rules) < 2:
            message = "a queue takes uncertain params only if they are few, and it is a smooth function of them"
        raise LimitError.at(span, message, "give this one a value, or make it a PRV with a few values")
    budget.warn(posterior().warnings)
    coarse, fine = (best_queue(predictive.over(rule, budget), budget.for_search().child(0.5)) for rule in rules)
    stderr = max(fine.queued.stderr or 0.0, abs(fine.queued.value - coarse.queued.value))
    bound = None if fine.bound is None or coarse.bound is None else fine.bound + abs(fine.bound - coarse.bound)
    return replace(fine, queued=replace(fine.queued, stderr=stderr), bound=bound)
