"""A world that keeps the hard constraints, by decimation: give a node a value, rule out what that excludes, and go on.

What is excluded is found by arc consistency: Mackworth 1977, "Consistency in networks of relations". A function's value
is chosen before its inputs, so that each joint of a tree is revised only a few times. No choice is taken back.
"""

from typing import NamedTuple

import numpy as np

from pdecm.common.arrays import Ints, Mask
from pdecm.runtime.approximate.ground.mcmc_kernels import PENALTY, McmcGraph, below
from pdecm.runtime.kernels import inlined, kernel, subroutine

LOWEST, HIGHEST, ANY = range(3)  # which of the values that are left a node takes
_LONG_COUNT = 32  # terms


class Search(NamedTuple):
    first: Ints  # each factor's nodes are first[factor]:first[factor + 1], by falling stride
    nodes: Ints
    strides: Ints
    cells: Ints  # of each factor's table
    definer: Ints  # of each node: the function that gives its value, or -1
    starts: Ints  # of each node's values in `is_left`
    is_left: Mask
    is_met: Mask  # in a cell of the factor in hand
    is_active: Mask  # of each factor: whether it is a constraint or leads to one, and can still be kept
    is_pending: Mask
    room: Ints  # [factor, 2]: how far a long count's least may rise, and its most fall, before it rules anything out
    queue: Ints  # a ring
    stack: Ints
    world: Ints  # -1 until it is chosen
    counters: Ints


HEAD, TAIL, CONFLICTS, WORK_LEFT = range(4)  # the counters


@inlined
def _enqueue(search: Search, factor: int) -> None:
    if factor >= 0 and search.is_active[factor] and not search.is_pending[factor]:
        search.is_pending[factor] = True
        search.queue[search.counters[TAIL] % len(search.queue)] = factor
        search.counters[TAIL] += 1


@inlined
def _ends(search: Search, node: int) -> tuple[int, int]:
    """The least and the most of the values that it has left."""
    start = search.starts[node]
    low = start
    high = search.starts[node + 1] - 1
    while not search.is_left[low]:
        low += 1
    while not search.is_left[high]:
        high -= 1
    return low - start, high - start


@subroutine
def _keep_met(network: McmcGraph, search: Search, node: int) -> None:
    low, high = _ends(search, node)
    kept = lost = 0
    for value in range(search.starts[node], search.starts[node + 1]):
        kept += search.is_left[value] and search.is_met[value]
        lost += search.is_left[value] and not search.is_met[value]
    if not (kept and lost):
        return
    for value in range(search.starts[node], search.starts[node + 1]):
        search.is_left[value] = search.is_left[value] and search.is_met[value]
    new_low, new_high = _ends(search, node)
    _enqueue(search, search.definer[node])
    for edge in range(network.first[node], network.first[node + 1]):
        factor = network.factor[edge]
        search.room[factor, 0] -= new_low - low
        search.room[factor, 1] -= high - new_high
        if search.room[factor, 0] < 0 or search.room[factor, 1] < 0:
            _enqueue(search, factor)


@subroutine
def _revise(network: McmcGraph, search: Search, factor: int) -> None:
    """Leave the values that occur in an allowed cell. If there is no such cell, the factor is given up."""
    last = search.first[factor + 1]
    output = network.output[factor]
    for edge in range(search.first[factor], last + (output >= 0)):
        node = search.nodes[edge] if edge < last else output
        for value in range(search.starts[node], search.starts[node + 1]):
            search.is_met[value] = False
    is_count = factor >= len(network.origin) - network.sums
    if _meet_count(network, search, factor) if is_count else _meet_table(network, search, factor):
        for edge in range(search.first[factor], last + (output >= 0)):
            _keep_met(network, search, search.nodes[edge] if edge < last else output)
    else:
        search.is_active[factor] = False
        search.counters[CONFLICTS] += 1


