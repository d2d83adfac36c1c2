"""The model's queries on a large field, over the draws of the params that its visits have weighed."""

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import find_rows
from pdecm.common.sample_statistics import deviations
from pdecm.compiler.ir.walk import params_in
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.learning.fields.learning import Learned
from pdecm.runtime.learning.fields.method_names import PROPAGATION_UNDER_DRAWS
from pdecm.runtime.learning.posteriors.param_queries import Asked, Summary, over_draws
from pdecm.runtime.learning.posteriors.posterior import DRAWS, Draws
from pdecm.runtime.learning.posteriors.samples import random_stream
from pdecm.runtime.learning.predictive import each_draw
from pdecm.runtime.learning.predictive.draw_graphs import DrawnGraphs, fewer, under_draws
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.totals import Total
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.queries.measures import is_measured
from pdecm.runtime.surveys.queries import Visited, from_map, query_seconds

_TANGLED = Diagnostic("the field ties too many variables together for the exact probability of the visits")


def summary_learned(asked: Asked, learned: Learned) -> tuple[Summary, Estimate]:
    summary = over_draws(asked, learned.draws, lambda *weighed: deviations(*weighed) / learned.effective**0.5)
    error = None if summary.errors is None else float(summary.errors.max(initial=0))
    return summary, Estimate(DRAWS, learned.converged, _worth(learned), error, _TANGLED)


def answer_learned(visited: Visited, budget: Budget) -> Answer:
    """Its lowering has the priors."""
    return replace(first_answer(SOLVERS, visited, budget).answer, query=visited.query)


def _worth(learned: Learned) -> str:
    return f"draws of the params that the visits weigh, worth {learned.effective:,.0f}"


def _total_of_map(visited: Visited, budget: Budget) -> Prepared[Answer] | Refusal:
    """The map has the chances under every draw already. Only the variance takes more propagation, at their centre."""
    learned = visited.conclusion.learned
    assert learned
    query = visited.query
    survey = visited.survey.ground
    lowering = survey.lowering
    if (
        is_measured(lowering, query)
        or not each_draw.is_total(lowering, query)
        or params_in(*query_terms(lowering, query))
    ):
        return Refusal.unsuited("it is no total that is free of params")
    total = Total(lowering, query, survey.field.sites[learned.sites], learned.outcomes)
    places = find_rows([survey.field.targets], [total.nodes])
    if total.ground is not lowering or (places < 0).any():
        return Refusal.unsuited("it is not a total over the map")

    def answer(budget: Budget) -> Answer:
        centre = under_draws(lowering, query, Draws(learned.centre, np.ones(1)))[0]
        inflation = total.inflation([(0, DrawnGraphs(centre).at(0))], np.ones(1))
        chances = (each[:, places, : total.width] for each in learned.chances_under_each())
        found = total.answer(chances, learned.weights, inflation, random_stream(budget, DRAWS))
        assert found.estimate
        report = f"{_worth(learned)}, and under them {found.estimate.report}"
        return replace(
            found,
            estimate=Estimate(PROPAGATION_UNDER_DRAWS, learned.converged, report, found.estimate.stderr, _TANGLED),
        )

    return in_one_step(Cost(0), Guarantee.HEURISTIC, answer)


def _under_each_draw(visited: Visited, budget: Budget) -> Prepared[Answer]:
    learned = visited.conclusion.learned
    assert learned

    def draws(most: int) -> Draws:
        return fewer(learned.draws, most, random_stream(budget, DRAWS))

    def answer(budget: Budget) -> Answer:
        slotted = predictive_for(visited.lowering, visited.query).at_one_draw
        asked = each_draw.UnderDraws(slotted, visited.query, draws, query_seconds(budget.options), learned.converged)
        return each_draw.answer_under_each(asked, budget)

    return in_one_step(Cost(0), Guarantee.HEURISTIC, answer)


SOLVERS: tuple[Solver[Visited, Answer], ...] = (
    Solver("the map", from_map),
    Solver("a total over the map", _total_of_map),
    Solver(each_draw.APART, _under_each_draw),
)
