"""A world made better by exact blocks: some nodes keep their values, and all the others take their best given those.

The nodes that keep theirs are a w-cutset, drawn anew for each pass. Kask and Dechter (1996), "A graph-based method for
improving GSAT"; Bidyuk and Dechter (2004), "On finding minimal w-cutset". A zero counts as a heavy penalty, so that a
world that breaks hard rules is mended too.
"""

import random
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.trees.network import Network, ground_network
from pdecm.runtime.most_probable.max_out import NODE_WORK, MaxOut
from pdecm.runtime.most_probable.weights import Found, in_ranges, network_obstacle, table_count, with_derived
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal

_BLOCK_CELLS = 4_096  # of the largest table that a pass makes
_NOISE = 0.5  # of the order, so that other nodes are held in each pass
_MOST_PASSES = 200
_TABLE_BYTES = 2_000


def prepare(graph: Graph) -> Prepared[Found] | Refusal:
    if obstacle := network_obstacle(graph):
        return obstacle
    cost = Cost(NODE_WORK, _TABLE_BYTES).times(table_count(graph))

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found]:
        budget.report("Improving the values by blocks")
        network = _penalised(ground_network(graph))
        start = None if incumbent is None else incumbent.values
        places = with_derived(graph, np.zeros(0, np.int64) if start is None else start)
        for node, kept in network.values.items():
            places[node] = np.abs(kept - places[node]).argmin()
        noise = random.Random(budget.options.seed)
        for _ in range(int(np.clip(paced(limits.BLOCK_WORK, 1) / (1 + cost.work), 1, _MOST_PASSES))):
            places, is_whole = _improved(network, places, noise)
            yield Found(in_ranges(network, places))
            if is_whole or budget.expired:
                return

    return Prepared(cost, Guarantee.HEURISTIC, run)


def _penalised(network: Network) -> Network:
    """A zero costs more than all other entries together."""
    penalty = 1 + sum(float(np.abs(table[table > -np.inf]).max(initial=0)) for table in network.tables)
    return replace(network, tables=[np.maximum(table, -penalty) for table in network.tables])


def _improved(network: Network, places: Ints, noise: random.Random) -> tuple[Ints, bool]:
    """Also whether the block was the whole network."""
    left = MaxOut(network)
    held = []

    def make_room(node: int) -> bool:
        while left.cells(node) > _BLOCK_CELLS:
            others = sorted(left.neighbours(node))
            held.extend(noise.choices(others, [left.degree(other) for other in others]))
            left.fix(held[-1], int(places[held[-1]]))
        return True

    left.eliminate_greedily(make_room, noise=lambda: 1 + _NOISE * noise.random())
    return left.completed(places), not held
