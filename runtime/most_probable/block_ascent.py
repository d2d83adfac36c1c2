"""A world made better by exact blocks: some nodes keep their values, and all the others take their best given those.

The nodes that keep theirs are a w-cutset, drawn anew for each pass. Kask and Dechter (1996), "A graph-based method for
improving GSAT"; Bidyuk and Dechter (2004), "On finding minimal w-cutset". A zero counts as a heavy penalty, so that a
world that breaks hard rules is mended too. Where nodes are summed out, a block is a few targets: Park and Darwiche
(2001), "Approximating MAP using local search".
"""

import math
import random
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.trees.network import Network, ground_network
from pdecm.runtime.exact.trees.ordering import elimination_order
from pdecm.runtime.most_probable.max_out import NODE_WORK, MaxOut
from pdecm.runtime.most_probable.weights import (
    Found,
    in_ranges,
    network_obstacle,
    table_count,
    with_derived,
    with_totals,
)
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal

_BLOCK_CELLS = 4_096  # of the largest table that a pass makes
_TARGET_CELLS = 256  # joint values of a block, where other nodes are summed out
_NOISE = 0.5  # of the order, so that other nodes are held in each pass
_MOST_PASSES = 200
_TABLE_BYTES = 2_000


def prepare(graph: Graph, summed: Mask) -> Prepared[Found] | Refusal:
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
        improved: Callable[[Network, Ints, random.Random], tuple[Ints, bool]] = _improved
        if summed.any():
            nodes = with_totals(graph, summed)
            inside = set(nodes)
            scopes = [[node for node in scope if node in inside] for scope in network.scopes]
            improved = partial(_improved_targets, elimination_order(scopes, network.sizes, nodes))
        for _ in range(int(np.clip(paced(limits.BLOCK_WORK, 1) / (1 + cost.work), 1, _MOST_PASSES))):
            places, is_whole = improved(network, places, noise)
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


def _improved_targets(summed: list[int], network: Network, places: Ints, noise: random.Random) -> tuple[Ints, bool]:
    """A sum that is too wide is taken from above, so the block's values may then be no better."""
    left = MaxOut(network)
    targets = sorted(set[int]().union(*network.scopes).difference(summed))
    noise.shuffle(targets)
    cells = 1
    for node in targets:
        if cells == 1 or cells * network.sizes[node] <= _TARGET_CELLS:
            cells *= network.sizes[node]
        else:
            left.fix(node, int(places[node]))
    for node in summed:
        left.bound_sum(node, 4 * _BLOCK_CELLS)
    left.eliminate_greedily(lambda node: True)
    return left.completed(places), cells == math.prod(network.sizes[node] for node in targets)
