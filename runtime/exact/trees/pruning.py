"""What the zeros and the constant axes of a network's tables leave of it.

A value that some table allows with no value of its other nodes cannot occur: arc consistency. Mackworth (1977),
"Consistency in networks of relations".
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, Mask

Scope = tuple[int, ...]


def possible_values(tables: Iterable[tuple[Scope, Floats]], nodes: Collection[int]) -> dict[int, Ints]:
    """The values that are left, for those of `nodes` that lose any. Each keeps one, even if no world is possible."""
    scopes: list[Scope] = []
    allowed: list[Mask] = []
    for scope, weights in tables:  # only a table with a zero can rule a value out
        if scope and np.count_nonzero(possible := weights > -np.inf) < possible.size:
            scopes.append(scope)
            allowed.append(possible)
    tables_on: dict[int, list[int]] = {}
    for number, scope in enumerate(scopes):
        for node in scope:
            tables_on.setdefault(node, []).append(number)
    values: dict[int, Ints] = {}
    pending = deque(range(len(scopes)))
    is_pending = [True] * len(scopes)
    while pending:
        number = pending.popleft()
        scope = scopes[number]
        left = narrowed(allowed[number], scope, values)
        if 0 < len((cells := left.nonzero())[0]) < left.size:
            for node, size, met in zip(scope, left.shape, cells, strict=True):
                if size > 1 and node in nodes and len(kept := np.bincount(met).nonzero()[0]) < size:
                    values[node] = values[node][kept] if node in values else kept
                    for other in tables_on[node]:
                        if not is_pending[other]:
                            is_pending[other] = True
                            pending.append(other)
        is_pending[number] = False
    return values


def narrowed(table: NDArray[Any], scope: Scope, values: Mapping[int, Ints]) -> NDArray[Any]:
    for axis, node in enumerate(scope):
        if node in values:
            table = table.take(values[node], axis)
    return table


def telling_axes(table: Floats) -> list[int]:
    """Those along which the table is not constant."""
    if table.size == 1:
        return []
    flat = table.ravel()
    axes = []
    stride = flat.size
    for axis, size in enumerate(table.shape):
        stride //= size
        if size > 1 and (flat[0] != flat[stride] or _varies(flat.reshape(-1, size, stride))):
            axes.append(axis)
    return axes


def _varies(table: Floats) -> bool:
    return bool((table[:, 1:] != table[:, :1]).any())
