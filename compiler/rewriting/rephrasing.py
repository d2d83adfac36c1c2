"""Other ways to say the same thing, in which fewer individuals meet in one factor."""

import math
from collections.abc import Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from pdecm.common.constants import BOOL
from pdecm.compiler.ir.model import Parfactor, Prob, Utility
from pdecm.compiler.ir.operators import TRUTHS
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Logvar, Lookup, Named, TableTerm, Term
from pdecm.compiler.ir.walk import (
    atoms,
    children,
    conjuncts,
    free_logvars,
    is_static,
    rebuild,
    shape,
    substitute,
    subterms,
)

Weighted = TypeVar("Weighted", Parfactor, Utility)

NO_TERM = -1e300  # below all that a term is

_FEW_TERMS = 400
_COMMUTING = frozenset(["+", "*", "==", "!=", "and", "or", "min", "max"])
_OUTER: dict[str, Literal["sum", "any", "all"]] = {"count": "sum", "sum": "sum", "any": "any", "all": "all"}


def dependence(aggregate: Aggregate) -> tuple[set[Logvar], list[Term]]:
    """How an aggregate uses its free logvars: those whose identity matters, and the facts that it reads of them."""
    free = set(free_logvars(aggregate))
    named = set[Logvar]()
    features = list[Term]()
    pending: list[Term] = [aggregate]
    while pending:
        term = pending.pop()
        used = set(free_logvars(term))
        if isinstance(term, Logvar):
            named |= used & free
        elif used and used <= free and not any(isinstance(part, Atom | Aggregate) for part in subterms(term)):
            features.append(term)
        elif used & free:
            pending.extend(children(term))
    # A fact about two individuals, such as `X == Z`, needs both of them as they are.
    named.update(*(logvars for logvars in map(free_logvars, features) if len(logvars) > 1))
    return named, features


def nested(aggregate: Aggregate, probs: Sequence[Prob] = ()) -> Aggregate:
    """`any(Up(X) and Link(X, Y) for X, Y)` as `any(any(... for Y) for X)`, whose terms are independent."""
    if len(aggregate.bound) < 2 or aggregate.function not in _OUTER:
        return aggregate
    scopes = [set(free_logvars(atom)) & set(aggregate.bound) for atom in atoms(aggregate.body)]
    partial = [scope for scope in scopes if scope and len(scope) < len(aggregate.bound)]
    if not (partial := partial or _one_tie(aggregate, probs)):
        return aggregate
    outer = max(aggregate.bound, key=lambda logvar: sum(logvar in scope for scope in partial))
    inner = replace(aggregate, bound=tuple(logvar for logvar in aggregate.bound if logvar is not outer))
    return replace(aggregate, function=_OUTER[aggregate.function], body=inner, bound=(outer,), where=None)


def as_maximum(aggregate: Aggregate) -> Aggregate | None:
    """`sum((Grade == G) * Loss(G) for G)` as the `max` of its one term that counts, the others being NO_TERM.

    A maximum has only its terms' values, where a sum would list those of all their subsets.
    """
    if aggregate.function != "sum" or len(aggregate.bound) != 1:
        return None
    (logvar,) = aggregate.bound
    body = aggregate.body
    span = aggregate.span
    for test in _zero_unless(body):
        if isinstance(test, Apply) and test.op == "==" and logvar in test.operands:
            other = test.operands[test.operands[0] is logvar]
            if logvar not in free_logvars(other) and not is_static(other):
                unchosen = Apply("+", (Const(NO_TERM), body), span)  # still undefined where the term is
                return replace(aggregate, function="max", body=Cases((test,), (body, unchosen), span))
    return None


def where_terms_count(aggregate: Aggregate) -> Term | None:
    """Its `where`, and the ties without which a term is 0, as `Near(P, Q)` in `any(Near(P, Q) and Sick(Q) for Q)`."""
    if aggregate.function not in ("count", "any", "sum"):
        return aggregate.where
    ties = [
        part
        for part in _zero_unless(aggregate.body)
        if is_static(part) and len(free_logvars(part)) > 1 and _is_truth(part)
    ]
    return Apply("and", (Const(1), *conjuncts(aggregate.where), *ties), aggregate.span) if ties else aggregate.where


def _is_truth(term: Term) -> bool:
    if isinstance(term, Lookup | Named):
        return (term.facts if isinstance(term, Lookup) else term).range is BOOL
    return isinstance(term, Apply) and term.op in TRUTHS


def with_guarded_terms(term: Term, guards: tuple[Term, ...] = ()) -> Term:
    """The conditions of the branch in which an aggregate stands, repeated in its terms, which are 0 elsewhere."""
    if is_static(term):
        return term
    if isinstance(term, Aggregate):
        body = with_guarded_terms(term.body)
        for guard in reversed(guards):
            body = Cases((substitute(guard, {}),), (body, Const(0)), term.span)  # with logvars of its own
        return replace(term, body=body)
    if not isinstance(term, Cases):
        return rebuild(term, [with_guarded_terms(child, guards) for child in children(term)])
    conditions = []
    branches = []
    for condition, branch in zip(term.conditions, term.branches, strict=False):
        conditions.append(condition := with_guarded_terms(condition, guards))
        branches.append(with_guarded_terms(branch, (*guards, condition)))
        guards = (*guards, Apply("not", (condition,), term.span))
    branches += [with_guarded_terms(branch, guards) for branch in term.branches[len(conditions) :]]
    return Cases(tuple(conditions), tuple(branches), term.span)


