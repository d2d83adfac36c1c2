"""The questions that a graph's shape answers. Each is asked here, and nowhere else."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask, arrows, components, joined, reachable
from pdecm.compiler.ir.graph import ACTION, DERIVED, Factor, Graph
from pdecm.compiler.ir.slots import is_plated, scope_of, ways
from pdecm.runtime.structure.barren_nodes import not_barren

_LAYERS = 4  # of nodes that only potentials tie to the actions


class Structure:
    """Cheap to make: each answer is computed when it is first asked for. Nodes are given as numbers, or as a mask.

    `sights` are rows of what an action sees, and then the action. They count as arcs; -1 in them is no node.
    """

    def __init__(self, graph: Graph, sights: Sequence[Ints] = ()) -> None:
        self.graph = graph
        self._sights = sights

    @staticmethod
    def of_weights(graph: Graph) -> "Structure":
        """Without utilities and probes, for a method that takes every factor for a weight."""
        return Structure(replace(graph, factors=tuple(f for f in graph.factors if f.kind in ("prob", "potential"))))

    def mask(self, nodes: Ints | Mask) -> Mask:
        chosen = np.zeros(len(self.graph.nodes.sizes), bool)
        chosen[np.flatnonzero(nodes) if nodes.dtype == bool else nodes] = True
        return chosen

    @cached_property
    def scopes(self) -> list[Ints]:
        """[row, axis]: the nodes of each factor, link and gather."""
        return [factor.nodes for factor in self.graph.factors] + self.graph.joins

    @cached_property
    def arcs(self) -> tuple[Ints, Ints]:
        """Each parent, and its child."""
        parents, children = arrows([*self.graph.definitions, *self._sights])
        if not self._sights:
            return parents, children
        real = (parents >= 0) & (children >= 0)
        return parents[real], children[real]

    def ancestors(self, nodes: Ints | Mask) -> Mask:
        """With the nodes themselves."""
        return reachable(self.mask(nodes), *self.arcs[::-1])

    def descendants(self, nodes: Ints | Mask) -> Mask:
        """With the nodes themselves."""
        return reachable(self.mask(nodes), *self.arcs)

    # Barren nodes

    def needed(self, wanted: Ints | Mask, fully: bool = True) -> Mask:
        """The wanted nodes, those of any factor but a `prob`, and all that these depend on. The others are barren.

        Unless `fully`, part of a long barren chain may stay, which exact inference sums faster than it is found.
        """
        seeds = self.mask(wanted)
        seeds[joined(factor.nodes for factor in self.graph.factors if factor.kind != "prob")] = True
        return not_barren(seeds, *self.arcs, fully)

    def pruned(self, wanted: Ints | Mask, fully: bool = True) -> Graph:
        """Without the rows of the barren nodes."""
        return self.restricted(self.needed(wanted, fully))

    def restricted(self, children: Mask) -> Graph:
        """With the `prob`s and aggregates of these nodes alone, and all other factors."""
        graph = self.graph
        factors = []
        for factor in graph.factors:
            if factor.kind != "prob":
                is_kept = len(factor.nodes) > 0 or factor.kind == "probe"
            elif len(factor.nodes) == 1:  # as thousands may have, for which `take` is slow
                is_kept = children[factor.nodes[0, -1]]
            else:
                is_kept = len((factor := factor.take(children[factor.nodes[:, -1]])).nodes) > 0
            if is_kept:
                factors.append(factor)
        return self._with(factors, [children[nodes[:, -1]] for nodes in graph.joins])

    # Components

    def parts(self, without: Mask | None = None, ties: Sequence[Ints] = ()) -> Ints:
        """Each node's component, once some are taken out. The nodes in each row of `ties` are in one too."""
        return parts_without(self.mask(joined([])) if without is None else without, [*self.scopes, *ties])

    def divided(self, nodes: Mask) -> tuple[Graph, Graph]:
        """The rows on these nodes alone, and the other rows."""

        def part(is_inside: bool) -> Graph:
            factors = [f.take(nodes[f.nodes].all(axis=1) == is_inside) for f in self.graph.factors]
            factors = [factor for factor in factors if len(factor.nodes)]
            return self._with(factors, [nodes[rows].all(axis=1) == is_inside for rows in self.graph.joins])

        return part(True), part(False)

    # What a cutset is chosen by

    @cached_property
    def degrees(self) -> Floats:
        """How many ground factors tie each single PRV or action to another node; 0 for any other node."""
        table = self.graph.nodes
        degrees = np.zeros(len(table.sizes))
        for factor in self.graph.factors:
            if (arity := factor.nodes.shape[1]) > 1:
                instances = ways(scope_of(table.plates[factor.nodes], factor.ranks), table.group_sizes)
                degrees += np.bincount(factor.nodes.ravel(), np.repeat(instances, arity), len(degrees))
        degrees[is_plated(table.plates) | (table.kinds == DERIVED)] = 0
        return degrees

    def shared_by_groups(self, ties: Sequence[Ints] = ()) -> Mask:
        """The single nodes that meet a group's node in some row, so that all its members share them."""
        plated = is_plated(self.graph.nodes.plates)
        return self.mask(joined(nodes[plated[nodes].any(axis=1)] for nodes in (*self.scopes, *ties))) & ~plated

    def repeated(self, factor: Factor) -> Mask:
        """[row, axis]: whether the node is in other groundings of the factor too."""
        repeated = np.bincount(factor.nodes.ravel())[factor.nodes] > 1
        if factor.ranks.size:
            plates = self.graph.nodes.plates[factor.nodes]
            repeated |= (plates >= 0).sum(2) < (scope_of(plates, factor.ranks) >= 0).sum(1, keepdims=True)
        return repeated

    # What actions reach. Where there is no potential, the three answers below are all about the actions' descendants.
    # A potential has no direction, so each question must lean its own way:
    # - `possibly_affected` proves that no plan changes the other nodes, and so takes in too much;
    # - `affected` proposes where to cut a graph into units, and so stops at what several groundings share;
    # - `defined_without_actions` proposes what can be drawn before a plan, and so needs weights for each node.
    # A proposal is only a place to divide the graph: whoever uses it checks the weights.

    @cached_property
    def actions(self) -> Mask:
        return np.asarray(self.graph.nodes.kinds == ACTION)

    @cached_property
    def possibly_affected(self) -> Mask:
        """What descends from an action; and if a potential is on any of that, all that is connected to it."""
        potentials = [factor.nodes for factor in self._potentials]
        reached = self.descendants(self.actions)
        tainted = joined(nodes[reached[nodes].any(axis=1)] for nodes in potentials)
        if not len(tainted):
            return reached
        part = parts_without(np.zeros(len(reached), bool), self.graph.definitions + potentials)
        return reached | np.isin(part, part[tainted])

    @cached_property
    def affected(self) -> Mask:
        """What descends from an action. A potential passes influence on to the nodes that are its grounding's own."""
        edges = [self.arcs, arrows(self.graph.joins)[::-1]]  # a total is not divided
        for factor in self._potentials:
            if factor.table.any():
                row, axis = np.nonzero(~self.repeated(factor))
                edges.append((factor.nodes[row].ravel(), np.repeat(factor.nodes[row, axis], factor.nodes.shape[1])))
        return reachable(self.actions, *map(np.concatenate, zip(*edges, strict=True)))

    def defined_without_actions(self, observed: Ints) -> Mask:
        """The nodes that have a distribution before any action is taken, as those `observed` then must."""
        defined = joined([observed, *(nodes[:, -1] for nodes in self.graph.definitions)])
        reached = self.actions
        for _ in range(_LAYERS):
            reached = self.descendants(reached)
            rooted = self.mask(defined)
            for factor in self._potentials:
                tells = np.any(factor.table.reshape(len(factor.table), -1) != 0, axis=1)
                rooted[factor.nodes[~reached[factor.nodes].any(axis=1) & tells]] = True
            if (rooted | reached).all():
                break
            reached |= ~rooted
        return ~reached

    @property
    def _potentials(self) -> list[Factor]:
        return [factor for factor in self.graph.factors if factor.kind == "potential"]

    def _with(self, factors: Sequence[Factor], joins: Sequence[Mask]) -> Graph:
        """These factors, and the chosen rows of each link and then of each gather."""
        graph = self.graph
        links = zip(graph.links, joins, strict=False)
        gathers = zip(graph.gathers, joins[len(graph.links) :], strict=True)
        return Graph(
            graph.nodes,
            tuple(factors),
            tuple(replace(link, nodes=link.nodes[rows]) for link, rows in links if rows.any()),
            tuple(replace(g, terms=g.terms[rows], parts=g.parts[rows]) for g, rows in gathers if rows.any()),
            graph.held_bytes,
        )


def anchor_nodes(without: Mask, nodes: Ints) -> Ints:
    """One node of each row that is not taken out, or -1."""
    return np.asarray(np.where(without[nodes], -1, nodes).max(axis=1, initial=-1))


def parts_without(without: Mask, scopes: Sequence[Ints]) -> Ints:
    """Each node's component, named by its first node, where each row ties its nodes but for those taken out."""
    scopes = [nodes for nodes in scopes if nodes.shape[1] > 1]
    members = joined(scopes)
    leaders = joined(np.repeat(anchor_nodes(without, nodes), nodes.shape[1]) for nodes in scopes)
    inside = ~without[members]
    return components(len(without), members[inside], leaders[inside])
