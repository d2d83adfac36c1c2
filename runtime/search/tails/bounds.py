"""A bound on terms with tails: the linear relaxation of their cuts.

A chance constraint allows a lower mean the higher the variance is, along a curve that no line follows well. So the
range of one variance is split, always where the bound is highest. Any gate that has no cut is put at its most helpful.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.search.tails.cuts import Caps
from pdecm.runtime.search.tails.floors import floored, over_options, programme_of
from pdecm.runtime.search.tails.kelley import lagrangian_bound
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_FOR_EACH_ENTRY = Cost(work=200, memory=300)
_MOST_SPLITS = 6
_SPLIT_ENTRIES = 1e6  # over all the splits
_FIRST_SPLIT = 0.8, 1.25  # times the variance of the best plan
_DOUBT = 1e-10  # of a variance


def prepare(terms: Terms, budget: Budget) -> Prepared[Solution] | Refusal:
    entries = terms.width + sum(len(gates.operands.row) for gates in terms.gates)
    cost = _FOR_EACH_ENTRY.times(entries)
    return Prepared(cost, Guarantee.BOUNDED, partial(bounds, terms))


def bounds(terms: Terms, budget: Budget, incumbent: Solution | None) -> Iterator[Bound]:
    blocks = [gates for gates in terms.gates if isinstance(gates, Tails)]
    counts = np.zeros(terms.width)
    counts[: terms.options] = incumbent.counts if incumbent else 0
    floor = incumbent.value if incumbent else -np.inf
    forms = None
    root = np.inf
    for found in floored(terms, counts[: terms.options], floor, budget):
        forms, root = found
        if root < np.inf:
            yield Bound(max(root, floor))
    caps = [Caps.of(terms, tails) for tails in blocks if tails.function is Kind.STEP]
    caps = [each for each in caps if len(each.chances)]
    if forms is None or (root < np.inf and not caps):
        return
    known = Forms.stack([forms, *(each.cuts(0 * each.chances, each.most_variances) for each in caps)])

    def relaxed(*more: Forms) -> float:
        return lagrangian_bound(programme_of(terms, over_options(terms, Forms.stack([known, *more]))), floor, budget)

    yield Bound(root := max(relaxed(), floor))
    if not caps or not incumbent:
        return
    # The cap that the best plan comes nearest to.
    scores = [c.means.at(counts) / np.sqrt(np.maximum(c.variances.at(counts), c.spans**2 + _DOUBT)) for c in caps]
    block = int(np.argmax([each.max() for each in scores]))
    cap = caps[block][np.array([scores[block].argmax()])]

    def piece(low: float, high: float, above: float) -> tuple[float, float, float]:
        ends = np.array([low]), np.array([high])
        within = cap.cuts(*ends), cap.variances - high * (1 + _DOUBT), -cap.variances + low * (1 - _DOUBT)
        return -min(above, relaxed(*within)), low, high

    most = float(cap.most_variances[0])
    edges = [0, *np.minimum(np.multiply(_FIRST_SPLIT, cap.variances.at(counts)[0]), most), most]
    pieces = sorted(piece(low, high, root) for low, high in pairwise(edges))
    for _ in range(min(_MOST_SPLITS, int(_SPLIT_ENTRIES / terms.options / _MOST_SPLITS))):
        if budget.expired or -pieces[0][0] <= incumbent.value:
            break
        above, low, high = heapq.heappop(pieces)
        middle = float(np.sqrt(low * high)) or high / 2
        for ends in ((low, middle), (middle, high)):
            heapq.heappush(pieces, piece(*ends, -above))
    yield Bound(max(-pieces[0][0], incumbent.value))