@inlined
def _meet_table(network: McmcGraph, search: Search, factor: int) -> bool:
    output = network.output[factor]
    is_possible = False
    cell = 0
    while cell < search.cells[factor]:
        search.counters[WORK_LEFT] -= 1
        skipped = 0
        for edge in range(search.first[factor], search.first[factor + 1]):
            node = search.nodes[edge]
            stride = search.strides[edge]
            if not search.is_left[search.starts[node] + cell // stride % network.sizes[node]]:
                skipped = stride - cell % stride
                break
        entry = network.tables[network.origin[factor] + cell]
        if not skipped and (search.is_left[search.starts[output] + int(entry)] if output >= 0 else entry > PENALTY):
            is_possible = True
            if output >= 0:
                search.is_met[search.starts[output] + int(entry)] = True
            for edge in range(search.first[factor], search.first[factor + 1]):
                node = search.nodes[edge]
                search.is_met[search.starts[node] + cell // search.strides[edge] % network.sizes[node]] = True
        cell += max(skipped, 1)
    return is_possible


@inlined
def _meet_count(network: McmcGraph, search: Search, factor: int) -> bool:
    """By the ends of the terms' ranges alone."""
    terms = search.first[factor + 1] - search.first[factor]
    search.counters[WORK_LEFT] -= terms
    least = most = widest = 0
    for edge in range(search.first[factor], search.first[factor + 1]):
        low, high = _ends(search, search.nodes[edge])
        least += low
        most += high
        widest = max(widest, high - low)
    lowest = highest = -1  # that the total may be
    for total in range(least, most + 1):
        value = search.starts[network.output[factor]] + int(network.tables[network.origin[factor] + total])
        if search.is_left[value]:
            search.is_met[value] = True
            lowest = total if lowest < 0 else lowest
            highest = total
    for edge in range(search.first[factor], search.first[factor + 1]):
        node = search.nodes[edge]
        low, high = _ends(search, node)
        for value in range(low, high + 1):
            search.is_met[search.starts[node] + value] = lowest - most + high <= value <= highest - least + low
    if terms >= _LONG_COUNT:
        search.room[factor, 0] = highest - least - widest
        search.room[factor, 1] = most - lowest - widest
    return lowest >= 0


@subroutine
def _choose(network: McmcGraph, search: Search, node: int, leaning: int, wanted: int) -> None:
    """The `wanted` value, if it is left."""
    start = search.starts[node]
    seen = 0
    for value in range(network.sizes[node]):
        search.is_met[start + value] = False
        if search.is_left[start + value]:
            seen += 1
            if seen == 1 or leaning == HIGHEST or (leaning == ANY and below(seen) == 0):
                search.world[node] = value
    if wanted >= 0 and search.is_left[start + wanted]:
        search.world[node] = wanted
    search.is_met[start + search.world[node]] = True
    _keep_met(network, search, node)
    _propagate(network, search)


@subroutine
def _propagate(network: McmcGraph, search: Search) -> None:
    while search.counters[HEAD] < search.counters[TAIL] and search.counters[WORK_LEFT] > 0:
        factor = search.queue[search.counters[HEAD] % len(search.queue)]
        search.counters[HEAD] += 1
        _revise(network, search, factor)
        search.is_pending[factor] = False


@kernel
def decimate(network: McmcGraph, search: Search, factors: Ints, leaning: int, node: int, value: int, seed: int) -> None:
    """First give the node its value, unless it is -1; and then all that each of the factors reads, in turn."""
    np.random.seed(seed)
    _propagate(network, search)
    if node >= 0:
        _choose(network, search, node, leaning, value)
    for factor in factors:
        depth = 0
        own = factor
        while True:
            count = search.first[own + 1] - search.first[own] if own >= 0 else 0
            offset = below(count)
            for place in range(count):
                search.stack[depth] = search.nodes[search.first[own] + (place + offset) % count]
                depth += 1
            if not depth:
                break
            depth -= 1
            node = search.stack[depth]
            own = -1
            if search.world[node] < 0:
                own = search.definer[node]
                _enqueue(search, own)  # a long count may have fallen behind
                _propagate(network, search)
                _choose(network, search, node, leaning, -1)
