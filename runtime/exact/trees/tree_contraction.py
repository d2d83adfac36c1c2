"""A whole contraction tree as one step of the tape.

Backwards, a sum passes down the derivative by each table, which is a product like any other. A maximum passes down the
best world.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.contraction import reduced
from pdecm.runtime.exact.tape import LazyTable
from pdecm.runtime.exact.trees.contraction_tree import ContractionTree
from pdecm.runtime.exact.trees.leaves import Leaf
from pdecm.runtime.exact.trees.pruning import Scope
from pdecm.runtime.exact.trees.slicing import held_cells
from pdecm.runtime.exact.trees.steps import steps_of
from pdecm.runtime.exact.trees.tensors import Tensor, product
from pdecm.runtime.planner.budget import budget_in_force

Values = dict[int, int]  # of some nodes
Sides = list[tuple[Tensor, Tensor]]  # the matrices that each step multiplied


class TreeContraction(LazyTable):
    """One row, on `axes`: the nodes that are kept. The tree numbers the nodes in its own way, as `axes` does."""

    slowness = 1.0

    def __init__(self, leaves: Sequence[Leaf], tree: ContractionTree) -> None:
        self._leaves = leaves
        self._tree = tree
        self._steps, self.axes = steps_of(tree)
        inputs = dict.fromkeys(part.table for leaf in leaves for part in leaf.parts)
        super().__init__((1, *(tree.outline.sizes[node] for node in self.axes)), list(inputs), tree.work)
        self._sides: Sides | None = None  # of the forward pass, where it has one slice and a backward pass follows
        self._best_slice: Values = {}
        self._held = held_cells(tree, self.is_probed)
        if self.is_probed and not tree.sliced:
            self.index_cells = self._held * (1 + self.has_utility)

    @property
    def scratch(self) -> float:
        return 0 if self.index_cells else self._held

    def forward(self) -> None:
        tensors = self._tensors()
        total: Tensor | None = None
        for values in self._slices():
            self._sides = [] if self.is_probed and not values else None
            root = self._contracted(tensors, values, self._sides)
            if self._tree.outline.reduce == "max" and (total is None or root.logs().max() > total.values.max()):
                self._best_slice = values
            total = Tensor(root.logs(), root.utility) if total is None else self._merged(total, root)
        assert total is not None
        self.weight = total.values.reshape(self.shape)
        self.utility = None if total.utility is None else total.utility.reshape(self.shape)

    def backward(self, expected: Floats) -> None:
        tensors = self._tensors() if self._sides is None else []
        counts = {number: np.zeros(leaf.shape) for number, leaf in enumerate(self._leaves) if leaf.is_probed}
        is_sum = self._tree.outline.reduce == "sum"
        slope = Tensor(np.where(expected > 0, np.log(expected) - self.weight, -np.inf))
        for values in self._slices() if is_sum else [self._best_slice]:
            sides, self._sides = self._sides, None
            if sides is None:
                self._contracted(tensors, values, sides := [])
            if is_sum:
                for number, own in self._leaf_counts(sides, slope) if sides else [(0, expected[0])]:
                    counts[number][self._index(number, values)] += own
            else:  # only a maximum that keeps no node is part of ln Z
                world = self._best_world(sides, values)
                for number, own in counts.items():
                    own[self._index(number, world)] = expected.item()
        for number, own in counts.items():
            self._leaves[number].receive(own)

    def _tensors(self) -> list[Tensor]:
        tensors = [leaf.tensor() for leaf in self._leaves]
        return [each.centred() for each in tensors] if self._tree.outline.reduce == "sum" else tensors

    def _slices(self) -> Iterator[Values]:
        sliced = self._tree.sliced
        for values in itertools.product(*(range(self._tree.outline.sizes[node]) for node in sliced)):
            yield dict(zip(sliced, values, strict=True))

    def _index(self, leaf: int, values: Values) -> tuple[int | slice, ...]:
        return tuple([values.get(node, slice(None)) for node in self._tree.outline.scopes[leaf]])

    def _contracted(self, leaves: Sequence[Tensor], values: Values, sides: Sides | None) -> Tensor:
        """One slice. The matrices of its steps are added to `sides`."""
        budget = budget_in_force()
        tables = dict(enumerate(leaves))
        for number, leaf in enumerate(leaves if values else ()):
            tables[number] = leaf.viewed(itemgetter((*self._index(number, values), ...)))
        for result, step in enumerate(self._steps, len(leaves)):
            budget.check()
            large = tables.pop(step.tables[0]).viewed(step.sides[0].folded)
            small = tables.pop(step.tables[1]).viewed(step.sides[1].folded)
            made = product(large, small, self._tree.outline.reduce, step.result.is_batch_last)
            tables[result] = made.viewed(step.result.in_memory)
            if sides is not None:
                sides.append((_weights(large), _weights(small)))
        return tables.popitem()[1]

    def _merged(self, total: Tensor, root: Tensor) -> Tensor:
        both = np.stack([total.values.ravel(), root.logs().ravel()], axis=1)
        logs, shares = reduced(both, self._tree.outline.reduce, self.has_utility)
        if total.utility is None or root.utility is None:
            return Tensor(logs)
        return Tensor(logs, shares[:, 0] * total.utility.ravel() + shares[:, 1] * root.utility.ravel())

    @cached_property
    def _is_wanted(self) -> list[bool]:
        """For each table, whether some leaf below it wants its counts."""
        wanted = [leaf.is_probed for leaf in self._leaves]
        for left, right in self._tree.pairs:
            wanted.append(wanted[left] or wanted[right])
        return wanted

    def _leaf_counts(self, sides: Sides, slope: Tensor) -> Iterator[tuple[int, Floats]]:
        """A table's counts are its weights times the derivative by them."""
        budget = budget_in_force()
        first = len(self._leaves)
        slopes = {first + len(sides) - 1: slope}
        for step in reversed(self._steps):
            large, small = sides.pop()
            if (found := slopes.pop(first + len(sides), None)) is None:
                continue
            budget.check()
            above = found.viewed(step.result.as_matrices)
            for table, folding, own, other in zip(step.tables, step.sides, (large, small), (small, large), strict=True):
                if self._is_wanted[table]:
                    outer = above if own is large else above.viewed(np.matrix_transpose)
                    below = product(outer, other.viewed(np.matrix_transpose), "sum", folding.is_batch_last)
                    if table >= first:
                        slopes[table] = below.viewed(folding.unfolded)
                    else:
                        yield table, folding.unfolded(np.exp(below.logs() + own.logs()))

    def _best_world(self, sides: Sides, values: Values) -> Values:
        world = dict(values)
        sizes = self._tree.outline.sizes

        def place(nodes: Scope) -> int:
            number = 0
            for node in nodes:
                number = number * sizes[node] + world[node]
            return number

        for step, (large, small) in zip(self._steps[::-1], sides[::-1], strict=True):
            batch, gone, own = step.sides[0].groups
            row = place(batch)
            logs = large.values[row, :, place(own)] + small.values[row, :, place(step.sides[1].groups[2])]
            best = int(logs.argmax())
            for node in reversed(gone):
                best, world[node] = divmod(best, sizes[node])
        return world


def _weights(tensor: Tensor) -> Tensor:
    """Utilities play no part on the way back."""
    return Tensor(tensor.values, None, tensor.scale, tensor.reach)
