"""Which models suit the estimates that go through a ground network table by table, and the network that they get."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints, distinct, joined
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import groundings, has_zeros, instances
from pdecm.runtime.approximate.world_sources import is_weighted
from pdecm.runtime.exact.trees.network import Network, ground_network
from pdecm.runtime.exact.trees.ordering import neighbours
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import is_forced
from pdecm.runtime.planner.solver import Cost, Refusal
from pdecm.runtime.structure.graph_structure import Structure

METHOD = "weighted mini-buckets"

_FIRST_WORK = 40_000  # the planner's cells for one grounding, up to the first draws
_GROUNDING_BYTES = 20_000
_CELL_WORK = 30  # for one cell of the model's tables
_CELL_BYTES = 60
_MOST_SOFT = 8_000  # groundings of a model with no zero, past which Markov chains do better


def mini_bucket_cost(graph: Graph) -> Cost | Refusal:
    """Up to the first draws."""
    size = groundings(graph)
    if size > limits.MINI_BUCKET_GROUNDINGS:
        return Refusal.unsuited(
            f"the model has {size:,.0f} groundings, and the limit is {limits.MINI_BUCKET_GROUNDINGS:,}"
        )
    cells = sum(instances(graph, each).sum() * math.prod(each.table.shape[1:]) for each in graph.factors)
    cells += sum(graph.nodes.sizes[link.nodes].prod(1, dtype=float).sum() for link in graph.links)
    if cells > limits.MINI_BUCKET_INPUT:
        return Refusal.unsuited(f"its tables have {cells:,.0f} cells, and the limit is {limits.MINI_BUCKET_INPUT:,}")
    return Cost(_FIRST_WORK * size + _CELL_WORK * cells, _GROUNDING_BYTES * size + _CELL_BYTES * cells)


def query_cost(graph: Graph, budget: Budget) -> Cost | Refusal:
    """Zeros and strong ties hold Markov chains up, and help here. But these draws lose their worth with size."""
    if not is_forced(METHOD, budget):
        if not is_weighted(graph):
            return Refusal.unsuited("no evidence or parfactor weighs the worlds")
        if groundings(graph) > _MOST_SOFT and not has_zeros(graph):
            return Refusal.unsuited("the model is large and rules no world out, which suits Markov chains")
    return mini_bucket_cost(graph)


def network_of(graph: Graph, wanted: Ints) -> tuple[Network, list[int]]:
    """What bears on the wanted nodes and on Z, and the nodes that it sums over."""
    graph = Structure.of_weights(graph).pruned(wanted)
    if isinstance(cost := mini_bucket_cost(graph), Refusal):  # grounding an aggregate has added to it
        raise LimitError(cost.cause)
    nodes = distinct(joined([wanted, *(each.ravel() for each in Structure(graph).scopes)]))
    return ground_network(graph), nodes.tolist()


def stream_for(lowering: Lowering, budget: Budget) -> np.random.Generator:
    """Each independent part of a model has its own, or the errors of alike parts would add up, not cancel."""
    names = " ".join(variable.name for variable in lowering.model.variables)
    return np.random.default_rng([budget.options.seed, zlib.crc32(names.encode())])


def colours(network: Network, nodes: Sequence[int]) -> Ints:
    """No two nodes of a table have the same. Any other node has -1."""
    found = [-1] * len(network.sizes)
    for node, around in neighbours(network.scopes, nodes).items():
        taken = {found[other] for other in around}
        found[node] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    return np.array(found, np.int64)
