"""The tables of a network, checked."""

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.importers.network import ImportedNetwork, Node

_SUM_TOLERANCE = 1e-3  # the language's own


def settle_tables(network: ImportedNetwork) -> None:
    for node in network.nodes.values():
        if node.table is not None:
            _verify(network, node, node.table)


def _verify(network: ImportedNetwork, node: Node, table: Floats) -> None:
    if node.kind != "utility" and table.min() < 0:
        raise node.error(f"has the negative entry {table.min():.15g}")
    if node.kind == "chance" and (wrong := np.abs(table.sum(-1) - 1) > _SUM_TOLERANCE).any():
        index = tuple(np.argwhere(wrong)[0])
        where = network.row_name(node, index)
        raise node.error(f"has probabilities that sum to {table[index].sum():.6g}, not 1{where and ','}{where}")
