"""A ground graph as two layers, if it is one: independent causes, and maxima of what each of them sets off.

The graph says nothing of how a gate was written, so the trials of a formula, PRVs such as `Fires(C, S)` under `any`,
and `Fault(C) and Trigger(C, S)` come to the same. What hangs on one cause or on one gate is summed into it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, joined
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.structure.maxima import Maxima

_MOST_VALUES = 12  # of any node
_DEEPEST = 6  # generations below a cause or a gate


class TwoLayers(Struct, frozen=True, eq=False):
    """Rows are padded to one length with impossible values. Level 0 of a gate is that at which nothing fired."""

    constant: float  # ln weight
    causes: Ints  # their nodes, ascending
    priors: Floats  # [cause, value]: ln weights
    gates: list[Floats]  # the ln weight of each level, up to the highest that is possible
    sources: Ints  # the cause of each trial
    targets: Ints  # its gate
    chances: Floats  # [trial, value of the cause, level]


class _Rows(Struct, frozen=True, eq=False):
    has_child: bool
    nodes: Ints
    logs: Floats

    def take(self, chosen: Mask) -> _Rows:
        return self if chosen.all() else _Rows(self.has_child, self.nodes[chosen], self.logs[chosen])


def two_layers(graph: Graph, wanted: Mask) -> TwoLayers | None:
    """None unless the graph has that form, with all that is `wanted` among the causes. It must have no barren node."""
    maxima = Maxima(graph)
    stacks = _stacked(graph)
    is_used = np.zeros(len(wanted), bool)
    is_used[joined([*(rows.nodes for rows in stacks), *graph.joins])] = True
    sizes = graph.nodes.sizes
    if not maxima.has_all_links or (width := int(sizes[is_used].max(initial=1))) > _MOST_VALUES:
        return None
    forest = _Forest(sizes, width, maxima.is_result | maxima.is_operand | wanted)
    if not forest.plant(stacks, is_used):
        return None
    is_total = maxima.is_result & (maxima.totals == np.arange(len(sizes)))
    is_leaf = maxima.is_operand & ~maxima.is_result
    is_cause = is_used & (forest.parents < 0) & ~maxima.is_result
    under_gate = maxima.is_result[forest.roots]
    if (
        (wanted & ~is_cause).any()
        or (is_leaf & under_gate).any()
        or (forest.is_read & maxima.is_result & ~is_total).any()
    ):
        return None

    forest.collect(under_gate)
    totals = np.flatnonzero(is_total)
    weights = _from_lowest(forest.weights[totals], sizes[totals], maxima.is_minimum[totals])
    levels = width - np.isfinite(weights)[:, ::-1].argmax(1)
    is_open = np.asarray(np.isfinite(weights[:, 1:]).any(1))
    leaves = np.flatnonzero(is_leaf)
    gate_of = np.searchsorted(totals, maxima.totals[leaves])
    outcomes = np.where(np.eye(width, dtype=bool), 0.0, -np.inf)  # [the leaf's level, its value]
    shut = leaves[~is_open[gate_of]]
    forest.weights[shut] += outcomes[np.where(maxima.is_minimum[shut], sizes[shut] - 1, 0)]
    leaves, gate_of = leaves[is_open[gate_of]], gate_of[is_open[gate_of]]
    if (ways := forest.ways_from(leaves)) is None:
        return None
    forest.collect(~under_gate & (ways < 0))

    start = np.broadcast_to(outcomes, (len(leaves), width, width))
    logs = forest.raised(ways, _from_lowest(start, sizes[leaves], maxima.is_minimum[leaves]))
    sums = np.logaddexp.reduce(logs, axis=2)
    np.add.at(forest.weights, forest.roots[leaves], sums)
    causes = np.flatnonzero(is_cause)
    return TwoLayers(
        forest.constant + float(weights[~is_open, 0].sum()),
        causes,
        forest.weights[causes],
        [row[:count] for row, count in zip(weights[is_open], levels[is_open], strict=True)],
        np.searchsorted(causes, forest.roots[leaves]),
        (np.cumsum(is_open) - 1)[gate_of],
        np.exp(logs - np.where(np.isfinite(sums), sums, 0)[..., None]),
    )


def _from_lowest(table: Floats, sizes: Ints, is_minimum: Mask) -> Floats:
    """With the values on the last axis of a minimum's rows turned round, which makes it a maximum."""
    places = np.arange(table.shape[-1])
    order = np.where(is_minimum[:, None] & (places < sizes[:, None]), sizes[:, None] - 1 - places, places)
    return np.take_along_axis(table, order.reshape(len(order), *[1] * (table.ndim - 2), len(places)), -1)


def _stacked(graph: Graph) -> list[_Rows]:
    alike: dict[tuple[bool, tuple[int, ...]], list[tuple[Ints, Floats]]] = {}
    for factor in graph.factors:
        if factor.kind != "probe":
            shape = factor.table.shape[1:]
            logs = np.broadcast_to(factor.table, (len(factor.nodes), *shape))
            alike.setdefault((factor.kind == "prob", shape), []).append((factor.nodes, logs))
    return [_Rows(key[0], *map(np.concatenate, zip(*parts, strict=True))) for key, parts in alike.items()]


