"""Forward sampling: each child is drawn after its parents, which is exact where nothing weighs the worlds.

Henrion 1988, "Propagating uncertainty in Bayesian networks by probabilistic logic sampling".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, arrows, by_level, depths
from pdecm.compiler.ir.graph import Factor, Graph, Link
from pdecm.compiler.ir.supports import Merge
from pdecm.runtime.approximate.ground.factor_kinds import families, split_functions
from pdecm.runtime.planner.budget import budget_in_force

Positions = NDArray[np.integer[Any]]  # [node or row, world], in any type that holds them
# From rows, and their parents' values. The generator is named in quotes, or each survey would load numpy.random.
_Rule = Callable[[Ints, Sequence[Positions], "np.random.Generator"], Positions]

_BLOCK = 50_000  # values that are drawn at once, so that they stay in the cache


class ForwardSampler:
    """Of the `prob`s and aggregates of a ground graph, a generation at a time. It leaves other nodes as they are."""

    def __init__(self, graph: Graph) -> None:
        own = families(graph)
        levels = depths(len(graph.nodes.sizes), *arrows([family.nodes for family in own]))
        steps = []
        for family, rule in _rules(own):
            generations = levels[family.nodes[:, -1]]
            steps += [(generations[rows[0]], rule, rows, family.nodes[rows].T) for rows in by_level(generations)]
        self._steps = [step[1:] for step in sorted(steps, key=lambda step: step[0])]

    def fill(self, values: Positions, rng: np.random.Generator, block: int = _BLOCK) -> None:
        """[node, world]. It is quickest with the worlds of a node next to each other, in a narrow type."""
        length = max(block // max(values.shape[1], 1), 1)
        budget = budget_in_force()
        for rule, rows, nodes in self._steps:
            budget.check()
            for first in range(0, len(rows), length):
                *parents, children = nodes[:, first : first + length]
                given = [values[own] for own in parents] or [np.zeros((1, values.shape[1]), values.dtype)]
                values[children] = rule(rows[first : first + length], given, rng)

    def completed(self, worlds: Ints, rng: np.random.Generator) -> Ints:
        """[world, node], in place."""
        self.fill(worlds.T, rng, worlds.size)
        return worlds


def _rules(own: Sequence[Factor | Link]) -> Iterator[tuple[Factor | Link, _Rule]]:
    for family in own:
        if isinstance(family, Link):
            yield family, _merging(family.merge)
            continue
        decided, random = split_functions(family)
        if decided:
            yield decided, _look_up(decided.table.argmax(axis=-1))
        if random:
            yield random, _inversion(random.table)


def _merging(merge: Merge) -> _Rule:
    if merge.index is None:
        return lambda rows, given, rng: merge.outcome(*given)
    return _look_up(merge.index[None])


def _look_up(outcomes: Ints) -> _Rule:
    narrow = outcomes.astype(np.min_scalar_type(outcomes.max()))
    if narrow.ndim == 2 and (narrow == np.arange(narrow.shape[1])).all():
        return lambda rows, given, rng: given[0]
    return lambda rows, given, rng: narrow.take(_cells(rows, given, narrow.shape))


def _inversion(logs: Floats) -> _Rule:
    """The child's value is the first whose cumulative chance is above a uniform number."""
    reached = np.cumsum(np.exp(logs), axis=-1)
    reached /= np.maximum(reached[..., -1:], np.finfo(float).tiny)
    reached[..., -1] = 1
    *shape, size = reached.shape

    def of_two(rows: Ints, given: Sequence[Positions], rng: np.random.Generator) -> Positions:
        cells = _cells(rows, given, shape)
        return (reached.take(cells) <= rng.random((cells.shape[1], len(rows))).T).view(np.uint8)

    def by_bisection(rows: Ints, given: Sequence[Positions], rng: np.random.Generator) -> Positions:
        starts = _cells(rows, given, shape).astype(np.int64) * size
        lots = rng.random((starts.shape[1], len(rows))).T
        found = np.zeros(lots.shape, np.int64)
        for bit in reversed(range((size - 1).bit_length())):
            found += (reached.take(starts + np.minimum(found + (1 << bit), size) - 1) <= lots) * (1 << bit)
        return found

    if size != 2:
        return by_bisection
    reached = reached[..., 0].copy()
    return of_two


def _cells(rows: Ints, given: Sequence[Positions], shape: Sequence[int]) -> Positions:
    """The places in a flat table [row, value of each parent...], in the narrowest type that holds them."""
    stride = math.prod(shape[1:])
    cells = given[0].astype(np.min_scalar_type(stride))
    for values, size in zip(given[1:], shape[2:], strict=True):
        cells *= size
        np.add(cells, values, out=cells, casting="unsafe")
    return cells if shape[0] == 1 else cells + rows[:, None] * stride
