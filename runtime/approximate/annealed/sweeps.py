"""Gibbs sweeps of many worlds at once, at any temperature. Nodes that share no table are drawn in one step."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.runtime.approximate.mini_buckets.blocks import Table
from pdecm.runtime.approximate.mini_buckets.elimination import precision_for
from pdecm.runtime.approximate.mini_buckets.networks import colours
from pdecm.runtime.approximate.mini_buckets.particles import drawn_values
from pdecm.runtime.exact.trees.network import Network

# In the planner's cells:
_STEP_WORK = 6_000  # for each value of one step's nodes, however few the worlds
_VALUE_WORK = 1.2  # for each value of each node, in one world
_EDGE_WORK = 0.7  # likewise, for each of its tables


class Sweeps:
    """For a network with no zero. Worlds are [node, world], with whole numbers as floats, and begin at value 0."""

    def __init__(self, network: Network, nodes: Sequence[int]) -> None:
        self.dtype = precision_for(network)
        self.first_log_weight = math.fsum(float(table.flat[0]) for table in network.tables)
        edges: dict[int, list[tuple[int, int]]] = {node: [] for node in nodes}
        for number, scope in enumerate(network.scopes):
            for axis, node in enumerate(scope):
                edges[node].append((number, axis))
        sizes = np.array(network.sizes)
        free = np.array([node for node in nodes if edges[node]], np.int64)
        alike = split_rows([colours(network, nodes)[free], sizes[free]], len(free))
        self._steps = [_Step(network, free[own], edges, self.dtype) for own in alike]
        self.cells = sum(step.cells for step in self._steps)  # that one world takes
        self.fixed_work = _STEP_WORK * (1 + sum(step.size for step in self._steps))
        self.work_a_world = _VALUE_WORK * float(sizes[free].sum()) + _EDGE_WORK * self.cells

    def sweep(self, worlds: Table, log_weights: Floats, coldness: float, rng: np.random.Generator) -> None:
        """Under the network's weights to this power. Both arrays are updated."""
        for step in self._steps:
            logs = step.logs(worlds)
            before = worlds[step.nodes]
            worlds[step.nodes] = after = drawn_values(coldness * logs, rng)[0]
            for value in range(1, len(logs)):
                moves = (after == value).view(np.int8) - (before == value).view(np.int8)
                log_weights += (logs[value] * moves).sum(0)


class _Step:
    """Nodes of one colour and size. Each of a node's tables is an edge, with entries relative to its value 0."""

    def __init__(self, network: Network, nodes: Ints, edges: dict[int, list[tuple[int, int]]], dtype: type) -> None:
        self.nodes = nodes
        self.size = network.sizes[nodes[0]]
        tables: list[Floats] = []
        owners = []
        strides: list[tuple[int, int, int]] = []  # the edge, another node of it, and that one's stride
        for place, node in enumerate(nodes.tolist()):
            for number, axis in edges[node]:
                stride = 1
                for other in reversed(network.scopes[number]):
                    if other != node:
                        strides.append((len(tables), other, stride))
                        stride *= network.sizes[other]
                tables.append(np.moveaxis(network.tables[number], axis, 0).reshape(self.size, -1))
                owners.append(place)
        count = len(tables)
        self.cells = count * self.size
        self._starts = np.cumsum([0, *(table.shape[1] for table in tables[:-1])])[:, None]
        whole = np.concatenate(tables, axis=1)
        self._entries = (whole[1:] - whole[0]).astype(dtype)
        rows, columns, steps = np.array(strides, np.int64).reshape(-1, 3).T
        self._strides = csr_array((steps.astype(dtype), (rows, columns)), (count, len(network.sizes)))
        self._owners = csr_array((np.ones(count, dtype), (owners, np.arange(count))), (len(nodes), count))

    def logs(self, worlds: Table) -> Table:
        """[value, node, world]"""
        cells = (self._strides @ worlds).astype(np.intp)
        cells += self._starts
        logs = np.zeros((self.size, len(self.nodes), worlds.shape[1]), worlds.dtype)
        for value, entries in enumerate(self._entries, 1):
            logs[value] = self._owners @ entries.take(cells, mode="clip")
        return logs
