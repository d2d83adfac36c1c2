"""Take slots out of aggregates, so that the values which a total can have do not depend on the parameters.

A sum gives up the factors that all its terms share. Any other aggregate over slots is written out term by term.
"""

import itertools
import math

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.compiler.ir.model import Model, Parfactor
from pdecm.compiler.ir.pieces import log_pieces
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Const, Exists, Logvar, Named, Term
from pdecm.compiler.ir.walk import count_of_terms, free_logvars, reads_slot, slots, substitute, subterms, transformed
from pdecm.compiler.rewriting.fusing import guards_of
from pdecm.grammar.diagnostics import LimitError

_Product = tuple[Term, Term]  # a factor that all the terms share, and the rest, which has no slot

_ONE = Const(1.0)
_BEYOND = 1e300  # all that a term is
_MOST_PRODUCTS = 64
_WRITTEN_OUT = {"any": ("max", 0.0), "all": ("min", 1.0), "max": ("max", -_BEYOND), "min": ("min", _BEYOND)}


def without_slots_in_totals(model: Model) -> Model:
    """In its `prob`s and parfactors. A statement that needs no change is kept."""
    probs = (replace(each, value=_freed(each.value)) if _is_caught(each.value) else each for each in model.probs)
    return replace(model, probs=tuple(probs), parfactors=tuple(map(_parfactor, model.parfactors)))


def _parfactor(parfactor: Parfactor) -> Parfactor:
    """A sum in an exponent is taken apart in any case."""
    if any(_is_caught(piece.term) for piece, _ in log_pieces(parfactor.value)):
        return replace(parfactor, value=_freed(parfactor.value))
    return parfactor


def _is_caught(term: Term) -> bool:
    return any(isinstance(part, Aggregate) and reads_slot(part) for part in subterms(term))


def _freed(term: Term) -> Term:
    return transformed(term, lambda part: _total(part) if isinstance(part, Aggregate) and reads_slot(part) else part)


def _total(total: Aggregate) -> Term:
    span = total.span
    stands = Apply("and", (_ONE, *guards_of(total.where, total.body, span)), span)
    if total.function == "share":
        size = count_of_terms(total)
        return Apply("/", (_total(replace(total, function="count")), Apply("max", (size, _ONE), span)), span)
    if total.function == "sum" and (products := _separated(total.body, total.bound)):
        where = Apply("and", (Exists(total.body), total.where or _ONE), span)
        sums = [(shared, substitute(replace(total, body=rest, where=where), {})) for shared, rest in products]
        return Apply("+", (Const(0.0), *(Apply("*", each, span) for each in sums)), span)
    if (count := math.prod(logvar.domain.size for logvar in total.bound)) > limits.UNROLLED_TERMS:
        name = next(slots(total)).parameter.name
        message = f"this has {count:,} terms that depend on {name}; the limit is {limits.UNROLLED_TERMS:,}"
        raise LimitError.at(span, message, f"take {name} out of the aggregate, or give each term a PRV")
    op, neutral = _WRITTEN_OUT.get(total.function, ("+", 0.0))
    term = Cases((stands,), (total.body, Const(neutral)), span)
    members = itertools.product(*(map(Const, logvar.domain.values().tolist()) for logvar in total.bound))
    terms = (substitute(term, dict(zip(total.bound, each, strict=True))) for each in members)
    return Apply(op, (Const(neutral), *terms), span)


def _separated(term: Term, bound: tuple[Logvar, ...]) -> list[_Product] | None:
    """Products that add up to the term, if there are a few."""
    if not reads_slot(term):
        return [(_ONE, term)]
    if set(bound).isdisjoint(free_logvars(term)):
        return [(term, _ONE)]
    if isinstance(term, Named) and term.range is None:
        return _separated(term.body, bound)
    if not isinstance(term, Apply | Cases):
        return None
    span = term.span
    operands = term.operands if isinstance(term, Apply) else term.branches
    if isinstance(term, Apply) and term.op == "/":
        divisor = operands[1]
        if reads_slot(divisor) and not set(bound).isdisjoint(free_logvars(divisor)):
            return None
        operands = operands[0], Apply("/", (_ONE, divisor), span)
    parts = [part for operand in operands if (part := _separated(operand, bound))]
    if len(parts) < len(operands):
        return None
    match term:
        case Apply(op="+"):
            return [product for part in parts for product in part]
        case Apply(op="-" | "neg"):
            negated = [(Apply("neg", (shared,), span), rest) for shared, rest in parts.pop()]
            return [*(product for part in parts for product in part), *negated]
        case Apply(op="*" | "/") if math.prod(map(len, parts)) <= _MOST_PRODUCTS:
            chosen = (zip(*each, strict=True) for each in itertools.product(*parts))
            return [(Apply("*", shared, span), Apply("*", rest, span)) for shared, rest in chosen]
        case Cases() if not any(map(reads_slot, term.conditions)):
            return [
                (shared, replace(term, branches=tuple(rest if i == number else Const(0.0) for i in range(len(parts)))))
                for number, part in enumerate(parts)
                for shared, rest in part
            ]
    return None