def _zero_unless(term: Term) -> list[Term]:
    """Parts that make the term 0 when they are."""
    match term:
        case Apply(op="*" | "and"):
            return [part for operand in term.operands for part in _zero_unless(operand)]
        case Apply(op="/" | "neg"):
            return _zero_unless(term.operands[0])
        case Cases(conditions=(condition,), branches=(_, Const(0))):
            return _zero_unless(condition)
    return [term]


def _one_tie(aggregate: Aggregate, probs: Sequence[Prob]) -> list[set[Logvar]]:
    """The logvar, if there is just one, within which a few terms have a cause in common, as a customer's months do."""
    ties = set()
    for atom in atoms(aggregate.body):
        for prob in (prob for prob in probs if prob.child.variable is atom.variable):
            places = list(zip(atom.args, (shape(arg, {}) for arg in prob.child.args), strict=True))
            for parent in (parent for parent in atoms(prob.value) if parent.variable.kind == "prv"):
                kept = {shape(arg, {}) for arg in parent.args}
                scope = {logvar for logvar in aggregate.bound for arg, key in places if arg is logvar and key in kept}
                ties |= scope if len(scope) < len(aggregate.bound) else set()
    few = math.prod(logvar.domain.size for logvar in aggregate.bound if logvar not in ties) <= _FEW_TERMS
    return [ties] if len(ties) == 1 and few else []


def without_product_of_logvars(parfactor: Parfactor) -> Parfactor:
    """A hard rule `A(X) or B(Y)`, whose parts share no logvar, as `all(A(X) for X) or all(B(Y) for Y)`."""
    options = _disjuncts(parfactor.value)
    guards = list(conjuncts(parfactor.where))
    if len(options) < 2 or len(parfactor.logvars) < 2:
        return parfactor
    parts: list[set[Logvar]] = []
    for used in (set(free_logvars(term)) for term in (*options, *guards)):
        joined = used.union(*(part for part in parts if part & used))
        parts = [part for part in parts if not part & used] + ([joined] if joined else [])
    if len(parts) < 2 or set().union(*parts) != set(parfactor.logvars):
        return parfactor

    def within(terms: list[Term], part: set[Logvar]) -> tuple[Term, ...]:
        return tuple(term for term in terms if set(used := free_logvars(term)) <= part and bool(used) == bool(part))

    span = parfactor.span
    rules: list[Term] = list(within(options, set()))
    for part in parts:
        bound = tuple(logvar for logvar in parfactor.logvars if logvar in part)
        where = Apply("and", (Const(1), *within(guards, part)), span)
        rules.append(Aggregate("all", Apply("or", (Const(0), *within(options, part)), span), bound, where, span))
    where = Apply("and", (Const(1), *within(guards, set())), span)
    return replace(parfactor, logvars=(), where=where, value=Apply("or", tuple(rules), span))


def _disjuncts(term: Term) -> list[Term]:
    match term:
        case Apply(op="or"):
            return [option for operand in term.operands for option in _disjuncts(operand)]
        case Apply(op="=>", operands=(premise, conclusion)):
            return _disjuncts(Apply("not", (premise,), term.span)) + _disjuncts(conclusion)
        case Apply(op="not", operands=(Apply(op="and") as both,)):
            return [Apply("not", (part,), term.span) for part in conjuncts(both)]
    return [term]


def on_ordered_pairs(statement: Weighted) -> Weighted:
    """`where X < Y` as `where X != Y` at half the weight, if X and Y can trade places. Then no order is needed."""
    guards = list(conjuncts(statement.where))
    for guard in guards:
        others: tuple[Term, ...] = tuple(other for other in guards if other is not guard)
        match guard:
            case Apply(op="<" | ">", operands=(Logvar() as x, Logvar() as y)) if x.domain is y.domain and x is not y:
                where = Apply("and", (replace(guard, op="!="), *others), guard.span)
                if all(is_same(term, substitute(term, {x: y, y: x})) for term in (statement.value, where)):
                    if isinstance(statement, Parfactor):
                        return replace(statement, where=where, power=statement.power / 2)
                    return replace(statement, where=where, value=Apply("/", (statement.value, Const(2)), guard.span))
    return statement


def is_same(left: Term, right: Term) -> bool:
    """Whether two terms differ at most in the order of operands that commute."""
    ours = children(left)
    theirs = list(children(right))
    if isinstance(left, TableTerm) and isinstance(right, TableTerm) and len(ours) == len(theirs):
        shapes = [shape(arg, {}) for arg in right.args]
        order = [shapes.index(key) for arg in left.args if (key := shape(arg, {})) in shapes]
        if not sorted(order) == list(range(len(shapes))) == list(range(len(left.args))):
            return False
        pairs = set(zip(left.choice.ravel().tolist(), right.choice.transpose(order).ravel().tolist(), strict=True))
        return all(is_same(left.entries[i], right.entries[j]) for i, j in pairs)
    if isinstance(left, Apply) and isinstance(right, Apply) and left.op == right.op and len(ours) == len(theirs):
        if left.op == "abs" and (flipped := _negated_difference(theirs[0])) and is_same(ours[0], flipped):
            return True
        if left.op not in _COMMUTING:
            return all(map(is_same, ours, theirs))
        for operand in ours:
            if (twin := next((i for i, other in enumerate(theirs) if is_same(operand, other)), None)) is None:
                return False
            del theirs[twin]
        return True
    if isinstance(left, Cases) and isinstance(right, Cases) and len(ours) == len(theirs):
        return all(map(is_same, ours, theirs))
    return shape(left, {}) == shape(right, {})


def _negated_difference(term: Term) -> Term | None:
    match term:
        case Apply(op="+", operands=(first, Apply(op="neg", operands=(second,)) as negated)):
            return replace(term, operands=(second, replace(negated, operands=(first,))))
    return None
