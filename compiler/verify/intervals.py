"""Interval arithmetic: show that a statement has a value in every world, without the tables of its totals.

Moore (1966), "Interval Analysis". An interval with NaN at either end stands for doubt.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import reduce
from itertools import product

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.common.constants import Constants
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.entries import is_named
from pdecm.compiler.ir.evaluate import argument, cells_at, compute
from pdecm.compiler.ir.model import Prob, Require, Utility
from pdecm.compiler.ir.operators import apply, at_most
from pdecm.compiler.ir.rows import Rows, fold
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Logvar,
    Lookup,
    Measure,
    Named,
    Slot,
    Supplied,
    TableTerm,
    Term,
)
from pdecm.compiler.ir.walk import (
    atoms,
    children,
    free_logvars,
    has_measure,
    has_total,
    is_static,
    reads_slot,
    shape,
    substitute,
    subterms,
)
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.measures import checked_levels, grounded_measures

_TRUTHS = frozenset(["not", "and", "or", "=>", "==", "!=", "<", "<=", ">", ">=", "in", "between"])
_KEEPING_WHOLE = frozenset(["+", "-", "*", "%", "neg", "abs", "min", "max"])
_MOST_HELD = 3  # truth values whose cases are tried one by one
_MOST_CELLS = 4_000_000  # of a table of data that are gone through, in all groundings
_FAR = 1e15  # an end past which no tail is left
_LARGEST = 1e290  # of a statement's total


class _Interval(Struct, frozen=True, eq=False):
    """For each grounding, or one for all."""

    lower: Floats
    upper: Floats
    is_whole: bool = False

    @property
    def is_in_doubt(self) -> Mask:
        return np.isnan(self.lower + self.upper)

    def unless(self, is_in_doubt: Mask | bool) -> _Interval:
        return _Interval(np.where(is_in_doubt, np.nan, self.lower), self.upper, self.is_whole)


_TRUTH = _Interval(np.zeros(()), np.ones(()), True)


def require_sound(lowering: Lowering, statement: Prob | Utility | Require) -> None:
    """For a method that makes no tables: raises the statement's errors, or LimitError if it takes tables to tell.

    A branch that plans or worlds choose is taken to have a value, and the caller must add up a list of probabilities.
    """
    term = statement.condition if isinstance(statement, Require) else statement.value
    if has_measure(term):
        require_sound_measures(lowering, term, lowering.rows(statement, term))
        return
    if is_sound(lowering, statement, is_lenient=True):
        return
    if isinstance(statement, Require):
        list(lowering.summands(statement.condition, lowering.rows(statement, statement.condition), statement.span))
    else:
        lowering.factors(statement)


def require_sound_measures(lowering: Lowering, term: Term, rows: Rows) -> None:
    """Raises the errors within the term's measures. Whether the arithmetic on them has a value depends on the plan."""
    for measure, own in grounded_measures(lowering.grounder, term, rows):
        checked_levels(lowering.grounder, measure, own)
        if _Walk(lowering.grounder, trusts_branches=True).interval(measure.body, own).is_in_doubt.any():
            list(lowering.summands(measure.body, own, measure.span))


def is_sound(lowering: Lowering, statement: Prob | Utility | Require, is_lenient: bool = False) -> bool:
    """False where only tables can tell."""
    term = statement.condition if isinstance(statement, Require) else statement.value
    rows = (
        lowering.rows(statement, statement.child, term)
        if isinstance(statement, Prob)
        else lowering.rows(statement, term)
    )
    if not len(rows):
        return True
    found = _Walk(lowering.grounder, is_lenient).interval(term, rows)
    if not isinstance(statement, Prob):
        with np.errstate(over="ignore"):
            return bool(np.sum(np.maximum(-found.lower, found.upper) * rows.counts) < _LARGEST)
    is_list = statement.child.variable.range.kind != "truth" and not _sums_to_one(term, statement.child)
    if is_list and not is_lenient:
        return False
    return bool(np.all(at_most(1 - found.lower, np.ones(())) & at_most(found.upper, np.ones(()))))


