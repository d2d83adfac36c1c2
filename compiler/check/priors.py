"""Uncertain params. Each is a slot, read at the draw that one shared PRV picks."""

import math
from typing import Any

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.common.constants import Constants
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.params import Params
from pdecm.compiler.check.symbols import Symbol
from pdecm.compiler.check.values import Typed, member
from pdecm.compiler.check.wording import counted
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.evaluate import Scope, compute, evaluate
from pdecm.compiler.ir.model import Prior, Prob
from pdecm.compiler.ir.terms import Aggregate, Atom, Const, Logvar, Parameter, Term, Variable
from pdecm.compiler.ir.walk import subterms
from pdecm.compiler.rewriting.draws import with_values
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError, Span, UsageError

_HINT = f"the priors are {', '.join(priors.ARGUMENTS)}, as in `~ beta(2, 8)`"


def declare(reader: Expressions, node: tree.UncertainParam, symbol: Symbol, params: Params) -> list[object]:
    """The parts that it adds to the model: none if it is pinned."""
    scope = reader.scope
    symbol.logvars = reader.logvars(node.head.logvars)
    symbol.signature = f"{symbol.head} ~ {scope.text(node.prior.span)}"
    if params.is_set(symbol.name) and symbol.logvars:
        raise UsageError.at(None, f"{symbol.head} has many values, so it cannot be set to one")
    domains = tuple(logvar.domain for logvar in symbol.logvars)
    shape = [domain.size for domain in domains]
    if (size := math.prod(shape)) > limits.UNCERTAIN_VALUES:
        message = f"{symbol.head} has {size:,} values; the limit is {limits.UNCERTAIN_VALUES:,}"
        raise LimitError.at(node.head.span, message, "give one value to each kind of individual, or use a PRV")
    earlier = scope.draw
    scope.draw = earlier or _new_draw(node.span)
    typical = np.full((1, *shape), np.nan)
    parameter = Parameter(symbol.name, domains, typical.view(), node.span)
    if symbol.logvars:  # it may use itself at an earlier index
        symbol.meaning = parameter
        scope.names.setdefault(symbol.name, symbol)
    slot = reader.slot(parameter, symbol.logvars, node.head.span)
    try:
        prior = Prior(node.span, symbol.logvars, None, slot, *_distribution(reader, node.prior, symbol))
        _fill(typical, prior)
    except ModelError:
        symbol.meaning = None
        raise
    if params.is_set(symbol.name):
        scope.draw = earlier
        params.pin(symbol, "number")
        return []
    if not symbol.logvars:
        symbol.meaning = member(slot, None, node.span, symbol.name)
    return [parameter, prior, *([] if earlier else _only_draw(scope.draw))]


def slot_if_fitted(reader: Expressions, symbol: Symbol) -> list[object]:
    """For a plain param that has its value. Returns the parts that this adds."""
    scope = reader.scope
    plain = symbol.meaning
    if symbol.name not in scope.fitted:
        return []
    if not isinstance(plain, Typed) or plain.kind != "number":
        raise UsageError.at(None, f"{symbol.name} is not a number, so it cannot be fitted")
    span = symbol.statement
    earlier = scope.draw
    scope.draw = earlier or _new_draw(span)
    value = evaluate(plain.term, Scope(resolve=lambda draw: np.zeros(1)))  # it may be computed from other slots
    parameter = Parameter(symbol.name, (), value.reshape(1), span)
    symbol.meaning = member(reader.slot(parameter, (), span), None, span, symbol.name)
    return [parameter, *([] if earlier else _only_draw(scope.draw))]


def _new_draw(span: Span) -> Variable:
    return Variable("the params", "prv", (), Constants("integer", 1), None, (), span)


def _only_draw(draw: Variable) -> tuple[Variable, Prob]:
    return draw, Prob(draw.span, (), None, Atom(draw, (), draw.span), Const(1.0))


