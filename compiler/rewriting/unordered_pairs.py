"""A PRV declared `where X < Y`, as one on unordered pairs: `Link(Y, X)` becomes another name for `Link(X, Y)`.

The order of two individuals tells every one of them apart. But a statement or an aggregate in which they can trade
places needs no order, and neither do two that mirror each other. Any other keeps its `X < Y`, and so its meaning.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.ir.model import Model, Parfactor, Query, Solve, Statement, Task, Utility
from pdecm.compiler.ir.terms import (
    Aggregate,
    Among,
    Apply,
    Atom,
    Cases,
    Const,
    Either,
    Exists,
    Logvar,
    Lookup,
    Mirrored,
    Term,
    Variable,
)
from pdecm.compiler.ir.walk import (
    atoms,
    children,
    conjuncts,
    is_static,
    rebuild,
    strict_order,
    substitute,
)
from pdecm.compiler.rewriting.symmetry import are_alike
from pdecm.grammar.diagnostics import Span

S = TypeVar("S", bound=Statement)
_Order = tuple[Any, Any]  # two logvars or constants, of which the first is not the greater
_Known = frozenset[_Order]

_JOINING = {
    "+": ("count", "sum"),
    "or": ("any",),
    "and": ("all",),
}
_NOTHING: _Known = frozenset()


class _Ordered(Exception):
    """The model reads a pair in a way that only its declared order can express."""


def with_unordered_pairs(model: Model) -> Model:
    """The same object if it cannot be rewritten so. Plans, surveys and posteriors keep the declared order."""
    has_actions = any(variable.kind == "action" for variable in model.variables)
    is_inference = all(isinstance(task, Query) or getattr(task, "task", "") in ("map", "logz") for task in model.tasks)
    if has_actions or model.parameters or model.requires or not is_inference:
        return model
    try:
        return _Rewriter(model).model()
    except _Ordered:
        return model


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._new: dict[Variable, Variable] = {}
        self._places: dict[Variable, tuple[int, int]] = {}  # of the old variables' lower and higher argument
        for variable in model.variables:
            guards = list(conjuncts(variable.where))
            if any(atom.variable in self._new for guard in guards for atom in atoms(guard)):
                guards = [self._term(guard, _NOTHING) for guard in guards]
                self._new[variable] = replace(variable, where=_all_of(guards, variable.span))
                continue
            pair = _symmetric_pair([], guards, variable.logvars)
            if pair and sum(logvar.domain is pair[0].domain for logvar in variable.logvars) == 2:
                self._new[variable] = replace(variable, where=_loosened(guards, pair, Either, variable.span))
                self._places[variable] = variable.logvars.index(pair[0]), variable.logvars.index(pair[1])

    def model(self) -> Model:
        model = self._model
        if not self._places:
            return model
        return replace(
            model,
            variables=tuple(self._new.get(each, each) for each in model.variables),
            probs=tuple(_once(self._statement(each, "child", "value"), "child", "value") for each in model.probs),
            parfactors=tuple(_once(each, "value") for each in self._joined(model.parfactors)),
            utilities=tuple(map(_halved, self._joined(model.utilities))),
            pins=tuple(_once(self._statement(each, "target", "value"), "target", "value") for each in model.pins),
            tasks=tuple(map(self._task, model.tasks)),
        )

    def _task(self, task: Task) -> Task:
        if isinstance(task, Solve):
            return replace(task, targets=tuple(_once(self._statement(s, "target"), "target") for s in task.targets))
        assert isinstance(task, Query)
        terms, guards = self._scope([target.term for target in task.targets], task.where, _NOTHING, task.span)
        targets = tuple(replace(target, term=term) for target, term in zip(task.targets, terms, strict=True))
        where = _without_order(terms, guards, task.logvars, Either, task.span)
        return replace(task, targets=targets, where=where)

    def _statement(self, statement: S, *fields: str) -> S:
        """With the orders that its mentions imply written out in its `where`."""
        old = [getattr(statement, field) for field in fields]
        terms, guards = self._scope(old, statement.where, _NOTHING, statement.span)
        if isinstance(statement, Utility) and len(guards) > len(list(conjuncts(statement.where))):
            value = statement.value
            needs = {frozenset(self._needs(each)) for each in children(value)}
            if isinstance(value, Apply) and value.op in ("+", "-", "neg") and len(needs) > 1:
                raise _Ordered  # so that the term which it loses is reported
        return replace(statement, where=_all_of(guards, statement.span), **dict(zip(fields, terms, strict=True)))

    def _joined(self, statements: Iterable[Any]) -> list[Any]:
        """Two parfactors or utilities that mirror each other are one over all ordered pairs."""
        found: list[Parfactor | Utility] = []
        for new in (self._statement(statement, "value") for statement in statements):
            for place, old in enumerate(found):
                one, other = ((each.logvars, each.where, each.value) for each in (old, new))
                if (where := _both_orders(one, other, old.span)) is not None:
                    found[place] = replace(old, where=where)
                    break
            else:
                found.append(new)
        return found

    def _scope(
        self, terms: Sequence[Term], where: Term | None, known: _Known, span: Span
    ) -> tuple[list[Term], list[Term]]:
        """The terms of a statement or an aggregate, and the guards under which they stand."""
        guards = list(conjuncts(where))
        known |= {order for guard in guards if (order := strict_order(guard))}
        for low, high in dict.fromkeys(need for term in terms for need in self._needs(term)):
            if (low, high) not in known and not _is_evident(low, high):
                known |= {(low, high)}
                guards = [guard for guard in guards if _weak_order(guard) != (low, high)]
                guards.append(Apply("<", (low, high), span))
        return [self._term(term, known) for term in terms], [self._term(guard, known) for guard in guards]

    def _needs(self, term: Term) -> Iterator[_Order]:
        """The orders without which a grounding is dropped, whatever else is known."""
        if isinstance(term, Atom) and term.variable in self._places:
            yield self._order_in(term)
        elif isinstance(term, Cases):
            for condition, branch in zip(term.conditions, term.branches, strict=False):
                yield from self._needs(condition)
                if _may_be_decided(condition):
                    return
                yield from self._needs(branch)
            for branch in term.branches[len(term.conditions) :]:
                yield from self._needs(branch)
        elif not isinstance(term, Aggregate | Exists):
            for child in children(term):
                yield from self._needs(child)

    def _order_in(self, atom: Atom) -> _Order:
        low, high = (atom.args[place] for place in self._places[atom.variable])
        if not isinstance(low, Logvar | Const) or not isinstance(high, Logvar | Const):
            raise _Ordered
        return low, high

    def _term(self, term: Term, known: _Known) -> Term:
        match term:
            case Atom() if term.variable in self._new:
                if term.variable in self._places:
                    low, high = self._order_in(term)
                    if (low, high) not in known and not _is_evident(low, high):
                        raise _Ordered
                return replace(term, variable=self._new[term.variable])
            case Aggregate():
                return self._total(term, known)
            case Cases():
                return self._cases(term, known)
        new = [self._term(child, known) for child in children(term)]
        if isinstance(term, Apply) and term.op in _JOINING and len(merged := _merged(new, term.op)) < len(new):
            return merged[0] if len(merged) == 1 else rebuild(term, merged)
        return rebuild(term, new)

    def _cases(self, term: Cases, known: _Known) -> Term:
        """`if X < Y then Link(X, Y) else Link(Y, X)` is one mention."""
        condition, *later = term.conditions
        order = strict_order(condition) or _weak_order(condition)
        rest = replace(term, conditions=tuple(later), branches=term.branches[1:])
        otherwise = known | {order[::-1]} if order else known
        test = self._term(condition, known)
        first = self._term(term.branches[0], known | {order} if order else known)
        if not later:
            others = [self._term(branch, otherwise) for branch in rest.branches]
            if order and others and are_alike(first, others[0]):
                return first
            return Cases((test,), (first, *others), term.span)
        second = self._cases(rest, otherwise)
        if not isinstance(second, Cases):
            return first if order and are_alike(first, second) else Cases((test,), (first, second), term.span)
        is_mirrored = order and strict_order(condition) and strict_order(second.conditions[0]) == order[::-1]
        if order and is_mirrored and are_alike(first, second.branches[0]):
            return replace(second, conditions=(Apply("!=", order, term.span), *second.conditions[1:]))
        return Cases((test, *second.conditions), (first, *second.branches), term.span)

    def _total(self, total: Aggregate, known: _Known) -> Term:
        span = total.span
        known = frozenset(order for order in known if set(order).isdisjoint(total.bound))
        counts_terms = isinstance(total.body, Exists)
        read = total.body.term if isinstance(total.body, Exists) else total.body
        (body,), guards = self._scope([read], total.where, known, span)
        body = Exists(body) if counts_terms else body
        if (pair := _symmetric_pair([body], guards, total.bound)) is None:
            return replace(total, body=body, where=_all_of(_narrow_orders(guards), span))
        if incident := _about_one(replace(total, body=body), guards, pair):
            return incident
        both_ways = replace(total, body=body, where=_loosened(guards, pair, Mirrored, span))
        return Apply("/", (both_ways, Const(2)), span) if total.function in ("count", "sum") else both_ways


def _once(statement: S, *fields: str) -> S:
    """Once for each unordered pair, if its individuals can trade places."""
    terms = [getattr(statement, field) for field in fields]
    guards = list(conjuncts(statement.where))
    return replace(statement, where=_without_order(terms, guards, statement.logvars, Either, statement.span))


def _halved(utility: Utility) -> Utility:
    guards = list(conjuncts(utility.where))
    if (pair := _symmetric_pair([utility.value], guards, utility.logvars)) is None:
        return replace(utility, where=_all_of(_narrow_orders(guards), utility.span))
    is_sum = isinstance(utility.value, Apply) and utility.value.op == "+"
    summands = children(utility.value) if is_sum else [utility.value]
    halves = [Apply("/", (each, Const(2)), utility.span) for each in summands]
    value = rebuild(utility.value, halves) if is_sum else halves[0]
    return replace(utility, where=_loosened(guards, pair, Apply, utility.span), value=value)


def _without_order(
    terms: Sequence[Term], guards: list[Term], logvars: Sequence[Logvar], kind: type[Apply], span: Span
) -> Term | None:
    pair = _symmetric_pair(terms, guards, logvars)
    return _loosened(guards, pair, kind, span) if pair else _all_of(_narrow_orders(guards), span)


def _symmetric_pair(terms: Sequence[Term], guards: list[Term], bound: Sequence[Logvar]) -> tuple[Logvar, Logvar] | None:
    """Two of these logvars that a guard orders, and that can trade places in all else."""
    for guard in guards:
        match strict_order(guard):
            case (Logvar() as low, Logvar() as high) if low.domain is high.domain and low is not high:
                assert isinstance(guard, Apply)
                rest = Apply("and", (Const(1), *_others(guards, (low, high))), guard.span)
                traded = ((term, substitute(term, {low: high, high: low})) for term in (*terms, rest))
                if {low, high} <= set(bound) and all(are_alike(*both) for both in traded):
                    return low, high
    return None


def _others(guards: Iterable[Term], order: _Order) -> list[Term]:
    return [guard for guard in guards if order not in (strict_order(guard), _weak_order(guard))]


def _loosened(guards: list[Term], order: _Order, kind: type[Apply], span: Span) -> Term:
    return Apply("and", (Const(1), kind("!=", order, span), *_others(guards, order)), span)


def _all_of(guards: Sequence[Term], span: Span) -> Term | None:
    return Apply("and", tuple(guards), span) if len(guards) > 1 else guards[0] if guards else None


def _is_evident(low: Term, high: Term) -> bool:
    return isinstance(low, Const) and isinstance(high, Const) and low.value <= high.value


def _weak_order(test: Term) -> _Order | None:
    if isinstance(test, Apply) and test.op in ("<=", ">="):
        return strict_order(replace(test, op=test.op[0]))
    return None


def _may_be_decided(condition: Term) -> bool:
    """By logvars and data, which then hide a branch."""
    is_logical = isinstance(condition, Apply) and condition.op in ("and", "or", "not", "=>")
    return is_static(condition) or (is_logical and any(map(_may_be_decided, children(condition))))


def _narrow_orders(guards: list[Term]) -> list[Term]:
    """Each `X < Y` in a form that tells apart only the few individuals that the other guards let pass."""
    return [_narrow_order(guard, guards) for guard in guards]


def _narrow_order(guard: Term, guards: list[Term]) -> Term:
    order = strict_order(guard)
    low, high = order or (None, None)
    if not (isinstance(guard, Apply) and order and isinstance(low, Logvar) and isinstance(high, Logvar)):
        return guard
    for other in guards:
        match other:
            case Lookup(facts=facts, args=args) if facts.keys is not None and facts.default == 0 and low in args:
                if high in args and all(
                    d is low.domain for d, x in zip(facts.domains, args, strict=True) if x in order
                ):
                    keys = facts.keys[:, [args.index(low), args.index(high)]]
                    ends = low.domain.values(keys)
                    return Among.of((low, high), np.unique(keys[ends[:, 0] < ends[:, 1]], axis=0), guard.span)
            case Apply(op="==", operands=(Logvar() as x, Const() as one) | (Const() as one, Logvar() as x)):
                if x in order:
                    return substitute(guard, {x: one})
            case Apply(op="<" | "<=", operands=(Logvar() as x, Const(most))) if x in order:
                sides = tuple(Apply("min", (side, Const(most + 1)), guard.span) for side in order)
                return Apply("<", sides, guard.span)
    return guard


def _both_orders(
    one: tuple[Sequence[Logvar], Term | None, Term], other: tuple[Sequence[Logvar], Term | None, Term], span: Span
) -> Term | None:
    """For logvars, a `where` and a term: the first's `where` without its order, if the second is it in the reverse."""
    logvars, where, term = one
    guards = list(conjuncts(where))
    for order in filter(None, map(strict_order, guards)):
        for names in _renamings(other[0], logvars, order):
            theirs = [substitute(guard, names) for guard in conjuncts(other[1])]
            if order[::-1] in map(strict_order, theirs) and are_alike(term, substitute(other[2], names)):
                rests = [(Const(1), *_others(*each)) for each in ((guards, order), (theirs, order[::-1]))]
                if are_alike(*(Apply("and", rest, span) for rest in rests)):
                    return _loosened(guards, order, Apply, span)
    return None


