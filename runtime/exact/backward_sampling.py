"""Backward sampling: exact draws of whole worlds from a ground graph, node by node against the order of elimination.

Dawid (1992), "Applications of a general propagation algorithm for probabilistic expert systems".
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Factor, Graph, Link
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.trees.network import link_table

_FEW_VALUES = 64  # of a node, for each of which a draw can afford a random number


class Drawer:
    """Eliminates once; each draw then goes back over the steps. A node that is in no factor is drawn as 0."""

    def __init__(self, graph: Graph, work: float = limits.EXACT_WORK) -> None:
        weights = [replace(f, kind="potential") for f in graph.factors if f.kind in ("prob", "potential")]
        factors = (*weights, *(_as_factor(link, graph.nodes.plates.shape[1]) for link in graph.links))
        self._plan = Elimination(replace(graph, factors=factors, links=()), work=work, by_buckets=True)
        self.cost = self._plan.cost
        self._count = len(graph.nodes.sizes)
        self._log_z: float | None = None

    def eliminate(self) -> float:
        """Returns ln Z. The first draw does this, if nothing has yet."""
        if self._log_z is None:
            self._log_z = self._plan.run().log_z
        return self._log_z

    def __call__(self, rng: np.random.Generator, count: int) -> Ints:
        """[world, node]."""
        self.eliminate()
        worlds = np.zeros((count, self._count), np.int64)
        for bucket in reversed(self._plan.eliminated):
            index = [np.arange(bucket.sizes[0]), *(worlds[:, nodes, None] for nodes in bucket.nodes.T[1:])]
            shape = len(bucket.members), bucket.sizes[0]
            is_wide_root = len(index) == 1 and shape[1] > _FEW_VALUES
            scores: Floats = np.zeros(shape) if is_wide_root else rng.gumbel(size=(count, *shape))
            for operand in bucket.operands:
                scores += operand.table.weight[(operand.rows[:, None], *(index[axis] for axis in operand.axes))]
            worlds[:, bucket.nodes[:, 0]] = _by_inversion(scores, rng, count) if is_wide_root else scores.argmax(2)
        return worlds


def _by_inversion(log_weights: Floats, rng: np.random.Generator, count: int) -> Ints:
    """[world, node], from [node, value]."""
    reached = np.exp(log_weights - log_weights.max(1, keepdims=True)).cumsum(1)
    return np.column_stack([own[:-1].searchsorted(rng.random(count) * own[-1], side="right") for own in reached])


def _as_factor(link: Link, width: int) -> Factor:
    return Factor(
        "potential", link_table(link)[None], link.nodes, np.zeros((*link.nodes.shape, width), np.int64), link.span
    )
