"""Which values of a total its readers tell apart. `count(...) >= 3` is the same for all counts from 3 on.

A *window* is passed down from a term to its operands, as far as each operator keeps the order of values. The bounds of
the other operands say where it then lies. It is the backward pass of HC4-revise: Benhamou, Goualard, Granvilliers and
Puget (1999), "Revising hull and box consistency".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import reduce

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.constants import Constants
from pdecm.compiler.ir.interval_arithmetic import TRUTH, Interval, applied, hull
from pdecm.compiler.ir.operators import TRUTHS, slack
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Exists,
    Logvar,
    Lookup,
    Measure,
    Named,
    Supplied,
    TableTerm,
    Term,
)
from pdecm.compiler.ir.walk import children, conjuncts, free_logvars, has_total, is_static, shape

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_SHORT_TERM = 1000  # the value up to which a term that is itself a total is cut off too
_SHORT_FALL = 30  # and the same for how far it lies below its most
_WHOLE = 2**52  # up to which floats count exactly
_DOUBT = TRUTH.unless(True)


class Window(Struct, frozen=True):
    """All values below `low` are alike, and so are all above `high`."""

    low: float = -math.inf
    high: float = math.inf

    def __or__(self, other: Window) -> Window:
        return Window(min(self.low, other.low), max(self.high, other.high))

    def __and__(self, other: Window) -> Window:
        return Window(max(self.low, other.low), min(self.high, other.high))

    def over(self, divisor: float) -> Window:
        ends = self.low / divisor, self.high / divisor
        return Window(*(ends if divisor > 0 else ends[::-1]))


EVERY_VALUE = Window()
_Guards = Mapping[Hashable, Window]  # of totals, beyond which a branch is not taken


def key_of(total: Aggregate) -> Hashable:
    return shape(total, {logvar: number for number, logvar in enumerate(free_logvars(total))})


class Thresholds:
    """The window of each total in some terms, by `key_of`. `constant` works out a static term that has no logvar."""

    def __init__(self, terms: Iterable[Term], constant: Callable[[Term], float]) -> None:
        self.windows: dict[Hashable, Window] = {}
        self._constant = constant
        self._known: dict[int, tuple[Term, Interval]] = {}  # the term keeps its id alive
        for term in terms:
            self._read(term, EVERY_VALUE, {})

    def with_short_terms(self, total: Aggregate, window: Window) -> Aggregate:
        """The same as seen through the window, with a term that is past it by itself held just there."""
        if total.function not in ("sum", "min", "max") or window == EVERY_VALUE or not has_total(total.body):
            return total
        ends = self._ends(total.body)
        is_sum = total.function == "sum"
        if window.high < _SHORT_TERM and (ends.low >= 0 or not is_sum):
            held = Apply("min", (total.body, Const(math.floor(max(window.high, 0)) + 1)), total.span)
            return replace(total, body=held)
        others = (
            (math.prod(float(logvar.domain.size) for logvar in total.bound) - 1) * max(ends.high, 0) if is_sum else 0
        )
        if others < _WHOLE and 0 < ends.high - (window.low - others) + 1 < min(_SHORT_FALL, ends.high - ends.low):
            return replace(
                total, body=Apply("max", (total.body, Const(math.ceil(window.low - others) - 1)), total.span)
            )
        return total

    def _read(self, term: Term, window: Window, guards: _Guards) -> None:
        if isinstance(term, Exists) or not has_total(term):
            return
        match term:
            case Aggregate():
                window &= guards.get(shape(term, {}), EVERY_VALUE)
                key = key_of(term)
                self.windows[key] = self.windows.get(key, window) | window
                self._read(self.with_short_terms(term, window).body, EVERY_VALUE, {})
            case Cases():
                for condition, branch in zip(term.conditions, term.branches, strict=False):
                    self._read(condition, EVERY_VALUE, guards)
                    self._read(branch, window, self._given(condition, True, guards))
                    guards = self._given(condition, False, guards)
                for branch in term.branches[len(term.conditions) :]:
                    self._read(branch, window, guards)
            case Apply(op="and" | "or"):
                for operand in term.operands:
                    self._read(operand, EVERY_VALUE, guards)
                    guards = self._given(operand, term.op == "and", guards)
            case Measure(function="expected"):
                for piece in pieces(term.body):
                    self._read(piece.term, EVERY_VALUE, {})
            case Apply() if not isinstance(term, Supplied):
                for place, operand in enumerate(term.operands):
                    if has_total(operand):
                        self._read(operand, self._of_operand(term, place, window), guards)
            case Named():
                for arg, domain in zip(term.args, term.domains, strict=True):
                    if has_total(arg) and not self._lies_in(arg, domain):
                        self._read(arg, EVERY_VALUE, guards)
                self._read(term.body, window if term.range is None else EVERY_VALUE, guards)
            case Lookup() if term.facts.keys is not None and len(term.facts.keys):
                for arg, domain, keys in zip(term.args, term.facts.domains, term.facts.keys.T, strict=True):
                    if has_total(arg):
                        listed = domain.values(keys)
                        is_safe = self._lies_in(arg, domain)
                        self._read(arg, Window(listed.min(), listed.max()) if is_safe else EVERY_VALUE, guards)
            case _:
                for child in children(term):
                    self._read(child, EVERY_VALUE, guards)

    def _of_operand(self, term: Apply, place: int, window: Window) -> Window:
        op = term.op
        operand = term.operands[place]
        others = term.operands[:place] + term.operands[place + 1 :]
        if op in _MIRRORED:
            return self._compared(operand, _MIRRORED[op] if place else op, others[0])
        if op in ("in", "between") and not place:
            return reduce(Window.__or__, (self._compared(operand, "==", other) for other in others), _NO_VALUE)
        if op in ("min", "max") and others:
            ends = self._ends(replace(term, operands=others))
            if self._bounds(operand).is_whole and math.isfinite(ends.low + ends.high):
                ends = Window(math.floor(ends.low) + 1, math.ceil(ends.high) - 1)
            return window & (Window(high=ends.high) if op == "min" else Window(low=ends.low))
        if window == EVERY_VALUE:
            return window
        if op == "neg":
            return window.over(-1)
        if op in ("floor", "ceil"):
            return Window(window.low - 1, window.high + 1)
        if op == "abs":
            return Window(-window.high, window.high)
        if op in ("+", "-") and others:
            ends = self._ends(replace(term, op="+", operands=others))
            if op == "-" and not place:
                ends = ends.over(-1)
            if math.isfinite(ends.low + ends.high):
                moved = Window(window.low - ends.high, window.high - ends.low)
                return moved.over(-1) if op == "-" and place else moved
        if (op == "*" and others) or (op == "/" and not place):
            ends = self._ends(replace(term, op="*", operands=others))
            if math.isfinite(ends.low + ends.high) and ends.low * ends.high > 0:
                low, high = (window.over(end if op == "*" else 1 / end) for end in (ends.low, ends.high))
                return low | high
        return EVERY_VALUE

    def _compared(self, side: Term, op: str, other: Term) -> Window:
        ends = self._ends(other)
        if not math.isfinite(ends.low + ends.high):
            return EVERY_VALUE
        low = ends.low - 2 * float(slack(np.array(ends.low)))
        high = ends.high + 2 * float(slack(np.array(ends.high)))
        if self._bounds(side).is_whole and self._bounds(other).is_whole:
            return Window(ends.low + (op in ("<=", ">")), ends.high - (op in (">=", "<")))
        return Window(low, high)

    def _given(self, condition: Term, holds: bool, guards: _Guards) -> _Guards:
        """The guards of what is read only where the condition holds, or only where it fails."""
        if isinstance(condition, Apply) and condition.op == "not":
            return self._given(condition.operands[0], not holds, guards)
        found = dict(guards)
        for test in conjuncts(condition) if holds else (condition,):
            if isinstance(test, Apply) and test.op in _MIRRORED:
                op = test.op if holds else _NEGATED[test.op]
                left, right = test.operands
                for total, own, other in ((left, op, right), (right, _MIRRORED[op], left)):
                    if isinstance(total, Aggregate) and own != "!=":
                        ends = self._compared(total, own, other)
                        low = -math.inf if own in ("<", "<=") else ends.low
                        high = math.inf if own in (">", ">=") else ends.high
                        key = shape(total, {})
                        found[key] = found.get(key, EVERY_VALUE) & Window(low, high)
        return found

    def _lies_in(self, arg: Term, domain: Constants) -> bool:
        ends = self._ends(arg)
        is_inside = ends.low >= domain.low and ends.high < domain.low + domain.size
        return is_inside and domain.is_consecutive and self._bounds(arg).is_whole

    def _ends(self, term: Term) -> Window:
        found = self._bounds(term)
        return EVERY_VALUE if found.is_in_doubt else Window(float(found.lower), float(found.upper))

    def _bounds(self, term: Term) -> Interval:
        """Over all its groundings and all worlds."""
        if id(term) not in self._known:
            self._known[id(term)] = term, self._new_bounds(term)
        return self._known[id(term)][1]

    def _new_bounds(self, term: Term) -> Interval:
        match term:
            case Const():
                return _among(np.array([term.value], float))
            case Logvar() | Atom():
                among = term.domain if isinstance(term, Logvar) else term.variable.range
                return _among(among.values(np.array([0, among.size - 1]) if among.is_consecutive else None))
            case Lookup():
                values = np.append(term.facts.values, term.facts.default)
                return _among(values[~np.isnan(values)])
            case Named():
                return self._bounds(term.body)
            case Cases() | TableTerm():
                options = term.branches if isinstance(term, Cases) else term.entries
                return hull([(np.ones((), bool), self._bounds(option)) for option in options])
            case Supplied():
                return _DOUBT
            case Apply():
                operands = [] if term.op in TRUTHS else [self._bounds(operand) for operand in term.operands]
                if len(operands) == 1 and term.op in ("+", "*", "min", "max"):
                    return operands[0]
                return applied(term.op, operands) if operands else TRUTH
            case Aggregate():
                return self._of_total(term)
        return _DOUBT

    def _of_total(self, total: Aggregate) -> Interval:
        if is_static(total) and not free_logvars(total):
            return _among(np.array([self._constant(total)]))
        body = self._bounds(total.body) if total.function in ("sum", "min", "max") else TRUTH
        if total.function not in ("sum", "count"):
            return Interval(body.lower, body.upper, body.is_whole and total.function != "share")
        most = math.prod(float(logvar.domain.size) for logvar in total.bound)
        return Interval(np.minimum(body.lower, 0) * most, np.maximum(body.upper, 0) * most, body.is_whole)


_NO_VALUE = Window(math.inf, -math.inf)


def _among(values: Floats) -> Interval:
    if not len(values):
        return _DOUBT
    return Interval(np.array(values.min()), np.array(values.max()), bool((values % 1 == 0).all()))
