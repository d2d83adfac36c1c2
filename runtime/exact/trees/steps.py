"""Each pair of a contraction tree as a product of matrices: which axes of its two tables go where."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.trees.contraction_tree import ContractionTree
from pdecm.runtime.exact.trees.pruning import Scope
from pdecm.runtime.exact.trees.tensors import transposed

_FEW = 8  # matrices, for which numpy's cost of beginning each does not matter
_SMALL_PRODUCT = 256  # products of cells, that take less time than beginning a `matmul`


class Folding(Struct, frozen=True):
    """How a table becomes a batch of matrices, and back."""

    axes: Scope  # in the table's memory
    folded_axes: Scope  # in the matrices'
    groups: tuple[Scope, Scope, Scope]  # the nodes of the batch, the rows and the columns
    sizes: Sequence[int]  # of every node
    is_batch_last: bool

    def folded(self, array: Floats) -> Floats:
        size = self.sizes.__getitem__
        moved = transposed(array, [*map(size, self.axes)], [*map(self.axes.index, self.folded_axes)])
        return self.as_matrices(moved)

    def unfolded(self, matrices: Floats) -> Floats:
        size = self.sizes.__getitem__
        order = [*map(self.folded_axes.index, self.axes)]
        moved = transposed(self.in_memory(matrices), [*map(size, self.folded_axes)], order)
        return moved.reshape([*map(size, self.axes)])

    def as_matrices(self, array: Floats) -> Floats:
        batch, rows, columns = [math.prod(map(self.sizes.__getitem__, group)) for group in self.groups]
        if self.is_batch_last:
            return array.reshape(rows, columns, batch).transpose(2, 0, 1)
        return array.reshape(batch, rows, columns)

    def in_memory(self, matrices: Floats) -> Floats:
        return matrices.transpose(1, 2, 0) if self.is_batch_last else matrices


class Step(Struct, frozen=True):
    tables: tuple[int, int]  # the larger first
    sides: tuple[Folding, Folding]  # whose rows are the nodes that the step eliminates
    result: Folding


def steps_of(tree: ContractionTree) -> tuple[list[Step], Scope]:
    """And the axes of the root. The larger table's axes keep their order, so that it is copied in long runs."""
    sizes = tree.outline.sizes
    layouts = [tuple([node for node in scope if node not in tree.sliced]) for scope in tree.outline.scopes]
    steps = []
    for result, (large, small) in enumerate(tree.pairs, len(layouts)):
        if tree.cells[large] < tree.cells[small]:
            large, small = small, large
        shared = tree.axes[small]
        left = tree.axes[result]
        batch = tuple([node for node in layouts[large] if node in shared and node in left])
        gone = tuple([node for node in layouts[large] if node not in left])
        own = tuple([node for node in layouts[large] if node not in shared])
        other = tuple([node for node in layouts[small] if node not in tree.axes[large]])
        count = tree.cells_of(batch)
        is_last = count > _FEW and count > tree.cells_of(own)
        if is_last and tree.outline.reduce == "sum":
            is_last = tree.cells_of(gone + own + other) <= _SMALL_PRODUCT
        foldings = []
        for table, rows, columns in (large, gone, own), (small, gone, other), (result, other, own):
            folded = rows + columns + batch if is_last else batch + rows + columns
            axes = folded if table == result else layouts[table]
            foldings.append(Folding(axes, folded, (batch, rows, columns), sizes, is_last))
        layouts.append(foldings[2].axes)
        steps.append(Step((large, small), (foldings[0], foldings[1]), foldings[2]))
    return steps, layouts[-1]
