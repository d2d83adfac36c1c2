"""Max-sum elimination of only some of a network's nodes, which leaves a smaller network with the same best weight.

Bertelè and Brioschi (1972), "Nonserial dynamic programming"; Larrosa and Dechter (2003), "Boosting search with
variable elimination in constraint optimization and constraint satisfaction problems".
"""

import math
from collections.abc import Callable, Collection, Iterable

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.common.least_first import LeastFirst
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.exact.trees.pruning import Scope
from pdecm.runtime.planner.budget import budget_in_force

NODE_WORK = 30_000  # the planner's cells that take as long as the bookkeeping for one node


class MaxOut:
    """`tables` are those that are left, by their scopes, which ascend."""

    def __init__(self, network: Network) -> None:
        self.sizes = network.sizes
        self.constant = 0.0
        self.tables: dict[Scope, Floats] = {}
        self._scopes_on: dict[int, set[Scope]] = {}
        self._choices: list[tuple[int, Scope, Ints]] = []
        for scope, table in zip(network.scopes, network.tables, strict=True):
            axes = sorted(range(len(scope)), key=scope.__getitem__)
            self._add(tuple(sorted(scope)), table.transpose(axes))

    def neighbours(self, node: int) -> set[int]:
        return set[int]().union(*self._scopes_on[node]) - {node}

    def degree(self, node: int) -> int:
        return len(self._scopes_on[node])

    def cells(self, node: int) -> int:
        """Of the table that its elimination leaves."""
        return self._cells(self.neighbours(node))

    def growth(self, node: int, most_cells: int) -> float:
        """The entries that are not zero in that table, over those in the tables that it replaces.

        It is inf for a table that is larger than those, and has more than `most_cells`.
        """
        parts = [(scope, self.tables[scope]) for scope in self._scopes_on[node]]
        if self.cells(node) > max(most_cells, sum(table.size for _, table in parts)):
            return math.inf
        whole = tuple(sorted({node, *self.neighbours(node)}))
        made = np.count_nonzero(self._total(whole, parts).max(whole.index(node)) > -np.inf)
        return int(made) / max(1, sum(int(np.count_nonzero(table > -np.inf)) for _, table in parts))

    def eliminate_greedily(
        self, goes: Callable[[int], bool], spared: Collection[int] = (), noise: Callable[[], float] = lambda: 1.0
    ) -> None:
        """Always the node whose table, times the noise, is least, if `goes` agrees. That may `fix` others first."""
        allowed = self._scopes_on.keys() - spared
        queue = LeastFirst(filter(allowed.__contains__, self._scopes_on), lambda node: self.cells(node) * noise())
        budget = budget_in_force()
        for node in filter(self._scopes_on.__contains__, queue):
            budget.check()
            touched = self.neighbours(node)
            if goes(node):
                self._eliminate(node)
                queue.rescore(other for other in touched if other in self._scopes_on and other in allowed)

    def fix(self, node: int, value: int) -> None:
        for scope, table in self._take(node):
            axis = scope.index(node)
            self._add(scope[:axis] + scope[axis + 1 :], np.asarray(table.take(value, axis)))

    def bound_sum(self, node: int, most_cells: float) -> None:
        """Sum it out of each of some mini-buckets, which by Hölder's inequality leaves no weight smaller."""
        budget_in_force().check()
        buckets: list[tuple[set[int], list[tuple[Scope, Floats]]]] = [({node}, [])]
        for scope, table in sorted(self._take(node), key=lambda each: -each[1].size):
            fits = (each for each in buckets if not each[1] or self._cells(each[0].union(scope)) <= most_cells)
            if (bucket := next(fits, None)) is None:
                buckets.append(bucket := (set(), []))
            bucket[0].update(scope)
            bucket[1].append((scope, table))
        for nodes, parts in buckets:
            whole = tuple(sorted(nodes))
            total = np.logaddexp.reduce(self._total(whole, parts) * len(buckets), whole.index(node))
            self._add(tuple(other for other in whole if other != node), np.asarray(total / len(buckets)))

    def absorb(self) -> None:
        """Add each table to one whose scope holds its own, if there is any."""
        for scope in sorted(self.tables, key=len):
            if wider := set.intersection(*(self._scopes_on[node] for node in scope)) - {scope}:
                whole = min(wider)
                self.tables[whole] = self._total(whole, [(whole, self.tables[whole]), (scope, self._remove(scope))])

    def completed(self, values: Ints) -> Ints:
        """With the best value for each eliminated node, given the others'. Each is its place among the values left."""
        found = values.tolist()
        for node, scope, best in reversed(self._choices):
            found[node] = int(best[tuple(found[other] for other in scope)])
        return np.array(found, np.int64)

    def _cells(self, nodes: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, nodes))

    def _eliminate(self, node: int) -> None:
        whole = tuple(sorted({node, *self.neighbours(node)}))
        axis = whole.index(node)
        total = self._total(whole, self._take(node))
        scope = whole[:axis] + whole[axis + 1 :]
        self._choices.append((node, scope, total.argmax(axis)))
        self._add(scope, total.max(axis))

    def _total(self, whole: Scope, parts: Iterable[tuple[Scope, Floats]]) -> Floats:
        total = np.zeros([self.sizes[node] for node in whole])
        for scope, table in parts:
            total += table.reshape([self.sizes[node] if node in scope else 1 for node in whole])
        return total

    def _take(self, node: int) -> list[tuple[Scope, Floats]]:
        taken = [(scope, self._remove(scope)) for scope in sorted(self._scopes_on.get(node, ()))]
        self._scopes_on.pop(node, None)
        return taken

    def _remove(self, scope: Scope) -> Floats:
        for node in scope:
            self._scopes_on[node].remove(scope)
        return self.tables.pop(scope)

    def _add(self, scope: Scope, table: Floats) -> None:
        if not scope:
            self.constant += float(table)
            return
        if scope in self.tables:
            self.tables[scope] = self.tables[scope] + table
            return
        self.tables[scope] = table
        for node in scope:
            self._scopes_on.setdefault(node, set()).add(scope)
