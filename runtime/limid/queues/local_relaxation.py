"""A bound on every policy, from a linear programme over the joint chances of each table's nodes.

Tables need only agree on each single node, and limits need only hold on average. Any policy's chances do so. This is
the local polytope of Wainwright and Jordan (2008), "Graphical models, exponential families, and variational inference".
It is tight for chains that do not meet, and loose where much hangs on how causes go together.
"""

import math

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints, expand, joined, starts_of
from pdecm.common.sparse import Sparse
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.terms import Aggregate
from pdecm.compiler.ir.walk import has_measure, is_static, subterms, table_cells
from pdecm.runtime.limid.queues.process import Process
from pdecm.runtime.limid.queues.serving import room_under
from pdecm.runtime.milp.continuous import Continuous
from pdecm.runtime.milp.linear_relaxation import LinearRelaxation
from pdecm.runtime.milp.programme import Programme
from pdecm.runtime.planner.budget import Budget


def local_bound(process: Process, budget: Budget) -> float:
    """Infinite unless it is cheap."""
    lowering = process.lowering
    if not _may_be_small(process):
        return math.inf
    graph = lowering.graph(lowering.utility_factors())
    sizes = graph.nodes.sizes
    is_past = np.append(process.is_past[: len(lowering.known)], np.zeros(len(sizes) - len(lowering.known), bool))
    # Evidence moves the chances of the past, which are therefore left free.
    probs = [each.take(~is_past[each.nodes[:, -1]]) for each in graph.factors if each.kind == "prob"]
    utilities = [each for each in graph.factors if each.kind == "utility"]
    scopes = [each.nodes[:, :-1] for each in probs] + [each.nodes for each in utilities]
    scopes += [link.nodes[:, :2] for link in graph.links]
    if sum(sizes[nodes].prod(axis=1, dtype=np.float64).sum() for nodes in scopes) > limits.QUEUE_BOUND_CELLS:
        return math.inf
    polytope = _Polytope(sizes)
    for factor in (each for each in probs if len(each.nodes)):
        cells = polytope.joint(factor.nodes[:, :-1])
        polytope.child(cells, factor.nodes[:, -1], np.exp(factor.table).reshape(len(factor.table), cells.shape[1], -1))
    for link in graph.links:
        chances = link.merge.outcomes().reshape(1, -1, 1) == np.arange(len(link.merge.values))
        polytope.child(polytope.joint(link.nodes[:, :2]), link.nodes[:, 2], chances.astype(np.float64))
    gains = [(polytope.joint(each.nodes), each.table) for each in utilities if len(each.nodes)]
    worth = np.zeros(polytope.width)
    for cells, table in gains:
        worth[cells] = np.nan_to_num(table).reshape(len(table), -1)

    lower = np.zeros(polytope.width)
    known = np.flatnonzero(lowering.known >= 0)
    lower[polytope.firsts[known] + lowering.known[known]] = 1
    restrictions = lowering.restrictions
    rows = restrictions.of_kind("resource", "at most", "at least")
    uses = restrictions.uses.rows(rows)
    nodes = restrictions.nodes_of(uses.column)
    columns = polytope.firsts[nodes] + uses.column - restrictions.columns[nodes]
    equal, sides = polytope.equations()
    shared = Sparse(uses.row, columns, uses.amount, len(rows), polytope.width)
    negated = Sparse(equal.row, equal.column, -equal.amount, equal.height, equal.width)
    every = Sparse.stack([shared, equal, negated], polytope.width)
    ceilings = np.concatenate([room_under(restrictions.limits[rows]), sides, -sides])
    nothing = Programme.of(
        NO_INTS, NO_INTS, np.zeros(0), Sparse(NO_INTS, NO_INTS, np.zeros(0), len(ceilings), 0), ceilings
    )
    point = LinearRelaxation(nothing, Continuous(lower, np.ones(polytope.width), worth, every)).solve(budget)
    return math.inf if point is None or point.bound == -math.inf else point.bound


def _may_be_small(process: Process) -> bool:
    """Judged before any table is made. A `sum` can have vastly many values."""
    lowering = process.lowering
    model = lowering.model
    if any(has_measure(utility.value) for utility in model.utilities):
        return False
    terms = [prob.value for prob in model.probs] + [p.term for each in model.utilities for p in pieces(each.value)]
    parts = (part for term in terms for part in subterms(term))
    if any(isinstance(part, Aggregate) and part.function == "sum" and not is_static(part) for part in parts):
        return False
    cells = sum(len(rows) * table_cells(prob.value) / prob.child.variable.range.size for prob, rows, _ in process.probs)
    return max(cells, lowering.variables.declared) <= limits.QUEUE_BOUND_CELLS


class _Polytope:
    """The first columns are the chances of each node's values."""

    def __init__(self, sizes: Ints) -> None:
        self._sizes = sizes
        self.firsts = starts_of(sizes)
        self.width = int(sizes.sum())
        self._sides = [np.ones(len(sizes))]
        self._height = len(sizes)
        self._entries = [(expand(sizes)[0], np.arange(self.width), np.ones(self.width))]

    def joint(self, nodes: Ints) -> Ints:
        """New columns, [row, cell], that agree with each of the rows' nodes."""
        shape = self._sizes[nodes[0]].tolist()
        cells = self.width + np.arange(len(nodes) * math.prod(shape)).reshape(len(nodes), -1)
        self.width += cells.size
        if not shape:
            self._entries.append((self._rows(np.ones(len(nodes))), cells.ravel(), np.ones(len(nodes))))
        for axis, values in enumerate(np.indices(shape).reshape(len(shape), cells.shape[1])):
            self.child(cells, nodes[:, axis], (values[None, :, None] == np.arange(shape[axis])).astype(np.float64))
        return cells

    def child(self, cells: Ints, nodes: Ints, chances: Floats) -> None:
        """Each node takes its values by `chances[row, cell, value]`."""
        size = chances.shape[2]
        rows = self._rows(np.zeros(len(nodes) * size)).reshape(len(nodes), size)
        chances = np.broadcast_to(chances, (*cells.shape, size))
        row, cell, value = np.nonzero(chances)
        self._entries.append((rows[row, value], cells[row, cell], chances[row, cell, value]))
        self._entries.append((rows.ravel(), (self.firsts[nodes, None] + np.arange(size)).ravel(), -np.ones(rows.size)))

    def equations(self) -> tuple[Sparse, Floats]:
        rows, columns, amounts = zip(*self._entries, strict=True)
        matrix = Sparse.of(joined(rows), joined(columns), np.concatenate(amounts), self._height, self.width)
        return matrix, np.concatenate(self._sides)

    def _rows(self, sides: Floats) -> Ints:
        self._sides.append(sides)
        self._height += len(sides)
        return np.arange(self._height - len(sides), self._height)
