"""An order in which each action's best table can be found without knowing the tables of those before it.

Lauritzen and Nilsson (2001), "Representing and solving decision problems with limited information", call such a
diagram soluble. One in which no action forgets what an earlier one saw or did is.
"""

import numpy as np

from pdecm.common.arrays import Ints, Mask, joined, reachable
from pdecm.compiler.ir.graph import Graph

Sights = dict[int, list[int]]  # for each open action's node, the unknown nodes that it sees


class Solubility:
    """Each row of a factor or a total is a vertex, which joins its nodes. So is each action, with what it sees."""

    def __init__(self, graph: Graph, sights: Sights) -> None:
        self._sights = sights
        self._nodes = len(graph.nodes.sizes)
        defining = [*(np.array([[*seen, action]]) for action, seen in sights.items()), *graph.definitions]
        weighing = [factor.nodes for factor in graph.factors if factor.kind == "potential"]
        paying = [factor.nodes for factor in graph.factors if factor.kind == "utility"]
        blocks = defining + weighing + paying
        starts = np.cumsum([self._nodes, *map(len, blocks)])
        self._count = int(starts[-1])
        self._members = joined(block.ravel() for block in blocks)
        widths = joined(np.full(len(block), block.shape[1]) for block in blocks)
        self._homes = np.repeat(np.arange(self._nodes, self._count), widths)
        self._children = joined(block[:, -1] for block in defining)
        self._is_weight = self._between(starts[len(defining)], starts[len(defining) + len(weighing)])
        self._is_utility = self._between(starts[len(defining) + len(weighing)], self._count)

    def bear_on_weights(self, actions: list[int]) -> bool:
        return bool((self._below(actions) & self._is_weight).any())

    def last_first(self, settled: list[int]) -> list[int] | None:
        """None if there is no such order. The `settled` nodes are known to every action."""
        left = list(self._sights)
        order: list[int] = []
        while left:
            action = next((each for each in reversed(left) if self._is_extremal(each, left, settled)), None)
            if action is None:
                return None
            left.remove(action)
            order.append(action)
        return order

    def _is_extremal(self, action: int, left: list[int], settled: list[int]) -> bool:
        """Whether what it knows d-separates the other tables from the utilities that it bears on."""
        known = self._marked([action, *self._sights[action], *settled])
        stakes = self._below([action]) & self._is_utility
        above = reachable(known | stakes | self._is_weight, *self._upward())
        is_open = above[self._homes] & ~known[self._members]
        ends = self._homes[is_open], self._members[is_open]
        reached = reachable(stakes, np.concatenate(ends), np.concatenate(ends[::-1]))
        places = list(self._sights)
        return not any(reached[self._nodes + places.index(other)] for other in left if other != action)

    def _upward(self) -> tuple[Ints, Ints]:
        """From a node to the vertex that defines it, and from each vertex to its nodes."""
        defining = self._nodes + np.arange(len(self._children))
        return np.append(self._children, self._homes), np.append(defining, self._members)

    def _below(self, nodes: list[int]) -> Mask:
        """Their descendants, and the vertices that read those."""
        lower, upper = self._upward()
        return reachable(self._marked(nodes), upper, lower)

    def _marked(self, nodes: list[int]) -> Mask:
        marked = np.zeros(self._count, bool)
        marked[nodes] = True
        return marked

    def _between(self, first: int, stop: int) -> Mask:
        return np.asarray((np.arange(self._count) >= first) & (np.arange(self._count) < stop))
