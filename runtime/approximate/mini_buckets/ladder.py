"""The choice of the i-bound: small tables first, and larger ones while they are wanted and the work and memory last."""

import math
from collections.abc import Sequence

from pdecm.common import limits
from pdecm.runtime.approximate.mini_buckets.elimination import WeightedMiniBuckets, pass_cost
from pdecm.runtime.approximate.mini_buckets.partition import Partition
from pdecm.runtime.approximate.pacing import stage
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.budget import budget_in_force

NODE_WORK = 30_000  # the planner's cells, to order one node and split its bucket

_FIRST_CELLS = 1 << 12  # tables that cost little more than the calls which make them
_GROWTHS = (64, 16, 4)  # of the tables from one rung to the next: the most that can be afforded
_PASSES = 4  # without which larger tables are no better than smaller ones that are well matched
_MATCHING_SHARE = 0.15  # of the work, for the first rung's rounds
_CLIMBING_SHARE = 0.6  # of the work that is left, for another rung
_MEMORY_SHARE = 0.25


class Ladder:
    def __init__(self, network: Network, nodes: Sequence[int], work: float, maximise: bool = False) -> None:
        self.work_left = work  # whoever uses the tables takes their own work off it too
        self.budget = stage(budget_in_force())
        self.upper = math.inf
        self._network = network
        self._nodes = nodes
        self._maximise = maximise
        self._build(self._partition(min(_FIRST_CELLS, limits.MINI_BUCKET_CELLS)), _MATCHING_SHARE * work)

    def climb(self, at_most: float = math.inf) -> bool:
        """To larger tables, for at most so much work. Whether it did."""
        below = self.tables.partition
        if not below.splits or self.upper == -math.inf or self.budget.expired:
            return False
        work = min(at_most, _CLIMBING_SHARE * self.work_left)
        for growth in _GROWTHS:
            cost = pass_cost(below.buckets, growth)
            if (
                growth * below.most_cells <= limits.MINI_BUCKET_CELLS
                and NODE_WORK * len(self._nodes) + _PASSES * cost.work <= work
                and cost.memory <= _MEMORY_SHARE * self.budget.memory
            ):
                partition = self._partition(growth * below.most_cells)
                if (cost := pass_cost(partition.buckets)).memory <= _MEMORY_SHARE * self.budget.memory:
                    self._build(partition, work - cost.work)
                    return True
        return False

    def _partition(self, most_cells: float) -> Partition:
        self.work_left -= NODE_WORK * len(self._nodes)
        return Partition(self._network, self._nodes, most_cells)

    def _build(self, partition: Partition, matching_work: float) -> None:
        self.budget.report("Passing messages between mini-buckets")
        self.tables = WeightedMiniBuckets(self._network, partition, self._maximise)
        self.tables.tighten(matching_work, self.budget)
        self.work_left -= self.tables.work
        self.upper = min(self.upper, self.tables.upper)
