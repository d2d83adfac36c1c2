"""What may be an argument: a logvar, a constant, data over the domain, or one of those with an offset.

Data, a relation, a `let` and a param also take a value that is uncertain or chosen.
"""

from pdecm.common.constants import Constants
from pdecm.compiler.check import values
from pdecm.compiler.check.recoding import recoded, stranger
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.check.symbols import Symbol
from pdecm.compiler.check.values import Typed, member
from pdecm.compiler.check.wording import describe
from pdecm.compiler.ir.terms import Apply, Const, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import is_static, subterms
from pdecm.grammar.diagnostics import ModelError, Span


def argument(scope: Namespace, value: Typed, logvar: Logvar, symbol: Symbol, is_ruled_out: bool) -> Term:
    """The value in the place of `logvar` in the declaration of `symbol`."""
    term = value.term
    domain = logvar.domain
    if isinstance(term, Logvar) and term.domain is domain:
        return term
    if not is_static(term):
        return _uncertain(scope, value, logvar, symbol)
    if value.kind == "text" or (isinstance(term, Const) and (value.set is None or _fits(value, domain))):
        return values.as_value(scope, value, domain, f"{logvar.name} in {symbol.head}", is_ruled_out)
    base, offset = _split_offset(term)
    if base is not term or value.set is None:
        value = member(base, _set_of(base), value.span)
    if not _fits(value, domain):
        raise _misfit(scope, value, logvar, symbol)
    if not offset.is_integer():
        raise ModelError.at(value.span, f"the offset {offset:.12g} is not a whole number", "round it with floor(...)")
    return Apply("+", (base, Const(offset)), value.span) if offset else base


def _uncertain(scope: Namespace, value: Typed, logvar: Logvar, symbol: Symbol) -> Term:
    """A value that depends on PRVs or actions. A computed integer is its evaluator's to check."""
    source = scope.text(value.span)
    domain = logvar.domain
    if symbol.kind in ("prv", "action", "resource"):
        raise cannot_choose(symbol.name, logvar, source, value.span)
    owner = f"{logvar.name} in {symbol.head}"
    if value.set is None:
        return values.as_value(scope, value, domain, owner, False)
    if (outside := stranger(value.set, domain)) is not None:
        message = f"`{source}` can be {outside}, which is not a value of {owner}"
        hint = f"{logvar.name} is in {describe(domain)}; every value of the argument must be there"
        raise ModelError.at(value.span, message, hint)
    return recoded(value.term, value.set, domain, value.span)


def cannot_choose(name: str, logvar: Logvar, source: str, span: Span) -> ModelError:
    hint = f"add over its values instead: sum(({source} == {logvar.name}) * ... for {logvar.name})"
    return ModelError.at(span, f"an argument of {name} cannot depend on a PRV or an action", hint)


def _misfit(scope: Namespace, value: Typed, logvar: Logvar, symbol: Symbol) -> ModelError:
    source = scope.text(value.span)
    term = value.term
    wanted = logvar.name
    if isinstance(term, Logvar):
        message = f"{symbol.name} takes {wanted} here, and {term.name} has another domain"
        hint = f"{wanted} is in {describe(logvar.domain)}, and {term.name} in {describe(term.domain)}"
        if values.same_set(term.domain, logvar.domain):
            hint = f"logvars share a domain only if they are declared together: logvar {wanted}, {term.name} ..."
    elif isinstance(term, Lookup | Named):
        message = f"{symbol.name} takes a value of {wanted} here, and `{source}` has another range"
        hint = f"declare that data with {wanted} as its range, after the colon"
    else:
        if all(isinstance(part, Apply | Const) for part in subterms(term)):
            values.constant_value(term)  # an undefined constant has its own message
        message = f"`{source}` cannot be an argument of {symbol.name}"
        hint = f"use a logvar, a constant or an offset, or name it as data: data Other(...): {wanted} = ..."
    return ModelError.at(value.span, message, hint)


def _set_of(term: Term) -> Constants | None:
    match term:
        case Logvar():
            return term.domain
        case Lookup():
            return term.facts.range
        case Named():
            return term.range
    return None


def _fits(value: Typed, domain: Constants) -> bool:
    """Logvars declared apart never fit. Data does if its range is the domain, or lists the same constants."""
    if value.set is None or isinstance(value.term, Logvar):
        return value.set is domain
    return values.same_set(value.set, domain)


def _split_offset(term: Term) -> tuple[Term, float]:
    if isinstance(term, Apply) and term.op == "+":
        rest = [operand for operand in term.operands if not isinstance(operand, Const)]
        if len(rest) == 1:
            offset = Const(sum(operand.value for operand in term.operands if isinstance(operand, Const)))
            rounded = values.fold("whole", [offset], term.span)
            return rest[0], (rounded if isinstance(rounded, Const) else offset).value
    return term, 0.0
