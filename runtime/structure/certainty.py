"""Which nodes of a graph follow from their parents, and which are its random inputs."""

import numpy as np

from pdecm.common.arrays import Ints, Mask, joined
from pdecm.compiler.ir.graph import Factor, Graph


def is_certain(factor: Factor) -> Mask:
    """For each row, whether it is a `prob` whose child follows from the parents."""
    if factor.kind != "prob":
        return np.zeros(len(factor.nodes), bool)
    choices = np.isfinite(factor.table).sum(-1).reshape(len(factor.table), -1)
    return np.broadcast_to((choices == 1).all(1), len(factor.nodes))


def inputs_of(graph: Graph) -> Ints:
    is_input = np.zeros(len(graph.nodes.sizes), bool)
    is_input[joined(factor.nodes for factor in graph.factors)] = True
    is_input[joined(nodes[:, -1] for nodes in graph.joins)] = False
    for factor in graph.factors:
        is_input[factor.nodes[is_certain(factor), -1:]] = False
    return np.flatnonzero(is_input)
