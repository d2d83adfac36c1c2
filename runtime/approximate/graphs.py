"""How large a graph is, and other forms of it that estimates run on."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask, distinct, joined
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import DERIVED, Factor, Graph, Nodes
from pdecm.compiler.ir.slots import scope_of, ways
from pdecm.runtime.structure.graph_structure import Structure

GROUNDING_WORK = 100  # the planner's cells, to lower one grounding
GROUNDING_BYTES = 200

_MOST_HALVED = 5  # groups
_LITTLE_LIFTED = 2  # groundings for each row of the graph
_WIDE = 2_000  # nodes
_SELDOM_READ = 200  # nodes of a core for each that is read, so that windows around those leave most of it out


def model_graph(lowering: Lowering) -> Graph:
    """Without the aggregates that only earlier tasks have asked for."""
    graph = lowering.graph()
    if (is_declared := graph.nodes.kinds != DERIVED).all():
        return graph
    structure = Structure(graph)
    is_weighed = structure.mask(joined(factor.nodes for factor in graph.factors if factor.kind != "prob"))
    return structure.restricted(structure.ancestors(is_declared | is_weighed))


def instances(graph: Graph, factor: Factor) -> Floats:
    """How many ground factors each row stands for."""
    return ways(scope_of(graph.nodes.plates[factor.nodes], factor.ranks), graph.nodes.group_sizes)


def groundings(graph: Graph) -> float:
    links = (ways(graph.nodes.plates[link.nodes[:, 2]], graph.nodes.group_sizes) for link in graph.links)
    return float(sum(own.sum() for own in (*links, *(instances(graph, factor) for factor in graph.factors))))


def is_ungrouped(graph: Graph) -> bool:
    """Whether hardly any individuals are alike, so that grounding it adds next to nothing."""
    return groundings(graph) <= _LITTLE_LIFTED * sum(map(len, Structure(graph).scopes))


def has_zeros(graph: Graph) -> bool:
    return any(np.isneginf(each.table).any() for each in graph.factors)


def renumbered(graph: Graph, kept: Mask) -> Graph:
    """A ground graph that mentions only these nodes, without the others."""
    if kept.all():
        return graph
    numbers = np.cumsum(kept) - 1
    table = graph.nodes
    nodes = Nodes(table.sizes[kept], table.kinds[kept], table.plates[kept], table.group_sizes)
    factors = tuple(replace(factor, nodes=numbers[factor.nodes]) for factor in graph.factors)
    links = tuple(replace(link, nodes=numbers[link.nodes]) for link in graph.links)
    return Graph(nodes, factors, links, (), graph.held_bytes)


class Core:
    """The *core* is what evidence and parfactors weigh, with all that it depends on.

    The *descendants* are the rest of what the wanted nodes need, which only follows from the core by `prob`s.
    """

    def __init__(self, graph: Graph, wanted: Ints) -> None:
        structure = Structure.of_weights(graph)
        self.nodes = structure.ancestors(joined(each.nodes for each in structure.graph.factors if each.kind != "prob"))
        self.needed = self.nodes | structure.ancestors(wanted)
        self.graph = structure.restricted(self.nodes)
        rest = structure.restricted(self.needed & ~self.nodes)
        self.descendants = replace(rest, factors=tuple(factor for factor in rest.factors if factor.kind == "prob"))
        is_read = structure.mask(joined([wanted, *self.descendants.definitions]))
        self.wanted = wanted
        self.read = np.flatnonzero(is_read & self.nodes)  # wanted, or parents of descendants

    @cached_property
    def alone(self) -> Graph:
        """With no other nodes, if it is ground."""
        return renumbered(self.graph, self.nodes)

    def with_descendants(self) -> tuple[Graph, Ints]:
        """A graph of the needed nodes alone, and its numbers for the wanted ones."""
        rest = self.descendants
        graph = replace(self.graph, factors=self.graph.factors + rest.factors, links=self.graph.links + rest.links)
        return renumbered(graph, self.needed), np.cumsum(self.needed)[self.wanted] - 1

    @cached_property
    def may_have_window(self) -> bool:
        """Whether it is wide, little of it is read, and no hard constraint or aggregate can tie far nodes to that."""
        graph = self.graph
        read = max(len(self.read), int(np.count_nonzero(self.needed & ~self.nodes)))
        return bool(
            np.count_nonzero(self.nodes) > max(_WIDE, _SELDOM_READ * read)
            and not graph.joins
            and not any(factor.nodes.shape[1] > 1 and np.isneginf(factor.table).any() for factor in graph.factors)
        )


def grounded(lowering: Lowering) -> Lowering:
    """With a node of its own for each PRV that is not known."""
    plates = distinct(lowering.variables.nodes.plates[np.flatnonzero(lowering.known < 0)])
    return lowering.regrouped(lowering.groups.shatter(plates[plates >= 0])) if (plates >= 0).any() else lowering


def halved(lowering: Lowering) -> Lowering:
    """With each group in two, so that alike individuals can be found to fall into camps."""
    plates = np.flatnonzero(lowering.groups.sizes >= 4)
    if not 0 < len(plates) <= _MOST_HALVED or model_graph(lowering).gathers:
        return lowering
    return lowering.regrouped(lowering.groups.cut(plates, lowering.groups.sizes[plates] // 2))
