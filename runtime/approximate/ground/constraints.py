"""The hard constraints of a chain's graph: the factors that have a zero, and the free nodes that each depends on."""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Ints, Mask, distinct, spans
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.ground.factor_kinds import incidence
from pdecm.runtime.approximate.ground.mcmc_kernels import PENALTY, Constraints, McmcGraph

_LONGEST_LOOP = 1024  # changes
_USUAL_LOOP = 16
_LOOP_SHARE = 4  # of the work of a sweep's Gibbs updates, that its loops get


class Scopes:
    """The nodes of each factor, by falling stride. Those of a function are its inputs."""

    def __init__(self, network: McmcGraph) -> None:
        owners = np.repeat(np.arange(len(network.sizes)), np.diff(network.first))
        order = np.lexsort((-network.stride, network.factor))
        self.first = incidence(len(network.origin), network.factor)[1]
        self.nodes = owners[order]
        self.strides = network.stride[order]
        self.cells = np.ones(len(network.origin), np.int64)  # but for counts; a function may have no input
        np.maximum.at(self.cells, network.factor, network.stride * network.sizes[owners])
        self.definer = np.full(len(network.sizes), -1)  # of each node: the function that gives its value
        self.definer[network.output[network.output >= 0]] = np.flatnonzero(network.output >= 0)

    def members(self, factors: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place among the factors and a node."""
        places, edges = spans(self.first[factors], np.diff(self.first)[factors])
        return places, self.nodes[edges]


def no_constraints() -> Constraints:
    return _constraints(NO_INTS, NO_INTS, NO_INTS, 0)


def with_constraints(network: McmcGraph) -> McmcGraph:
    """Ready for the moves that keep them, if any ties two nodes together."""
    zeros = np.flatnonzero(network.tables[: len(network.bonding)] <= PENALTY)
    if not len(zeros):
        return network
    scopes = Scopes(network)
    factors = np.flatnonzero(zeros.searchsorted(network.origin) < zeros.searchsorted(network.origin + scopes.cells))
    rules, nodes = _supports(scopes, factors, network.sizes > 1)
    if np.bincount(rules).max(initial=0) < 2:
        return network
    return network._replace(constraints=_constraints(factors, rules, nodes, len(network.sizes)))


def _supports(scopes: Scopes, factors: Ints, can_change: Mask) -> tuple[Ints, Ints]:
    """Pairs of a place among the factors and a free node that it reads, also through functions; in ascending order."""
    count = len(scopes.definer)
    rules, nodes = scopes.members(factors)
    found = [NO_INTS]
    while len(rules):
        rules, nodes = np.divmod(distinct(rules * count + nodes), count)
        is_free = scopes.definer[nodes] < 0
        found.append((rules * count + nodes)[is_free & can_change[nodes]])
        if len(rules) + sum(map(len, found)) > limits.CONSTRAINT_SUPPORTS:
            raise LimitError.at(None, "its hard constraints tie too many variables together for a Markov chain")
        places, nodes = scopes.members(scopes.definer[nodes[~is_free]])
        rules = rules[~is_free][places]
    return np.divmod(distinct(np.concatenate(found)), count)


def _constraints(factors: Ints, rules: Ints, nodes: Ints, count: int) -> Constraints:
    first = incidence(len(factors), rules)[1]
    order, node_first = incidence(count, nodes)
    members = distinct(nodes)
    lengths = np.diff(first)
    step = lengths @ lengths / max(len(nodes), 1)  # nodes that one step of a loop tries
    steps = min(np.count_nonzero(lengths > 1), _USUAL_LOOP)
    return Constraints(
        factors=np.array(factors),
        first=first,
        support=np.array(nodes),
        node_first=node_first,
        on_node=rules[order],
        members=np.array(members),
        loops=float(_LOOP_SHARE * len(members) / max(step * steps, 1)),
        is_broken=np.zeros(len(factors), bool),
        path=np.zeros((_LONGEST_LOOP if len(factors) else 0, 2), np.int64),
        exits=np.zeros(lengths.max(initial=0)),
    )
