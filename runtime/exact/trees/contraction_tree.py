"""A contraction tree: which two tables are multiplied next. A node is eliminated as soon as no other table has it.

Markov and Shi (2008), "Simulating quantum computation by contracting tensor networks".
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from pdecm.runtime.exact.contraction import Reduce
from pdecm.runtime.exact.trees.pruning import Scope

Pair = tuple[int, int]

# The time of one product of two cells, beside that of making and moving a cell. Only sums have `matmul`.
PRODUCT_WORK: dict[Reduce, float] = {"sum": 1 / 40, "max": 1 / 3}
STEP_WORK = 8_000  # cells that take as long as Python does for one pair


def passes(reduce: Reduce, is_probed: bool) -> int:
    """Times a tree's work, that it takes. Backwards, each step of a sum is two products."""
    return 3 if is_probed and reduce == "sum" else 1


class Outline(Struct, frozen=True):
    """All that the search for a tree needs to know. Each node is in two scopes or more, or else is kept."""

    scopes: tuple[Scope, ...]
    sizes: tuple[int, ...]
    kept: frozenset[int]
    reduce: Reduce


class ContractionTree:
    """Tables are numbered: the outline's, and then the result of each pair. The last is the root.

    The whole is done once for each joint value of the `sliced` nodes, which no table then has.
    """

    def __init__(self, outline: Outline, sliced: Sequence[int] = ()) -> None:
        self.outline = outline
        self.sliced = tuple(sliced)
        self.pairs: list[Pair] = []
        self.axes = [frozenset(scope).difference(sliced) for scope in outline.scopes]
        self.cells = [self.cells_of(axes) for axes in self.axes]
        self._holders: dict[int, set[int]] = {}  # the tables that have each node, and are in no pair yet
        for table, axes in enumerate(self.axes):
            for node in axes:
                self._holders.setdefault(node, set()).add(table)

    @classmethod
    def of_order(cls, outline: Outline, order: Iterable[int]) -> ContractionTree:
        tree = cls(outline)
        for node in order:
            tree._join_all(tree._holders[node])
        tree._join_all(set(range(len(tree.axes))).difference(*tree.pairs))
        return tree

    @classmethod
    def of_pairs(cls, outline: Outline, pairs: Iterable[Pair], sliced: Sequence[int]) -> ContractionTree:
        tree = cls(outline, sliced)
        for left, right in pairs:
            tree._join(left, right)
        return tree

    def cells_of(self, nodes: Iterable[int]) -> int:
        return math.prod(map(self.outline.sizes.__getitem__, nodes))

    @property
    def slices(self) -> int:
        return self.cells_of(self.sliced)

    @cached_property
    def step_works(self) -> list[float]:
        """In one slice."""
        weight = PRODUCT_WORK[self.outline.reduce]
        results = self.cells[len(self.outline.scopes) :]
        return [
            STEP_WORK + cells + weight * self.cells_of(self.axes[left] | self.axes[right])
            for (left, right), cells in zip(self.pairs, results, strict=True)
        ]

    @property
    def work(self) -> float:
        return self.slices * sum(self.step_works)

    def _join_all(self, tables: Iterable[int]) -> None:
        """The two smallest first."""
        queue = sorted([(self.cells[table], table) for table in tables])
        while len(queue) > 1:
            joined = self._join(heapq.heappop(queue)[1], heapq.heappop(queue)[1])
            heapq.heappush(queue, (self.cells[joined], joined))

    def _join(self, left: int, right: int) -> int:
        joined = len(self.axes)
        axes = []
        for node in self.axes[left] | self.axes[right]:
            holders = self._holders[node]
            holders.discard(left)
            holders.discard(right)
            if holders or node in self.outline.kept:
                holders.add(joined)
                axes.append(node)
        self.pairs.append((left, right))
        self.axes.append(frozenset(axes))
        self.cells.append(self.cells_of(axes))
        return joined