def is_logistic(prob: Prob) -> bool:
    """Whether it is the sigmoid of sums and products of params and complete data, and so a probability in any row."""
    value = prob.value
    is_sigmoid = isinstance(value, Apply) and value.op == "sigmoid" and prob.child.variable.range.kind == "truth"
    return is_sigmoid and reads_slot(value) and _size(children(value)[0]) < _LARGEST


def _size(term: Term) -> float:
    """A bound on its absolute value in all groundings at once; infinite or NaN if there is doubt."""
    match term:
        case Const():
            return abs(term.value)
        case Slot(args=()):
            return float(np.abs(term.parameter.values).max())
        case Lookup(args=(Logvar() as logvar,), facts=facts) if (
            facts.keys is None and facts.domains[0] is logvar.domain
        ):
            return float(np.maximum(facts.values.max(initial=0), -facts.values.min(initial=0)))
        case Named(range=None) if all(isinstance(arg, Logvar) for arg in term.args):
            return _size(term.body)
        case Apply(op="+" | "-" | "neg"):
            return sum(map(_size, term.operands))
        case Apply(op="*"):
            return math.prod(map(_size, term.operands))
    return math.inf


def upper_bound(lowering: Lowering, term: Term, rows: Rows) -> float:
    """Over all groundings and worlds; NaN if there is doubt."""
    found = _Walk(lowering.grounder, trusts_branches=False).interval(term, rows)
    return float(np.max(np.where(found.is_in_doubt, np.nan, found.upper)))


def _sums_to_one(term: Term, child: Atom) -> bool:
    if isinstance(term, TableTerm | Cases) and child not in children(term):
        return all(_sums_to_one(each, child) for each in (term.branches if isinstance(term, Cases) else term.entries))
    return is_named(term) or (isinstance(term, Apply) and term.op == "==" and term.operands[0] == child)


