"""`query` under a queue. Alike members are served in turn, so they fare differently, and each gets its own answer."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, totals
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.pieces import TermPiece, pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.simulation import Simulated
from pdecm.runtime.approximate.world_evaluation import Reader
from pdecm.runtime.exact.answers import Answer, Distributions, Estimate, combined
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.limid.queues.enumeration import enumerated
from pdecm.runtime.limid.queues.episodes import Episodes
from pdecm.runtime.limid.queues.process import Process
from pdecm.runtime.limid.queues.scores import Queued, ground_size, is_mostly_alike
from pdecm.runtime.limid.queues.solvers import QueuePlan
from pdecm.runtime.limid.queues.valuation import FEWEST_EPISODES, fresh_episodes, in_time
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.estimated_expressions import drawn_answer, is_a_number
from pdecm.runtime.queries.measures import Measuring, is_measured
from pdecm.runtime.queries.posed import allowance

LISTING = "forward enumeration"
SIMULATION = "simulation of the queue"
_COUNTED_EPISODES = 4_000
_TOO_MANY = Diagnostic("the individuals in the queue have too many joint states to list")
_MOST_VALUES = 8_000_000  # kept, of all groundings in all episodes

_Distribution = Callable[[Lowering, Query, list[Term], Rows], Answer]


class UnderQueue:
    def __init__(self, plan: QueuePlan, budget: Budget) -> None:
        self.plan = plan
        self._budget = budget

    def answer(self, query: Query) -> Answer:
        planned = self.plan.queued.lowering
        if is_mostly_alike(planned) and not self._budget.options.exact:
            from pdecm.runtime.limid.queues.bandit.readings import for_counting

            found = attempt(lambda: self._answer(for_counting(planned, query), query, self._counted))
            if not isinstance(found, Refusal):
                return found
            if ground_size(planned) > limits.QUEUE_GROUNDINGS:
                raise LimitError(found.cause)
        return self._answer(self._one_by_one.lowering, query, self._one_by_one.distribution)

    @cached_property
    def _one_by_one(self) -> "_OneByOne":
        return _OneByOne(self.plan.queued, self._budget)

    def _answer(self, lowering: Lowering, query: Query, distribution: _Distribution) -> Answer:
        def ask(lowering: Lowering, query: Query) -> Answer:
            terms = query_terms(lowering, query)
            rows = lowering.rows(query, *terms)
            if not len(rows):
                return Answer(query, lowering.grounder, rows, Distributions.of([], len(terms)))
            return self._on_average(distribution(lowering, query, terms, rows))

        return Measuring(lowering, ask).answer(query) if is_measured(lowering, query) else ask(lowering, query)

    def _counted(self, lowering: Lowering, query: Query, terms: list[Term], rows: Rows) -> Answer:
        from pdecm.runtime.limid.queues.bandit.readings import counted_values

        self._budget.report("Simulating the queue")
        budget = allowance(self._budget)
        values = counted_values(self.plan.queued, lowering, query, terms, rows, _COUNTED_EPISODES, budget)
        return drawn_answer(query, lowering.grounder, rows, [_as_simulated(values, True, _TOO_MANY)])

    def _on_average(self, found: Answer) -> Answer:
        """With the error of the values that stand for the uncertain params."""
        if not (averaging := self.plan.averaging):
            return found
        own = found.estimate or replace(averaging, method=LISTING)
        averaging = replace(averaging, method=own.method)
        if (draws := self.plan.draws) == math.inf:
            return replace(found, estimate=combined([own, averaging]))
        estimate = combined([own, replace(averaging, stderr=0.5 / math.sqrt(draws))])
        return replace(
            found, estimate=estimate, exact_means=None, draws=1 / (1 / (found.draws or math.inf) + 1 / draws)
        )


class _OneByOne:
    def __init__(self, queued: Queued, budget: Budget) -> None:
        self._budget = budget
        self._process = Process(queued.lowering)
        self._briefing = self._process.briefing_of(queued)
        self.lowering = self._process.lowering

    @cached_property
    def _episodes(self) -> Episodes:
        return Episodes(self._process, np.random.default_rng([self._budget.options.seed, 1]))

    def distribution(self, _: Lowering, query: Query, terms: list[Term], rows: Rows) -> Answer:
        listed = attempt(lambda: enumerated(self._process, self._briefing, [(terms, rows)]))
        if not isinstance(listed, Refusal):
            parts = [
                (each.rows, [own.T for own in each.values], np.broadcast_to(each.weights, each.values[0].T.shape))
                for each in listed.readings[0]
            ]
            return Answer(query, self.lowering.grounder, rows, Distributions.of(parts, len(terms)))
        if self._budget.options.exact:
            raise LimitError(listed.cause)
        answer = drawn_answer(query, self.lowering.grounder, rows, [self._simulated(terms, rows, listed.cause)])
        if is_a_number(query) and pieces(terms[0]) != [TermPiece(terms[0])]:
            means = attempt(lambda: self._exact_means(terms[0], rows))
            return answer if isinstance(means, Refusal) else replace(answer, exact_means=means)
        return answer

    def _simulated(self, terms: list[Term], rows: Rows, cause: Diagnostic) -> Simulated:
        self._budget.report("Simulating the queue")
        episodes = self._episodes
        reads = [Reader(self.lowering).term(term, rows) for term in terms]
        count = min(fresh_episodes(self._process), max(_MOST_VALUES // len(rows), FEWEST_EPISODES))
        parts = []
        for lots in in_time(episodes.lots(count), allowance(self._budget)):
            sample = episodes.run(self._briefing, lots)[0]
            parts.append([np.broadcast_to(read(sample), (len(sample.values), len(rows))).T for read in reads])
        return _as_simulated([np.hstack(own) for own in zip(*parts, strict=True)], episodes.converged, cause)

    def _exact_means(self, term: Term, rows: Rows) -> Floats:
        """The terms of a sum need not be listed together."""
        spread = [(piece.term, *self.lowering.spread(piece, rows)) for piece in pieces(term)]
        listed = enumerated(self._process, self._briefing, [([own], at) for own, at, _ in spread])
        means = np.zeros(len(rows))
        for (*_, origin), readings in zip(spread, listed.readings, strict=True):
            for each in readings:
                means += totals(origin[each.rows], each.weights @ each.values[0], len(rows))
        return means


def _as_simulated(values: list[Floats], converged: bool, cause: Diagnostic) -> Simulated:
    count = values[0].shape[1]
    return Simulated(values, np.zeros(count), Estimate(SIMULATION, converged, f"{count:,} episodes", 0.0, cause))
