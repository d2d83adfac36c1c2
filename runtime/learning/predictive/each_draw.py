"""A query, by inference under each draw of the params apart. The draws' weights must have taken in all the evidence.

As one shared cause, the draws would need the Z of each, which on a large field is out of reach. Apart, none needs it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.pieces import is_plain_sum
from pdecm.compiler.ir.walk import has_total
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Answer
from pdecm.runtime.exact.marginals import query_terms, single_atom
from pdecm.runtime.learning.fields.method_names import PROPAGATION_UNDER_DRAWS
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.posteriors.samples import random_stream
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.queries.measures import Measuring, is_measured

APART = "inference under each draw"
CHAINS = "Markov chains under each draw"

_FEWEST_DRAWS = 30
_MOST_DRAWS = 1_000
_PROPAGATION_WORK = 45  # the planner's cells, for one grounding under one draw
_SWEEP_WORK = 12  # for one grounding in one sweep of a chain
_BUILDING = 14  # sweeps that take as long as laying out one draw's graph for the chains
_CALLS = 4e5  # cells that take as long as the calls for one draw do
_FEWEST_SWEEPS, _MOST_SWEEPS = 4, 50
TANGLED = Diagnostic("the model ties too many variables together for exact inference under each draw of the params")


class UnderDraws(Struct, frozen=True, eq=False):
    lowering: Lowering  # with the params still in it, at any one draw
    query: Query
    draws: Callable[[int], Draws]  # about so many at most
    seconds: float  # of counted work
    converged: bool  # whether the draws stand for the posterior


def answer_under_each(asked: UnderDraws, budget: Budget) -> Answer:
    def answered(lowering: Lowering, query: Query) -> Answer:
        solved = first_answer(SOLVERS, replace(asked, lowering=lowering, query=query), budget)
        answer = replace(solved.answer, query=query)
        if estimate := answer.estimate:
            converged = estimate.converged and asked.converged
            estimate = replace(estimate, method=solved.method, converged=converged, cause=TANGLED)
        return replace(answer, estimate=estimate)

    if is_measured(asked.lowering, asked.query):
        return Measuring(asked.lowering, answered).answer(asked.query)
    return answered(asked.lowering, asked.query)


def is_total(lowering: Lowering, query: Query) -> bool:
    """Whether it asks for one plain sum."""
    term, *others = query_terms(lowering, query)
    return not (others or query.logvars or query.where) and has_total(term) and is_plain_sum(term)


def _by_propagation(asked: UnderDraws, budget: Budget) -> Prepared[Answer] | Refusal:
    query = asked.query
    if not (is_total(asked.lowering, query) or single_atom(query)):
        return Refusal.unsuited("it asks for neither single PRVs nor one total")
    each = _PROPAGATION_WORK * _size(asked)
    count = _affordable(asked, each)

    def answer(budget: Budget) -> Answer:
        from pdecm.runtime.learning.predictive.propagated_draws import marginals_by_propagation, total_by_propagation

        draws = asked.draws(count)
        if not single_atom(query):
            rng = random_stream(budget, PROPAGATION_UNDER_DRAWS)
            return _over(draws, total_by_propagation(asked.lowering, query, draws, rng))
        return _over(draws, marginals_by_propagation(asked.lowering, query, draws))

    return in_one_step(Cost(count * each), Guarantee.HEURISTIC, answer)


def _by_chains(asked: UnderDraws, budget: Budget) -> Prepared[Answer]:
    sweep = _SWEEP_WORK * _size(asked)
    laying_out = _BUILDING * sweep + _CALLS
    count = _affordable(asked, laying_out + 4 * _FEWEST_SWEEPS * sweep)

    def answer(budget: Budget) -> Answer:
        from pdecm.runtime.learning.predictive.chained_draws import by_chains

        draws = asked.draws(count)
        spare = asked.seconds * WORK_PER_SECOND / len(draws.weights) - _BUILDING * sweep
        sweeps = int(np.clip(spare / (4 * sweep), _FEWEST_SWEEPS, _MOST_SWEEPS))
        return _over(draws, by_chains(asked.lowering, asked.query, draws, sweeps, random_stream(budget, CHAINS)))

    return in_one_step(Cost(count * (laying_out + 4 * _FEWEST_SWEEPS * sweep)), Guarantee.HEURISTIC, answer)


def _size(asked: UnderDraws) -> float:
    from pdecm.runtime.queries.on_worlds import check_size

    return check_size(asked.lowering)


def _affordable(asked: UnderDraws, work: float) -> int:
    """How many draws, if each takes so much."""
    return int(np.clip(round(asked.seconds * WORK_PER_SECOND / max(work, 1), -1), _FEWEST_DRAWS, _MOST_DRAWS))


def _over(draws: Draws, answer: Answer) -> Answer:
    if not (estimate := answer.estimate):
        return answer
    report = f"{len(draws.weights):,} draws of the uncertain params, and under them {estimate.report}"
    return replace(answer, estimate=replace(estimate, report=report))


SOLVERS: tuple[Solver[UnderDraws, Answer], ...] = (
    Solver(PROPAGATION_UNDER_DRAWS, _by_propagation),
    Solver(CHAINS, _by_chains),
)
METHODS = tuple(solver.name for solver in SOLVERS)
