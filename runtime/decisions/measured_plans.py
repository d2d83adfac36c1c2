"""`expected` and `cvar` where no term stands for them: each plan is put to inference, as a query would be."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from pdecm.common import limits
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.slots import ways
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Const, Measure, Term
from pdecm.compiler.ir.walk import children, has_measure, measures, rebuild
from pdecm.grammar.diagnostics import LimitError, ModelError, Span
from pdecm.runtime.decisions.expectations import Deferred, exactly
from pdecm.runtime.decisions.payoffs import UtilityTable
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.shattering import NeedsGrounding, lifted
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.queries.measures import Measuring, is_random
from pdecm.runtime.queries.solvers import measuring_under

_PLAN_WORK = 3e6  # the interpreter's, to lower the model under one plan and to query it


def measured_table(lowering: Lowering, statement: Require | Utility, at_once: float) -> UtilityTable:
    """Over all open actions: what the utility comes to, or -inf where the `require` fails."""
    variables = lowering.variables
    table = variables.nodes
    nodes = np.flatnonzero(lowering.open_actions)
    members = ways(table.plates[nodes], table.group_sizes)
    require_few_plans(float(members @ np.log2(table.sizes[nodes])), [statement])
    if np.any(members > 1):
        raise NeedsGrounding(lowering, table.plates[nodes][table.plates[nodes] >= 0])
    worth = np.zeros(table.sizes[nodes])
    if len(nodes) and (work := _PLAN_WORK * worth.size) > at_once:
        raise Deferred(Cost(work))
    weigh = partial(_worth, statement) if isinstance(statement, Utility) else partial(_verdict, statement)
    values = np.full(variables.declared, -1)
    for plan in np.ndindex(worth.shape):
        budget_in_force().check()
        values[nodes] = plan
        worth[plan] = _under(lowering.under(Assignment(variables, values.copy())) if plan else lowering, weigh)
    ranks = np.zeros((1, len(nodes), table.plates.shape[1]), np.int64)
    return UtilityTable(worth[None], nodes[None], ranks)


def require_few_plans(bits: float, statements: Iterable[Require | Utility]) -> None:
    """So many bits name a plan."""
    if bits > math.log2(limits.MEASURED_PLANS):
        first = next(measure for each in statements for term in terms_of(each) for measure in measures(term))
        message = f"this `{first.function}` would take inference under each of over {limits.MEASURED_PLANS:,} plans"
        raise LimitError.at(first.span, message, "leave fewer actions open")


def _under(held: Lowering, weigh: Callable[[Measuring], float]) -> float:
    if lifted(held, lambda each: exactly(each.graph(), ())[0])[1] == -np.inf:
        return -np.inf  # the plan makes the evidence impossible
    worth = weigh(measuring := measuring_under(held, budget_in_force().aside()))
    if measuring.estimates:
        raise LimitError(measuring.estimates[0].cause)
    return worth


def _worth(utility: Utility, measuring: Measuring) -> float:
    _, rows, [figures] = measuring.figures(utility, _as_mean(utility.value, utility.span))
    return float(figures.values @ rows.counts)


def _as_mean(term: Term, span: Span) -> Term:
    """With `expected` around each summand that worlds decide."""
    if not is_random(term):
        return term
    if not has_measure(term):
        return Measure("expected", term, Const(0.0), span)
    return rebuild(term, [_as_mean(child, span) for child in children(term)])


def _verdict(require: Require, measuring: Measuring) -> float:
    try:
        holds = measuring.figures(require, require.condition)[2][0].values.all()
    except ModelError:  # a condition that has no value, as after a division by 0, does not hold
        return -np.inf
    return 0.0 if holds else -np.inf
