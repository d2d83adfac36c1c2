"""A resource that long integer actions use in their own amounts, as the `require` that says the same.

A resource's row lists what each value of each action uses. A `require` can read an action as one number instead.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.ir.model import Model, Require, Resource, Restrict, Use
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Const, Exists, Logvar, Term
from pdecm.compiler.ir.walk import free_logvars, substitute
from pdecm.compiler.rewriting.fusing import guards_of

_FEW_GAPS = 8  # between the values that a `restrict` covers


def is_plain_sum(restrict: Restrict) -> bool:
    """Whether each grounding pays for each use, and a few comparisons tell which values do."""
    for use in restrict.uses:
        is_paid_by_each = set(free_logvars(restrict.action, use.amount, *use.args)) == set(restrict.logvars)
        if not is_paid_by_each or not all(isinstance(arg, Logvar) for arg in use.args):
            return False
    return restrict.action.variable.range.kind == "integer" and len(_stretches(restrict)) <= _FEW_GAPS


def with_requires_for(model: Model, resources: Iterable[Resource]) -> Model:
    """All that uses these must be a plain sum. Each is still declared, with what is `spent` of it, but has no uses."""
    spent = {resource: replace(resource, spent=_spent(model, resource)) for resource in resources}
    requires = [
        Require(each.span, each.logvars, each.where, Apply("<=", (each.spent, each.amount), each.span), None)
        for each in spent.values()
        if each.spent is not None
    ]

    def without_them(restrict: Restrict) -> Restrict:
        if not any(use.resource in spent for use in restrict.uses):
            return restrict
        uses = tuple(use for use in restrict.uses if use.resource not in spent)
        return replace(restrict, uses=uses, where=_stands(restrict))

    restricts = map(without_them, model.restricts)
    return replace(
        model,
        resources=tuple(spent.get(each, each) for each in model.resources),
        restricts=tuple(each for each in restricts if each.uses or (each.at_most, each.at_least) != (None, None)),
        requires=(*model.requires, *requires),
    )


def _spent(model: Model, resource: Resource) -> Term:
    totals = [_total(each, use) for each in model.restricts for use in each.uses if use.resource is resource]
    return Apply("+", (Const(0), *totals), resource.span)


def _total(restrict: Restrict, use: Use) -> Term:
    span = use.span
    action = restrict.action
    among = action.variable.range
    amount = use.amount
    if len(restrict.values) < among.size:
        tests = (
            Apply("and", (Apply(">=", (action, Const(low)), span), Apply("<=", (action, Const(high)), span)), span)
            for low, high in _stretches(restrict)
        )
        amount = Cases((Apply("or", (Const(0), *tests), span),), (amount, Const(0)), span)
    fresh = {logvar: Logvar(logvar.name, logvar.domain) for logvar in restrict.logvars}
    pairs = zip(use.args, use.resource.logvars, strict=True)
    guards = [substitute(_stands(restrict), fresh), *(Apply("==", (substitute(a, fresh), x), span) for a, x in pairs)]
    where = Apply("and", (Const(1), *guards), span)
    amount = substitute(amount, fresh)
    if not fresh:
        return Cases((where,), (amount, Const(0)), span)
    return Aggregate("sum", amount, tuple(fresh.values()), where, span)


def _stands(restrict: Restrict) -> Term:
    """A grounding falls if any of its amounts does not exist."""
    span = restrict.span
    guards = guards_of(restrict.where, restrict.action, span)
    return Apply("and", (Const(1), *guards, *(Exists(use.amount) for use in restrict.uses)), span)


def _stretches(restrict: Restrict) -> list[tuple[float, float]]:
    """The ends of each run of consecutive values that it covers."""
    values = np.sort(restrict.action.variable.range.values(np.array(restrict.values, np.int64)))
    runs = np.split(values, np.flatnonzero(np.diff(values) > 1) + 1)
    return [(float(run[0]), float(run[-1])) for run in runs if len(run)]
