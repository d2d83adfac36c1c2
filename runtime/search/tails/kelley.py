"""The Lagrangian bound of a wide programme whose few rows may be nearly parallel, or leave no plan.

The best plans at the prices so far are mixed by a small linear programme, which gives the next prices: Kelley (1960),
"The cutting-plane method for solving convex programs". Unlike Newton's method, that needs no curvature.
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.common.sparse import Sparse
from pdecm.runtime.milp.programme import Programme
from pdecm.runtime.milp.relaxing import Relaxed
from pdecm.runtime.planner.budget import Budget

_FEW_ROWS = 12
_FEW_OPTIONS = 300
_MOST_PLANS = 80
_GAP = 5e-4


def is_wide(programme: Programme) -> bool:
    return len(programme.limits) <= _FEW_ROWS and len(programme.unit) > _FEW_OPTIONS


def lagrangian_bound(programme: Programme, floor: float, budget: Budget) -> float:
    """It stops once the bound is at the floor. With many rows or few options, the simplex method finds the prices."""
    prices = np.zeros(len(programme.limits))
    if not len(prices) or budget.expired:
        return programme.safely_priced(prices)[1]
    if is_wide(programme):
        prices = _by_cutting_planes(programme, floor, budget)
    elif relaxation := Relaxed(programme).solve(budget):
        if relaxation.counts is None:
            return -np.inf
        prices = relaxation.prices
    return programme.safely_priced(prices)[1]


def _by_cutting_planes(programme: Programme, floor: float, budget: Budget) -> Floats:
    height = len(programme.limits)
    best = prices = np.zeros(height)
    bound = np.inf
    values: list[float] = []
    overdrafts: list[Floats] = []
    worth = 1.0  # of the gains: 0 while no mix is feasible, and the prices only say why not
    while len(values) < _MOST_PLANS and not budget.expired:
        counts = programme.all_taking(programme.best(worth * programme.gains - programme.uses.weighted(prices)))
        values.append(programme.value(counts))
        overdrafts.append(-programme.slack(counts))
        if worth and (dual := float(values[-1] - prices @ overdrafts[-1])) < bound:
            bound = dual
            best = prices
        if not worth and (shortfall := prices @ overdrafts[-1]) > 0:  # even the cheapest plan costs too much
            return np.asarray(prices * (2 * abs(values[0]) + 2 * abs(max(floor, -abs(values[0])))) / shortfall)
        row, plan = np.indices((height, len(values))).reshape(2, -1)
        uses = Sparse.of(row, plan, np.array(overdrafts).T.ravel(), height, len(values))
        master = Programme.of(np.ones(1, np.int64), np.zeros(len(values), np.int64), np.array(values), uses, 0 * best)
        if len(values) == 1:
            if np.all(overdrafts[0] <= 0):
                break
            worth = 0.0
            prices = (overdrafts[0] > 0).astype(np.float64)
            continue
        if bound <= floor or (mix := Relaxed(master).solve(budget)) is None:
            break
        if mix.counts is not None and bound - master.gains @ mix.counts <= _GAP * abs(bound):
            break
        worth = float(mix.counts is not None)
        prices = mix.prices
    return best
