"""From a lowered model to a problem, and the worth of any one plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, expand, joined, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.means import plain_utilities
from pdecm.compiler.ir.model import Utility
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.walk import atoms, has_measure, has_total
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.decisions.averaging import averaged_utilities
from pdecm.runtime.decisions.coupling import cost_of_long_chains
from pdecm.runtime.decisions.expectations import Deferred, action_tables
from pdecm.runtime.decisions.own_counts import as_restrict
from pdecm.runtime.decisions.payoffs import UtilityTable, recast, recast_like
from pdecm.runtime.decisions.plan import Plan, counts_of
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import QUICK_SECONDS
from pdecm.runtime.planner.shattering import NeedsGrounding, lifted
from pdecm.runtime.planner.solver import Cost, Refusal

if TYPE_CHECKING:
    from pdecm.runtime.decisions.estimator import Estimator

_FEW_SINGLED_OUT = 1_000
_TOP = Span(1, 1, 1, 1)


class PlanEvaluator(Struct, frozen=True, eq=False):
    """Says what a plan is worth: from the problem, or by inference under the plan where that is past the limits."""

    lowering: Lowering
    problem: Problem | None
    estimator: Estimator | None = None  # where even one plan is past the limits
    parts: tuple[Problem, ...] = ()  # the problem for each utility alone, if many plans are to be taken apart

    @property
    def restrictions(self) -> Restrictions:
        return self.lowering.restrictions

    def expected_utility(self, plan: Plan) -> float | None:
        """None if the plan is not feasible."""
        if (problem := self.problem) is not None and plan.lowering is self.lowering:
            counts = counts_of(plan, problem.choices)
        else:
            problem = formulate(plan.lowering.under(plan.assignment), estimator=self.estimator)[1]
            counts = problem.only_plan()
        value = problem.at(counts)[0]
        return value if value > -np.inf and problem.allows(counts) else None

    def allows(self, plan: Plan) -> bool:
        """Whether it is feasible, without weighing it."""
        held = plan.lowering.under(plan.assignment)
        rules = lifted(held, lambda each: problem_of(each, forbidden_by_requires(each, limits.EXACT_WORK)))[1]
        return rules.at(counts := rules.only_plan())[0] > -np.inf and rules.allows(counts)

    def expected(self, plan: Plan, *sums: Sequence[Utility]) -> list[float]:
        """Of each of these sums of utilities, whether the plan is feasible or not."""
        lowering = plan.lowering.under(plan.assignment)

        def of(utilities: Sequence[Utility]) -> float:
            build = partial(utility_tables, utilities=utilities, work=limits.EXACT_WORK, estimator=self.estimator)
            tables = lifted(lowering, build)[1]
            return sum(float(table.values.sum()) for table in tables)

        return list(map(of, sums))


def evaluator_for(lowering: Lowering, budget: Budget) -> PlanEvaluator:
    """For weighing many plans: with their tables, unless those are past a limit. Actions ignore their `given`."""
    lowering = with_rows_of_their_own(lowering)
    with budget.in_force():
        posed = attempt(lambda: formulate(lowering, plan_work(budget)))
    return PlanEvaluator(lowering, None) if isinstance(posed, Refusal) else PlanEvaluator(*posed)


def with_parts(evaluator: PlanEvaluator, budget: Budget) -> PlanEvaluator:
    """With the tables of each utility too, unless those are past a limit."""
    lowering, problem = evaluator.lowering, evaluator.problem
    if problem is None or len(lowering.model.utilities) < 2:
        return evaluator
    blank = replace(problem, offset=0.0, gains=np.zeros(len(problem.gains)), payoffs=())

    def part(utility: Utility) -> Problem:
        return blank.adding(
            recast_like(lowering, utility_tables(lowering, [utility], plan_work(budget)), blank.choices)[1]
        )

    with budget.in_force(), suppress(NeedsGrounding):
        parts = attempt(lambda: tuple(map(part, lowering.model.utilities)))
        return evaluator if isinstance(parts, Refusal) else replace(evaluator, parts=parts)
    return evaluator


def posed_if_quick(lowering: Lowering, budget: Budget) -> PlanEvaluator | Cost:
    """With the tables of all plans, if they take little more than reading the model did. Otherwise their cost."""
    budget.report("Weighing the actions")
    if cost := cost_of_long_chains(lowering):
        return cost
    with budget.renewed(max(budget.seconds_left, QUICK_SECONDS)).enforced().in_force():
        try:
            return PlanEvaluator(*formulate(lowering, plan_work(budget), at_once=limits.QUICK_PLAN_WORK))
        except Deferred as deferred:
            return deferred.cost


def plan_work(budget: Budget) -> float:
    patience = max(1, (budget.options.time_limit or 0) / limits.SEARCH_SECONDS)
    return limits.EXACT_WORK if budget.options.exact else limits.PLAN_WORK * patience


def formulate(
    lowering: Lowering, work: float = limits.EXACT_WORK, estimator: Estimator | None = None, at_once: float = math.inf
) -> tuple[Lowering, Problem]:
    """On groups that are split further where counts cannot describe the best plan. See `action_tables` for the rest."""
    return lifted(lowering, lambda each: _problem(each, work, estimator, at_once))


def rules_of(lowering: Lowering) -> Problem:
    """The restrictions alone, with all the actions of an individual as one choice, so that counts describe a plan."""
    variables = lowering.variables
    plates = variables.nodes.plates
    nodes = joined(family.nodes for variable, family in variables.families.items() if variable.kind == "action")
    nodes = nodes[(lowering.known[nodes] < 0) & np.any(plates[nodes] >= 0, axis=1)]
    alike, firsts = row_ids(list(plates[nodes].T), len(nodes))
    rules = problem_of(lowering, [], (nodes, nodes[firsts[alike]]))
    if counted := list(rules.choices.histograms):
        raise NeedsGrounding(lowering, plates[np.flatnonzero(np.isin(rules.choices.of_node, counted)), 0])
    return rules


def problem_of(
    lowering: Lowering,
    tables: Sequence[UtilityTable],
    together: tuple[Ints, Ints] | None = None,
    restrictions: Restrictions | None = None,
) -> Problem:
    """These tables under the model's linear restrictions and `fix`es."""
    restrictions = restrictions or _fitting(lowering)
    rules = [_table(factor) for factor in restrictions.forbidden]
    rules += [_table(summand.factor, summand.rows) for summand in restrictions.summands]
    choices, payoffs = recast(lowering, [*tables, *rules], together)
    gains = np.zeros(choices.options)
    fixed = np.flatnonzero((lowering.known >= 0) & (choices.of_node >= 0))
    which, value = expand(choices.ranges[fixed])  # no table mentions a fixed action, so it is a choice of its own
    gains[(choices.starts[choices.of_node[fixed[which]]] + value)[value != lowering.known[fixed[which]]]] = -np.inf
    uses = choices.over_options(restrictions.uses, restrictions.columns)
    return Problem(choices, 0.0, gains, (), uses, restrictions.limits).adding(payoffs)