class _Forest:
    """Nodes with one parent at most. Those that are `kept` are never summed into a neighbour as it is planted."""

    def __init__(self, sizes: Ints, width: int, kept: Mask) -> None:
        self._kept = kept
        self._arcs: list[_Rows] = []
        self._depths = np.zeros(len(sizes), np.int8)
        self.constant = 0.0
        self.weights = np.where(np.arange(width) < sizes[:, None], 0.0, -np.inf)
        self.parents = np.full(len(sizes), -1)
        self.roots = np.arange(len(sizes))
        self.is_read = np.zeros(len(sizes), bool)

    def plant(self, stacks: Sequence[_Rows], is_used: Mask) -> bool:
        """Whether the rows make a forest, once the nodes that only one of them reads are summed out of it."""
        ties = [rows for rows in stacks if not self._absorbs(rows)]
        is_own = (np.bincount(joined(rows.nodes for rows in ties), minlength=len(is_used)) == 1) & ~self._kept
        is_own[joined(rows.nodes[:, -1] for rows in ties if rows.has_child)] = False
        self.is_read[joined(rows.nodes for rows in stacks)] = True
        for rows in [part for tie in ties for part in self._narrowed(tie, is_own, is_used)]:
            if self._absorbs(rows):
                continue
            if not rows.has_child or rows.nodes.shape[1] > 2:
                return False
            self._arcs.append(rows)
            self.parents[rows.nodes[:, 1]] = rows.nodes[:, 0]
        for _ in range(_DEEPEST + 1):
            if not len(moving := np.flatnonzero(self.parents[self.roots] >= 0)):
                return True
            self.roots[moving] = self.parents[self.roots[moving]]
            self._depths[moving] += 1
        return False

    def _absorbs(self, rows: _Rows) -> bool:
        if not rows.nodes.shape[1]:
            self.constant += float(rows.logs.sum())
        elif rows.nodes.shape[1] == 1:
            self._weigh(rows.nodes[:, 0], rows.logs)
        return bool(rows.nodes.shape[1] < 2)

    def _weigh(self, nodes: Ints, logs: Floats) -> None:
        for value, column in enumerate(logs.T):
            np.add.at(self.weights[:, value], nodes, column)

    def _narrowed(self, rows: _Rows, is_own: Mask, is_used: Mask) -> Iterator[_Rows]:
        for axis in range(arity := rows.nodes.shape[1]):
            if arity > 1 + rows.has_child and (own := is_own[rows.nodes[:, axis]]).any():
                part = rows.take(own)
                is_used[nodes := part.nodes[:, axis]] = False
                logs = np.moveaxis(part.logs, axis + 1, -1)
                weights = self.weights[nodes, : logs.shape[-1]].reshape(len(nodes), *[1] * (arity - 1), -1)
                part = _Rows(rows.has_child, np.delete(part.nodes, axis, 1), np.logaddexp.reduce(logs + weights, -1))
                yield from self._narrowed(part, is_own, is_used)
                rows = rows.take(~own)
        if len(rows.nodes):
            yield rows

    def collect(self, chosen: Mask) -> None:
        """Sums these nodes into their parents, from the deepest up."""
        for rows in self._from_below(chosen):
            below = self.weights[rows.nodes[:, 1], None, : rows.logs.shape[2]]
            self._weigh(rows.nodes[:, 0], np.logaddexp.reduce(rows.logs + below, axis=2))

    def ways_from(self, leaves: Ints) -> Ints | None:
        """For each node, the leaf whose way to its root it is on, or -1. None if two ways meet before that."""
        ways = np.full(len(self.parents), -1)
        own, nodes = np.arange(len(leaves)), leaves
        steps = 0
        while (goes_on := self.parents[nodes] >= 0).any():
            own, nodes = own[goes_on], nodes[goes_on]
            ways[nodes] = own
            steps += len(own)
            nodes = self.parents[nodes]
        return ways if np.count_nonzero(ways >= 0) == steps else None

    def raised(self, ways: Ints, logs: Floats) -> Floats:
        """From [leaf, its value, level] to [leaf, its root's value, level]."""
        logs = logs.copy()
        for rows in self._from_below(ways >= 0):
            above, below = rows.logs.shape[1:]
            own = ways[children := rows.nodes[:, 1]]
            weighed = logs[own, :below] + self.weights[children, :below, None]
            logs[own] = -np.inf
            logs[own, :above] = np.logaddexp.reduce(rows.logs[..., None] + weighed[:, None], axis=2)
        return logs

    def _from_below(self, chosen: Mask) -> Iterator[_Rows]:
        for depth in range(int(self._depths[chosen].max(initial=0)), 0, -1):
            at_depth = chosen & (self._depths == depth)
            yield from (rows.take(own) for rows in self._arcs if (own := at_depth[rows.nodes[:, 1]]).any())
