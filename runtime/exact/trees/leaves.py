"""The tables that a contraction tree begins with: rows of the tape's tables, pruned, with small ones multiplied in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.tape import LazyTable, Tape
from pdecm.runtime.exact.trees.pruning import Scope, narrowed, possible_values, telling_axes
from pdecm.runtime.exact.trees.tensors import Tensor

Row = tuple[LazyTable, int, Scope]


class Part(Struct, frozen=True, eq=False):
    """One row of a table, on the values that are possible, and without the axes that make no difference."""

    table: LazyTable
    row: int
    nodes: Scope  # of the whole row
    values: Mapping[int, Ints]  # that are left, of the nodes that have lost some
    scope: Scope

    def read(self, array: Floats) -> Floats:
        cells = narrowed(array[self.row], self.nodes, self.values)
        if len(self.scope) < len(self.nodes):
            cells = cells[tuple([slice(None) if node in self.scope else 0 for node in self.nodes])]
        return cells

    def receive(self, expected: Floats) -> None:
        """A table that wants its counts has lost only axes with one value."""
        shape = self.table.shape[1:]
        if any(node in self.values for node in self.nodes):
            places = [self.values.get(node, range(size)) for node, size in zip(self.nodes, shape, strict=True)]
            whole = np.zeros(shape)
            whole[np.ix_(*places)] = expected.reshape([len(each) for each in places])
            expected = whole
        self.table.receive(expected.reshape(shape), self.row)


class Leaf(Struct, frozen=True, eq=False):
    """The product of its parts. Each is on the whole scope, or on at most one node of it."""

    scope: Scope
    shape: tuple[int, ...]
    parts: list[Part]

    def tensor(self) -> Tensor:
        """In logarithms."""
        logs = np.zeros(self.shape)
        utility = None
        for part in self.parts:
            shape = self._shape_of(part)
            logs += part.read(part.table.weight).reshape(shape)
            if part.table.utility is not None:
                utility = np.zeros(self.shape) if utility is None else utility
                utility += part.read(part.table.utility).reshape(shape)
        return Tensor(logs, utility)

    @property
    def is_probed(self) -> bool:
        return any(part.table.is_probed for part in self.parts)

    def receive(self, expected: Floats) -> None:
        for part in self.parts:
            if part.table.is_probed:
                others = tuple([axis for axis, node in enumerate(self.scope) if node not in part.scope])
                part.receive(expected.sum(others))

    def _shape_of(self, part: Part) -> list[int]:
        return [size if node in part.scope else 1 for node, size in zip(self.scope, self.shape, strict=True)]


def leaves_of(tape: Tape, rows: Sequence[Row], nodes: Collection[int], sizes: Sequence[int]) -> list[Leaf]:
    """For eliminating `nodes`. Each of those that has a choice of values is in two leaves or more."""
    weights = [weight if (weight := tape.peek(table)) is None else weight[row] for table, row, _ in rows]
    seen = ((scope, weight) for (_, _, scope), weight in zip(rows, weights, strict=True) if weight is not None)
    values = possible_values(seen, nodes)
    left = {node: len(values[node]) if node in values else sizes[node] for _, _, scope in rows for node in scope}
    parts = []
    for (table, row, named), weight in zip(rows, weights, strict=True):
        scope = tuple([node for node in named if left[node] > 1 or node not in nodes])
        if len(scope) > 1 and weight is not None and not (table.is_probed or table.has_utility):
            telling = telling_axes(narrowed(weight, named, values))
            scope = tuple([node for axis, node in enumerate(named) if axis in telling or node not in nodes])
        parts.append(Part(table, row, named, values, scope))
    return _gathered(parts, {node: size for node, size in left.items() if size > 1 or node not in nodes}, nodes)


def _gathered(parts: Sequence[Part], sizes: Mapping[int, int], nodes: Collection[int]) -> list[Leaf]:
    """Two at least. A part on one node joins the smallest leaf that has it, and one on none the last leaf."""
    leaves = [Leaf(part.scope, tuple([sizes[node] for node in part.scope]), [part]) for part in parts if part.scope[1:]]
    counts = Counter([node for leaf in leaves for node in leaf.scope])
    for node, size in sizes.items():
        leaves += [Leaf((node,), (size,), []) for _ in range(counts[node], 2 if node in nodes else 1)]
    homes: dict[Scope, Leaf] = {
        (node,): leaf for leaf in sorted(leaves, key=_rank, reverse=True) for node in leaf.scope
    }
    homes[()] = Leaf((), (), [])
    for part in parts:
        if len(part.scope) <= 1:
            homes[part.scope].parts.append(part)
    return [*(leaves or [Leaf((), (), [])]), homes[()]]


def _rank(leaf: Leaf) -> int:
    return len(leaf.scope)
