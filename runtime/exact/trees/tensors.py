"""Tables in the linear domain, with one scale each, and their products. Logarithms serve where those could underflow.

A table carries bounds on its cells that are not zero, and a product's follow from its factors'. So most products need
no look at the cells, and yet none can underflow or overflow.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.contraction import Contraction, Operand, Reduce
from pdecm.runtime.exact.matrix_contraction import MATMUL_SIDE, MatrixContraction
from pdecm.runtime.exact.tape import Given, LazyTable, ratio

_SAFE = 620.0  # floats reach exp(708) either way; the rest is room for a utility
_LOOSE = 150.0  # a reach past which a small table's is measured
_CACHED_CELLS = 1 << 15
_LONG_RUN = 64  # neighbouring cells, that numpy copies at full speed


class Tensor(Struct):
    """Its weights are `values` times exp(`scale`), or with no scale exp(`values`)."""

    values: Floats
    utility: Floats | None = None  # expected, given each cell
    scale: float | None = None
    reach: float = math.inf  # with a scale: |ln| of no value but zero is more

    def logs(self) -> Floats:
        return self.values if self.scale is None else np.log(self.values) + self.scale

    def viewed(self, view: Callable[[Floats], Floats]) -> Tensor:
        """Some of its cells, or all in another order."""
        return Tensor(view(self.values), None if self.utility is None else view(self.utility), self.scale, self.reach)

    def centred(self) -> Tensor:
        """In the linear domain with the least reach, if its weights fit there."""
        values = self.values
        zero = -np.inf if self.scale is None else 0.0
        high = float(values.max())
        if high == zero:
            return Tensor(np.zeros(values.shape), self.utility, 0.0, 0.0)
        if (low := float(values.min())) == zero:
            low = float(np.where(values > zero, values, high).min())
        if self.scale is not None:
            high = math.log(high)
            low = math.log(low)
        shift = round((high + low) / 2)
        reach = max(high - shift, shift - low)
        if self.scale is not None:
            return Tensor(values * math.exp(-shift), self.utility, self.scale + shift, reach)
        return Tensor(np.exp(values - shift), self.utility, float(shift), reach) if reach < _SAFE / 2 else self


def product(left: Tensor, right: Tensor, reduce: Reduce, is_batch_last: bool) -> Tensor:
    """[batch, right's own, left's own], from two of [batch, eliminated, own].

    With `is_batch_last`, that axis is the last in memory, as suits many small matrices.
    """
    has_utility = left.utility is not None or right.utility is not None
    if reduce == "max":
        if has_utility:
            return _in_logs(left, right, reduce)
        return Tensor(_max_plus(left.logs(), right.logs(), is_batch_last))
    spread = math.log(left.values.shape[1])
    if right.reach > _LOOSE and right.values.size <= _CACHED_CELLS:  # which spares a later look at a large table
        right = right.centred()
    if left.reach + right.reach + spread > (_LOOSE if left.values.size <= _CACHED_CELLS else _SAFE):
        left = left.centred()
    if left.reach + right.reach + spread > _SAFE:
        right = right.centred()
    reach = left.reach + right.reach + spread
    if reach > _SAFE or left.scale is None or right.scale is None:
        return _in_logs(left, right, reduce)
    values = _matmul(left.values, right.values, is_batch_last)
    utility = None
    if has_utility:
        utility = np.zeros_like(values)
        if left.utility is not None:
            utility += _matmul(left.values * left.utility, right.values, is_batch_last)
        if right.utility is not None:
            utility += _matmul(left.values, right.values * right.utility, is_batch_last)
        utility = ratio(utility, values)
    return Tensor(values, utility, left.scale + right.scale, reach)


def _matmul(left: Floats, right: Floats, is_batch_last: bool) -> Floats:
    if is_batch_last:
        last: Floats = np.einsum("kmb,knb->nmb", left.transpose(1, 2, 0), right.transpose(1, 2, 0), order="C")
        return last.transpose(2, 0, 1)
    return right.mT * left if left.shape[1] == 1 else right.mT @ left


def _max_plus(left: Floats, right: Floats, is_batch_last: bool) -> Floats:
    """In windows that stay in the cache. Both become [eliminated, three axes of the result in memory's order]."""
    if is_batch_last:
        sides = left.transpose(1, 2, 0)[:, None], right.transpose(1, 2, 0)[:, :, None]
    else:
        sides = left.transpose(1, 0, 2)[:, :, None], right.transpose(1, 0, 2)[..., None]
    shape = tuple(map(max, sides[0].shape, sides[1].shape))
    if math.prod(shape) <= _CACHED_CELLS:
        result: Floats = (sides[0] + sides[1]).max(0)
    else:
        result = np.full(shape[1:], -np.inf)
        first, second = (np.broadcast_to(side, shape) for side in sides)
        for window in _windows(shape):
            part = result[window[1:]]
            np.maximum(part, (first[window] + second[window]).max(0), out=part)
    return result.transpose(2, 0, 1) if is_batch_last else result


def _windows(shape: Sequence[int]) -> itertools.product[tuple[slice, ...]]:
    """Long in the last axis, for numpy's inner loop, and then in the first, which is reduced."""
    steps = [1, 1, 1, min(shape[3], _CACHED_CELLS // min(shape[0], MATMUL_SIDE))]
    for axis in 0, 2, 1:
        steps[axis] = max(1, min(shape[axis], _CACHED_CELLS // math.prod(steps)))
    cuts = (
        [slice(start, start + step) for start in range(0, size, step)] for size, step in zip(shape, steps, strict=True)
    )
    return itertools.product(*cuts)


def _in_logs(left: Tensor, right: Tensor, reduce: Reduce) -> Tensor:
    batch, eliminated, own = left.values.shape
    sizes = eliminated, right.values.shape[2], own
    rows = np.arange(batch)
    first, second = (
        Operand(Given(batch, side.logs(), side.utility), rows, (0, axis)) for side, axis in ((left, 2), (right, 1))
    )
    step: LazyTable = Contraction([first, second], batch, sizes, reduce)
    if reduce == "sum" and min(sizes) >= MATMUL_SIDE and math.prod(sizes) * batch > crossovers.MATMUL_CELLS:
        step = MatrixContraction(first, second, batch, sizes)
    step.forward()
    return Tensor(step.weight, step.utility)


def transposed(array: Floats, shape: Sequence[int], order: Sequence[int]) -> Floats:
    """The cells of an array of that shape, with its axes in this order."""
    view = array.reshape(shape).transpose(order)
    if view.size <= crossovers.GATHERED_CELLS or not array.flags.c_contiguous:
        return view
    run = 1
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if stride != run * view.itemsize:
            break
        run *= size
    if run >= min(_LONG_RUN, view.size):
        return np.ascontiguousarray(view)
    # numpy would copy a few cells at a time. One list of places serves for every block of the last axes.
    cut = view.ndim - 1
    while cut and math.prod(view.shape[cut - 1 :]) <= crossovers.GATHERED_CELLS:
        cut -= 1
    starts = _places(view, slice(cut))
    places = _places(view, slice(cut, None))
    flat = array.reshape(-1)
    result = np.empty((len(starts), len(places)))
    for block in np.argsort(starts).tolist():  # in the order of memory, since neighbours share lines of the cache
        flat[starts[block] :].take(places, out=result[block], mode="wrap")
    return result


def _places(view: Floats, axes: slice) -> Ints:
    """In memory, of the cells that differ from the first in these axes alone."""
    places = np.zeros(1, np.int64)
    for size, stride in zip(view.shape[axes][::-1], view.strides[axes][::-1], strict=True):
        places = (np.arange(size)[:, None] * (stride // view.itemsize) + places).ravel()
    return places
