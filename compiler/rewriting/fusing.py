"""Totals that are only added to or compared with each other, as one total.

A table over `count(A(X) for X)` and `count(B(Y) for Y)` has the product of their lengths. One over their sum or their
difference has the sum of them.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Literal

from pdecm.common.constants import Constants
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Const, Exists, Logvar, Term
from pdecm.compiler.ir.walk import children, free_logvars, is_static, rebuild, shape, substitute
from pdecm.grammar.diagnostics import Span

Addend = tuple[tuple[Logvar, ...], Sequence[Term], Term]  # a term for each grounding of the logvars that passes guards

_COMPARISONS = frozenset(["==", "!=", "<", "<=", ">", ">="])


def fused(terms: Sequence[Term]) -> Sequence[Term]:
    """Terms with the same values, to be tabulated together."""
    uses = Counter(shape(total, {}) for term in terms for total in _totals(term))
    return [_fuse(term, uses) for term in terms] if len(uses) > 1 else terms


def sums_by_domain(addends: Sequence[Addend], span: Span) -> list[Term]:
    """One sum for each tuple of domains, so that all that an individual adds is one term of it."""
    by_domains: dict[tuple[Constants, ...], tuple[tuple[Logvar, ...], list[tuple[Term, Term]]]] = {}
    for logvars, guards, term in addends:
        shared, terms = by_domains.setdefault(tuple(logvar.domain for logvar in logvars), (logvars, []))
        names = dict(zip(logvars, shared, strict=True))
        terms.append((substitute(Apply("and", (Const(1), *guards), span), names), substitute(term, names)))
    sums: list[Term] = []
    for logvars, terms in by_domains.values():
        body = Apply("+", (Const(0), *(Cases((guard,), (term, Const(0)), span) for guard, term in terms)), span)
        where = Apply("or", tuple(guard for guard, _ in terms), span)
        sums.append(Aggregate("sum", body, logvars, where, span) if logvars else body)
    return sums


def guards_of(where: Term | None, body: Term, span: Span) -> list[Term]:
    """Conditions under which a grounding stands. Unlike a `where`, they drop nothing else along with it."""
    if where is None:
        return [Exists(body)]
    return [Exists(body), Cases((Exists(where),), (where, Const(0)), span)]


def _totals(term: Term) -> Iterator[Aggregate]:
    if isinstance(term, Aggregate):
        if term.function in ("count", "sum") and not is_static(term) and not free_logvars(term):
            yield term
    elif isinstance(term, Apply | Cases):
        for child in children(term):
            yield from _totals(child)


def _fuse(term: Term, uses: Counter[Hashable]) -> Term:
    if not isinstance(term, Apply | Cases):
        return term
    if isinstance(term, Apply) and term.op in {"+", "-", *_COMPARISONS}:
        compares = term.op in _COMPARISONS
        summands = list(signed_summands(Apply("-", term.operands, term.span) if compares else term, 1))
        totals = [(factor, part) for factor, part in summands if _is_fusable(factor, part, uses, compares)]
        if len(totals) > 1:
            rest = [(factor, _fuse(part, uses)) for factor, part in summands if (factor, part) not in totals]
            sign = -1 if compares else 1
            span = term.span
            others = Apply("+", (Const(0), *(Apply("*", (Const(sign * f), part), span) for f, part in rest)), span)
            return Apply(term.op if compares else "+", (_one_total(totals, span), others), span)
    return rebuild(term, [_fuse(child, uses) for child in children(term)])


def signed_summands(term: Term, factor: float) -> Iterator[tuple[float, Term]]:
    match term:
        case Apply(op="+" | "-"):
            for place, operand in enumerate(term.operands):
                yield from signed_summands(operand, -factor if place and term.op == "-" else factor)
        case Apply(op="neg", operands=(operand,)):
            yield from signed_summands(operand, -factor)
        case Apply(op="*", operands=(Const(scale), operand) | (operand, Const(scale))):
            yield from signed_summands(operand, factor * scale)
        case Apply(op="/", operands=(operand, Const(scale))) if scale:
            yield from signed_summands(operand, factor / scale)
        case _:
            yield factor, term


def _is_fusable(factor: float, term: Term, uses: Counter[Hashable], compares: bool) -> bool:
    """Moving a total across a comparison is exact only for whole numbers."""
    if not isinstance(term, Aggregate) or uses[shape(term, {})] != 1:
        return False
    return not compares or (term.function == "count" and factor % 1 == 0)


def _one_total(totals: Sequence[tuple[float, Term]], span: Span) -> Term:
    addends: list[Addend] = []
    for factor, total in totals:
        assert isinstance(total, Aggregate)
        body = Apply("*", (Const(factor), total.body), total.span)
        addends.append((total.bound, guards_of(total.where, total.body, total.span), body))
    return over_parts("sum", sums_by_domain(addends, span), span)


def over_parts(function: Literal["sum", "any", "all", "min", "max"], parts: Sequence[Term], span: Span) -> Term:
    """The aggregate of these terms."""
    if len(parts) == 1:
        return parts[0]
    which = Logvar("part", _places(len(parts)))
    tests = tuple(Apply("==", (which, Const(place)), span) for place in range(len(parts) - 1))
    return Aggregate(function, Cases(tests, tuple(parts), span), (which,), None, span)


@cache
def _places(count: int) -> Constants:
    return Constants("integer", count)
