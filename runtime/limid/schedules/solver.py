"""Column generation as a solver of plain plans, where each individual has a chain of its own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.walk import has_measure
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.decisions.coupling import has_chains
from pdecm.runtime.decisions.doing_nothing import idle_plan
from pdecm.runtime.decisions.entanglement import adds_up_choices
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.task import Found, PlanTask
from pdecm.runtime.limid.assembly import assembled
from pdecm.runtime.limid.bookings import bookings_of
from pdecm.runtime.limid.candidate_pool import CandidatePool, Mix
from pdecm.runtime.limid.column_generation import ColumnGeneration
from pdecm.runtime.limid.master_problem import MasterProblem
from pdecm.runtime.limid.schedules.fixes import with_fixes_as_bans
from pdecm.runtime.limid.schedules.schedule_pricing import SchedulePricing
from pdecm.runtime.milp.solvers import solve
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import QUICK_SECONDS
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal

_FEW_VALUES = 2_000  # of all the actions
_NARROW_GAP = 1e-3


def prepare_schedules(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    uncertain = task.lowering.restrictions.uncertain
    if not all(has_measure(require.condition) for require in uncertain):
        return Refusal.unsuited("a `require` needs inference")
    if (
        uncertain
        and not has_chains(task.lowering.model)
        and not budget.options.methods
        and not isinstance(task.lowered, Refusal)
    ):
        return Refusal.unsuited("no PRV carries a state, and limits on means are rows of the terms")
    if task.is_for_terms and adds_up_choices(task.lowering):  # whose tables it would take long to find wanting
        return Refusal.unsuited("an action bears on an aggregate")
    if isinstance(bookings := with_fixes_as_bans(task.lowering) or bookings_of(task.lowering), Refusal):
        return bookings
    if isinstance(pricing := SchedulePricing.of(bookings), Refusal):
        return pricing
    if pricing.has_state:
        return Prepared(pricing.cost, Guarantee.EXACT, partial(_run, task, pricing))
    if task.is_for_terms and task.lowering.restrictions.uses.width <= _FEW_VALUES and not budget.options.methods:
        return Refusal.unsuited("no PRV carries a state, and so few actions are better searched as terms")
    return Prepared(pricing.cost, Guarantee.BOUNDED, partial(_run, task, pricing))


def _run(task: PlanTask, pricing: SchedulePricing, budget: Budget, incumbent: Found | None) -> Iterator[Found | Bound]:
    written = task.lowering.regrouped(pricing.bookings.written.groups)
    idle = idle_plan(written)
    start = None if idle is None else pricing.candidates_of(idle)
    mix = _alone(pricing, start, budget) if start else None
    task.doing_nothing = mix.value if mix else -np.inf
    if mix:
        yield _found(written, pricing, mix)
    search = ColumnGeneration(pricing.bookings, pricing, budget, start)
    for each in search.run():
        yield each if isinstance(each, Bound) else _found(written, pricing, each)
    if search.bound > -np.inf and not budget.expired and _is_left_to_others(task, search, budget):
        raise LimitError.at(None, "column generation has stalled", "loosen a `require`, or use fewer periods")


def _is_left_to_others(task: PlanTask, search: ColumnGeneration, budget: Budget) -> bool:
    """No local search would better its plan, but one may find a first, and the tables of all plans may give a proof."""
    if search.value == -np.inf:
        return True
    if search.bound - search.value <= budget.gap(_NARROW_GAP) * abs(search.value):
        return False
    return budget.options.exact or (isinstance(task.posed, Cost) and task.posed.seconds <= QUICK_SECONDS)


def _alone(pricing: SchedulePricing, pools: list[CandidatePool], budget: Budget) -> Mix | None:
    """The plan in which each unit takes its one candidate, if that is feasible."""
    master = MasterProblem(pricing.bookings)
    master.add(pools)
    if not master.is_complete or sum(pricing.bookings.offsets) == -np.inf:
        return None
    options = master.options()
    solution = solve(master.programme(options), budget.aside())
    return None if solution is None else master.mix(options, solution)


def _found(written: Lowering, pricing: SchedulePricing, mix: Mix) -> Found:
    names = (utility.name for utility in written.model.utilities)
    by_utility = dict(zip(names, pricing.by_utility(mix).tolist(), strict=False))
    strategy = assembled(pricing.bookings, mix)
    plan = strategy.plan
    plan = Plan(written, plan.nodes, plan.values, plan.counts)
    restrictions = pricing.bookings.written.restrictions
    slack = restrictions.limits - plan.used(restrictions)
    for summand in restrictions.summands:
        slack[summand.rows] = mix.slack[summand.rows]
    return Found(
        plan,
        mix.value,
        slack,
        PlanEvaluator(written, None),
        prices=mix.prices[: len(slack)],
        by_utility=by_utility,
        standings=strategy.standings,
    )
