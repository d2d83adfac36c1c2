"""Calls of functions, and aggregates."""

from typing import Any

from pdecm.common.constants import BOOL
from pdecm.compiler.check import distributions, measures, values
from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed, fold, member
from pdecm.compiler.check.wording import counted
from pdecm.compiler.ir.terms import Aggregate, Logvar
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

FUNCTIONS = ("exp", "log", "sqrt", "abs", "floor", "ceil", "sigmoid", "min", "max")
AGGREGATES = ("count", "share", "any", "all", "sum", "min", "max")
_ELSEWHERE = {  # what other languages have, and what to write here
    **dict.fromkeys(("mean", "avg", "average"), "use share(... for X) of truth values, or divide a `sum` by a `count`"),
    **dict.fromkeys(("P", "Pr"), "`query` gives probabilities; in a `require`, write `with probability`"),
    **dict.fromkeys(("prod", "product"), "write exp(sum(log(...) for X)), or a power of a `count`"),
    "ln": "write log(...), which is the natural logarithm",
    "pow": "write a ^ b",
    "round": "write floor(x + 0.5)",
    "exists": "write any(... for X)",
    "forall": "write all(... for X)",
}


def call(reader: References, node: tree.Call) -> Typed:
    name = node.name.text
    declared = reader.scope.names.get(node.name.text)
    is_shadowed = declared is not None and declared.kind != "logvar" and len(declared.logvars) == len(node.args)
    if name in FUNCTIONS and not (is_shadowed and reader.scope.find(node.name)):
        return _function(reader, node)
    if symbol := reader.scope.find(node.name):
        return reader.reference(symbol, node)
    if name in measures.FUNCTIONS:
        return measures.measure(reader, node)
    if name in distributions.NAMES:
        return distributions.distribution(reader, node)
    if name in AGGREGATES:
        raise ModelError.at(node.span, f"`{name}` needs a logvar to run over", f"write {name}(... for X)")
    listed = f"the functions are {', '.join(FUNCTIONS)}" if name.islower() else None
    known = () if name in _ELSEWHERE else (*reader.scope.names, *FUNCTIONS)
    raise reader.scope.unknown(name, node.name.span, known, _ELSEWHERE.get(name, listed))


def _function(reader: References, node: tree.Call) -> Typed:
    name = node.name.text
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
    body = (values.as_number if function in ("sum", "min", "max") else values.as_truth)(reader.scope, value)
    for logvar, name in zip(bound, node.bound, strict=True):
        if reader.mentioned.pop(logvar, None) is None:
            hint = f"it would repeat one term for each {name.text}; bind the logvar that the term uses"
            raise ModelError.at(name.span, f"this `{function}` binds {name.text}, but never mentions it", hint)
    term = Aggregate(function, body, bound, where, node.span)
    return member(term, BOOL if function in ("any", "all") else None, node.span)


def _unknown_aggregate(reader: References, name: tree.Name) -> ModelError:
    hint = _ELSEWHERE.get(name.text, f"the aggregates are {', '.join(AGGREGATES)}")
    known = () if name.text in _ELSEWHERE else AGGREGATES
    return reader.scope.misspelt(f"{name.text} is not an aggregate", name.text, name.span, known, hint)
