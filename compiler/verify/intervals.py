"""Bounds on a term in each of its groundings, over all worlds, by interval arithmetic."""

import math
from collections.abc import Hashable
from functools import reduce

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.common.constants import Constants
from pdecm.compiler.ir.evaluate import argument, cells_at, compute
from pdecm.compiler.ir.interval_arithmetic import TRUTH, Interval, applied, hull
from pdecm.compiler.ir.rows import Rows, fold
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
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
    free_logvars,
    has_total,
    is_static,
    shape,
    substitute,
    subterms,
)
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lowered_model import Lowering

_MOST_HELD = 3  # truth values whose cases are tried one by one
_MOST_CELLS = 4_000_000  # of a table of data that are gone through, in all groundings


def upper_bound(lowering: Lowering, term: Term, rows: Rows) -> float:
    """Over all groundings and worlds; NaN if there is doubt."""
    found = IntervalWalk(lowering.grounder, trusts_branches=False).interval(term, rows)
    return float(np.max(np.where(found.is_in_doubt, np.nan, found.upper)))


class IntervalWalk:
    def __init__(self, grounder: Grounder, trusts_branches: bool) -> None:
        self._grounder = grounder
        self._trusts_branches = trusts_branches
        self._held: dict[Hashable, float] = {}  # the values of atoms that are being tried
        self._tried: list[Atom] = []

    def interval(self, term: Term, rows: Rows) -> Interval:
        if is_static(term):
            values = compute(term, self._grounder.scope(rows))
            return Interval(values, values, bool(np.all(values % 1 == 0)))
        match term:
            case Atom() if (key := shape(term, {})) in self._held:
                return Interval(np.array(self._held[key]), np.array(self._held[key]), True)
            case Apply() if (repeated := self._repeated(term)) is not None:
                return self._by_values(repeated, term, rows)
            case Atom():
                among = term.variable.range
                values = among.values(np.array([0, among.size - 1]) if among.is_consecutive else None)
                return Interval(np.array(values.min()), np.array(values.max()), True)
            case Supplied():
                return self._supplied(term, rows)
            case Slot():
                return self._drawn(term, rows)
            case Apply():
                return applied(term.op, [self.interval(operand, rows) for operand in term.operands])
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
                return Interval(body.lower, body.upper)
            case Lookup():
                return self._looked_up(term, rows)
            case Cases():
                return self._cases(term, rows)
            case TableTerm():
                args = [self.interval(arg, rows).is_in_doubt for arg in term.args]
                entries = [(np.ones((), bool), self.interval(entry, rows)) for entry in term.entries]
                return hull(entries).unless(reduce(np.logical_or, args, np.zeros((), bool)))
        assert isinstance(term, Aggregate)
        return self._with_own_term(term, rows, self._aggregate(term, rows))

    def _supplied(self, term: Supplied, rows: Rows) -> Interval:
        """Nothing is known of the function but its value at a point."""
        operands = [self.interval(operand, rows) for operand in term.operands]
        if all(np.array_equal(each.lower, each.upper) for each in operands):
            values = term.function([each.lower for each in operands])
            return Interval(values, values)
        unheld = [atom for atom in atoms(term) if shape(atom, {}) not in self._held]
        if has_total(term) or len(self._held) == _MOST_HELD or not unheld or unheld[0].variable.range.kind != "truth":
            return TRUTH.unless(True)
        return self._by_values(unheld[0], term, rows)

    def _drawn(self, term: Slot, rows: Rows) -> Interval:
        """Over all the draws, and over all of the param's values unless its arguments are certain."""
        lower, upper = term.parameter.values.min(axis=0), term.parameter.values.max(axis=0)
        pairs = list(zip(term.args, term.parameter.domains, strict=True))
        if all(map(is_static, term.args)):
            keys = tuple(argument(arg, domain, self._grounder.scope(rows)) for arg, domain in pairs)
            return Interval(lower[keys], upper[keys]).unless(any((key < 0).any() for key in keys))
        may_stray = any(not is_static(arg) and self._candidates(arg, domain, rows) is None for arg, domain in pairs)
        return Interval(lower.min(), upper.max()).unless(may_stray)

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

    def _looked_up(self, term: Lookup, rows: Rows) -> Interval:
        """Over the cells that the uncertain arguments may pick, or over the whole table if those are too many."""
        facts = term.facts
        scope = self._grounder.scope(rows)
        axes = sum(not is_static(arg) for arg in term.args)
        keys = []
        for arg, domain in zip(term.args, facts.domains, strict=True):
            if is_static(arg):
                keys.append(argument(arg, domain, scope))
            elif (values := self._candidates(arg, domain, rows)) is None:
                return TRUTH.unless(True)
            else:
                keys.append(domain.positions(values).reshape(-1, *[1] * axes))
                axes -= 1
        if math.prod(np.broadcast_shapes(*(key.shape for key in keys))) <= _MOST_CELLS:
            cells = cells_at(facts, keys)
        else:
            is_full = len(facts.values) == math.prod(domain.size for domain in facts.domains)
            cells = (facts.values if is_full else np.append(facts.values, facts.default))[:, None]
        cells = cells.reshape(-1, cells.shape[-1])
        return Interval(cells.min(axis=0), cells.max(axis=0), bool(np.all(cells % 1 == 0)))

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

    def _with_own_term(self, total: Aggregate, rows: Rows, found: Interval) -> Interval:
        """Narrowed by what is known of the term that reads an atom being tried."""
        own = _own_term(total, self._tried[0]) if len(self._tried) == 1 else None
        if own is None or not set(free_logvars(own)) <= set(rows.positions):
            return found
        held = self.interval(own, rows)
        free = IntervalWalk(self._grounder, self._trusts_branches).interval(own, rows)
        is_there = self._grounder.exists(own, rows)
        lower = found.lower + np.where(is_there, held.lower - free.lower, 0)
        upper = found.upper + np.where(is_there, held.upper - free.upper, 0)
        return Interval(lower, upper, found.is_whole)

    def _by_values(self, atom: Atom, term: Term, rows: Rows) -> Interval:
        found = []
        self._tried.append(atom)
        for value in 0.0, 1.0:
            self._held[key := shape(atom, {})] = value
            found.append((np.ones((), bool), self.interval(term, rows)))
        del self._held[key]
        self._tried.pop()
        return hull(found)

    def _cases(self, term: Cases, rows: Rows) -> Interval:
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
        return hull(branches).unless(is_in_doubt)

    def _aggregate(self, aggregate: Aggregate, rows: Rows) -> Interval:
        aggregate, rows = self._grounder.anchored(aggregate, rows)
        found = self._grounder.instances(aggregate, rows)
        body = self.interval(aggregate.body, found.terms) if len(found.terms) else TRUTH
        counts = found.terms.counts

        def folded(ends: Floats) -> Floats:
            total = fold(aggregate.function, np.broadcast_to(ends, len(counts)), counts, found.of_term, len(found.rows))
            if aggregate.function == "share":
                total = total / np.maximum(np.bincount(found.of_term, counts, len(total)), 1)
            return np.where(np.isinf(total), np.nan, total)[found.of_row]

        return Interval(folded(body.lower), folded(body.upper), body.is_whole and aggregate.function != "share")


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
