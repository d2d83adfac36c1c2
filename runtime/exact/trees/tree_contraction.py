"""A whole contraction tree as one step of the tape.

Backwards, a sum passes down the derivative by each table, which is a product like any other. A maximum passes down the
best world.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.contraction import reduced
from pdecm.runtime.exact.tape import LazyTable
from pdecm.runtime.exact.trees.contraction_tree import ContractionTree, passes
from pdecm.runtime.exact.trees.leaves import Leaf
from pdecm.runtime.exact.trees.pruning import Scope
from pdecm.runtime.exact.trees.slicing import held_cells
from pdecm.runtime.exact.trees.steps import steps_of
from pdecm.runtime.exact.trees.tensors import Tensor, product
from pdecm.runtime.planner.budget import budget_in_force

Values = dict[int, int]  # of some nodes
Counts = dict[int, Floats]  # of the leaves that want theirs
Sides = list[tuple[Tensor, Tensor]]  # the matrices that each step multiplied

_LEAF_WORK = 4  # for each cell of a leaf, which is put together from logarithms
_STEP_CELLS = 500  # that the Python objects of a leaf and its step take


class TreeContraction(LazyTable):
    """One row, on `axes`: the nodes that are kept. The tree numbers the nodes in its own way, as `axes` does."""

    def __init__(self, leaves: Sequence[Leaf], tree: ContractionTree) -> None:
        self._leaves = leaves
        self._tree = tree
        self._steps, self.axes = steps_of(tree)
        inputs = dict.fromkeys(part.table for leaf in leaves for part in leaf.parts)
        super().__init__((1, *(tree.outline.sizes[node] for node in self.axes)), list(inputs))
        leaf_cells = sum(tree.cells[: len(leaves)])
        self.work = passes(tree.outline.reduce, self.is_probed) * (tree.work + _LEAF_WORK * leaf_cells)
        self.slowness = 1.2 / (1 + self.is_probed)  # its work has the backward pass in it already
        self.index_cells = lasting_cells(leaves)
        self._counts: Counts = {}

    @property
    def scratch(self) -> float:
        return held_cells(self._tree, self.is_probed)

    def forward(self) -> None:
        """A root that is one number is counted at once, while each slice's tables are at hand."""
        tensors = self._tensors()
        self._counts = {} if self.axes else self._no_counts()
        total: Tensor | None = None
        for values in self._slices():
            sides: Sides | None = [] if self._counts else None
            total, earlier_share = self._merged(total, self._contracted(tensors, values, sides))
            if sides is not None and total.values.item() > -np.inf:
                for own in self._counts.values() if values else ():
                    own *= earlier_share
                if self._tree.outline.reduce == "sum":
                    self._count(self._counts, sides, values, Tensor(-total.values))
                elif not earlier_share:
                    world = self._best_world(sides, values)
                    for number, own in self._counts.items():
                        own[self._index(number, world)] = 1
        assert total is not None
        self.weight = total.values.reshape(self.shape)
        self.utility = None if total.utility is None else total.utility.reshape(self.shape)

    def backward(self, expected: Floats) -> None:
        if self.axes:  # then it is a sum, since a maximum that keeps nodes is no part of ln Z
            counts = self._no_counts()
            tensors = self._tensors()
            slope = Tensor(np.where(expected > 0, np.log(expected) - self.weight, -np.inf))
            for values in self._slices():
                self._contracted(tensors, values, sides := Sides())
                self._count(counts, sides, values, slope)
        else:
            counts = {number: own * expected.item() for number, own in self._counts.items()}
        for number, own in counts.items():
            self._leaves[number].receive(own)

    def _no_counts(self) -> Counts:
        return {number: np.zeros(leaf.shape) for number, leaf in enumerate(self._leaves) if self._is_wanted[number]}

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

    def _merged(self, total: Tensor | None, root: Tensor) -> tuple[Tensor, float]:
        """With one more slice, in logarithms; and the share that the earlier slices have of its first cell."""
        if total is None:
            return Tensor(root.logs(), root.utility), 0.0
        both = np.stack([total.values.ravel(), root.logs().ravel()], axis=1)
        logs, shares = reduced(both, self._tree.outline.reduce, True)
        utility = None
        if total.utility is not None and root.utility is not None:
            utility = shares[:, 0] * total.utility.ravel() + shares[:, 1] * root.utility.ravel()
        return Tensor(logs, utility), float(shares[0, 0])

    @cached_property
    def _is_wanted(self) -> list[bool]:
        """For each table, whether some leaf below it wants its counts."""
        wanted = [leaf.is_probed for leaf in self._leaves]
        for left, right in self._tree.pairs:
            wanted.append(wanted[left] or wanted[right])
        return wanted

    def _count(self, counts: Counts, sides: Sides, values: Values, slope: Tensor) -> None:
        """Add those of one slice. A table's counts are its weights times the derivative by them."""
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
                        counts[table][self._index(table, values)] += folding.unfolded(np.exp(below.logs() + own.logs()))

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


def lasting_cells(leaves: Sequence[Leaf]) -> int:
    """Of the counts and the Python objects, which no slicing makes fewer."""
    return sum(_STEP_CELLS + 2 * math.prod(leaf.shape) for leaf in leaves)


def _weights(tensor: Tensor) -> Tensor:
    """Utilities play no part on the way back."""
    return Tensor(tensor.values, None, tensor.scale, tensor.reach)
