"""A limit that a plan meets on the draws that chose it may fail under the posterior. So it is checked on more."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import conjuncts
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.posteriors.batches import errors_of_figures
from pdecm.runtime.learning.predictive.solvers import Rebind
from pdecm.runtime.terms.excesses import excesses

_ROUNDING = 1e-9
_LEAST_RISK = 0.1  # of a chance constraint's own, that is left to it

Margins = dict[Span, float]  # for some `require`s, in the units of what each limits


def shortfalls(decision: Decision, stated: Sequence[Require], margins: Margins, checks: Sequence[Rebind]) -> Margins:
    """By how much a plan that was found with these margins misses each limit as it is stated.

    Several `checks` are batches of draws, and a limit must then hold by three standard errors.
    """
    plan = decision.plan
    requires = decision.evaluator.lowering.model.requires  # the model of a plan with tables may have none
    lowering = plan.lowering.with_model(replace(plan.lowering.model, requires=requires))
    probabilities = {require.span: require.probability for require in stated}
    figures: dict[Span, list[Floats]] = {span: [] for span in probabilities}
    for check in checks:
        planned = check(lowering).under(plan.assignment)
        for require in (each for each in planned.model.requires if each.span in figures):
            excess = excesses(planned, replace(require, probability=probabilities[require.span]))
            figures[require.span].append(excess - (margins.get(require.span, 0) if require.probability is None else 0))
    found = {}
    for span, own in figures.items():
        worst = np.mean(own, axis=0) + (STANDARD_ERRORS * errors_of_figures(own) if len(own) > 1 else 0)
        if np.any(worst > _ROUNDING):
            found[span] = float(worst.max())
    return found


def tightened(lowering: Lowering, margins: Margins) -> Lowering:
    model = lowering.model
    requires = (_with_margin(each, margins[each.span]) if each.span in margins else each for each in model.requires)
    return lowering.with_model(replace(model, requires=tuple(requires)))


def _with_margin(require: Require, margin: float) -> Require:
    span = require.span
    if require.probability is None:
        conditions = tuple(_stricter(each, margin) for each in conjuncts(require.condition))
        return replace(require, condition=conditions[0] if len(conditions) == 1 else Apply("and", conditions, span))
    risk = Apply("-", (Const(1.0), require.probability), span)
    kept = Apply("min", (Const(margin), Apply("*", (Const(1 - _LEAST_RISK), risk), span)), span)
    return replace(require, probability=Apply("+", (require.probability, kept), span))


def _stricter(condition: Term, margin: float) -> Term:
    match condition:
        case Apply(op="<" | "<=" | ">" | ">=", operands=(left, right)):
            step = Const(margin if condition.op[0] == ">" else -margin)
            return replace(condition, operands=(left, Apply("+", (right, step), condition.span)))
    return condition
