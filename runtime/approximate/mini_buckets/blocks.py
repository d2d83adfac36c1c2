"""Sums of tables with many short axes. Numpy is slow along a short last axis, so the last few are taken as one."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Ints

Table = NDArray[np.floating[Any]]

FLOOR = -1e30  # stands for ln 0 where that is subtracted, or multiplied by 0

_BLOCK = 64  # cells, at least
_LONGEST_BLOCK = 1_024
_SMALL = 2_048  # cells of a table that needs no such care


def add_into(total: Table, part: Table, present: tuple[bool, ...]) -> None:
    """`part` has the axes of `total` that are `present`, in any shape."""
    cut = _cut(total.shape, present)
    own = [size if has else 1 for size, has in zip(total.shape, present, strict=True)]
    if cut is None:
        total += part.reshape(own)
        return
    blocked = total.reshape(*total.shape[:cut], -1)
    blocked += part.reshape(*own[:cut], -1).take(_cells(total.shape[cut:], present[cut:]), axis=-1)


def summed_onto(total: Table, present: tuple[bool, ...]) -> Table:
    """The sum over the axes that are not `present`, flattened."""
    cut = _cut(total.shape, present)
    if cut is not None:
        cells = _cells(total.shape[cut:], present[cut:])
        total = total.reshape(*total.shape[:cut], -1)
    absent = tuple(axis for axis, has in enumerate(present[:cut]) if not has)
    total = total.sum(absent) if absent else total
    if cut is not None:
        total = total.reshape(-1, len(cells)) @ (cells[:, None] == np.arange(cells[-1] + 1)).astype(total.dtype)
    return total.ravel()


def maximised_onto(total: Table, present: tuple[bool, ...]) -> Table:
    return np.ravel(total.max(tuple(axis for axis, has in enumerate(present) if not has)))


def _cut(shape: tuple[int, ...], present: tuple[bool, ...]) -> int | None:
    """The first axis of the block, if one is of use."""
    if math.prod(shape) <= _SMALL:
        return None
    cut = len(shape) - 1
    while math.prod(shape[cut:]) < _BLOCK:
        cut -= 1
    return None if len(set(present[cut:])) == 1 or math.prod(shape[cut:]) > _LONGEST_BLOCK else cut


@lru_cache(maxsize=4_096)
def _cells(shape: tuple[int, ...], present: tuple[bool, ...]) -> Ints:
    """For each cell of a block, that of the part."""
    own = [size if has else 1 for size, has in zip(shape, present, strict=True)]
    return np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape).ravel()
