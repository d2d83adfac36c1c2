"""The kernels of Markov chain Monte Carlo: Gibbs updates, exchanges, and Swendsen-Wang cluster flips.

`cells` holds each factor's place in the flat tables, for the current `world`. A node that is a function of others, as
in an aggregate, is never drawn: it follows whenever they change.
"""

import math
from typing import NamedTuple

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.kernels import kernel


class McmcGraph(NamedTuple):
    """`tables` has three equal parts. The first holds log weights, or for a function the value of its output.

    For a factor on a pair, the second holds the log of what each weight has above the table's least, and the third
    zeros. A cluster move picks one of those two summands for each pair, and bonds the pair if it is the former.
    """

    sizes: Ints
    free: Ints  # the nodes that are drawn
    first: Ints  # each node's edges are first[node]:first[node + 1]
    factor: Ints  # of an edge
    stride: Ints  # of an edge
    origin: Ints  # of a factor: where its table starts
    output: Ints  # of a factor: the node that it defines, or -1
    pairs: Ints  # [factor, 2]: the first factors are those that can bond
    tables: Floats
    bonding: Floats  # for each cell of the first part, the chance of a bond
    rigid: bool  # whether hard constraints may block every change of one node
    wide: bool  # whether some factor ties more than two nodes, which no cluster follows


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


@kernel
def _assign(network: McmcGraph, chain: Chain, node: int, value: int) -> float:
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


@kernel
def _below(count: int) -> int:
    return int(np.random.random() * count)


@kernel
def _accepts(change: float) -> bool:
    return bool(np.random.random() * (1 + math.exp(-change)) < 1) if change > -700 else False


@kernel
def _gibbs(network: McmcGraph, chain: Chain) -> None:
    for node in network.free:
        # Values are tried in turn, and each replaces the choice so far with its share of the weight so far.
        size = network.sizes[node]
        start = chain.world[node]
        choice = start
        level = 0.0
        total = 0.0
        for step in range(1, size):
            value = start + step - (size if start + step >= size else 0)
            level += _assign(network, chain, node, value)
            chain.levels[value] = level
            choice = value if _accepts(level - total) else choice
            if step + 1 < size:
                total = max(total, level) + math.log1p(math.exp(-abs(total - level)))
        _assign(network, chain, node, choice)
        if len(chain.tallies):
            chain.levels[start] = 0.0
            _tally_update(chain, node, size)


@kernel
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


@kernel
def _exchange(network: McmcGraph, chain: Chain) -> None:
    for one in network.free:
        other = network.free[_below(len(network.free))]
        mine = chain.world[one]
        theirs = chain.world[other]
        fits = mine != theirs and network.sizes[one] == network.sizes[other]
        if fits and not _accepts(_assign(network, chain, one, theirs) + _assign(network, chain, other, mine)):
            _assign(network, chain, one, mine)
            _assign(network, chain, other, theirs)


@kernel
def _find(root: Ints, node: int) -> int:
    while root[node] != node:
        root[node] = root[root[node]]
        node = root[node]
    return node


@kernel
def _swap_labels(network: McmcGraph, chain: Chain, head: int, low: int, high: int) -> float:
    change = 0.0
    node = head
    while True:
        value = chain.world[node]
        if value in (low, high) and high < network.sizes[node]:
            change += _assign(network, chain, node, low + high - value)
        node = chain.following[node]
        if node == head:
            return change


@kernel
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


@kernel
def _flip_clusters(network: McmcGraph, chain: Chain) -> None:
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
            one = _find(root, network.pairs[factor, 0])
            other = _find(root, network.pairs[factor, 1])
            if one != other:
                root[one] = other
                following[one], following[other] = following[other], following[one]  # splices their rings
    for head in network.free:
        size = network.sizes[head]
        if root[head] == head and size > 1:
            one = _below(size) if size > 2 else 0
            other = (one + 1 + _below(size - 1)) % size if size > 2 else 1
            low = min(one, other)
            high = max(one, other)
            change = _swap_labels(network, chain, head, low, high)
            if len(chain.tallies):
                _tally_swap(network, chain, head, low, high, 1 / (1 + math.exp(-change)))
            if not _accepts(change):
                _swap_labels(network, chain, head, low, high)
    for factor in range(len(network.pairs)):
        chain.cells[factor] -= part if chain.cells[factor] < 2 * part else 2 * part


@kernel
def _swap_everywhere(network: McmcGraph, chain: Chain) -> None:
    """Exchange two labels in all nodes at once, which leads from one mode to its mirror image."""
    head = last = network.free[0]
    for node in network.free:
        chain.following[node] = last
        last = node
    chain.following[head] = last
    size = network.sizes[network.free[_below(len(network.free))]]
    one = _below(size)
    other = _below(size)
    low = min(one, other)
    high = max(one, other)
    if low < high and not _accepts(_swap_labels(network, chain, head, low, high)):
        _swap_labels(network, chain, head, low, high)


@kernel
def run(network: McmcGraph, chain: Chain, start: Ints, seed: int, gap: int, worlds: Ints) -> None:
    """From a world, write one after every `gap` sweeps into `worlds`, and its log weight into `chain.energies`."""
    np.random.seed(seed)
    for node in range(len(chain.world)):
        chain.world[node] = 0
    for factor in range(len(chain.cells)):
        chain.cells[factor] = network.origin[factor]
    for factor in range(len(chain.cells)):
        if network.output[factor] >= 0:
            _assign(network, chain, network.output[factor], int(network.tables[chain.cells[factor]]))
    for node in network.free:
        _assign(network, chain, node, start[node])
    for row in range(len(worlds)):
        for _ in range(gap):
            if len(network.pairs):
                _flip_clusters(network, chain)
            if network.wide:
                _swap_everywhere(network, chain)
            if network.rigid:
                _exchange(network, chain)
            _gibbs(network, chain)
        chain.energies[row] = 0.0
        for factor in range(len(chain.cells)):
            chain.energies[row] += network.tables[chain.cells[factor]] if network.output[factor] < 0 else 0.0
        for node in range(len(chain.world)):
            worlds[row, node] = chain.world[node]
