"""Ways through a statement."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from pdecm.compiler.ir.model import (
    Finds,
    Model,
    Parfactor,
    Pin,
    Prior,
    Prob,
    Query,
    Require,
    Resource,
    Restrict,
    Selection,
    Sites,
    Statement,
    Utility,
)
from pdecm.compiler.ir.terms import Term, Variable
from pdecm.compiler.ir.walk import swapped, with_variables


def terms_of(statement: Statement) -> Iterator[Term]:
    """All of a statement's expressions. A logvar stands alone where each individual limits what others do."""
    terms: tuple[Term | None, ...] = ()
    match statement:
        case Prob():
            terms = statement.child, statement.value
        case Prior():
            terms = statement.param, *statement.arguments
        case Parfactor() | Utility() | Finds():
            terms = (statement.value,)
        case Pin():
            terms = statement.target, statement.value
        case Resource():
            terms = statement.amount, *statement.logvars
        case Restrict():
            uses = (term for use in statement.uses for term in (use.amount, *use.args))
            pooling = (logvar for logvar in statement.per if logvar not in statement.action.args)
            terms = statement.action, statement.at_most, statement.at_least, *pooling, *uses
        case Require():
            terms = statement.condition, statement.probability
        case Query():
            terms = tuple(target.term for target in statement.targets)
        case Sites():
            terms = statement.target, statement.cost, *(statement.at or ())
        case Selection():
            terms = (statement.target,)
    return (term for term in (*terms, statement.where) if term is not None)


def rewritten(model: Model, change: Callable[[Term], Term]) -> Model:
    """With `change` applied to each expression that may read a PRV. A statement that it leaves alone is kept."""

    def changed(part: Any, *fields: str) -> Any:
        new = {field: change(getattr(part, field)) for field in fields}
        return part if all(new[field] is getattr(part, field) for field in fields) else replace(part, **new)

    def query(task: Query) -> Query:
        targets = tuple(changed(target, "term") for target in task.targets)
        return task if all(map(operator.is_, targets, task.targets)) else replace(task, targets=targets)

    return replace(
        model,
        probs=tuple(changed(each, "child", "value") for each in model.probs),
        parfactors=tuple(changed(each, "value") for each in model.parfactors),
        utilities=tuple(changed(each, "value") for each in model.utilities),
        requires=tuple(changed(each, "condition") for each in model.requires),
        tasks=tuple(query(each) if isinstance(each, Query) else each for each in model.tasks),
    )


def with_swapped(model: Model, new: Mapping[Variable, Variable]) -> Model:
    """With these variables in the place of the old ones. What an action is `given` stays as it is."""

    def restrict(old: Restrict) -> Restrict:
        uses = tuple(replace(use, amount=with_variables(use.amount, new)) for use in old.uses)
        return replace(old, action=swapped(old.action, new), uses=uses)

    return replace(
        rewritten(model, lambda term: with_variables(term, new)),
        variables=tuple(new.get(each, each) for each in model.variables),
        pins=tuple(replace(each, target=swapped(each.target, new)) for each in model.pins),
        restricts=tuple(map(restrict, model.restricts)),
    )