def _renamings(old: Sequence[Logvar], new: Sequence[Logvar], order: _Order) -> Iterator[dict[Logvar, Term]]:
    """Of one list of logvars as another, with the ordered two either way round."""
    if set(old) == set(new):
        old = new
    if [logvar.domain for logvar in old] == [logvar.domain for logvar in new]:
        yield dict(zip(old, new, strict=True))
        if set(order) <= set(new):
            traded = dict(zip(order, order[::-1], strict=True))
            yield {one: traded.get(other, other) for one, other in zip(old, new, strict=True)}


def _merged(operands: list[Term], op: str) -> list[Term]:
    """`count(Link(X, Y) for Y) + count(Link(Y, X) for Y)` is one count."""
    found: list[Term] = []
    for new in operands:
        for place, old in enumerate(found if isinstance(new, Aggregate) and new.function in _JOINING[op] else ()):
            if isinstance(old, Aggregate) and isinstance(new, Aggregate) and old.function == new.function:
                where = _both_orders((old.bound, old.where, old.body), (new.bound, new.where, new.body), old.span)
                if where is not None:
                    found[place] = replace(old, where=where)
                    break
        else:
            found.append(new)
    return found


def _about_one(total: Aggregate, guards: list[Term], pair: tuple[Logvar, Logvar]) -> Aggregate | None:
    """A total over the pairs `where Y == X or Z == X`, as one over the partners of X."""
    low = pair[0]
    tests = [*guards, *(conjuncts(total.body) if total.function in ("count", "any") else ())]
    for test in tests:
        match test:
            case Apply(op="or", operands=(Apply(op="==") as one, Apply(op="=="))):
                centres = [side for side in one.operands if side not in pair]
                if len(centres) != 1 or not _may_name(centre := centres[0], low, total):
                    continue
                wanted = Apply("or", tuple(Apply("==", (side, centre), test.span) for side in pair), test.span)
                if are_alike(test, wanted):
                    rest = [guard for guard in guards if guard is not test]
                    where = substitute(_loosened(rest, pair, Apply, total.span), {low: centre})
                    parts = [part for part in conjuncts(total.body) if part is not test]
                    body = substitute(_all_of(parts, total.span) or Const(1), {low: centre})
                    return replace(total, body=body, bound=tuple(x for x in total.bound if x is not low), where=where)
    return None


def _may_name(centre: Term, logvar: Logvar, total: Aggregate) -> bool:
    if isinstance(centre, Const):
        return bool(logvar.domain.positions(np.array(centre.value)) >= 0)
    return isinstance(centre, Logvar) and centre.domain is logvar.domain and centre not in total.bound
