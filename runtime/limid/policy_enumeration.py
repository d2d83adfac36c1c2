"""Policy enumeration: each table is one value of a plain action, so the best is found as that of any other options.

Turning a decision's policy into a variable is from Lauritzen and Nilsson (2001), "Representing and solving decision
problems with limited information".
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.means import plain_utilities
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.decisions.expectations import action_tables, first_steps
from pdecm.runtime.decisions.formulate import plan_work, problem_of, utility_tables
from pdecm.runtime.decisions.optimum import optimum
from pdecm.runtime.decisions.payoffs import UtilityTable
from pdecm.runtime.decisions.plan import Plan, plan_of
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.limid.rules import Menus, full_menu, holding, observing, with_rules
from pdecm.runtime.limid.strategy import Posed, Strategy
from pdecm.runtime.limid.worst_case import Worst, worst_case
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.shattering import NeedsGrounding, lifted
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared

_STATEMENT_WORK = 2e5  # the interpreter's, to lower and eliminate one
_WORK_PER_CELL = 4  # of the graph, for lowering, and for the passes of an elimination


def prepare(written: Lowering, budget: Budget) -> Prepared[Strategy]:
    menus = {action: full_menu(written, action) for action in observing(written.model)}
    work = plan_work(budget)
    ruled, (steps, _) = lifted(with_rules(written, menus), lambda each: first_steps(_graph_of(each)))

    def run(budget: Budget, incumbent: Strategy | None) -> Iterator[Strategy | Bound]:
        budget.report("Policy enumeration")
        yield from with_bound(best_listed(written, ruled, menus, budget, work))

    cost = Cost(cost_of_one_plan(ruled).work + steps.cost.work, steps.cost.memory)
    return Prepared(cost, Guarantee.EXACT, run)


def cost_of_one_plan(written: Lowering) -> Cost:
    """To weigh it, if the model is no more tangled than a chain."""
    factors = _graph_of(written).factors
    cells = sum(len(factor.nodes) * factor.table[0].size for factor in factors)
    return Cost(_STATEMENT_WORK * len(factors) + _WORK_PER_CELL * cells, 8 * cells)


def _graph_of(lowering: Lowering) -> Graph:
    return lowering.graph(lowering.utility_factors(plain_utilities(lowering.model.utilities)))


def with_bound(best: Strategy | None) -> Iterator[Strategy | Bound]:
    """What an exact method found. None proves that no plan is feasible."""
    if best is None:
        yield Bound(-np.inf)
        return
    assert best.solution is not None
    yield best
    yield Bound(best.solution.bound)


def best_listed(written: Lowering, ruled: Lowering, menus: Menus, budget: Budget, work: float) -> Strategy | None:
    """None if no plan from these menus is feasible."""
    ruled, posed = lifted(ruled, lambda each: _posed(written.regrouped(each.groups), each, work))
    if (solution := optimum(posed.problem, budget)) is None:
        return None
    return Strategy(plan_of(ruled, posed.problem.choices, solution.counts), menus, solution.value, solution, posed)


def rules_over_tables(written: Lowering, budget: Budget) -> tuple[Lowering, Problem, Ints]:
    """The problem of choosing among all tables, and the row of the lowering's restrictions for each of its rows."""
    ruled = with_rules(written, {action: full_menu(written, action) for action in observing(written.model)})
    ruled, posed = lifted(ruled, lambda each: _posed(written.regrouped(each.groups), each, plan_work(budget)))
    return written.regrouped(ruled.groups), posed.problem, posed.origins


def slack_under(written: Lowering, plan: Plan) -> Floats:
    """What each row of the restrictions has left, in the possible world that leaves least."""

    def slack(ruled: Lowering) -> Floats:
        worst = worst_case(finer.regrouped(ruled.groups).restrictions, ruled, limits.EXACT_WORK)
        problem = problem_of(ruled, worst.tables, restrictions=worst.restrictions)
        counts = problem.only_plan()
        return problem.at(counts)[1]

    if not len(written.restrictions.limits):
        return np.zeros(0)
    restrictions = written.restrictions
    is_plain = np.ones(written.variables.declared, bool)
    for action in observing(written.model):
        is_plain[written.variables.families[action].nodes] = False
    if not restrictions.summands and is_plain[restrictions.nodes_of(restrictions.uses.column)].all():
        own = plan.nodes < len(is_plain)  # no world bears on any row
        return restrictions.limits - Plan(written, plan.nodes[own], plan.values[own], plan.counts[own]).used(
            restrictions
        )
    finer = written.regrouped(plan.assignment.variables.grounder.groups)
    finer = holding(finer, plan.assignment.values[: finer.variables.declared])
    return lifted(plan.lowering.under(plan.assignment), slack)[1]


def worth_under(written: Lowering, plan: Plan) -> float | None:
    """The expected utility of a plan on the model with rules, or None if it is not feasible."""
    finer = written.regrouped(plan.assignment.variables.grounder.groups)
    finer = holding(finer, plan.assignment.values[: finer.variables.declared])
    held = plan.lowering.under(plan.assignment)
    problem = lifted(held, lambda each: _posed(finer.regrouped(each.groups), each, limits.EXACT_WORK))[1].problem
    value = problem.at(counts := problem.only_plan())[0]
    return value if value > -np.inf and problem.allows(counts) else None


def _posed(written: Lowering, ruled: Lowering, work: float) -> Posed:
    _fitting(written, ruled)
    tables = utility_tables(ruled, ruled.model.utilities, work)
    _check_listable(ruled, tables)
    worst = forbidding_tables(written, ruled, work)
    return Posed(problem_of(ruled, tables + worst.tables, restrictions=worst.restrictions), worst.origins)


def forbidding_tables(written: Lowering, ruled: Lowering, work: float) -> Worst:
    """All that says which rules are feasible."""
    restrictions = _fitting(written, ruled)
    tables = list(_forbidden(restrictions, ruled, work))
    _check_listable(ruled, tables)
    worst = worst_case(restrictions, ruled, work + limits.PLAN_WORK)
    return replace(worst, tables=tables + worst.tables)


def _check_listable(ruled: Lowering, tables: list[UtilityTable]) -> None:
    plated = np.any(ruled.variables.nodes.plates >= 0, axis=1)  # an individual's rules are listed as joint options
    check_cells(
        sum(t.values[0].size * int(plated[t.nodes].sum()) for t in tables if not t.histograms), limits.POLICY_CELLS / 2
    )


def _fitting(written: Lowering, ruled: Lowering) -> Restrictions:
    if len((restrictions := written.restrictions).unfit):
        raise NeedsGrounding(ruled, restrictions.unfit)
    return restrictions


def _forbidden(restrictions: Restrictions, ruled: Lowering, work: float) -> Iterator[UtilityTable]:
    """The plans under which a `require` fails too often."""
    for factor in restrictions.forbidden:
        failures = replace(factor, table=(factor.table == -np.inf).astype(np.float64))
        for table in action_tables(ruled.graph([failures]), factor.span, work):
            yield replace(table, values=np.where(table.values == 0, 0.0, -np.inf))
    for require in restrictions.uncertain:
        from pdecm.runtime.decisions.chance_constraints import forbidden_by

        yield from forbidden_by(ruled, require, work)