def _distribution(reader: Expressions, node: tree.Expr, symbol: Symbol) -> tuple[Any, tuple[Term, ...], Logvar | None]:
    """Its family, its arguments, and the logvar that a Dirichlet runs over."""
    if not isinstance(node, tree.Call | tree.Aggregate | tree.Name):
        raise ModelError.at(node.span, "`~` takes a prior", f"for a known value, write `=`; {_HINT}")
    name = node.name if isinstance(node, tree.Call) else node.function if isinstance(node, tree.Aggregate) else node
    family = name.text
    if family not in priors.ARGUMENTS:
        raise reader.scope.misspelt(f"{family} is not a prior", family, name.span, priors.ARGUMENTS, _HINT)
    wanted = priors.ARGUMENTS[family]
    simplex = None
    if family == "dirichlet":
        given, simplex = _weight(reader, node, symbol)
    else:
        given = node.args if isinstance(node, tree.Call) else ()
        if len(given) != len(wanted):
            message = f"`{family}` takes {counted(len(wanted), 'argument')}"
            raise ModelError.at(node.span, message, f"write {family}({', '.join(wanted)})")
    arguments = tuple(reader.known(argument, "a prior") for argument in given)
    for logvar, span in reader.mentioned.items():
        if logvar not in symbol.logvars:
            hint = f"for one value for each, write `param {symbol.name}({logvar.name}) ~ ...`"
            raise ModelError.at(span, f"{logvar.name} is not a logvar of {symbol.head}", hint)
    _check_no_total(arguments)
    return family, arguments, simplex


def _weight(reader: Expressions, node: tree.Expr, symbol: Symbol) -> tuple[tuple[tree.Expr, ...], Logvar]:
    hint = "write `param Move(S, S2) ~ dirichlet(1 for S2)`: for each S, a distribution over S2"
    if not isinstance(node, tree.Aggregate) or len(node.bound) != 1:
        raise ModelError.at(node.span, "`dirichlet` takes a weight for each value of one logvar", hint)
    [simplex] = reader.logvars(node.bound)
    if simplex not in symbol.logvars:
        raise ModelError.at(node.bound[0].span, f"{simplex.name} is not a logvar of {symbol.head}", hint)
    if node.where is None:
        return (node.body,), simplex
    return (tree.If(node.span, node.where, node.body, tree.Number(node.span, "0")),), simplex


def _check_no_total(arguments: tuple[Term, ...]) -> None:
    for part in (part for argument in arguments for part in subterms(argument)):
        if isinstance(part, Aggregate):
            raise ModelError.at(part.span, "a prior cannot hold an aggregate", "read that number from a file")


def _fill(typical: Floats, prior: Prior) -> None:
    """Each round fills the values whose arguments are known, which is one step of a random walk."""
    flat = typical.reshape(-1)
    scope = priors.every_value(prior)
    missing = flat.size
    while missing:
        arguments = [np.broadcast_to(compute(argument, scope), flat.size) for argument in prior.arguments]
        _check_proper(prior, arguments)
        flat[:] = priors.typical(prior, arguments)
        if missing == (missing := int(np.isnan(flat).sum())):
            raise _undefined(prior)


def _check_proper(prior: Prior, arguments: list[Floats]) -> None:
    is_known = ~np.isnan(arguments).any(axis=0)
    if (wrong := is_known & ~priors.is_proper(prior, arguments)).any():
        at = int(wrong.argmax())
        written = ", ".join(f"{argument[at]:.12g}" for argument in arguments)
        message = f"{prior.family}({written}) is no distribution{priors.every_value(prior).describe(at)}"
        raise ModelError.at(prior.span, message, priors.CONDITIONS[prior.family])


def _undefined(prior: Prior) -> ModelError:
    """The fault in an argument, if there is one. Otherwise the values wait for each other."""
    parameter = prior.param.parameter
    stand_in = {parameter.name: np.where(np.isnan(parameter.values), 0.5, parameter.values)}
    try:
        for argument in with_values(prior.arguments, stand_in):
            evaluate(argument, priors.every_value(prior))
    except ModelError as fault:
        return fault
    hint = f"a prior may use {parameter.name} only at an earlier index, and the first needs an `if`"
    return ModelError.at(prior.span, f"the prior of {parameter.name} depends on itself", hint)
