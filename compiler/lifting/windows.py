"""What a constraint on pairs says of one of the two: for each centre, a window in which its partner's keys must lie.

`sqrt((X(P) - X(Q))^2 + (Y(P) - Y(Q))^2) < 5` leaves `X(Q)` within 5 of `X(P)`, and `Y(Q)` within 5 of `Y(P)`. No
phrasing is looked for. The bound is passed down through each operator, given the intervals of its other operands, until
it meets a term of the partner alone. Every step rounds outwards, so no pair that passes the constraint is left out.

This is HC4-revise of Benhamou, Goualard, Granvilliers and Puget (1999), "Revising hull and box consistency".
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.haversine import chord_of
from pdecm.compiler.ir.interval_arithmetic import Interval, applied, hull
from pdecm.compiler.ir.operators import slack
from pdecm.compiler.ir.terms import Apply, Cases, Const, Lookup, Named, TableTerm, Term
from pdecm.compiler.ir.walk import free_logvars, shape

_FAR = 1e150  # ends the interval of a term that may be anything; unlike infinity, it has a square
_ROUNDING = 1e-13  # more than the relative error of one operator, and than a sum forgives
_UNDERFLOW = 1e-300
_CHORD_ROUNDING = 1e-12
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "!=": "=="}
_LAZY = ("and", "or", "=>")  # these may have a value though an operand has none
_INVERSES: dict[str, Callable[[Floats], Floats]] = {  # of functions that never fall
    "sqrt": lambda bound: np.maximum(bound, 0) ** 2,
    "exp": lambda bound: np.log(np.maximum(bound, 0)),
    "log": np.exp,
    "arcsin": lambda bound: np.sin(np.clip(bound, -np.pi / 2, np.pi / 2)),
}


class Window(Struct, frozen=True, eq=False):
    keys: Floats  # for each partner
    lower: Floats  # for each centre
    upper: Floats


class Side(Struct, frozen=True, eq=False):
    """The centres, or the partners."""

    possible: Mask  # those who may be in a pair that passes
    undefined: Mask  # those who lack a value that the constraint reads before it has ruled far pairs out


def windows_of(conjuncts: Sequence[Term], centres: Scope, partners: Scope) -> tuple[list[Window], Side, Side]:
    narrowing = _Narrowing(centres, partners)
    with np.errstate(all="ignore"):
        ties = [narrowing.assume(conjunct) for conjunct in conjuncts]
    deciding = max((number + 1 for number, is_tie in enumerate(ties) if is_tie), default=0)
    sides = [narrowing.side(conjuncts, deciding, scope) for scope in (centres, partners)]
    return list(narrowing.windows.values()), sides[0], sides[1]


def row_count(scope: Scope) -> int:
    return len(next(iter(scope.positions.values())))


class _Narrowing:
    def __init__(self, centres: Scope, partners: Scope) -> None:
        self._centres = centres
        self._partners = partners
        self._values: dict[Hashable, Floats] = {}
        self._intervals: dict[Hashable, Interval] = {}
        self._found = 0
        self.windows: dict[Hashable, Window] = {}

    def assume(self, constraint: Term) -> bool:
        """Narrow the windows by it, and say whether it bears on any."""
        before = self._found
        if self._is_tie(constraint):
            match constraint:
                case Apply(op="not", operands=(Apply(op=op) as denied,)) if op in _OPPOSITES:
                    self.assume(Apply(_OPPOSITES[op], denied.operands, denied.span))
                case Apply(op="<" | "<=", operands=(less, more)) | Apply(op=">" | ">=", operands=(more, less)):
                    self._order(less, more)
                case Apply(op="==", operands=(left, right)):
                    self._among(left, [right])
                    self._among(right, [left])
                case Apply(op="in" | "between", operands=(value, *members)):
                    self._among(value, members)
        return self._found > before

    def side(self, conjuncts: Sequence[Term], deciding: int, scope: Scope) -> Side:
        possible = np.ones(row_count(scope), bool)
        undefined = ~possible
        for number, conjunct in enumerate(conjuncts):
            for part in self._parts_within(conjunct, scope):
                values = self._value(part, scope)
                if number < deciding:
                    undefined |= possible & np.isnan(values)
                    possible &= ~np.isnan(values)
                if part is conjunct:
                    possible &= values != 0
        return Side(possible, undefined)

    def _parts_within(self, term: Term, scope: Scope) -> Iterator[Term]:
        """The largest parts that read only this side, and without whose values the term has none."""
        if is_within(term, scope):
            yield term
        elif isinstance(term, Named):
            yield from self._parts_within(term.body, scope)
        elif isinstance(term, Apply):
            for operand in term.operands[: 1 if term.op in _LAZY else None]:
                yield from self._parts_within(operand, scope)

    def _is_tie(self, term: Term) -> bool:
        used = free_logvars(term)
        return all(any(logvar in scope.positions for logvar in used) for scope in (self._centres, self._partners))

    def _order(self, less: Term, more: Term) -> None:
        self._narrow(less, _forgiving(Interval(np.array(-_FAR), self._interval(more).upper)))
        self._narrow(more, _forgiving(Interval(self._interval(less).lower, np.array(_FAR))))

    def _among(self, value: Term, members: Sequence[Term]) -> None:
        self._narrow(value, _forgiving(self._hull(members)))

    def _narrow(self, term: Term, bounds: Interval) -> None:
        """The term lies within these bounds."""
        if not any(logvar in self._partners.positions for logvar in free_logvars(term)):
            return
        bounds = _outwards(bounds)
        if is_within(term, self._partners):
            self._record(term, bounds)
        elif isinstance(term, Named):
            self._narrow(term.body, bounds)
        elif isinstance(term, Apply) and (chord := chord_of(term)):
            length = 2 * np.sqrt(np.maximum(bounds.upper, 0)) + _CHORD_ROUNDING
            for component in chord:
                self._narrow(component, Interval(-length, length))
        elif isinstance(term, Apply):
            for operand, its_bounds in self._bounds_of_operands(_in_normal_form(term), bounds):
                self._narrow(operand, its_bounds)

    def _bounds_of_operands(self, term: Apply, bounds: Interval) -> Iterator[tuple[Term, Interval]]:
        first = term.operands[0]
        match term.op, term.operands:
            case "+" | "*" | "min" | "max", operands:
                for number, operand in enumerate(operands):
                    others = [self._interval(other) for other in (*operands[:number], *operands[number + 1 :])]
                    yield operand, _given_others(term.op, bounds, others)
            case "/", (_, divisor):
                yield first, _scaled(bounds, np.multiply, self._interval(divisor))
                yield divisor, _scaled(self._interval(first), np.divide, bounds)
            case "neg", _:
                yield first, Interval(-bounds.upper, -bounds.lower)
            case "abs", _:
                yield first, Interval(-bounds.upper, bounds.upper)
            case "^", (_, Const(power)) if power > 0:
                lower, upper = (np.sign(end) * np.abs(end) ** (1 / power) for end in (bounds.lower, bounds.upper))
                yield first, Interval(-upper if power % 2 == 0 else lower, upper)
            case "floor" | "ceil" | "whole", _:
                yield first, _forgiving(Interval(np.ceil(bounds.lower) - 1, np.floor(bounds.upper) + 1))
            case op, _ if op in _INVERSES:
                lower, upper = map(_INVERSES[op], (bounds.lower, bounds.upper))
                yield first, Interval(lower, upper)

    def _record(self, key: Term, bounds: Interval) -> None:
        self._found += 1
        count = row_count(self._centres)
        lower = np.broadcast_to(bounds.lower, count)
        upper = np.broadcast_to(bounds.upper, count)
        if earlier := self.windows.get(name := shape(key, {})):
            lower = np.maximum(lower, earlier.lower)
            upper = np.minimum(upper, earlier.upper)
        self.windows[name] = Window(self._value(key, self._partners), lower, upper)

    def _value(self, term: Term, scope: Scope) -> Floats:
        if (name := shape(term, {})) not in self._values:
            self._values[name] = np.broadcast_to(compute(term, scope), row_count(scope))
        return self._values[name]

    def _interval(self, term: Term) -> Interval:
        """For each centre, over all partners, and over the logvars that neither side has."""
        if (name := shape(term, {})) not in self._intervals:
            self._intervals[name] = _without_doubt(self._new_interval(term))
        return self._intervals[name]

    def _new_interval(self, term: Term) -> Interval:
        if isinstance(term, Const):
            return Interval(np.array(term.value), np.array(term.value))
        if is_within(term, self._partners):
            return _range_of(self._value(term, self._partners))
        if all(logvar in self._centres.positions for logvar in free_logvars(term)):
            return Interval(values := self._value(term, self._centres), values)
        match term:
            case Named():
                return self._interval(term.body)
            case Lookup():
                return _range_of(np.append(term.facts.values, term.facts.default))
            case Cases(branches=options) | TableTerm(entries=options):
                return self._hull(options)
            case Apply():
                term = _in_normal_form(term)
                return applied(term.op, [self._interval(operand) for operand in term.operands])
        return Interval(np.array(-_FAR), np.array(_FAR))

    def _hull(self, terms: Sequence[Term]) -> Interval:
        return hull([(np.ones((), bool), self._interval(term)) for term in terms])


def is_within(term: Term, scope: Scope) -> bool:
    used = free_logvars(term)
    return bool(used) and all(logvar in scope.positions for logvar in used)


def _in_normal_form(term: Apply) -> Apply:
    """A difference as a sum, and `x * x` as a square, whose interval does not reach below 0."""
    span = term.span
    if term.op == "-":
        return Apply("+", (term.operands[0], Apply("neg", term.operands[1:], span)), span)
    if term.op != "*":
        return term
    alike: dict[Hashable, list[Term]] = {}
    for factor in _factors(term):
        alike.setdefault(shape(factor, {}), []).append(factor)
    powers = [Apply("^", (x[0], Const(float(len(x)))), span) if len(x) > 1 else x[0] for x in alike.values()]
    return Apply("*", (*powers, Const(1.0))[: max(len(powers), 2)], span)


def _factors(term: Term) -> list[Term]:
    if isinstance(term, Apply) and term.op == "*":
        return [factor for operand in term.operands for factor in _factors(operand)]
    return [term]


def _given_others(op: str, bounds: Interval, others: list[Interval]) -> Interval:
    """The bounds of one operand, from those of the result and the intervals of the other operands."""
    if op == "+":
        others = [_outwards(other) for other in others]
        least = reduce(np.add, (other.lower for other in others))
        return Interval(bounds.lower - reduce(np.add, (other.upper for other in others)), bounds.upper - least)
    rest = _without_doubt(reduce(lambda left, right: applied(op, [left, right]), others))
    if op == "min":
        return Interval(bounds.lower, np.where(rest.lower > bounds.upper, bounds.upper, _FAR))
    if op == "max":
        return Interval(np.where(rest.upper < bounds.lower, bounds.lower, -_FAR), bounds.upper)
    return _scaled(bounds, np.divide, rest)


def _scaled(bounds: Interval, op: Callable[[Floats, Floats], Floats], by: Interval) -> Interval:
    ends = [op(end, factor) for end in (bounds.lower, bounds.upper) for factor in (by.lower, by.upper)]
    lower, upper = reduce(np.minimum, ends), reduce(np.maximum, ends)
    return Interval(lower, upper).unless((by.lower <= 0) & (by.upper >= 0))


def _range_of(values: Floats) -> Interval:
    return Interval(np.asarray(np.fmin.reduce(values)), np.asarray(np.fmax.reduce(values)))


def _without_doubt(found: Interval) -> Interval:
    if not (is_in_doubt := found.is_in_doubt).any():
        return found
    return Interval(np.where(is_in_doubt, -_FAR, found.lower), np.where(is_in_doubt, _FAR, found.upper))


def _forgiving(bounds: Interval) -> Interval:
    """As comparisons are."""
    return Interval(bounds.lower - 2 * slack(bounds.lower), bounds.upper + 2 * slack(bounds.upper))


def _outwards(bounds: Interval) -> Interval:
    lower = bounds.lower - (np.abs(bounds.lower) * _ROUNDING + _UNDERFLOW)
    upper = bounds.upper + (np.abs(bounds.upper) * _ROUNDING + _UNDERFLOW)
    is_in_doubt = np.isnan(lower) | np.isnan(upper)
    return Interval(
        np.where(is_in_doubt | (lower <= -_FAR), -np.inf, lower), np.where(is_in_doubt | (upper >= _FAR), np.inf, upper)
    )
