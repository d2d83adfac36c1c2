"""`solve meu` for a model with `given`: its solvers, in order."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.runtime.decisions.doing_nothing import idle_plan, idle_solution
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.on_terms import if_rounded, search_on_terms
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.decisions.task import OnTerms
from pdecm.runtime.limid import policy_enumeration
from pdecm.runtime.limid.assembly import idle_strategy
from pdecm.runtime.limid.bookings import Bookings
from pdecm.runtime.limid.costs import induction_cost, is_within_candidates, round_cost
from pdecm.runtime.limid.diagram import Limid
from pdecm.runtime.limid.on_terms import prices_on_terms, slack_on_terms, strategy_from
from pdecm.runtime.limid.rules import (
    Menus,
    count_tables,
    observing,
    require_listable,
)
from pdecm.runtime.limid.strategy import Posed, Strategy
from pdecm.runtime.limid.table_pricing import best_of_every_candidate, breadth_for, can_weigh, generate_tables, worth_of
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import PROVED_GAP, Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import QUICK_SECONDS, best_answer, forecast
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal, Solver, mapped
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.search import solvers as over_terms

if TYPE_CHECKING:
    from pdecm.runtime.terms.terms import Terms

Answer = Strategy | OnTerms  # only the best on terms is worth turning into tables

_PATIENCE = 0.1  # of the time: a method that takes no more is run in its turn
_MANY_PLACES = 1_000
_FEW_UNITS = 50
_FEW_BITS = 10  # that name a choice of all the tables


class Policy(Decision, frozen=True, eq=False):
    """Its `plan` is on the model with rules, and its `evaluator` on the model as written."""

    menus: Menus
    posed: Posed | None  # the problem that `solution` is of
    trace: Trace


def best_policy(lowering: Lowering, budget: Budget) -> Policy:
    limid = Limid(lowering, budget)
    solved = best_answer(_in_order(limid), limid, budget, _patience(budget))
    if solved is None:
        from pdecm.runtime.decisions.conflict import infeasible

        raise infeasible(limid.written, budget, _plan_and_bound, policy_enumeration.rules_over_tables)
    vars(limid).pop("bookings", None)  # its memory is needed to find the slack
    strategy = _as_tables(solved.answer)
    on_terms = solved.answer if isinstance(solved.answer, OnTerms) else None
    written = (on_terms.lowered.lowering if on_terms else limid.written).regrouped(strategy.plan.lowering.groups)
    slack = slack_on_terms(on_terms) if on_terms else policy_enumeration.slack_under(written, strategy.plan)
    if np.isnan(slack).any():  # of a `require`, for which it only tells whether that binds
        inferred = attempt(lambda: policy_enumeration.slack_under(written, strategy.plan))
        slack = slack if isinstance(inferred, Refusal) else inferred
    by_utility, estimate = if_rounded(on_terms) if on_terms else (strategy.by_utility, None)
    value = sum(by_utility.values()) if estimate and by_utility else strategy.value
    return Policy(
        plan=strategy.plan,
        expected_utility=value,
        simulation=estimate,
        bound=max(solved.bound, value) if solved.bound < math.inf else None,
        is_optimal=not estimate and solved.bound - strategy.value <= PROVED_GAP * abs(strategy.value),
        slack=slack,
        prices=prices_on_terms(on_terms) if on_terms else None,
        on_terms=on_terms,
        standings=strategy.standings,
        by_utility=by_utility,
        evaluator=PlanEvaluator(written, None),
        solution=strategy.solution,
        seconds_left=budget.seconds_left,
        interrupted=budget.interrupted,
        budget=budget,
        doing_nothing=-math.inf if estimate and limid.doing_nothing is None else limid.doing_nothing,
        menus=strategy.menus,
        posed=strategy.posed,
        method=solved.method,
        has_stalled=solved.has_stalled,
        trace=solved.trace,
    )


def forecast_policy(lowering: Lowering, budget: Budget) -> Trace:
    """`budget` is that of the search."""
    limid = Limid(lowering, budget)
    return forecast(_in_order(limid), limid, budget, is_search=True, patience=_patience(budget))


def _as_tables(answer: Answer) -> Strategy:
    return answer if isinstance(answer, Strategy) else strategy_from(answer)


def _patience(budget: Budget) -> float:
    return max(min(QUICK_SECONDS, budget.seconds / 2), _PATIENCE * budget.seconds)


def _plan_and_bound(lowering: Lowering, budget: Budget) -> tuple[Plan, float] | None:
    solved = best_answer(_to_prove(limid := Limid(lowering, budget)), limid, budget, math.inf)
    return None if solved is None else (_as_tables(solved.answer).plan, solved.bound)


def _to_prove(limid: Limid) -> list[Solver[Limid, Answer]]:
    """Whether any plan is feasible."""
    if limid.limits_means:
        return [each for each in _in_order(limid) if each not in (_NOTHING, _UPDATING)]
    return [_INDUCTION, _ENUMERATION, *_ON_TERMS]


def _in_order(limid: Limid) -> tuple[Solver[Limid, Answer], ...]:
    """Induction goes through a unit node by node, where enumeration takes whole arrays, so a long unit turns them."""
    written = limid.written
    if _bits(written) <= _FEW_BITS and not limid.limits_means and written.variables.declared > _MANY_PLACES:
        return tuple({_INDUCTION: _ENUMERATION, _ENUMERATION: _INDUCTION}.get(each, each) for each in SOLVERS)
    if limid.limits_means and not limid.is_for_terms:
        return _NOTHING, _INDUCTION, _BY_UNITS, _COLUMNS, _LIFTED, *_ON_TERMS, _ENUMERATION, _UPDATING
    if limid.is_for_terms:
        return _NOTHING, _INDUCTION, _BY_UNITS, _LIFTED, *_ON_TERMS, _ENUMERATION, _COLUMNS, _UPDATING
    return SOLVERS


def _bits(written: Lowering) -> float:
    """That name a choice of all the tables, if alike individuals follow the same."""
    families = written.variables.families
    return float(
        sum(np.log2(count_tables(written, each)) * len(families[each].rows) for each in observing(written.model))
    )


def _doing_nothing(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if (plan := idle_plan(limid.written)) is None:
        return Refusal.unsuited("some action has no value that does nothing")
    if limid.is_for_terms and not isinstance(lowered := limid.task.lowered, Refusal):

        def on_terms(budget: Budget, incumbent: Answer | None) -> Iterator[Answer]:
            if (found := idle_solution(lowered)) is not None:
                limid.doing_nothing = found.value
                yield OnTerms(lowered, found)

        return Prepared(Cost(lowered.terms.width), Guarantee.HEURISTIC, on_terms)

    def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer]:
        budget.report("Weighing doing nothing")
        if limid.limits_means and isinstance(bookings := limid.bookings, Bookings) and can_weigh(bookings, plan):
            limid.doing_nothing = worth_of(bookings, plan)
        else:
            limid.doing_nothing = PlanEvaluator(limid.written, None).expected_utility(plan)
        if limid.doing_nothing is not None and limid.doing_nothing > -math.inf:
            yield idle_strategy(plan, limid.doing_nothing)

    return Prepared(policy_enumeration.cost_of_one_plan(limid.written), Guarantee.HEURISTIC, run)


def _backward_induction(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if limid.limits_means:
        return Refusal.unsuited("it cannot compare tables by what they add to an `expected` or `cvar`")
    if isinstance(bookings := limid.bookings, Refusal):
        return bookings
    if not bookings.is_exact:
        return Refusal.unsuited("actions that share a limit see things that may rule each other out")

    def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer | Bound]:
        budget.report("Backward induction")
        yield from policy_enumeration.with_bound(best_of_every_candidate(bookings, budget))

    return Prepared(induction_cost(bookings), Guarantee.EXACT, run)


def _by_units(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    return mapped(limid.by_units, lambda strategy, _: strategy)


def _lifted_induction(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    from pdecm.runtime.limid import lifted_induction

    return mapped(lifted_induction.prepare(limid.written, budget), lambda strategy, _: strategy)


def _policy_enumeration(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if limid.written.variables.declared > _MANY_PLACES and (refusal := _after_terms(_ENUMERATION, limid, budget)):
        return refusal
    if limid.limits_means:
        from pdecm.runtime.decisions.measured_plans import require_few_plans

        require_few_plans(_bits(limid.written), limid.written.model.requires)
    require_listable(limid.written)
    prepared = policy_enumeration.prepare(limid.written, budget)
    return Prepared(prepared.cost, prepared.guarantee, lambda budget, _: prepared.run(budget, None))


def _on_terms(solver: Solver[Terms, Solution], limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if limid.is_priced and not is_forced(solver.name, budget):
        return Refusal.unsuited("the individuals meet only in resources, which column generation has priced")
    if isinstance(prepared := search_on_terms(solver, limid.task, budget), Refusal):
        return prepared

    def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer | Bound]:
        start = incumbent if isinstance(incumbent, OnTerms) else None
        lowered = limid.task.lowered
        if start is None and not isinstance(lowered, Refusal) and (idle := idle_solution(lowered)):
            start = OnTerms(lowered, idle)
        for found in prepared.run(budget, start):
            limid.is_searched |= isinstance(found, OnTerms)
            yield found

    return Prepared(prepared.cost, prepared.guarantee, run, prepared.share)


def _after_terms(solver: Solver[Limid, Answer], limid: Limid, budget: Budget) -> Refusal | None:
    if limid.is_searched and not is_forced(solver.name, budget):
        return Refusal.unsuited("the tables have been searched as a sum of terms, which is quicker")
    return None


def _column_generation(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if isinstance(bookings := limid.bookings, Refusal):
        return bookings
    cost = round_cost(bookings, breadth_for(bookings))

    def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer | Bound]:
        value = -math.inf
        for found in generate_tables(bookings, budget):
            if isinstance(found, Strategy):
                value = found.value
                limid.is_priced |= bookings.is_exact and not limid.limits_means
            elif limid.limits_means:  # the tables of a few individuals may fill a limit better than any price finds
                limid.is_priced = value > -math.inf and len(bookings.members) > _FEW_UNITS
            yield found

    if not bookings.is_exact:
        return Prepared(cost, Guarantee.HEURISTIC, run)
    is_proof_in_reach = is_within_candidates(bookings) and 2 * induction_cost(bookings).seconds <= budget.seconds_left
    is_proof_in_reach = len(bookings.members) <= _FEW_UNITS if limid.limits_means else is_proof_in_reach
    share = None if is_proof_in_reach else 1.0  # no other method would make better use of the time
    return Prepared(cost, Guarantee.BOUNDED, run, share)


def _single_policy_updating(limid: Limid, budget: Budget) -> Prepared[Answer] | Refusal:
    if refusal := _after_terms(_UPDATING, limid, budget):
        return refusal
    from pdecm.runtime.limid.single_policy_updating import MOST_CHANGES, update_policies

    def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer]:
        return update_policies(limid.written, budget, None if incumbent is None else _as_tables(incumbent))

    require_listable(limid.written)
    one = policy_enumeration.cost_of_one_plan(limid.written)
    cost = Cost(MOST_CHANGES * one.work, one.memory)
    return Prepared(cost, Guarantee.HEURISTIC, run)


_NOTHING: Solver[Limid, Answer] = Solver("doing nothing", _doing_nothing, is_baseline=True)
_INDUCTION: Solver[Limid, Answer] = Solver("backward induction", _backward_induction)
_ENUMERATION: Solver[Limid, Answer] = Solver("policy enumeration", _policy_enumeration)
_BY_UNITS: Solver[Limid, Answer] = Solver("individual policy enumeration", _by_units)
_COLUMNS: Solver[Limid, Answer] = Solver("column generation", _column_generation)
_LIFTED: Solver[Limid, Answer] = Solver("lifted backward induction", _lifted_induction)
_UPDATING: Solver[Limid, Answer] = Solver("single policy updating", _single_policy_updating)
_ON_TERMS: tuple[Solver[Limid, Answer], ...] = tuple(
    Solver(solver.name, partial(_on_terms, solver), nested=solver.nested) for solver in over_terms.SOLVERS
)
SOLVERS = _NOTHING, _INDUCTION, _BY_UNITS, _ENUMERATION, _COLUMNS, _LIFTED, *_ON_TERMS, _UPDATING
METHODS = tuple(solver.name for solver in SOLVERS)
