"""Why the plan is what it is: what binds, what more would be worth, and what each group would do otherwise."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.model import Require, Resource
from pdecm.runtime.decisions.doing_nothing import idle_plan, idle_value
from pdecm.runtime.decisions.optimum import optimum
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.decisions.runners_up import RunnersUp, runners_up_on_tables
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.decisions.task import OnTerms
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget, Interrupted
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

if TYPE_CHECKING:
    from pdecm.runtime.terms.measure_limits import Standing

LISTED = 10_000  # stretches of a plan that get a runner-up each
_RESOLVED_ROWS = 12
_LABORIOUS_ROWS = 1  # where each would take a long search
_RESOLVED_OPTIONS = 5_000
_RESOLVED_COLUMNS = 300  # of terms
_RESOLVED_CELLS = 20_000_000
_RESOLVING_SECONDS = 3.0
_UNSEEN = 2e-16  # of an EU: floats show no smaller gap
_NO_SLACK = 1e-12  # of a limit
_TIE = 1e-13  # of the terms of a difference: less is their rounding error
_DOUBT = 1e-3  # of a difference between two plans: what their gaps may leave open


class Reasons(Struct, frozen=True, eq=False):
    doing_nothing: float | None  # its EU, if there is such a plan and it is feasible
    binds: Mask  # [row]
    worth: Floats  # [row]: the EU that one more unit adds; NaN if not known
    prices: Floats  # [row]: the EU for each unit if members could be split; NaN if not known
    runners_up: RunnersUp | None
    binding_requires: tuple[Require, ...]  # of those that have no rows among the restrictions, and no standing
    standings: tuple[Standing, ...]


def explain(decision: Decision) -> Reasons:
    plan = decision.plan
    evaluator = decision.evaluator
    solution = decision.solution
    limits = evaluator.restrictions.limits
    worth = np.full(len(limits), np.nan)
    prices = np.full(len(limits), np.nan) if decision.prices is None else decision.prices
    runners_up = None
    if evaluator.problem is not None and solution is not None:
        prices = solution.prices
        if decision.is_optimal:
            worth = worth_of_more(decision, evaluator.problem, solution)
        if len(plan.nodes) <= LISTED:
            runners_up = runners_up_on_tables(evaluator.problem, solution.counts)
    elif (on_terms := decision.on_terms) and on_terms.lowered.lowering is plan.lowering and len(plan.nodes) <= LISTED:
        from pdecm.runtime.decisions.term_reasons import added_on_terms, runners_up_on_terms

        runners_up = runners_up_on_terms(on_terms, plan)
        if decision.is_optimal and on_terms.lowered.terms.width <= _RESOLVED_COLUMNS:
            worth = _by_solving_again(decision, on_terms.solution, partial(added_on_terms, on_terms))
    binds = (decision.slack <= _NO_SLACK * np.abs(limits)) | (worth > 0) | (prices > 0)
    standings = standings_of(decision)
    requires = tuple(
        each for each in _binding_requires(decision) if all(each is not own.limit.require for own in standings)
    )
    reasons = Reasons(_doing_nothing(decision), binds, worth, prices, runners_up, requires, standings)
    return _with_spent_resources(decision, reasons)


def by_utility(decision: Decision) -> dict[str, float]:
    """What each comes to under the plan."""
    evaluator = decision.evaluator
    utilities = evaluator.lowering.model.utilities
    values = [decision.expected_utility]
    if decision.by_utility is not None:
        values = list(decision.by_utility.values())
    elif evaluator.parts and decision.solution is not None:
        values = [part.at(decision.solution.counts)[0] for part in evaluator.parts]
    elif len(utilities) > 1 and (on_terms := decision.on_terms):
        terms = on_terms.lowered.terms
        values = terms.utilities.at(terms.reported_columns(on_terms.solution.counts)).tolist()
    elif len(utilities) > 1:
        is_too_slow = decision.budget.interrupted and evaluator.estimator is not None  # each is estimated anew
        values = [] if is_too_slow else list(evaluator.expected(decision.plan, *zip(utilities)))
    return dict(zip((utility.name for utility in utilities), values, strict=False))


def _with_spent_resources(decision: Decision, reasons: Reasons) -> Reasons:
    """The rows of a resource that a `require` stands for are empty, so their reasons are those of the `require`."""
    for block in decision.evaluator.restrictions.blocks:
        if isinstance(resource := block.statement, Resource) and resource.spent is not None:
            binds, worth, prices = reasons.binds.copy(), reasons.worth.copy(), reasons.prices.copy()
            binds[block.rows], worth[block.rows], prices[block.rows] = False, np.nan, np.nan
            if on_terms := decision.on_terms:
                spans = [each.span for each in on_terms.lowered.lowering.model.requires]
                if len(own := np.flatnonzero(on_terms.lowered.sources == spans.index(resource.span))) == len(
                    block.groundings
                ):
                    binds[block.rows] = _binding_rows(on_terms)[own]
                    prices[block.rows] = on_terms.solution.prices[own]
            others = tuple(each for each in reasons.binding_requires if each.span != resource.span)
            reasons = replace(reasons, binds=binds, worth=worth, prices=prices, binding_requires=others)
    return reasons


def standings_of(decision: Decision) -> tuple[Standing, ...]:
    found = decision.standings
    if (on_terms := decision.on_terms) and (lowered := on_terms.lowered).limits:
        if lowered.terms.sums:  # where amounts are too fine, what is surely to spare
            from pdecm.runtime.search.tails.rounding import rounded

            lowered = replace(lowered, terms=rounded(lowered.terms, is_against=True) or lowered.terms)
        found = lowered.standings(on_terms.solution)
    found = tuple(replace(each, slack=each.slack + decision.margins.get(each.limit.require.span, 0)) for each in found)
    return tuple(each for each in found if each.limit.is_as_stated and not np.isnan(each.slack).all())


def _binding_rows(found: OnTerms) -> Mask:
    terms = found.lowered.terms
    slack = -terms.rows.at(terms.reported_columns(found.solution.counts))
    return np.asarray((slack <= _NO_SLACK * np.abs(terms.rows.constant)) | (found.solution.prices > 0))


def _binding_requires(decision: Decision) -> tuple[Require, ...]:
    if not (uncertain := decision.evaluator.restrictions.uncertain) or not decision.on_terms:
        return ()
    lowered = decision.on_terms.lowered
    binding = set(lowered.sources[_binding_rows(decision.on_terms)].tolist())
    requires = lowered.lowering.model.requires
    return tuple(each for place, each in enumerate(requires) if place in binding and each in uncertain)


def worth_of_more(decision: Decision, problem: Problem, best: Solution, origins: Ints | None = None) -> Floats:
    """By solving again, for the statements with few rows, where the problem is small.

    `origins` has the row of the restrictions that each row of the problem stands for, where those differ.
    """
    worth = np.full(len(decision.evaluator.restrictions.limits), np.nan)
    origins = np.arange(len(worth)) if origins is None else origins
    plain = len(problem.gains) - sum(map(len, problem.choices.histograms.values()))
    if plain > _RESOLVED_OPTIONS or sum(payoff.values.size for payoff in problem.payoffs) > _RESOLVED_CELLS:
        return worth

    def added_by(budget: Budget, row: int) -> float:
        nonlocal best
        looser = replace(problem, limits=problem.limits + (origins == row))
        found = optimum(looser, budget, best.value + _UNSEEN * abs(best.value)) or best
        if found.is_proved and np.isnan(_added(problem, best, found)):
            best = _refined(problem, best, budget)
            found = _refined(looser, found, budget)
        return _added(problem, best, found) if found.is_proved or found.bound <= best.bound else np.nan

    return _by_solving_again(decision, best, added_by)


def _by_solving_again(decision: Decision, best: Solution, added_by: Callable[[Budget, int], float]) -> Floats:
    restrictions = decision.evaluator.restrictions
    worth = np.full(len(restrictions.limits), np.nan)
    rows: list[int] = []
    most_rows = _LABORIOUS_ROWS if best.was_laborious else _RESOLVED_ROWS
    for block in restrictions.blocks:
        if len(rows) + len(block.groundings) <= most_rows:
            rows += range(block.first, block.rows.stop)
    budget = decision.budget.aside().renewed(min(_RESOLVING_SECONDS, decision.seconds_left))
    with budget.catching_interrupts(), suppress(Interrupted):
        for row in takewhile(lambda _: not budget.expired, rows):
            decision.budget.report("Finding what one more adds", done=rows.index(row) / len(rows))
            if not isinstance(added := attempt(partial(added_by, budget, row)), Refusal):
                worth[row] = added
    return worth


def _refined(problem: Problem, found: Solution, budget: Budget) -> Solution:
    """Among billions, what one member gains is less than the gap that counts as proved."""
    if found.bound - found.value <= _UNSEEN * abs(found.value):
        return found
    finer = budget.aside(_UNSEEN).child(1 / _RESOLVED_ROWS)
    again = optimum(problem, finer) or found
    return replace(again if again.value > found.value else found, bound=min(found.bound, again.bound))


def _added(problem: Problem, best: Solution, found: Solution) -> float:
    """What the second plan adds to the first, or NaN if their gaps leave that in doubt."""
    added = found.value - best.value
    size = abs(best.value)
    if not problem.payoffs:  # the totals have lost the digits that matter
        moved = np.flatnonzero(found.counts != best.counts)
        changes = problem.gains[moved] * (found.counts - best.counts)[moved]
        added = float(changes.sum())
        size = float(np.abs(changes).sum())
    added = added if added > _TIE * size else 0.0
    doubt = max(best.bound - best.value, found.bound - found.value)
    return added if is_settled(added, doubt, problem, best.value) else np.nan


def is_settled(difference: float, doubt: float, problem: Problem | None, value: float) -> bool:
    """Whether a difference between two plans of about this `value` stands, when their gaps leave so much `doubt`."""
    least_step = 0.0 if problem is None or difference else _least_step(problem)
    return doubt <= _DOUBT * (difference or least_step or abs(value))


def _least_step(problem: Problem) -> float:
    """The least that is at stake in any one member's choice, or 0 if nothing is."""
    gains = problem.gains
    starts = problem.choices.starts
    spreads = np.maximum.reduceat(gains, starts) - np.minimum.reduceat(np.where(gains > -np.inf, gains, np.inf), starts)
    spreads = spreads[spreads > 0]
    return float(spreads.min()) if len(spreads) else 0.0


def _doing_nothing(decision: Decision) -> float | None:
    if decision.doing_nothing is not None:
        return decision.doing_nothing if decision.doing_nothing > -np.inf else None
    if decision.on_terms:
        return idle_value(decision.on_terms.lowered)
    plan = idle_plan(decision.evaluator.lowering)
    return None if plan is None else decision.evaluator.expected_utility(plan)
