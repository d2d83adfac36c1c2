"""Individual policy enumeration: where each unit has few tables, weigh them all, and mix them in one programme.

Backward induction cannot sift tables by what they add to a mean, since that depends on the earlier tables too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.runtime.limid.batches import UnitBatch
from pdecm.runtime.limid.bookings import Bookings
from pdecm.runtime.limid.candidate_pool import CandidatePool
from pdecm.runtime.limid.occupancy import Occupancy
from pdecm.runtime.limid.policy_enumeration import with_bound
from pdecm.runtime.limid.rules import COUNTED_ROWS, every_table
from pdecm.runtime.limid.strategy import Strategy
from pdecm.runtime.limid.table_pricing import best_mix
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal

_WORK = 20  # for each place of each candidate
_BYTES = 100  # for each candidate
_ROUNDING = 1e-15


def prepare(bookings: Bookings) -> Prepared[Strategy] | Refusal:
    batches = bookings.network.batches
    if not bookings.is_exact or any(batch.bans for batch in batches):
        return Refusal.unsuited("a `require` or a shared limit depends on which values can occur")
    if max(map(_count, batches)) > limits.UNIT_POLICIES:
        return Refusal.unsuited(f"an individual has over {limits.UNIT_POLICIES} ways to fill its tables")

    def run(budget: Budget, incumbent: Strategy | None) -> Iterator[Strategy | Bound]:
        budget.report("Weighing each individual's tables")
        yield from with_bound(best_mix(bookings, list(map(_undominated, bookings.occupancies)), budget))

    candidates = [_count(batch) * len(batch.nodes) for batch in batches]
    work = sum(_WORK * len(batch.sizes) * count for batch, count in zip(batches, candidates, strict=True))
    return Prepared(Cost(work, _BYTES * sum(candidates)), Guarantee.EXACT, run)


def _rows(batch: UnitBatch) -> dict[int, int]:
    return {action: math.prod(batch.shape(batch.parents[action])) for action in batch.sights}


def _count(batch: UnitBatch) -> int:
    return math.prod(batch.sizes[action] ** min(rows, COUNTED_ROWS) for action, rows in _rows(batch).items())


def _undominated(occupancy: Occupancy) -> CandidatePool:
    """Each unit's candidates, without those that gain no more than another, and use no less of any row."""
    batch = occupancy.batch
    menus: list[Ints] = [every_table(batch.sizes[action], rows) for action, rows in _rows(batch).items()]
    pools = [
        occupancy.of_all({action: table[None] for action, table in zip(batch.sights, tables, strict=True)})
        for tables in product(*menus)
    ]
    merits = [np.array([pool.gains, *-pool.uses.T]) for pool in pools]
    is_kept = np.ones((len(pools), len(batch.nodes)), bool)
    for loser in reversed(range(len(pools))):  # of equals, the first stays
        least = merits[loser] - _ROUNDING * np.abs(merits[loser])
        for winner in (each for each in range(len(pools)) if each != loser):
            is_kept[loser] &= ~(is_kept[winner] & np.all(merits[winner] >= least, axis=0))
    return CandidatePool.joined([pool.take(np.flatnonzero(own)) for pool, own in zip(pools, is_kept, strict=True)])
