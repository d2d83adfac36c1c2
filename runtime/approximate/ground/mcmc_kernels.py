"""The kernels of Markov chain Monte Carlo: Gibbs updates, exchanges, and Swendsen-Wang cluster flips.

`cells` holds each factor's place in the flat tables, for the current `world`. A node that is a function of others, as
in an aggregate, is never drawn: it follows whenever they change.
"""

import math
from typing import NamedTuple

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.kernels import inlined

PENALTY = -1e7  # stands for the log of zero, so that a chain can climb out of an impossible start


class Constraints(NamedTuple):
    """The factors that have a zero. The *support* of one is the free nodes that it reads, also through functions."""

    factors: Ints
    first: Ints  # each constraint's support is support[first[constraint] : first[constraint + 1]]
    support: Ints
    node_first: Ints  # likewise each node's constraints, in `on_node`
    on_node: Ints
    members: Ints  # the nodes that are in any support
    loops: float  # that a sweep follows, on average
    is_broken: Mask  # working space, as are the two below
    path: Ints  # [change, 2]: a node, and the value that it had
    exits: Floats


class McmcGraph(NamedTuple):
    """`tables` has three equal parts. The first holds log weights, or for a function the value of its output.

    For a factor on a pair, the second holds the log of what each weight has above the table's least, and the third
    zeros. A cluster move picks one of those two summands for each pair, and bonds the pair if it is the former.
    """

    sizes: Ints
    free: Ints  # the nodes that are drawn
    given: Ints  # those, and the ones that keep the value that they start with
    first: Ints  # each node's edges are first[node]:first[node + 1]
    factor: Ints  # of an edge
    stride: Ints  # of an edge
    origin: Ints  # of a factor: where its table starts
    output: Ints  # of a factor: the node that it defines, or -1
    pairs: Ints  # [factor, 2]: the first factors are those that can bond
    tables: Floats
    bonding: Floats  # for each cell of the first part, the chance of a bond
    sums: int  # the last so many factors are counts: all their strides are 1
    rigid: bool  # whether hard constraints may block every change of one node
    wide: bool  # whether some factor ties more than two nodes, which no cluster follows
    constraints: Constraints  # none, unless some tie nodes together


class Chain(NamedTuple):
    """Unless `tallies` is empty, each move adds to it the chances with which it chose each value of each node."""

    world: Ints
    cells: Ints
    stack: Ints
    root: Ints
    following: Ints
    energies: Floats
    tallies: Floats  # [Gibbs update or cluster flip, value]
    starts: Ints  # of each free node's values in a row of `tallies`
    levels: Floats  # the log weight of each value of the node in hand


@inlined
def assign(network: McmcGraph, chain: Chain, node: int, value: int) -> float:
    """Set a node, and all that are functions of it. Returns the change in log weight."""
    change = 0.0
    depth = 0
    while True:
        shift = value - chain.world[node]
        chain.world[node] = value
        for edge in range(network.first[node], network.first[node + 1] if shift else 0):
            factor = network.factor[edge]
            before = network.tables[chain.cells[factor]]
            chain.cells[factor] += shift * network.stride[edge]
            after = network.tables[chain.cells[factor]]
            if network.output[factor] < 0:
                change += after - before
            elif after != before:
                chain.stack[depth] = factor
                depth += 1
        if not depth:
            return change
        depth -= 1
        node = network.output[chain.stack[depth]]
        value = int(network.tables[chain.cells[chain.stack[depth]]])


@inlined
def below(count: int) -> int:
    return int(np.random.random() * count)


@inlined
def accepts(change: float) -> bool:
    return bool(np.random.random() * (1 + math.exp(-change)) < 1) if change > -700 else False


@inlined
def gibbs(network: McmcGraph, chain: Chain) -> None:
    for node in network.free:
        # Values are tried in turn, and each replaces the choice so far with its share of the weight so far.
        size = network.sizes[node]
        start = chain.world[node]
        choice = start
        level = 0.0
        total = 0.0
        for step in range(1, size):
            value = start + step - (size if start + step >= size else 0)
            level += assign(network, chain, node, value)
            chain.levels[value] = level
            choice = value if accepts(level - total) else choice
            if step + 1 < size:
                total = max(total, level) + math.log1p(math.exp(-abs(total - level)))
        assign(network, chain, node, choice)
        if len(chain.tallies):
            chain.levels[start] = 0.0
            _tally_update(chain, node, size)


