"""Grid refinement: long integers that scale risks of their own, such as exposures, held to a few even steps.

Each value of such an action is a part of the total, so a long range is no sum of terms, and a grid is. The next grid
spans only the values that the last plan took. Every plan has its exact value, but a grid bounds nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, distinct
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Restrict
from pdecm.compiler.ir.statements import with_swapped
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.reasons import by_utility, standings_of
from pdecm.runtime.decisions.solvers import ON_TERMS, Decision, search
from pdecm.runtime.decisions.task import Found, PlanTask
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.terms.actions import is_long, scaling_own_risks
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.terms import Terms

Grids = dict[Variable, Ints]  # positions in each action's range

_STEPS = 25  # of a grid, at least; it has under 2.5 times as many
_WORK = 2e4  # for each value of each action's node
_FEW_BRANCHES = 2_048  # of `cvar`s, over which the whole ranges are soon searched
_SEARCHES = [solver for solver in ON_TERMS if solver.name == "successive linearisation"]


def prepare(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    lowering = task.lowering
    grids = {
        action: _grid(lowering, action, 0, action.range.size - 1)
        for action in scaling_own_risks(lowering.model, in_tails=True)
        if action.kind == "action" and is_long(action)
    }
    if all(len(grid) == action.range.size for action, grid in grids.items()):
        return Refusal.unsuited("no long integer scales a risk of its own in a total")
    if not isinstance(lowered := task.lowered, Refusal) and _branches(lowered.terms) <= _FEW_BRANCHES:
        return Refusal.unsuited("the whole ranges are a sum of few terms")
    cells = sum(len(grid) * len(lowering.variables.families[action].rows) for action, grid in grids.items())
    return Prepared(Cost(_WORK * cells), Guarantee.HEURISTIC, lambda budget, _: _refined(task, grids, budget))


def _branches(terms: Terms) -> int:
    return sum(len(gates.owners) for gates in terms.gates if isinstance(gates, Cvars))


def _refined(task: PlanTask, grids: Grids, budget: Budget) -> Iterator[Found]:
    while (decision := search(_on_grids(task.lowering, grids), budget, _SEARCHES)) is not None:
        found = _in_full(task, grids, decision)
        task.has_plan_on_terms = True
        yield found
        finer = {action: _around(found.plan, action, grid) for action, grid in grids.items()}
        if budget.expired or all(np.array_equal(finer[action], grids[action]) for action in grids):
            return
        grids = finer


def _grid(lowering: Lowering, action: Variable, first: int, last: int) -> Ints:
    """Round values between these positions, with those at which the action is fixed."""
    sizes = [each * 10**power for power in range(len(str(last - first))) for each in (1, 2, 5)]
    step = max((each for each in sizes if each * _STEPS <= last - first), default=1)
    fixed = lowering.known[lowering.variables.families[action].nodes]
    start = first + -(first + action.range.low) % step
    return distinct(np.concatenate([[first, last], np.arange(start, last, step), fixed[fixed >= 0]]))


def _around(plan: Plan, action: Variable, grid: Ints) -> Ints:
    """A finer grid, if the plan keeps to under half of this one."""
    taken = np.searchsorted(grid, plan.values[plan.lowering.variables.families[action].holds(plan.nodes)])
    first, last = grid[max(taken.min(initial=len(grid)) - 1, 0)], grid[min(taken.max(initial=0) + 1, len(grid) - 1)]
    is_narrow = 0 < 2 * (last - first) < grid[-1] - grid[0]
    return _grid(plan.lowering, action, int(first), int(last)) if is_narrow else grid


def _on_grids(lowering: Lowering, grids: Grids) -> Lowering:
    coarse = {
        action: replace(action, range=Constants("integer", len(grid), listed=grid + action.range.low))
        for action, grid in grids.items()
    }
    restricts = tuple(
        each if (grid := grids.get(each.action.variable)) is None else _covering(each, grid)
        for each in lowering.model.restricts
    )
    return lowering.with_model(with_swapped(replace(lowering.model, restricts=restricts), coarse))


def _covering(restrict: Restrict, grid: Ints) -> Restrict:
    return replace(restrict, values=tuple(np.flatnonzero(np.isin(grid, restrict.values)).tolist()))


def _in_full(task: PlanTask, grids: Grids, decision: Decision) -> Found:
    coarse = decision.plan
    lowering = task.lowering.regrouped(coarse.lowering.groups)
    values = coarse.values.copy()
    for action, grid in grids.items():
        own = lowering.variables.families[action].holds(coarse.nodes)
        values[own] = grid[values[own]]
    plan = Plan(lowering, coarse.nodes, values, coarse.counts)
    restrictions = lowering.restrictions
    slack = restrictions.limits - plan.used(restrictions)
    for summand in restrictions.summands:
        slack[summand.rows] = np.nan
    return Found(
        plan,
        decision.expected_utility,
        slack,
        PlanEvaluator(lowering, None),
        by_utility=by_utility(decision),
        estimate=decision.simulation,
        doing_nothing=-np.inf if task.doing_nothing is None else task.doing_nothing,
        standings=standings_of(decision),
    )
