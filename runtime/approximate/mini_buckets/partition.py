"""Mini-buckets: where elimination would make too large a table, the node is summed out of several smaller ones.

Only scopes are looked at here. Dechter and Rish 2003, "Mini-buckets: a general scheme for bounded inference".

The order is chosen as the buckets are split, since a split changes what is cheap next. An order that is made for exact
elimination can be a poor one: the sweep of a grid splits nearly every bucket.
"""

import math
from collections.abc import Collection, Iterable

from msgspec import Struct

from pdecm.common.least_first import LeastFirst
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.budget import budget_in_force

_HUB = 100  # tables on one node, past which it waits until there are fewer


class MiniBucket(Struct, eq=False):
    """Its message, on the rest of its scope, goes to a mini-bucket of the next node there."""

    scope: tuple[int, ...]  # in the order of elimination, so its own node is first
    shape: tuple[int, ...]
    tables: list[int]  # of the network
    children: list["MiniBucket"]
    is_exact: bool = True  # neither its bucket is split, nor any that its message comes from

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


Source = int | MiniBucket  # a table of the network, or a message


class Partition:
    """No mini-bucket has more than `most_cells`, which stands for the i-bound, unless one table alone has."""

    def __init__(self, network: Network, nodes: Iterable[int], most_cells: float) -> None:
        self.most_cells = most_cells
        self.buckets: list[list[MiniBucket]] = []  # in the order of elimination
        self._sizes = network.sizes
        self._waiting: dict[int, dict[Source, tuple[frozenset[int], int]]] = {node: {} for node in nodes}
        for number, scope in enumerate(network.scopes):
            self._add(number, frozenset(scope))
        places = {node: place for place, node in enumerate(self._eliminate_greedily())}
        minis = [mini for bucket in self.buckets for mini in bucket]
        for mini in minis:
            mini.scope = tuple(sorted(mini.scope, key=places.__getitem__))
            mini.shape = tuple(self._sizes[node] for node in mini.scope)
        self.splits = len(minis) - len(self.buckets)

    def with_ancestors(self, nodes: Iterable[int]) -> list[list[MiniBucket]]:
        """The buckets that have to be drawn, in turn, for these nodes and for a weight. The rest sum out exactly."""
        needed = set(nodes)
        for bucket in self.buckets:
            if len(bucket) > 1 or bucket[0].scope[0] in needed:
                needed.update(*(mini.scope for mini in bucket))
        return [bucket for bucket in reversed(self.buckets) if bucket[0].scope[0] in needed]

    def _eliminate_greedily(self) -> list[int]:
        budget = budget_in_force()
        queue = LeastFirst(self._waiting, self._score)
        order = []
        for node in queue:
            budget.check()
            order.append(node)
            self.buckets.append(bucket := self._eliminate(node))
            queue.rescore({other for mini in bucket for other in mini.scope} - {node})
        return order

    def _score(self, node: int) -> tuple[bool, float, int]:
        """First those that need no split, and of them the one whose largest table grows least."""
        inputs = self._waiting[node].values()
        if len(inputs) > _HUB:
            return True, math.inf, len(inputs)
        cells = self._cells({node}.union(*(scope for scope, _ in inputs)))
        growth = math.log2(cells // max((own for _, own in inputs), default=cells))
        return growth > 0 and cells > self.most_cells, growth, cells

    def _eliminate(self, node: int) -> list[MiniBucket]:
        """Its largest tables go first, each where it adds the least."""
        unions: list[frozenset[int]] = []
        members: list[list[Source]] = []
        for source, (scope, _) in sorted(self._waiting.pop(node).items(), key=lambda each: -each[1][1]):
            for other in scope - {node}:
                del self._waiting[other][source]
            growths = ((self._cells(scope - union), place) for place, union in enumerate(unions))
            fits = [(by, at) for by, at in growths if by == 1 or by * self._cells(unions[at]) <= self.most_cells]
            if fits:
                place = min(fits)[1]
                unions[place] |= scope
                members[place].append(source)
            else:
                unions.append(scope)
                members.append([source])
        bucket = []
        for union, sources in zip(unions or [frozenset([node])], members or [[]], strict=True):
            tables = [each for each in sources if isinstance(each, int)]
            children = [each for each in sources if isinstance(each, MiniBucket)]
            is_exact = len(unions) <= 1 and all(child.is_exact for child in children)
            bucket.append(mini := MiniBucket(tuple(union), (), tables, children, is_exact))
            self._add(mini, union - {node})
        return bucket

    def _add(self, source: Source, scope: frozenset[int]) -> None:
        entry = scope, self._cells(scope)
        for node in scope:
            self._waiting[node][source] = entry

    def _cells(self, nodes: Collection[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, nodes))
