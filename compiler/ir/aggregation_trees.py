"""Parent divorcing: a balanced tree of partial results between an aggregate's terms and its total.

Each joint combines two, so no table grows exponentially with the number of terms. Alike terms make one leaf, whose
values are found by repeated squaring.

Olesen and others (1989), "A MUNIN network for the median nerve: a case study on loops"; Kisyński and Poole (2009),
"Lifted aggregation in directed first-order probabilistic models".
"""

from collections.abc import Callable

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, expand, split_rows
from pdecm.common.frozen import read_only
from pdecm.compiler.ir import supports
from pdecm.compiler.ir.graph import Gather, Link
from pdecm.grammar.diagnostics import Span


class Trees:
    """A node's *support* is the number of its list of values. `add_nodes(plates, size)` makes new nodes."""

    def __init__(self, add_nodes: Callable[[Ints, int], Ints], reserve: supports.Reserve = supports.unlimited) -> None:
        self._reserve = reserve
        self.links: list[Link] = []
        self.gathers: list[Gather] = []
        self.values: list[Floats] = []
        self._add_nodes = add_nodes
        self._numbers: dict[bytes, int] = {}

    def support(self, values: Floats) -> int:
        number = self._numbers.setdefault(values.tobytes(), len(self.values))
        if number == len(self.values):
            self.values.append(values)
        return number

    def gather(
        self,
        op: supports.Op,
        nodes: Ints,
        support: Ints,
        copies: Floats,
        deeper: Mask,
        plates: Ints,
        span: Span,
        paired: Mask | bool = False,
    ) -> tuple[Ints, Ints]:
        """Each term that stands for many, replaced by the part of the total that they make up."""
        lifted = np.flatnonzero(deeper)
        paired = np.broadcast_to(paired, len(nodes))
        for alike in split_rows([support[lifted], copies[lifted], paired[lifted]], len(lifted)):
            rows = lifted[alike]
            values = self.values[support[rows[0]]]
            repeats = int(copies[rows[0]])
            own = "add" if isinstance(op, supports.CutSum) and repeats * values[-1] <= op.edge else op
            gathered = supports.repeat(own, values, repeats, span, self._reserve)
            parts = self._add_nodes(plates[rows], len(gathered))
            self.gathers.append(gather := Gather(own, values, repeats, nodes[rows], parts, span, bool(paired[rows[0]])))
            read_only(values, gather.terms, parts)
            nodes[rows], support[rows] = parts, self.support(gathered)
        return nodes, support

    def totals(
        self, op: supports.Op, nodes: Ints, support: Ints, owners: Ints, plates: Ints, span: Span
    ) -> tuple[Ints, Ints]:
        """Combine neighbouring parts, level by level, until each instance has one node."""
        order = np.argsort(owners, kind="stable")
        nodes = nodes[order]
        support = support[order]
        owners = owners[order]
        joints = 0
        while (place := expand(np.bincount(owners))[1]).any():
            right = np.flatnonzero(place % 2)
            for alike in split_rows([support[right - 1], support[right]], len(right)):
                if (joints := joints + 1) > limits.AGGREGATE_JOINTS:
                    raise supports.too_many_values(span)
                left = right[alike] - 1
                merge = supports.combine(
                    op, self.values[support[left[0]]], self.values[support[left[0] + 1]], span, self._reserve
                )
                merged = self._add_nodes(plates[owners[left]], len(merge.values))
                self.links.append(link := Link(merge, np.column_stack([nodes[left], nodes[left + 1], merged]), span))
                read_only(link.nodes, merge.values, merge.left, merge.right, merge.index)
                nodes[left], support[left] = merged, self.support(merge.values)
            nodes, support, owners = (array[place % 2 == 0] for array in (nodes, support, owners))
        totals = np.full(len(plates), -1)
        total_support = np.full(len(plates), -1)
        totals[owners] = nodes
        total_support[owners] = support
        return totals, total_support
