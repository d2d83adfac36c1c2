"""The trees of a graph's `any`, `all`, `max` and `min`, whose terms may be combined in any order."""

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Ints, distinct, joined
from pdecm.compiler.ir.graph import Graph, Link
from pdecm.compiler.ir.supports import is_sum


class Maxima:
    """Of the links whose three nodes have the same values. `totals` is the top of each node's tree, or itself."""

    def __init__(self, graph: Graph) -> None:
        count = len(graph.nodes.sizes)
        kinds = [_kind(link) for link in graph.links]
        self.links = [link for link, kind in zip(graph.links, kinds, strict=True) if kind]
        self.has_all_links = all(kinds)
        self.is_operand = np.zeros(count, bool)
        self.is_result = np.zeros(count, bool)
        self.is_minimum = np.zeros(count, bool)
        above = np.arange(count)
        for link, kind in zip(self.links, filter(None, kinds), strict=True):
            above[link.nodes[:, :2]] = link.nodes[:, 2:]
            self.is_operand[link.nodes[:, :2]] = True
            self.is_result[link.nodes[:, 2]] = True
            self.is_minimum[link.nodes] = kind == "min"
        while ((higher := above[above]) != above).any():
            above = higher
        self.totals = above


def observed_maxima(graph: Graph) -> int:
    """How many such trees, on groups too, have a weight on their total."""
    links = [link.nodes[:, 2] for link in graph.links if _kind(link)]
    if not (results := links + [gather.parts for gather in graph.gathers if not is_sum(gather.op)]):
        return 0
    is_top = np.zeros(len(graph.nodes.sizes), bool)
    is_top[joined(results)] = True
    is_top[joined(nodes[:, :-1] for nodes in graph.joins)] = False
    return int(np.count_nonzero(is_top[distinct(joined(f.nodes for f in graph.factors if f.kind == "potential"))]))


def closing_order(gates: Sequence[Ints], count: int) -> list[int]:
    """An order of `count` gates in which few are begun but not finished, given the gates of each cause.

    Next is always the one whose causes begin the fewest others: a greedy search for a low vertex separation.
    """
    meets = np.eye(count, dtype=bool)
    for own in gates:
        meets[own[:, None], own] = True
    is_begun = np.zeros(count, bool)
    begins = meets.sum(1).astype(np.float64)
    order = []
    for _ in range(count):
        order.append(gate := int(begins.argmin()))
        new = meets[gate] & ~is_begun
        is_begun |= new
        begins -= meets[new].sum(0)
        begins[gate] = np.inf
    return order


def _kind(link: Link) -> str | None:
    merge = link.merge
    if merge.index is None or merge.index.shape != (size := len(merge.values), size):
        return None
    values = np.arange(size)
    if (merge.index == np.maximum.outer(values, values)).all():
        return "max"
    return "min" if (merge.index == np.minimum.outer(values, values)).all() else None
