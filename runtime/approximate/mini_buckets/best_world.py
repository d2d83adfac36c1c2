"""An upper bound on the ln weight of the best world, and a good world, by mini-buckets of maxima."""

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.runtime.approximate.mini_buckets.ladder import Ladder
from pdecm.runtime.approximate.mini_buckets.particles import Proposal
from pdecm.runtime.exact.trees.network import Network


class BoundedWorld(Struct, frozen=True, eq=False):
    upper: float  # no world has a higher ln weight
    values: Ints  # of each node, among those that the network has left it
    log_weight: float  # of these, which is -inf if they meet a zero


def best_world_bound(network: Network, work: float = limits.MINI_BUCKET_WORK) -> BoundedWorld:
    """`work` is in the planner's cells. One pass with small tables is made however little that is."""
    nodes = sorted({node for scope in network.scopes for node in scope})
    ladder = Ladder(network, nodes, work, maximise=True)
    worlds = []
    while True:
        proposal = Proposal(ladder.tables, nodes)
        values = np.zeros(len(network.sizes), np.int64)
        values[list(proposal.rows)] = proposal.likeliest()
        listed = values.tolist()
        entries = zip(network.scopes, network.tables, strict=True)
        worlds.append((sum(float(table[tuple(listed[node] for node in scope)]) for scope, table in entries), values))
        log_weight, values = max(worlds, key=lambda each: each[0])
        if log_weight >= ladder.upper - 2 * ladder.tables.slack or not ladder.climb():
            return BoundedWorld(ladder.upper, values, log_weight)
