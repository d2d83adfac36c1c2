"""Calls of functions, and aggregates."""

from typing import Any

from pdecm.common.constants import BOOL
from pdecm.compiler.check import compounds, distributions, measures, values
from pdecm.compiler.check.elsewhere import MEAN_OF_ONE, elsewhere
from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed, fold, member
from pdecm.compiler.check.wording import counted
from pdecm.compiler.ir.terms import Aggregate, Logvar
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

# These yield only to a declared name with as many arguments; the others, to any.
_OLDEST = ("exp", "log", "sqrt", "abs", "floor", "ceil", "sigmoid", "min", "max")
FUNCTIONS = (*_OLDEST, "sin", "cos", *compounds.OF_TWO_PLACES)
AGGREGATES = ("count", "share", "any", "all", "sum", "prod", "mean", "min", "max")
_OF_TRUTHS = ("count", "share", "any", "all")


def call(reader: References, node: tree.Call) -> Typed:
    name = node.name.text
    declared = reader.scope.names.get(node.name.text)
    is_shadowed = declared is not None and declared.kind != "logvar" and len(declared.logvars) == len(node.args)
    if name in _OLDEST and not (is_shadowed and reader.scope.find(node.name)):
        return _function(reader, node)
    if symbol := reader.scope.find(node.name):
        return reader.reference(symbol, node)
    if name in measures.FUNCTIONS:
        return measures.measure(reader, node)
    if name in distributions.NAMES:
        return distributions.distribution(reader, node)
    if name in FUNCTIONS:
        return _function(reader, node)
    if name in AGGREGATES:
        hint = MEAN_OF_ONE if name == "mean" else f"write {name}(... for X)"
        raise ModelError.at(node.span, f"`{name}` needs a logvar to run over", hint)
    if name == "uniform":
        raise ModelError.at(node.span, "`uniform` takes arguments only as a param's prior", elsewhere(name))
    if instead := elsewhere(name):
        raise reader.scope.unknown(name, node.name.span, (), instead)
    known = (*reader.scope.names, *FUNCTIONS, *measures.FUNCTIONS, *distributions.NAMES)
    listed = f"the functions are {', '.join(FUNCTIONS)}" if name.islower() else None
    raise reader.scope.unknown(name, node.name.span, known, listed)


def _function(reader: References, node: tree.Call) -> Typed:
    name = node.name.text
    if name in compounds.OF_TWO_PLACES:
        formula, wanted = compounds.OF_TWO_PLACES[name]
        if len(node.args) != len(wanted):
            message = f"`{name}` takes two places, but has {counted(len(node.args), 'argument')}"
            raise ModelError.at(node.span, message, f"write {name}({', '.join(wanted)})")
        return Typed(formula([reader.number(arg) for arg in node.args], node.span), "number", node.span)
    is_extreme = node.name.text in AGGREGATES
    if is_extreme and len(node.args) < 2:
        hint = f"write {name}(a, b), or {name}(... for X) over a domain"
        raise ModelError.at(node.span, f"`{name}` takes two numbers or more", hint)
    if not is_extreme and len(node.args) != 1:
        hint = "for another base, write log(x) / log(base)" if name == "log" else "a decimal takes a point: 0.5"
        message = f"`{name}` takes one number, but has {counted(len(node.args), 'argument')}"
        raise ModelError.at(node.span, message, hint)
    return Typed(fold(name, [reader.number(arg) for arg in node.args], node.span), "number", node.span)


def aggregate(reader: References, node: tree.Aggregate) -> Typed:
    function: Any = node.function.text
    if function not in AGGREGATES:
        raise _unknown_aggregate(reader, node.function)
    if reader.context.allows == "params":
        hint = "it must be known from params alone; name an aggregate with `let`"
        raise ModelError.at(node.span, f"{reader.context.place} cannot hold an aggregate", hint)
    bound = tuple(Logvar(logvar.name, logvar.domain) for logvar in reader.logvars(node.bound))
    fresh = {logvar.name: logvar for logvar in bound}
    with reader.within(bindings={**reader.context.bindings, **fresh}), reader.constrained(node.where) as where:
        value = reader.read(node.body)
    if function in ("count", "share") and value.kind == "number":
        raise ModelError.at(value.span, f"`{function}` takes truth values, not numbers", "to add numbers, use `sum`")
    body = (values.as_truth if function in _OF_TRUTHS else values.as_number)(reader.scope, value)
    for logvar, name in zip(bound, node.bound, strict=True):
        if reader.mentioned.pop(logvar, None) is None:
            hint = f"it would repeat one term for each {name.text}; bind the logvar that the term uses"
            raise ModelError.at(name.span, f"this `{function}` binds {name.text}, but never mentions it", hint)
    if function in ("prod", "mean"):
        compound = compounds.product if function == "prod" else compounds.mean
        return Typed(compound(Aggregate("sum", body, bound, where, node.span)), "number", node.span)
    term = Aggregate(function, body, bound, where, node.span)
    return member(term, BOOL if function in ("any", "all") else None, node.span)


def _unknown_aggregate(reader: References, name: tree.Name) -> ModelError:
    hint = elsewhere(name.text) or f"the aggregates are {', '.join(AGGREGATES)}"
    known = () if elsewhere(name.text) else AGGREGATES
    return reader.scope.misspelt(f"{name.text} is not an aggregate", name.text, name.span, known, hint)
