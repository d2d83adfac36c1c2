"""The model's queries, given what the visits showed. One that fails or is slow is left unanswered, and says why."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import PdecmError
from pdecm.output.blocks import Block, Line
from pdecm.output.context import Context
from pdecm.output.labels import Wording
from pdecm.output.result import Result
from pdecm.output.surveying.guide import Guide
from pdecm.output.tables import Columns, unused
from pdecm.runtime.exact.answers import combined
from pdecm.runtime.planner.budget import OutOfTime
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.budgets import counted
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.revisiting import observing

if TYPE_CHECKING:
    from pdecm.runtime.learning.fields.learning import Learned

_PATIENCE_SECONDS = 3.0  # for a query that is answered as `run` would, whose work is not counted beforehand


class Unanswered(Result):
    task = "query"
    status = "unanswered"

    def __init__(self, query: Query, error: PdecmError, words: Wording) -> None:
        self._words = words
        self._asked = words.query(query) or "utility"
        self.query = ", ".join(target.text for target in query.targets) or "utility"
        self.title = f"Query {self.query}"
        self.answers: list[object] = []
        self.reason = "it would not be quick" if isinstance(error, OutOfTime) else error.diagnostics[0].message

    def page_title(self) -> str:
        return f"What to expect: {self._asked}"

    def fields(self) -> dict[str, Any]:
        return {"query": self.query, "answers": self.answers, "reason": self.reason}

    def blocks(self) -> Iterator[Block]:
        yield Line(f"Not answered: {self.reason}.", "warning", f"Not answered: {self._words.message(self.reason)}.")
        yield Line("To give it longer, `observe` the sheet in the model, and use `pdecm run`.", "note", on_page="")


def answer_queries(guide: Guide, sites: Ints, outcomes: Ints, conclusion: Conclusion) -> list[Result]:
    """One result for each query, in the model's order. `conclusion` is that of the same visits."""
    if not guide.queries:
        return []
    visits = _Visits(guide, sites, outcomes, conclusion)
    results = list[Result]()
    for query in guide.queries:
        guide.budget.report(f"Answering the query on {query.span.place}")
        try:
            results.append(visits.answer(query))
        except PdecmError as error:
            results.append(Unanswered(query, error, Wording(guide.stated.model, on_page=True)))
    return results


def query_blocks(results: list[Result]) -> Iterator[Block]:
    for result in results:
        yield from result.section()


def with_query_tables(tables: dict[str, Columns], results: list[Result], suffix: str = "") -> dict[str, Columns]:
    tables = dict(tables)
    for name, columns in (pair for result in results for pair in result.tables().items()):
        tables[unused(f"query_{name}{suffix}", tables)] = columns
    return tables


class _Visits:
    def __init__(self, guide: Guide, sites: Ints, outcomes: Ints, conclusion: Conclusion) -> None:
        self._guide = guide
        self._sites = sites
        self._outcomes = outcomes
        self._conclusion = conclusion
        self._budget = counted(guide.budget).aside()

    def answer(self, query: Query) -> Result:
        with self._budget.in_force():
            if not self._guide.stated.model.priors:
                return self._with_plain_params(query)
            if learned := self._conclusion.learned:
                return self._with_learned_params(query, learned)
            return self._with_shared_cause(query)

    @cached_property
    def _lowering(self) -> Lowering:
        guide = self._guide
        return observing(guide.stated, guide.variables, guide.survey.layout.sites[self._sites], self._outcomes)

    def _with_plain_params(self, query: Query) -> Result:
        from pdecm.output.views.inferred import following
        from pdecm.output.views.query import QueryResult
        from pdecm.runtime.surveys.queries import answer_after

        decision = self._conclusion.decision
        lowering = following(decision) if decision and self._lowering.open_actions.any() else self._lowering
        return QueryResult(lowering, answer_after(lowering, query, self._guide.survey, self._conclusion, self._budget))

    def _with_learned_params(self, query: Query, learned: "Learned") -> Result:
        from pdecm.output.views import param_query
        from pdecm.output.views.inferred import following
        from pdecm.output.views.query import QueryResult
        from pdecm.output.views.spreads import LEVELS
        from pdecm.runtime.learning.posteriors.param_queries import Asked
        from pdecm.runtime.learning.predictive.plans import with_records
        from pdecm.runtime.surveys.learned_queries import answer_learned, summary_learned
        from pdecm.runtime.surveys.queries import Visited

        if param_query.asks_for_params(query):
            asked = Asked(self._guide.stated, query, self._context.posterior(), np.array(LEVELS))
            return param_query.result_of(asked, *summary_learned(asked, learned))
        lowering = self._lowering
        if decision := self._conclusion.decision:
            lowering = with_records(following(decision), lowering)
        answer = answer_learned(Visited(lowering, query, self._guide.survey, self._conclusion), self._budget)
        return QueryResult(lowering, answer)

    def _with_shared_cause(self, query: Query) -> Result:
        """Where the survey itself needs random draws of the params, `run` would only take longer over an estimate."""
        from pdecm.output.views.query import QueryResult
        from pdecm.runtime.learning.posteriors.posterior import DRAWS
        from pdecm.runtime.surveys.exchangeable.census import knowing
        from pdecm.runtime.surveys.queries import answer_after, reads_only_surveyed

        survey = self._guide.survey
        mixture = self._guide.mixture
        if not (mixture and reads_only_surveyed(survey, query)):
            return self._as_run_would(query)
        if mixture.method != DRAWS and not isinstance(found := attempt(lambda: self._as_run_would(query)), Refusal):
            return found
        lowering = knowing(survey, survey.layout.sites[self._sites], self._outcomes)
        answer = answer_after(lowering, query, survey, self._conclusion, self._budget)
        estimate = combined([mixture, *filter(None, [answer.estimate])])
        return QueryResult(lowering, replace(answer, estimate=estimate, exact_means=None))

    def _as_run_would(self, query: Query) -> Result:
        from pdecm.output.views import param_query

        with self._context.budget.in_force():
            return param_query.answer(query, self._context)

    @cached_property
    def _context(self) -> Context:
        seconds = max(_PATIENCE_SECONDS, self._budget.options.time_limit or 0)
        return Context(self._lowering, self._budget.options, budget=self._budget.renewed(seconds).enforced())