class _Walk:
    def __init__(self, grounder: Grounder, trusts_branches: bool) -> None:
        self._grounder = grounder
        self._trusts_branches = trusts_branches
        self._held: dict[Hashable, float] = {}  # the values of atoms that are being tried
        self._tried: list[Atom] = []

    def interval(self, term: Term, rows: Rows) -> _Interval:
        if is_static(term):
            values = compute(term, self._grounder.scope(rows))
            return _Interval(values, values, bool(np.all(values % 1 == 0)))
        match term:
            case Atom() if (key := shape(term, {})) in self._held:
                return _Interval(np.array(self._held[key]), np.array(self._held[key]), True)
            case Apply() if (repeated := self._repeated(term)) is not None:
                return self._by_values(repeated, term, rows)
            case Atom():
                among = term.variable.range
                values = among.values(np.array([0, among.size - 1]) if among.is_consecutive else None)
                return _Interval(np.array(values.min()), np.array(values.max()), True)
            case Supplied():
                return self._supplied(term, rows)
            case Slot():
                return self._drawn(term, rows)
            case Apply():
                return _applied(term.op, [self.interval(operand, rows) for operand in term.operands])
            case Named():
                body = self.interval(term.body, rows)
                for arg, domain in zip(term.args, term.domains, strict=True):
                    body = body.unless(not is_static(arg) and self._candidates(arg, domain, rows) is None)
                if (stated := term.range) is None:
                    return body
                is_inside = (body.lower >= stated.value(0)) & (body.upper <= stated.value(stated.size - 1))
                return body.unless(~(is_inside & body.is_whole & stated.is_consecutive))
            case Measure():
                body = self.interval(term.body, rows)
                return _Interval(body.lower, body.upper)
            case Lookup():
                return self._looked_up(term, rows)
            case Cases():
                return self._cases(term, rows)
            case TableTerm():
                args = [self.interval(arg, rows).is_in_doubt for arg in term.args]
                entries = [(np.ones((), bool), self.interval(entry, rows)) for entry in term.entries]
                return _hull(entries).unless(reduce(np.logical_or, args, np.zeros((), bool)))
        assert isinstance(term, Aggregate)
        return self._with_own_term(term, rows, self._aggregate(term, rows))

    def _supplied(self, term: Supplied, rows: Rows) -> _Interval:
        """Nothing is known of the function but its value at a point."""
        operands = [self.interval(operand, rows) for operand in term.operands]
        if all(np.array_equal(each.lower, each.upper) for each in operands):
            values = term.function([each.lower for each in operands])
            return _Interval(values, values)
        unheld = [atom for atom in atoms(term) if shape(atom, {}) not in self._held]
        if has_total(term) or len(self._held) == _MOST_HELD or not unheld or unheld[0].variable.range.kind != "truth":
            return _TRUTH.unless(True)
        return self._by_values(unheld[0], term, rows)

    def _drawn(self, term: Slot, rows: Rows) -> _Interval:
        """Over all the draws, and over all of the param's values unless its arguments are certain."""
        lower, upper = term.parameter.values.min(axis=0), term.parameter.values.max(axis=0)
        pairs = list(zip(term.args, term.parameter.domains, strict=True))
        if all(map(is_static, term.args)):
            keys = tuple(argument(arg, domain, self._grounder.scope(rows)) for arg, domain in pairs)
            return _Interval(lower[keys], upper[keys]).unless(any((key < 0).any() for key in keys))
        may_stray = any(not is_static(arg) and self._candidates(arg, domain, rows) is None for arg, domain in pairs)
        return _Interval(lower.min(), upper.max()).unless(may_stray)

    def _candidates(self, arg: Term, domain: Constants, rows: Rows) -> Floats | None:
        """The values that an uncertain argument may have; None unless they all lie in the domain."""
        if isinstance(arg, Atom):
            return arg.variable.range.values()
        found = self.interval(arg, rows)
        if isinstance(arg, Lookup | Named) and (stated := arg.range if isinstance(arg, Named) else arg.facts.range):
            values = stated.values()
            values = values[(values >= found.lower.min()) & (values <= found.upper.max())]
        elif found.is_whole and found.upper.max() - found.lower.min() < min(domain.size, _MOST_CELLS):
            values = np.arange(found.lower.min(), found.upper.max() + 1)
        else:
            return None
        return None if found.is_in_doubt.any() or (domain.positions(values) < 0).any() else values

    def _looked_up(self, term: Lookup, rows: Rows) -> _Interval:
        """Over the cells that the uncertain arguments may pick, or over the whole table if those are too many."""
        facts = term.facts
        scope = self._grounder.scope(rows)
        axes = sum(not is_static(arg) for arg in term.args)
        keys = []
        for arg, domain in zip(term.args, facts.domains, strict=True):
            if is_static(arg):
                keys.append(argument(arg, domain, scope))
            elif (values := self._candidates(arg, domain, rows)) is None:
                return _TRUTH.unless(True)
            else:
                keys.append(domain.positions(values).reshape(-1, *[1] * axes))
                axes -= 1
        if math.prod(np.broadcast_shapes(*(key.shape for key in keys))) <= _MOST_CELLS:
            cells = cells_at(facts, keys)
        else:
            is_full = len(facts.values) == math.prod(domain.size for domain in facts.domains)
            cells = (facts.values if is_full else np.append(facts.values, facts.default))[:, None]
        cells = cells.reshape(-1, cells.shape[-1])
        return _Interval(cells.min(axis=0), cells.max(axis=0), bool(np.all(cells % 1 == 0)))

    def _repeated(self, term: Apply) -> Atom | None:
        """A truth value in two operands, which intervals would take for two: `A * p + (1 - A) * q` is at most 1."""
        if len(self._held) == _MOST_HELD or term.op not in ("+", "-", "/"):
            return None
        if term.op == "/":
            return self._in_own_divisor(term)
        seen = set[Hashable]()
        for operand in term.operands:
            own = {shape(atom, {}): atom for atom in atoms(operand) if atom.variable.range.kind == "truth"}
            if shared := [atom for key, atom in own.items() if key in seen and key not in self._held]:
                return shared[0] if set(free_logvars(shared[0])) <= set(free_logvars(term)) else None
            seen.update(own)
        return None

    def _in_own_divisor(self, term: Apply) -> Atom | None:
        """A truth value in a share of a sum: `A(X) * w(X) / (1 + sum(A(Y) * w(Y) for Y))` is below 1."""
        dividend, divisor = term.operands
        sums = [part for part in subterms(divisor) if isinstance(part, Aggregate)]
        for atom in () if has_total(dividend) else atoms(dividend):
            is_open = atom.variable.range.kind == "truth" and shape(atom, {}) not in self._held
            if is_open and any(_own_term(total, atom) is not None for total in sums):
                return atom
        return None

    def _with_own_term(self, total: Aggregate, rows: Rows, found: _Interval) -> _Interval:
        """Narrowed by what is known of the term that reads an atom being tried."""
        own = _own_term(total, self._tried[0]) if len(self._tried) == 1 else None
        if own is None or not set(free_logvars(own)) <= set(rows.positions):
            return found
        held = self.interval(own, rows)
        free = _Walk(self._grounder, self._trusts_branches).interval(own, rows)
        is_there = self._grounder.exists(own, rows)
        lower = found.lower + np.where(is_there, held.lower - free.lower, 0)
        upper = found.upper + np.where(is_there, held.upper - free.upper, 0)
        return _Interval(lower, upper, found.is_whole)

    def _by_values(self, atom: Atom, term: Term, rows: Rows) -> _Interval:
        found = []
        self._tried.append(atom)
        for value in 0.0, 1.0:
            self._held[key := shape(atom, {})] = value
            found.append((np.ones((), bool), self.interval(term, rows)))
        del self._held[key]
        self._tried.pop()
        return _hull(found)

    def _cases(self, term: Cases, rows: Rows) -> _Interval:
        is_left: Mask = np.ones((), bool)
        is_in_doubt: Mask = np.zeros((), bool)
        branches = []
        for condition, branch in zip(term.conditions, term.branches, strict=False):
            holds = self.interval(condition, rows)
            is_in_doubt = is_in_doubt | (is_left & holds.is_in_doubt)
            branches.append((is_left & (holds.upper != 0), self.interval(branch, rows)))
            is_left = is_left & (holds.lower != 1)
        if len(term.branches) > len(term.conditions):
            branches.append((is_left, self.interval(term.branches[-1], rows)))
        else:
            is_in_doubt = is_in_doubt | is_left
        if self._trusts_branches and not all(map(is_static, term.conditions)):
            branches = [(is_taken & ~found.is_in_doubt, found) for is_taken, found in branches]
        return _hull(branches).unless(is_in_doubt)

    def _aggregate(self, aggregate: Aggregate, rows: Rows) -> _Interval:
        aggregate, rows = self._grounder.anchored(aggregate, rows)
        found = self._grounder.instances(aggregate, rows)
        body = self.interval(aggregate.body, found.terms) if len(found.terms) else _TRUTH
        counts = found.terms.counts

        def folded(ends: Floats) -> Floats:
            total = fold(aggregate.function, np.broadcast_to(ends, len(counts)), counts, found.of_term, len(found.rows))
            if aggregate.function == "share":
                total = total / np.maximum(np.bincount(found.of_term, counts, len(total)), 1)
            return np.where(np.isinf(total), np.nan, total)[found.of_row]

        return _Interval(folded(body.lower), folded(body.upper), body.is_whole and aggregate.function != "share")


