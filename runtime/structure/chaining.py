"""Maxima over the same causes, as chains that take the causes in one order.

A balanced tree has a partial result on each of three sides of a joint, so m such trees make tables over 2m or 3m of
them, and more if their terms are in different orders. Chains in one order need m. Heckerman (1993), "Causal
independence for knowledge acquisition and inference".
"""

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, arrows, distinct, run_starts, split_rows
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.slots import is_plated
from pdecm.runtime.structure.maxima import Maxima, closing_order

_FEW_TERMS = 5  # with shared causes, whose order matters little
_FEW_TREES = 3
_MOST_LINKS = 20_000  # a chain is eliminated a link at a time, where a balanced tree goes a level at a time
_GENERATIONS = 3  # between a term and its cause


def chained(graph: Graph) -> Graph:
    """With the same nodes. Only the partial results, which nothing else reads, change their meaning."""
    if not _FEW_TERMS * _FEW_TREES < sum(len(link.nodes) for link in graph.links) <= _MOST_LINKS:
        return graph
    maxima = Maxima(graph)
    count = len(maxima.totals)
    leaves = np.flatnonzero(maxima.is_operand & ~maxima.is_result & ~is_plated(graph.nodes.plates))
    causes, trees = _causes(graph, leaves), maxima.totals[leaves]
    is_shared = np.bincount(distinct(causes * count + trees) // count, minlength=count)[causes] > 1
    shared = np.bincount(trees, is_shared, count)
    totals = np.flatnonzero((shared > _FEW_TERMS) & (2 * shared > np.bincount(trees, minlength=count)))
    if not _FEW_TREES < len(totals) <= limits.SWEPT_GATES:
        return graph
    is_chained = np.isin(maxima.totals, totals)
    leaves, causes, gates = (own[is_chained[leaves]] for own in (leaves, causes, np.searchsorted(totals, trees)))

    places = np.argsort(closing_order([gates[rows] for rows in split_rows([causes], len(causes))], len(totals)))[gates]
    first, last = np.full(count, len(totals)), np.zeros(count, np.int64)
    np.minimum.at(first, causes, places)
    np.maximum.at(last, causes, places)
    order = np.lexsort((causes, last[causes], first[causes], first[causes] < last[causes], gates))
    leaves, gates = leaves[order], gates[order]
    results = np.flatnonzero(maxima.is_result & is_chained)
    results = results[np.lexsort((results == maxima.totals[results], maxima.totals[results]))]
    begins = run_starts(gates)
    left = np.roll(results, 1)
    left[begins - np.arange(len(begins))] = leaves[begins]
    rows = np.column_stack([left, np.delete(leaves, begins), results])

    row_of = np.full(count, -1)
    row_of[results] = np.arange(len(results))
    links = []
    for link in graph.links:
        own = row_of[link.nodes[:, 2]]
        links.append(replace(link, nodes=np.where(own[:, None] < 0, link.nodes, rows[own])))
    return replace(graph, links=tuple(links))


def _causes(graph: Graph, leaves: Ints) -> Ints:
    """The nearest ancestor of each that has other children too, along the parents that have most."""
    parents, children = arrows([factor.nodes for factor in graph.factors if factor.kind == "prob"])
    readers = np.bincount(parents, minlength=len(graph.nodes.sizes))
    above = np.arange(len(readers))
    order = np.argsort(readers[parents], kind="stable")
    above[children[order]] = parents[order]
    for _ in range(_GENERATIONS):
        leaves = np.where(readers[leaves] > 1, leaves, above[leaves])
    return leaves
