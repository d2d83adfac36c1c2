"""The trees of links that add up, each as one sum of its leaves, which an integer programme takes as a row."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, joined
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.supports import Merge

_ROUNDING = 1e-12  # of the largest total


class Sum(Struct, frozen=True, eq=False):
    """The amounts of the leaves' values add up to that of the root's. Its last may stand for all that are larger."""

    root: int
    amounts: Floats
    is_capped: bool
    leaves: list[tuple[int, Floats]]


def without_sums(graph: Graph) -> tuple[Graph, list[Sum]]:
    """The graph keeps the other links. Those of `any` are among them, since their tables make the tighter programme."""
    uses = np.bincount(
        joined([*(factor.nodes for factor in graph.factors), *(link.nodes[:, :2] for link in graph.links)]),
        minlength=len(graph.nodes.sizes),
    )
    sums: dict[int, Sum] = {}
    others = []

    def leaves(node: int, amounts: Floats, top: float) -> Iterator[tuple[int, Floats]]:
        inner = sums.get(node)
        is_part = inner and uses[node] == 1 and _is_near(np.minimum(inner.amounts, top), amounts)
        if inner and is_part and not (inner.is_capped and inner.amounts[-1] < top):
            yield from sums.pop(node).leaves
        else:
            yield node, amounts

    for link in graph.links:  # those of a link's inputs come before it
        if (added := _addends(link.merge)) is None:
            others.append(link)
            continue
        amounts = link.merge.values - link.merge.values[0]
        top = float(amounts[-1])
        is_capped = bool(added[0][-1] + added[1][-1] > top * (1 + _ROUNDING))
        for left, right, root in link.nodes.tolist():
            sums[root] = Sum(root, amounts, is_capped, [*leaves(left, added[0], top), *leaves(right, added[1], top)])
    return replace(graph, links=tuple(others)), list(sums.values())


def _addends(merge: Merge) -> tuple[Floats, Floats] | None:
    """What each value of each input adds to the least result, if it is a sum that is at most cut off at the top."""
    amounts = merge.values - merge.values[0]
    if len(amounts) <= 2:
        return None
    if merge.index is None:
        return amounts.take(merge.left, mode="clip"), amounts.take(merge.right, mode="clip")
    results = amounts[merge.index]
    left = results[:, 0]
    right = results[0]
    return (left, right) if _is_near(np.minimum(left[:, None] + right, amounts[-1]), results) else None


def _is_near(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).max() <= _ROUNDING * second.max())
