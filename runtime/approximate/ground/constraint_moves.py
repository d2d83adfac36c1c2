"""Moves from one world that keeps the hard constraints to another, where no change of one node does.

Each leaves the distribution as it is, so they can all be made in every sweep.
"""

import math

import numpy as np

from pdecm.runtime.approximate.ground.mcmc_kernels import (
    PENALTY,
    Chain,
    Constraints,
    McmcGraph,
    accepts,
    assign,
    below,
    join_clusters,
    swap_labels,
)
from pdecm.runtime.kernels import inlined, subroutine

SHORTEST_LIMIT = 8  # on the changes of a loop; k times as many are allowed to one loop in k
_MOST_BROKEN = 2  # constraints along a loop: one at each end
_NODES_A_BLOCK = 4  # constrained nodes, for each block that a sweep tries
_GROWS = 0.5  # the chance that a block takes one more node
_KEMPE_ROUNDS = 2


@subroutine
def move_within_constraints(network: McmcGraph, chain: Chain) -> None:
    rules = network.constraints
    for _ in range(len(rules.members) // _NODES_A_BLOCK + 2):
        _change_block(network, rules, chain)
    for _ in range(_KEMPE_ROUNDS):
        _swap_kempe_chains(network, rules, chain)
    for factor in rules.factors:
        if network.tables[chain.cells[factor]] <= PENALTY:
            return
    for _ in range(int(rules.loops + np.random.random())):
        _follow_loop(network, rules, chain)


@inlined
def _other_value(network: McmcGraph, chain: Chain, node: int) -> int:
    size = network.sizes[node]
    return int((chain.world[node] + 1 + below(size - 1)) % size)


@subroutine
def _change_block(network: McmcGraph, rules: Constraints, chain: Chain) -> None:
    """Other values at random, for a few nodes that share constraints. With two, it moves a count's one to another."""
    node = rules.members[below(len(rules.members))]
    change = 0.0
    length = 0
    while length < 2 or (length < SHORTEST_LIMIT and np.random.random() < _GROWS):
        rules.path[length, 0] = node
        rules.path[length, 1] = chain.world[node]
        change += assign(network, chain, node, _other_value(network, chain, node))
        length += 1
        rule = rules.on_node[rules.node_first[node] + below(rules.node_first[node + 1] - rules.node_first[node])]
        node = rules.support[rules.first[rule] + below(rules.first[rule + 1] - rules.first[rule])]
    if not accepts(change):
        for step in range(length - 1, -1, -1):
            assign(network, chain, rules.path[step, 0], rules.path[step, 1])


@subroutine
def _swap_kempe_chains(network: McmcGraph, rules: Constraints, chain: Chain) -> None:
    """Two labels trade places in each set of nodes that have one of them, and that constraints tie together.

    Wang, Swendsen and Kotecký 1989, "Antiferromagnetic Potts models".
    """
    size = network.sizes[rules.members[below(len(rules.members))]]
    if size < 3:
        return
    one = below(size)
    other = (one + 1 + below(size - 1)) % size
    low = min(one, other)
    high = max(one, other)
    for node in rules.members:
        chain.root[node] = chain.following[node] = node
    for rule in range(len(rules.factors)):
        last = -1
        for place in range(rules.first[rule], rules.first[rule + 1]):
            node = rules.support[place]
            if chain.world[node] in (low, high):
                if last >= 0:
                    join_clusters(chain, last, node)
                last = node
    for head in rules.members:
        if chain.root[head] == head and not accepts(swap_labels(network, chain, head, low, high)):
            swap_labels(network, chain, head, low, high)


@subroutine
def _follow_loop(network: McmcGraph, rules: Constraints, chain: Chain) -> None:
    """Change a node, and then mend the constraint that each change breaks by another, until none is broken.

    That turns one matching into another along an alternating cycle. The loop is accepted by Hastings' rule, against
    the chance of walking it backwards. Syljuåsen and Sandvik 2002, "Quantum Monte Carlo with directed loops".
    """
    limit = min(SHORTEST_LIMIT / (1 - np.random.random()), len(rules.path))
    node = rules.members[below(len(rules.members))]
    value = _other_value(network, chain, node)
    odds = math.log(network.sizes[node] - 1)
    length = 0
    broken = 0
    while True:
        rules.path[length, 0] = node
        rules.path[length, 1] = chain.world[node]
        change, fresh, mended, rule = _step(network, rules, chain, node, value)
        odds += change - (math.log(mended) if length else 0.0)
        length += 1
        broken += fresh - mended
        if not broken:
            if math.log(1 - np.random.random()) < odds - math.log(network.sizes[node] - 1) and length > 1:
                return
            break
        if broken > _MOST_BROKEN or length + 1 > limit:
            break
        node, value, backwards = _mend(network, rules, chain, rule, node, broken)
        if node < 0:
            break
        odds += math.log(fresh) + backwards - change
    for step in range(length - 1, -1, -1):
        _step(network, rules, chain, rules.path[step, 0], rules.path[step, 1])


@subroutine
def _step(network: McmcGraph, rules: Constraints, chain: Chain, node: int, value: int) -> tuple[float, int, int, int]:
    """The change in the other weights; how many constraints it breaks, and mends; and one that it breaks, by lot."""
    change = assign(network, chain, node, value)
    fresh = mended = chosen = 0
    for place in range(rules.node_first[node], rules.node_first[node + 1]):
        rule = rules.on_node[place]
        is_broken = network.tables[chain.cells[rules.factors[rule]]] <= PENALTY
        if is_broken and not rules.is_broken[rule]:
            fresh += 1
            chosen = rule if below(fresh) == 0 else chosen
        elif rules.is_broken[rule] and not is_broken:
            mended += 1
        rules.is_broken[rule] = is_broken
    return change - (fresh - mended) * PENALTY, fresh, mended, chosen


@subroutine
def _mend(
    network: McmcGraph, rules: Constraints, chain: Chain, rule: int, entry: int, broken: int
) -> tuple[int, int, float]:
    """By weight, a change of another node that mends the constraint, and leaves as many broken or none; or node -1.

    Also minus the ln of its chance and of the total weight of the changes that the way back would choose among.
    """
    first = rules.first[rule]
    count = rules.first[rule + 1] - first
    chosen = -1
    chosen_value = 0
    chosen_level = 0.0
    total = -math.inf
    for place in range(count):
        node = rules.support[first + place]
        start = chain.world[node]
        level = 0.0
        rules.exits[place] = -math.inf
        for shift in range(1, network.sizes[node] + 1):
            value = start + shift - (network.sizes[node] if start + shift >= network.sizes[node] else 0)
            level += assign(network, chain, node, value)
            if network.tables[chain.cells[rules.factors[rule]]] <= PENALTY:
                continue
            more = round(level / PENALTY)
            if more in (0, -broken):
                soft = level - more * PENALTY
                rules.exits[place] = np.logaddexp(rules.exits[place], soft)
                if node != entry:
                    total = np.logaddexp(total, soft)
                    if np.random.random() < math.exp(soft - total):
                        chosen = node
                        chosen_value = value
                        chosen_level = soft
    back = -math.inf
    for place in range(count):
        if rules.support[first + place] != chosen and rules.exits[place] > -math.inf:
            back = np.logaddexp(back, rules.exits[place])
    return chosen, chosen_value, total - chosen_level - back
