"""A ground graph sorted into the parts that the kernels treat differently."""

import math

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, joined, row_ids, split_rows
from pdecm.compiler.ir.graph import Factor, Graph, Link
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.structure.certainty import is_certain

_DEDUCTIONS = 100  # rounds of them


class LogFactorRows(Struct, frozen=True, eq=False):
    nodes: Ints  # [row, axis]
    logs: Floats  # [row, value of each node...]; one row may serve all


class FactorKinds(Struct, frozen=True, eq=False):
    sizes: Ints
    starts: Ints  # of each node's values in `prior`, and then its length
    prior: Floats  # all log weights on one node, added up
    pairs: list[LogFactorRows]  # all those on one pair, added up, with a table for each row
    wide: list[LogFactorRows]


def families(graph: Graph) -> list[Factor | Link]:
    """Whatever gives its last node a distribution."""
    return [*(factor for factor in graph.factors if factor.kind == "prob"), *graph.links]


def split_functions(factor: Factor) -> tuple[Factor | None, Factor | None]:
    """The rows of a `prob` in which the parents decide the child, and all other rows. None stands for no rows."""
    if factor.kind != "prob" or not len(factor.nodes):
        return None, factor
    rows = is_certain(factor)
    return factor.take(rows) if rows.any() else None, None if rows.all() else factor.take(~rows)


def penalised(graph: Graph, nodes: Ints, values: Ints, penalty: float) -> Graph:
    """With so much less log weight for each of these nodes that has another value."""
    sizes = graph.nodes.sizes[nodes]
    factors = list(graph.factors)
    for rows in split_rows([sizes], len(nodes)):
        table = np.where(np.arange(sizes[rows[0]]) == values[rows, None], 0.0, -penalty)
        ranks = np.zeros((len(rows), 1, 0), np.int64)
        factors.append(Factor("potential", table, nodes[rows, None], ranks, Span(1, 1, 1, 1)))
    return structs.replace(graph, factors=tuple(factors))


def sort_parts(sizes: Ints, blocks: list[LogFactorRows]) -> FactorKinds:
    starts = np.append(0, np.cumsum(sizes))
    prior = np.zeros(starts[-1])
    pairs: dict[tuple[int, ...], list[tuple[Ints, Floats]]] = {}
    wide = []
    for block in (block for block in blocks if block.nodes.size):
        shape = block.logs.shape[1:]
        logs = np.broadcast_to(block.logs, (len(block.nodes), *shape))
        if len(shape) == 1:
            np.add.at(prior, starts[block.nodes] + np.arange(shape[0]), logs)
        elif len(shape) == 2:
            turn = block.nodes[:, 0] > block.nodes[:, 1]
            pairs.setdefault(shape, []).append((block.nodes[~turn], logs[~turn]))
            pairs.setdefault(shape[::-1], []).append((block.nodes[turn, ::-1], logs[turn].swapaxes(1, 2)))
        else:
            wide.append(block)
    merged = [_merge(*map(np.concatenate, zip(*same, strict=True))) for same in pairs.values()]
    return FactorKinds(sizes, starts, prior, [block for block in merged if len(block.nodes)], wide)


def _merge(nodes: Ints, logs: Floats) -> LogFactorRows:
    """Two factors on one pair would be a loop of length two, which misleads belief propagation."""
    ids, firsts = row_ids(list(nodes.T), len(nodes))
    if len(firsts) == len(nodes):
        return LogFactorRows(nodes, logs)
    total = np.zeros((len(firsts), *logs.shape[1:]))
    np.add.at(total, ids, logs)
    return LogFactorRows(nodes[firsts], total)


def incidence(count: int, nodes: Ints) -> tuple[Ints, Ints]:
    """The order that sorts edges by their node, and where each node's edges start in it."""
    return np.argsort(nodes, kind="stable"), np.append(0, np.cumsum(np.bincount(nodes, minlength=count)))


def log_weights(graph: Graph, worlds: Ints) -> Floats:
    """The log weight of each world [world, node], whose aggregates are taken to be consistent."""
    return sum((f.table.ravel()[cells_in(f, worlds)].sum(axis=-1) for f in _weights(graph)), np.zeros(len(worlds)))


def conditionals(graph: Graph, worlds: Ints, nodes: Ints, values: Ints) -> Floats:
    """[world, place]: the chance that each of `nodes` has its one of `values`, given all other nodes in the world."""
    sizes = graph.nodes.sizes[nodes]
    place = np.full(len(graph.nodes.sizes), -1)
    place[nodes] = np.arange(len(nodes))
    logs = np.zeros((int(sizes.max(initial=1)), len(nodes), len(worlds)))
    logs[np.arange(len(logs))[:, None] >= sizes] = -np.inf
    for factor in _weights(graph):
        cells = cells_in(factor, worlds)
        shape = factor.table.shape[1:]
        for axis, members in enumerate(factor.nodes.T):
            rows = np.flatnonzero(place[members] >= 0)
            stride = math.prod(shape[axis + 1 :])
            first = (cells[..., rows] - stride * worlds[:, members[rows]]).T
            spots = (place[members[rows], None] * len(worlds) + np.arange(len(worlds))).ravel()
            for value in range(shape[axis] if len(rows) else 0):
                np.add.at(logs[value].ravel(), spots, factor.table.ravel()[first + value * stride].ravel())
    weights = np.exp(logs - logs.max(axis=0))
    chances = (np.take_along_axis(weights, values.T[None], axis=0)[0] / weights.sum(axis=0)).T
    tied = np.isin(nodes, joined([link.nodes for link in graph.links]))
    return np.asarray(np.where(tied, worlds[:, nodes] == values, chances))


def contradiction(graph: Graph) -> Span | None:
    """A statement that has no possible entry left, once zeros have ruled out all the values that they can."""
    starts = np.append(0, np.cumsum(graph.nodes.sizes))
    possible = np.ones(starts[-1], bool)
    hard = [f for f in _weights(graph) if np.isneginf(f.table).any()]
    for _ in range(_DEDUCTIONS):
        before = possible.sum()
        for factor in hard:
            shape = factor.table.shape[1:]
            allowed = np.isfinite(factor.table)
            cells = [starts[nodes, None] + np.arange(size) for nodes, size in zip(factor.nodes.T, shape, strict=True)]
            others = [tuple(1 + other for other in range(len(shape)) if other != axis) for axis in range(len(shape))]
            for own, axes in zip(cells, others, strict=True):
                allowed = allowed & np.expand_dims(possible[own], axes)
            if not allowed.reshape(len(allowed), -1).any(axis=1).all():
                return factor.span
            for own, axes in zip(cells, others, strict=True):
                possible[own[~allowed.any(axis=axes)]] = False
        if possible.sum() == before:
            break
    return None


def _weights(graph: Graph) -> list[Factor]:
    return [factor for factor in graph.factors if factor.kind in ("prob", "potential")]


def cells_in(factor: Factor, worlds: Ints) -> Ints:
    """Where each row stands in the flat table, for each world."""
    cells = np.arange(len(factor.nodes)) % len(factor.table)
    for size, nodes in zip(factor.table.shape[1:], factor.nodes.T, strict=True):
        cells = cells * size + worlds[:, nodes]
    return cells
