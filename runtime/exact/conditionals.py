"""Weights on single nodes as a directed network: each bucket gives its node's distribution, given those that go later.

These are the distributions that backward sampling draws from. Dechter (1999), "Bucket elimination: a unifying
framework for reasoning".
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.runtime.exact.buckets import Bucket
from pdecm.runtime.exact.lifted_elimination import Elimination


def conditionals(graph: Graph, keep: Mask) -> list[Factor]:
    """A `prob` for each node that is not kept, parents first. A node on a plate is taken as one of its members.

    The graph has only potentials, and some world is possible.
    """
    if not graph.factors:
        return []
    factors = tuple(replace(factor, ranks=factor.ranks[..., :0]) for factor in graph.factors)
    single = replace(graph, nodes=replace(graph.nodes, plates=graph.nodes.plates[:, :0]), factors=factors)
    found = []
    for bucket in reversed(Elimination(single, keep, count=False, by_buckets=True).filled_buckets()):
        nodes = np.roll(bucket.nodes, -1, axis=1)
        table = np.moveaxis(_normalised(_product(bucket)), 1, -1)
        found.append(Factor("prob", table, nodes, np.zeros((*nodes.shape, 0), np.int64), factors[0].span))
    return found


def _product(bucket: Bucket) -> Floats:
    index = np.indices(bucket.sizes, sparse=True)
    logs = np.zeros((len(bucket.members), *bucket.sizes))
    for operand in bucket.operands:
        rows = operand.rows.reshape(-1, *[1] * len(index))
        logs += operand.table.weight[(rows, *(index[axis] for axis in operand.axes))]
    return logs


def _normalised(logs: Floats) -> Floats:
    """Along the node's own axis. Given parents that cannot occur, it takes its first value."""
    logs[:, :1][np.all(logs == -np.inf, axis=1, keepdims=True)] = 0
    logs = logs - logs.max(axis=1, keepdims=True)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=1, keepdims=True)))
