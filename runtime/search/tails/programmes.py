"""The integer programmes of successive linearisation, which are solved roughly and often."""

from __future__ import annotations

import math

from pdecm.common.arrays import Ints
from pdecm.runtime.milp.programme import Programme, Solution
from pdecm.runtime.milp.solvers import improving
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.search.tails.kelley import is_wide

_GAP = 1e-4
_MANY_ROWS = 20  # each then has few parts, and slopes that are too rough to be worth a small gap
_WIDE_GAP = 0.02
_SHARE = 0.1  # of the time that is left, after which any plan will do
_WIDE_SECONDS = 0.05  # with many options to a row, the first plan is all but the best, and only its proof is slow


def good_plan(programme: Programme, budget: Budget) -> Ints | None:
    """None if no plan is feasible."""
    counts = None
    patience = budget.child(_SHARE, _WIDE_SECONDS if is_wide(programme) else math.inf)
    gap = _WIDE_GAP if len(programme.limits) > _MANY_ROWS else _GAP
    rough = budget.aside(gap).until(lambda: counts is not None and patience.expired)
    for found in improving(programme, rough):
        if isinstance(found, Solution):
            counts = found.counts
    return counts