def _own_term(total: Aggregate, atom: Atom) -> Term | None:
    """The term of a plain sum that reads this atom, if there is one and they do not all read it."""
    if total.function not in ("sum", "count") or total.where is not None or has_total(total.body):
        return None
    if shape(atom, {}) in (shape(inner, {}) for inner in atoms(total.body)):
        return None
    for inner in atoms(total.body):
        if inner.variable is atom.variable:
            names = {
                bound: own
                for bound, own in zip(inner.args, atom.args, strict=True)
                if isinstance(bound, Logvar) and isinstance(own, Logvar) and bound in total.bound
                if bound.domain is own.domain and own not in total.bound
            }
            if len(names) == len(total.bound) and shape(substitute(inner, names), {}) == shape(atom, {}):
                return substitute(total.body, names)
    return None


def _hull(branches: list[tuple[Mask, _Interval]]) -> _Interval:
    """Of those that may be taken."""
    lower = reduce(np.minimum, (np.where(is_taken, found.lower, np.inf) for is_taken, found in branches))
    upper = reduce(np.maximum, (np.where(is_taken, found.upper, -np.inf) for is_taken, found in branches))
    is_empty = lower > upper
    ends = np.where(is_empty, np.nan, lower), np.where(is_empty, np.nan, upper)
    return _Interval(*ends, all(found.is_whole for _, found in branches))


