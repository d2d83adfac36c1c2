"""A proof for one free count, such as how many seats to sell: branch and bound on its range.

If each further member can only raise a sum, or only lower it, a rising function's mean, or a `cvar`, lies between
those at the ends of a range. A chance constraint alone then takes one plain bisection.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from pdecm.common.arrays import Floats, Mask, totals
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import RISING
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Block, Gates, Terms, sums_of

_DOUBT = 1e-13  # of the size of a row's terms
_COST = Cost(work=1e6)


def prepare(terms: Terms, budget: Budget) -> Prepared[Solution] | Refusal:
    if terms.options != len(terms.sizes) + 1:
        return Refusal.unsuited("more than one count is free")
    second = int(np.flatnonzero(np.diff(terms.unit) == 0)[0]) + 1
    move = np.zeros(terms.width)
    move[[second - 1, second]] = -1, 1
    if not all(_is_monotone(gates, move, terms.options) for gates in terms.gates):
        return Refusal.unsuited("a term may both rise and fall with the count")
    return Prepared(_COST, Guarantee.EXACT, partial(_search, terms, second))


def _is_monotone(gates: Block, move: Floats, options: int) -> bool:
    if isinstance(gates, Gates) or np.any(gates.operands.column >= options):
        return False
    rises, falls = _directions(sums_of(gates), move)
    if isinstance(gates, Tails):
        return gates.function in RISING and bool(np.all(rises | falls))
    return bool(np.all(gates.have_fixed_weights & ~(gates.any(~rises) & gates.any(~falls))))


def _directions(tails: Tails, move: Floats) -> tuple[Mask, Mask]:
    """Whether the move can only raise each sum, and whether it can only lower it."""
    summands = tails.summands
    extra = tails.copies.varying.at(move)
    shifts = tails.shifts.varying.at(move)
    least = shifts + summands.total(np.where(extra > 0, summands.least, summands.most), extra)
    most = shifts + summands.total(np.where(extra > 0, summands.most, summands.least), extra)
    # Two summands with the same two values can be drawn together, so that the likelier is never the lower.
    are_twins = (summands.total(np.abs(extra), np.ones(len(extra))) == 2) & (shifts == 0)
    are_twins &= summands.total(np.abs(extra), (summands.lengths - 2).astype(np.float64)) == 0
    for each in (np.ones(len(extra)), summands.least, summands.most):
        are_twins &= summands.total(each, extra) == 0
    drift = summands.total(summands.means, extra)
    return (least >= 0) | (are_twins & (drift >= 0)), (most <= 0) | (are_twins & (drift <= 0))


def _search(terms: Terms, second: int, budget: Budget, incumbent: Solution | None) -> Iterator[Solution | Bound]:
    size = int(terms.sizes[terms.unit[second]])
    forms = Forms.stack([-terms.objective, terms.rows])
    gates = forms.only(forms.column >= terms.options).varying
    linear = forms.only(forms.column < terms.options)

    @cache
    def columns_at(count: int) -> Floats:
        counts = terms.sizes[terms.unit]
        counts[[second - 1, second]] = size - count, count
        return terms.columns(counts)

    def bound(low: int, high: int) -> float:
        ends = columns_at(low), columns_at(high)
        parts = np.minimum(*(gates.amount * each[gates.column] for each in ends))
        least = np.minimum(*map(linear.at, ends)) + totals(gates.row, parts, len(forms))
        gross = forms.gross(ends[1])
        return -np.inf if np.any((least > _DOUBT * gross)[1:]) else -float(least[0])

    best = incumbent.value if incumbent else -np.inf
    ranges = [(-bound(0, size), 0, size)]
    fresh = [0, size]
    while True:
        for columns in map(columns_at, fresh):
            if not terms.excess(columns).any() and terms.value(columns) > best:
                best = terms.value(columns)
                yield terms.solution(columns[: terms.options].astype(np.int64), best)
        highest = max(best, -ranges[0][0]) if ranges else best
        if highest == best or highest - best <= budget.gap() * abs(highest) or budget.expired:
            yield Bound(highest)
            return
        _, low, high = heapq.heappop(ranges)
        fresh = [(low + high) // 2]
        for ends in ((low, fresh[0]), (fresh[0], high)):
            if ends[1] - ends[0] > 1:
                heapq.heappush(ranges, (-bound(*ends), *ends))
