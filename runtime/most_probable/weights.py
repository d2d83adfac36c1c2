"""The ln weight of one world of a graph, counted down from a ceiling that no world passes."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask, joined, split_rows
from pdecm.compiler.ir.graph import DERIVED, Factor, Gather, Graph
from pdecm.compiler.ir.supports import is_sum, nearest, repeat
from pdecm.runtime.approximate.graphs import instances
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.structure.graph_structure import Structure


class Found(Struct, frozen=True, eq=False):
    """What a method on a ground graph has so far."""

    values: Ints | None = None  # of each node; those of derived nodes may be wrong
    bound: float = math.inf  # on the ln weight of every world


def levelled(graph: Graph) -> tuple[Graph, float]:
    """With each table's largest entry taken out of it, and the sum of those: the ceiling.

    A world then has the ln weight 0 at best, and no large constant takes the digits that tell two worlds apart.
    """
    factors = []
    peaks = []
    for factor in graph.factors:
        peak = factor.table.max(tuple(range(1, factor.table.ndim)), keepdims=True)
        peaks.append(float((peak.ravel() * instances(graph, factor)).sum()))
        if factor.nodes.size:
            factors.append(replace(factor, table=factor.table - np.where(peak > -np.inf, peak, 0)))
    return replace(graph, factors=tuple(factors)), math.fsum(peaks)


def collapsed(graph: Graph) -> Graph:
    """The ground graph of the worlds in which all the instances of a node have one value."""
    if graph.is_ground:
        return graph
    factors = [each for factor in graph.factors for each in _diagonals(graph, factor)]
    factors += map(_uniform_gather, graph.gathers)
    return Graph(replace(graph.nodes, plates=graph.nodes.plates[:, :0]), tuple(factors), graph.links, ())


def log_weight(graph: Graph, values: Ints) -> float:
    values = with_derived(graph, values)
    return math.fsum(float(factor.table[_cells(factor, values[factor.nodes])].sum()) for factor in graph.factors)


def with_derived(graph: Graph, values: Ints) -> Ints:
    """The values of a ground graph's other nodes, and those that follow for the terms and totals of its aggregates."""
    is_derived = graph.nodes.kinds == DERIVED
    whole = np.zeros(len(is_derived), np.int64)
    whole[: len(values)] = np.maximum(values, 0)
    terms = [factor for factor in graph.factors if factor.kind == "prob" and is_derived[factor.nodes[0, -1]]]
    while True:  # each round settles one more level of aggregates within aggregates
        before = whole.copy()
        for factor in terms:
            whole[factor.nodes[:, -1]] = factor.table[_cells(factor, whole[factor.nodes[:, :-1]])].argmax(1)
        for link in graph.links:
            whole[link.nodes[:, 2]] = link.merge.outcome(*whole[link.nodes[:, :2]].T)
        if np.array_equal(before, whole):
            return whole


def in_ranges(network: Network, places: Ints) -> Ints:
    """Each node's value, from its place among those that the network has left."""
    values = places.copy()
    for node, kept in network.values.items():
        values[node] = kept[places[node]]
    return values


def with_totals(graph: Graph, summed: Mask) -> list[int]:
    """The nodes to sum out, and the terms and totals of aggregates, which may follow from them."""
    structure = Structure(graph)
    is_total = structure.mask(joined(structure.scopes)) & (graph.nodes.kinds == DERIVED)
    return [int(node) for node in np.flatnonzero(summed | is_total)]


def table_count(graph: Graph) -> int:
    return sum(len(factor.nodes) for factor in graph.factors) + sum(len(link.nodes) for link in graph.links)


def network_obstacle(graph: Graph) -> Refusal | None:
    """For the methods that go through its tables one by one."""
    if (count := table_count(graph)) > limits.SEARCHED_TABLES:
        return Refusal.unsuited(f"it has {count:,} tables, and the limit is {limits.SEARCHED_TABLES:,}")
    sizes = graph.nodes.sizes.astype(np.float64)
    cells = sum(sizes[rows].prod(1).sum() for rows in Structure(graph).scopes)
    if cells > limits.SEARCHED_CELLS:
        return Refusal.unsuited(f"its tables have {cells:,.0f} cells, and the limit is {limits.SEARCHED_CELLS:,}")
    return None


def _cells(factor: Factor, values: Ints) -> tuple[Ints, ...]:
    return np.arange(len(values)) % len(factor.table), *values.T


def _diagonals(graph: Graph, factor: Factor) -> Iterator[Factor]:
    tables = (factor.table.T * instances(graph, factor)).T
    firsts = (factor.nodes[:, :, None] == factor.nodes[:, None]).argmax(2)
    kind = factor.kind if graph.nodes.kinds[factor.nodes[0, -1]] == DERIVED else "potential"
    for rows in split_rows(list(firsts.T), len(firsts)):
        axes = list(dict.fromkeys(pattern := firsts[rows[0]].tolist()))
        grid = np.indices([tables.shape[1 + axis] for axis in axes])
        table = tables[rows][(slice(None), *(grid[axes.index(first)] for first in pattern))]
        yield Factor(kind, table, factor.nodes[rows][:, axes], factor.ranks[rows][:, axes, :0], factor.span)


def _uniform_gather(gather: Gather) -> Factor:
    totals = repeat(gather.op, gather.values, gather.copies, gather.span)
    wanted = gather.values * (gather.copies if is_sum(gather.op) else 1)
    table = np.full((1, len(wanted), len(totals)), -np.inf)
    table[0, np.arange(len(wanted)), nearest(totals, wanted)] = 0
    nodes = gather.nodes
    return Factor("prob", table, nodes, np.zeros((*nodes.shape, 0), np.int64), gather.span)