def _chance(op: str, operands: list[_Interval]) -> _Interval:
    """The proper arguments of a named distribution are a box, so two corners tell."""
    is_in_doubt = reduce(np.logical_or, (operand.is_in_doubt for operand in operands))
    if family := FAMILIES.get(op):
        arguments = operands[-len(family.arguments) :]
        for corner in [each.lower for each in arguments], [each.upper for each in arguments]:
            is_in_doubt = is_in_doubt | ~family.is_proper(*corner)
    return _Interval(np.zeros(()), np.ones(())).unless(is_in_doubt)


def _outside(op: str, operands: list[_Interval]) -> _Interval:
    """Each tail is monotone in each argument, but for a negative binomial's size. So it is largest at a corner."""
    low, high, *arguments = operands
    corners = list(product(*((each.lower, each.upper) for each in arguments)))
    far = np.array(_FAR)
    ends = (low.lower, far), (-far, high.lower)
    tails = [reduce(np.maximum, (apply(op, [*pair, *corner]) for corner in corners)) for pair in ends]
    may_turn = op.endswith("negative_binomial") & (arguments[-1].lower < arguments[-1].upper)
    return _Interval(np.zeros(()), np.where(may_turn, 1, np.minimum(tails[0] + tails[1], 1)))


def _product(zeros: _Interval, negatives: _Interval, logarithm: _Interval) -> _Interval:
    size = _applied("exp", [logarithm])
    least = np.where(negatives.upper > 0, -size.upper, np.where(zeros.upper > 0, 0, size.lower))
    return _Interval(least, size.upper).unless(zeros.is_in_doubt | negatives.is_in_doubt | size.is_in_doubt)


def _applied(op: str, operands: list[_Interval]) -> _Interval:
    if op in FAMILIES or op == "softmax":
        return _chance(op, operands)
    if op.startswith("outside "):
        return _outside(op, operands)
    if op in ("sin", "cos"):
        return _Interval(-np.ones(()), np.ones(())).unless(operands[0].is_in_doubt)
    if op == "prod":
        return _product(*operands)
    if op in _TRUTHS:
        return _TRUTH.unless(reduce(np.logical_or, (operand.is_in_doubt for operand in operands)))
    if len(operands) > 2:
        return reduce(lambda left, right: _applied(op, [left, right]), operands)
    first, last = operands[0], operands[-1]
    is_whole = op in ("floor", "ceil") or (op in _KEEPING_WHOLE and first.is_whole and last.is_whole)
    may_be_zero = (last.lower <= 0) & (last.upper >= 0)
    if op == "whole":
        return first.unless(not first.is_whole)
    if op == "%":
        found = _Interval(np.minimum(last.lower, 0), np.maximum(last.upper, 0), is_whole)
        return found.unless(may_be_zero | first.is_in_doubt)
    # Each of the others is monotone in each operand, on either side of a first operand of 0.
    points = first.lower, first.upper, np.clip(0, first.lower, first.upper)
    others: list[list[Floats]] = [[last.lower], [last.upper]] if len(operands) > 1 else [[]]
    corners = [apply(op, [np.asarray(point), *other]) for point in points for other in others]
    found = _Interval(reduce(np.minimum, corners), reduce(np.maximum, corners), is_whole)
    if op == "^":
        return found.unless((first.lower < 0) & (last.lower < last.upper))
    return found.unless(may_be_zero) if op == "/" else found
