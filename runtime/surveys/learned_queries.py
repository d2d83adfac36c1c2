"""The model's queries on a large field, over the draws of the params that its visits have weighed."""

from msgspec.structs import replace

from pdecm.common.sample_statistics import deviations
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.learning.fields.learning import Learned
from pdecm.runtime.learning.posteriors.param_queries import Asked, Summary, over_draws
from pdecm.runtime.learning.posteriors.posterior import DRAWS, Draws
from pdecm.runtime.learning.posteriors.samples import random_stream
from pdecm.runtime.learning.predictive.draw_graphs import fewer
from pdecm.runtime.learning.predictive.each_draw import UnderDraws, answer_under_each
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.queries import query_seconds, read_off_map
from pdecm.runtime.surveys.survey import Survey

_TANGLED = Diagnostic("the field ties too many variables together for the exact probability of the visits")


def summary_learned(asked: Asked, learned: Learned) -> tuple[Summary, Estimate]:
    summary = over_draws(asked, learned.draws, lambda *weighed: deviations(*weighed) / learned.effective**0.5)
    report = f"draws that the visits weigh by belief propagation, worth {learned.effective:,.0f}"
    error = None if summary.errors is None else float(summary.errors.max(initial=0))
    return summary, Estimate(DRAWS, learned.converged, report, error, _TANGLED)


def answer_learned(lowering: Lowering, query: Query, survey: Survey, conclusion: Conclusion, budget: Budget) -> Answer:
    """`lowering` has its priors, and observes the visits that led to the `conclusion`."""
    learned = conclusion.learned
    assert learned
    if found := read_off_map(lowering, query, survey, conclusion):
        return found

    def draws(most: int) -> Draws:
        return fewer(learned.draws, most, random_stream(budget, DRAWS))

    slotted = predictive_for(lowering, query).at_one_draw
    asked = UnderDraws(slotted, query, draws, query_seconds(budget.options), learned.converged)
    return replace(answer_under_each(asked, budget), query=query)
