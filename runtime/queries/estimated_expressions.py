"""The distribution of any query, from simulated worlds; and its exact mean, where that can be had."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, run_starts
from pdecm.common.sample_statistics import UNSEEN_DRAWS, effective_count
from pdecm.compiler.interface import Grounder, Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.pieces import TermPiece, pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.pacing import stage
from pdecm.runtime.approximate.simulation import Simulated, Simulation
from pdecm.runtime.exact.answers import Answer, Distributions, Estimate
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.exact.means import Means
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step, mapped
from pdecm.runtime.queries.questions import Question

_MOST_VALUES = 500  # of one distribution; more are merged with their neighbours
_FEWEST_EFFECTIVE = 50  # draws, after weighting
_TINY = 1e-300  # keeps a value whose squared weight is too small for a float


def prepare_expression(
    solver: Solver[Simulation, list[Simulated]], question: Question, budget: Budget
) -> Prepared[list[Answer]] | Refusal:
    (query,) = question.queries
    problem = question.once(_simulation)
    if not len(problem.rows):
        empty = Answer(query, problem.lowering.grounder, problem.rows, Distributions.of([], len(problem.terms)))
        return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda budget: [empty])
    return mapped(solver.prepare(problem, budget), lambda runs, budget: [_summary(query, problem, runs, budget)])


def _simulation(question: Question) -> Simulation:
    (query,) = question.queries
    lowering = question.lowering.split_for([query])
    terms = query_terms(lowering, query)
    return Simulation(lowering, terms, lowering.rows(query, *terms))


def _summary(query: Query, problem: Simulation, runs: Sequence[Simulated], budget: Budget) -> Answer:
    answer = drawn_answer(query, problem.lowering.grounder, problem.rows, runs)
    if not is_a_number(query):
        return answer
    if all(run.mean is not None for run in runs):
        return replace(answer, exact_means=np.array([run.mean for run in runs]))
    is_vast = len(problem.graph.nodes.sizes) > limits.DRAWN_GROUNDINGS  # so that planning costs more than the draws
    if is_vast or pieces(problem.terms[0]) == [TermPiece(problem.terms[0])]:
        return answer
    budget.report("Computing the exact mean")
    with (own := stage(budget).enforced()).in_force():
        exact = attempt(partial(_exact_means, problem.lowering, query, own))
    return answer if isinstance(exact, Refusal) else replace(answer, exact_means=exact)


def is_a_number(query: Query) -> bool:
    return len(query.targets) < 2 and all(not each.range or each.range.kind == "integer" for each in query.targets)


def drawn_answer(query: Query, grounder: Grounder, rows: Rows, runs: Sequence[Simulated]) -> Answer:
    """The runs have the rows in order."""
    terms = runs[0].values
    parts = []
    estimates = []
    done = 0
    for run in runs:
        weights = weights_of(run)
        count = len(run.values[0])
        parts.append((done + np.arange(count), run.values, np.broadcast_to(weights, (count, len(weights)))))
        estimates.append(_with_error(run, weights, Distributions.of(parts[-1:], len(terms))))
        done += count
    distributions = Distributions.of(parts, len(terms))
    if is_a_number(query):
        distributions = _coarsened(distributions)
    worst = max(estimates, key=lambda each: (not each.converged, not each.is_unconfirmed, each.modes, each.stderr or 0))
    draws = [weighed(run, weights_of(run))[1] for run in runs if run.is_drawn]
    return Answer(query, grounder, rows, distributions, worst, None, min(draws, default=None))


def weights_of(run: Simulated) -> Floats:
    if run.log_weights.max() == -np.inf:
        raise LimitError.at(None, f"none of {len(run.log_weights):,} draws agrees with the evidence")
    weights = np.exp(run.log_weights - run.log_weights.max())
    return np.asarray(weights / weights.sum())


def weighed(run: Simulated, weights: Floats) -> tuple[Estimate, float]:
    """The estimate, owning up to uneven weights; and how many even draws they are worth."""
    estimate = run.estimate
    effective = effective_count(weights)
    if effective < 0.99 * len(weights):
        report = f"{estimate.report}; weighted by the evidence, they are worth {effective:,.0f}"
        estimate = replace(estimate, report=report)
        if effective < _FEWEST_EFFECTIVE:
            estimate = replace(estimate, converged=False, is_unconfirmed=False)
    return estimate, effective


def _with_error(run: Simulated, weights: Floats, found: Distributions) -> Estimate:
    """The largest standard error of the probability of a value, or of a range of values."""
    if not run.is_drawn:
        return run.estimate
    estimate, effective = weighed(run, weights)
    likeliest = max(0.5, float(np.maximum.reduceat(found.probabilities, run_starts(found.rows)).min()))
    variance = max(likeliest * (1 - likeliest), 0) / effective
    if effective < 0.99 * len(weights):  # a rare value may have the heavy draws
        squares = np.broadcast_to(np.where(weights > 0, weights**2 + _TINY, 0), (len(run.values[0]), len(weights)))
        own = Distributions.of([(np.arange(len(squares)), run.values, squares)], len(run.values)).probabilities
        variance = max(variance, np.max(own * (1 - 2 * found.probabilities) + found.probabilities**2 / effective))
    variance += (UNSEEN_DRAWS / effective) ** 2
    return replace(estimate, stderr=float(np.sqrt(variance + (run.estimate.stderr or 0) ** 2)))


def _coarsened(found: Distributions) -> Distributions:
    """Neighbouring values merged into their mean: few in the tails, and none that is likely by itself."""
    counts = np.bincount(found.rows)
    chances = found.probabilities
    values = found.values[:, 0]
    if counts.max() <= _MOST_VALUES:
        return found
    middles = (np.cumsum(chances) - chances / 2 - found.rows).clip(0, 1)
    bins = np.floor(np.arcsin(np.sqrt(middles)) * 2 / np.pi * _MOST_VALUES)
    alone = (chances > 2 / _MOST_VALUES) | (counts[found.rows] <= _MOST_VALUES)
    starts = np.flatnonzero(np.append(True, (np.diff(bins) != 0) | (np.diff(found.rows) != 0) | alone[1:] | alone[:-1]))
    masses = np.add.reduceat(chances, starts)
    offsets = values - np.repeat(values[starts], np.diff(starts, append=len(values)))
    shifts = np.add.reduceat(chances * offsets, starts) / masses
    merged = values[starts] + (np.round(shifts) if (values == np.round(values)).all() else shifts)
    return Distributions(found.rows[starts], merged[:, None], masses)


def _exact_means(lowering: Lowering, query: Query, budget: Budget) -> Floats | None:
    """None if time is short."""
    means = Means(lowering, query)
    return None if means.plan.cost.seconds > budget.seconds else means.values()
