"""`query utility` for a report whose model did not ask for it."""

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model, Query
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.output.context import lazy_posterior
from pdecm.output.views.best_plan import BestPlan
from pdecm.output.views.inferred import following
from pdecm.output.views.query import QueryResult
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.queries.solvers import answer_queries, estimate_expression

# Nobody should wait long for what they did not ask for.
EXACT_GROUNDINGS = 2_000
EXACT_NODES = 200
ESTIMATED_NODES = 50_000
DRAWN_NODES = 2_000  # with uncertain params


def risk(best: BestPlan, whole: Model) -> QueryResult | None:
    model = best.decision.plan.lowering.model
    variables = best.decision.plan.lowering.variables
    if variables.declared > ESTIMATED_NODES:
        return None
    queries = [Query(model.utilities[0].span, (), None, ())]
    groundings = sum(family.rows.counts.sum() for family in variables.families.values())
    budget = best.decision.budget.aside().with_time_limit(None)
    try:
        lowering = following(best.decision)
        if whole.priors:
            return _on_average(lowering, whole, queries[0], budget)
        if groundings <= EXACT_GROUNDINGS and variables.declared <= EXACT_NODES:
            return QueryResult(lowering, answer_queries(lowering, queries, budget)[0])
        cause = Diagnostic("the model is large and does not ask for its risk, so this was found the quick way")
        return QueryResult(lowering, estimate_expression(lowering, queries[0], cause, budget))
    except LimitError:
        return None


def _on_average(planned: Lowering, whole: Model, query: Query, budget: Budget) -> QueryResult | None:
    """The plan's own model may have only the tables' means, which would hide the risk that all outcomes share."""
    from pdecm.runtime.learning.predictive.plans import with_records
    from pdecm.runtime.learning.predictive.tasks import answer_query

    if planned.variables.declared > DRAWN_NODES:
        return None
    lowering = compile_model(whole, budget.options.memory_limit)[0]
    planned = with_records(planned, lowering)
    return QueryResult(planned, answer_query(planned, query, lazy_posterior(lowering, budget), budget))
