"""Reverse-mode differentiation: run the operations in order, and then pass adjoints back through them.

Griewank and Walther (2008), "Evaluating Derivatives", chapter 3.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.learning.autodiff.affine import Affine
from pdecm.runtime.learning.autodiff.expressions import Expression, Operation, fixed_values

Pullback = Callable[[Floats], Floats]


class Function:
    """An expression at many points at once. Its values have `shape` for each, and are NaN where undefined."""

    def __init__(self, expression: Expression, places: int) -> None:
        self.expression = expression
        self._places = places
        parts = _in_order(expression)
        self._leaves = [part for part in parts if isinstance(part, Affine)]
        self._operations = [part for part in parts if isinstance(part, Operation)]
        shapes: dict[Expression, tuple[int, ...]] = {leaf: leaf.shape for leaf in self._leaves}
        for each in self._operations:
            shape = np.broadcast_shapes(*{shapes[operand] for operand in each.operands})
            shapes[each] = (*shape[:-2], 1, shape[-1]) if each.sums_last_cells else shape
        self.shape = shapes[expression] or (1,)
        self.cells = max(map(math.prod, shapes.values()))  # of its largest array, for each point
        self.work = sum(math.prod(shape) for part, shape in shapes.items() if fixed_values(part) is None)
        self._fixed = {leaf: leaf.offset for leaf in self._leaves if not leaf.readings}
        self._varying = [(leaf, (1,) * (len(self.shape) - len(leaf.shape))) for leaf in self._leaves if leaf.readings]

    @cached_property
    def reads(self) -> Mask:
        """[place]: it does not depend on the others."""
        reads = np.zeros(self._places, bool)
        for leaf in self._leaves:
            leaf.mark_places(reads)
        return reads

    @property
    def columns(self) -> list[NDArray[Any]]:
        """All that tells one row from another, each [row]."""
        arrays = {id(array): array for leaf in self._leaves for array in leaf.arrays if _has_rows(array)}
        return [column for array in arrays.values() for column in array.reshape(-1, array.shape[-1])]

    @property
    def predictor(self) -> Affine | None:
        """The one linear form in each row through which it reads the parameters, if there is one."""
        if len(self._varying) != 1:
            return None
        leaf = self._varying[0][0]
        return leaf if self.cells == self.shape[-1] == math.prod(leaf.shape) and leaf.is_dense else None

    def by_predictor(self, scores: Floats, adjoint: Floats) -> tuple[Floats, Floats]:
        """Its values where the predictor has these, and the derivative by them. All are [point, row]."""
        [(leaf, padding)] = self._varying
        values = self._forward({leaf: scores.reshape(len(scores), *padding, *leaf.shape)})
        slopes = self._backward(values, adjoint).get(leaf, np.zeros(scores.shape))
        return values[self.expression].reshape(len(scores), -1), slopes.reshape(len(scores), -1)

    def take(self, rows: Ints | slice) -> Function:
        """The same function on some of its rows."""
        new: dict[Expression, Expression] = {
            leaf: leaf.mapped(lambda array: array[..., rows] if _has_rows(array) else array) for leaf in self._leaves
        }
        for each in self._operations:
            new[each] = replace(each, operands=tuple(new[operand] for operand in each.operands))
        return Function(new[self.expression], self._places)

    def at(self, points: Floats) -> Floats:
        """[point, *cells, row]. An axis along which nothing changes may have length 1."""
        return self.with_pullback(points)[0]

    def with_pullback(self, points: Floats) -> tuple[Floats, Pullback]:
        """Also the map from a derivative by the values, to which they broadcast, to that by the points."""
        count = len(points)
        with np.errstate(all="ignore"):
            values = self._forward(
                {leaf: leaf.at(points).reshape(count, *pad, *leaf.shape) for leaf, pad in self._varying}
            )
        result = values[self.expression]
        if not self._varying:
            result = np.broadcast_to(result, (count, *self.shape))

        def pullback(adjoint: Floats) -> Floats:
            gradient = np.zeros((count, self._places))
            with np.errstate(all="ignore"):
                for leaf, own in self._backward(values, adjoint).items() if self._varying else ():
                    if isinstance(leaf, Affine):
                        leaf.pull(own, gradient)
            return gradient

        return result, pullback

    def _forward(self, values: dict[Expression, Floats]) -> dict[Expression, Floats]:
        """Of all its parts, from those of the leaves that vary."""
        values.update(self._fixed.items())
        for each in self._operations:
            values[each] = each.function([values[operand] for operand in each.operands])
        return values

    def _backward(self, values: dict[Expression, Floats], adjoint: Floats) -> dict[Expression, Floats]:
        """The adjoints of the leaves."""
        adjoints = {self.expression: _fitted(adjoint, values[self.expression].shape)}
        for each in reversed(self._operations):
            if each.slope is None or (own := adjoints.pop(each, None)) is None:
                continue
            operands = [values[operand] for operand in each.operands]
            for place, operand in enumerate(each.operands):
                if fixed_values(operand) is None:
                    share = own * each.slope(place, operands, values[each])
                    if not math.isfinite(share.sum()):  # a branch that is not taken may have no slope
                        share = np.where(own == 0, 0.0, share)
                    share = _fitted(share, operands[place].shape)
                    adjoints[operand] = adjoints[operand] + share if operand in adjoints else share
        return adjoints


def _in_order(root: Expression) -> list[Expression]:
    """Each part once, after its operands."""
    done: dict[Expression, None] = {}
    pending = [root]
    while pending:
        if waiting := [operand for operand in pending[-1].operands if operand not in done]:
            pending += waiting
        else:
            done[pending.pop()] = None
    return list(done)


def _has_rows(array: NDArray[Any]) -> bool:
    return array.ndim > 0 and array.shape[-1] > 1


def _fitted(adjoint: Floats, shape: tuple[int, ...]) -> Floats:
    """Summed over the axes along which values of this shape were broadcast."""
    if adjoint.shape == shape:
        return adjoint
    adjoint = np.broadcast_to(adjoint, np.broadcast_shapes(adjoint.shape, shape))
    return np.asarray(adjoint.sum(tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True))
