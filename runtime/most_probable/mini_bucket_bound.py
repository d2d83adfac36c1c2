"""A bound on the best world by mini-buckets, and the world that they point to.

For a marginal MAP, the nodes that are no targets go first, by weighted sums. Dechter and Rish (2003), "Mini-buckets: a
general scheme for bounded inference"; Marinescu, Dechter and Ihler (2014), "AND/OR search for marginal MAP".
"""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Mask
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.mini_buckets.best_world import best_world_bound
from pdecm.runtime.approximate.mini_buckets.networks import mini_bucket_cost
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.trees.network import Network, ground_network
from pdecm.runtime.exact.trees.ordering import elimination_order
from pdecm.runtime.most_probable.max_out import MaxOut
from pdecm.runtime.most_probable.weights import Found, in_ranges, with_totals
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Guarantee, Prepared, Refusal, in_one_step

_SHARE = 0.25  # of the work that the mini-buckets of a query get
_SUM_CELLS = 2e7  # of all the mini-buckets of sums


def prepare(graph: Graph, summed: Mask) -> Prepared[Found] | Refusal:
    def bounded(budget: Budget) -> Found:
        network = ground_network(graph)
        if summed.any():
            network = _summed_from_above(network, with_totals(graph, summed))
        best = best_world_bound(network, paced(_SHARE * limits.MINI_BUCKET_WORK, 1))
        return Found(in_ranges(network, best.values), best.upper)

    cost = mini_bucket_cost(graph)
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.BOUNDED, bounded)


def _summed_from_above(network: Network, nodes: list[int]) -> Network:
    """On the other nodes. No world weighs less there than the sum of those that it stands for."""
    left = MaxOut(network)
    for node in elimination_order(network.scopes, network.sizes, nodes):
        left.bound_sum(node, _SUM_CELLS / len(nodes))
    return Network(network.sizes, [(), *left.tables], [np.array(left.constant), *left.tables.values()], network.values)
