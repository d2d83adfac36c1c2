"""`query` under a queue. Alike members are served in turn, so they fare differently, and each gets its own answer."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, totals
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.pieces import TermPiece, pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.simulation import Simulated
from pdecm.runtime.approximate.world_evaluation import Reader
from pdecm.runtime.exact.answers import Answer, Distributions, Estimate
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.limid.queues.enumeration import enumerated
from pdecm.runtime.limid.queues.episodes import Episodes
from pdecm.runtime.limid.queues.goals import Goals
from pdecm.runtime.limid.queues.process import Process
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.limid.queues.valuation import FEWEST_EPISODES, fresh_episodes, in_time, simulated_worth
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.estimated_expressions import drawn_answer, is_a_number
from pdecm.runtime.queries.measures import Measuring, is_measured
from pdecm.runtime.queries.posed import allowance

LISTING = "forward enumeration"
SIMULATION = "simulation of the queue"
_FEW_EPISODES = 1_000
_MOST_VALUES = 8_000_000  # kept, of all groundings in all episodes


class UnderQueue:
    def __init__(self, queued: Queued, budget: Budget) -> None:
        self._budget = budget
        self._process = Process(queued.lowering)
        self._briefing = self._process.briefing(self._process.queues.orders(queued))
        self.lowering = self._process.lowering
        self._measuring = Measuring(self.lowering, self._distribution)

    def answer(self, query: Query) -> Answer:
        if is_measured(self.lowering, query):
            return self._measuring.answer(query)
        return self._distribution(self.lowering, query)

    @cached_property
    def _episodes(self) -> Episodes:
        return Episodes(self._process, np.random.default_rng([self._budget.options.seed % 2**128, 1]))

    def _distribution(self, _: Lowering, query: Query) -> Answer:
        terms = query_terms(self.lowering, query)
        rows = self.lowering.rows(query, *terms)
        if not len(rows):
            return Answer(query, self.lowering.grounder, rows, Distributions.of([], len(terms)))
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
        values = [np.hstack(own) for own in zip(*parts, strict=True)]
        count = values[0].shape[1]
        estimate = Estimate(SIMULATION, episodes.converged, f"{count:,} episodes", 0.0, cause)
        return Simulated(values, np.zeros(count), estimate)

    def _exact_means(self, term: Term, rows: Rows) -> Floats:
        """The terms of a sum need not be listed together."""
        spread = [(piece.term, *self.lowering.spread(piece, rows)) for piece in pieces(term)]
        listed = enumerated(self._process, self._briefing, [([own], at) for own, at, _ in spread])
        means = np.zeros(len(rows))
        for (*_, origin), readings in zip(spread, listed.readings, strict=True):
            for each in readings:
                means += totals(origin[each.rows], each.weights @ each.values[0], len(rows))
        return means


def utility_deviation(queued: Queued, budget: Budget) -> float:
    """Of one episode's utility, roughly."""
    if queued.deviation is not None:
        return queued.deviation
    process = Process(queued.lowering)
    episodes = Episodes(process, np.random.default_rng(budget.options.seed % 2**128))
    lots = in_time(episodes.lots(min(fresh_episodes(process), _FEW_EPISODES)), budget)
    briefing = process.briefing(process.queues.orders(queued))
    return simulated_worth(episodes, Goals(process.lowering), briefing, lots).deviation