def utility_tables(
    lowering: Lowering,
    utilities: Iterable[Utility],
    work: float,
    estimator: Estimator | None = None,
    at_once: float = math.inf,
) -> list[UtilityTable]:
    utilities = list(utilities)
    plain = plain_utilities(utilities)
    tables = []
    for utility in (each for each in utilities if each not in plain):
        from pdecm.runtime.decisions.measured_plans import measured_table

        tables.append(measured_table(lowering, utility, at_once))
    graph = lowering.graph(averaged_utilities(lowering, plain))
    return tables + (
        estimator.tables(lowering, graph, _TOP) if estimator else action_tables(graph, _TOP, work, at_once)
    )


def _problem(lowering: Lowering, work: float, estimator: Estimator | None, at_once: float) -> Problem:
    forbidden = forbidden_by_requires(lowering, work, at_once)
    tables = utility_tables(lowering, lowering.model.utilities, work, estimator, at_once)
    return problem_of(lowering, tables + forbidden)


def forbidden_by_requires(lowering: Lowering, work: float, at_once: float = math.inf) -> list[UtilityTable]:
    """By the `require`s that need inference. They are never estimated, since a plan must obey them for sure."""
    if not (uncertain := _fitting(lowering).uncertain):
        return []
    from pdecm.runtime.decisions.chance_constraints import forbidden_by

    return [table for require in uncertain for table in forbidden_by(lowering, require, work, at_once)]


def _fitting(lowering: Lowering) -> Restrictions:
    if len((restrictions := lowering.restrictions).unfit):
        raise NeedsGrounding(lowering, restrictions.unfit)
    return restrictions


def _table(factor: Factor, targets: Ints | None = None) -> UtilityTable:
    return UtilityTable(factor.table, factor.nodes, factor.ranks, targets=targets)


def with_rows_of_their_own(lowering: Lowering) -> Lowering:
    """Single out the individuals for each of whom a `require` limits a total of actions, unless a `restrict` can."""
    plates = [np.zeros(0, np.int64)]
    restricts = {}
    for require in lowering.restrictions.uncertain:
        condition = require.condition
        if (
            has_total(condition)
            and not has_measure(condition)
            and all(atom.variable.kind == "action" for atom in atoms(condition))
        ):
            rows = lowering.rows(require, condition)
            own = lowering.variables.row_slots(rows)[0]
            if rows.counts.sum() > _FEW_SINGLED_OUT and (restrict := as_restrict(require)):
                restricts[require] = restrict
            else:
                plates.append(own[own >= 0])
    if restricts:
        model = lowering.model
        requires = tuple(each for each in model.requires if each not in restricts)
        model = replace(model, requires=requires, restricts=(*model.restricts, *restricts.values()))
        lowering = lowering.with_model(model)
    chosen = np.concatenate(plates)
    if not len(chosen) or lowering.groups.sizes[chosen].max() > limits.FALLBACK_GROUNDINGS:
        return lowering
    return lowering.regrouped(lowering.groups.shatter(chosen))