@inlined
def _tally_update(chain: Chain, node: int, size: int) -> None:
    levels = chain.levels
    peak = 0.0
    total = 0.0
    for value in range(size):
        peak = max(peak, levels[value])
    for value in range(size):
        levels[value] = math.exp(levels[value] - peak) if levels[value] < peak else 1.0
        total += levels[value]
    for value in range(size):
        chain.tallies[0, chain.starts[node] + value] += levels[value] / total


@inlined
def exchange(network: McmcGraph, chain: Chain) -> None:
    for one in network.free:
        other = network.free[below(len(network.free))]
        mine = chain.world[one]
        theirs = chain.world[other]
        fits = mine != theirs and network.sizes[one] == network.sizes[other]
        if fits and not accepts(assign(network, chain, one, theirs) + assign(network, chain, other, mine)):
            assign(network, chain, one, mine)
            assign(network, chain, other, theirs)


@inlined
def _find(root: Ints, node: int) -> int:
    while root[node] != node:
        root[node] = root[root[node]]
        node = root[node]
    return node


@inlined
def join_clusters(chain: Chain, node: int, neighbour: int) -> None:
    one = _find(chain.root, node)
    other = _find(chain.root, neighbour)
    if one != other:
        chain.root[one] = other
        chain.following[one], chain.following[other] = chain.following[other], chain.following[one]  # one ring of two


@inlined
def swap_labels(network: McmcGraph, chain: Chain, head: int, low: int, high: int) -> float:
    change = 0.0
    node = head
    while True:
        value = chain.world[node]
        if value in (low, high) and high < network.sizes[node]:
            change += assign(network, chain, node, low + high - value)
        node = chain.following[node]
        if node == head:
            return change


@inlined
def _tally_swap(network: McmcGraph, chain: Chain, head: int, low: int, high: int, chance: float) -> None:
    """Of a cluster whose labels have just been swapped, and stay so with this chance."""
    node = head
    while True:
        value = chain.world[node]
        before = low + high - value if value in (low, high) and high < network.sizes[node] else value
        chain.tallies[1, chain.starts[node] + value] += chance
        chain.tallies[1, chain.starts[node] + before] += 1 - chance
        node = chain.following[node]
        if node == head:
            return


@inlined
def flip_clusters(network: McmcGraph, chain: Chain) -> None:
    part = len(network.bonding)
    root = chain.root
    following = chain.following
    for node in network.free:
        root[node] = following[node] = node
    for factor in range(len(network.pairs)):
        chance = network.bonding[chain.cells[factor]]
        bonded = chance > 0 and np.random.random() < chance
        chain.cells[factor] += part if bonded else 2 * part
        if bonded:
            join_clusters(chain, network.pairs[factor, 0], network.pairs[factor, 1])
    for head in network.free:
        size = network.sizes[head]
        if root[head] == head and size > 1:
            one = below(size) if size > 2 else 0
            other = (one + 1 + below(size - 1)) % size if size > 2 else 1
            low = min(one, other)
            high = max(one, other)
            change = swap_labels(network, chain, head, low, high)
            if len(chain.tallies):
                _tally_swap(network, chain, head, low, high, 1 / (1 + math.exp(-change)))
            if not accepts(change):
                swap_labels(network, chain, head, low, high)
    for factor in range(len(network.pairs)):
        chain.cells[factor] -= part if chain.cells[factor] < 2 * part else 2 * part


@inlined
def swap_everywhere(network: McmcGraph, chain: Chain) -> None:
    """Exchange two labels in all nodes at once, which leads from one mode to its mirror image."""
    head = last = network.free[0]
    for node in network.free:
        chain.following[node] = last
        last = node
    chain.following[head] = last
    size = network.sizes[network.free[below(len(network.free))]]
    one = below(size)
    other = below(size)
    low = min(one, other)
    high = max(one, other)
    if low < high and not accepts(swap_labels(network, chain, head, low, high)):
        swap_labels(network, chain, head, low, high)
